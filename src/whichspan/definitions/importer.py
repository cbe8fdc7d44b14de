"""The import hook. Patching a module after its import would miss ``from x import y`` and tables of tools."""

import ast
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import wrapt

from whichspan.definitions.late import patch_loaded
from whichspan.definitions.patterns import Pattern, is_glob, names_of_file, patterns_of
from whichspan.definitions.source import add_wrappers, make_script
from whichspan.guard import warn_once
from whichspan.policy import Policy
from whichspan.tracing.patches import Patches


class Importer:
    def __init__(self, policy: Policy) -> None:
        self.patterns = patterns_of(policy.instrument)
        self.matched: set[Pattern] = set()
        self._project = policy.folder
        self._patches = Patches()

    def install(self) -> None:
        if not self.patterns:
            return
        sys.meta_path.insert(0, self)
        sys.path_hooks.insert(0, self._claim_script)
        self._patches.wrap(importlib.util, "spec_from_file_location", self._claim_file)
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__file__", None) if name == "__main__" or self._covering([name]) else None
            if file and name != "__mp_main__":
                self._patch(module, self._script_names(file) if name == "__main__" else [name], file)

    def uninstall(self) -> None:
        self._patches.undo()
        if self in sys.meta_path:
            sys.meta_path.remove(self)
            sys.path_hooks.remove(self._claim_script)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        names = [name, name.removesuffix(".__main__")]
        if not self._covering(names):
            return None
        spec = self._found_by_others(name, path, target)
        patterns = spec and spec.origin and self._covering(names, spec.origin)
        if not spec or not patterns or isinstance(spec.loader, _Loader):
            return spec
        if type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.loader.path, self, patterns)
            return spec
        # Compiled, zipped, or rewritten by someone else.
        wrapt.register_post_import_hook(lambda module: self._patch(module, [name], spec.origin), name)
        return self._found_by_others(name, path, target)

    def note_matches(self, patterns: list[Pattern], matched: set[Pattern], name: str) -> None:
        self.matched |= matched
        for pattern in patterns:
            if pattern not in self.matched and pattern.module == name and not is_glob(name):
                warn_once(unmatched_pattern(pattern))

    def _found_by_others(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None
    ) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        return next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)

    def _covering(self, names: list[str], file: str | None = None) -> list[Pattern]:
        is_ours = names[0].partition(".")[0] == "whichspan"
        return [] if is_ours else [pattern for pattern in self.patterns if pattern.covers(names, file)]

    def _script_names(self, file: str) -> list[str]:
        return ["__main__", *names_of_file(Path(file).absolute(), self._project)]

    def _patch(self, module: ModuleType, names: list[str], file: str | None) -> None:
        if patterns := self._covering(names, file):
            patch_loaded(module, patterns, self.matched)

    def _claim_file(self, make_spec: Callable[..., Any], _instance: None, args: Any, kwargs: Any) -> Any:
        """Servers and plug-in systems load a file by its path, under a name of their own choosing."""
        spec = make_spec(*args, **kwargs)
        if spec and type(spec.loader) is SourceFileLoader:
            file = os.fspath(spec.loader.path)
            if patterns := self._covering(
                [spec.name, *names_of_file(Path(file).absolute(), self._project)], file
            ):
                spec.loader = _Loader(spec.name, file, self, patterns)
        return spec

    def _claim_script(self, path: str) -> "_Script":
        """Python offers the path hooks the script that it is about to run, in case it is a zip file."""
        patterns = (
            path.endswith(".py") and os.path.isfile(path) and self._covering(self._script_names(path), path)
        )
        if not patterns:
            raise ImportError
        return _Script(_Loader("__main__", path, self, patterns, is_script=True))


def unmatched_pattern(pattern: Pattern) -> str:
    return f"[instrument] {pattern.kind}s: {pattern.text!r} matches no function"


def unwrapped_pattern(pattern: Pattern) -> str:
    return (
        f"[instrument] {pattern.kind}s: {pattern.text!r} was run by exec(), not imported, so it was "
        "neither traced nor checked; import it by name, or decorate it"
    )


class _Script:
    def __init__(self, loader: "_Loader") -> None:
        self._loader = loader

    def find_spec(self, name: str, _target: ModuleType | None = None) -> ModuleSpec | None:
        path = self._loader.path
        if name != "__main__":
            return None
        is_main = os.path.abspath(sys.argv[0]) == os.path.abspath(path)  # runpy tidies up after itself
        if is_main and sys.path[0] == path:  # as for a zip file, where a script would have its folder
            sys.path[:1] = [] if sys.flags.safe_path else [os.path.dirname(os.path.realpath(path))]
        return ModuleSpec(name, self._loader, origin=path)


class _Loader(SourceFileLoader):
    def __init__(
        self, name: str, path: str, importer: Importer, patterns: list[Pattern], *, is_script: bool = False
    ) -> None:
        super().__init__(name, path)
        self._importer = importer
        self._patterns = patterns
        self._is_script = is_script

    def get_code(self, fullname: str) -> CodeType:
        """Always from source, and never cached: the bytecode on disk stays the app's own."""
        tree = ast.parse(self.get_data(self.path), self.path)
        self._importer.note_matches(self._patterns, add_wrappers(tree, self._patterns), fullname)
        if self._is_script:
            make_script(tree)
        return compile(tree, self.path, "exec", dont_inherit=True)
