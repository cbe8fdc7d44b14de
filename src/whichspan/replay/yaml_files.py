"""YAML in and out. Nothing is ever constructed from a tag, and no spelling is silently misread.

``1.10``, ``007`` and ``no`` mean one thing for a number or a flag and another for text, so they are read as
``Bare``, and whoever knows what is wanted there decides.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from whichspan.errors import InputError

MAX_FILE_BYTES = 50_000_000
MAX_NODES = 2_000_000  # with every alias written out
MAX_DEPTH = 100

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {"null": None, "~": None, "": None, "true": True, "false": False}
_WORDS_FOR_FLAGS = {"yes": True, "on": True, "no": False, "off": False}
_NOT_FINITE = {".inf": math.inf, "+.inf": math.inf, "-.inf": -math.inf, ".nan": math.nan}
_SPELLED = _WORDS.keys() | _WORDS_FOR_FLAGS.keys() | _NOT_FINITE.keys()
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,3000})")
_FRACTION = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_PADDED = re.compile(r"[-+]?[0-9][0-9_]{0,3000}(\.[0-9]+)?")  # 007, +4915112345678, 1_000
_TEXT_TAG = "tag:yaml.org,2002:str"
_FLOAT_TAG = "tag:yaml.org,2002:float"


@dataclass(frozen=True, slots=True)
class Bare:
    """A scalar without quotes that may not be text."""

    text: str
    place: str

    def value(self, wanted: type | None = None) -> Any:
        """A fraction is a ``Decimal``, which keeps its digits."""
        word = self.text.lower()
        if wanted is str and _WORDS.get(word, True) is not None:
            return self.text
        if word in _WORDS or word in _NOT_FINITE:
            return (_WORDS | _NOT_FINITE)[word]
        if word in _WORDS_FOR_FLAGS:
            if wanted is bool:
                return _WORDS_FOR_FLAGS[word]
            flag = str(_WORDS_FOR_FLAGS[word]).lower()
            raise InputError(
                f'{self.place}: {self.text} could be text or a flag; write "{self.text}" or {flag}'
            )
        if _INTEGER.fullmatch(word):
            return int(word)
        if _PADDED.fullmatch(word) and not ("." in word and _FRACTION.fullmatch(word)):
            digits = word.replace("_", "")
            return (
                self.text
                if wanted not in (int, float, Decimal)
                else Decimal(digits)
                if "." in word
                else int(digits)
            )
        return Decimal(word)


def read_yaml(file: Path) -> list[Any]:
    """Each document of the file. JSON is read too."""
    if file.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{file}: may be {MAX_FILE_BYTES // 10**6} MB at most")
    return parse_yaml(file.read_bytes(), str(file))


def parse_yaml(text: bytes | str, source: str) -> list[Any]:
    try:
        return _Reader(yaml.parse(text, _Loader), source).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        assert mark
        lines = (text.encode(errors="replace") if isinstance(text, str) else text).splitlines()
        line = b"".join(lines[mark.line : mark.line + 1])
        advice = "; put text that holds ': ' or starts with a symbol in quotes"
        if re.match(rb"[ -]*\t", line):
            advice = "; indent with spaces, as YAML does not allow tabs"
        elif b"\xc2\xa0" in b"".join(lines[max(mark.line - 1, 0) : mark.line + 1]):
            advice = "; a no-break space on this line or the one above should be a plain space"
        elif line.startswith(b"```"):
            advice = "; remove the Markdown fence"
        elif "escape" in str(error.problem) or "hexdecimal" in str(error.problem):
            advice = "; put text that holds a backslash in single quotes"
        elif not re.search("mapping values|cannot start", str(error.problem)):
            advice = (
                f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
            )
        raise InputError(f"{source}:{mark.line + 1}: is not valid YAML: {error.problem}{advice}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source}: is not plain UTF-8 text ({error.reason}); save it as UTF-8") from None


class _Reader:
    """Builds from the parser's events, where the limits can be kept before the work is done."""

    def __init__(self, events: Iterator[Any], source: str) -> None:
        self._events = events
        self._source = source
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # the value, its nodes and its depth
        self._nodes = self._deepest = 0

    def documents(self) -> list[Any]:
        found = [self._node(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)]
        return [document for document in found if not (isinstance(document, Bare) and not document.text)]

    def _node(self, event: Any, depth: int) -> Any:
        nodes, deepest = self._nodes, self._deepest
        self._deepest = 0
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(
                    event, f"*{event.anchor} refers to no anchor that ends above it; quote it if it is text"
                )
            value, size, height = self._anchors[event.anchor]
            self._count(event, size, depth + height)
        else:
            self._count(event, 1 + len(getattr(event, "value", "")) // 100, depth)
            value = self._build(event, depth)
            if event.anchor:
                self._anchors[event.anchor] = value, self._nodes - nodes, self._deepest - depth
        self._deepest = max(self._deepest, deepest)
        return value

    def _build(self, event: Any, depth: int) -> Any:
        if event.tag not in (None, _TEXT_TAG):
            tag = event.tag.replace("tag:yaml.org,2002:", "!!")
            raise self._error(
                event, f"the tag {tag} is not allowed; write plain values, and quote text that starts with !"
            )
        if isinstance(event, yaml.ScalarEvent):
            return event.value if event.style or event.tag else scalar(event.value, self._place(event))
        if isinstance(event, yaml.SequenceStartEvent):
            return [self._node(item, depth + 1) for item in self._members()]
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key in self._members():
            if not isinstance(key, yaml.ScalarEvent):
                raise self._error(key, "a key must be text; put quotes around text with braces in it")
            if key.value in own:
                raise self._error(key, f"the key {key.value!r} is there twice; keep one, or make a list")
            value = self._node(next(self._events), depth + 1)
            if key.value != "<<" or key.style:
                own[key.value] = value
                continue
            for table in value if isinstance(value, list) else [value]:
                if not isinstance(table, dict):
                    raise self._error(key, "<< takes a mapping, or a list of them")
                merged = table | merged
        return merged | own

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _count(self, event: Any, nodes: int, depth: int) -> None:
        self._nodes += nodes
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, f"is nested more than {MAX_DEPTH} levels deep")
        if self._nodes > MAX_NODES:
            raise self._error(event, f"holds more than {MAX_NODES:,} values once its aliases are written out")

    def _place(self, event: Any) -> str:
        return f"{self._source}:{event.start_mark.line + 1}"

    def _error(self, event: Any, problem: str) -> InputError:
        return InputError(f"{self._place(event)}: {problem}")


