"""How to look inside an object without running any of its code."""

import collections
import dataclasses
import enum
import functools
import sys
import sysconfig
import types
from collections.abc import Callable, Mapping
from typing import Any

from whichspan.values import markers

Fields = Callable[[Any], Mapping[Any, Any]]

_PRIVATE_FIELD = markers.mask("field")
SEQUENCES: tuple[Any, ...] = (
    list,
    tuple,
    collections.deque,
    range,
    *map(type, ({}.keys(), {}.values(), {}.items())),
)
SETS = (set, frozenset)

_LIBRARY_FOLDERS = ("site-packages", "dist-packages", sysconfig.get_path("stdlib"))


@functools.lru_cache(maxsize=2048)
def fields_reader(kind: type, masks: bool = True) -> Fields | None:
    """A function that gives the named parts of this type's instances, or None if they have none to show.

    With ``masks``, fields that their class keeps out of its ``repr`` come back masked.
    """
    if issubclass(kind, dict):
        return dict.copy if kind.__iter__ is dict.__iter__ else _ordered_items
    if kind is types.MappingProxyType or kind is collections.ChainMap:
        return dict
    if issubclass(kind, collections.UserDict):
        return lambda value: value.data
    if issubclass(kind, tuple):
        names = getattr(kind, "_fields", None)
        return names and (lambda value: dict(zip(names, tuple.__iter__(value), strict=False)))
    if any((base.__module__, base.__name__) == ("sqlite3", "Row") for base in kind.__mro__):
        return dict
    if hasattr(kind, "__pydantic_extra__"):
        fields = kind.model_fields  # type: ignore[attr-defined]
        private = {name for name, field in fields.items() if masks and (not field.repr or field.exclude)}
        return functools.partial(_pydantic_fields, tuple(fields), private)
    if dataclasses.is_dataclass(kind):
        return _declared({field.name: field.repr or not masks for field in dataclasses.fields(kind)})
    if hasattr(kind, "__attrs_attrs__"):
        return _declared({field.name: field.repr is True or not masks for field in kind.__attrs_attrs__})
    if hasattr(kind, "__struct_fields__"):
        return _declared(dict.fromkeys(kind.__struct_fields__, True))
    if kind is types.SimpleNamespace or _is_the_apps_own(kind):
        return _public_attributes
    return None


def unboxed(value: Any) -> Any:
    """What an enum member or a pydantic ``RootModel`` stands for, which is how it is recorded."""
    while True:
        if issubclass(type(value), enum.Enum):
            value = value._value_
        elif is_root_model(type(value)):
            value = value.root
        else:
            return value


def is_root_model(kind: type) -> bool:
    return getattr(kind, "__pydantic_root_model__", None) is True


def _ordered_items(value: dict[Any, Any]) -> dict[Any, Any]:
    base = collections.OrderedDict if isinstance(value, collections.OrderedDict) else dict
    return dict(base.items(value))


def _pydantic_fields(names: tuple[str, ...], private: set[str], value: Any) -> dict[str, Any]:
    stored = value.__dict__
    fields = {name: _PRIVATE_FIELD if name in private else stored[name] for name in names if name in stored}
    return fields | (getattr(value, "__pydantic_extra__", None) or {})


def _declared(shown: dict[str, bool]) -> Fields:
    def read(value: Any) -> dict[str, Any]:
        stored = _stored(value)
        return {
            name: stored[name] if show else _PRIVATE_FIELD for name, show in shown.items() if name in stored
        }

    return read


def _public_attributes(value: Any) -> dict[str, Any]:
    return {name: item for name, item in _stored(value).items() if not name.startswith("_")}


def _stored(value: Any) -> dict[str, Any]:
    """What the instance already holds. Properties and ORM descriptors, which may do work, are left alone."""
    kind = type(value)
    stored = dict(object.__getattribute__(value, "__dict__")) if kind.__dictoffset__ else {}
    for name, slot in _slots(kind):  # type: ignore[arg-type]
        try:
            stored[name] = slot.__get__(value)
        except AttributeError:
            continue
    return stored


@functools.lru_cache(maxsize=2048)
def _slots(kind: type) -> list[tuple[str, Any]]:
    return [
        (name, slot)
        for base in reversed(kind.__mro__)
        for name, slot in vars(base).items()
        if isinstance(slot, types.MemberDescriptorType) and not name.startswith("__")
    ]


def _is_the_apps_own(kind: type) -> bool:
    """A library's objects (clients, connections, requests) hold credentials and whole object graphs."""
    if issubclass(kind, type | str | bytes | int | float | list | set | frozenset | BaseException):
        return False
    if kind.__module__ == "__main__":
        return True
    path = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return path is not None and not is_library_file(path)


def is_library_file(path: str) -> bool:
    return any(folder in path for folder in _LIBRARY_FOLDERS)
