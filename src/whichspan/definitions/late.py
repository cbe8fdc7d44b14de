"""For a module that was imported before ``instrument()``: patch what can be patched, and say what cannot."""

import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

from whichspan.definitions.patterns import Pattern
from whichspan.definitions.wrapping import listed
from whichspan.guard import warn_once


def patch_loaded(module: ModuleType, patterns: list[Pattern], matched: set[Pattern]) -> None:
    if patched := _patch(module, patterns, matched):
        warn_once(
            f"{module.__name__} was imported before instrument(), so {', '.join(patched)} had to be patched "
            "in place. References taken earlier (`from … import`, a dict of tools) are neither traced nor "
            "checked. Call instrument() first, or start with `whichspan run`."
        )
    frame = inspect.currentframe()
    while frame and not (frame.f_globals is vars(module) and frame.f_code.co_name == "<module>"):
        frame = frame.f_back
    if frame:
        _patch_as_it_runs(frame, module, patterns, matched)


def _patch_as_it_runs(
    frame: FrameType, module: ModuleType, patterns: list[Pattern], matched: set[Pattern]
) -> None:
    """The module that called ``instrument()`` has yet to define its functions: look after each line."""
    bodies = [code for code in frame.f_code.co_consts if isinstance(code, CodeType)]
    last_line = max((line or 0 for code in bodies for *_, line in code.co_lines()), default=0)
    if last_line < frame.f_lineno:
        return
    outer, outer_for_frame = sys.gettrace(), frame.f_trace  # a debugger's or coverage's

    def on_line(frame: FrameType, event: str, argument: Any) -> Any:
        if outer_for_frame:
            outer_for_frame(frame, event, argument)
        _patch(module, patterns, matched)
        if event == "return" or frame.f_lineno > last_line:
            sys.settrace(outer)
            frame.f_trace = outer_for_frame
            return outer_for_frame
        return on_line

    sys.settrace(outer or (lambda *_: None))
    frame.f_trace = on_line


def _patch(module: ModuleType, patterns: list[Pattern], matched: set[Pattern]) -> list[str]:
    patched = []
    for owner, qualified_name, value in list(_members(module, module.__name__)):
        function = value.__func__ if isinstance(value, staticmethod | classmethod) else value
        is_defined_here = (
            inspect.isroutine(function) and getattr(function, "__module__", None) == module.__name__
        )
        meant_by = [
            p
            for p in patterns
            if p.function == qualified_name or (is_defined_here and p.selects(qualified_name))
        ]
        if meant_by:
            matched.update(meant_by)
            name = qualified_name.rpartition(".")[2]
            wrapped = listed(meant_by[0].kind, None if name == "__call__" else name)(value)
            if wrapped is not value:
                setattr(owner, name, wrapped)
                patched.append(qualified_name)
    return patched


def _members(owner: Any, module: str, prefix: str = "") -> Iterator[tuple[Any, str, Any]]:
    for name, value in vars(owner).items():
        if not issubclass(type(value), type):
            yield owner, prefix + name, value
        elif value.__module__ == module and value.__qualname__ == prefix + name:
            yield from _members(value, module, f"{prefix}{name}.")
