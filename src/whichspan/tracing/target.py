"""A tool, step or run as it was declared, and what the policy in force makes of it."""

from __future__ import annotations

import copy
import functools
import inspect
import sys
import weakref
from collections.abc import Iterable
from typing import Any, Literal

from whichspan import attributes as names
from whichspan.contracts.evaluate import Checker
from whichspan.policy import Contract
from whichspan.policy.references import module_name
from whichspan.policy.schema import for_name, name_matches
from whichspan.tracing.arguments import Binder, binder, signature_of
from whichspan.tracing.recording import Recorder
from whichspan.tracing.runtime import Runtime
from whichspan.values.paths import ValuePath, parse_path

Kind = Literal["tool", "step", "run", "agent"]  # an agent is a run that a framework calls one

# By kind: the first word of the span's name, and the attribute for the bare name.
_SPELLINGS = {
    "tool": ("execute_tool", names.TOOL_NAME),
    "step": ("step", names.STEP_NAME),
    "run": ("invoke_workflow", names.WORKFLOW_NAME),
    "agent": ("invoke_agent", names.AGENT_NAME),
}
_MAX_REMEMBERED_NAMES = 10_000

targets: weakref.WeakSet[Target] = weakref.WeakSet()
declared_names: set[str] = set()  # outlives the targets, for the report of what matched nothing
_declared_sources: dict[str, Contract] = {}  # contracts on decorators that refer to an earlier step


class Target:
    def __init__(
        self,
        kind: Kind,
        name: str,
        function: Any = None,
        *,
        contracts: Iterable[Contract] = (),
        effect: str | None = None,
        notes: dict[str, Any] | None = None,
    ) -> None:
        """``function`` is the code behind it, if known. ``notes`` are a run's labels, by attribute name."""
        self.kind = kind
        self.name = name
        self.function = function
        self.contracts = tuple(contracts)
        self.effect = effect
        self.notes = notes
        self.declares_run = kind in ("run", "agent")
        qualified = getattr(function, "__qualname__", None)
        self.names = (name, qualified) if isinstance(qualified, str) and qualified != name else (name,)
        self.plan: Plan | None = None
        if len(declared_names) < _MAX_REMEMBERED_NAMES:
            declared_names.update(self.names)
        for contract in self.contracts:
            if contract.comes_from and contract.comes_from not in _declared_sources:
                _declared_sources[contract.comes_from] = contract
                for target in list(targets):
                    target.plan = None
        targets.add(self)

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return signature_of(self.function)

    @functools.cached_property
    def bind(self) -> Binder:
        return binder(self.signature, self.is_method)

    @property
    def parameter_names(self) -> set[str] | None:
        """None if it could take any name."""
        parameters = self.signature.parameters
        return None if any(each.kind is each.VAR_KEYWORD for each in parameters.values()) else set(parameters)

    @property
    def is_method(self) -> bool:
        owner = getattr(self.function, "__qualname__", "").rpartition(".")[0]
        return bool(owner) and not owner.endswith("<locals>")

    def published(self) -> Any:
        """What the function's name is bound to in its module, with all of its decorators."""
        module = sys.modules.get(getattr(self.function, "__module__", ""))
        path = getattr(self.function, "__qualname__", "").split(".")
        return functools.reduce(lambda owner, name: getattr(owner, name, None), path, module)

    @functools.cached_property
    def code(self) -> Any:
        """What is under all the decorators, so that two wrappers of one function can tell."""
        function = getattr(self.function, "__func__", self.function)
        return function and inspect.unwrap(function)

    def also_named(self, names: Iterable[str]) -> Target:
        twin = copy.copy(self)
        twin.names, twin.plan = (*names, *self.names), None  # type: ignore[assignment]
        return twin

    def plan_for(self, runtime: Runtime) -> Plan:
        plan = self.plan
        if plan is None or plan.runtime is not runtime:
            plan = self.plan = Plan(self, runtime)
        return plan


class Plan:
    """Everything about a call that can be worked out before the first one."""

    def __init__(self, target: Target, runtime: Runtime) -> None:
        policy = runtime.policy
        contracts = [*target.contracts, *policy.contracts_for(*target.names)]
        referring = {c.comes_from: c for c in policy.contract if c.comes_from} | _declared_sources
        self.runtime = runtime
        self.widened: dict[tuple[str, ...], Plan] = {}  # by the names of a second wrapper around the function
        self.checker = Checker(contracts)
        self.effect = target.effect or next(iter(for_name(policy.effects, *target.names)), None)
        self.offers: list[tuple[str, ValuePath]] = [
            (text, source[1])
            for text, contract in referring.items()
            if (source := contract.source()) and name_matches(source[0], target.names)
        ]
        # With no spans to make, only a contract needs the call: its own, or one that looks back over the run.
        self.is_needed = bool(runtime.pipelines or contracts or referring)

        operation, name_key = _SPELLINGS[target.kind]
        name = runtime.redactor.for_run(0).text(target.name) if runtime.pipelines else target.name
        self.span_name = f"{operation} {name}"
        self.attributes: dict[str, Any] = {name_key: name}
        if target.kind != "step":
            self.attributes[names.OPERATION] = operation
        if module := getattr(target.function, "__module__", None):
            self.attributes[names.FUNCTION] = f"{module_name(module)}.{target.names[-1]}"
        if self.effect:
            self.attributes[names.EFFECT] = self.effect

        searched = [parse_path(path) for path in (*policy.capture.search, *(c.path for c in contracts))]
        self.recorder = Recorder(runtime, target.kind, target.names, searched)
        self.attributes |= self.recorder.attributes
