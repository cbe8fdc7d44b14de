"""``WHICHSPAN_ECHO``: one redacted JSON line for each step, as it ends."""

from __future__ import annotations

import datetime
import os
import re
import sys
from typing import TYPE_CHECKING, Any

from opentelemetry.trace import StatusCode

from whichspan import attributes as names
from whichspan.errors import PolicyError
from whichspan.guard import flag
from whichspan.values.cut import cut_json
from whichspan.values.snapshot import decode, encode

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

    from whichspan.tracing.runtime import Observer

MAX_VALUE_BYTES = 2000

_KINDS = {
    names.TOOL_NAME: "tool",
    names.STEP_NAME: "step",
    names.WORKFLOW_NAME: "run",
    names.AGENT_NAME: "run",
    names.REQUEST_MODEL: "model",
}
_VALUES = {
    "input": (names.TOOL_ARGUMENTS, names.INPUT, names.INPUT_MESSAGES),
    "output": (names.TOOL_RESULT, names.OUTPUT, names.OUTPUT_MESSAGES),
}
# JSON leaves these as they are, and a terminal or a line reader would act on them.
_ACTIVE = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def echo_from_environment() -> list[Observer]:
    """Standard error by default: standard output may be the app's own channel, as for an MCP server."""
    setting = os.environ.get("WHICHSPAN_ECHO", "").strip().lower()
    if setting in ("", "0", "false", "no", "off"):
        return []
    if not flag("WHICHSPAN_ECHO") and setting not in ("stdout", "stderr"):
        raise PolicyError(f"WHICHSPAN_ECHO: unknown value {setting!r}; use 1, stdout or stderr")

    def echo(span: ReadableSpan, attributes: dict[str, Any], _wholes: object) -> None:
        stream = sys.stdout if setting == "stdout" else sys.stderr
        stream.write(echo_line(span, attributes) + "\n")
        stream.flush()

    return [echo]


def echo_line(span: ReadableSpan, attributes: dict[str, Any]) -> str:
    name_key = next((key for key in _KINDS if key in attributes), None)
    started, ended = span.start_time or 0, span.end_time or 0
    failed = span.status.status_code is StatusCode.ERROR
    line: dict[str, Any] = {
        "step": attributes[name_key] if name_key else span.name,
        "kind": _KINDS[name_key] if name_key else "other",
        "status": "violation" if names.VIOLATION in attributes else "error" if failed else "ok",
    }
    is_cut = names.CUT in attributes
    for field, keys in _VALUES.items():
        if text := next(filter(None, map(attributes.get, keys)), None):
            data = text if isinstance(text, bytes) else text.encode()
            line[field] = decode(cut_json(data, MAX_VALUE_BYTES))
            is_cut |= len(data) > MAX_VALUE_BYTES
    if names.INPUT_DIGEST in attributes:
        line["input_digest"] = attributes[names.INPUT_DIGEST]
    if failed:
        line["error"] = span.status.description
    if names.VIOLATIONS in attributes:
        line["violations"] = decode(attributes[names.VIOLATIONS])
    prefix = names.LABEL_PREFIX
    if labels := {key.removeprefix(prefix): attributes[key] for key in attributes if key.startswith(prefix)}:
        line["labels"] = labels
    line |= {
        "ms": round((ended - started) / 1e6, 3),
        "start": datetime.datetime.fromtimestamp(started / 1e9, datetime.UTC).isoformat(),
        "trace_id": f"{span.context.trace_id:032x}",
        "span_id": f"{span.context.span_id:016x}",
        "parent_id": span.parent and f"{span.parent.span_id:016x}",
    }
    if is_cut:
        line["whole"] = f"whichspan show {line['trace_id']} --span {line['span_id']}"
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", encode(line).decode())
