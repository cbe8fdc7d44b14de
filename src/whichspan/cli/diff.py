"""``whichspan diff``."""

from typing import Annotated, Any

import typer

from whichspan.cli import options, terminal, wording
from whichspan.cli.terminal import Styled, Text, one_line, say
from whichspan.investigate.diff import Alignment, Pair, align
from whichspan.investigate.differences import Difference
from whichspan.runs.query import local_time
from whichspan.values.paths import MISSING

_DIFFERENCES_SHOWN = 5
_ROWS_SHOWN = 40
_CHANGES = {
    "same": Styled("same", "dim"),
    "unknown": Styled("unknown", "yellow"),
    "moved": Styled("moved", "yellow"),
    "input": Styled("new input", "yellow"),
    "output": Styled("new output", "bold red"),
    "only_a": Styled("only in A", "cyan"),
    "only_b": Styled("only in B", "cyan"),
}


def command(
    a: Annotated[str, typer.Argument(metavar="A", help="A trace id, or its first few digits.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The run to compare it with.")],
    everything: Annotated[bool, typer.Option("--all", help="List every step and difference.")] = False,
    where: options.From = None,
    where_b: Annotated[
        str | None, typer.Option("--b-from", metavar="SOURCE", help="Where B is, if not beside A.")
    ] = None,
    as_json: options.Json = False,
    policy_file: options.PolicyFile = None,
) -> None:
    """Show where two runs first part, and whether that step's input changed or only its output.

    \b
    Examples:
      whichspan diff 3fa9c2d1 b07e55aa
      whichspan diff 3fa9c2d1 b07e55aa --b-from jaeger
    """
    source = options.open_runs(where, policy_file)
    other = source if where_b is None else options.open_runs(where_b, policy_file)
    alignment = align(source.run(a), other.run(b))
    if as_json:
        terminal.print_json(_as_json(alignment))
    else:
        _print_verdict(alignment, everything)
        _print_steps(alignment, everything)
    for each in dict.fromkeys((source, other)):
        options.say_notes(each)


def _print_verdict(alignment: Alignment, everything: bool) -> None:
    terminal.table(
        [letter, Styled(wording.short_id(run.trace_id), "cyan"), local_time(run.start_ns), run.name]
        for letter, run in (("A", alignment.a), ("B", alignment.b))
    )
    say()
    first, later = alignment.first, alignment.first_new_output
    if first is None:
        is_sure = not any(pair.unseen for pair in alignment.pairs)
        say(Styled("The runs are the same" + ("." if is_sure else " in all that was recorded."), "bold"))
    else:
        say("They first part at ", Styled(one_line(first.step.name, 60), "bold red"), f": {_how(first)}.")
        _print_differences(first.inputs or first.outputs, everything)
    if later and later is not first:
        say("Later, at ", Styled(one_line(later.step.name, 60), "bold red"), f": {_how(later)}.")
        _print_differences(later.outputs, everything)
    earlier = alignment.pairs[: alignment.pairs.index(first)] if first else alignment.pairs
    if unseen := [pair.step.name for pair in earlier if pair.unseen and not pair.step.children]:
        names = one_line(", ".join(dict.fromkeys(unseen)), 80)
        say(
            Styled(
                f"They may part unseen at {names}: values there were hidden, cut or not recorded.", "yellow"
            )
        )
    if alignment.keys_differ:
        say(Styled("The runs have different hash keys, so their pseudonyms cannot be compared.", "yellow"))


def _how(pair: Pair) -> str:
    if pair.change == "output":
        known = "arguments" not in pair.unseen
        return "same input, new output" if known else "new output, for an input that was not all recorded"
    return {
        "input": "its input changed",
        "moved": "it comes at another point",
        "only_a": "only A has this step",
        "only_b": "only B has this step",
    }[pair.change]


def _print_differences(found: list[Difference], everything: bool) -> None:
    shown = found if everything else found[:_DIFFERENCES_SHOWN]
    for difference in shown:
        say(
            "  ",
            one_line(difference.path, 100),
            Styled(" (order)" * (difference.change == "reordered"), "dim"),
        )
        for letter, text in zip("AB", _sides(difference, terminal.width() - 10), strict=True):
            say(Styled(f"    {letter}  ", "dim"), text)
    if len(found) > len(shown):
        say(Styled(f"  and {len(found) - len(shown)} more; --all lists them", "dim"))


def _sides(difference: Difference, room: int) -> list[str]:
    """Long texts are shown from just before the place where they differ."""
    before, after = difference.before, difference.after
    if isinstance(before, str) and isinstance(after, str) and max(len(before), len(after)) > room:
        pairs = enumerate(zip(before, after, strict=False))
        start = next((n for n, (x, y) in pairs if x != y), min(len(before), len(after))) - room // 4
        if start > 0:
            before, after = "…" + before[start:], "…" + after[start:]
    return ["(nothing)" if value is MISSING else wording.preview(value, room) for value in (before, after)]


def _print_steps(alignment: Alignment, everything: bool) -> None:
    pairs = alignment.pairs
    if not everything and len(pairs) > _ROWS_SHOWN:
        pairs = [pair for pair in pairs if pair.change != "same"][:_ROWS_SHOWN]
    room = terminal.width() - 24 - max((min(len(pair.step.name), 30) for pair in pairs), default=0)
    say()
    said: set[str] = set()
    terminal.table(_row(pair, room, said) for pair in pairs)
    if len(pairs) < len(alignment.pairs):
        say(Styled(f"  and {len(alignment.pairs) - len(pairs):,} more steps; --all lists them", "dim"))


def _row(pair: Pair, room: int, said: set[str]) -> list[Text]:
    step, detail = pair.step, ""
    found = pair.inputs or pair.outputs
    if step.model:  # each request repeats the differences of the ones before it
        found = [difference for difference in pair.inputs if difference.path not in said] or pair.outputs
        said.update(difference.path for difference in pair.inputs)
    if found:
        path = found[0].path.removeprefix("arguments.")
        before, after = _sides(found[0], max((room - len(path)) // 2 - 6, 12))
        detail = f"{path}: {before} → {after}" + (f" (+{len(found) - 1})" if found[1:] else "")
    elif not (pair.a and pair.b) and not step.model:
        detail = wording.arguments(step.arguments, room)
    indent = "  " * min(sum(outer.kind != "other" for outer in step.ancestors()), 6)
    return [
        "",
        _CHANGES[pair.change],
        indent + one_line(step.name, 30),
        Styled(one_line(detail, room), "dim"),
    ]


def _as_json(alignment: Alignment) -> dict[str, Any]:
    def described(pair: Pair) -> dict[str, Any]:
        return {
            "name": pair.step.name,
            "change": pair.change,
            "span_id_a": pair.a and pair.a.recorded_span_id,
            "span_id_b": pair.b and pair.b.recorded_span_id,
            "moved": pair.moved,
            "unseen": pair.unseen,
            "differences": [
                {"path": path, "change": change} | {k: v for k, v in (("a", a), ("b", b)) if v is not MISSING}
                for path, a, b, change in (*pair.inputs, *pair.outputs)
            ],
        }

    return {
        "a": alignment.a.trace_id,
        "b": alignment.b.trace_id,
        "first": alignment.first and described(alignment.first),
        "first_new_output": alignment.first_new_output and described(alignment.first_new_output),
        "steps": list(map(described, alignment.pairs)),
    }
