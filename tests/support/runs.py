"""Builds recorded runs without tracing anything.

    run = make_run(
        tool("fx_rate", {"base": "EUR"}, 0.0109),
        step("summarise", {"total": 1.09}, "1.09 INR", model([user("hi")], [assistant("hello")])),
        name="quote", result="1.09 INR", labels={"version": "v13"},
    )

Calls follow each other in time, and each run starts after the one that was made before it.
"""

import itertools
import json
import random
import time
from dataclasses import dataclass

from whichspan import attributes as names
from whichspan.policy import load_policy
from whichspan.runs.formats import otlp_json, otlp_protobuf
from whichspan.runs.model import Run
from whichspan.runs.span import ERROR, UNSET, Event, Span
from whichspan.store.batches import Batch
from whichspan.store.store import Store
from whichspan.values.paths import MISSING

_random = random.Random(0)
_clock = itertools.count((time.time_ns() // 10**9 - 600) * 10**9, 1_000_000)


@dataclass
class Call:
    name: str
    attributes: dict
    children: tuple = ()
    error: str | None = None


def call(span_name, attributes=None, *children, error=None):
    """Any span. ``error`` reads "Type: message"."""
    return Call(span_name, dict(attributes or {}), children, error)


def tool(name, arguments=MISSING, result=MISSING, *children, **more):
    """``more`` is error=, violation= (a rule's name, or a dict of its fields) and attributes=."""
    own = {names.OPERATION: "execute_tool", names.TOOL_NAME: name}
    own |= _json({names.TOOL_ARGUMENTS: arguments, names.TOOL_RESULT: result})
    return _call(f"execute_tool {name}", own, children, result, **more)


def step(name, arguments=MISSING, result=MISSING, *children, **more):
    own = {names.STEP_NAME: name} | _json({names.INPUT: arguments, names.OUTPUT: result})
    return _call(f"step {name}", own, children, result, **more)


def model(messages, answer, name="gpt-4o", tokens=None, **more):
    """``tokens`` is (input, output)."""
    own = {names.OPERATION: "chat", names.PROVIDER: "openai", names.REQUEST_MODEL: name}
    own |= _json({names.INPUT_MESSAGES: messages, names.OUTPUT_MESSAGES: answer})
    own |= dict(zip((names.INPUT_TOKENS, names.OUTPUT_TOKENS), tokens or (), strict=False))
    return _call(f"chat {name}", own, (), answer, **more)


def user(text):
    return {"role": "user", "parts": [{"type": "text", "content": text}]}


def assistant(text):
    return {**user(text), "role": "assistant"}


def asks(name, arguments, call_id="call_1"):
    return {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}],
    }


def answers(response, call_id="call_1"):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": response}]}


def make_run(
    *calls,
    name="quote",
    arguments=MISSING,
    result=MISSING,
    labels=None,
    milestones=None,
    conversation=None,
    weight=None,
    service="quotes",
    trace_id=None,
    start_ns=None,
    **more,
):
    own = {names.OPERATION: "invoke_workflow", names.WORKFLOW_NAME: name}
    own |= _json({names.INPUT: arguments, names.OUTPUT: result})
    own |= {names.LABEL_PREFIX + key: value for key, value in (labels or {}).items()}
    own |= {names.MILESTONE_PREFIX + key: value for key, value in (milestones or {}).items()}
    own |= {k: v for k, v in {names.CONVERSATION: conversation, names.SAMPLE_WEIGHT: weight}.items() if v}
    top = _call(f"invoke_workflow {name}", own, calls, result, **more)
    return make_trace(top, service=service, trace_id=trace_id, start_ns=start_ns)


def make_trace(top, service="quotes", trace_id=None, start_ns=None):
    """A run whose outermost span is ``top``."""
    clock = _clock if start_ns is None else itertools.count(start_ns, 1_000_000)
    return Run(_spans(top, trace_id or _random.randbytes(16).hex(), None, {"service.name": service}, clock))


def _json(values):
    return {
        key: json.dumps(value, ensure_ascii=False) for key, value in values.items() if value is not MISSING
    }


def _call(span_name, own, children, result, error=None, violation=None, attributes=None):
    if violation:
        value = None if result is MISSING else result
        found = {
            "rule": "",
            "path": "result",
            "value": value,
            "message": "broke a contract",
            "blocked": False,
        }
        found |= violation if isinstance(violation, dict) else {"rule": violation}
        own |= {names.VIOLATION: True, names.VIOLATIONS: json.dumps([found])}
    return call(span_name, own | (attributes or {}), *children, error=error)


def _spans(made, trace_id, parent_id, resource, clock):
    span_id, start = _random.randbytes(8).hex(), next(clock)
    spans = [span for child in made.children for span in _spans(child, trace_id, span_id, resource, clock)]
    span = Span(trace_id, span_id, parent_id, made.name, start, next(clock), dict(made.attributes))
    span.resource, span.scope = resource, names.SCOPE
    span.status = ERROR if made.error or names.VIOLATION in made.attributes else UNSET
    if made.error:
        kind, _, message = made.error.partition(": ")
        span.attributes[names.ERROR_TYPE], span.status_message = kind, message
        span.events = (
            Event("exception", span.end_ns, {"exception.type": kind, "exception.message": message}),
        )
    return [*spans, span]


def write_runs(path, runs):
    """A file of OTLP JSON Lines, for ``--from``."""
    path.write_bytes(b"".join(otlp_json.write(run.spans) + b"\n" for run in runs))
    return path


def store_runs(runs, folder=None):
    """Put runs in the local store, one batch each, as they are."""
    folder = folder or load_policy().store_dir
    with Store(folder) as store:
        store.append([Batch(otlp_protobuf.write(run.spans), len(run.spans)) for run in runs])
    return folder
