"""Finds the listed functions in a module's syntax tree, and adds their wrappers to it."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from whichspan.definitions.patterns import Pattern

Function = ast.FunctionDef | ast.AsyncFunctionDef

_ACCESSORS = {"property", "cached_property", "setter", "deleter", "overload"}
_CACHES = {"cache", "lru_cache"}


class Definition(NamedTuple):
    qualified_name: str
    statement: ast.stmt  # a def or, at the top level, an assignment or import
    block: list[ast.stmt]

    @property
    def name(self) -> str:
        return self.qualified_name.rpartition(".")[2]

    @property
    def decorators(self) -> list[str]:
        """Dotted names, without any arguments."""
        listed = self.statement.decorator_list if isinstance(self.statement, Function) else []
        return [ast.unparse(each.func if isinstance(each, ast.Call) else each) for each in listed]

    def is_meant_by(self, pattern: Pattern) -> bool:
        if pattern.function == self.qualified_name:
            return True
        is_accessor = any(name.rpartition(".")[2] in _ACCESSORS for name in self.decorators)
        return (
            isinstance(self.statement, Function) and pattern.selects(self.qualified_name) and not is_accessor
        )


def definitions(node: ast.AST, prefix: str = "") -> Iterator[Definition]:
    """Every function, however deep in classes and branches, and every name bound at the top level."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        block = getattr(node, field, ())
        for statement in list(block):
            if isinstance(statement, Function):
                yield Definition(prefix + statement.name, statement, block)  # type: ignore[arg-type]
            elif not prefix:
                yield from (Definition(name, statement, block) for name in _names_bound_by(statement))  # type: ignore[arg-type]
            is_scope = isinstance(statement, Function | ast.ClassDef)
            yield from definitions(statement, f"{prefix}{statement.name}." if is_scope else prefix)


def _names_bound_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.ImportFrom):
        return [alias.asname or alias.name for alias in statement.names]
    if isinstance(statement, ast.Assign):
        return [target.id for target in statement.targets if isinstance(target, ast.Name)]
    if isinstance(statement, ast.AnnAssign) and statement.value and isinstance(statement.target, ast.Name):
        return [statement.target.id]
    return []


def add_wrappers(tree: ast.Module, patterns: list[Pattern]) -> set[Pattern]:
    """Returns the patterns that matched. The wrapper goes innermost, so registering decorators get it too."""
    matched = set()
    for definition in list(definitions(tree)):
        meant_by = [pattern for pattern in patterns if definition.is_meant_by(pattern)]
        if not meant_by:
            continue
        matched.update(meant_by)
        statement, name = definition.statement, definition.name
        module = "__import__('whichspan.definitions.wrapping', fromlist=['listed'])"
        wrapper = f"{module}.listed({meant_by[0].kind!r}, {None if name == '__call__' else name!r})"
        if isinstance(statement, Function):
            # Around a cache, though, or the answers that come from it would be in no run but the first.
            decorators = definition.decorators
            while decorators and decorators[-1].removeprefix("functools.") in _CACHES:
                decorators.pop()
            statement.decorator_list.insert(len(decorators), _placed(wrapper, statement).value)  # type: ignore[attr-defined]
        else:
            after = definition.block.index(statement) + 1
            definition.block.insert(after, _placed(f"{name} = {wrapper}({name})", statement))
    return matched


def make_script(tree: ast.Module) -> None:
    """A script run through a loader gets a spec, and ``multiprocessing`` would take it for a module."""
    for index, statement in enumerate(tree.body):
        is_docstring = index == 0 and ast.get_docstring(tree) is not None
        if not (is_docstring or (isinstance(statement, ast.ImportFrom) and statement.module == "__future__")):
            tree.body.insert(index, _placed("__spec__ = __package__ = None", statement))
            return


def _placed(source: str, at: ast.stmt) -> ast.stmt:
    """New code takes the line of what it belongs to, so tracebacks and ``inspect`` are not disturbed."""
    statement = ast.parse(source).body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, at)
    return statement
