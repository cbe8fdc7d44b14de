"""Decides, for each call in a dry run, whether it runs, is answered from the recording, or stops the run."""

import functools
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from whichspan.contracts.evaluate import Checker
from whichspan.investigate.differences import spell
from whichspan.models.call import ModelCall
from whichspan.policy.schema import name_matches
from whichspan.replay import net, stand_ins
from whichspan.replay.comparison import in_words
from whichspan.replay.inputs import LOST, list_placeholders, placeholders
from whichspan.replay.rebuild import declared_types
from whichspan.replay.recording import MODELS, Found, Recorded, Recording, key_of
from whichspan.replay.stand_ins import StandIn
from whichspan.replay.stop import Stop
from whichspan.runs.model import Step
from whichspan.tracing.call import Call
from whichspan.tracing.function_call import FunctionCall
from whichspan.tracing.target import Target
from whichspan.values import markers
from whichspan.values.objects import is_library_file
from whichspan.values.paths import MISSING
from whichspan.values.snapshot import decode

How = Literal["live", "recorded", "suppressed"]

_DIFFERENCES_SHOWN = 3
_LIVE_MODELS = "Pass --live-models to let the model answer"
_STUB_IT = "Put its answer under `recorded`, or let the model answer with  live_models: true"
# A snapshot puts these in for parts of a live object, which the function itself does get.
_FOR_PRIVATE_PARTS = (markers.mask("field"), markers.mask("secret"))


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

    @property
    def is_a_frameworks_own(self) -> bool:
        """A graph, an agent or a built-in node, whose values are envelopes full of fresh ids."""
        return isinstance(self.call, FunctionCall) and _is_a_frameworks_own(self.call.target)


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
        found = self._look_up(call, real)
        effect = call.effect or choices.known_effects.get(call.name)
        is_pivot = self._reaches_pivot(found.call)
        if effect and effect not in choices.effects:
            return self._suppress(call, found.call, effect)
        is_chosen = is_pivot or any(name_matches(glob, target.names) for glob in choices.live)
        is_chosen |= bool(effect) or (self.has_gone_live and target.kind == "tool")
        if target is not self.entry and not is_chosen and not self._holds_pivot(found.call):
            if found.match and (target.kind == "tool" or self._may_skip(call, found.match)):
                return stand_ins.for_function(target, self._answer(call, found.match))
            if target.kind == "tool" and not choices.as_stubs:
                asked = f"{call.name}({spell(_redacted(call), 200)})"
                advice = f"Pass --live {call.name} to let it run, or --live-from STEP for all after a step"
                raise Stop("parted", _parted(asked, found), option=advice)
        if is_chosen or target.kind == "tool":
            _require_real(call.name, real)
        if effect:
            net.open_for(call)
        self._note(call, "live", found.call, effect)
        return None

    def _for_model(self, call: ModelCall) -> StandIn | None:
        choices = self._choices
        request = call.redacted_request()
        system = {"system": request.system} if request.system else {}
        found = self.recording.find(MODELS, {"model": call.name, **system, "messages": request.messages})
        self._reaches_pivot(found.call)
        if choices.live_models and (self.has_gone_live or not choices.live_from):
            real = call.request
            _require_real(f"the model {call.name}", {"system": real.system, "messages": real.messages})
            net.open_for(call)
            self._note(call, "live", found.call)
            return None
        if call.operation == "embeddings":
            message = f"the run asks {call.name} for embeddings, which are never recorded."
            raise Stop("parted", message, option=_LIVE_MODELS, key="Let it answer with  live_models: true")
        if match := found.call if choices.any_prompt else found.match:
            with_usage = call.expects_usage or not choices.as_stubs  # some servers send it unasked
            return stand_ins.for_model(self._answer(call, match), with_usage=with_usage)
        if choices.as_stubs:
            raise Stop(
                "parted", f"the code asked {call.name}, and no answer is recorded for that.", key=_STUB_IT
            )
        anyway = ", or --any-prompt to give the recorded answer anyway" if found.call else ""
        raise Stop("parted", _parted(f"the model {call.name}", found), option=_LIVE_MODELS + anyway)

    def _look_up(self, call: FunctionCall, real: dict[str, Any]) -> Found:
        as_stubs, given = self._choices.as_stubs, call.arguments or {}
        parameters = call.target.signature.parameters if call.target.function else {}
        redacted = functools.cache(lambda: _redacted(call))

        def is_unimportant(name: str) -> bool:
            """A stub need not name every parameter, and one added since may have its default."""
            return as_stubs or (name in parameters and given.get(name) is parameters[name].default)

        def compared_with(recorded: Recorded) -> Any:
            known = recorded.arguments
            if not isinstance(known, dict):
                return real
            shown = redacted() if markers.holds_marker(known) else real
            if not isinstance(shown, dict):  # the policy hides them all
                return shown
            return {name: value for name, value in shown.items() if name in known or not is_unimportant(name)}

        return self.recording.find(key_of("function", call.name), real, compared_with, again=as_stubs)

    def _suppress(self, call: FunctionCall, recorded: Recorded | None, effect: str) -> StandIn:
        self._note(call, "suppressed", recorded, effect)
        if recorded and (recorded.error or recorded.result is not MISSING):
            return stand_ins.for_function(call.target, recorded)
        call.checker = Checker(())  # there is no real result to hold to a contract
        return stand_ins.for_function(call.target, Recorded("tool", call.name, result=None))

    def _reaches_pivot(self, recorded: Recorded | None) -> bool:
        pivot = self._choices.live_from
        if not (pivot and recorded and recorded.step):
            return False
        # Today's code may no longer call the step itself.
        self.has_gone_live |= recorded.step is pivot or recorded.step.start_ns > pivot.end_ns
        return recorded.step is pivot

    def _holds_pivot(self, recorded: Recorded | None) -> bool:
        pivot = self._choices.live_from
        return bool(pivot and recorded and recorded.step and recorded.step in pivot.ancestors())

    def _may_skip(self, call: FunctionCall, recorded: Recorded) -> bool:
        """Whether a step is answered as a tool is. One that returns nothing works by changing state."""
        if self._choices.as_stubs:
            return recorded.kind == "tool"
        if _is_a_frameworks_own(call.target):
            return False
        if call.target.kind != "step" or not self._choices.live_from or self.has_gone_live:
            return False
        result = recorded.result
        if result is None or result is MISSING or markers.holds_marker(result, LOST):
            return False
        # Without its type, a recorded object or list may not be what the step really returns.
        return not isinstance(result, dict | list) or "return" in declared_types(call.target.code)

    def _answer(self, call: Call, recorded: Recorded) -> Recorded:
        is_model = recorded.kind == "model"
        lost = list(placeholders(recorded.result, "result", markers.CUT if is_model else LOST))
        if lost or (recorded.result is MISSING and not recorded.error):
            problem = f"is not all there: {list_placeholders(lost)}" if lost else "was not recorded"
            raise Stop(
                "placeholder",
                f"the result of {recorded.name} {problem}.",
                option=_LIVE_MODELS if is_model else f"Pass --live {recorded.name} to let it run",
                key="Complete it under `recorded`, or remove it there",
            )
        self._note(call, "recorded", recorded)
        return recorded

    def _note(self, call: Call, how: How, recorded: Recorded | None, effect: str | None = None) -> None:
        self.seen[f"{call.span.context.span_id:016x}"] = Seen(call, how, recorded, effect)
        if recorded:
            self.recording.use(recorded, with_all_beneath=how != "live")


