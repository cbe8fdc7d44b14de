"""What is switched on in this process."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from opentelemetry.context import create_key

from whichspan.policy import Policy
from whichspan.sampling.unusual import Novelty
from whichspan.sampling.watchdog import Watchdog

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

    from whichspan.redaction import Redactor
    from whichspan.redaction.key import HashKey
    from whichspan.tracing.call import Call
    from whichspan.tracing.pipeline import Pipelines

# Sees every finished call, sampled or not: its span, redacted attributes, and the whole of each cut value.
Observer = Callable[["ReadableSpan", dict[str, Any], dict[str, list[bytes]]], None]
# Asked before each call. It returns None to let the call run, or a function to stand in for it.
Interceptor = Callable[["Call"], Callable[[], Any] | None]

CALL_KEY = create_key("whichspan-call")


class Runtime:
    def __init__(self, policy: Policy) -> None:
        slow = policy.sample.slow_seconds()
        self.policy = policy
        self.pipelines: Pipelines | None = None  # None: no spans are made, and contracts still hold
        # For a tool that is called outside any run: the latest values, by ``comes_from`` text.
        self.offered: dict[str, OrderedDict[Hashable, None]] = {}
        self.observers: list[Observer] = []
        self.interceptor: Interceptor | None = None
        self.novelty = Novelty() if "unusual" in policy.sample.keep else None
        self.watchdog = Watchdog(slow) if slow else None

    @functools.cached_property
    def key(self) -> HashKey:
        from whichspan.redaction.key import HashKey

        return HashKey.load(self.policy.store_dir) if self.pipelines else HashKey.ephemeral()

    @functools.cached_property
    def redactor(self) -> Redactor:
        from whichspan.redaction import Redactor

        return Redactor(self.policy.redact, self.key)


IDLE = Runtime(Policy())
current = IDLE
