"""Value paths: ``result``, ``result.items[*].price``, ``arguments.base``, ``result["odd key"]``."""

import enum
import functools
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from whichspan.errors import PolicyError
from whichspan.values import markers
from whichspan.values.objects import SEQUENCES, SETS, fields_reader, unboxed
from whichspan.values.plain import key_text
from whichspan.values.snapshot import decode, encode


class Special(enum.Enum):
    EVERY = "[*]"  # as a part of a path: each item of a list, or each value of a mapping
    MISSING = "missing"  # as a value: the path leads nowhere
    UNKNOWN = "unknown"  # as a value: the path leads into something that was hidden or cut


EVERY, MISSING, UNKNOWN = Special.EVERY, Special.MISSING, Special.UNKNOWN
Part = str | int | Special

_NAME = r'[^\s.\[\]"*]+'
_PART = re.compile(rf'\.(?P<name>{_NAME})|\[(?P<index>-?\d+)\]|\[(?P<quoted>"(?:[^"\\]|\\.)*")\]|\[\*\]|\.\*')
_STRING_OR_NOT_FINITE = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity')
_is_name = re.compile(_NAME).fullmatch
_may_be_json = re.compile(r"\s*[\[{]").match


@dataclass(frozen=True, slots=True)
class ValuePath:
    text: str
    root: str  # "result" or "arguments"
    parts: tuple[Part, ...]

    def find(self, value: Any, *, recorded: bool = False) -> list[tuple[str, Any]]:
        """Each place that this path reaches in the root's ``value``, as (path, what is there).

        A dead end gives MISSING. In a ``recorded`` value, one that may be due to a marker gives UNKNOWN.
        """
        places = [(self.root, value)]
        for part in self.parts:
            places = [place for path, node in places for place in _follow(path, node, part, recorded)]
        return places

    def names_no_parameter_of(self, parameters: Container[str]) -> bool:
        first = self.parts[0] if self.root == "arguments" and self.parts else None
        return isinstance(first, str) and first not in parameters


@functools.lru_cache(maxsize=1024)
def parse_path(text: str) -> ValuePath:
    root = next((root for root in ("result", "arguments") if text.startswith(root)), "")
    parts: list[Part] = []
    position = len(root)
    while root and (match := _PART.match(text, position)):
        try:
            if match["index"]:
                parts.append(int(match["index"]))
            else:
                parts.append(match["name"] or (decode(match["quoted"]) if match["quoted"] else EVERY))
        except ValueError:  # an escape that JSON does not have
            break
        position = match.end()
    if not root or position < len(text):
        raise PolicyError(
            f"{text!r} is not a value path; write one like result, result.items[*].price or arguments.base"
        )
    return ValuePath(text, root, tuple(parts))


def extend_path(path: str, part: Part) -> str:
    if isinstance(part, str):
        return f"{path}.{part}" if _is_name(part) else f"{path}[{encode(part).decode()}]"
    return f"{path}[*]" if isinstance(part, Special) else f"{path}[{part}]"


def quote_not_finite(text: str) -> str:
    """Python's ``json.dumps`` writes a bare NaN, which JSON does not have. We record one as text."""
    if "NaN" not in text and "Infinity" not in text:
        return text
    return _STRING_OR_NOT_FINITE.sub(lambda match: match[1] or f'"{match[0]}"', text)


def parse_embedded(value: Any) -> Any:
    """The object or list that a string holds as JSON; any other value as it is."""
    if isinstance(value, str) and _may_be_json(value):
        try:
            return decode(quote_not_finite(str.__str__(value)))
        except (ValueError, RecursionError):
            pass
    return value


def as_container(value: Any) -> Mapping[Any, Any] | Sequence[Any] | None:
    """A live or recorded value as a mapping or a sequence, or None if it has no parts."""
    value = parse_embedded(value if type(value) in (dict, list, str) else unboxed(value))
    kind = type(value)
    if kind is dict or kind is list or kind is tuple:
        return value  # type: ignore[no-any-return]
    if isinstance(value, Mapping):
        return value
    if read := fields_reader(kind, masks=False):  # type: ignore[arg-type]
        return read(value)
    if isinstance(value, SEQUENCES + SETS):
        return list(value)
    return list(value) if kind.__module__ == "numpy" and value.ndim else None


def leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each scalar of a recorded value with its path, in order, also inside text that holds JSON."""
    pending = [(path, value)]
    while pending:
        path, value = pending.pop()
        value = parse_embedded(value)
        if isinstance(value, dict):
            pending.extend((extend_path(path, key), item) for key, item in reversed(value.items()))
        elif isinstance(value, list):
            pending.extend((f"{path}[{index}]", value[index]) for index in reversed(range(len(value))))
        else:
            yield path, value


def _follow(path: str, node: Any, part: Part, recorded: bool) -> list[tuple[str, Any]]:
    container = None if isinstance(node, Special) else as_container(node)
    incomplete = node is UNKNOWN or (recorded and _is_incomplete(node if container is None else container))
    dead_end = [(extend_path(path, part), UNKNOWN if incomplete else MISSING)]
    if isinstance(part, Special):
        if container is None:
            return dead_end
        members = container.items() if isinstance(container, Mapping) else enumerate(container)
        places = [
            (extend_path(path, key if type(key) is int else key_text(key)), item) for key, item in members
        ]
        return places[:-1] + dead_end if incomplete else places
    found = _member(node, container, part)
    if found is MISSING or (incomplete and isinstance(part, int) and part < 0):
        return dead_end
    return [(extend_path(path, part), found)]


def _member(node: Any, container: Mapping[Any, Any] | Sequence[Any] | None, part: str | int) -> Any:
    is_object = not isinstance(node, Mapping | str | list | Special | int | float | None)
    if is_object and isinstance(part, str):
        # The path names it, so a property is read as well.
        found = getattr(node, part, MISSING)
        if found is not MISSING and not callable(found):
            return found
    if isinstance(container, Mapping):
        twin = str(part) if isinstance(part, int) else int(part) if part.isdecimal() else part
        key = next((key for key in (part, twin) if key in container), MISSING)
        if key is MISSING and not {str, int}.issuperset(map(type, container)):  # enum members, dates
            key = next((key for key in container if key_text(key) == str(part)), MISSING)
        if key is not MISSING:
            return container[key]
    sequence = node if isinstance(node, tuple) else container
    if isinstance(part, int) and isinstance(sequence, Sequence) and -len(sequence) <= part < len(sequence):
        return sequence[part]
    return MISSING


def _is_incomplete(node: Any) -> bool:
    if isinstance(node, str):
        return markers.ANY.search(node) is not None
    last = next(reversed(node), None) if isinstance(node, dict | list) else None
    return isinstance(last, str) and markers.CUT.fullmatch(last) is not None
