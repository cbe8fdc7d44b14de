"""Keeps a retry decorator from repeating an effect because we blocked its result.

Without whichspan the call would have succeeded, and the decorator would not have tried again.
"""

import copy
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple

from whichspan.contracts.violation import ContractViolation
from whichspan.tracing.blocks import stack
from whichspan.tracing.target import Target
from whichspan.values.snapshot import snapshot


class _Acted(NamedTuple):
    target: Target
    arguments: bytes
    decorator: FrameType  # the call that the app made
    violation: ContractViolation


_acted: ContextVar[_Acted | None] = ContextVar("whichspan_acted", default=None)


def remember(target: Target, arguments: bytes, violation: ContractViolation) -> None:
    code = getattr(target.published(), "__code__", None)
    if code is not None and code is not getattr(target.function, "__code__", None):
        decorator = next((frame for frame in stack() if frame.f_code is code), None)
        _acted.set(decorator and _Acted(target, arguments, decorator, copy.copy(violation)))


def refuse_repeat(target: Target, arguments: Any) -> None:
    acted = _acted.get()
    if acted is None:
        return
    if acted.decorator not in stack():
        _acted.set(None)
    elif acted.target is target and acted.arguments == snapshot(arguments):
        raise copy.copy(acted.violation)
