"""Keeps apart the ``with run():`` blocks of generators, which are left open at each ``yield``.

A generator has no context of its own. It may be resumed under another one, as a streamed response is, and
while it is suspended its block stays current for whoever reads it. The stack tells which block is running.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

from opentelemetry.context import Context, get_current

from whichspan.tracing.runtime import CALL_KEY

if TYPE_CHECKING:
    from whichspan.tracing.call import Call

_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR

_open: dict[FrameType, Call] = {}


def stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def current_context() -> Context:
    context = get_current()
    if _open and (block := next(filter(None, map(_open.get, stack())), None)) and not block.ended:
        caller: Any = context.get(CALL_KEY)
        if caller is None or caller.run is not block.run:
            return block.context
    return context


def is_generator(frame: FrameType) -> bool:
    """A generator that is a context manager does mean its block to stay current across the ``yield``."""
    resumed_by = frame.f_back and frame.f_back.f_globals.get("__name__")
    return bool(frame.f_code.co_flags & _GENERATOR) and resumed_by != "contextlib"


def outside_suspended_blocks(context: Context) -> Context:
    running = set(stack())
    suspended = [block for frame, block in list(_open.items()) if frame not in running]
    caller: Any
    while (caller := context.get(CALL_KEY)) in suspended and caller.entered_from is not None:
        context = caller.entered_from
    return context


def opened(frame: FrameType, block: Call) -> None:
    _open.setdefault(frame, block)


def closed(frame: FrameType, block: Call) -> None:
    if _open.get(frame) is block:
        del _open[frame]
