"""One call of a tool, node or agent as a framework makes it, which may be seen at several of its layers."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from types import TracebackType
from typing import Any, Self

from opentelemetry.context import Context, attach, create_key, get_current

from whichspan import attributes as names
from whichspan.adapter.found_targets import by_parameter, declared_target, found_target
from whichspan.contracts.violation import ContractViolation, retry_message
from whichspan.conventions import decode_attribute
from whichspan.guard import contain
from whichspan.policy import Contract
from whichspan.tracing import runtime as process
from whichspan.tracing.call import current_call
from whichspan.tracing.failure import is_failure
from whichspan.tracing.function_call import FunctionCall, begin
from whichspan.tracing.notes import add_notes, label_notes
from whichspan.tracing.runtime import CALL_KEY
from whichspan.tracing.streams import AsyncGeneratorProxy, GeneratorProxy, under
from whichspan.tracing.target import Kind, Plan, Target
from whichspan.values.cut import cut_text
from whichspan.values.snapshot import snapshot

_KEY = create_key("whichspan-invocation")
_MAX_ID_BYTES = 256

# Another instrumentation may swap the whole context on the way to a tool, whose contracts must still hold.
_entered: ContextVar[Invocation | None] = ContextVar("whichspan_invocation", default=None)

Arguments = dict[str, Any] | None


class ReportedError(Exception):
    """A failure that a library reports as a result, where others would raise."""


ReportedError.__qualname__ = "tool_error"  # its ``error.type`` in the conventions


def current_invocation() -> Invocation | None:
    entered = _entered.get()
    is_waiting = entered and not (entered.started or entered.ended)
    invocation: Any = entered if is_waiting else get_current().get(_KEY)
    return None if invocation is None or invocation.ended else invocation


def with_current_call(context: Context) -> Context:
    """A context that was saved earlier, brought up to date with the call that is running now."""
    current = get_current()
    return Context({**context, **{key: current[key] for key in (_KEY, CALL_KEY) if key in current}})


class Invocation:
    """Enter it where the framework takes up a call, and ``run`` it where the arguments are final.

    Leaving it ends the span. If a contract blocked the call, that raises the ``ContractViolation``,
    whatever the framework made of it in between.
    """

    started = ended = False
    call: FunctionCall | None = None
    subject: Any = None  # the adapter's own, for its hooks further down
    _target: Target | None = None
    _joined: Invocation | None = None
    _blocked: ContractViolation | None = None
    _error: BaseException | None = None
    _has_result = False

    def __init__(
        self,
        kind: Kind,
        name: str,
        function: Any = None,
        *,
        call_id: str | None = None,
        conversation: object = None,
        attributes: dict[str, Any] | None = None,
        injected: Callable[[str, Any], bool] | None = None,
        returns_text: bool = False,
    ) -> None:
        self.kind = kind
        self.name = name
        self.function = function
        self.conversation = conversation
        self.injected = injected
        self._attributes = dict(attributes or {})
        if call_id and (runtime := process.current).pipelines:
            redacted = runtime.redactor.for_run(0).text(str(call_id))
            self._attributes[names.TOOL_CALL_ID] = cut_text(redacted, _MAX_ID_BYTES)
        self._returns_text = returns_text
        self._outer = get_current()
        self.context: Context | None = Context({**self._outer, _KEY: self})

    def __enter__(self) -> Self:
        attach(self.context or self._outer)
        _entered.set(self)
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: TracebackType | None) -> None:
        # A block may end in another context than it began in, where a token cannot be reset.
        if get_current().get(_KEY) is self:
            attach(self._outer)
        if _entered.get() is self:
            _entered.set(None)
        self.end(error)

    @property
    def target(self) -> Target:
        if self._target is None:
            self._target = found_target(self.kind, self.name, self.function)
        return self._target

    @property
    def contracts(self) -> list[Contract]:
        return self.call.checker.contracts if self.call else self._plan().checker.contracts

    @property
    def shows_only_answer(self) -> bool:
        return process.current.policy.capture.detail == "final"

    @property
    def stand_in(self) -> Callable[[], Any] | None:
        """In a replay or a dry run, what to call in place of the function."""
        return self.call.stand_in if self.call and not self._joined else None

    def arguments(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """The function's arguments by name, with its defaults and without what the framework injects."""
        named = by_parameter(self.target, self.function, args, kwargs)
        injected = self.injected
        return {key: value for key, value in named.items() if not (injected and injected(key, value))}

    def start(self, arguments: Arguments) -> None:
        """Start the span, for the rest of the block. Raises ``ContractViolation`` for blocked arguments."""
        self._start(arguments)
        if self.context and get_current().get(_KEY) is self:
            attach(self.context)

    def run(
        self,
        arguments: Arguments,
        proceed: Callable[[], Any],
        value: Callable[[Any], Any] | None = None,
        restore: Callable[[Any], Any] | None = None,
    ) -> Any:
        """Start, call and check. ``value`` takes the native value from a result; ``restore`` puts one in."""
        self._start(arguments)
        try:
            with under(self.context):
                if self.stand_in:
                    return self._stood_in(self.stand_in(), restore)
                result = proceed()
            self.returned(result, value)
        except BaseException as error:
            self.fail(error)
            raise
        return result

    async def run_async(
        self,
        arguments: Arguments,
        proceed: Callable[[], Awaitable[Any]],
        value: Callable[[Any], Any] | None = None,
        restore: Callable[[Any], Any] | None = None,
    ) -> Any:
        self._start(arguments)
        try:
            with under(self.context):
                if self.stand_in:
                    native = self.stand_in()
                    return self._stood_in(await native if inspect.iscoroutine(native) else native, restore)
                result = await proceed()
            self.returned(result, value)
        except BaseException as error:
            self.fail(error)
            raise
        return result

    def follow(self, generator: Any, answer: Callable[[list[Any]], Any] | None = None) -> Any:
        """A proxy that runs the generator inside this started invocation, and ends both together.

        ``answer`` makes the result out of all the items.
        """
        proxy = AsyncGeneratorProxy if hasattr(generator, "__anext__") else GeneratorProxy
        return proxy(generator, _Following(self, answer))

    def resumed(self) -> AbstractContextManager[None]:
        """A block for work that belongs to this invocation, but is started from outside it."""
        return under(None if self.call is current_call() else self.context)

    def returned(self, result: Any, value: Callable[[Any], Any] | None = None) -> None:
        """Record and check a result, unless a layer nearer to the function already has."""
        if self.call is None or self.call.ended or self._has_result or self._error:
            return
        try:
            native = value(result) if value else result
        except ReportedError as error:
            self.fail(error)
            return
        except Exception as fault:
            contain(fault, "reading a result, whose contracts are not being enforced")
            return
        if self._has_result:  # ``value`` found that the call has paused
            return
        for layer in self._layers():
            layer._has_result = True
        try:
            self.call.take_result(self._as_promised(native))
        except ContractViolation as violation:
            self.fail(violation)
            raise

    def fail(self, error: BaseException) -> None:
        """Record an error, even one that the framework goes on to handle. The first failure stands."""
        for layer in self._layers():
            if isinstance(error, ContractViolation):
                layer._blocked = layer._blocked or error
            if layer._error is None or (is_failure(error) and not is_failure(layer._error)):
                layer._error = error

    def pause(self, reason: str) -> None:
        """The run stopped to wait, as for an approval. It has no result, and has not failed."""
        self._has_result = True
        if self.call and not self._joined:
            self.call.attributes[names.INTERRUPTED] = reason

    def belongs_to(self, conversation: object) -> None:
        """Name the run's conversation, unless the app or an enclosing run has."""
        if self.call and conversation is not None and names.CONVERSATION not in self.call.run.notes:
            try:
                add_notes(self.call.run, label_notes(None, conversation))
            except Exception as fault:
                contain(fault, "recording a conversation")

    def end(self, error: BaseException | None = None) -> None:
        if self.ended:
            return
        self.ended = True
        if error is not None:
            self.fail(error)
        if self._error and not self.started:
            self._start_as_refused()
        call, blocked, failure = self.call, self._blocked, self._error
        self.context = self._blocked = self._error = self.subject = None  # each can refer back to this
        if call and not self._joined:
            call.end(blocked or failure)
        if blocked and (error is None or is_failure(error)):
            blocked = self._as_told(blocked)
            if blocked is not error:
                raise blocked from None

    def _plan(self) -> Plan:
        return self.target.plan_for(process.current)

    def _layers(self) -> list[Invocation]:
        return [self, *self._joined._layers()] if self._joined else [self]

    def _start(self, arguments: Arguments) -> None:
        self.started = True
        if (here := get_current()).get(_KEY) is self:
            self.context = here
        try:
            if outer := self._relay_above():
                self._join(outer, arguments)
            elif call := begin(self.target, arguments, self.context, self._attributes):
                self.call, self.context = call, call.context
                self.belongs_to(self.conversation)
                # A decorator's contracts hold even though its wrapper will not be called.
                is_checked = call.stand_in and call.checker is call.plan.checker  # a made-up answer is not
                if declared := is_checked and declared_target(self.function):
                    call.absorb(declared, declared.plan_for(call.plan.runtime), arguments)
                if call.stand_in and self.target.declares_run:
                    self._run_all_the_same(call)
        except BaseException as error:
            self.end(error) if self.target.declares_run else self.fail(error)
            raise

    def _run_all_the_same(self, call: FunctionCall) -> None:
        """A framework's result for a whole run cannot be made up, so only the calls in it are answered."""
        call.stand_in = None
        if call.effect:
            raise RuntimeError(f"{self.name} has an effect, so a dry run stops here; allow it to go on")

    def _join(self, outer: Invocation, arguments: Arguments) -> None:
        self._joined, self.call = outer, outer.call
        assert self.call
        self.call.target = self.target
        self.call.attributes = self._attributes | self.call.attributes
        self.call.absorb(self.target, self._plan(), arguments)

    def _relay_above(self) -> Invocation | None:
        """The enclosing tool call, if it only passes this one on, as a framework's MCP tool does."""
        outer = self._outer.get(_KEY)
        if not (
            isinstance(outer, Invocation) and outer.kind == self.kind == "tool" and outer.function is None
        ):
            return None
        call = outer.call
        if call is None or call.ended or self._outer.get(CALL_KEY) is not call:
            return None
        # A dry run has to be asked about an effect that only the inner layer knows of.
        has_new_effect = process.current.interceptor and self._plan().effect and not call.effect
        # Frameworks put a server's name in front of its tools'.
        is_prefixed = self.function is None and outer.name.endswith(f"_{self.name}")
        return outer if (outer.name == self.name or is_prefixed) and not has_new_effect else None

    def _start_as_refused(self) -> None:
        """The framework turned the call down before the function, as for arguments of the wrong type."""
        try:
            plan = self._plan()
            if plan.runtime.pipelines and not self._relay_above():
                self.call = FunctionCall(self.target, plan, self._outer, self._attributes)
        except Exception as fault:
            contain(fault, "recording a refused call")

    def _stood_in(self, native: Any, restore: Callable[[Any], Any] | None) -> Any:
        self.returned(native)
        if self._returns_text and not isinstance(native, str | list):
            native = snapshot(native).decode()
        return restore(native) if restore else native

    def _as_promised(self, value: Any) -> Any:
        """Where a tool can return nothing but text, a number in it is held to the bounds set for a number."""
        if self._returns_text and type(value) is str:
            bounded = any(c.path == "result" and (c.min, c.max) != (None, None) for c in self.contracts)
            if bounded and type(number := decode_attribute(value)) in (int, float):
                return number
        return value

    def _as_told(self, blocked: ContractViolation) -> ContractViolation:
        """A violation from deeper down asks for a retry, which would repeat this tool's effect."""
        call = self.call
        if (
            not (call and call.effect and self.kind == "tool" and blocked.violations)
            or blocked.tool == call.name
        ):
            return blocked
        message = retry_message(self.name, blocked.violations, has_run=True, effect=call.effect)
        told = ContractViolation(message, blocked.tool, blocked.path, blocked.value, blocked.rule)
        told.violations, told.has_acted = blocked.violations, True
        return told


class _Following:
    def __init__(self, invocation: Invocation, answer: Callable[[list[Any]], Any] | None) -> None:
        self.context = invocation.context
        self._invocation = invocation
        self._answer = answer
        self._items: list[Any] = []

    def item(self, item: Any) -> None:
        if self._answer:
            self._items.append(item)

    def end(self, error: BaseException | None, exhausted: bool) -> None:
        try:
            if exhausted and self._answer:
                self._invocation.returned(self._items, self._answer)
        finally:
            self._invocation.end(error)
