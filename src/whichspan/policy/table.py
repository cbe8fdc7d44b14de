"""Typed tables read from a user's file, with errors that name the key and its nearest spelling."""

import functools
import re
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

from whichspan.errors import PolicyError

T = TypeVar("T")

_PROBLEM = re.compile(r"(?P<problem>.*?)(?: - at (?:`key` in )?`\$(?P<place>.*)`)?", re.DOTALL)
_TYPE_NAMES = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "decimal": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table whose unknown keys are errors: a typo must never switch redaction off."""


def read_table(data: Any, schema: type[T], source: str) -> T:
    """Check ``data`` against a ``Table``, whose ``__post_init__`` may object with a ``ValueError``."""
    try:
        return msgspec.convert(data, schema)
    except msgspec.ValidationError as error:
        match = _PROBLEM.fullmatch(str(error))
        assert match
        place = (match["place"] or "").lstrip(".")
        problem = _explain(match["problem"], schema, place)
        numbered = re.sub(r"\[(\d+)\]", lambda index: f" #{int(index[1]) + 1}", place).replace("[...]", ".*")
        raise PolicyError(f"{source}: {numbered + ': ' if place else ''}{problem}") from None


def suggest(word: str, valid: Iterable[str]) -> str:
    """The end of an error message: the nearest valid spelling, or else all of them."""
    choices = sorted(valid)
    spelling = nearest(word, choices)
    return f"did you mean {spelling!r}?" if spelling else f"use one of: {', '.join(choices)}"


def nearest(word: str, valid: Iterable[str]) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(word.lower(), list(valid), n=1)), None)


def _explain(problem: str, schema: type, place: str) -> str:
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        keys = [
            field.encode_name for table in _types_at(schema, place) for field in getattr(table, "fields", ())
        ]
        return f"unknown key {unknown[1]!r}; {suggest(unknown[1], keys)}"
    if invalid := re.fullmatch(r"Invalid enum value '?(.*?)'?", problem, re.DOTALL):
        values = [str(value) for kind in _types_at(schema, place) for value in getattr(kind, "values", ())]
        return f"unknown value {invalid[1]!r}; {suggest(invalid[1], values)}"
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f"the key {missing[1]!r} is missing"
    if problem == "Expected `array`, got `object`" and place.isidentifier():
        return f"expected a list of tables; write [[{place}]], with two brackets"
    if problem.startswith("Expected `"):
        return "e" + re.sub(r"`(.*?)`", _plain_type_names, problem[1:])
    return problem


def _plain_type_names(match: re.Match[str]) -> str:
    names = [_TYPE_NAMES.get(name, name) for name in match[1].split(" | ") if name != "null"]
    return " or ".join(dict.fromkeys(names)) or "nothing"


def _types_at(schema: type, place: str) -> list[Any]:
    from msgspec import inspect

    def alternatives(kind: Any) -> list[Any]:
        return list(getattr(kind, "types", [kind]))

    def descend(kinds: list[Any], step: str) -> list[Any]:
        if step.startswith("["):
            inner = [getattr(kind, "item_type", None) or getattr(kind, "value_type", None) for kind in kinds]
        else:
            inner = [f.type for kind in kinds for f in getattr(kind, "fields", ()) if f.encode_name == step]
        return [option for kind in inner for option in alternatives(kind)]

    return functools.reduce(descend, re.findall(r"\[.*?\]|\w+", place), [inspect.type_info(schema)])
