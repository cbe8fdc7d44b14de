"""Calls back when something has been going for too long, without waiting for its end."""

import os
import threading
import time
from collections.abc import Callable

from whichspan.guard import contain

MAX_WATCHED = 100_000


class Watchdog:
    def __init__(self, seconds: float) -> None:
        self.limit_ns = int(seconds * 1e9)
        self._interval = min(max(seconds / 10, 0.01), 1.0)
        self._watched: dict[Callable[[], None], int] = {}
        self._process: int | None = None

    def watch(self, on_slow: Callable[[], None], started_ns: int) -> None:
        if self._process != os.getpid():  # first use, or a fork, which leaves threads behind
            self._process = os.getpid()
            self._watched = {}
            threading.Thread(target=self._patrol, name="whichspan-watchdog", daemon=True).start()
        if len(self._watched) < MAX_WATCHED:
            self._watched[on_slow] = started_ns + self.limit_ns

    def release(self, on_slow: Callable[[], None]) -> None:
        self._watched.pop(on_slow, None)

    def stop(self) -> None:
        self._process = None

    def _patrol(self) -> None:
        while self._process is not None:
            time.sleep(self._interval)
            now = time.time_ns()
            for on_slow, deadline in self._watched.copy().items():
                if deadline <= now and self._watched.pop(on_slow, 0):
                    try:
                        on_slow()
                    except Exception as error:
                        contain(error, "exporting a slow run")
