"""Keeps only the listed paths of a recorded value."""

from collections.abc import Iterable
from typing import Any

from whichspan.values import markers
from whichspan.values.paths import EVERY, Part, parse_embedded

KEYS_NOT_LISTED = markers.cut("keys not listed")
_NOT_LISTED = markers.mask("not_listed")


def project(value: Any, paths: Iterable[tuple[Part, ...]]) -> Any:
    """A copy with everything else left out. Keys can be data too, so those go as well."""
    paths = list(paths)
    if () in paths:
        return value
    value = parse_embedded(value) if paths else None
    if isinstance(value, dict):
        kept = {key: project(item, below) for key, item in value.items() if (below := _below(paths, key))}
        return kept if len(kept) == len(value) else kept | {KEYS_NOT_LISTED: None}
    if isinstance(value, list):
        return [project(item, _below(paths, index, index - len(value))) for index, item in enumerate(value)]
    return _NOT_LISTED


def _below(paths: list[tuple[Part, ...]], *spellings: Part) -> list[tuple[Part, ...]]:
    return [path[1:] for path in paths if path[0] is EVERY or path[0] in spellings]
