"""Whole values, kept as pieces by content, so that a history sent again and again is stored once."""

import hashlib
from collections.abc import Sequence
from sqlite3 import Connection
from typing import NamedTuple

from whichspan.store.batches import Whole
from whichspan.store.database import Database, insert

_DIGEST_BYTES = 16
_KEEPS_THE_GIL = 2047  # hashlib gives up the GIL for anything longer, which costs 5 ms in a busy application


class Rows(NamedTuple):
    wholes: list[tuple[str, str, str, float, bytes]]
    pieces: list[tuple[bytes, float, bytes]]


def rows_for(wholes: Sequence[Whole], now: float) -> Rows:
    digests = {piece: _digest(piece) for piece in {piece for whole in wholes for piece in whole.pieces}}
    return Rows(
        [(w.trace_id, w.span_id, w.attribute, now, b"".join([digests[p] for p in w.pieces])) for w in wholes],
        [(digest, now, piece) for piece, digest in digests.items()],
    )


def write(connection: Connection, rows: Rows) -> None:
    """A piece is as young as its latest use, so eviction by age never takes one that is still needed."""
    insert(connection, "INSERT OR REPLACE INTO wholes VALUES {rows}", rows.wholes)
    refresh = "ON CONFLICT (digest) DO UPDATE SET stored_at = max(stored_at, excluded.stored_at)"
    insert(connection, "INSERT INTO pieces VALUES {rows} " + refresh, rows.pieces)


def read(database: Database, trace_id: str, span_id: str, attribute: str) -> bytes | None:
    rows = database.rows(
        f"""WITH RECURSIVE whole (digests) AS (
                SELECT digests FROM wholes WHERE trace_id = ? AND span_id = ? AND attribute = ?),
            places (at) AS (
                SELECT 1 UNION ALL
                SELECT at + {_DIGEST_BYTES} FROM places, whole WHERE at + {_DIGEST_BYTES} <= length(digests))
            SELECT at, data FROM places, whole
            LEFT JOIN pieces ON digest = substr(digests, at, {_DIGEST_BYTES})""",
        trace_id,
        span_id,
        attribute,
    )
    pieces = [piece for _, piece in sorted(rows)]
    return b"".join(pieces) if pieces and None not in pieces else None


def evict(connection: Connection, cutoff: float) -> None:
    connection.execute("DELETE FROM wholes WHERE stored_at <= ? AND trace_id NOT IN pins", (cutoff,))
    _sweep(connection, "WHERE trace_id IN pins", cutoff)


def erase(connection: Connection, trace_ids: set[str]) -> int:
    """Erase these runs' values, and each piece that no other run shares."""
    erased = connection.executemany("DELETE FROM wholes WHERE trace_id = ?", zip(trace_ids)).rowcount
    if erased > 0:
        _sweep(connection, "", float("inf"))
    return max(erased, 0)


def _sweep(connection: Connection, users: str, cutoff: float) -> None:
    """Delete the pieces up to ``cutoff``, but for those of the values that ``users`` selects."""
    used = {
        digests[at : at + _DIGEST_BYTES]
        for (digests,) in connection.execute(f"SELECT digests FROM wholes {users}")
        for at in range(0, len(digests), _DIGEST_BYTES)
    }
    connection.execute("CREATE TEMP TABLE used (digest BLOB PRIMARY KEY) WITHOUT ROWID")
    insert(connection, "INSERT INTO used VALUES {rows}", list(zip(used)))
    connection.execute("DELETE FROM pieces WHERE stored_at <= ? AND digest NOT IN used", (cutoff,))
    connection.execute("DROP TABLE used")


def _digest(piece: bytes) -> bytes:
    digest, view = hashlib.sha256(), memoryview(piece)
    for start in range(0, len(piece), _KEEPS_THE_GIL):
        digest.update(view[start : start + _KEEPS_THE_GIL])
    return digest.digest()[:_DIGEST_BYTES]
