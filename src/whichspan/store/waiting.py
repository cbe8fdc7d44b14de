"""Batches that an endpoint has not taken yet. Any process with that endpoint may claim and send them."""

import os
import socket
import time
from collections.abc import Iterator, Sequence
from sqlite3 import Connection

from whichspan.store.batches import MAX_BATCH_BYTES, Batch
from whichspan.store.database import Database, insert

_MAX_CLAIMED = 500


class Waiting:
    def __init__(self, database: Database) -> None:
        self._database = database

    def summary(self) -> dict[str, int]:
        """Spans by endpoint."""
        return dict(self._database.rows("SELECT endpoint, sum(spans) FROM waiting GROUP BY endpoint"))

    def batches(self) -> Iterator[bytes]:
        last = 0
        while rows := self._database.rows(
            "SELECT id, data FROM waiting WHERE id > ? ORDER BY id LIMIT 1", last
        ):
            [(last, data)] = rows
            yield data

    def add(self, endpoint: str, batches: Sequence[Batch], *, claim_for: float = 0) -> list[int]:
        """With ``claim_for`` seconds, this process is sending them now and no other should."""
        with self._database.transaction() as connection:
            ids = _add(connection, endpoint, batches)
            if claim_for:
                _claim(connection, ids, claim_for)
        return ids

    def claim(self, endpoint: str, seconds: float) -> dict[int, Batch]:
        """The oldest batches that no living process is sending, as many as fit in one request."""
        if not self._database.rows("SELECT 1 FROM waiting WHERE endpoint = ? LIMIT 1", endpoint):
            return {}
        with self._database.transaction() as connection:
            _free_abandoned(connection)
            # One row holding the whole list: each row fetched would give up the GIL.
            [(listed,)] = connection.execute(
                "SELECT group_concat(id || ':' || size) FROM (SELECT id, length(data) AS size FROM waiting "
                "WHERE endpoint = ? AND id NOT IN (SELECT id FROM claims) ORDER BY id LIMIT ?)",
                (endpoint, _MAX_CLAIMED),
            ).fetchall()
            ids: list[int] = []
            room = MAX_BATCH_BYTES
            for entry in listed.split(",") if listed else ():
                row, size = map(int, entry.split(":"))
                room -= size
                if ids and room < 0:
                    break
                ids.append(row)
            _claim(connection, ids, seconds)
        rows = self._database.rows(f"SELECT id, data, spans FROM waiting WHERE id IN {_listed(ids)}")
        return {row: Batch(data, spans) for row, data, spans in rows}

    def release(self, ids: Sequence[int]) -> None:
        with self._database.transaction() as connection:
            connection.execute(f"DELETE FROM claims WHERE id IN {_listed(ids)}")

    def settle(self, endpoint: str, ids: Sequence[int], left: Sequence[Batch] = ()) -> None:
        """Forget batches that were dealt with, but for the parts that are ``left``."""
        with self._database.transaction() as connection:
            connection.execute(f"DELETE FROM claims WHERE id IN {_listed(ids)}")
            connection.execute(f"DELETE FROM waiting WHERE id IN {_listed(ids)}")
            _add(connection, endpoint, left)


def _add(connection: Connection, endpoint: str, batches: Sequence[Batch]) -> list[int]:
    now = time.time()
    rows = [(now, endpoint, batch.spans, batch.data) for batch in batches]
    insert(connection, "INSERT INTO waiting (stored_at, endpoint, spans, data) VALUES {rows}", rows)
    [(last,)] = connection.execute("SELECT last_insert_rowid()").fetchall()
    return list(range(last - len(rows) + 1, last + 1))


def _claim(connection: Connection, ids: Sequence[int], seconds: float) -> None:
    claim = (socket.gethostname(), os.getpid(), time.time() + seconds)
    insert(connection, "INSERT OR REPLACE INTO claims VALUES {rows}", [(row, *claim) for row in ids])


def _free_abandoned(connection: Connection) -> None:
    """A claim lapses in time; at once if its process is known to be dead.

    A process sends one request at a time, so a claim under our own pid is a predecessor's, or a leftover.
    """
    host = socket.gethostname()
    pids = connection.execute("SELECT DISTINCT pid FROM claims WHERE host = ?", (host,)).fetchall()
    gone = [pid for (pid,) in pids if pid == os.getpid() or not _may_be_alive(pid)]
    connection.execute(
        f"DELETE FROM claims WHERE until < ? OR host = ? AND pid IN {_listed(gone)}", (time.time(), host)
    )


def _may_be_alive(pid: int) -> bool:
    try:
        if os.name == "posix":  # on Windows, signal 0 is Ctrl-C
            os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def _listed(numbers: Sequence[int]) -> str:
    return f"({','.join(map(str, numbers))})"
