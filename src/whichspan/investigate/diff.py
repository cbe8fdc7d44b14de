"""Aligns two runs step by step, and finds where they first part."""

import difflib
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from whichspan.investigate.differences import Difference, differences, is_obscured
from whichspan.investigate.flow import in_time_order
from whichspan.runs.model import Run, Step
from whichspan.values import markers
from whichspan.values.paths import MISSING
from whichspan.values.snapshot import encode_sorted

MAX_DIFFERENCES = 50  # kept for one value


@dataclass(slots=True, eq=False)
class Pair:
    """A step and its counterpart, or a step that only one run has."""

    a: Step | None
    b: Step | None
    inputs: list[Difference] = field(default_factory=list)
    outputs: list[Difference] = field(default_factory=list)
    moved: bool = False
    unseen: list[str] = field(default_factory=list)  # "arguments" or "result", where they may differ unseen

    @property
    def step(self) -> Step:
        step = self.a or self.b
        assert step
        return step

    @property
    def change(self) -> str:
        """ "only_a", "only_b", "input", "output" (for the same input), "moved", "unknown" or "same"."""
        if not (self.a and self.b):
            return "only_a" if self.a else "only_b"
        if self.inputs or self.outputs:
            return "input" if self.inputs else "output"
        return "moved" if self.moved else "unknown" if self.unseen else "same"


@dataclass(frozen=True, slots=True)
class Alignment:
    a: Run
    b: Run
    pairs: list[Pair]
    first: Pair | None  # where the runs first part
    first_new_output: Pair | None  # the first step to give another output for the same input
    keys_differ: bool  # their pseudonyms cannot be compared


def align(a: Run, b: Run) -> Alignment:
    left, right = _compared(a), _compared(b)
    partner = {a.root: b.root}
    for identity in (_call, _name):
        _match(left, right, partner, identity)
    keys_differ = bool(a.key_fingerprints and b.key_fingerprints and a.key_fingerprints != b.key_fingerprints)
    in_place = _in_order(left, right, partner)
    theirs = set(partner.values())
    extra: dict[Step | None, list[Pair]] = defaultdict(list)  # B's own steps, by the step that they follow
    anchor = None
    for step in right:
        if step not in theirs:
            extra[anchor].append(Pair(None, step))
        elif step in in_place:
            anchor = step
    pairs = list(extra[None])
    for step in left:
        pair = Pair(step, partner.get(step))
        if pair.b:
            pair.moved = pair.b not in in_place
            _compare(pair, keys_differ)
        pairs += [pair, *(extra.get(pair.b, ()) if pair.b else ())]
    partings = _partings(a, pairs)
    new_output = next((pair for pair in partings if pair.change == "output"), None)
    return Alignment(a, b, pairs, partings[0] if partings else None, new_output, keys_differ)


def _compared(run: Run) -> list[Step]:
    """Other libraries' spans, such as HTTP requests, have no values and vary with retries."""
    return [step for _, step in run.walk() if step.kind != "other" or step is run.root]


def _name(step: Step) -> Hashable:
    return step.kind, "" if step.model else step.name


def _call(step: Step) -> Hashable:
    # Requests differ from the first difference onwards, so they are paired by their order.
    return _name(step), None if step.model or step.arguments is MISSING else encode_sorted(step.arguments)


def _match(
    left: list[Step], right: list[Step], partner: dict[Step, Step], identity: Callable[[Step], Hashable]
) -> None:
    taken = set(partner.values())
    free: dict[Hashable, deque[Step]] = defaultdict(deque)
    for step in right:
        if step not in taken:
            free[identity(step)].append(step)
    for step in left:
        if step not in partner and (waiting := free.get(identity(step))):
            partner[step] = waiting.popleft()


def _in_order(left: list[Step], right: list[Step], partner: dict[Step, Step]) -> set[Step]:
    """Those of B's steps that stand in the same order as their counterparts."""
    wanted = [partner[step] for step in left if step in partner]
    paired = set(wanted)
    matcher = difflib.SequenceMatcher(
        None, wanted, [step for step in right if step in paired], autojunk=False
    )
    return {step for start, _, size in matcher.get_matching_blocks() for step in wanted[start : start + size]}


def _compare(pair: Pair, keys_differ: bool) -> None:
    assert pair.a
    assert pair.b
    for root, found in (("arguments", pair.inputs), ("result", pair.outputs)):
        before, after = _value(pair.a, root), _value(pair.b, root)
        if root == "result" and (pair.a.error or pair.b.error):
            errors = [str(step.error) if step.error else MISSING for step in (pair.a, pair.b)]
            found += differences(errors[0], errors[1], "error")
            if MISSING in (before, after):
                continue
        if before is MISSING or after is MISSING:
            is_block = before is after and pair.step.kind in ("run", "other") and not pair.step.capture
            pair.unseen += [] if is_block else [root]
            continue
        shown = (each for each in differences(before, after, root) if not _is_unclear(each, keys_differ))
        found += itertools.islice(shown, MAX_DIFFERENCES)
        if _is_unclear(Difference(root, before, after, "changed"), keys_differ):
            pair.unseen.append(root)


def _is_unclear(difference: Difference, keys_differ: bool) -> bool:
    both = [difference.before, difference.after]
    is_hidden = is_obscured(both) or (keys_differ and markers.holds_marker(both, markers.PSEUDONYM))
    return is_hidden and difference.change == "changed"


def _value(step: Step, root: str) -> Any:
    value = getattr(step, root)
    if not step.model or value is MISSING:
        return value
    if root == "result":
        return _without_ids(value)
    settings = {"model": step.model.model, **step.model.parameters}
    return (
        settings | value | {"messages": _without_ids(value.get("messages"))}
        if isinstance(value, dict)
        else value
    )


def _without_ids(messages: Any) -> Any:
    """A provider gives each tool call a new id, which is no difference."""
    if not isinstance(messages, list):
        return messages
    return [
        message | {"parts": [{key: part[key] for key in part if key != "id"} for part in message["parts"]]}
        if isinstance(message, dict) and "parts" in message
        else message
        for message in messages
    ]


def _partings(a: Run, pairs: list[Pair]) -> list[Pair]:
    """In the order of happening: a changed input as its step starts, and a changed output as it ends."""
    times = {moment: time for time, moment in enumerate(in_time_order(a))}
    timed, previous = [], -1
    for pair in pairs:
        if pair.a:
            root = "result" if pair.change == "output" and not pair.moved else "arguments"
            time: float = times[pair.a, root]
            if not pair.moved:
                previous = times[pair.a, "arguments" if pair.a.children else "result"]
        else:
            time = previous + 0.5
        if pair.change not in ("same", "unknown"):
            timed.append((time, pair))
    return [pair for _, pair in sorted(timed, key=lambda entry: entry[0])]
