"""Which functions an ``[instrument]`` pattern means."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple

from whichspan.policy.schema import Instrument, name_matches
from whichspan.values.objects import is_library_file

Kind = Literal["run", "step", "tool"]


def is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


class Pattern(NamedTuple):
    text: str
    kind: Kind
    module: str
    function: str

    def covers(self, module_names: Iterable[str], file: str | None = None) -> bool:
        """A pattern that does not spell out its top-level package never reaches into libraries."""
        is_vague = is_glob(self.module.partition(".")[0])
        return name_matches(self.module, module_names) and not (is_vague and file and is_library_file(file))

    def selects(self, qualified_name: str) -> bool:
        """A wildcard stays on its own level, and passes over names that start with an underscore."""
        globs, parts = self.function.split("."), qualified_name.split(".")
        return len(globs) == len(parts) and all(
            fnmatchcase(part, glob) and (glob.startswith("_") or not part.startswith("_"))
            for glob, part in zip(globs, parts, strict=True)
        )


def patterns_of(settings: Instrument) -> list[Pattern]:
    """In order of precedence: a function named outright, and then wildcards."""
    listed: dict[Kind, tuple[str, ...]] = {
        "run": settings.runs,
        "step": settings.steps,
        "tool": settings.tools,
    }
    patterns = [Pattern(text, kind, *text.split(":")) for kind in listed for text in listed[kind]]
    return sorted(patterns, key=lambda pattern: is_glob(pattern.function))


def names_of_file(file: Path, project: Path) -> list[str]:
    """What a source file may be called: its stem, and its dotted path from any folder of the project."""
    parts = (
        (file.relative_to(project) if file.is_relative_to(project) else Path(file.name)).with_suffix("").parts
    )
    parts = parts[:-1] if parts[-1] == "__init__" else parts
    return [".".join(parts[start:]) for start in range(len(parts))]
