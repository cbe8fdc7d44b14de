"""Golden cases as pytest's files and items."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from whichspan.errors import InputError
from whichspan.policy import load_policy
from whichspan.replay.pytest_plugin import DRIFT_SECTION

if TYPE_CHECKING:
    from whichspan.replay.cases import Case
    from whichspan.replay.discovery import Projects

_PROJECTS: "pytest.StashKey[Projects]" = pytest.StashKey()


def wrap_listed_functions(config: pytest.Config, policy_file: Path) -> None:
    from whichspan.definitions.importer import Importer

    with contextlib.suppress(InputError):  # whatever goes on to use the policy will say what is wrong with it
        importer = Importer(load_policy(policy_file))
        importer.install()
        config.add_cleanup(importer.uninstall)


def collect(file: Path, parent: pytest.Collector) -> pytest.Collector | None:
    from whichspan.replay.discovery import Projects

    projects = parent.config.stash.setdefault(_PROJECTS, Projects())
    with contextlib.suppress(InputError):  # a broken policy, which the case will report
        if not projects.is_case(file):
            return None
    return CaseFile.from_parent(parent, path=file)


class CaseFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        from whichspan.replay.cases import read_cases

        try:
            cases = read_cases(Path(os.path.relpath(self.path)))
        except InputError as error:
            raise self.CollectError(str(error)) from None
        for case in cases:
            yield CaseItem.from_parent(self, name=case.name, case=case)


class CaseItem(pytest.Item):
    def __init__(self, *, case: "Case", **options: Any) -> None:
        super().__init__(**options)
        self.case = case
        self.add_marker("golden")

    def runtest(self) -> None:
        from whichspan.replay.golden import compare, run_case
        from whichspan.replay.report import drift_lines, failure_lines

        option = self.config.getoption
        try:
            project = self.config.stash[_PROJECTS].of(self.path)
            result = run_case(project, self.case, live_models=option("--golden-live-models"))
            compare(project, result, option("--golden-against"), strict=option("--golden-strict"))
        except InputError as error:
            problem = _printable((line, "") for line in str(error).split("\n"))
        else:
            if result.passed:
                self.add_report_section("call", DRIFT_SECTION, _printable(drift_lines(result)))
                return
            problem = _printable([*failure_lines(result), *drift_lines(result)])
        pytest.fail(problem, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"case {self.name}"


def _printable(lines: Iterable[tuple[str, str]]) -> str:
    return "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text) for text, _ in lines)
