"""A step's input as it was recorded, and as the user supplies or alters it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from whichspan import attributes as names
from whichspan.conventions import ARGUMENT_KEYS, RESULT_KEYS, first_key
from whichspan.errors import InputError
from whichspan.replay.yaml_files import Bare, parse_yaml, read_yaml, scalar
from whichspan.runs.model import Step
from whichspan.values import markers
from whichspan.values.paths import EVERY, MISSING, Part, extend_path, parse_path

LOST = re.compile(f"{markers.CUT.pattern}|{markers.OPAQUE.pattern}")  # no run can be made from these

_MAX_NAMED = 8
decode_exactly = msgspec.json.Decoder(float_hook=Decimal).decode


def exact_value(step: Step, root: str) -> Any:
    """A step's "arguments" or "result", with fractions as ``Decimal`` so that 19.90 keeps its last digit."""
    value = getattr(step, root)
    key = first_key(step.attributes, ARGUMENT_KEYS if root == "arguments" else RESULT_KEYS)
    if key is None or isinstance(value, str) or not step.function:
        return value
    span = step.span
    try:
        whole = names.CUT in step.attributes and span.whole and span.whole(span.trace_id, span.span_id, key)
        return decode_exactly(whole or step.attributes[key])
    except (ValueError, TypeError, RecursionError):
        return value


def whole_result(step: Step) -> Any:
    """Text that was streamed is one text, wherever it was broken into pieces."""
    result = step.result
    is_text = step.streamed and isinstance(result, list) and all(isinstance(item, str) for item in result)
    return "".join(result) if is_text else result


def placeholders(value: Any, path: str, marker: re.Pattern[str] = markers.ANY) -> Iterator[tuple[str, str]]:
    """Each (path, marker) that stands where a real value was."""
    if isinstance(value, str):
        yield from ((path, found) for found in dict.fromkeys(marker.findall(value)))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from placeholders(key, path, marker)
            yield from placeholders(item, extend_path(path, key), marker)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from placeholders(item, f"{path}[{index}]", marker)


def list_placeholders(found: Sequence[tuple[str, str]]) -> str:
    named = ", ".join(f"{path} holds {marker}" for path, marker in found[:_MAX_NAMED])
    return named + (f", and {len(found) - _MAX_NAMED} more" if len(found) > _MAX_NAMED else "")


def supplied(value: Any, values: Mapping[str, str]) -> Any:
    """With the given text in place of each of these placeholders."""
    if not values:
        return value
    if isinstance(value, str):
        return markers.ANY.sub(lambda found: values.get(found[0], found[0]), value)
    if isinstance(value, dict):
        return {supplied(key, values): supplied(item, values) for key, item in value.items()}
    return [supplied(item, values) for item in value] if isinstance(value, list) else value


@dataclass
class Changes:
    """``--input`` and ``--set``."""

    given: dict[str, Any] = field(default_factory=dict)
    paths: list[tuple[tuple[Part, ...], Any]] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)  # by placeholder

    @classmethod
    def parse(cls, file: Path | None = None, settings: Sequence[str] = ()) -> "Changes":
        changes = cls()
        if file:
            documents = read_yaml(file)
            if len(documents) != 1 or not isinstance(documents[0], dict):
                raise InputError(f'{file}: should hold the arguments by name, like {{"base": "EUR"}}')
            changes.given = documents[0]
        for setting in settings:
            where, equals, text = setting.partition("=")
            if not equals or not where:
                raise InputError("--set takes PATH=VALUE, like --set base=EUR")
            if markers.ANY.fullmatch(where):
                changes.values[where] = text
                continue
            is_rooted = re.match(r"arguments[.\[]", where)
            parts = parse_path(where if is_rooted else f"arguments.{where}").parts
            is_data = text.startswith(("[", "{", '"'))
            changes.paths.append(
                (parts, parse_yaml(text, f"--set {where}")[0] if is_data else scalar(text, f"--set {where}"))
            )
        return changes

    def __bool__(self) -> bool:
        return bool(self.given or self.paths)

    def applied_to(self, arguments: Any) -> dict[str, Any]:
        changed = supplied(arguments if isinstance(arguments, dict) else {}, self.values) | self.given
        for parts, value in self.paths:
            changed = _with(changed, parts, value, "arguments")
        return changed  # type: ignore[no-any-return]


def _with(node: Any, parts: tuple[Part, ...], value: Any, path: str) -> Any:
    if not parts:
        was_text = isinstance(node, str) and not markers.MASK.fullmatch(node)
        return value.value(str) if isinstance(value, Bare) and was_text else value
    part, rest = parts[0], parts[1:]
    below = extend_path(path, part)
    if isinstance(node, list) and (
        part is EVERY or (isinstance(part, int) and -len(node) <= part < len(node))
    ):
        chosen = range(len(node)) if part is EVERY else [part % len(node)]  # type: ignore[operator]
        return [
            _with(item, rest, value, below) if index in chosen else item for index, item in enumerate(node)
        ]
    if isinstance(node, dict) and (str(part) in node or (not rest and isinstance(part, str))):
        return node | {str(part): _with(node.get(str(part), MISSING), rest, value, below)}
    raise InputError(f"--set: the input has no {below}; set {path} as a whole, or use --input")
