"""Collects golden cases as tests, and offers the ``whichspan_runs`` fixture.

Every pytest run loads this module, so it imports the rest of whichspan only when there is work for it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from whichspan.replay.pytest_runs import Runs

DRIFT_SECTION = "whichspan drift"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("whichspan", "whichspan golden cases")
    group.addoption(
        "--golden-against", metavar="VERSION", help="compare with this version's snapshots, not the latest"
    )
    group.addoption(
        "--golden-strict", action="store_true", help="fail on lost content, a new hedge or format drift"
    )
    group.addoption(
        "--golden-live-models", action="store_true", help="let models answer, which uses the network"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Wrap what ``[instrument]`` lists as it is imported, or a table of tools would escape a dry run."""
    starts = [Path(each.partition("::")[0]) for each in early_config.known_args_namespace.file_or_dir or ()]
    places = (start.absolute() for start in (Path(), *starts))
    nearest = (_nearest_policy(place) for place in places)
    for file in dict.fromkeys(
        [os.environ["WHICHSPAN_POLICY"]] if os.environ.get("WHICHSPAN_POLICY") else nearest
    ):
        if os.path.isfile(file) and os.access(file, os.R_OK) and b"instrument" in Path(file).read_bytes():
            from whichspan.replay.pytest_cases import wrap_listed_functions

            wrap_listed_functions(early_config, Path(file))


def _nearest_policy(place: Path) -> str:
    files = (os.path.join(folder, "whichspan.toml") for folder in (place, *place.parents))
    return next((file for file in files if os.path.isfile(file)), "")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "golden: a whichspan golden case")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix not in (".yaml", ".yml"):
        return None
    from whichspan.replay.recognise import likeness

    if likeness(file_path) is None:
        return None
    from whichspan.replay.pytest_cases import collect

    return collect(file_path, parent)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """A case that passes shows no output, and its drift must still be seen."""
    passed = terminalreporter.stats.get("passed", ())
    drifted = [
        (each.nodeid, text) for each in passed for title, text in each.sections if DRIFT_SECTION in title
    ]
    if drifted:
        terminalreporter.section("golden cases that passed, and need a look", yellow=True)
        for test, text in drifted:
            terminalreporter.line(f"{test}\n{text}")
        terminalreporter.line("If that is as it should be: whichspan golden accept")


@pytest.fixture
def whichspan_runs() -> Iterator[Runs]:
    """The runs that the test has made so far, as their traces show them. None of them is exported."""
    from whichspan.replay.pytest_runs import recording_runs

    with recording_runs() as runs:
        yield runs
