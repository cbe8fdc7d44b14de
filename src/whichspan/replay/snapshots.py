"""The last known good: ``snapshots/WORKFLOW/VERSION/CASE.yaml`` in the project's folder."""

import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import field

from whichspan.errors import InputError
from whichspan.policy.table import Table, read_table
from whichspan.replay.cases import check_format, file_name
from whichspan.replay.yaml_files import read_yaml, settled, to_yaml
from whichspan.values import markers
from whichspan.values.snapshot import decode, encode

FORMAT = 1
FOLDER = "snapshots"


class Snapshot(Table, frozen=True, kw_only=True):
    whichspan_snapshot: int = FORMAT
    version: str = ""
    accepted: str = ""
    answers: list[Any]  # one for each turn
    steps: dict[str, list[Any]] = field(default_factory=dict)  # the results of those that must match exactly


def without_pseudonyms(value: Any) -> Any:
    """They differ with the hash key, and a snapshot has to read the same on every machine."""
    text = markers.PSEUDONYM.sub(
        lambda found: markers.mask(found[0][1:].partition("#")[0]), encode(value).decode()
    )
    return decode(text)


def check_version(version: str) -> None:
    if not re.fullmatch(r"\w[\w.+-]{0,79}", version, re.ASCII) or ".." in version or version.endswith("."):
        raise InputError(f"{version!r} cannot name a version; use letters, digits, dots and dashes, like v13")


class Snapshots:
    def __init__(self, project_folder: Path) -> None:
        self._folder = project_folder / FOLDER

    def last_good(self, workflow: str, case: str, version: str | None = None) -> Snapshot | None:
        """That of the given version, or else the one accepted last."""
        if version:
            check_version(version)
        versions = [version] if version else self._versions(workflow)
        found = [_read(file) for each in versions if (file := self._file(workflow, each, case)).is_file()]
        return max(found, key=lambda snapshot: snapshot.accepted, default=None)

    def next_version(self, workflows: list[str]) -> str:
        taken = [re.fullmatch(r"v(\d+)", name) for workflow in workflows for name in self._versions(workflow)]
        return f"v{max((int(found[1]) for found in taken if found), default=0) + 1}"

    def keep(self, workflow: str, version: str, case: str, snapshot: Snapshot) -> Path:
        check_version(version)
        file = self._file(workflow, version, case)
        if file.is_file():
            _read(file)  # what a later release wrote is not ours to replace
        stamp = {"whichspan_snapshot": FORMAT, "version": version, "accepted": datetime.now(UTC).isoformat()}
        steps = {"steps": snapshot.steps} if snapshot.steps else {}
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(f".{file.name}.{os.getpid()}")
        draft.write_text(to_yaml(stamp | {"answers": snapshot.answers} | steps), "utf-8", newline="\n")
        draft.replace(file)
        return file

    def _versions(self, workflow: str) -> list[str]:
        return sorted(
            each.name for each in (self._folder / (file_name(workflow) or "run")).glob("*") if each.is_dir()
        )

    def _file(self, workflow: str, version: str, case: str) -> Path:
        file = self._folder / (file_name(workflow) or "run") / version / f"{file_name(case)}.yaml"
        if not file.resolve().is_relative_to(self._folder.resolve()):
            raise InputError(f"{file}: leads out of {self._folder} through a link")
        return file


def _read(file: Path) -> Snapshot:
    documents = read_yaml(file)
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise InputError(f"{file}: is not a snapshot; restore it, or delete it and accept the case again")
    check_format(documents[0].get("whichspan_snapshot"), FORMAT, f"{file}: whichspan_snapshot")
    return read_table(settled(documents[0]), Snapshot, str(file))
