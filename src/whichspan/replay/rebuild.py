"""Turns recorded or typed data back into the types that a function declares.

The types come from the project's code, never from the data. What does not fit its type is passed on as it
is: the real call was not checked either, and a wrong type may be the very fault that is being replayed.
"""

import collections
import collections.abc as abc
import contextlib
import dataclasses
import datetime
import enum
import inspect
import sys
import types
import typing
import uuid
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from typing import Any

from whichspan.replay.langchain_messages import is_message, with_messages
from whichspan.replay.yaml_files import Bare, settled
from whichspan.values import markers
from whichspan.values.objects import fields_reader

_MADE_FROM_TEXT = (uuid.UUID, PurePath, Fraction, complex)
_LIBRARY_TYPES_MADE_FROM_TEXT = ("ipaddress", "pydantic.networks", "pydantic.types")
_COLLECTIONS: dict[Any, type] = {
    **{kind: kind for kind in (list, set, frozenset, collections.deque)},
    **dict.fromkeys([abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable], list),
    **dict.fromkeys([abc.Set, abc.MutableSet], set),
}


class _Misfit(Exception):
    pass


def declared_types(owner: Any) -> dict[str, Any]:
    """The annotations of a function or class. One that names what only a type checker sees is left out."""
    with contextlib.suppress(Exception):
        return {} if owner is None else typing.get_type_hints(owner)
    found: dict[str, Any] = {}
    for source in reversed(owner.__mro__) if isinstance(owner, type) else [owner]:
        scope = getattr(sys.modules.get(getattr(source, "__module__", "")), "__dict__", {})
        with contextlib.suppress(NameError):
            for name, annotation in getattr(source, "__annotations__", {}).items():
                with contextlib.suppress(Exception):
                    found |= typing.get_type_hints(
                        types.SimpleNamespace(__annotations__={name: annotation}), scope
                    )
    return found


def rebuild(value: Any, kind: Any = Any) -> Any:
    try:
        return _build(value, kind)
    except _Misfit:
        return settled(value)


def _build(value: Any, kind: Any) -> Any:
    origin, parameters = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return _one_of(value, parameters)
    if origin is typing.Literal:
        for option in parameters:
            if settled(_scalar(value, type(option))) == getattr(option, "value", option):
                return option
        raise _Misfit
    if origin in (typing.Annotated, typing.Required, typing.NotRequired):
        return _build(value, parameters[0])
    if not isinstance(origin, type) or origin in (Any, object):
        alias = getattr(origin, "__supertype__", None) or getattr(origin, "__value__", None)
        return _build(value, alias) if alias else with_messages(settled(value))
    if is_message(value) and origin.__module__.startswith("langchain_core.messages"):
        return with_messages(settled(value))
    if list(fields := getattr(origin, "model_fields", ())) == ["root"] and not _has_keys(value, fields):
        value = {"root": value}
    if isinstance(value, dict):
        return _from_object(value, origin, parameters)
    if isinstance(value, list):
        return _from_list(value, origin, parameters)
    try:
        return _from_scalar(value, origin)
    except (ValueError, TypeError, ArithmeticError):
        raise _Misfit from None


def _has_keys(value: Any, keys: Any) -> bool:
    return isinstance(value, dict) and value.keys() == set(keys)


def _one_of(value: Any, options: tuple[Any, ...]) -> Any:
    def is_likeliest(option: Any) -> bool:
        if isinstance(value, dict):
            return isinstance(option, type) and _has_keys(value, _fields(option))
        if isinstance(value, Bare):
            return option is not str
        return option is type(value) or (option is float and isinstance(value, Decimal))

    for option in sorted(options, key=is_likeliest, reverse=True):
        with contextlib.suppress(_Misfit):
            if isinstance(value, dict) and isinstance(option, type):
                for name, kind in declared_types(option).items():
                    if typing.get_origin(kind) is typing.Literal and name in value:
                        _build(value[name], kind)  # the tag that tells the options apart
            return _build(value, option)
    raise _Misfit


def _scalar(value: Any, wanted: type) -> Any:
    if not isinstance(value, Bare):
        return value
    is_word = value.text.isalpha() and value.text.lower() not in ("true", "false", "null")
    return value.value(str if is_word and wanted is not bool else wanted)


