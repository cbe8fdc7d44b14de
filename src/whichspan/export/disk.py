"""The store as the service uses it: a disk that fails is never an error, only a reason to stay in memory."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from whichspan.export import drops
from whichspan.guard import warn_once
from whichspan.policy import schema
from whichspan.store.errors import StoreBusy, StoreDamaged, StoreError
from whichspan.store.folder import DAMAGED_PREFIX, DATABASE
from whichspan.store.forks import no_fork

if TYPE_CHECKING:
    from whichspan.store.store import Store

T = TypeVar("T")

_PATIENCE = 0.25  # seconds to wait for another writer, before going on with other work
_RETRY_AFTER = 2.0
_TRIM_EVERY = 60.0


class Unavailable(Exception):
    """Keep it in memory, and try again."""


class Disk:
    def __init__(self, folder: Path, limits: schema.Store) -> None:
        self._folder = folder
        self._store: Store | None = None
        self.limit_to(limits)
        self._warned = False
        self._written = 0
        self._trim_at = 0.0
        self._retry_at = 0.0  # in the future while the disk is failing

    def limit_to(self, limits: schema.Store) -> None:
        self._limits = limits
        self._trim_after_bytes = min(limits.max_bytes() // 50, 8_000_000)
        if self._store:
            self._store.limits = limits

    def exists(self) -> bool:
        return os.path.exists(self._folder / DATABASE)

    def is_failing(self) -> bool:
        return time.monotonic() < self._retry_at

    def try_again(self) -> None:
        self._retry_at = 0

    def use(self, action: "Callable[[Store], T]", *, writing: int = 0) -> T:
        if self.is_failing():
            raise Unavailable
        try:
            result = self._on_a_sound_store(action)
        except StoreBusy:
            raise Unavailable from None
        except (StoreError, ImportError) as error:  # some builds of Python have no sqlite3
            self._retry_at = time.monotonic() + _RETRY_AFTER
            if not self._warned:
                self._warned = True
                warn_once(f"{error}. Until then spans are held in memory, and the oldest may be dropped")
            raise Unavailable from None
        self._written += writing
        return result

    def tidy(self) -> None:
        """Apply the store's limits if it is time, and save the counts of drops."""
        try:
            if self._written >= self._trim_after_bytes or (time.monotonic() > self._trim_at and self._store):
                drops.count_drop("waited_too_long", self.use(lambda store: store.trim()), saved=True)
                self._written, self._trim_at = 0, time.monotonic() + _TRIM_EVERY
        except Unavailable:
            pass
        if drops.has_unsaved():
            counts = drops.take_unsaved()
            try:
                self.use(lambda store: store.add_drops(counts))
            except Unavailable:
                drops.give_back_unsaved(counts)

    def close(self) -> None:
        if self._store:
            with suppress(StoreError):
                self._store.close()

    def _on_a_sound_store(self, action: "Callable[[Store], T]") -> T:
        if not self._store:
            with no_fork():
                from whichspan.store.store import Store

                self._store = self._store or Store(self._folder, self._limits, patience=_PATIENCE)
        try:
            return action(self._store)
        except StoreDamaged:
            self._store.database.set_aside()
            warn_once(f"the store was damaged, and is set aside in {self._folder / DAMAGED_PREFIX}*")
            return action(self._store)
