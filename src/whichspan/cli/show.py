"""``whichspan show``."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import typer

from whichspan.cli import options, terminal, wording
from whichspan.cli.terminal import Styled, Text, note, one_line, say
from whichspan.errors import InputError
from whichspan.runs.documents import run_summary, step_document
from whichspan.runs.messages import Message
from whichspan.runs.model import Run, Step
from whichspan.runs.query import local_time
from whichspan.values.canonical import canonical_text
from whichspan.values.paths import MISSING, parse_embedded
from whichspan.values.snapshot import encode

_DEEPEST_INDENT = 20
_KIND_STYLES = {"tool": "bold cyan", "model": "bold blue", "other": "dim"}
_CAPTURE_NOTES = {
    "calls": '[capture] detail = "calls" left out the values',
    "final": '[capture] detail = "final" left out all values but the answer',
    "only": "[capture.only] left out some values",
    "no_messages": "[capture] left out the model's messages",
}


def command(
    trace: options.Trace,
    span: Annotated[
        str | None,
        typer.Option("--span", metavar="ID|NAME", help="Print just this step, with its values whole."),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Print every value whole.")] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="Include other libraries' spans, such as HTTP.")
    ] = False,
    where: options.From = None,
    as_json: options.Json = False,
    policy_file: options.PolicyFile = None,
) -> None:
    """Show one run as a tree, with its values.

    \b
    Examples:
      whichspan show 4bf92f35
      whichspan show 4bf92f35 --span fx_rate
    """
    source = options.open_runs(where, policy_file)
    run = source.run(trace)
    steps = run.steps if span is None else run.select(span)
    if not steps:
        known = ", ".join(list(dict.fromkeys(step.name for step in run.steps))[:12])
        raise InputError(
            f"run {wording.short_id(run.trace_id)} has no step {span!r}; it has: {one_line(known)}"
        )
    if as_json:
        documents = [step_document(step, run.timed) for step in steps]
        terminal.print_json({**run_summary(run), "link": source.link(run.trace_id), "steps": documents})
    else:
        print_heading(run)
        page = Page(run, whole=full or span is not None)
        if span is None:
            page.print_tree(everything)
        else:
            page.print_steps(steps)
        if source.in_jaeger:
            say()
            say(Styled(source.link(run.trace_id, steps[0].recorded_span_id if span else None) or "", "blue"))
        for line in page.notes():
            note(line)
    options.say_notes(source)


def print_heading(run: Run) -> None:
    say(
        Styled(one_line(run.name), "bold"),
        "  ",
        wording.status(run.status),
        "  ",
        Styled(run.trace_id, "cyan"),
    )
    usage = run.usage
    facts = [
        run.timed and f"{local_time(run.start_ns)}, took {wording.duration(run.duration)}",
        run.service and f"service {run.service}",
        run.conversation and f"conversation {run.conversation}",
        usage.input_tokens and f"{usage.input_tokens:,} tokens in, {usage.output_tokens or 0:,} out",
        run.kept and f"kept: {run.kept}",
        run.weight != 1 and f"sampled: stands for {run.weight:g} runs",
    ]
    labels = " ".join(f"{key}={canonical_text(value)}" for key, value in run.labels.items())
    milestones = ", ".join(f"{name} {'passed' if ok else 'failed'}" for name, ok in run.milestones.items())
    lines = ["; ".join(str(fact) for fact in facts if fact), labels and f"labels: {labels}"]
    for line in filter(None, [*lines, milestones and f"milestones: {milestones}"]):
        say(Styled(one_line(line), "dim"))


class Page:
    def __init__(self, run: Run, whole: bool) -> None:
        self._run = run
        self._whole = whole
        self._shortened = False
        self._printed: list[Step] = []
        self._folded = 0

    def print_tree(self, everything: bool) -> None:
        steps = [step for _, step in self._run.walk()]
        wanted = {step for step in steps if step.kind != "other"}
        wanted = {*wanted, *self._run.failures, self._run.root} if wanted and not everything else set(steps)
        self._folded = len(steps) - len(wanted)
        # A folded span's children move up to the nearest span that is shown.
        holder: dict[Step | None, Step | None] = {None: None}
        children: dict[Step | None, list[Step]] = {}
        for step in steps:
            holder[step] = step if step in wanted else holder[step.parent]
            if step in wanted:
                children.setdefault(holder[step.parent], []).append(step)
        say()
        pending = [(step, "", "") for step in reversed(children[None])]
        while pending:
            step, branch, margin = pending.pop()
            below = children.get(step, [])
            self._print_step(step, branch, margin + ("│ " if below else "  "))
            margin = margin[-3 * _DEEPEST_INDENT :]
            pending += [(child, margin + "└─ ", margin + "   ") for child in below[-1:]]
            pending += [(child, margin + "├─ ", margin + "│  ") for child in reversed(below[:-1])]

    def print_steps(self, steps: list[Step]) -> None:
        for step in steps:
            say()
            self._print_step(step, "", "  ")
            if step.error and step.error.stacktrace:
                self._print_field("  ", "stack", step.error.stacktrace.rstrip())
            if not step.values() and step.attributes:
                self._print_field("  ", "tags", _pretty(step.attributes))

    def notes(self) -> Iterator[str]:
        if self._shortened:
            yield "Long values are shortened here. --span NAME or --full prints them whole."
        if self._folded:
            yield f"{wording.plural(self._folded, 'span')} of other libraries left out. --all shows them."
        for capture in dict.fromkeys(step.capture for step in self._printed if step.capture):
            yield f"{_CAPTURE_NOTES.get(capture, _CAPTURE_NOTES['only'])}."
        if self._run.dropped_spans:
            yield f"{wording.plural(self._run.dropped_spans, 'span')} of this run did not fit in memory."
        if self._run.root.kind != "run" and self._run.root.span.parent_id:
            yield "The top of this trace is not here: it is still running, or is elsewhere, or was evicted."

    def _print_step(self, step: Step, branch: str, margin: str) -> None:
        self._printed.append(step)
        facts: list[str] = ["" if step.kind == "other" else step.kind]
        if step.seen_in:
            facts.append("read from the model's messages")
        elif self._run.timed:
            facts.append(wording.duration(step.duration))
        if step.model and step.model.usage.input_tokens is not None:
            facts.append(
                f"{step.model.usage.input_tokens:,} + {step.model.usage.output_tokens or 0:,} tokens"
            )
        verdict: list[Text] = [] if step.status == "ok" else ["  ", wording.status(step.status)]
        say(
            Styled(branch, "dim"),
            Styled(one_line(step.name), _KIND_STYLES.get(step.kind, "bold")),
            *verdict,
            Styled("  " + "  ".join(filter(None, [*facts, step.span_id])), "dim"),
        )
        for root, label in (("arguments", "in"), ("result", "out")):
            value = getattr(step, root)
            if value is not MISSING and not (root == "arguments" and value == {}):
                self._print_field(margin, label, self._spell(step, root, value))
                if step.is_cut(root):
                    self._print_field(
                        margin, "", "(cut when it was recorded; no whole copy exists here)", "yellow"
                    )
        for violation in step.violations:
            action = "blocked" if violation.blocked else "marked"
            self._print_field(margin, "broke", f"{violation.rule} ({action}): {violation.message}", "red")
        if step.error and not step.violations:
            self._print_field(margin, "error", str(step.error), "red")

    def _spell(self, step: Step, root: str, value: Any) -> str:
        if self._whole:
            return _pretty(value)
        if step.model and (
            messages := step.model.output_messages if root == "result" else step.model.input_messages
        ):
            self._shortened |= len(messages) > 1
            earlier = f"({len(messages) - 1} earlier) " if len(messages) > 1 else ""
            return earlier + _message(messages[-1])
        room = terminal.width()
        return (
            wording.arguments(value, room)
            if root == "arguments"
            else wording.preview(parse_embedded(value), room)
        )

    def _print_field(self, margin: str, label: str, text: str, style: str = "") -> None:
        if self._whole:
            lines = text.split("\n")
        else:
            # What went wrong is worth more than one line.
            room = max(terminal.width() - len(margin) - 6, 30)
            lines = terminal.wrap(one_line(text, room * 4), room) if style else [one_line(text, room)]
            self._shortened |= lines[-1].endswith("…")
        for number, line in enumerate(lines):
            say(Styled(margin + (label if number == 0 else "").ljust(6), "dim"), Styled(line, style))


def _pretty(value: Any) -> str:
    value = parse_embedded(value)
    if isinstance(value, str) and "\n" in value:
        return value
    return msgspec.json.format(encode(value), indent=2).decode()


def _message(message: Message) -> str:
    parts = []
    for part in message["parts"]:
        if part.get("type") == "tool_call":
            parts.append(f"calls {part.get('name')}({wording.arguments(part.get('arguments') or {}, 200)})")
        else:
            parts.append(
                wording.preview(parse_embedded(part.get("content", part.get("response", part))), 400)
            )
    return f"{message['role']}: {', '.join(parts)}"
