"""Runs while the interpreter starts, under ``whichspan run`` or ``opentelemetry-instrument``."""

import os
import sys
from typing import Any

import whichspan

# The app's own Python subprocesses are traced too, and their standard error is the app's business.
ANNOUNCED = "_WHICHSPAN_ANNOUNCED"


def instrument_or_exit() -> None:
    """Both launchers would swallow an exception here, and run the app with no policy."""
    try:
        whichspan.instrument(announce=ANNOUNCED not in os.environ)
    except Exception as error:
        cause = "" if isinstance(error, whichspan.PolicyError) else f"cannot start: {type(error).__name__}: "
        print(f"whichspan: {cause}{error}", file=sys.stderr, flush=True)
        os._exit(2)
    os.environ[ANNOUNCED] = "1"


class Instrumentor:
    """What ``opentelemetry-instrument`` looks for."""

    def instrument(self, **_options: Any) -> None:
        instrument_or_exit()

    def uninstrument(self, **_options: Any) -> None:
        whichspan.uninstrument()
