"""The places where we rely on more of the OpenTelemetry SDK than it promises."""

import os
import random
from collections.abc import Callable
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Tracer
from opentelemetry.sdk.trace.id_generator import IdGenerator

# Knowing the key lets a call build its context with one copy instead of two.
(SPAN_KEY,) = trace.set_span_in_context(trace.INVALID_SPAN, Context())

# A Context refuses assignment, so that nobody changes one that is in use. This is for one that is not yet.
set_in_new_context: Callable[[Context, str, Any], None] = dict.__setitem__


def value_length_limit(tracer: Tracer) -> int | None:
    """The length at which the SDK would cut an attribute blindly, leaving JSON that no longer parses."""
    return tracer._span_limits.max_span_attribute_length


class PrivateIds(IdGenerator):
    """The SDK draws from the global ``random``, which would disturb an app that seeds it, and repeat ids."""

    _random = random.Random()

    def generate_span_id(self) -> int:
        return self._random.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return self._random.getrandbits(128) or 1

    def is_trace_id_random(self) -> bool:
        return True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=PrivateIds._random.seed)
