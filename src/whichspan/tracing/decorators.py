"""``@tool``, ``@step`` and ``run``."""

import functools
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import FrameType, TracebackType
from typing import Any, Self, TypeVar, overload

from whichspan.guard import contain, flag, warn_once
from whichspan.policy import Contract
from whichspan.tracing import blocks
from whichspan.tracing.function_call import FunctionCall, begin
from whichspan.tracing.notes import add_notes, label_notes
from whichspan.tracing.target import Kind, Target
from whichspan.tracing.wrappers import wrap

F = TypeVar("F", bound=Callable[..., Any])
Contracts = Contract | Iterable[Contract] | None


@overload
def tool(
    function: F, /, *, name: str | None = None, contract: Contracts = None, effect: str | None = None
) -> F: ...
@overload
def tool(
    name: str | None = None, *, contract: Contracts = None, effect: str | None = None
) -> Callable[[F], F]: ...
def tool(
    function: Any = None, /, *, name: str | None = None, contract: Contracts = None, effect: str | None = None
) -> Any:
    """Trace a function that the agent calls. A dry run or replay never executes one with an ``effect``."""
    return _decorate(function, "tool", name, {"contracts": _listed(contract), "effect": effect})


@overload
def step(
    function: F, /, *, name: str | None = None, contract: Contracts = None, effect: str | None = None
) -> F: ...
@overload
def step(
    name: str | None = None, *, contract: Contracts = None, effect: str | None = None
) -> Callable[[F], F]: ...
def step(
    function: Any = None, /, *, name: str | None = None, contract: Contracts = None, effect: str | None = None
) -> Any:
    """Trace any other stage of the workflow."""
    return _decorate(function, "step", name, {"contracts": _listed(contract), "effect": effect})


@overload
def run(
    function: F,
    /,
    *,
    name: str | None = None,
    contract: Contracts = None,
    conversation: object = None,
    labels: Mapping[str, object] | None = None,
) -> F: ...
@overload
def run(
    name: str | None = None,
    *,
    contract: Contracts = None,
    conversation: object = None,
    labels: Mapping[str, object] | None = None,
    input: object = None,
) -> "Run": ...
def run(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    contract: Contracts = None,
    conversation: object = None,
    labels: Mapping[str, object] | None = None,
    input: object = None,
) -> Any:
    """Trace one task from start to end, as a decorator or a ``with`` block."""
    if isinstance(function, str):
        function, name = None, function
    arguments = dict(input) if isinstance(input, Mapping) else None if input is None else {"input": input}
    declared = Run(name, _listed(contract), label_notes(labels, conversation), arguments)
    return declared if function is None else declared(function)


@dataclass(slots=True, eq=False)
class _Entry:
    """One use of a block. The same ``Run`` may be in use by several threads or tasks."""

    frame: FrameType
    call: FunctionCall | None
    has_result: bool = False


class Run:
    """A run that has been declared. Decorate a function with it, or enter it."""

    def __init__(
        self,
        name: str | None,
        contracts: tuple[Contract, ...],
        notes: dict[str, Any],
        arguments: dict[str, object] | None,
    ) -> None:
        self._name = name
        self._contracts = contracts
        self._notes = notes
        self._arguments = arguments
        self._entries: list[_Entry] = []
        self._last_trace_id = 0

    @property
    def trace_id(self) -> str | None:
        """Inside and after the block, when spans are being made."""
        call = self._entries and self._entry().call
        number = call.span.get_span_context().trace_id if call else self._last_trace_id
        return f"{number:032x}" if number else None

    def __call__(self, function: F) -> F:
        return _decorate(function, "run", self._name, {"contracts": self._contracts, "notes": self._notes})  # type: ignore[no-any-return]

    def __enter__(self) -> Self:
        return self._enter(sys._getframe(1))

    async def __aenter__(self) -> Self:
        return self._enter(sys._getframe(1))

    def _enter(self, frame: FrameType) -> Self:
        name, call = self._name or "run", None
        is_generator = blocks.is_generator(frame)
        if not (self._contracts and flag("WHICHSPAN_DISABLED")):
            target = Target("run", name, contracts=self._contracts) if self._contracts else _block(name)
            parent = blocks.outside_suspended_blocks(blocks.current_context()) if is_generator else None
            call = begin(target, self._arguments, parent)
        self._entries.append(_Entry(frame, call))
        if call:
            call.__enter__()
            if is_generator:
                blocks.opened(frame, call)
            try:
                add_notes(call.run, self._notes)
            except Exception as fault:
                contain(fault, "recording a run's labels")
        return self

    def set_result(self, result: object) -> None:
        """Record the block's answer, and check the run's contracts on it."""
        if self._entries and (entry := self._entry()).call:
            entry.has_result = True
            entry.call.take_result(result)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        entry = self._entry()
        self._entries.remove(entry)
        if call := entry.call:
            blocks.closed(entry.frame, call)
            self._last_trace_id = call.span.get_span_context().trace_id
            if call.checker.after and error is None and not entry.has_result:
                warn_once(f"{call.name} has a contract on its result, but set_result() was not called")
            call.__exit__(kind, error, traceback)

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def _entry(self) -> _Entry:
        entries = self._entries[:]
        by_frame = {entry.frame: entry for entry in entries} if len(entries) > 1 else {}
        return next(filter(None, map(by_frame.get, blocks.stack())), entries[-1]) if by_frame else entries[-1]


@functools.lru_cache(maxsize=256)
def _block(name: str) -> Target:
    return Target("run", name)


def _decorate(function: Any, kind: Kind, name: str | None, options: dict[str, Any]) -> Any:
    if function is None or isinstance(function, str):
        return functools.partial(_decorate, kind=kind, name=function or name, options=options)
    return function if flag("WHICHSPAN_DISABLED") else wrap(function, kind, name, options)


def _listed(given: Contracts) -> tuple[Contract, ...]:
    contracts = tuple(given) if isinstance(given, Iterable) else () if given is None else (given,)
    if not all(isinstance(contract, Contract) for contract in contracts):
        raise TypeError("contract= takes a whichspan.Contract(...), or a list of them")
    return contracts
