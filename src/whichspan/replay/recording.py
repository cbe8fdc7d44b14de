"""The calls of a recorded run, handed out as today's code asks for them."""

import functools
import itertools
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from whichspan import attributes as names
from whichspan.investigate.differences import Difference
from whichspan.replay.comparison import Comparison
from whichspan.replay.inputs import exact_value, supplied
from whichspan.runs.model import Failure, Step
from whichspan.values import markers
from whichspan.values.paths import MISSING, parse_embedded, parse_path
from whichspan.values.snapshot import encode_sorted

# Calls whose arguments are equal are found wherever they are; those that only agree, among this many.
MAX_LOOK_AHEAD = 100
_TOKENS = (
    names.INPUT_TOKENS,
    names.OUTPUT_TOKENS,
    names.CACHE_READ_TOKENS,
    names.CACHE_WRITE_TOKENS,
    names.REASONING_TOKENS,
)

Key = tuple[str, str]
MODELS: Key = ("model", "")  # whichever model was asked, so that a change of model shows as a difference


@dataclass(eq=False)
class Recorded:
    kind: str
    name: str
    arguments: Any = MISSING  # MISSING answers any call
    result: Any = MISSING
    error: Failure | None = None
    streamed: bool = False
    step: Step | None = None  # where it comes from a trace
    usage: dict[str, int] = field(default_factory=dict)  # a model's, by attribute name

    @classmethod
    def of(cls, step: Step, values: Mapping[str, str]) -> "Recorded":
        name, arguments, result = step.name, step.arguments, exact_value(step, "result")
        if step.model:
            name = step.model.model or name
            arguments = arguments if arguments is MISSING else {"model": name, **arguments}
        # A blocked result was recorded, and it is for today's contracts to say whether it passes.
        was_blocked = any(each.blocked for each in step.violations) and result is not MISSING
        error = None if was_blocked else step.error
        usage = {key: int(count) for key in _TOKENS if (count := str(step.attributes.get(key))).isdecimal()}
        arguments, result = supplied(arguments, values), supplied(result, values)
        return cls(step.kind, name, arguments, result, error, step.streamed, step, usage)

    @property
    def key(self) -> Key:
        return key_of(self.kind, self.name)


def key_of(kind: str, name: str) -> Key:
    return MODELS if kind == "model" else ("function", name)


class Found(NamedTuple):
    """The recorded call that agrees with one of today's, or else the next in line and how it differs."""

    call: Recorded | None = None
    differences: Sequence[Difference] = ()

    @property
    def match(self) -> Recorded | None:
        return None if self.differences else self.call


class Recording:
    def __init__(self, calls: Iterable[Recorded] = (), *, has_our_key: bool = False) -> None:
        self.calls = list(calls)
        self._has_our_key = has_our_key
        self._by_step = {each.step: each for each in self.calls}
        self._waiting: dict[Key, OrderedDict[Recorded, None]] = defaultdict(OrderedDict)
        self._used: dict[Key, list[Recorded]] = defaultdict(list)
        self._by_arguments: dict[tuple[Key, bytes], deque[Recorded]] = defaultdict(deque)
        for each in self.calls:
            self._waiting[each.key][each] = None
            if each.arguments is not MISSING and each.kind != "model":
                self._by_arguments[each.key, encode_sorted(each.arguments)].append(each)

    @classmethod
    def beneath(cls, top: Step, values: Mapping[str, str], *, has_our_key: bool) -> "Recording":
        """A tool call that only a model's messages show was made by code that cannot be stood in for."""
        steps = [
            step
            for _, step in top.walk()
            if step.kind != "other"
            and not step.seen_in
            and not (step.model and any(c.model for c in step.children))
        ]
        steps.sort(key=lambda step: step.start_ns)
        return cls((Recorded.of(step, values) for step in steps), has_our_key=has_our_key)

    def find(
        self,
        key: Key,
        arguments: Any,
        compared_with: Callable[[Recorded], Any] | None = None,
        *,
        again: bool = False,
    ) -> Found:
        """``compared_with`` gives the arguments as they should be set beside a call's.

        With ``again``, a call that has been used may answer once more.
        """
        waiting = self._waiting[key]
        alike = self._by_arguments.get((key, encode_sorted(arguments))) if key != MODELS else None
        while alike and alike[0] not in waiting:
            alike.popleft()
        if alike:
            return Found(alike[0])
        used = reversed(self._used[key][-MAX_LOOK_AHEAD:]) if again else ()
        first = Found()
        for call in itertools.chain(itertools.islice(waiting, MAX_LOOK_AHEAD), used):
            found = Found(call, self._differences(call, compared_with(call) if compared_with else arguments))
            if found.match:
                return found
            first = first if first.call else found
        return first

    def left_over(self) -> list[Recorded]:
        return [each for each in self.calls if each in self._waiting[each.key]]

    def use(self, call: Recorded, *, with_all_beneath: bool = False) -> None:
        below = call.step.walk() if with_all_beneath and call.step else ()
        for each in filter(None, [call, *(self._by_step.get(step) for _, step in below)]):
            if each in self._waiting[each.key]:
                del self._waiting[each.key][each]
                self._used[each.key].append(each)

    def comparison(self) -> Comparison:
        return Comparison(lambda pseudonym: not self._has_our_key and pseudonym not in self._pseudonyms)

    def _differences(self, call: Recorded, arguments: Any) -> list[Difference]:
        if call.arguments is MISSING or (call.arguments == arguments and call.kind == "model"):
            return []
        found = self.comparison().differences(call.arguments, arguments, "arguments")
        found = [
            each for each in found if not (each.change == "reordered" and _are_keys(each, call.arguments))
        ]
        # A long history loses messages from its middle, and then only its place in the run can identify it.
        return [] if found and call.kind == "model" and call.step and call.step.is_cut("arguments") else found

    @functools.cached_property
    def _pseudonyms(self) -> set[str]:
        texts = (str((each.arguments, each.result)) for each in self.calls)
        return {found for text in texts for found in markers.PSEUDONYM.findall(text)}


def _are_keys(reordered: Difference, arguments: Any) -> bool:
    return isinstance(parse_embedded(parse_path(reordered.path).find(arguments)[0][1]), dict)
