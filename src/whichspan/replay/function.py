"""A marked function, ready to be called with plain data."""

import functools
import inspect
import pkgutil
import sys
from inspect import Parameter
from types import ModuleType
from typing import Any

from whichspan.errors import InputError
from whichspan.policy.table import suggest
from whichspan.replay.project import Marked
from whichspan.replay.rebuild import declared_types, rebuild
from whichspan.replay.yaml_files import settled
from whichspan.tracing.target import Target, targets
from whichspan.tracing.wrappers import target_of, wrap
from whichspan.values import markers
from whichspan.values.snapshot import decode, snapshot

_RECEIVERS = ("self", "cls")
_GATHERING = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Function:
    """It is called beneath its other decorators, since that is where its input was recorded."""

    def __init__(self, marked: Marked, module: ModuleType, instance: str | None = None) -> None:
        """``instance`` names, in the same module, the object for a method or a function that makes one."""
        declared = _target(marked, module)
        options = {"contracts": declared.contracts, "effect": declared.effect, "notes": declared.notes}
        self.call = wrap(declared.function, declared.kind, declared.name, options)
        target = target_of(self.call)
        assert target
        self.target = target
        self.name = target.name
        self._parameters = dict(target.signature.parameters)
        self._receiver: tuple[Any, ...] = ()
        if (first := next(iter(self._parameters), None)) in _RECEIVERS:
            del self._parameters[first]
            self._receiver = (_receiver(target, module, instance, is_class=first == "cls"),)

    def by_parameter(self, given: Any, known: dict[str, Any]) -> dict[str, Any]:
        """A case may give the value of the one parameter that is still open, without its name."""
        names = [name for name, each in self._parameters.items() if each.kind not in _GATHERING]
        unfilled = [name for name in names if name not in known]
        required = self.missing_from(known)
        # A mapping holds arguments by name, unless it is plainly the one parameter's own value.
        kind = declared_types(self.target.code).get(required[0], str) if len(required) == 1 else str
        if isinstance(given, dict) and (kind in (str, int, float) or self._takes_any or given.keys() & names):
            return known | given
        if not unfilled:
            raise InputError(f"{self.name} has no parameter left for this input")
        return known | {(required or unfilled)[0]: given}

    def missing_from(self, arguments: dict[str, Any]) -> list[str]:
        return [
            name
            for name, each in self._parameters.items()
            if name not in arguments and each.kind not in _GATHERING and each.default is Parameter.empty
        ]

    def without_opaque_defaults(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A default that could not be recorded, such as a client, is still there to be used."""

        def is_default(name: str, value: Any) -> bool:
            default = self._parameters[name].default if name in self._parameters else Parameter.empty
            if default is Parameter.empty or not markers.holds_marker(value):
                return False
            return bool(decode(snapshot(default)) == settled(value))

        return {name: value for name, value in arguments.items() if not is_default(name, value)}

    def bind(self, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        kinds = declared_types(self.target.code)
        left = dict(arguments)
        args = list(self._receiver)
        kwargs: dict[str, Any] = {}
        for name in left.keys() - self._parameters.keys() if not self._takes_any else ():
            hint = suggest(name, self._parameters) if self._parameters else "it takes none"
            raise InputError(f"{self.name} has no parameter {name!r}; {hint}")
        for name, parameter in self._parameters.items():
            kind = kinds.get(name, Any)
            if kind is Any and type(parameter.default) in (str, bool):
                kind = type(parameter.default)
            if parameter.kind is Parameter.VAR_KEYWORD:
                kwargs |= {key: rebuild(value, kind) for key, value in left.items()}
            elif parameter.kind is Parameter.VAR_POSITIONAL:
                items = left.pop(name, [])
                args += [rebuild(item, kind) for item in (items if isinstance(items, list) else [items])]
            elif name not in left and parameter.default is Parameter.empty:
                raise InputError(f"{self.name} needs a value for {name!r}, and the input has none")
            else:
                value = rebuild(left.pop(name), kind) if name in left else parameter.default
                if parameter.kind is Parameter.KEYWORD_ONLY:
                    kwargs[name] = value
                else:
                    args.append(value)
        return args, kwargs

    @property
    def _takes_any(self) -> bool:
        return any(each.kind is Parameter.VAR_KEYWORD for each in self._parameters.values())


def _target(marked: Marked, module: ModuleType) -> Target:
    found = _member(module, marked.qualified_name)
    if declared := target_of(getattr(found, "__func__", found)):
        return declared
    # Beneath another decorator, or kept in a table of tools.
    for target in list(targets):
        is_here = getattr(target.code, "__globals__", None) is vars(module)
        if is_here and target.names[-1].replace(".<locals>", "") in (marked.qualified_name, marked.name):
            return target
    if marked.kind == "block" and inspect.isroutine(found):
        return Target("step", found.__name__, getattr(found, "__func__", found))
    if marked.kind == "node" and inspect.isfunction(found):
        return Target("step", marked.name, found)
    if marked.kind == "tool":  # a framework's, which is traced only when the framework calls it
        inner = (getattr(found, name, None) for name in ("func", "coroutine", "fn", "__wrapped__"))
        if function := next(filter(inspect.isfunction, [found, *inner]), None):
            return target_of(function) or Target("tool", marked.name, function)
    if found is None:
        raise InputError(
            f"{marked.qualified_name} does not exist once {marked.file} is imported. A function inside "
            'another, or under `if __name__ == "__main__":`, is out of reach; move it to the top level'
        )
    raise InputError(
        f"importing {marked.file} does not mark {marked.qualified_name} as a tool, step or run, and "
        f'nothing else is replayed; decorate it, or list "{marked.reference}" under [instrument]'
    )


def _member(module: Any, qualified_name: str) -> Any:
    return functools.reduce(lambda owner, name: getattr(owner, name, None), qualified_name.split("."), module)


def _receiver(target: Target, module: ModuleType, instance: str | None, *, is_class: bool) -> Any:
    """A trace does not record ``self``."""
    method = target.names[-1]
    home = sys.modules.get(target.code.__module__, module)
    owner = _member(home, method.rpartition(".")[0])
    if not isinstance(owner, type):
        raise InputError(
            f"the class of {method} is not defined at the top of {home.__name__}, so it cannot be made"
        )
    if is_class:
        return owner
    if instance:
        return _named_instance(instance, owner, module)
    ready = {id(value): value for value in vars(module).values() if issubclass(type(value), owner)}
    if len(ready) == 1:
        return next(iter(ready.values()))
    try:
        inspect.signature(owner).bind()
    except TypeError:
        raise InputError(
            f"{method} is a method, and a trace does not record self. Name a {owner.__name__}, or a function "
            "that returns one, as module:name with --instance (in a case: the key 'instance')"
        ) from None
    return owner()


def _named_instance(reference: str, owner: type, module: ModuleType) -> Any:
    try:
        found = pkgutil.resolve_name(reference if ":" in reference else f"{module.__name__}:{reference}")
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"the instance {reference!r} cannot be found: {error}") from None
    is_factory = inspect.isfunction(found) or (isinstance(found, type) and issubclass(found, owner))
    if not isinstance(found := found() if is_factory else found, owner):
        raise InputError(f"{reference!r} gives {type(found).__name__}, where {owner.__name__} is needed")
    return found
