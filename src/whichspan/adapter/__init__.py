"""What an adapter imports. See docs/writing-an-adapter.md."""

from whichspan.adapter.advice import Proceed, around
from whichspan.adapter.invocation import (
    Invocation,
    ReportedError,
    current_invocation,
    with_current_call,
)
from whichspan.adapter.own_spans import SilentTracer, shares_provider
from whichspan.adapter.watching import watched, with_defaults
from whichspan.contracts.violation import ContractViolation
from whichspan.tracing.failure import CONTROL_FLOW
from whichspan.tracing.patches import Patches

__all__ = [
    "ContractViolation",
    "Invocation",
    "Patches",
    "Proceed",
    "ReportedError",
    "RetryText",
    "SilentTracer",
    "around",
    "control_flow",
    "current_invocation",
    "shares_provider",
    "watched",
    "with_current_call",
    "with_defaults",
]


class RetryText(str):
    """A violation's message in a result's place. A loop that ends on a tool's result must not end on it."""


def control_flow(*exceptions: type[BaseException]) -> None:
    """Name the exceptions with which a library steers a run, so that they do not count as errors."""
    CONTROL_FLOW.update(exceptions)
