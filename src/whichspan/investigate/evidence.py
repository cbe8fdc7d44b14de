"""Everything that speaks against one step: its contracts, its error, and how it compares with other calls."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from whichspan.investigate import traits
from whichspan.investigate.baseline import Baseline
from whichspan.investigate.chance import STANDS_OUT
from whichspan.investigate.differences import Difference, differences, is_obscured, spell
from whichspan.investigate.flow import Flow, Place
from whichspan.investigate.oddities import Comparison, Oddity
from whichspan.investigate.profile import Profile, has_values
from whichspan.investigate.shape import Shape
from whichspan.runs.model import Run, Step
from whichspan.values.paths import MISSING, leaves, parse_embedded, parse_path
from whichspan.values.snapshot import decode, encode, encode_sorted

CERTAIN = 1e-9

_MAX_ODDITIES = 200
_SEEN_IN_RELATIVES = 5  # how much more natural that makes an oddity
_MAX_FLOWS = 30
# An error, a changed answer and an invented argument are often a fault's effect, so they never outrank one.
CIRCUMSTANTIAL = 0.95 * STANDS_OUT
_INDEX = re.compile(r"\[\d+\]")
_is_date_or_time = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d|\d\d?:\d\d").match
_is_id = re.compile(r"(?=.*\d)(?=.*[A-Za-z#])\S{5,64}").fullmatch


class _Answers:
    """What one step returned for each input that it had."""

    def __init__(self, calls: Iterable[Step]) -> None:
        self.by_input: dict[bytes, Counter[bytes]] = {}
        for call in calls:
            if call.status == "ok" and len(call.values()) == 2:
                self.by_input.setdefault(encode_sorted(call.arguments), Counter())[_as_data(call.result)] += 1
        repeats = sum(results.total() - 1 for results in self.by_input.values())
        changes = sum(len(results) - 1 for results in self.by_input.values())
        self.chance_of_change = (changes + 0.04) / (repeats + 1)


class Evidence:
    def __init__(self, run: Run, flow: Flow, baseline: Baseline) -> None:
        self._run = run
        self._flow = flow
        self._baseline = baseline
        self._comparison = Comparison(baseline.trusted)
        self._failures = set(run.failures)
        self._answers: dict[str, _Answers] = {}
        self._pooled: dict[tuple[str, frozenset[str]], Shape | None] = {}
        self._sourcing: dict[tuple[str, str], tuple[int, int]] = {}
        # After this moment, a value may have come from something that the trace does not show.
        hiding = (step.start_ns for step in run.steps if hides_values(step))
        self._all_shown_until = 0 if run.dropped_spans else min(hiding, default=math.inf)

    def against(self, step: Step) -> list[Oddity]:
        """What stands out, strongest first."""
        found = [Oddity("violation", v.path, v.value, CERTAIN, v.message) for v in step.violations]
        if not found and step in self._failures:
            found.append(self._raised(step))
        if has_values(step):
            found += self._in_arguments(step)
            found += self._from_nowhere(step)
        if has_values(step) and not (step.status == "error" and step.result is not MISSING):
            found += self._in_result(step)
            found += self._changed_answer(step)
        found = [replace(o, chance=max(o.chance, CIRCUMSTANTIAL)) if o.kind == "error" else o for o in found]
        return sorted((odd for odd in found if odd.chance <= STANDS_OUT), key=lambda odd: odd.chance)

    def _raised(self, step: Step) -> Oddity:
        ended_run = self._run.root.error is not None
        told = f"raised {step.error}" if step.result is MISSING else f"failed with {spell(step.result, 200)}"
        return Oddity("exception", "result", step.result, 1e-4 if ended_run else STANDS_OUT, told)

    def _compare(self, value: Any, shape: Shape | None, root: str) -> list[Oddity]:
        found = self._comparison.oddities(value, shape, root) if shape and value is not MISSING else ()
        return list(itertools.islice((odd for odd in found if odd.chance <= STANDS_OUT), _MAX_ODDITIES))

    def _in_arguments(self, step: Step) -> list[Oddity]:
        shape = self._baseline.profile.shapes.get((step.name, "arguments"))
        # What callers ask for varies more freely than what code answers.
        return [replace(o, chance=o.chance * 3) for o in self._compare(step.arguments, shape, "arguments")]

    def _in_result(self, step: Step) -> list[Oddity]:
        """Tools that return the same record vouch for each other, which helps most with a rarely used one."""
        profile = self._baseline.profile
        shape = profile.shapes.get((step.name, "result"))
        own = self._compare(step.result, shape, "result")
        if step.kind != "tool" or step.result is MISSING:
            return own
        if shape is None or not shape.record_keys():
            alone = Profile()
            alone.add(step.name, [("result", step.result)])
            shape = alone.shapes[step.name, "result"]
        record = step.name, shape.record_keys()
        if record not in self._pooled:
            self._pooled[record] = profile.with_relatives(step.name, shape)
        if (pooled := self._pooled[record]) is None:
            return own
        wider = self._compare(step.result, pooled, "result")
        return [replace(odd, chance=odd.chance * _SEEN_IN_RELATIVES) for odd in own] + [
            replace(odd, evidence=f"{odd.evidence}, counting tools that return the same record")
            for odd in wider
        ]

    def _changed_answer(self, step: Step) -> Iterator[Oddity]:
        """A step that has always given one result for these very arguments now gives another."""
        if step.arguments is MISSING or step.result is MISSING or is_obscured(step.arguments):
            return
        if step.name not in self._answers:
            self._answers[step.name] = _Answers(call for _, call in self._baseline.calls.get(step.name, ()))
        answers = self._answers[step.name]
        results = answers.by_input.get(encode_sorted(step.arguments))
        if not results or _as_data(step.result) in results:
            return
        [(commonest, calls)] = results.most_common(1)
        usual = decode(commonest)
        if "error" in (traits.read(usual, True)[0], traits.read(step.result, True)[0]):
            return
        found = differences(usual, parse_embedded(step.result))
        changes = [c for c in itertools.islice(found, 50) if not is_obscured([c.before, c.after])]
        if not changes:
            return
        likelihood = answers.chance_of_change
        change = changes[0]
        is_loss = all(map(_is_loss, changes)) and len(results) == 1
        lead = f"given the same arguments, {'another call' if calls == 1 else f'{calls} other calls'}"
        if change.change == "removed":
            evidence = f"{lead} had {spell(change.before)} there"
        else:
            evidence = f"{lead} gave {spell(change.before)}" + (" there" if change.path != "result" else "")
        kind = "lost" if is_loss else "order" if change.change == "reordered" else "changed"
        likelihood = max(likelihood / 10, 0.002) if is_loss else max(likelihood, CIRCUMSTANTIAL)
        yield Oddity(kind, change.path, change.after, likelihood, evidence)

    def _from_nowhere(self, step: Step) -> Iterator[Oddity]:
        for place in self._flow.unsourced.get(step, [])[:_MAX_ODDITIES]:
            if step.start_ns > self._all_shown_until or not _could_be_invented(place.value):
                continue
            if self._is_common_word(place):
                continue
            author = self._flow.authors.get((step, place.path))
            sourced, unsourced = self._usual_sourcing(place)
            if sourced and not unsourced:
                likelihood = 0.1 / (sourced + 1)
                usual = f", as it did in {sourced} other call{'s' * (sourced > 1)}"
            elif not unsourced and author and traits.names_an_id(place.path) and _is_id(str(place.value)):
                likelihood, usual = STANDS_OUT, ""
            else:
                continue
            evidence = f"no input or earlier result of this run supplied that value{usual}"
            evidence += f"; {author.name} wrote it" if author else ""
            yield Oddity("from nowhere", place.path, place.value, max(likelihood, CIRCUMSTANTIAL), evidence)

    def _is_common_word(self, place: Place) -> bool:
        """Such as an airport's code, which a model knows without being told."""
        shape = self._baseline.profile.shapes.get((place.step.name, "arguments"))
        for part in parse_path(place.path).parts:
            shape = shape and (shape.fields.get(str(part)) or shape.members)
        return bool(shape and not _is_id(str(place.value)) and place.value in shape.tallies["texts"])

    def _usual_sourcing(self, place: Place) -> tuple[int, int]:
        """In how many other calls this argument came from somewhere, and in how many it did not."""
        name, pattern = place.step.name, _INDEX.sub("[*]", place.path)
        if (name, pattern) not in self._sourcing:
            sourced = unsourced = 0
            for run, call in self._baseline.calls.get(name, [])[-_MAX_FLOWS:]:
                if any(_INDEX.sub("[*]", path) == pattern for path, _ in leaves("arguments", call.arguments)):
                    strays = self._baseline.flow(run).unsourced.get(call, ())
                    if any(_INDEX.sub("[*]", stray.path) == pattern for stray in strays):
                        unsourced = 1
                        break
                    sourced += 1
            self._sourcing[name, pattern] = sourced, unsourced
        return self._sourcing[name, pattern]


def hides_values(step: Step) -> bool:
    """Whether a step may have supplied a value that the trace does not show."""
    if step.capture:
        return True
    if not (step.model or step.kind in ("tool", "step")) or step.error:
        return False
    return step.result is MISSING or (not step.model and is_obscured(step.result))


def _as_data(result: Any) -> bytes:
    return encode(parse_embedded(result))


def _is_loss(change: Difference) -> bool:
    """State moves on by itself, but seldom by losing parts or by turning a number round."""
    numbers = all(type(value) in (int, float) for value in (change.before, change.after))
    return change.change == "removed" or (numbers and change.before == -change.after)


def _could_be_invented(value: Any) -> bool:
    if isinstance(value, str):
        is_rewritten = _is_date_or_time(value)  # from "May 20th" or "tomorrow"
        return 3 <= len(value) <= 64 and value.count(" ") <= 2 and not (is_rewritten or is_obscured(value))
    return type(value) in (int, float) and (abs(value) >= 10 or value != int(value))
