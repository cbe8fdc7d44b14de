"""Turns a call's redacted values into attributes: JSON text, searchable tags and the input digest."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from whichspan import attributes as names
from whichspan.policy.schema import for_name
from whichspan.values.canonical import canonical_text
from whichspan.values.cut import cut_json
from whichspan.values.paths import ValuePath, extend_path, parse_path
from whichspan.values.project import project
from whichspan.values.snapshot import SCALAR_TYPES, decode, encode, encode_sorted, members

if TYPE_CHECKING:
    from whichspan.redaction import Paths
    from whichspan.tracing.runtime import Runtime

MAX_TAGS = 16  # of a value's top-level scalars, and again for each searched path
MAX_TAG_LENGTH = 256  # Elasticsearch indexes nothing longer

_DECODED_WHOLE_BYTES = 512
_RESULT_TAG = names.TAG_PREFIX + "result"


class Recorder:
    """The policy's ``[capture]`` for one tool, step or run."""

    def __init__(
        self, runtime: Runtime, kind: str, known_as: Sequence[str], searched: list[ValuePath]
    ) -> None:
        capture = runtime.policy.capture
        is_tool = kind == "tool"
        allow_lists = for_name(capture.only, *known_as)
        self._runtime = runtime
        self.known_as = known_as
        self._keys = {
            "arguments": names.TOOL_ARGUMENTS if is_tool else names.INPUT,
            "result": names.TOOL_RESULT if is_tool else names.OUTPUT,
        }
        self._only = [parse_path(path) for paths in allow_lists for path in paths] if allow_lists else None
        self._searched = [path for path in dict.fromkeys(searched) if path.parts]
        self._searched_members = {path.parts[0] for path in self._searched if path.root == "result"}
        self.detail = capture.detail
        self.shows_all = capture.shows_all_of(*known_as)
        # Under "final" the other values are still read, so that a secret in them is hidden in the answer.
        self.takes_snapshots = runtime.pipelines is not None and self.detail != "calls"
        why_partial = "only" if self.detail == "values" else self.detail
        self.attributes = {} if self.shows_all else {names.CAPTURE: why_partial}

    @functools.cached_property
    def hidden_paths(self) -> Paths:
        return self._runtime.redactor.paths_for(*self.known_as)

    def shown(self, root: str, data: bytes | None, is_the_run: bool) -> bytes | None:
        """What the policy lets a span show of a redacted value."""
        is_answer = self.detail == "final" and is_the_run and root == "result"
        if data is None or not (self.detail == "values" or is_answer):
            return None
        if self._only is None:
            return data
        listed = [path.parts for path in self._only if path.root == root]
        return encode(project(decode(data), listed)) if listed else None

    def record(
        self, root: str, data: bytes, attributes: dict[str, Any], wholes: dict[str, list[bytes]], limit: int
    ) -> None:
        size = len(data)
        if size > limit:
            wholes[self._keys[root]] = [data]
        attributes[self._keys[root]] = (cut_json(data, limit) if size > limit else data).decode()

        if root == "arguments":
            value = decode(data)
            attributes[names.INPUT_DIGEST] = self._runtime.key.digest(encode_sorted(value))
        elif size <= _DECODED_WHOLE_BYTES:
            value = decode(data)
        else:
            value = self._tagged_parts(data)

        longest = MAX_TAG_LENGTH if limit > MAX_TAG_LENGTH else limit
        if type(value) is dict:
            room = MAX_TAGS
            for key, item in value.items():
                kind = type(item)
                if (
                    kind in SCALAR_TYPES
                    and len(text := item if kind is str else canonical_text(item)) <= longest
                ):
                    attributes[_tag_name(root, key)] = text
                    if not (room := room - 1):
                        break
        elif type(value) in SCALAR_TYPES and len(text := canonical_text(value)) <= longest:
            attributes[_RESULT_TAG] = text
        for path in self._searched:
            if path.root == root and names.TAG_PREFIX + path.text not in attributes:
                scalars = ((where, item) for where, item in path.find(value) if type(item) in SCALAR_TYPES)
                for where, item in itertools.islice(scalars, MAX_TAGS):
                    if len(text := canonical_text(item)) <= longest:
                        attributes[names.TAG_PREFIX + where[:MAX_TAG_LENGTH]] = text

    def _tagged_parts(self, result: bytes) -> Any:
        """Of a large result, the members that can become tags, without the cost of building the rest."""
        wanted = self._searched_members
        if not result.startswith(b"{") or not all(type(part) is str for part in wanted):
            return decode(result) if wanted else []
        parts = members(result)
        short = [key for key in itertools.islice(parts, 4 * MAX_TAGS) if len(parts[key]) <= MAX_TAG_LENGTH]
        return {key: decode(parts[key]) for key in (*short, *wanted.intersection(parts))}  # type: ignore[index]


@functools.lru_cache(maxsize=4096)
def _tag_name(root: str, key: str) -> str:
    return names.TAG_PREFIX + extend_path(root, key[:MAX_TAG_LENGTH])
