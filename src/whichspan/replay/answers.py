"""Decides, for each call in a dry run, whether it runs, is answered from the recording, or stops the run."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import Parameter
from typing import Any, Literal

from whichspan.contracts.evaluate import Checker
from whichspan.investigate.differences import Difference, spell
from whichspan.models.call import ModelCall
from whichspan.policy.schema import name_matches
from whichspan.replay import net, stand_ins
from whichspan.replay.comparison import in_words
from whichspan.replay.inputs import LOST, list_placeholders, placeholders
from whichspan.replay.recording import MODELS, Recorded, Recording, key_of
from whichspan.replay.stand_ins import StandIn
from whichspan.replay.stop import Stop
from whichspan.runs.model import Step
from whichspan.tracing.call import Call
from whichspan.tracing.function_call import FunctionCall
from whichspan.tracing.target import Target
from whichspan.values import markers
from whichspan.values.paths import MISSING
from whichspan.values.snapshot import decode

How = Literal["live", "recorded", "suppressed"]

_DIFFERENCES_SHOWN = 3
_ASK_FOR_MODELS = {
    "option": "Pass --live-models to let the model answer",
    "key": "Put its answer under `recorded`, or let the model answer with  live_models: true",
}


@dataclass(frozen=True)
class Choices:
    live: tuple[str, ...] = ()  # names of tools and steps; globs allowed
    live_from: Step | None = None
    live_models: bool = False
    any_prompt: bool = False  # answer model calls in their order, whatever they ask
    effects: frozenset[str] = frozenset()  # the ones that may happen
    known_effects: Mapping[str, str] = field(default_factory=dict)  # by name, beside those that are declared
    # In a case the recording is a set of stubs: each may answer again, and a tool that has none runs.
    as_stubs: bool = False


@dataclass
class Seen:
    call: Call
    how: How
    recorded: Recorded | None
    effect: str | None = None


class Answers:
    """An interceptor. ``entry`` is the function that is being run, which is always live."""

    entry: Target | None = None

    def __init__(self, recording: Recording, choices: Choices, report: Callable[[Stop], None]) -> None:
        self.recording = recording
        self.seen: dict[str, Seen] = {}  # by span id
        self.has_gone_live = False
        self._choices = choices
        self._report = report
        self._lock = threading.RLock()

    def __call__(self, call: Call) -> StandIn | None:
        """Never raises: the wrapper would contain the error, and make the real call."""
        try:
            with self._lock:
                if isinstance(call, ModelCall):
                    return self._for_model(call)
                assert isinstance(call, FunctionCall)
                return self._for_function(call)
        except Stop as stop:
            self._report(stop)
            return stand_ins.raising(stop)
        except Exception as error:
            failed = Stop(
                "parted",
                f"{call.name} could not be answered from the recording ({type(error).__name__}: {error}).",
            )
            self._report(failed)
            return stand_ins.raising(failed)

    def _for_function(self, call: FunctionCall) -> StandIn | None:
        choices, target = self._choices, call.target
        real = decode(call.unredacted()[0] or b"{}")
        match, nearest, differences = self._look_up(call, real)
        paired = match or nearest
        effect = call.effect or choices.known_effects.get(call.name)
        is_pivot = paired is not None and self._reaches_pivot(paired)
        if effect and effect not in choices.effects:
            return self._suppress(call, paired, effect)
        is_chosen = is_pivot or any(name_matches(glob, target.names) for glob in choices.live)
        is_chosen |= bool(effect) or (self.has_gone_live and target.kind == "tool")
        if target is not self.entry and not is_chosen and not self._holds_pivot(paired):
            if match and (target.kind == "tool" or self._may_skip(call, match)):
                self._require_answer(match)
                self._note(call, "recorded", match)
                return stand_ins.for_function(target, match)
            if target.kind == "tool" and not choices.as_stubs:
                asked = f"{call.name}({spell(self._redacted(call), 200)})"
                raise Stop(
                    "parted",
                    _parted(asked, nearest, differences),
                    option=f"Pass --live {call.name} to let it run, or --live-from STEP to run everything from a step on",
                )
        if is_chosen or target.kind == "tool":
            _require_real(call.name, real)
        if effect:
            net.open_for(call)
        self._note(call, "live", paired, effect)
        return None

    def _for_model(self, call: ModelCall) -> StandIn | None:
        choices = self._choices
        request = call.redacted_request()
        system = {"system": request.system} if request.system else {}
        asked = {"model": call.name, **system, "messages": request.messages}
        match, nearest, differences = self._search(self.recording.waiting(MODELS), lambda _: asked)
        paired = match or nearest
        if paired:
            self._reaches_pivot(paired)
        if choices.live_models and (self.has_gone_live or not choices.live_from):
            real = call.request
            _require_real(
                f"the model {call.name}", {"system": real.system, "messages": real.messages}, markers.HIDDEN
            )
            net.open_for(call)
            self._note(call, "live", paired)
            return None
        match = paired if choices.any_prompt else match
        if call.operation == "embeddings":
            message = f"the run asks {call.name} for embeddings, which are never recorded."
            raise Stop(
                "parted",
                message,
                option=_ASK_FOR_MODELS["option"],
                key="Let it answer with  live_models: true",
            )
        if not match:
            advice = _ASK_FOR_MODELS["option"] + (
                ", or --any-prompt to give it the recorded answer anyway" if nearest else ""
            )
            message = _parted(f"the model {call.name}", nearest, differences)
            raise Stop("parted", message, option=advice, key=_ASK_FOR_MODELS["key"])
        self._require_answer(match)
        self._note(call, "recorded", match)
        return stand_ins.for_model(match)

    def _look_up(
        self, call: FunctionCall, real: Any
    ) -> tuple[Recorded | None, Recorded | None, list[Difference]]:
        key = key_of("function", call.name)
        parameters = call.target.signature.parameters if call.target.function else {}

        def as_compared(recorded: Recorded) -> Any:
            if not isinstance(recorded.arguments, dict):
                return real
            arguments = self._redacted(call) if markers.holds_marker(recorded.arguments) else real
            # A parameter that has been added since does not matter while it has its default.
            return {
                name: value
                for name, value in arguments.items()
                if name in recorded.arguments
                or not (
                    self._choices.as_stubs
                    or (call.arguments or {}).get(name)
                    is getattr(parameters.get(name), "default", Parameter.empty)
                )
            }

        found = self._search(self.recording.waiting(key), as_compared)
        if not found[0] and self._choices.as_stubs:
            again = self._search(
                (each for each in reversed(self.recording.calls) if each.key == key), as_compared
            )
            return again if again[0] or not found[1] else found
        return found

    def _search(
        self, calls: Any, arguments_for: Callable[[Recorded], Any]
    ) -> tuple[Recorded | None, Recorded | None, list[Difference]]:
        """The first of these calls that agrees, or else the first of them all and how it differs."""
        first: tuple[None, Recorded | None, list[Difference]] = (None, None, [])
        for recorded in calls:
            if not (differences := self.recording.differences(recorded, arguments_for(recorded))):
                return recorded, None, []
            first = first if first[1] else (None, recorded, differences)
        return first

    def _suppress(self, call: FunctionCall, recorded: Recorded | None, effect: str) -> StandIn:
        self._note(call, "suppressed", recorded, effect)
        if recorded and (recorded.error or recorded.result is not MISSING):
            return stand_ins.for_function(call.target, recorded)
        call.checker = Checker(())  # there is no real result to hold to a contract
        return stand_ins.for_function(call.target, Recorded("tool", call.name, result=None))

    def _reaches_pivot(self, recorded: Recorded) -> bool:
        pivot = self._choices.live_from
        if pivot is None or recorded.step is None or self._holds_pivot(recorded):
            return False
        # Today's code may no longer call the step itself.
        self.has_gone_live |= recorded.step is pivot or recorded.step.start_ns >= pivot.end_ns
        return recorded.step is pivot

    def _holds_pivot(self, recorded: Recorded | None) -> bool:
        pivot = self._choices.live_from
        return bool(pivot and recorded and recorded.step in pivot.ancestors())

    def _may_skip(self, call: FunctionCall, recorded: Recorded) -> bool:
        """Whether a step is answered too. One that returns nothing works by changing state, so it has to run."""
        if self._choices.as_stubs:
            return recorded.kind == "tool"
        if call.target.kind != "step" or not self._choices.live_from or self.has_gone_live:
            return False
        is_plain = not isinstance(recorded.result, dict | list) or "return" in getattr(
            call.target.code, "__annotations__", {}
        )
        return (
            is_plain
            and recorded.result not in (None, MISSING)
            and not markers.holds_marker(recorded.result, LOST)
        )

    def _require_answer(self, recorded: Recorded) -> None:
        lost = (
            list(placeholders(recorded.result, "result", LOST))
            if recorded.kind != "model"
            else list(placeholders(recorded.result, "result", markers.CUT))
        )
        if not lost and (recorded.error or recorded.result is not MISSING):
            return
        problem = f"is not all there: {list_placeholders(lost)}" if lost else "was not recorded"
        advice = (
            _ASK_FOR_MODELS
            if recorded.kind == "model"
            else {
                "option": f"Pass --live {recorded.name} to let it run",
                "key": "Complete it under `recorded`, or remove it there",
            }
        )
        raise Stop("placeholder", f"the result of {recorded.name} {problem}.", **advice)

    def _note(self, call: Call, how: How, recorded: Recorded | None, effect: str | None = None) -> None:
        self.seen[f"{call.span.context.span_id:016x}"] = Seen(call, how, recorded, effect)
        if recorded:
            self.recording.use(recorded, with_all_beneath=how != "live")

    @staticmethod
    def _redacted(call: FunctionCall) -> Any:
        call.run.settle()
        hidden = call.plan.recorder.hidden_paths
        return decode(call.run.redactor.json(call.unredacted()[0] or b"{}", "arguments", hidden))


def _require_real(name: str, arguments: Any, marker: Any = markers.HIDDEN) -> None:
    # Snapshots put these in for a live object's private parts, which the function does get.
    ours = (markers.mask("field"), markers.mask("secret"))
    if found := [each for each in placeholders(arguments, "arguments", marker) if each[1] not in ours]:
        first = found[0][1]
        raise Stop(
            "placeholder",
            f"{name} would run live on a placeholder: {list_placeholders(found)}.",
            option=f"Supply a value with --set '{first}=VALUE'",
            key=f'Give it a test value with  supply: {{"{first}": VALUE}}',
        )


def _parted(asked: str, nearest: Recorded | None, differences: list[Difference]) -> str:
    if nearest is None:
        return f"the paths parted: the code called {asked}, and the recording has no such call left."
    shown = "".join(f"\n  {in_words(each)}" for each in differences[:_DIFFERENCES_SHOWN])
    where = f" (span {nearest.step.span_id})" if nearest.step else ""
    return f"the paths parted: the code called {asked}, which differs from the recorded call{where}:{shown}"
