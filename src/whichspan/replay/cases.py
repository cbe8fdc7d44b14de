"""A golden case as it is written in YAML. ``docs/golden.md`` describes each key."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import UNSET, field

from whichspan import attributes as names
from whichspan.errors import InputError, PolicyError
from whichspan.policy.table import Table, read_table
from whichspan.replay.assertions import Assertion
from whichspan.replay.inputs import supplied
from whichspan.replay.recording import Recorded
from whichspan.replay.yaml_files import Bare, read_yaml, settled
from whichspan.runs.messages import normalise
from whichspan.runs.model import Failure
from whichspan.values import markers
from whichspan.values.paths import MISSING

FORMAT = 1

# What a key's value is, wherever the key stands, so that `no` and `007` are read as they were meant.
_TEXT = {
    "case",
    "description",
    "run",
    "instance",
    "history",
    "step",
    "tool",
    "model",
    "path",
    "name",
    "message",
}
_TEXT |= {"matches", "unless_text", "error", "effect"}
_TEXTS = {"must_contain", "must_not_contain", "violates", "required", "live", "hosts", "programs", "folders"}
_FLAGS = {"live_models", "optional", "streamed", "called", "raises", "exact"}
_TABLES = {"assert", "turns", "recorded"}
_KEPT_AS_TYPED = {"input", "result"}  # until the function's own types can say


class Usage(Table, frozen=True, kw_only=True):
    input_tokens: int = 0
    output_tokens: int = 0


class Call(Table, frozen=True, kw_only=True):
    tool: str | None = None
    model: str | None = None
    arguments: Any = UNSET
    result: Any = UNSET
    error: str | None = None
    streamed: bool = False
    effect: str | None = None
    usage: Usage = field(default_factory=Usage)

    def __post_init__(self) -> None:
        if (self.tool is None) == (self.model is None):
            raise PolicyError("give either the key 'tool' or the key 'model'")
        if self.result is UNSET and self.error is None:
            raise PolicyError("give it a result, or an error like 'TimeoutError: no answer'")
        if self.arguments is not UNSET and not isinstance(self.arguments, dict):
            raise PolicyError("arguments go by name, like {base: EUR}")

    def recorded(self, values: dict[str, str]) -> Recorded:
        kind, _, message = (self.error or "").partition(":")
        error = None if self.error is None else Failure(kind.strip(), message.removeprefix(" "))
        arguments, result = (
            MISSING if v is UNSET else supplied(v, values) for v in (self.arguments, self.result)
        )
        if self.tool is not None:
            return Recorded("tool", self.tool, arguments, result, error, self.streamed)
        said = result.text if isinstance(result, Bare) else result
        messages = [{"role": "assistant", "content": said}] if isinstance(said, str) else said
        answer = (
            MISSING
            if said is MISSING
            else [{**each, "role": "assistant"} for each in normalise(settled(messages))]
        )
        usage = {names.INPUT_TOKENS: self.usage.input_tokens, names.OUTPUT_TOKENS: self.usage.output_tokens}
        return Recorded("model", self.model or "", MISSING, answer, error, usage=usage)


class Turn(Table, frozen=True, kw_only=True):
    input: Any
    assertions: tuple[Assertion, ...] = field(default=(), name="assert")


class Allow(Table, frozen=True, kw_only=True):
    hosts: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()


class CaseTables(Table, frozen=True, kw_only=True):
    whichspan: int = FORMAT
    case: str
    description: str | None = None
    run: str | None = None
    instance: str | None = None
    input: Any = UNSET
    turns: tuple[Turn, ...] = ()
    history: str | None = None
    assertions: tuple[Assertion, ...] = field(default=(), name="assert")
    exact: bool | tuple[str, ...] = False
    side_effects: dict[str, bool] = field(default_factory=dict)
    allow: Allow = field(default_factory=Allow)
    recorded: tuple[Call, ...] = ()
    live: tuple[str, ...] = ()
    live_models: bool = False
    supply: dict[str, str] = field(default_factory=dict)
    incident: Any = None  # for readers

    def __post_init__(self) -> None:
        if not file_name(self.case):
            raise PolicyError("case: should be a name, with a letter or digit in it")
        if self.turns and self.input is not UNSET and not isinstance(self.input, dict):
            raise PolicyError("input: beside turns, it holds the arguments that they share, by name")
        for placeholder in self.supply:
            if not markers.ANY.fullmatch(placeholder):
                raise PolicyError(f"supply: {placeholder!r} is not a placeholder like [email#3fa9c2d1e07b]")


@dataclass(frozen=True)
class Case:
    file: Path
    keys: CaseTables

    @property
    def name(self) -> str:
        return self.keys.case


def file_name(name: str) -> str:
    """A name as one harmless part of a path."""
    return re.sub(r"[^\w.]+", "-", name).replace("..", "-").encode()[:120].decode(errors="ignore").strip("-.")


def check_format(found: Any, supported: int, where: str) -> None:
    version = settled(found)
    if type(version) is not int or version < 1:
        raise InputError(f"{where}: should be the format's version, which is {supported}")
    if version > supported:
        raise InputError(
            f"{where}: this is format {version}, and this whichspan reads up to {supported}; upgrade it"
        )


def read_cases(file: Path) -> list[Case]:
    """A file holds one case, a list of them, or several documents."""
    listed = [each for found in read_yaml(file) for each in (found if isinstance(found, list) else [found])]
    if not listed:
        raise InputError(f"{file}: is empty; a case has the keys case, input and assert")
    cases = []
    for number, data in enumerate(listed, 1):
        source = str(file) if len(listed) == 1 else f"{file}: case #{number}"
        if not isinstance(data, dict):
            raise InputError(f"{source}: should be a case, with the keys case, input and assert")
        check_format(data.get("whichspan", FORMAT), FORMAT, f"{source}: whichspan")
        tables = _table(data)
        values = tables.get("supply") if isinstance(tables.get("supply"), dict) else {}
        if all(isinstance(value, str) for value in values.values()):
            tables |= {
                key: supplied(tables[key], values) for key in ("input", "turns", "assert") if key in tables
            }
        cases.append(Case(file, read_table(tables, CaseTables, source)))
    return cases


def assertion_from(keys: dict[str, Any]) -> Assertion:
    return read_table(_table(keys, is_assertion=True), Assertion, "assertion")


def _table(data: Any, *, is_assertion: bool = False) -> Any:
    if not isinstance(data, dict):
        return data
    table = {}
    for key, value in data.items():
        is_blank = isinstance(value, Bare) and not value.text
        if is_blank and key not in _TEXTS | {
            "equals",
            "not_equals",
            "result",
            "min",
            "max",
            "max_words",
            "matches",
        }:
            continue
        table[key] = _value(key, value, is_assertion=is_assertion)
    return table


def _value(key: str, value: Any, *, is_assertion: bool) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    if key in _KEPT_AS_TYPED or key == "incident":
        return value
    if key in _TABLES:
        turns = [{"input": each} if key == "turns" and not isinstance(each, dict) else each for each in items]
        return [_table(each, is_assertion=key == "assert") for each in turns]
    if key in _TEXT:
        return _as_text(value)
    if (
        key in _TEXTS
        or key == "type"
        or (key == "exact" and not is_assertion and not isinstance(value, Bare | bool))
    ):
        return [_as_text(each) for each in items]
    if key in _FLAGS:
        return value.value(bool) if isinstance(value, Bare) else value
    if key == "allow":
        return _table(value)
    if key in ("side_effects", "supply") and isinstance(value, dict):
        read = (
            _as_text if key == "supply" else lambda each: each.value(bool) if isinstance(each, Bare) else each
        )
        return {name: read(each) for name, each in value.items()}
    return settled(value.value(float) if key in ("min", "max") and isinstance(value, Bare) else value)


def _as_text(value: Any) -> Any:
    return value.text if isinstance(value, Bare) else value
