"""A tool's ``[redact.paths]`` and ``[capture.only]``, applied to its calls and results inside messages."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from whichspan.models.record import Part
from whichspan.policy.schema import for_name
from whichspan.tracing.target import targets
from whichspan.values import markers
from whichspan.values.paths import ValuePath, parse_embedded, parse_path
from whichspan.values.project import project
from whichspan.values.snapshot import decode, encode

if TYPE_CHECKING:
    from whichspan.redaction import RunRedactor
    from whichspan.tracing.runtime import Runtime

CALLS = ("tool_call", "server_tool_call")
RESPONSES = ("tool_call_response", "server_tool_call_response")

# Gemini takes only objects as results, so SDKs and frameworks put other values under one of these.
_ENVELOPES = ("result", "output", "return_value")


class ToolRules:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._only, self._hidden = runtime.policy.capture.only, runtime.policy.redact.paths
        self.exist = bool(self._only or self._hidden)
        self._of = functools.lru_cache(maxsize=1024)(self._look_up)

    def applies_to(self, tool: str | None) -> bool:
        return self.exist and (tool is None or self._of(tool) is not None)

    def hide(self, part: Part, tool: str | None, redactor: RunRedactor) -> None:
        """Change a call or a response in place. ``tool`` is None if nothing tells whose response it is."""
        root, key = ("arguments", "arguments") if part["type"] in CALLS else ("result", "response")
        holder = part.get(part["type"], part)
        if tool is None:
            redactor.json(encode(holder[key]))  # the run still learns what the general rules find there
            holder[key] = markers.mask("unknown_tool")
        elif rule := self._of(tool):
            holder[key] = rule.apply(holder[key], root, redactor)

    def _look_up(self, tool: str) -> _Rule | None:
        # The policy may know a traced function by its qualified name, and the model never does.
        known_as = [tool, *(name for target in list(targets) if target.name == tool for name in target.names)]
        hidden, only = for_name(self._hidden, *known_as), for_name(self._only, *known_as)
        return _Rule(self._runtime, known_as, hidden, only) if hidden or only else None


class _Rule:
    def __init__(
        self,
        runtime: Runtime,
        known_as: list[str],
        hidden: list[tuple[str, ...]],
        only: list[tuple[str, ...]],
    ) -> None:
        self._paths = runtime.redactor.paths_for(*known_as)
        self._hidden = [parse_path(path) for paths in hidden for path in paths]
        self._only = [parse_path(path) for paths in only for path in paths] if only else None

    def apply(self, value: Any, root: str, redactor: RunRedactor) -> Any:
        def hide(value: Any) -> Any:
            if _is_beyond_reach(value, [path for path in self._hidden if path.root == root]):
                return markers.mask("path")
            return decode(redactor.json(encode(value), root, self._paths))

        def keep_listed(value: Any) -> Any:
            return project(value, [path.parts for path in self._only or () if path.root == root])

        is_result = root == "result"
        # What looks like packaging may be the tool's own value, so both are searched.
        value = _inside(value, hide) if is_result and _is_packaged(value) else value
        value = hide(value)
        if self._only is None:
            return value
        return _inside(value, keep_listed) if is_result and _is_packaged(value) else keep_listed(value)


def _is_packaged(value: Any) -> bool:
    if type(value) is list:
        return bool(value) and all(
            type(p) is dict and p.get("type") in ("text", "blob", "uri") for p in value
        )
    return type(value) is dict and len(value) == 1 and next(iter(value)) in _ENVELOPES


def _inside(package: Any, change: Callable[[Any], Any]) -> Any:
    if type(package) is dict:
        return {key: change(value) for key, value in package.items()}
    return [
        {key: value if key == "type" else change(value) for key, value in part.items()} for part in package
    ]


def _is_beyond_reach(value: Any, hidden: list[ValuePath]) -> bool:
    """Text that names a hidden field but is not JSON, such as ``str(result)`` or arguments cut short."""
    if type(parse_embedded(value)) is not str:
        return False
    fields = ([part for part in path.parts if isinstance(part, str)] for path in hidden)
    return any(named[-1] in value for named in fields if named)
