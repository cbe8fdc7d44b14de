"""Recognises a tool span, whoever made it: GenAI, MCP, Google ADK, OpenInference or OpenLLMetry."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from whichspan import attributes as names
from whichspan.values.paths import MISSING
from whichspan.values.snapshot import decode

OPENINFERENCE_KIND = "openinference.span.kind"
OPENLLMETRY_KIND = "traceloop.span.kind"
OPENLLMETRY_NAME = "traceloop.entity.name"

_OPENLLMETRY_INPUT = "traceloop.entity.input"
_OPENLLMETRY_OUTPUT = "traceloop.entity.output"
# In order of preference. "tool_arguments" and "tool_response" are Pydantic AI's older names.
ARGUMENT_KEYS = (
    names.TOOL_ARGUMENTS,
    names.INPUT,
    "gcp.vertex.agent.tool_call_args",
    _OPENLLMETRY_INPUT,
    "input.value",
    "tool_arguments",
)
RESULT_KEYS = (
    names.TOOL_RESULT,
    names.OUTPUT,
    "gcp.vertex.agent.tool_response",
    _OPENLLMETRY_OUTPUT,
    "output.value",
    "tool_response",
)
_TOOL_SPAN_NAMES = ("execute_tool ", "tools/call ")
_ADK_SUMMARY = "(merged tools)"  # repeats the results of parallel calls, which have spans of their own


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments_key: str | None
    result_key: str | None
    attributes: Mapping[str, Any]

    def arguments(self) -> Any:
        """The decoded arguments, or MISSING if they were not recorded."""
        return recorded_value(self.attributes, self.arguments_key)

    def result(self) -> Any:
        """The decoded result, or MISSING if it was not recorded."""
        return recorded_value(self.attributes, self.result_key)


def tool_call(name: str, attributes: Mapping[str, Any]) -> ToolCall | None:
    """The call that a span records, or None if it is no tool span."""
    tool = tool_name(name, attributes)
    if tool is None:
        return None
    return ToolCall(
        tool, first_key(attributes, ARGUMENT_KEYS), first_key(attributes, RESULT_KEYS), attributes
    )


def tool_name(name: str, attributes: Mapping[str, Any]) -> str | None:
    operation, tool = attributes.get(names.OPERATION), attributes.get(names.TOOL_NAME)
    if operation == "execute_tool" or (operation is None and (tool or name.startswith(_TOOL_SPAN_NAMES))):
        return None if tool == _ADK_SUMMARY else str(tool or name.split(" ", 1)[-1])
    if attributes.get(OPENINFERENCE_KIND) == "TOOL":
        return str(attributes.get("tool.name") or name)
    if attributes.get(OPENLLMETRY_KIND) == "tool":
        return str(attributes.get(OPENLLMETRY_NAME) or name.removesuffix(".tool"))
    return None


def first_key(attributes: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    for key in keys:
        if key in attributes:
            return key
    return None


def recorded_value(attributes: Mapping[str, Any], key: str | None) -> Any:
    """What an attribute holds, without the envelope that its tracer put around it."""
    if key is None:
        return MISSING
    value = decode_attribute(attributes[key])
    if not isinstance(value, dict):
        return value
    if key in (_OPENLLMETRY_INPUT, "input.value"):
        if isinstance(value.get("args"), list) and isinstance(value.get("kwargs"), dict):
            return {**({"args": value["args"]} if value["args"] else {}), **value["kwargs"]}
        if "input_str" in value and isinstance(value.get("inputs"), dict):
            return value["inputs"]
    elif key == _OPENLLMETRY_OUTPUT and value.keys() == {"output", "kwargs"}:
        return value["output"]
    return value


def decode_attribute(value: Any) -> Any:
    """JSON text as data. Other tracers also write plain text, numbers and arrays, which stay as they are."""
    if not isinstance(value, str | bytes):
        return list(value) if isinstance(value, tuple) else value
    try:
        return decode(value)
    except (ValueError, RecursionError):
        return value if isinstance(value, str) else value.decode(errors="replace")
