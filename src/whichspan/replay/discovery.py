"""Tells the project's cases from its other YAML, and finds the project that a case belongs to."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from whichspan.definitions.survey import Survey
from whichspan.errors import InputError
from whichspan.policy import load_policy
from whichspan.policy.load import FILE_NAME
from whichspan.policy.table import nearest
from whichspan.replay.cases import Case, file_name, read_cases
from whichspan.replay.project import Project
from whichspan.replay.recognise import FOLDER, SUFFIXES, likeness


class Projects:
    """Each is read once, however many cases it has."""

    def __init__(self, policy_file: Path | None = None) -> None:
        self._named = policy_file
        self._by_file: dict[Path | None, Project] = {}

    def of(self, case_file: Path) -> Project:
        above = (folder / FILE_NAME for folder in case_file.absolute().parents)
        is_named = self._named or os.environ.get("WHICHSPAN_POLICY")
        file = self._named if is_named else next(filter(os.path.isfile, above), None)
        if file not in self._by_file:
            self._by_file[file] = Project(load_policy(file))
        return self._by_file[file]

    def is_case(self, file: Path) -> bool:
        """Other tools use the keys ``case`` and ``assert`` too, so those count only in our projects."""
        found = likeness(file)
        if found in ("marked", None):
            return found == "marked"
        # In the folder of cases, one with a misspelt key must be reported and not passed over.
        if found == "partly" and not self.is_in_the_folder(file):
            return False
        project = self.of(file)
        return project.policy.file is not None or project.has_a_run()

    def is_in_the_folder(self, file: Path) -> bool:
        return file.parent.name == FOLDER and file.resolve().parents[1] == self.of(file).folder.resolve()


def find_cases(wanted: Sequence[str], projects: Projects) -> tuple[list[Case], list[InputError]]:
    """The cases and the broken files, among ``wanted`` (files, folders, names) or in the whole project."""
    paths = [Path(each) for each in wanted if os.path.exists(each)]
    names = [each for each in wanted if not os.path.exists(each)]
    top = Path(os.path.relpath(projects.of(Path.cwd() / "case").folder))
    cases, broken = _read(paths or ([] if names else [top]), projects)
    if names:
        everywhere, _ = _read([top], projects)
        for name in names:
            if not (named := [case for case in everywhere if case.name == name]):
                spelling = nearest(name, [case.name for case in everywhere])
                hint = "; a version goes after --version" if re.fullmatch(r"v?[\d.]+", name) else ""
                raise InputError(
                    f"there is no file, folder or case {name!r}"
                    + (f"; did you mean {spelling!r}?" if spelling else hint)
                )
            cases += [case for case in named if case not in cases]
    return cases, broken + list(_namesakes(cases, projects))


def _read(paths: list[Path], projects: Projects) -> tuple[list[Case], list[InputError]]:
    cases, broken = [], []
    files = (file for path in paths for file in (_beneath(path, projects) if path.is_dir() else [path]))
    for file in {file.resolve(): file for file in files}.values():
        try:
            cases += read_cases(file)
        except InputError as error:
            broken.append(error)
    return cases, broken


def _beneath(top: Path, projects: Projects) -> Iterator[Path]:
    for file in sorted(Survey(top, SUFFIXES).files):
        if not file.name.startswith(".") and (projects.is_in_the_folder(file) or projects.is_case(file)):
            yield file


def _namesakes(cases: list[Case], projects: Projects) -> Iterator[InputError]:
    """They would share a snapshot."""
    seen: dict[object, Case] = {}
    for case in cases:
        key = (projects.of(case.file).folder, case.keys.run, file_name(case.name).casefold())
        if (first := seen.setdefault(key, case)) is not case:
            yield InputError(
                f"{case.file}: case: {case.name!r} is taken by {first.name!r} in {first.file}; rename one"
            )
