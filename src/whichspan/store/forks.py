"""Work that a fork must not split: an open SQLite connection, or an import in a background thread."""

import os
import threading
import time
from collections.abc import Callable
from types import TracebackType
from weakref import WeakSet

_PATIENCE = 3.0  # seconds that a fork waits; only a hung disk takes that long

_locks: "WeakSet[ForkLock]" = WeakSet()
_registry = threading.RLock()
_held: list["ForkLock"] = []


class ForkLock:
    """A reentrant lock that ``os.fork`` takes too, and then calls ``before_fork`` under."""

    split = False
    """True in a child that was forked in mid-work all the same, where SQLite's state cannot be trusted."""

    def __init__(self, before_fork: Callable[[], None] | None = None) -> None:
        self.lock = threading.RLock()
        self.before_fork = before_fork
        with _registry:
            _locks.add(self)

    def __enter__(self) -> None:
        with _registry:  # so that a thread which takes its lock again and again lets a waiting fork in
            pass
        self.lock.acquire()

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.lock.release()


def _before() -> None:
    _registry.acquire()
    deadline = time.monotonic() + _PATIENCE
    for each in list(_locks):
        if each.lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
            _held.append(each)
            if each.before_fork:
                each.before_fork()


def _in_parent() -> None:
    while _held:
        _held.pop().lock.release()
    _registry.release()


def _in_child() -> None:
    global _registry
    _registry = threading.RLock()
    for each in _locks:
        each.lock = threading.RLock()
        if each.before_fork and each not in _held:
            ForkLock.split = True
    _held.clear()


def in_forked_child(action: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
