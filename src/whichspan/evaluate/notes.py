"""Notes and tags: the user's own work, kept as JSON Lines in a file that is fit for git."""

import contextlib
import fcntl
import os
import shutil
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from whichspan.errors import InputError
from whichspan.policy import Policy
from whichspan.policy.table import read_table, suggest
from whichspan.runs.model import Run
from whichspan.store.store import Store
from whichspan.values.snapshot import decode, encode

FORMAT = 1

Giver = Literal["person", "rule", "model"]


class Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """With neither tag nor note, it says that the run was read and nothing was found."""

    format: int  # on every line, so that two branches' lines can be merged in any order
    trace_id: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{32}$")]
    by: Giver
    tag: str | None = None
    note: str | None = None
    step: str | None = None
    source: str | None = None  # which judge, classifier or script


def entry(trace_id: str, by: Giver, **fields: str | None) -> Entry:
    if (tag := fields.get("tag")) is not None and (not tag or not tag.isprintable() or " " in tag):
        raise InputError(f"{tag!r} cannot be a tag; write one word, like bad_params")
    return Entry(format=FORMAT, trace_id=trace_id, by=by, **fields)


class Notebook:
    def __init__(self, file: Path, store_dir: Path) -> None:
        self.file = file
        self._store_dir = store_dir
        self._load(self._read())

    @classmethod
    def of(cls, policy: Policy) -> "Notebook":
        return cls(policy.folder / policy.evaluate.notes, policy.store_dir)

    def about(self, trace_id: str) -> list[Entry]:
        return self._by_run.get(trace_id, [])

    def reviewed(self, but: Container[str] = ()) -> dict[str, set[str]]:
        """The runs that a person has read, each with the tags that they gave it."""
        given: dict[str, set[str]] = {}
        for each in self.entries:
            if each.by == "person" and each.trace_id not in but:
                given.setdefault(each.trace_id, set()).update([each.tag] if each.tag else [])
        return given

    def tags_of(self, trace_id: str, ruled_afresh: Container[str]) -> dict[str, str | None]:
        """Each with its step. A model's guess gives way to a person, and a rule's to today's rule."""
        entries = self.about(trace_id)
        was_read = any(each.by == "person" for each in entries)
        trusted = (each for each in entries if each.tag and not (was_read and each.by == "model"))
        return {
            each.tag or "": each.step
            for each in trusted
            if not (each.source == each.tag and each.tag in ruled_afresh)
        }

    def add(self, entries: Iterable[Entry], replacing: tuple[Giver, str, set[str]] | None = None) -> None:
        """``replacing`` is a giver, a source and runs: that source's earlier entries on those runs go."""
        with self._editing() as kept:
            if replacing:
                by, source, runs = replacing
                kept[:] = [
                    each
                    for each in kept
                    if (each.by, each.source) != (by, source) or each.trace_id not in runs
                ]
            kept += entries

    def remove(self, trace_id: str, tags: Iterable[str]) -> int:
        """With no tags given, all that is said of the run. A person's run stays marked as read."""
        tags = set(tags)
        with self._editing() as kept:
            going = [each for each in kept if each.trace_id == trace_id and (not tags or each.tag in tags)]
            kept[:] = [each for each in kept if each not in going]
            if tags and any(each.by == "person" for each in going):
                kept.append(entry(trace_id, "person"))
        return len(going)

    def forget_review(self, trace_id: str) -> None:
        with self._editing() as kept:
            kept[:] = [each for each in kept if (each.trace_id, each.by) != (trace_id, "person")]

    def rename(self, old: Iterable[str], new: str) -> int:
        old = set(old)
        entry("", "person", tag=new)
        with self._editing() as kept:
            count = sum(each.tag in old for each in kept)
            kept[:] = [_renamed(each, new) if each.tag in old else each for each in kept]
        return count

    @contextlib.contextmanager
    def _editing(self) -> Iterator[list[Entry]]:
        """Others may be tagging too, so the file is read afresh under a lock, and replaced in one step."""
        file = self.file.resolve()
        folder = os.open(file.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            entries = self._read()
            before = {each.trace_id for each in entries}
            yield entries
            self._load(entries)
            if self._by_run or file.exists():
                _replace(file, b"".join(encode(each) + b"\n" for each in self.entries))
        finally:
            os.close(folder)
        with Store(self._store_dir) as store:
            if store.exists():
                store.pin(self._by_run.keys() - store.pinned())
                if released := before - self._by_run.keys():
                    store.unpin(released)

    def _load(self, entries: list[Entry]) -> None:
        self.entries = list(dict.fromkeys(entries))
        self._by_run: dict[str, list[Entry]] = defaultdict(list)
        for each in self.entries:
            self._by_run[each.trace_id].append(each)

    def _read(self) -> list[Entry]:
        try:
            lines = self.file.read_text("utf-8-sig").split("\n")
        except FileNotFoundError:
            return []
        except UnicodeDecodeError:
            raise InputError(f"{self.file}: is not UTF-8 text; save it as UTF-8") from None
        return [
            _parse(line, f"{self.file}, line {number}")
            for number, line in enumerate(lines, 1)
            if line.strip()
        ]


def _renamed(old: Entry, tag: str) -> Entry:
    """A source that is named for its tag follows it, so that its next run still replaces these entries."""
    *kind, name = (old.source or "").split(" ")
    return replace(old, tag=tag, source=" ".join([*kind, tag]) if name == old.tag else old.source)


def step_of(run: Run, name: str | None) -> str | None:
    if name and not run.named(name):
        raise InputError(f"this run has no step {name!r}; {suggest(name, {step.name for step in run.steps})}")
    return name or None


def _parse(line: str, place: str) -> Entry:
    if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        raise InputError(f"{place}: a merge is unfinished; keep both sides' lines, and delete the markers")
    try:
        written = decode(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: {error}; each line should be one JSON object") from None
    if isinstance(written, dict) and isinstance(written.get("format"), int) and written["format"] > FORMAT:
        raise InputError(f"{place}: was written by a newer whichspan; upgrade to read it")
    return read_table(written, Entry, place)


def _replace(file: Path, content: bytes) -> None:
    draft = file.with_name(f".{file.name}.new")
    try:
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        if file.exists():
            shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
