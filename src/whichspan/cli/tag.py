import enum
import itertools
from collections import Counter
from typing import Annotated

import typer

from whichspan.cli import options, terminal
from whichspan.cli.terminal import Styled, note, one_line, say
from whichspan.cli.wording import plural, short_id
from whichspan.errors import InputError
from whichspan.evaluate import tagging
from whichspan.evaluate.notes import Notebook, entry, step_of
from whichspan.policy import Policy, load_policy

app = typer.Typer(
    rich_markup_mode=None, no_args_is_help=True, help="Give, rename and merge tags, by hand or automatically."
)

Giver = enum.StrEnum("Giver", ["person", "rule", "model"])
Tags = Annotated[list[str] | None, typer.Argument(metavar="[TAG]...")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only report; save no tags.")]


@app.command()
def add(
    trace: options.Trace,
    tags: Tags = None,
    text: Annotated[str | None, typer.Option("--note", metavar="TEXT", help="A free note.")] = None,
    step: Annotated[
        str | None, typer.Option("--step", metavar="NAME", help="The step that it is about.")
    ] = None,
    by: Annotated[
        Giver, typer.Option("--by", help="Who decided. Only a person's count as manual.")
    ] = Giver.person,
    where: options.From = None,
    policy_file: options.PolicyFile = None,
) -> None:
    """Tag a run, or write a note on it. With neither, mark it as read and found fine."""
    policy = load_policy(policy_file)
    run = options.open_runs(where, policy).run(trace)
    step = step_of(run, step)
    giver: str = by.value
    entries = [entry(run.trace_id, giver, tag=options.typed(tag), step=step) for tag in tags or ()]  # type: ignore[arg-type]
    if text or not entries:
        entries.append(entry(run.trace_id, giver, note=options.typed(text), step=step))  # type: ignore[arg-type]
    notebook = Notebook.of(policy)
    notebook.add(entries)
    note(f"Saved in {notebook.file}.")


@app.command()
def remove(trace: options.Trace, tags: Tags = None, policy_file: options.PolicyFile = None) -> None:
    """Take tags off a run. With none given, remove its notes too."""
    notebook = Notebook.of(load_policy(policy_file))
    runs = {each.trace_id for each in notebook.entries if trace and each.trace_id.startswith(trace.lower())}
    if len(runs) > 1:
        raise InputError(f"several trace ids start with {trace}; give more digits")
    _report_change("Removed", notebook.remove(runs.pop(), tags or ()) if runs else 0)


@app.command("merge")
@app.command()
def rename(
    tags: Annotated[list[str], typer.Argument(metavar="OLD... NEW")], policy_file: options.PolicyFile = None
) -> None:
    """Give one or more tags a new name, or that of another tag."""
    if len(tags) < 2:
        raise InputError("give the old name and the new, as in: whichspan tag rename bad_args bad_params")
    _report_change("Renamed", Notebook.of(load_policy(policy_file)).rename(tags[:-1], tags[-1]))


@app.command("list")
def list_tags(
    tag: Annotated[str | None, typer.Argument(metavar="[TAG]")] = None,
    policy_file: options.PolicyFile = None,
    as_json: options.Json = False,
) -> None:
    """Count each tag, by who gave it and at which step. With a tag, list its runs and their notes."""
    notebook = Notebook.of(load_policy(policy_file))
    tagged = [each for each in notebook.entries if each.tag and tag in (None, each.tag)]
    if as_json:
        runs = {each.trace_id for each in tagged}
        terminal.print_json([each for each in notebook.entries if tag is None or each.trace_id in runs])
    elif tag:
        notes = ("; ".join(filter(None, (n.note for n in notebook.about(each.trace_id)))) for each in tagged)
        terminal.table(
            (short_id(e.trace_id), e.by, e.step or "", n) for e, n in zip(tagged, notes, strict=True)
        )
    elif tagged:
        counts = Counter((each.tag or "", each.by, each.step or "") for each in tagged)
        terminal.table(
            ((*key, f"{count:,}") for key, count in sorted(counts.items())),
            ["TAG", "BY", "STEP", "RUNS"],
            (3,),
        )
    if not (tagged or (as_json and not tag and notebook.entries)):
        note(f"There are no such tags in {notebook.file}.")
        raise typer.Exit(1)


@app.command()
def rules(
    dry_run: DryRun = False,
    where: options.From = None,
    service: options.Service = None,
    since: options.Since = None,
    labels: options.Labels = None,
    policy_file: options.PolicyFile = None,
    as_json: options.Json = False,
) -> None:
    """Apply the policy's [[tag]] rules, and save the result."""
    policy, query = load_policy(policy_file), options.make_query(service, since, None, labels)
    _conclude(
        tagging.by_rules(policy, options.open_runs(where, policy), query, terminal.progress),
        policy,
        dry_run,
        as_json,
    )


@app.command()
def judge(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A [[judge]] of the policy, and its tag.")],
    limit: Annotated[
        int | None, typer.Option("--limit", min=1, metavar="N", help="Only the newest N runs.")
    ] = None,
    dry_run: DryRun = False,
    where: options.From = None,
    service: options.Service = None,
    since: options.Since = None,
    labels: options.Labels = None,
    policy_file: options.PolicyFile = None,
    as_json: options.Json = False,
) -> None:
    """Tag the runs for which a model answers the rubric with yes. Run it again to resume."""
    policy, query = load_policy(policy_file), options.make_query(service, since, None, labels)
    source = options.open_runs(where, policy)
    runs = itertools.islice(source.runs(query), limit)
    _conclude([tagging.by_judge(policy, name, source, runs, terminal.progress)], policy, dry_run, as_json)


@app.command()
def train(
    tag: Annotated[str, typer.Argument(metavar="TAG")],
    dry_run: DryRun = False,
    where: options.From = None,
    service: options.Service = None,
    since: options.Since = None,
    labels: options.Labels = None,
    policy_file: options.PolicyFile = None,
    as_json: options.Json = False,
) -> None:
    """Learn a tag from the reviewed runs with a small classifier, and give it to the others."""
    policy, query = load_policy(policy_file), options.make_query(service, since, None, labels)
    source = options.open_runs(where, policy)
    _conclude(
        [tagging.by_classifier(policy, tag, source, query, terminal.progress)], policy, dry_run, as_json
    )


def _conclude(taggings: list[tagging.Tagging], policy: Policy, dry_run: bool, as_json: bool) -> None:
    notebook, summaries = Notebook.of(policy), []
    for each in taggings:
        if not dry_run:
            each.save(notebook)
        counts = each.counts()
        summaries.append(
            {
                "tag": each.tag,
                "runs": counts.total(),
                "tagged": counts[True],
                "unknown": counts[None],
                "agreement": each.agreement,
            }
        )
        if not as_json:
            unknown = f", {counts[None]:,} unknown" if counts[None] else ""
            found = f": {counts[True]:,} of {plural(counts.total(), 'run')}{unknown}; {each.agreement}."
            say(Styled(one_line(each.tag), "bold"), found)
    if as_json:
        terminal.print_json(summaries)
    for line in dict.fromkeys(line for each in taggings for line in each.notes):
        note(Styled(line, "yellow"))
    if not any(each.has_findings() for each in taggings):
        raise typer.Exit(1)


def _report_change(verb: str, count: int) -> None:
    say(f"{verb} {count:,}." if count else "Nothing matched, so nothing was changed.")
    if not count:
        raise typer.Exit(1)
