"""The SQLite file: opening it, its format, and what its errors mean."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from whichspan.store.errors import StoreBusy, StoreDamaged, StoreError
from whichspan.store.folder import DAMAGED_PREFIX, DATABASE, create_private, database_files, prepare_folder
from whichspan.store.forks import before_fork, no_fork, was_split

FORMAT = 1

_MAX_VARIABLES = 30_000
_WAL_BYTES = 8_000_000

# Large columns come last, so that reading the others does not walk their pages.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS drops (cause TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS pins (trace_id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS batches (
    id INTEGER PRIMARY KEY AUTOINCREMENT, stored_at REAL NOT NULL, pinned INTEGER NOT NULL DEFAULT 0,
    spans INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS batches_by_age ON batches (pinned, stored_at);
CREATE TABLE IF NOT EXISTS waiting (
    id INTEGER PRIMARY KEY AUTOINCREMENT, stored_at REAL NOT NULL, endpoint TEXT NOT NULL,
    spans INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS waiting_by_endpoint ON waiting (endpoint);
CREATE INDEX IF NOT EXISTS waiting_by_age ON waiting (stored_at);
CREATE TABLE IF NOT EXISTS claims (
    id INTEGER PRIMARY KEY, host TEXT NOT NULL, pid INTEGER NOT NULL, until REAL NOT NULL);
CREATE TABLE IF NOT EXISTS wholes (
    trace_id TEXT NOT NULL, span_id TEXT NOT NULL, attribute TEXT NOT NULL, stored_at REAL NOT NULL,
    digests BLOB NOT NULL, UNIQUE (trace_id, span_id, attribute));
CREATE INDEX IF NOT EXISTS wholes_by_age ON wholes (stored_at);
CREATE TABLE IF NOT EXISTS pieces (digest BLOB NOT NULL UNIQUE, stored_at REAL NOT NULL, data BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS pieces_by_age ON pieces (stored_at);
INSERT OR IGNORE INTO facts VALUES ('identity', lower(hex(randomblob(16)))), ('evicted', 0);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Database:
    """One connection, opened on demand, shared by threads in turn, and closed before any fork."""

    def __init__(self, folder: Path, patience: float) -> None:
        self.path = folder.absolute() / DATABASE
        self._patience = patience
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._lock = threading.RLock()
        with no_fork():
            _databases.add(self)

    def rows(self, sql: str, *values: object) -> list[Any]:
        """A query's rows; none if there is no store yet."""
        with self._turn():
            connection = self._connect(create=False)
            return connection.execute(sql, values).fetchall() if connection else []

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        with self._turn():
            connection = self._connect(create=True)
            assert connection
            yield connection

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        with self._turn():
            self._disconnect()

    def bytes_on_disk(self) -> int:
        with self._turn():
            return sum(file.stat().st_size for file in database_files(self.path) if file.exists())

    def set_aside(self) -> None:
        """Move the file that was found damaged into a folder of its own, unless another process has."""
        with self._turn():
            if self._inode is not None and self._inode == _inode(self.path):
                place = self.path.with_name(f"{DAMAGED_PREFIX}{time.strftime('%Y%m%d-%H%M')}-{self._inode}")
                with suppress(FileExistsError):
                    place.mkdir(mode=0o700)
                    for file in database_files(self.path):
                        with suppress(FileNotFoundError):
                            file.rename(place / file.name)
            self._disconnect()

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            with suppress(sqlite3.Error):
                connection.close()

    def _connect(self, *, create: bool) -> sqlite3.Connection | None:
        inode = _inode(self.path)
        if self._connection and inode == self._inode:
            return self._connection
        self._disconnect()  # the file was deleted or set aside under us
        if inode is None:
            if not create:
                return None
            prepare_folder(self.path.parent)
            create_private(self.path)
        self._inode = _inode(self.path)
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?{'immutable=1' if self._is_frozen() else 'mode=rw'}",
            uri=True,
            timeout=self._patience,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=0,  # a cached statement would keep a copy of the megabytes last bound to it
        )
        try:
            if self._prepare(connection, create):
                self._connection = connection
        finally:
            if not self._connection:
                connection.close()
        return self._connection

    def _is_frozen(self) -> bool:
        """On a read-only disk SQLite cannot make its side files, but can read a store that has none."""
        return not os.access(self.path.parent, os.W_OK) and not database_files(self.path)[0].exists()

    def _prepare(self, connection: sqlite3.Connection, create: bool) -> bool:
        [(found,)] = connection.execute("PRAGMA user_version").fetchall()
        if found > FORMAT:
            raise StoreError(
                f"{self.path}: has format {found}, and this whichspan reads format {FORMAT}; "
                "upgrade whichspan, or set WHICHSPAN_DIR to another folder"
            )
        if not found:
            if not create:
                return False
            self._create(connection)
        connection.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST; PRAGMA wal_autocheckpoint = 400;"
            f"PRAGMA journal_size_limit = {_WAL_BYTES}"
        )
        return True

    def _create(self, connection: sqlite3.Connection) -> None:
        deadline = time.monotonic() + self._patience
        while True:  # SQLite does not wait its turn to change the journal mode
            try:
                connection.executescript(
                    "PRAGMA page_size = 16384; PRAGMA synchronous = NORMAL; PRAGMA auto_vacuum = INCREMENTAL;"
                    f"PRAGMA journal_mode = WAL; {_SCHEMA}"
                )
                return
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """This thread's turn with the connection, with errors put in plain words."""
        if was_split():
            raise StoreError(f"{self.path}: cannot be used by a process that was forked while the disk hung")
        with no_fork(), self._lock, self._explained():
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(self._unusable(error.strerror)) from None
        except sqlite3.Error as error:
            if _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL):
                raise StoreBusy(f"{self.path}: is held by another process; try again") from None
            if _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise StoreDamaged(
                    f"{self.path}: is damaged ({error}); move it away, or let the service set it aside"
                ) from None
            self._disconnect()
            raise StoreError(self._unusable(error)) from None

    def _unusable(self, reason: object) -> str:
        return f"{self.path}: cannot be used ({reason}); check space and permissions, or set WHICHSPAN_DIR"


_databases: "weakref.WeakSet[Database]" = weakref.WeakSet()


def _close_all() -> None:
    for database in list(_databases):
        database._disconnect()


before_fork(_close_all)


def insert(connection: sqlite3.Connection, sql: str, rows: Sequence[Sequence[object]]) -> None:
    """Run ``sql``, with the rows in place of ``{rows}``.

    ``executemany`` gives up the GIL for each row, and a busy application then keeps it for 5 ms each time.
    """
    if rows:
        marks = f"({','.join('?' * len(rows[0]))})"
        step = min(_MAX_VARIABLES, connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)) // len(rows[0])
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            connection.execute(
                sql.format(rows=",".join([marks] * len(some))), list(chain.from_iterable(some))
            )


def add_drops(connection: sqlite3.Connection, counts: dict[str, int]) -> None:
    sql = "INSERT INTO drops VALUES {rows} ON CONFLICT (cause) DO UPDATE SET count = count + excluded.count"
    insert(connection, sql, [row for row in counts.items() if row[1]])


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except (FileNotFoundError, NotADirectoryError):
        return None
