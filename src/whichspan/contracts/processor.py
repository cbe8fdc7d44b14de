"""Marks tool spans that other instrumentations made. A processor runs after the call, so it cannot block."""

import contextlib
import functools
from collections.abc import Iterator

from opentelemetry.sdk.trace import Span, SpanProcessor
from opentelemetry.trace import StatusCode

from whichspan import attributes as names
from whichspan.contracts.evaluate import Checker
from whichspan.contracts.violation import count_violations, put_in_words, violation_attributes
from whichspan.conventions import ToolCall, tool_call
from whichspan.guard import contain
from whichspan.policy import PolicySource, load_policy
from whichspan.redaction import Redactor
from whichspan.redaction.key import HashKey
from whichspan.values.paths import MISSING, UNKNOWN
from whichspan.values.snapshot import decode, snapshot


class ContractProcessor(SpanProcessor):
    """Checks the policy's contracts on tool spans in the GenAI, OpenInference and OpenLLMetry conventions."""

    def __init__(self, policy: PolicySource = None, *, redactor: Redactor | None = None) -> None:
        self._policy = load_policy(policy)
        self._redactor = redactor or Redactor(self._policy.redact, HashKey.load(self._policy.store_dir))
        self._checker = functools.lru_cache(1024)(lambda name: Checker(self._policy.contracts_for(name)))
        # Which values came earlier in someone else's run is not known here.
        self._earlier = {
            contract.comes_from: None for contract in self._policy.contract if contract.comes_from
        }
        self.tools_seen: set[str] = set()

    def _on_ending(self, span: Span) -> None:
        scope = span.instrumentation_scope
        if not self._policy.contract or (scope and scope.name == names.SCOPE):
            return
        try:
            attributes = span.attributes or {}
            call = None if names.VIOLATION in attributes else tool_call(span.name, attributes)
            if call and self._checker(call.name).contracts:
                self._mark(span, call)
        except Exception as error:
            contain(error, "checking another instrumentation's span")

    def _mark(self, span: Span, call: ToolCall) -> None:
        if len(self.tools_seen) < 1024:
            self.tools_seen.add(call.name)
        values = {"arguments": call.arguments(), "result": call.result()}
        arguments = UNKNOWN if values["arguments"] is MISSING else values["arguments"]
        findings = self._checker(call.name).check_recorded(arguments, values["result"], self._earlier)
        findings = [finding for finding in findings if not finding.unknown]
        if not findings:
            return
        redactor = self._redactor.for_run(span.context.trace_id)
        paths = self._redactor.paths_for(call.name)
        shown = {
            root: decode(redactor.json(snapshot(value), root, paths))
            for root, value in values.items()
            if value is not MISSING and self._policy.capture.shows_all_of(call.name)
        }
        violations = [
            put_in_words(finding, call.name, shown, redactor.text, blocked=False) for finding in findings
        ]
        with _reopened(span):
            span.set_attributes(violation_attributes(violations, self._policy.capture.max_value_bytes))
            span.set_status(StatusCode.ERROR, violations[0].message)
        count_violations(call.name, violations)


@contextlib.contextmanager
def _reopened(span: Span) -> Iterator[None]:
    """Older SDKs call ``_on_ending`` with a span that already refuses changes."""
    ended, span._end_time = span._end_time, None
    try:
        yield
    finally:
        span._end_time = ended