def scalar(text: str, place: str) -> str | Bare:
    """What was typed without quotes."""
    return Bare(text, place) if _may_not_be_text(text) else text


def _may_not_be_text(text: str) -> bool:
    return text.lower() in _SPELLED or bool(_FRACTION.fullmatch(text) or _PADDED.fullmatch(text))


def settled(value: Any, fraction: type = float) -> Any:
    """Plain data, where nothing says what is wanted."""
    if isinstance(value, dict):
        return {key: settled(item, fraction) for key, item in value.items()}
    if isinstance(value, list):
        return [settled(item, fraction) for item in value]
    if isinstance(value, Bare):
        value = value.value()
    return fraction(value) if isinstance(value, Decimal) else value


class _Writer(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def write_text(self, text: str) -> yaml.Node:
        if re.search("[\x85\u2028\u2029]", text):  # line breaks to YAML, which survive only as escapes
            return self.represent_scalar(_TEXT_TAG, text, '"')
        return self.represent_scalar(
            _TEXT_TAG, text, "|" if "\n" in text else '"' if _may_not_be_text(text) else None
        )

    def write_decimal(self, number: Decimal) -> yaml.Node:
        digits = format(number, "f")
        return self.represent_scalar(_FLOAT_TAG, digits if "." in digits else f"{digits}.0")


_Writer.add_representer(str, _Writer.write_text)
_Writer.add_representer(Decimal, _Writer.write_decimal)


def to_yaml(data: Any) -> str:
    text: str = yaml.dump(data, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=110)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text
