"""The store, as the service writes it and the desk reads it."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from whichspan.errors import InputError
from whichspan.policy import schema
from whichspan.store import eviction, purge
from whichspan.store import wholes as whole_values
from whichspan.store.batches import Batch, Whole
from whichspan.store.database import Database, add_drops, insert
from whichspan.store.folder import DAMAGED_PREFIX
from whichspan.store.purge import Purged
from whichspan.store.waiting import Waiting


class Store:
    """Safe for several threads and processes. Reading creates nothing: a missing store is an empty one.

    ``patience`` is how many seconds to wait for another writer.
    """

    def __init__(self, folder: Path, limits: schema.Store | None = None, *, patience: float = 30) -> None:
        self.folder = Path(folder)
        self.limits = limits or schema.Store()
        self.database = Database(self.folder, patience)
        self.waiting = Waiting(self.database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def exists(self) -> bool:
        return os.path.exists(self.database.path)

    def identity(self) -> str | None:
        """Differs whenever the store is made anew, which is when batch ids start again."""
        rows = self.database.rows("SELECT value FROM facts WHERE name = 'identity'")
        return rows[0][0] if rows else None

    def append(self, batches: Sequence[Batch], wholes: Sequence[Whole] = ()) -> None:
        now = time.time()
        rows = whole_values.rows_for(wholes, now)
        with self.database.transaction() as connection:
            sql = "INSERT INTO batches (stored_at, data, spans) VALUES {rows}"
            insert(connection, sql, [(now, *batch) for batch in batches])
            whole_values.write(connection, rows)

    def batch_ids(self) -> list[int]:
        """Ascending, and never reused: a batch that is rewritten gets a new id."""
        return sorted(
            row for (row,) in self.database.rows("SELECT id FROM batches INDEXED BY batches_by_age")
        )

    def read(self, batch_id: int) -> bytes | None:
        rows = self.database.rows("SELECT data FROM batches WHERE id = ?", batch_id)
        return rows[0][0] if rows else None

    def batches(self, after: int = 0) -> Iterator[tuple[int, bytes]]:
        """One at a time, so that a slow reader holds no lock."""
        while rows := self.database.rows(
            "SELECT id, data FROM batches WHERE id > ? ORDER BY id LIMIT 1", after
        ):
            [(after, data)] = rows
            yield after, data

    def whole(self, trace_id: str, span_id: str, attribute: str) -> bytes | None:
        """The redacted JSON of an attribute that was cut on its span."""
        return whole_values.read(self.database, trace_id, span_id, attribute)

    def pin(self, trace_ids: Iterable[str]) -> None:
        """Exempt runs from eviction."""
        rows = list(zip(_checked(trace_ids)))
        with self.database.transaction() as connection:
            insert(connection, "INSERT OR IGNORE INTO pins VALUES {rows}", rows)

    def unpin(self, trace_ids: Iterable[str]) -> None:
        rows = zip(_checked(trace_ids))
        if self.exists():
            with self.database.transaction() as connection:
                connection.executemany("DELETE FROM pins WHERE trace_id = ?", rows)
                connection.execute(
                    "UPDATE batches SET pinned = 0 WHERE pinned = 1"
                )  # eviction sorts them anew

    def pinned(self) -> set[str]:
        return {trace_id for (trace_id,) in self.database.rows("SELECT trace_id FROM pins")}

    def trim(self) -> int:
        """Apply the limits. Returns how many undelivered spans had to go."""
        return eviction.trim(self.database, self.limits.max_bytes(), self.limits.max_seconds())

    def purge(self, trace_ids: Iterable[str]) -> Purged:
        ids = _checked(trace_ids)
        erased = purge.purge(self.database, ids) if self.exists() else (0, 0, 0)
        return Purged(*erased, self.set_aside())

    def add_drops(self, counts: dict[str, int]) -> None:
        with self.database.transaction() as connection:
            add_drops(connection, counts)

    def drops(self) -> dict[str, int]:
        """By cause, for all processes since the store was made."""
        return dict(self.database.rows("SELECT cause, count FROM drops"))

    def evicted(self) -> int:
        """Spans that the limits have removed."""
        return sum(count for (count,) in self.database.rows("SELECT value FROM facts WHERE name = 'evicted'"))

    def size(self) -> int:
        """Bytes in the folder."""
        total = 0
        for file in self.folder.rglob("*"):
            with suppress(OSError):  # side files come and go
                total += file.stat().st_size if file.is_file() else 0
        return total

    def set_aside(self) -> list[Path]:
        """The folders of stores that were found damaged."""
        return sorted(self.folder.glob(f"{DAMAGED_PREFIX}*"))


def _checked(trace_ids: Iterable[str]) -> set[str]:
    ids = {trace_id.lower() for trace_id in trace_ids}
    for trace_id in ids:
        if not re.fullmatch("[0-9a-f]{32}", trace_id):
            raise InputError(f"{trace_id!r} is not a trace id, which has 32 hexadecimal digits")
    return ids
