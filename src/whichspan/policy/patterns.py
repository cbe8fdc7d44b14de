"""Users' regular expressions, in RE2 syntax so that matching takes linear time on any text."""

import functools
from typing import Any

import re2

from whichspan.errors import PolicyError


@functools.lru_cache(maxsize=512)
def compile_pattern(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise PolicyError(f"{pattern!r} is not a valid RE2 pattern: {reason}") from None
