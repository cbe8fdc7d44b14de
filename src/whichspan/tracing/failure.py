"""An exception as a span's status and event."""

import traceback
from collections.abc import Callable

from opentelemetry.trace import Span, StatusCode

from whichspan.values.cut import cut_text

# Exceptions with which a framework steers a run (an interrupt, a request for approval). Adapters add theirs.
CONTROL_FLOW: set[type[BaseException]] = set()

_STATUS_BYTES = 1000


class ProcessExit(BaseException):
    """Never raised. It stands for the end of the process, on the calls that were still open."""


def cuts_short(error: BaseException) -> bool:
    """Whether it stopped a run that meant to go on, as a timeout's cancellation does."""
    if isinstance(error, SystemExit):
        return bool(error.code)
    return not isinstance(error, (GeneratorExit, *CONTROL_FLOW))


def is_failure(error: BaseException) -> bool:
    return isinstance(error, Exception) and not isinstance(error, tuple(CONTROL_FLOW))


def type_name(error: BaseException) -> str:
    kind = type(error)
    is_well_known = kind.__module__ == "builtins" or kind.__module__.startswith("whichspan.")
    return kind.__qualname__ if is_well_known else f"{kind.__module__}.{kind.__qualname__}"


def record_failure(
    span: Span, error: BaseException, redact: Callable[[str], str], limit: int, *, with_text: bool
) -> None:
    """Without ``with_text`` only the type and the frames are kept, since a message usually quotes values."""
    report = traceback.TracebackException.from_exception(error, compact=True)
    name = type_name(error)
    message = redact(str(report)) if with_text else ""
    stack = "".join(report.format() if with_text else report.stack.format())
    event = {"exception.type": name, "exception.stacktrace": cut_text(redact(stack), limit)}
    if message:
        event["exception.message"] = cut_text(message, limit)
    span.add_event("exception", event)
    span.set_status(StatusCode.ERROR, cut_text(f"{name}: {message}" if message else name, _STATUS_BYTES))
