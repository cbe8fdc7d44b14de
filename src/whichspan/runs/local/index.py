"""``index.db``: a summary and a vocabulary for each segment of the store.

All of it is derived. Whatever cannot be read from the file is worked out again, and whatever cannot be
written to it is kept in memory, so a damaged, busy or read-only index costs only time.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import msgspec

from whichspan.runs.local.segment import Segment, summarise
from whichspan.runs.source import Progress
from whichspan.store.folder import INDEX, create_private, database_files
from whichspan.store.store import Store

FORMAT = 1
SEGMENT_BYTES = 1_000_000

_SAVED_TOGETHER = 50
_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS segments (name TEXT PRIMARY KEY, summary BLOB NOT NULL, words BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS census (id INTEGER PRIMARY KEY, segments TEXT NOT NULL, result BLOB NOT NULL);
"""
_decode = msgspec.msgpack.Decoder(Segment).decode


class Census(msgspec.Struct, array_like=True):
    traces: int
    spread: dict[bytes, list[int]]  # for a trace that lies in several segments, their places in the index


class Index:
    """Up to date with the store as of the moment it is made."""

    def __init__(self, store: Store, progress: Progress) -> None:
        self._store = store
        self._path = store.folder / INDEX
        # Batch ids start again in a store that was made anew, and another release may summarise differently.
        self._generation = f"{FORMAT} {store.identity()}"
        self._unsaved: dict[str, tuple[Segment, bytes]] = {}
        self._file: sqlite3.Connection | None = None
        self.segments: list[Segment] = []
        self._update(progress)

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def words(self, segment: Segment) -> bytes:
        name = self._name(segment)
        if name in self._unsaved:
            return self._unsaved[name][1]
        for (words,) in self._select("SELECT words FROM segments WHERE name = ?", name):
            return words  # type: ignore[no-any-return]
        return summarise({0: segment.read(self._store)}, self._store)[1]

    @cached_property
    def census(self) -> Census:
        """Saved for as long as the segments stay the same, as it takes a pass over every trace id."""
        names = ",".join(map(self._name, self.segments))
        for (saved,) in self._select("SELECT result FROM census WHERE segments = ?", names):
            with suppress(msgspec.DecodeError, TypeError):
                return msgspec.msgpack.decode(saved, type=Census)
        first: dict[bytes, int] = {}
        spread: dict[bytes, list[int]] = {}
        for place, segment in enumerate(self.segments):
            traces = segment.traces()
            for trace in first.keys() & traces:
                spread.setdefault(trace, [first[trace]]).append(place)
            first.update(dict.fromkeys(traces, place))
        census = Census(len(first), spread)
        self._write(
            "INSERT OR REPLACE INTO census VALUES (1, ?, ?)", [(names, msgspec.msgpack.encode(census))]
        )
        return census

    def shared_by(self, trace: bytes) -> list[Segment]:
        """The segments of a trace that lies in more than one."""
        return [self.segments[place] for place in self.census.spread.get(trace, ())]

    def _update(self, progress: Progress) -> None:
        live = set(self._store.batch_ids())
        if not live and not self._path.exists():
            return
        self._open()
        stored = dict(self._select("SELECT name, summary FROM segments"))
        for name, summary in stored.items():
            with suppress(msgspec.DecodeError, TypeError):
                segment = _decode(summary)
                if name == self._name(segment) and live.issuperset(segment.batches):
                    self.segments.append(segment)
                    live.difference_update(segment.batches)
        self.segments.sort(key=lambda segment: segment.batches[-1])
        if live and self.segments and self.segments[-1].size < SEGMENT_BYTES // 4:
            live.update(self.segments.pop().batches)
        if stale := stored.keys() - map(self._name, self.segments):
            self._write("DELETE FROM segments WHERE name = ?", [(name,) for name in stale])
        for batches in self._group(sorted(live), progress):
            segment, words = summarise(batches, self._store)
            self.segments.append(segment)
            self._unsaved[self._name(segment)] = segment, words
            if len(self._unsaved) == _SAVED_TOGETHER:
                self._save()
        self._save()

    def _group(self, batch_ids: list[int], progress: Progress) -> Iterator[dict[int, bytes]]:
        batches: dict[int, bytes] = {}
        size = 0
        for done, batch in enumerate(batch_ids, 1):
            batches[batch] = self._store.read(batch) or b""
            size += len(batches[batch])
            if size >= SEGMENT_BYTES or done == len(batch_ids):
                progress("Indexing new runs", done, len(batch_ids))
                yield batches
                batches, size = {}, 0

    def _name(self, segment: Segment) -> str:
        return f"{self._generation} {segment.batches[0]} {segment.batches[-1]} {len(segment.batches)}"

    def _open(self) -> None:
        for last_try in (False, True):
            try:
                with suppress(OSError):  # on a read-only disk there may still be an index to read
                    create_private(self._path)
                self._file = sqlite3.connect(
                    f"{self._path.absolute().as_uri()}?mode=rw", uri=True, timeout=2, check_same_thread=False
                )
                # The words of runs that were evicted are overwritten, not just forgotten.
                self._file.executescript(f"PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL; {_SCHEMA}")
                return
            except sqlite3.Error as error:
                self._give_up(error)
                if last_try or self._path.exists():
                    return

    def _select(self, sql: str, *values: object) -> list[tuple]:  # type: ignore[type-arg]
        try:
            return self._file.execute(sql, values).fetchall() if self._file else []
        except sqlite3.Error as error:
            self._give_up(error)
            return []

    def _save(self) -> None:
        rows = [(name, msgspec.msgpack.encode(each), words) for name, (each, words) in self._unsaved.items()]
        if rows and self._write("INSERT OR REPLACE INTO segments VALUES (?, ?, ?)", rows):
            self._unsaved.clear()

    def _write(self, sql: str, rows: list[tuple]) -> bool:  # type: ignore[type-arg]
        if not self._file:
            return False
        try:
            with self._file:
                self._file.executemany(sql, rows)
        except sqlite3.Error:
            return False
        return True

    def _give_up(self, error: sqlite3.Error) -> None:
        self.close()
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            for file in database_files(self._path):
                with suppress(OSError):
                    file.unlink()
