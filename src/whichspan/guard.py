"""Keeps whichspan's own faults out of the host application."""

import logging
import os

log = logging.getLogger("whichspan")

_MAX_REMEMBERED = 500
_said: set[str] = set()


def flag(variable: str) -> bool:
    """Whether an on/off environment variable is on."""
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on")


def warn_once(message: str) -> None:
    """Log a warning the first time that it comes up. The message must hold no recorded value."""
    if message not in _said and len(_said) < _MAX_REMEMBERED:
        _said.add(message)
        log.warning("whichspan: %s", message)


def contain(error: Exception, doing: str) -> None:
    """Report an internal error from an ``except`` block, and let the host carry on.

    Only the type and place are logged: an exception's text can quote a value that was never redacted.
    """
    if flag("WHICHSPAN_STRICT") and not isinstance(error, RecursionError):
        raise error
    place, frames = "", error.__traceback__
    while frames:
        place = f" at {frames.tb_frame.f_code.co_filename}:{frames.tb_lineno}"
        frames = frames.tb_next
    warn_once(f"{type(error).__name__}{place} while {doing}; the application is not affected")