def _from_scalar(value: Any, kind: type) -> Any:
    if issubclass(kind, enum.Enum):
        return kind(settled(_scalar(value, next((type(member.value) for member in kind), str))))
    is_number = issubclass(kind, int | float | Decimal | datetime.timedelta) and kind is not bool
    value = _scalar(value, Decimal if is_number else bool if kind is bool else str)
    if type(value) is kind:
        return value
    if value is None or isinstance(value, bool) or markers.holds_marker(value):
        raise _Misfit
    if issubclass(kind, Decimal):
        return kind(str(value))
    if issubclass(kind, float) and (not isinstance(value, str) or value.lstrip("-") in ("NaN", "Infinity")):
        return value if kind is float and isinstance(value, int) else kind(value)
    if issubclass(kind, datetime.timedelta) and not isinstance(value, str):
        return kind(seconds=float(value))
    if isinstance(value, int) and issubclass(kind, int) and kind is not bool:
        return kind(value)
    if not isinstance(value, str):
        raise _Misfit
    if issubclass(kind, datetime.date | datetime.time):
        return kind.fromisoformat(value)
    if issubclass(kind, bytes | bytearray):
        return kind(value.encode())
    if issubclass(kind, (str, *_MADE_FROM_TEXT)) or kind.__module__ in _LIBRARY_TYPES_MADE_FROM_TEXT:
        return value if kind.__name__ == "EmailStr" else kind(value)  # type: ignore[call-arg]
    raise _Misfit


def _from_list(items: list[Any], kind: type, parameters: tuple[Any, ...]) -> Any:
    if kind is tuple and parameters and Ellipsis not in parameters and len(parameters) == len(items):
        return tuple(map(rebuild, items, parameters))
    if kind.__module__ == "numpy" and kind.__name__ == "ndarray":
        return sys.modules["numpy"].array(settled(items))
    if kind is not tuple and kind not in _COLLECTIONS:
        raise _Misfit
    try:
        return _COLLECTIONS.get(kind, tuple)([rebuild(item, *parameters[:1]) for item in items])
    except TypeError:  # a set of what cannot be hashed
        raise _Misfit from None


def _from_object(data: dict[str, Any], kind: type, parameters: tuple[Any, ...]) -> Any:
    declared = _fields(kind)
    if issubclass(kind, abc.Mapping) and not hasattr(kind, "__total__"):
        key_kind, item_kind = parameters if len(parameters) == 2 else (Any, Any)
        pairs = {_key(key, key_kind): rebuild(item, item_kind) for key, item in data.items()}
        return kind(pairs) if kind in (collections.OrderedDict, collections.Counter) else pairs
    if fields_reader(kind) is None or getattr(kind, "_is_protocol", False):  # type: ignore[arg-type]
        raise _Misfit
    fields = {name: rebuild(item, declared.get(name, Any)) for name, item in data.items()}
    if issubclass(kind, dict):
        return fields
    try:
        return _instance(kind, fields, is_whole=data.keys() >= declared.keys())
    except Exception:
        raise _Misfit from None


def _key(text: str, kind: Any) -> Any:
    if kind not in (int, float, Decimal, bool) and not isinstance(kind, enum.EnumType):
        return rebuild(text, kind)
    try:
        return _build(Bare(text, ""), kind)
    except _Misfit:
        return text


def _fields(kind: type) -> dict[str, Any]:
    if hasattr(kind, "__pydantic_extra__"):
        return {name: field.annotation for name, field in kind.model_fields.items()}  # type: ignore[attr-defined]
    declared = {
        name: each
        for name, each in declared_types(kind).items()
        if typing.get_origin(each) is not typing.ClassVar
    }
    if declared or not inspect.isfunction(kind.__init__):  # type: ignore[misc]
        return declared
    return {name: each for name, each in declared_types(kind.__init__).items() if name != "return"}  # type: ignore[misc]


def _instance(kind: Any, fields: dict[str, Any], *, is_whole: bool) -> Any:
    """A recording holds the fields as validators had left them, so they are put back unchanged."""
    if hasattr(kind, "__pydantic_extra__"):
        if is_whole:
            return kind.model_construct(**fields)
        with contextlib.suppress(ValueError):
            return kind.model_validate(fields)
        return kind.model_construct(**fields)
    if issubclass(kind, tuple) or hasattr(kind, "__struct_fields__") or kind is types.SimpleNamespace:
        return kind(**fields)
    if dataclasses.is_dataclass(kind) and not fields.keys() <= _fields(kind).keys():  # type: ignore[arg-type]
        raise _Misfit
    make: Callable[..., Any] = kind
    accepted = inspect.signature(make).parameters
    try:
        instance = make(**{name: item for name, item in fields.items() if name in accepted})
    except Exception:
        if not is_whole:
            raise
        instance = object.__new__(kind)
    for name, item in fields.items():
        if not name.startswith("_") and (is_whole or name not in accepted):
            object.__setattr__(instance, name, item)
    return instance
