"""Finds the functions that a project marks or lists. Nothing else is imported for a trace or a case."""

import ast
import functools
import importlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from whichspan.definitions.patterns import is_glob, names_of_file, patterns_of
from whichspan.definitions.source import Function as Def
from whichspan.definitions.survey import Survey, definitions_in, installed_file, name_given
from whichspan.errors import InputError
from whichspan.policy import Policy
from whichspan.policy.table import suggest

_KINDS = ("tool", "step", "run")
_ADD_NODE = re.compile(r"""\.add_node\(\s*(?:["']([^"']+)["']\s*,\s*)?(?:\w+\.)*(\w+)\s*[,)]""")


@dataclass(frozen=True)
class Marked:
    """Where a tool, step or run is defined. ``kind`` is None if only importing the file can tell.

    The kind "block" is a plain function around one ``with whichspan.run(...)``, and "node" one that
    a graph is given by ``add_node``.
    """

    name: str
    kind: str | None
    file: Path
    module: str
    qualified_name: str

    @property
    def reference(self) -> str:
        return f"{self.module}:{self.qualified_name}"


class Project:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.folder = policy.folder
        self._survey = Survey(policy.folder)
        self._patterns = patterns_of(policy.instrument)

    def for_step(self, name: str, claimed: str | None, *, is_own_store: bool) -> Marked:
        """``claimed`` is the trace's word on the function. From elsewhere, it only picks among equals."""
        found = [each for each in self._marked if each.name == name] or list(self._nodes(name))
        exact = [each for each in found if claimed in self._spellings(each)]
        if not exact and claimed and is_own_store and (own := self._as_claimed(name, claimed)):
            return own
        found = exact or found or list(self._marked_by_call(name))
        if not found:
            raise InputError(
                f"{name} is not a tool, step or run that the project in {self.folder} decorates or lists "
                "under [instrument], and nothing else is replayed; run this from the project's folder"
            )
        return self._only(found, name)

    def for_case(self, reference: str | None, case_file: Path) -> Marked:
        """``reference`` is a name or ``module:function``; None asks for the project's run."""
        if reference is None:
            runs = self._runs()
            if not runs:
                raise InputError(
                    f"the project in {self.folder} marks no function as a run; decorate one with "
                    "@whichspan.run, or name a tool or step with the key 'run'"
                )
            return self._only(runs, "the run", case_file)
        module, _, function = reference.rpartition(":")
        if not module:
            found = [each for each in self._marked if reference in (each.name, each.qualified_name)]
            found = found or [*self._marked_by_call(reference), *self._nodes(reference)]
        else:
            meant = f"{module}.{function}"
            found = [each for each in self._marked if meant in self._spellings(each)]
            found = found or [each for each in self._nodes() if meant in self._spellings(each)]
            if not found and (own := self._as_claimed(function, f"{module}.{function}", b"whichspan")):
                return own
        if not found:
            known = [each.reference if module else each.name for each in self._marked]
            hint = f"; {suggest(reference, known)}" if known else ""
            raise InputError(f"{reference!r} is not a function that the project marks or lists{hint}")
        return self._only(found, reference, case_file)

    def marks(self, name: str) -> bool:
        return any(each.name == name for each in self._marked) or any(self._marked_by_call(name))

    def has_a_run(self) -> bool:
        return bool(self._runs())

    def has_block(self, name: str) -> bool:
        return any((each.kind, each.name) == ("block", name) for each in self._marked)

    def _runs(self) -> list[Marked]:
        by_kind = ([each for each in self._marked if each.kind == kind] for kind in ("run", "block"))
        return next(filter(None, by_kind), [])

    def load(self, marked: Marked) -> ModuleType:
        levels = marked.module.count(".") + (marked.file.name == "__init__.py")
        for folder in (self.folder, marked.file.parents[levels]):
            if str(folder) not in sys.path:
                sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
        top = marked.module.partition(".")[0]
        taken = getattr(sys.modules.get(top), "__file__", None) if top in sys.modules else None
        if taken and not Path(taken).resolve().is_relative_to(marked.file.parents[levels].resolve()):
            raise InputError(
                f"{marked.file} cannot be imported as {marked.module}: {taken} has that name; rename one"
            )
        return importlib.import_module(marked.module)

    def _only(self, found: list[Marked], what: str, near: Path | None = None) -> Marked:
        def rank(each: Marked) -> tuple[bool, int]:
            shared = sum(folder in near.absolute().parents for folder in each.file.parents) if near else 0
            is_test = bool(re.match(r"test_|conftest|.*_test$", each.file.stem))
            return not is_test, shared

        best = max(map(rank, found))
        # Overloads, and definitions in the branches of an if, are one function.
        choices = {(each.file, each.qualified_name): each for each in found if rank(each) == best}
        if len(choices) > 1:
            listed = ", ".join(each.reference for each in choices.values())
            advice = "name one with the key 'run'" if near else "give each its own name="
            raise InputError(f"{what} could be any of {listed}; {advice}")
        return next(iter(choices.values()))

    @functools.cached_property
    def _marked(self) -> list[Marked]:
        spelled_out = (installed_file(each.module) for each in self._patterns if not is_glob(each.module))
        listed = {file.resolve(): None for file in spelled_out if file}
        files = [*self._survey.files, *listed.keys() - {file.resolve() for file in self._survey.files}]
        return [each for file in files for each in self._marked_in(file)]

    def _marked_in(self, file: Path) -> Iterator[Marked]:
        module = self._module_name(file)
        known_as = [module, *names_of_file(file, self.folder)]
        patterns = [each for each in self._patterns if each.covers(known_as)]
        if patterns and not any(each.covers([module]) for each in patterns):
            module = next(name for name in known_as if patterns[0].covers([name]))
        source = _source(file)
        if not patterns and not re.search(rb"@[\w.]*(tool|step|run)|with [\w.]*run\(", source):
            return
        for definition in definitions_in(file):
            statement, name = definition.statement, definition.name
            kind: str | None = next((each.kind for each in patterns if definition.is_meant_by(each)), None)
            decorators = statement.decorator_list if isinstance(statement, Def) else []
            for decorator, dotted in zip(decorators, definition.decorators, strict=True):
                if mark := _mark(dotted, source):
                    kind, name = mark, name_given(decorator) or name
            if name == "__call__":
                name = definition.qualified_name.split(".")[-2]
            if not kind and isinstance(statement, Def) and (block := _block_in(statement, source)):
                kind, name = "block", block
            if kind:
                yield Marked(name, kind, file, module, definition.qualified_name)

    def _marked_by_call(self, name: str) -> Iterator[Marked]:
        """Without the @ sign, as in ``whichspan.tool(fx_rate)``."""
        call = re.compile(rf"([\w.]+)\(\s*{re.escape(name)}\s*[,)]")
        for file in self._survey.files if name.isidentifier() else ():
            source = _source(file)
            callers = call.findall(source.decode(errors="replace")) if b"whichspan" in source else []
            is_marked = any(_mark(caller, source) for caller in callers)
            if is_marked and any(each.name == name for each in definitions_in(file)):
                yield Marked(name, None, file, self._module_name(file), name)

    def _nodes(self, name: str | None = None) -> Iterator[Marked]:
        """Each is defined beside its graph, or in a module that the graph's file names."""
        for graph in self._survey.files:
            source = _source(graph).decode(errors="replace")
            for given, function in _ADD_NODE.findall(source):
                if name not in (None, given or function):
                    continue
                words = set(re.findall(r"\w+", source))
                named = (file for file in self._survey.files if file.stem in words)
                for file in (graph, *named):
                    if any(each.qualified_name == function for each in definitions_in(file)):
                        yield Marked(given or function, "node", file, self._module_name(file), function)
                        break

    def _as_claimed(self, name: str, claimed: str, mentioning: bytes = b"") -> Marked | None:
        """For a mark that reading the source does not show, and for an installed package."""
        parts = claimed.split(".")
        for split in range(len(parts) - 1, 0, -1):
            module, function = ".".join(parts[:split]), ".".join(parts[split:])
            files = [file for file in self._survey.files if module in names_of_file(file, self.folder)]
            if not files and all(map(str.isidentifier, parts[:split])):
                files = list(filter(None, [installed_file(module)]))
            for file in files:
                is_there = any(each.qualified_name == function for each in definitions_in(file))
                if is_there and mentioning in _source(file):
                    return Marked(name, None, file, module, function)
        return None

    def _spellings(self, marked: Marked) -> list[str]:
        modules = [marked.module, *names_of_file(marked.file, self.folder)]
        return [f"{module}.{marked.qualified_name}" for module in modules]

    def _module_name(self, file: Path) -> str:
        """From the outermost package. A folder without ``__init__.py`` is one if relative imports say so."""
        parts = [] if file.stem == "__init__" else [file.stem]
        folder = file.parent
        if folder != self.folder and re.search(
            rb"^\s*from (\.|%s[. ])" % re.escape(folder.name.encode()), _source(file), re.M
        ):
            parts, folder = [folder.name, *parts], folder.parent
        while (folder / "__init__.py").is_file():
            parts, folder = [folder.name, *parts], folder.parent
        return ".".join(parts)


def _mark(decorator: str, source: bytes) -> str | None:
    """Other libraries have a ``step`` or a ``run`` too, whereas any agent framework's tool counts."""
    owner, _, word = decorator.rpartition(".")
    if word in _KINDS and re.search(rb"import whichspan|from whichspan import", source):
        aliases = re.findall(rb"import whichspan as (\w+)", source)
        if owner in ("", "whichspan") or owner.encode() in aliases:
            return word
    return "tool" if re.fullmatch(r"(\w+_)?tool(_plain)?", word) else None


def _block_in(function: Def, source: bytes) -> str | None:
    """The name of the run, if the function makes exactly one. A block in a loop is many runs."""
    blocks = (each for each in function.body if isinstance(each, ast.With | ast.AsyncWith))
    calls = [item.context_expr for each in blocks for item in each.items]
    runs = [
        each
        for each in calls
        if isinstance(each, ast.Call) and _mark(ast.unparse(each.func), source) == "run"
    ]
    return name_given(runs[0]) or "run" if len(runs) == 1 else None


def _source(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""
