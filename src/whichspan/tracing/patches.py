"""Replaced attributes of other people's classes and modules, remembered so that they can be put back."""

from collections.abc import Callable
from typing import Any

import wrapt


class Patches:
    def __init__(self) -> None:
        self._applied: list[tuple[Any, str, Any, Any]] = []
        self._live = [True]

    def wrap(self, owner: Any, path: str, wrapper: Callable[..., Any]) -> None:
        """Put ``wrapper(wrapped, instance, args, kwargs)`` around ``owner.path``, which must exist."""
        parent, name, original = wrapt.resolve_path(owner, path)
        live = self._live
        self.replace(parent, name, wrapt.FunctionWrapper(original, wrapper, lambda: live[0]), original)

    def replace(self, parent: Any, name: str, replacement: Any, original: Any) -> None:
        setattr(parent, name, replacement)
        self._applied.append((parent, name, replacement, original))

    def undo(self) -> None:
        """A wrapper that someone has since wrapped, or kept a reference to, stays and does nothing."""
        self._live[0] = False
        self._live = [True]
        while self._applied:
            parent, name, replacement, original = self._applied.pop()
            if vars(parent).get(name) is replacement:
                setattr(parent, name, original)