def _is_a_frameworks_own(target: Target) -> bool:
    code = getattr(target.code, "__code__", None)
    return target.kind != "tool" and (code is None or is_library_file(code.co_filename))


def _redacted(call: FunctionCall) -> Any:
    call.run.settle()
    hidden = call.plan.recorder.hidden_paths
    return decode(call.run.redactor.json(call.unredacted()[0] or b"{}", "arguments", hidden))


def _require_real(name: str, arguments: Any) -> None:
    hidden = placeholders(arguments, "arguments", markers.HIDDEN)
    if found := [(path, marker) for path, marker in hidden if marker not in _FOR_PRIVATE_PARTS]:
        first = found[0][1]
        raise Stop(
            "placeholder",
            f"{name} would run live on a placeholder: {list_placeholders(found)}.",
            option=f"Supply a value with --set '{first}=VALUE'",
            key=f'Give it a test value with  supply: {{"{first}": VALUE}}',
        )


def _parted(asked: str, found: Found) -> str:
    if found.call is None:
        return f"the paths parted: the code called {asked}, and the recording has no such call left."
    shown = "".join(f"\n  {in_words(each)}" for each in found.differences[:_DIFFERENCES_SHOWN])
    where = f" (span {found.call.step.span_id})" if found.call.step else ""
    return f"the paths parted: the code called {asked}, which differs from the recorded call{where}:{shown}"
