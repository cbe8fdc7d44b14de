"""Targets for the tools, nodes and agents that a framework runs, which nobody declared to us."""

import inspect
from types import MethodType
from typing import Any

from whichspan import attributes as names
from whichspan.models.capture import capture_for
from whichspan.tracing.arguments import bind_loosely
from whichspan.tracing.runtime import Runtime
from whichspan.tracing.target import Kind, Plan, Target
from whichspan.tracing.wrappers import target_of

_MAX_REMEMBERED = 2048
_found: dict[tuple[str, str, int], Target] = {}


def found_target(kind: Kind, name: str, function: Any) -> Target:
    function = _unbound(function)
    # By identity, since a wrapper equals what it wraps. The target keeps its function, and so the id, alive.
    key = (kind, name, id(function))
    target = _found.get(key)
    if target is None:
        target = _new_target(kind, name, function)
        # A closure or a callable object may hold a request's connections, which are not ours to keep open.
        if function is None or "<locals>" not in getattr(function, "__qualname__", "<locals>"):
            if len(_found) >= _MAX_REMEMBERED:
                _found.clear()
            _found[key] = target
    return target


def declared_target(function: Any) -> Target | None:
    """What the app's decorator or ``[instrument]`` made of this function, under any other decorators."""
    return function and target_of(inspect.unwrap(_unbound(function), stop=lambda each: bool(target_of(each))))


def by_parameter(target: Target, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A call's arguments by name, with the defaults filled in."""
    if function is None:
        return ({"input": args[0]} if args else {}) | kwargs
    if type(function) is MethodType:
        args = (function.__self__, *args)
    try:
        return target.bind(*args, **kwargs)
    except TypeError:  # the framework has yet to add its own
        parameters = target.signature.parameters.values()
        defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        return defaults | bind_loosely(target.signature, args, kwargs)


def _unbound(function: Any) -> Any:
    return function.__func__ if type(function) is MethodType else function


class _Talk(Target):
    """An agent or a node: its values are prompts and completions, or hold them."""

    def plan_for(self, runtime: Runtime) -> Plan:
        plan = super().plan_for(runtime)
        capture, recorder = capture_for(runtime), plan.recorder
        if not (capture.shows_messages or capture.shows_answer or recorder.detail == "calls"):
            recorder.detail, recorder.shows_all, recorder.takes_snapshots = "calls", False, False
            plan.attributes[names.CAPTURE] = "no_messages"
        return plan


def _new_target(kind: Kind, name: str, function: Any) -> Target:
    make = Target if kind == "tool" else _Talk
    declared = declared_target(function)
    if declared is None or declared.declares_run:
        return make(kind, name, function)
    # Taking its kind makes the two wrappers one span. Its contracts are absorbed when it is called.
    target = make(declared.kind, name, function, effect=declared.effect)
    target.names = (*(each for each in target.names if each not in declared.names), *declared.names)  # type: ignore[assignment]
    return target
