"""``@tool``, ``@step`` and ``run``."""

import functools
from collections.abc import Callable, Iterable, Mapping
from types import TracebackType
from typing import Any, Self, TypeVar, overload

from whichspan.guard import contain, flag
from whichspan.policy import Contract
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
    input: Mapping[str, object] | None = None,
) -> "Run": ...
def run(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    contract: Contracts = None,
    conversation: object = None,
    labels: Mapping[str, object] | None = None,
    input: Mapping[str, object] | None = None,
) -> Any:
    """Trace one task from start to end, as a decorator or a ``with`` block."""
    if isinstance(function, str):
        function, name = None, function
    declared = Run(name, _listed(contract), label_notes(labels, conversation), input)
    return declared if function is None else declared(function)


class Run:
    """A run that has been declared. Decorate a function with it, or enter it."""

    trace_id: str | None = None  # inside and after the block, when spans are being made

    def __init__(
        self,
        name: str | None,
        contracts: tuple[Contract, ...],
        notes: dict[str, Any],
        arguments: Mapping[str, object] | None,
    ) -> None:
        self._name = name
        self._contracts = contracts
        self._notes = notes
        self._arguments = arguments
        self._call: FunctionCall | None = None

    def __call__(self, function: F) -> F:
        return _decorate(function, "run", self._name, {"contracts": self._contracts, "notes": self._notes})  # type: ignore[no-any-return]

    def __enter__(self) -> Self:
        name = self._name or "run"
        if self._contracts and flag("WHICHSPAN_DISABLED"):
            return self
        target = Target("run", name, contracts=self._contracts) if self._contracts else _block(name)
        self._call = call = begin(target, None if self._arguments is None else dict(self._arguments))
        if call:
            call.__enter__()
            try:
                add_notes(call.run, self._notes)
            except Exception as fault:
                contain(fault, "recording a run's labels")
            if call.run.pipeline:
                self.trace_id = f"{call.span.context.trace_id:032x}"
        return self

    def set_result(self, result: object) -> None:
        """Record the block's answer, and check the run's contracts on it."""
        if self._call:
            self._call.take_result(result)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        call, self._call = self._call, None
        if call:
            call.__exit__(kind, error, traceback)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)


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
