"""The lines that ``WHICHSPAN_ECHO=1`` prints."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from whichspan import attributes as names
from whichspan.runs.formats import fields
from whichspan.runs.span import ERROR, UNSET, Span
from whichspan.values.snapshot import encode

# Log collectors put a time or a container's name in front.
START = re.compile(r'\{\s*"step"\s*:')
_ERROR = re.compile(r"(?:(?P<type>[\w.]+): )?(?P<message>.*)", re.DOTALL)


class _Line(msgspec.Struct):
    step: str
    trace_id: str
    span_id: str
    start: str
    kind: str = "step"
    parent_id: str | None = None
    ms: Annotated[float, msgspec.Meta(ge=0, le=1e11)] = 0
    status: Literal["ok", "error", "violation"] = "ok"
    input: Any = msgspec.UNSET
    output: Any = msgspec.UNSET
    input_digest: str | None = None
    error: str | None = None
    violations: list[Any] | None = None
    labels: dict[str, Any] | None = None
    service: str | None = None
    conversation: str | None = None


def recognises(document: dict[str, Any]) -> bool:
    return "step" in document and "span_id" in document and "ms" in document


def read(document: dict[str, Any]) -> Iterator[Span]:
    line = msgspec.convert(document, _Line, strict=False)
    name, attributes = _identity(line)
    attributes |= {key: encode(value).decode() for key, value in _values(line) if value is not msgspec.UNSET}
    attributes |= {names.LABEL_PREFIX + key: value for key, value in (line.labels or {}).items()}
    error = _ERROR.fullmatch(line.error or "")
    assert error
    optional = {
        names.INPUT_DIGEST: line.input_digest,
        names.CONVERSATION: line.conversation,
        names.ERROR_TYPE: error["type"],
        names.VIOLATION: line.status == "violation",
        names.VIOLATIONS: line.violations and encode(line.violations).decode(),
    }
    start_ns = round(datetime.fromisoformat(line.start).timestamp() * 1e6) * 1000
    if not 0 <= start_ns < 2**62:
        raise ValueError(f"the start {line.start!r} is out of range")
    yield Span(
        trace_id=fields.trace_id(line.trace_id),
        span_id=fields.span_id(line.span_id),
        parent_id=fields.parent_id(line.parent_id),
        name=name,
        start_ns=start_ns,
        end_ns=start_ns + round(line.ms * 1e6),
        attributes=attributes | {key: value for key, value in optional.items() if value},
        status=UNSET if line.status == "ok" else ERROR,
        status_message=error["message"],
        resource={"service.name": line.service} if line.service else {},
        scope=names.SCOPE,
    )


def _identity(line: _Line) -> tuple[str, dict[str, Any]]:
    if line.kind == "tool":
        return f"execute_tool {line.step}", {names.OPERATION: "execute_tool", names.TOOL_NAME: line.step}
    if line.kind in ("run", "agent"):
        return f"invoke_workflow {line.step}", {
            names.OPERATION: "invoke_workflow",
            names.WORKFLOW_NAME: line.step,
        }
    if line.kind == "model":
        return f"chat {line.step}", {names.OPERATION: "chat", names.REQUEST_MODEL: line.step}
    if line.kind == "other":
        return line.step, {}
    return f"step {line.step}", {names.STEP_NAME: line.step}


def _values(line: _Line) -> list[tuple[str, Any]]:
    if line.kind == "tool":
        return [(names.TOOL_ARGUMENTS, line.input), (names.TOOL_RESULT, line.output)]
    if line.kind == "model":
        return [(names.INPUT_MESSAGES, line.input), (names.OUTPUT_MESSAGES, line.output)]
    return [(names.INPUT, line.input), (names.OUTPUT, line.output)]
