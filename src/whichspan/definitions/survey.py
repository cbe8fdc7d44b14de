"""Reads the project's source, without importing it, to tell what a policy refers to."""

import ast
import functools
import gc
import importlib.util
import os
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from types import FunctionType

from whichspan.definitions.patterns import Pattern, is_glob, names_of_file
from whichspan.definitions.source import Definition, Function, definitions

MAX_FILES = 20_000
_NOT_SOURCE = {"node_modules", "site-packages", "__pycache__", "build", "dist"}


class Survey:
    def __init__(self, project: Path, suffixes: tuple[str, ...] = (".py",)) -> None:
        self._suffixes = suffixes
        self._project = project

    def listed_by(self, pattern: Pattern) -> list[Definition]:
        files = sorted(self._covered(pattern))
        return [found for file in files for found in definitions_in(file) if found.is_meant_by(pattern)]

    def has_run(self, pattern: Pattern) -> bool:
        """Whether this process holds such a function, as it does after an ``exec`` of its file."""
        files = self._covered(pattern)
        codes = (each.__code__ for each in gc.get_objects() if type(each) is FunctionType)
        named = {code.co_filename for code in codes if pattern.selects(code.co_qualname)}
        return pattern.module != "__main__" and any(Path(name).absolute() in files for name in named)

    def _covered(self, pattern: Pattern) -> set[Path]:
        files = {file for file in self.files if pattern.covers(self._names(file))}
        if not is_glob(pattern.module) and (installed := installed_file(pattern.module)):
            files.add(installed)
        return files

    def decorated(self) -> Iterator[tuple[str, Definition]]:
        """Functions that whichspan or a framework marks as tools, steps or runs, with the name they get."""
        for file in self.files:
            for definition in definitions_in(file):
                marks = [name.rpartition(".")[2] for name in definition.decorators]
                if any(mark in ("step", "run") or "tool" in mark for mark in marks):
                    assert isinstance(definition.statement, Function)
                    given = filter(None, map(name_given, definition.statement.decorator_list))
                    yield next(given, definition.name), definition

    def blocks(self) -> Iterator[str]:
        """The names of ``with run("...")`` blocks."""
        for file in self.files:
            for node in ast.walk(_parse(file)):
                call = node.context_expr if isinstance(node, ast.withitem) else None
                if isinstance(call, ast.Call) and ast.unparse(call.func).rpartition(".")[2] == "run":
                    yield name_given(call) or "run"

    def _names(self, file: Path) -> list[str]:
        names = names_of_file(file, self._project)
        return ["__main__", *names, *(name.removesuffix(".__main__") for name in names)]

    @functools.cached_property
    def files(self) -> list[Path]:
        files: list[Path] = []
        for visited, (folder, below, names) in enumerate(os.walk(self._project)):
            below[:] = [name for name in below if not name.startswith(".") and name not in _NOT_SOURCE]
            if "pyvenv.cfg" in names:
                below.clear()
            files += [Path(folder, name) for name in names if name.endswith(self._suffixes)]
            if len(files) + visited > MAX_FILES:
                break
        return files


def parameters_of(definition: Definition) -> set[str] | None:
    """None if it could take any name."""
    if not isinstance(definition.statement, Function) or (args := definition.statement.args).kwarg:
        return None
    return {each.arg for each in (*args.posonlyargs, *args.args, *args.kwonlyargs, args.vararg) if each}


def name_given(decorator: ast.expr) -> str | None:
    if not isinstance(decorator, ast.Call):
        return None
    named = [each.value for each in decorator.keywords if each.arg in ("name", "name_override")]
    texts = (each.value for each in named + decorator.args[:1] if isinstance(each, ast.Constant))
    return next((text for text in texts if isinstance(text, str)), None)


def installed_file(module: str) -> Path | None:
    top, *rest = module.split(".")
    spec = None if top == "__main__" else importlib.util.find_spec(top)
    for part in rest:
        folders = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(folders)) if folders else None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def definitions_in(file: Path) -> list[Definition]:
    return list(definitions(_parse(file)))


def _parse(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return ast.Module([], [])
