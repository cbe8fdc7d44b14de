"""Erases runs, so that no file of the store holds a byte of them."""

from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

from whichspan.store import wholes
from whichspan.store.batches import select
from whichspan.store.database import Database
from whichspan.store.errors import StoreBusy, StoreError
from whichspan.store.folder import INDEX, database_files

_FEW = 16  # up to here, searching a batch's bytes for each id is quicker than parsing it


class Purged(NamedTuple):
    spans: int
    waiting_spans: int
    whole_values: int
    set_aside: list[Path]  # damaged stores, which cannot be searched and may still hold the runs


def purge(database: Database, trace_ids: set[str]) -> tuple[int, int, int]:
    with database.transaction() as connection:
        connection.execute("PRAGMA secure_delete = ON")
        ids = {bytes.fromhex(trace_id) for trace_id in trace_ids}
        erased = (
            _erase(connection, "batches", "stored_at, pinned", ids),
            _erase(connection, "waiting", "stored_at, endpoint", ids),
            wholes.erase(connection, trace_ids),
        )
        connection.executemany("DELETE FROM pins WHERE trace_id = ?", zip(trace_ids))
    try:
        with database.connection() as connection:
            for file in database_files(database.path.with_name(INDEX)):
                file.unlink(missing_ok=True)
            # Pages freed earlier, and the write-ahead log, hold old copies.
            connection.execute("VACUUM")
            [(busy, _, _)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        if busy:
            raise StoreBusy(f"{database.path}: is being read by another process; try again")
    except StoreError as error:
        raise StoreError(f"the runs are deleted, but their bytes are not yet overwritten: {error}") from None
    return erased


def _erase(connection: Connection, table: str, columns: str, ids: set[bytes]) -> int:
    """A batch that loses spans is written anew, under a new id, so that whoever indexed it notices."""
    erased = 0
    for (row,) in connection.execute(f"SELECT id FROM {table}").fetchall():
        [(spans, data)] = connection.execute(
            f"SELECT spans, data FROM {table} WHERE id = ?", (row,)
        ).fetchall()
        if len(ids) <= _FEW and not any(each in data for each in ids):
            continue
        try:
            kept = select(data, lambda trace_id: trace_id not in ids)
        except ValueError:  # unreadable, so if it mentions a run then all of it goes
            if not any(each in data for each in ids):
                continue
            kept = select(b"", bool)
        if kept.spans == spans:
            continue
        if kept.spans:
            rewritten = f"SELECT {columns}, ?, ? FROM {table} WHERE id = ?"
            connection.execute(f"INSERT INTO {table} ({columns}, data, spans) {rewritten}", (*kept, row))
        connection.execute(f"DELETE FROM {table} WHERE id = ?", (row,))
        erased += spans - kept.spans
    return erased
