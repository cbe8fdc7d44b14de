"""What the rest of whichspan calls: one Redactor for a policy, and a RunRedactor for each run."""

from collections.abc import Mapping
from typing import Any

from whichspan.conventions import tool_call
from whichspan.policy.schema import Redact, name_matches
from whichspan.redaction import personal
from whichspan.redaction.by_path import Paths
from whichspan.redaction.embedded import decode_exactly
from whichspan.redaction.hiding import Hider, name_pseudonym, pseudonym
from whichspan.redaction.key import HashKey
from whichspan.redaction.meaning import kind_of
from whichspan.redaction.memory import Memory, RecentTraces
from whichspan.redaction.rules import Rules
from whichspan.redaction.unescaped import has_escapes
from whichspan.redaction.walk import Container, Walk
from whichspan.values import markers
from whichspan.values.snapshot import encode


class Redactor:
    def __init__(self, settings: Redact, key: HashKey) -> None:
        self.settings = settings
        self.key = key
        self.rules = Rules(settings)
        self.recent = RecentTraces()
        self._applied: set[tuple[str, str]] = set()
        self._matched: set[tuple[str, str]] = set()

    def for_run(self, trace_id: int) -> "RunRedactor":
        """It shares what it learns with every other RunRedactor of this trace."""
        return RunRedactor(self, trace_id)

    def paths_for(self, *names: str) -> Paths:
        tables = self.settings.paths.items()
        entries = [(glob, path) for glob, paths in tables if name_matches(glob, names) for path in paths]
        self._applied.update(entries)
        return Paths(entries, self._matched)

    def unmatched_paths(self) -> list[tuple[str, str]]:
        """The (name, path) entries whose tool was seen, but which never hid anything."""
        return sorted(self._applied - self._matched)

    def pseudonyms(self, value: str) -> list[str]:
        """Each text that may stand for this real value in a trace. A name has a pseudonym per word."""

        def of(kind: str, text: str) -> str:
            return pseudonym(self.key, kind, personal.normal_form(kind, text))

        value = value.strip()
        kinds = sorted({kind for rule in personal.KINDS if (kind := kind_of(rule, value))})
        found = [of(kind, value) for kind in kinds if kind != personal.NAME]
        if personal.BIRTH_DATE in kinds:
            found += [of(personal.BIRTH_DATE, iso) for iso in personal.date_readings(value)[1:]]
        if personal.NAME in kinds and any(map(str.isalpha, value)):
            found.append(name_pseudonym(value, lambda part: of(personal.NAME, part)))
        return found


class RunRedactor:
    __slots__ = ("_memory", "_redactor", "_trace_id")

    def __init__(self, redactor: Redactor, trace_id: int) -> None:
        self._redactor = redactor
        self._trace_id = trace_id
        self._memory: Memory | None = None

    @property
    def version(self) -> int:
        """Grows when the run learns a value. Until it does, the same input gives the same output."""
        memory = self._known()
        return 0 if memory is None else memory.version

    def json(self, data: bytes, root: str = "result", paths: Paths | None = None) -> bytes:
        """Valid JSON again, and the very same object if there was nothing to hide."""
        redactor = self._redactor
        if (paths is None or root not in paths.roots) and not redactor.rules.suspect(data):
            if self._memory is None and self._trace_id not in redactor.recent:
                return data
            if not self._may_know(data):
                return data
        try:
            holder = [decode_exactly(data)]
        except (ValueError, RecursionError):  # another writer's, or nested too deep: it is shown as text
            text = data.decode("utf-8", "replace")
            return data if (redacted := self.text(text)) is text else encode(redacted)
        return encode(holder[0]) if self._redact(holder, root, paths) else data

    def mentions(self, data: bytes) -> bool:
        """False if this JSON surely holds none of the values that the run has learned."""
        return self._known() is not None and (self._may_know(data) or has_escapes(data))

    def text(self, text: str) -> str:
        if self._is_clean(text.encode("utf-8", "replace")):
            return text
        holder = [text]
        self._redact(holder)
        return holder[0]

    def attribute(self, key: str, value: Any) -> Any:
        """A span attribute's value, judged by its key and its content."""
        return next(iter(self._attributes({key: value}).values()))

    def span_attributes(self, attributes: Mapping[str, Any], span_name: str = "") -> dict[str, Any]:
        """The attributes of a span that other code made. ``[redact.paths]`` applies if it is a tool's."""
        attributes = dict(attributes)
        call = tool_call(span_name, attributes) if self._redactor.settings.paths else None
        if call is not None and (paths := self._redactor.paths_for(call.name)):
            for root, key in (("arguments", call.arguments_key), ("result", call.result_key)):
                if key is not None and root in paths.roots:
                    attributes[key] = self._without_paths(attributes[key], root, paths.through_envelopes())
        return self._attributes(attributes)

    def _without_paths(self, value: Any, root: str, paths: Paths) -> Any:
        holder = [_editable(value)]
        if not self._redact(holder, root, paths):
            return value
        is_masked_whole = type(holder[0]) is str and markers.MASK.fullmatch(holder[0])
        return encode(holder[0]).decode() if is_masked_whole else _as_attribute(holder[0])

    def _attributes(self, attributes: dict[str, Any]) -> dict[str, Any]:
        editable = _editable(attributes)
        try:
            if self._is_clean(encode(editable)):
                return attributes
        except (TypeError, ValueError):  # a lone surrogate
            pass
        before = _editable(attributes)
        if not self._redact(editable):
            return attributes
        return {
            key: attributes[key] if key in before and before[key] == value else _as_attribute(value)
            for key, value in editable.items()
        }

    def _is_clean(self, data: bytes) -> bool:
        return not self._redactor.rules.suspect(data) and not self._may_know(data)

    def _may_know(self, data: bytes) -> bool:
        memory = self._memory or self._known()
        return memory is not None and memory.index.may_be_in(data)

    def _redact(self, holder: Container, root: str = "result", paths: Paths | None = None) -> bool:
        hider = self._hider()
        changed = paths is not None and isinstance(holder, list) and paths.hide(holder, root, hider)
        if changed:
            # A password or a name inside a value hidden by path is still to be followed on its own.
            masked, hider.masked = {"": hider.masked}, []
            Walk(self._redactor.rules, hider).redact(masked)
        changed |= Walk(self._redactor.rules, hider).redact(holder)
        if hider.memory is not None:
            self._redactor.recent.settle(self._trace_id, hider.memory)
        return changed

    def _hider(self) -> Hider:
        return Hider(self._redactor.key, self._redactor.rules.kept, self._known(), self._remember)

    def _known(self) -> Memory | None:
        if self._memory is None and (memory := self._redactor.recent.get(self._trace_id)) is not None:
            self._memory = memory
        return self._memory

    def _remember(self) -> Memory:
        self._memory = self._redactor.recent.setdefault(self._trace_id, Memory())
        return self._memory


def _editable(value: Any) -> Any:
    """An attribute's value as plain data of our own, which a walk may change."""
    kind = type(value)
    if kind is str or kind is int or kind is float or kind is bool or value is None:
        return value
    if isinstance(value, Mapping):
        return {str(key): _editable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_editable(item) for item in value]
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    return str.__str__(value) if isinstance(value, str) else str(value)


def _as_attribute(value: Any) -> Any:
    """The items of an attribute must be of one type, and a number that is hidden becomes text."""
    if type(value) is not list:
        return value
    if any(type(item) is str for item in value):
        return tuple(str(item) if type(item) in (int, float) else item for item in value)
    return tuple(value)
