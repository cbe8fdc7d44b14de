"""Loads each library's adapter when, and only if, the app imports that library.

An adapter is an entry point in the group ``whichspan.adapters``. The entry point is named for the module to
wait for, and points at a function that takes that module and a ``Patches``.
"""

import functools
import os
from collections.abc import Iterable
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType

import wrapt

from whichspan.errors import PolicyError
from whichspan.guard import warn_once
from whichspan.policy.table import suggest
from whichspan.tracing.patches import Patches

GROUP = "whichspan.adapters"


def adapter_name(entry: EntryPoint) -> str:
    return entry.module.rpartition(".")[2]


@functools.cache
def available() -> list[EntryPoint]:
    return list(entry_points(group=GROUP))


class Adapters:
    def __init__(self, disabled: Iterable[str]) -> None:
        from_environment = os.environ.get("WHICHSPAN_DISABLED_ADAPTERS", "").replace(",", " ").split()
        self.disabled = {*disabled, *from_environment}
        self.faults: dict[str, str] = {}  # by adapter: why its library is not traced
        self._patches: list[Patches] | None = []
        known = {adapter_name(entry) for entry in available()}
        for name in sorted(self.disabled - known):
            raise PolicyError(f"there is no adapter {name!r} to disable; {suggest(name, known)}")

    def install(self) -> None:
        for entry in available():
            if adapter_name(entry) not in self.disabled:
                wrapt.register_post_import_hook(functools.partial(self._on_import, entry), entry.name)

    def uninstall(self) -> None:
        applied, self._patches = self._patches or [], None
        for patches in reversed(applied):
            patches.undo()

    def apply(self, entry: EntryPoint, module: ModuleType) -> None:
        if self._patches is None:  # a post-import hook cannot be withdrawn
            return
        name, patches = adapter_name(entry), Patches()
        try:
            entry.load()(module, patches)
            self._patches.append(patches)
        except Exception as error:  # it runs inside the app's import statement
            patches.undo()
            self.faults[name] = (
                f"the {name} adapter does not fit this version of {entry.name} "
                f"({type(error).__name__}: {error}), so its calls are not traced "
                "and its contracts are not being enforced"
            )

    def _on_import(self, entry: EntryPoint, module: ModuleType) -> None:
        self.apply(entry, module)
        if fault := self.faults.get(adapter_name(entry)):
            warn_once(fault)
