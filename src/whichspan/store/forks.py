"""Work that a fork must not split: using an SQLite connection, or importing in a background thread."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PATIENCE = 10.0  # seconds that a fork waits; only a hung disk takes that long


class _Gate:
    """Any number of threads may be inside at once, or else one may be forking."""

    def __init__(self) -> None:
        self.reset()
        self.was_forced = False
        self.when_empty: list[Callable[[], None]] = []

    def reset(self) -> None:
        self.changed = threading.Condition()
        self.inside: Counter[int] = Counter()
        self.forking: int | None = None

    def close(self) -> None:
        me = threading.get_ident()
        with self.changed:
            self.changed.wait_for(lambda: self.forking in (None, me))
            self.forking = me
            is_empty = self.changed.wait_for(lambda: not self.inside, _PATIENCE)
        if is_empty:
            for action in self.when_empty:
                action()

    def open_in_parent(self) -> None:
        with self.changed:
            self.forking = None
            self.changed.notify_all()

    def open_in_child(self) -> None:
        self.was_forced |= bool(self.inside)
        self.reset()


_gate = _Gate()


@contextmanager
def no_fork() -> Iterator[None]:
    """A fork waits until the block is over. Blocks may nest."""
    me = threading.get_ident()
    with _gate.changed:
        _gate.changed.wait_for(lambda: me in _gate.inside or _gate.forking in (None, me))
        _gate.inside[me] += 1
    try:
        yield
    finally:
        with _gate.changed:
            _gate.inside -= Counter([me])
            _gate.changed.notify_all()


def was_split() -> bool:
    """Whether this process was forked in the middle of such a block all the same."""
    return _gate.was_forced


def before_fork(action: Callable[[], None]) -> None:
    """``action`` runs while no other thread is in a ``no_fork`` block."""
    _gate.when_empty.append(action)


def in_forked_child(action: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_gate.close, after_in_parent=_gate.open_in_parent, after_in_child=_gate.open_in_child
    )
