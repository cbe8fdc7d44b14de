"""Runs the project's code with its effects held back, the net raised, and its spans kept in memory."""

import asyncio
import contextlib
import contextvars
import inspect
import os
import sys
import tempfile
import traceback
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import whichspan
from whichspan.errors import InputError
from whichspan.policy import Policy
from whichspan.policy.schema import for_name
from whichspan.replay import background
from whichspan.replay.answers import Answers, Choices, How, Seen
from whichspan.replay.function import Function
from whichspan.replay.langchain_messages import without_fresh_parts
from whichspan.replay.net import Allowed, Net, is_users_own, scratch_folder
from whichspan.replay.project import Marked, Project
from whichspan.replay.rebuild import declared_types
from whichspan.replay.recording import Recording
from whichspan.replay.stage import Stage, environment
from whichspan.replay.stand_ins import StandIn
from whichspan.replay.stop import Stop
from whichspan.replay.yaml_files import settled
from whichspan.runs.model import Run, Step
from whichspan.tracing.call import Call, current_call
from whichspan.tracing.function_call import FunctionCall
from whichspan.values.snapshot import decode

_MAIN_GUARD = 'A script keeps its work under `if __name__ == "__main__":`.'
# An SDK refuses to make a client without its key, even though no request will leave.
_MODEL_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
_OWN_UPLOADS_OFF = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
}


@dataclass
class Outcome:
    """One call of a function. Every step holds its values as a trace would: redacted."""

    step: Step  # the function's own
    steps: list[Step]
    seen: Mapping[str, Seen]
    stops: list[Stop] = field(default_factory=list)
    error: BaseException | None = None
    frames: str = ""  # the project's own lines of the traceback

    def how(self, step: Step) -> How | None:
        """None if it was stopped. A tool that only a model's messages show has run like any other code."""
        return seen.how if (seen := self.seen.get(step.span_id)) else "live" if step.seen_in else None

    def real_values(self, step: Step) -> dict[str, Any]:
        """As ``step.values()``, before redaction. For assertions only."""
        call = self.seen[step.span_id].call if step.span_id in self.seen else None
        if not isinstance(call, FunctionCall):
            return step.values()
        frozen = zip(("arguments", "result"), call.unredacted(), strict=True)
        return {root: without_fresh_parts(decode(data)) for root, data in frozen if data}


class DryRun:
    def __init__(self, project: Project, allowed: Allowed, *, live_models: bool = False) -> None:
        self.stage = Stage(project.policy, self._intercept)
        self._project = project
        self._allowed = allowed
        self._live_models = live_models
        self._stops: list[Stop] = []
        self._answers = self.answers_from(Recording(), Choices(as_stubs=True))
        self._loop = asyncio.Runner(loop_factory=asyncio.new_event_loop)  # one for all turns, as in a server
        self._trace_id = 0

    @contextlib.contextmanager
    def begun(self) -> Iterator["DryRun"]:
        scratch = str(scratch_folder())
        keys = {
            name: "not-used-in-a-dry-run"
            for name in _MODEL_KEYS
            if not (self._live_models or os.environ.get(name))
        }
        before = tempfile.tempdir, sys.argv, sys.dont_write_bytecode
        try:
            tempfile.tempdir, sys.argv, sys.dont_write_bytecode = scratch, sys.argv[:1], True
            with (
                environment({"TMPDIR": scratch, "WHICHSPAN_SCRATCH": scratch, **keys, **_OWN_UPLOADS_OFF}),
                self.stage.set_up(),
                Net(self._allowed, self._stops.append).raised(),
                contextlib.closing(self._loop),
            ):
                yield self
        finally:
            tempfile.tempdir, sys.argv, sys.dont_write_bytecode = before
            # The module that gave its policy in code will not be imported again.
            self._project.policy = self.stage.policy

    def answers_from(self, recording: Recording, choices: Choices) -> Answers:
        return Answers(recording, choices, self._stops.append)

    def redact(self, text: str) -> str:
        """Also hides what the latest call has learned to hide."""
        return self.stage.runtime.redactor.for_run(self._trace_id).text(text)

    def load(self, marked: Marked, instance: str | None = None, *, in_a_case: bool = False) -> Function:
        """Importing runs the module's top level, so that is part of the dry run too."""
        try:
            function = Function(marked, self._project.load(marked), instance)
        except (InputError, KeyboardInterrupt):
            raise
        except BaseException as error:
            hint = f" {_MAIN_GUARD}" * isinstance(error, SystemExit)
            problem = (
                f"loading {marked.reference} raised {type(error).__name__}: {error}.{hint}\n{_frames(error)}"
            )
        else:
            if not self._stops:
                self.stage.take_runs()
                return function
        if self._stops:
            stop = self._stops[0]
            advice = f"{stop.key if in_a_case else stop.option}. " if stop.cause == "refused" else ""
            problem = f"while {marked.file.name} was being imported, {stop.message}\n{advice}{_MAIN_GUARD}"
        raise InputError(self.redact(problem).rstrip())

    def call(
        self,
        function: Function,
        arguments: dict[str, Any],
        answers: Answers,
        earlier: Mapping[str, Any] | None = None,
    ) -> Outcome:
        """``earlier`` holds what the steps before this one gave, for the contracts that look back."""
        args, kwargs = function.bind(arguments)
        self._answers, answers.entry = answers, function.target
        raised = None
        with background.awaited():
            try:
                with whichspan.run("replay") if earlier else contextlib.nullcontext():
                    if earlier and (block := current_call()):
                        block.run.earlier.update(earlier)
                    self._finish(function.call(*args, **kwargs))
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                raised = error
        if isinstance(raised, AttributeError) and (
            stop := _not_rebuilt(raised, function, arguments, answers)
        ):
            self._stops.append(stop)
        return self._outcome(function, self.stage.take_runs(), raised)

    def _finish(self, result: Any) -> None:
        if inspect.isawaitable(result) or inspect.isasyncgen(result):
            self._loop.run(_finish_async(result), context=contextvars.copy_context())
        elif inspect.isgenerator(result):
            for _ in result:
                pass

    def _outcome(self, function: Function, runs: list[Run], error: BaseException | None) -> Outcome:
        steps = [step for run in runs for _, step in run.walk()]
        name = self.redact(function.name)
        own = next((step for step in steps if step.name == name and step.function), None)
        if own is None:
            raise InputError(self.redact(f"{function.name} cannot be called with this input: {error}"))
        self._trace_id = int(own.trace_id, 16)
        self._stops += untraced_effects(self.stage.policy, steps)
        stops = {
            (text := self.redact(stop.message)): Stop(
                stop.cause, text, option=self.redact(stop.option), key=self.redact(stop.key)
            )
            for stop in self._stops
        }
        self._stops.clear()
        shown = [step for step in steps if step is not own.parent]
        return Outcome(
            own, shown, self._answers.seen, list(stops.values()), error, self.redact(_frames(error))
        )

    def _intercept(self, call: Call) -> StandIn | None:
        return self._answers(call)


