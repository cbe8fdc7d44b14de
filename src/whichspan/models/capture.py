"""What the policy lets a span show of a model's messages. No adapter has a say in that."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING

from whichspan import attributes as names
from whichspan.models.history import History
from whichspan.models.tool_rules import ToolRules

if TYPE_CHECKING:
    from whichspan.policy import Policy
    from whichspan.tracing.runtime import Runtime

CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_NOT_ON_SPANS = ("no_content", "event_only", "false")


def shows_messages(policy: Policy) -> bool:
    """Whether prompts and completions may be recorded."""
    return policy.capture.detail == "values" and _allows_messages(policy)


def _allows_messages(policy: Policy) -> bool:
    return (
        policy.capture.messages and os.environ.get(CONTENT_VARIABLE, "").strip().lower() not in _NOT_ON_SPANS
    )


class Capture:
    def __init__(self, runtime: Runtime) -> None:
        policy = runtime.policy
        detail = policy.capture.detail
        self.shows_messages = shows_messages(policy)
        self.shows_answer = detail == "final" and _allows_messages(policy)
        # A provider's error may quote any part of the request.
        self.shows_errors = self.shows_messages and not policy.capture.only
        # Messages that are not shown are still redacted, so that a secret in them is hidden in later spans.
        self.reads_messages = runtime.pipelines is not None and detail != "calls"
        why_partial = "no_messages" if detail == "values" else detail
        self.attributes = {} if self.shows_messages else {names.CAPTURE: why_partial}
        self.history = History(ToolRules(runtime), runtime.redactor)
        self.model_name = functools.lru_cache(maxsize=256)(runtime.redactor.for_run(0).text)


capture_for = functools.lru_cache(maxsize=1)(Capture)
