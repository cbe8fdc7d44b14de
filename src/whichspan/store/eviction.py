"""Holds the store to its limits of size and age, oldest first. Pinned runs stay."""

import time
from contextlib import suppress
from sqlite3 import Connection

from whichspan.store import wholes
from whichspan.store.batches import select
from whichspan.store.database import Database, add_drops
from whichspan.store.folder import INDEX, database_files

# Shares of the size limit. Starting early keeps the file below it, and evicting extra makes eviction rare.
_EVICT_ABOVE, _EVICT_DOWN_TO = 0.93, 0.88
_STEP_BYTES = 32_000_000  # at most about this much in a transaction, so that other writers get their turn

_USED = """
SELECT (page_count - freelist_count) * page_size, page_count * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_OLDEST = """
SELECT min(at) FROM (
    SELECT min(stored_at) AS at FROM batches WHERE pinned = 0 UNION ALL SELECT min(stored_at) FROM waiting)"""
_BY_AGE = """
SELECT stored_at, length(data) FROM batches WHERE pinned = 0
UNION ALL SELECT stored_at, length(data) FROM waiting
UNION ALL SELECT stored_at, length(data) FROM pieces WHERE stored_at >= ?
ORDER BY 1"""


def trim(database: Database, max_bytes: int, max_seconds: float) -> int:
    """Returns how many undelivered spans had to go, which the store has counted as drops."""
    expiry, room = time.time() - max_seconds, int(max_bytes * _EVICT_ABOVE)
    lost, evicted = 0, False
    while state := database.rows(f"SELECT *, ({_OLDEST}) FROM ({_USED})"):
        [(used, file_bytes, oldest)] = state
        if oldest is None or (used <= room and oldest > expiry):
            if file_bytes > used and (file_bytes > max_bytes or (evicted and file_bytes > 2 * used)):
                _run(database, "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
            elif database.bytes_on_disk() > max_bytes:
                _run(database, "PRAGMA wal_checkpoint(TRUNCATE)")
            break
        if used > room:
            room = int(max_bytes * _EVICT_DOWN_TO)
        with database.transaction() as connection:
            [(used, _)] = connection.execute(_USED).fetchall()  # another process may have been here first
            lost += _evict(connection, _cutoff(connection, oldest, used - room, expiry))
        evicted = True
    if evicted and state:
        _forget_stale_index(database, oldest or time.time())
    return lost


def _cutoff(connection: Connection, oldest: float, excess: int, expiry: float) -> float:
    cutoff, freed = float("-inf"), 0
    for stored_at, size in connection.execute(_BY_AGE, (oldest,)):
        if freed >= _STEP_BYTES or (freed >= excess and stored_at > expiry):
            break
        cutoff, freed = stored_at, freed + size
    return cutoff


def _evict(connection: Connection, cutoff: float) -> int:
    old = "FROM batches WHERE pinned = 0 AND stored_at <= ?"
    [(spans,)] = connection.execute(f"SELECT total(spans) {old}", (cutoff,)).fetchall()
    if pins := {bytes.fromhex(pin) for (pin,) in connection.execute("SELECT trace_id FROM pins")}:
        for stored_at, data in connection.execute(f"SELECT stored_at, data {old}", (cutoff,)).fetchall():
            with suppress(ValueError):  # a batch that cannot be read has nothing to save
                if (kept := select(data, pins.__contains__)).spans:
                    sql = "INSERT INTO batches (stored_at, pinned, data, spans) VALUES (?, 1, ?, ?)"
                    connection.execute(sql, (stored_at, *kept))
                    spans -= kept.spans
    connection.execute(f"DELETE {old}", (cutoff,))
    connection.execute("UPDATE facts SET value = value + ? WHERE name = 'evicted'", (int(spans),))
    wholes.evict(connection, cutoff)

    unsent = "FROM waiting WHERE stored_at <= ?"
    [(lost,)] = connection.execute(f"SELECT total(spans) {unsent}", (cutoff,)).fetchall()
    connection.execute(f"DELETE {unsent}", (cutoff,))
    add_drops(connection, {"waited_too_long": int(lost)})
    return int(lost)


def _run(database: Database, script: str) -> None:
    with database.connection() as connection:
        connection.executescript(script)


def _forget_stale_index(database: Database, oldest: float) -> None:
    """An index last written before the oldest batch holds only what was evicted, and must not outlive it."""
    files = [file for file in database_files(database.path.with_name(INDEX)) if file.exists()]
    with suppress(OSError):
        if all(file.stat().st_mtime < oldest for file in files):
            for file in files:
                file.unlink()