def untraced_effects(policy: Policy, steps: Iterable[Step]) -> Iterator[Stop]:
    """A tool that only a model's messages show runs whatever ``[effects]`` says of it."""
    for step in steps:
        for effect in for_name(policy.effects, step.name) if step.seen_in else ():
            advice = "Decorate it, or list it under [instrument]"
            message = f"{step.name} has the effect {effect}, but is not traced, so nothing holds it back."
            yield Stop("refused", message, option=advice, key=advice)


def _not_rebuilt(
    error: AttributeError, function: Function, arguments: dict[str, Any], answers: Answers
) -> Stop | None:
    """An object that no annotation describes comes back as plain data. Failing on that is not a change."""
    declared = declared_types(function.target.code)
    given = [
        (f"the parameter {name} of {function.name}", arguments[name])
        for name in arguments
        if name not in declared
    ]
    for seen in answers.seen.values():
        call, recorded = seen.call, seen.recorded
        if recorded and recorded.error and recorded.error.message == str(error):
            return None  # it failed so when it was recorded
        if recorded and seen.how != "live" and isinstance(call, FunctionCall):
            is_untyped = "return" not in declared_types(call.target.code)
            given += [(f"the result of {call.name}", recorded.result)] * is_untyped
    for what, value in given:
        if type(error.obj) in (dict, list, str, float) and _holds(value, error.obj):
            advice = "If it is an object, annotate its type so that it can be rebuilt"
            return Stop("placeholder", f"{what} was given as plain data: {error}.", option=advice, key=advice)
    return None


def _holds(value: Any, part: Any) -> bool:
    with contextlib.suppress(InputError):
        value = settled(value)
    pending = [value]
    while pending:
        if type(node := pending.pop()) is type(part) and node == part:
            return True
        pending += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return False


async def _finish_async(result: Any) -> None:
    others = asyncio.all_tasks()
    try:
        while inspect.isawaitable(result):
            result = await result
        if inspect.isasyncgen(result):
            async for _ in result:
                pass
        elif inspect.isgenerator(result):
            for _ in result:
                pass
    finally:
        if started := asyncio.all_tasks() - others:
            await asyncio.wait(started, timeout=1)


def _frames(error: BaseException | None) -> str:
    frames = traceback.walk_tb(error.__traceback__ if error else None)
    own = [(frame, line) for frame, line in frames if is_users_own(frame)]
    return "".join(traceback.StackSummary.extract(iter(own[-8:])).format()).rstrip()
