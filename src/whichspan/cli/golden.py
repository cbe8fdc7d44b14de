"""``whichspan golden``."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from whichspan.cli import options, terminal, wording
from whichspan.cli.replay import LiveModels, quietly
from whichspan.cli.terminal import Styled, note, one_line, say
from whichspan.errors import InputError
from whichspan.investigate.baseline import gather
from whichspan.investigate.find_personal import look_up
from whichspan.investigate.why import explain
from whichspan.policy import load_policy
from whichspan.replay.discovery import Projects, find_cases
from whichspan.replay.golden import Result, compare, run_case
from whichspan.replay.project import Project
from whichspan.replay.promote import Fault, draft_case
from whichspan.replay.report import drift_lines, failure_lines
from whichspan.replay.rerun import choose_step
from whichspan.replay.snapshots import Snapshots, check_version
from whichspan.runs.query import Query

Cases = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[CASES]...", help="Files, folders or names of cases. Default: all in the project."
    ),
]


class _RunByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_named = args and args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if is_named else ["run", *args])


app = typer.Typer(
    cls=_RunByDefault,
    rich_markup_mode=None,
    help="Run, accept and promote golden cases. With no command, the cases are run.",
)


@app.command()
def run(
    cases: Cases = None,
    against: Annotated[
        str | None,
        typer.Option("--against", metavar="VERSION", help="Compare with this version, not the latest."),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail on lost content, a new hedge or format drift.")
    ] = False,
    live_models: LiveModels = False,
    as_json: options.Json = False,
    policy_file: options.PolicyFile = None,
) -> None:
    """Run the cases, and show their drift from the last known good."""
    if against:
        check_version(against)
    projects, results, broken = Projects(policy_file), [], list[InputError]()
    for result in _results(cases or [], projects, broken, live_models):
        try:
            compare(projects.of(result.case.file), result, against, strict=strict)
        except InputError as error:
            broken.append(error)
            continue
        results.append(result)
        if not as_json:
            _print_result(result)
    if against and results and not any(result.last_good for result in results):
        broken.append(InputError(f"none of these cases has a snapshot of version {against}"))
    if as_json:
        terminal.print_json([_as_json(result) for result in results])
    elif results:
        _print_summary(results, len(broken))
        if any(result.passed and result.drifts for result in results):
            note("If the changes are as they should be: whichspan golden accept")
    _finish(results, broken)


@app.command()
def accept(
    cases: Cases = None,
    version: Annotated[
        str | None, typer.Option("--version", metavar="NAME", help="Default: v1, then v2, and so on.")
    ] = None,
    live_models: LiveModels = False,
    as_json: options.Json = False,
    policy_file: options.PolicyFile = None,
) -> None:
    """Keep the output of the cases that pass as the last known good."""
    if version is not None:
        check_version(version)
    projects, broken = Projects(policy_file), list[InputError]()
    results = list(_results(cases or [], projects, broken, live_models))
    stores = [Snapshots(projects.of(result.case.file).folder) for result in results]
    versions = [version or store.next_version([each.workflow for each in results]) for store in stores]
    documents = []
    for result, store, name in zip(results, stores, versions, strict=True):
        kept = (
            os.path.relpath(store.keep(result.workflow, name, result.case.name, result.snapshot))
            if result.passed
            else None
        )
        documents.append(_as_json(result) | {"snapshot": kept})
        if kept and not as_json:
            say(Styled("accepted  ", "green"), one_line(result.case.name), Styled(f"  {kept}", "dim"))
        elif not as_json:
            _print_result(result)
    if as_json:
        terminal.print_json(documents)
    elif failed := sum(not result.passed for result in results):
        say(
            Styled(
                f"\n{wording.plural(failed, 'case')} failed, and only what passes is accepted.", "bold red"
            )
        )
    _finish(results, broken)


@app.command()
def promote(
    trace: options.Trace,
    step: Annotated[
        str | None,
        typer.Option("--step", metavar="STEP", help="The step that went wrong. Default: as `why` finds."),
    ] = None,
    value: Annotated[
        str | None, typer.Option("--value", metavar="VALUE", help="The wrong value, as for `why`.")
    ] = None,
    expected: Annotated[
        str | None, typer.Option("--expect", metavar="VALUE", help="The right value, if you know it.")
    ] = None,
    symptom: Annotated[
        str | None, typer.Option("--symptom", metavar="TEXT", help="What was noticed.")
    ] = None,
    good: Annotated[
        bool, typer.Option("--good", help="The run was right: hold the code to its answer.")
    ] = False,
    with_turns: Annotated[
        bool, typer.Option("--turns", help="Begin with the earlier runs of its conversation.")
    ] = False,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="The name of the case.")] = None,
    file: Annotated[
        Path | None, typer.Option("--to", metavar="PATH", help="Default: golden/NAME.yaml.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a case that is there.")] = False,
    where: options.From = None,
    as_json: options.Json = False,
    policy_file: options.PolicyFile = None,
) -> None:
    """Write a case from a failing run. It fails until the cause is fixed.

    \b
    Examples:
      whichspan golden promote 3fa9c2d1
      whichspan golden promote 3fa9c2d1 --step fx_rate --expect 91.8 --name euro-total
    """
    if good and (step or value or expected or symptom):
        raise InputError(
            "--good says that nothing was wrong, so it cannot go with --step, --value, --expect or --symptom"
        )
    policy = load_policy(policy_file)
    source = options.open_runs(where, policy)
    runs = [failed := source.run(trace)]
    if with_turns:
        if not failed.conversation:
            raise InputError("--turns needs a run with a conversation, as in whichspan.run(conversation=...)")
        others = source.runs(Query(conversation=failed.conversation))
        runs[:0] = [each for each in others if each.name == failed.name and each.start_ns < failed.start_ns][
            ::-1
        ]
    fault = None
    if not good:
        explanation = explain(failed, gather(source, failed), value and look_up(value, source, policy).target)
        if explanation.value_is_absent:
            raise InputError(
                f"no recorded value of run {wording.short_id(failed.trace_id)} holds that --value"
            )
        fault = Fault.of(explanation.suspects, choose_step(failed, step) if step else None, symptom, expected)
    project = Project(policy)
    draft = draft_case(project, runs, fault, name=name, is_own_store=source.is_own_store)
    written = os.path.relpath(draft.write(project, file, replace=force))
    notes = list(dict.fromkeys(draft.notes))
    if as_json:
        terminal.print_json(
            {"file": written, "case": draft.name, "incident": draft.keys.get("incident"), "notes": notes}
        )
        return
    say("Wrote ", Styled(written, "bold"))
    incident = draft.keys.get("incident", {})
    if "bad_value" in incident:
        place = one_line(f"{incident['path']} of {incident['step']}")
        say(f"  The bad value: {wording.preview(incident['bad_value'])}, at {place}")
    for line in notes:
        say(Styled(f"  {one_line(line)}", "yellow"))
    until = "" if good else " It should fail until the cause is fixed."
    note(f"Run it with `whichspan golden` or `pytest`.{until}")


def _results(
    wanted: Sequence[str], projects: Projects, broken: list[InputError], live_models: bool
) -> Iterator[Result]:
    """One broken case does not keep the others from running."""
    cases, unread = find_cases(wanted, projects)
    broken += unread
    if not cases and not unread:
        note(
            "There are no cases here. Write one in golden/, or make one with: whichspan golden promote TRACE"
        )
    for case in cases:
        try:
            with quietly():
                result = run_case(projects.of(case.file), case, live_models=live_models)
        except InputError as error:
            broken.append(error)
        else:
            yield result


def _finish(results: list[Result], broken: list[InputError]) -> None:
    sys.stdout.flush()
    for message in dict.fromkeys(map(str, broken)):
        terminal.error(message)
    raise typer.Exit(2 if broken else 0 if results and all(result.passed for result in results) else 1)


def _print_result(result: Result) -> None:
    word, style = (
        ("FAILED", "bold red")
        if not result.passed
        else ("drifted", "yellow")
        if result.drifts
        else ("passed", "green")
    )
    held = f"  held back: {', '.join(result.suppressed)}" if result.suppressed else ""
    place = "" if result.passed else f"  {result.case.file}"
    say(Styled(word.ljust(10), style), one_line(result.case.name), Styled(one_line(place + held), "dim"))
    for text, colour in (*failure_lines(result), *drift_lines(result)):
        say("    ", Styled(text, colour))


def _print_summary(results: list[Result], broken: int) -> None:
    passed = [result for result in results if result.passed]
    drifted = sum(bool(result.drifts) for result in passed)
    counts = [f"{len(passed)} passed" + (f" ({drifted} drifted)" if drifted else "")]
    counts += [f"{len(results) - len(passed)} failed"] * (len(passed) < len(results))
    counts += [f"{broken} could not be run"] * bool(broken)
    say()
    say(Styled(", ".join(counts), "bold green" if len(counts) == 1 else "bold red"))


def _as_json(result: Result) -> dict[str, Any]:
    return {
        "case": result.case.name,
        "file": str(result.case.file),
        "workflow": result.workflow,
        "passed": result.passed,
        "failures": result.failures,
        "answers": result.snapshot.answers,
        "suppressed": result.suppressed,
        "last_good": result.last_good,
        "drift": [asdict(drift) for drift in result.drifts],
    }
