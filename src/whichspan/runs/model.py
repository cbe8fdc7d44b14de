"""A run: the steps of one trace, as a tree."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cached_property
from itertools import takewhile
from typing import Any

from whichspan import attributes as names
from whichspan.conventions import decode_attribute, first_key
from whichspan.runs.inferred import infer_tools
from whichspan.runs.model_call import ModelCall, Usage
from whichspan.runs.span import UNTIMED, Span
from whichspan.runs.step import Failure, Kind, Status, Step, Violation, is_true, with_prefix
from whichspan.values import markers

__all__ = ["Failure", "Kind", "ModelCall", "Run", "Status", "Step", "Usage", "Violation", "runs_from"]

CONVERSATION_KEYS = (names.CONVERSATION, "session.id", "gcp.vertex.agent.session_id")


class Run:
    """The spans of one trace. A span that was delivered twice counts once."""

    def __init__(self, spans: Iterable[Span]) -> None:
        unique = {span.span_id: span for span in spans}
        self.spans = sorted(unique.values(), key=lambda span: (span.start_ns, -span.end_ns))
        self.trace_id = self.spans[0].trace_id
        self.start_ns = self.spans[0].start_ns
        self.end_ns = max(span.end_ns for span in self.spans)
        self._recorded = [Step(span) for span in self.spans]
        self._tops = _link(self._recorded)

    def __repr__(self) -> str:
        return f"<Run {self.name} {self.trace_id}>"

    @cached_property
    def steps(self) -> list[Step]:
        """Every step in the order of starting, including tool calls known only from a model's messages."""
        before: dict[Step, list[Step]] = {}
        for step in self._inferred[0]:
            assert step.seen_in
            # It goes beside the model call, outside any other model span that wraps that one.
            model = step.seen_in
            while model.parent and model.parent.kind == "model":
                model = model.parent
            step.parent = model.parent
            before.setdefault(model, []).append(step)

        def joined(steps: list[Step]) -> list[Step]:
            return [each for step in steps for each in (*before.get(step, ()), step)]

        for parent in {model.parent for model in before}:
            siblings = parent.children if parent else self._tops
            siblings[:] = joined(siblings)
        return joined(self._recorded)

    @property
    def history(self) -> list[Step]:
        """Tool calls from before this run that its model requests resend. They are not among ``steps``."""
        return self._inferred[1]

    def walk(self) -> Iterator[tuple[int, Step]]:
        """The tree as (depth, step), each parent before its children."""
        _ = self.steps
        return (place for top in self._tops for place in top.walk())

    @cached_property
    def root(self) -> Step:
        """The outermost declared run, or else the outermost span. It holds the run's input and answer."""
        return next((step for step in self._recorded if step.kind == "run"), self._tops[0])

    @property
    def name(self) -> str:
        return self.root.name

    @property
    def service(self) -> str:
        return self.root.service

    @property
    def started(self) -> datetime:
        return datetime.fromtimestamp(self.start_ns / 1e9, UTC)

    @property
    def duration(self) -> float:
        """In seconds."""
        return max(self.end_ns - self.start_ns, 0) / 1e9

    @property
    def timed(self) -> bool:
        """False for a transcript, whose start and durations mean nothing."""
        return UNTIMED not in self.root.attributes

    @cached_property
    def failures(self) -> list[Step]:
        """Steps that broke a contract or raised, in the order of ending, so a cause precedes its callers.

        A failed span of another library, such as an HTTP 404 that the app expected, counts only at the top.
        """
        failed = [
            step
            for step in reversed(self._recorded)
            if step.status == "violation"
            or (step.status == "error" and (step.kind != "other" or not step.parent))
        ]
        return sorted(failed, key=lambda step: step.end_ns)

    @property
    def status(self) -> Status:
        """The worst among the steps, even if the run recovered. ``root.error`` says whether it did not."""
        if any(step.status == "violation" for step in self.failures):
            return "violation"
        return "error" if self.failures else "ok"

    @property
    def violations(self) -> list[tuple[Step, Violation]]:
        return [(step, violation) for step in self.failures for violation in step.violations]

    @cached_property
    def labels(self) -> dict[str, Any]:
        return self._gather(names.LABEL_PREFIX)

    @cached_property
    def milestones(self) -> dict[str, bool]:
        """The ones set in code."""
        return {name: is_true(passed) for name, passed in self._gather(names.MILESTONE_PREFIX).items()}

    @cached_property
    def conversation(self) -> str | None:
        """None too for an id that was masked as a secret, which reads the same for every conversation."""
        for span in self.spans:
            if key := first_key(span.attributes, CONVERSATION_KEYS):
                recorded = str(span.attributes[key])
                return None if markers.MASK.search(recorded) else recorded
        return None

    @property
    def kept(self) -> str | None:
        """Why the run was exported whatever the sampling rate."""
        return next(map(str, self._each(names.KEPT)), None)

    @property
    def weight(self) -> float:
        """How many runs this one stands for."""
        weight = decode_attribute(next(self._each(names.SAMPLE_WEIGHT), 1))
        return float(weight) if isinstance(weight, int | float) and weight > 0 and not self.kept else 1.0

    @property
    def dropped_spans(self) -> int:
        counts = map(decode_attribute, self._each(names.DROPPED_SPANS))
        return sum(count for count in counts if isinstance(count, int))

    @property
    def key_fingerprints(self) -> set[str]:
        """Of the hash keys behind this run's pseudonyms and digests."""
        return set(map(str, self._each(names.KEY_FINGERPRINT)))

    @property
    def tools(self) -> list[Step]:
        """One step for each call, where an MCP client and its server both made a span for it."""
        return [step for step in self.steps if step.kind == "tool" and not _is_server_side(step)]

    @cached_property
    def model_calls(self) -> list[Step]:
        """One step for each request, where several instrumentations wrapped it in spans of their own."""
        models = [step for step in self._recorded if step.kind == "model"]
        wrappers: set[Step] = set()
        for step in models:
            wrappers.update(takewhile(lambda outer: outer not in wrappers, step.ancestors()))
        return [step for step in models if step not in wrappers]

    @property
    def usage(self) -> Usage:
        return Usage.total(step.model.usage for step in self.model_calls if step.model)

    def named(self, name: str) -> list[Step]:
        return [step for step in self.steps if step.name == name]

    def select(self, name_or_id: str) -> list[Step]:
        """The steps of this name, or else those whose span id starts so."""
        prefix = name_or_id.lower()
        return self.named(name_or_id) or [s for s in self.steps if prefix and s.span_id.startswith(prefix)]

    @cached_property
    def _inferred(self) -> tuple[list[Step], list[Step]]:
        return infer_tools(self._recorded, self.model_calls) if self.model_calls else ([], [])

    def _each(self, key: str) -> Iterator[Any]:
        return (span.attributes[key] for span in self.spans if key in span.attributes)

    def _gather(self, prefix: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for span in sorted(self.spans, key=lambda span: (span.end_ns, -span.start_ns)):
            found.update(with_prefix(span.attributes, prefix))
        return found


def runs_from(spans: Iterable[Span]) -> list[Run]:
    """Group spans by trace; newest run first."""
    traces: dict[str, list[Span]] = {}
    for span in spans:
        traces.setdefault(span.trace_id, []).append(span)
    return sorted(map(Run, traces.values()), key=lambda run: (run.start_ns, run.trace_id), reverse=True)


def _is_server_side(step: Step) -> bool:
    caller = next((outer for outer in step.ancestors() if outer.kind != "other"), None)
    is_same = caller is not None and (caller.kind, caller.name) == (step.kind, step.name)
    return is_same and all("mcp.method.name" in each.attributes for each in (step, caller) if each)


def _link(steps: list[Step]) -> list[Step]:
    """Join parents and children, and return the steps whose parent was not recorded."""
    by_id = {step.span_id: step for step in steps}
    tops = []
    for step in steps:
        parent = by_id.get(step.span.parent_id or "")
        # A damaged file can make a span its own ancestor, which needs it to have a child already.
        if parent is None or parent is step or (step.children and step in parent.ancestors()):
            tops.append(step)
        else:
            step.parent = parent
            parent.children.append(step)
    return tops
