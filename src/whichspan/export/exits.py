"""Gets the last spans out however the process ends, without changing how it ends."""

import atexit
import faulthandler
import functools
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any

from whichspan.export import drops
from whichspan.export.background import start_thread
from whichspan.store.forks import in_forked_child

_MAIN_THREAD_GRACE = 0.2  # seconds
_set_handler = signal.signal  # as it is before we watch it


class ExitHooks:
    def __init__(self, finish: Callable[[], None]) -> None:
        self._finish = finish
        self._installed = False
        self._watched: list[tuple[ModuleType, str, Any]] = []
        self._alarm: tuple[socket.socket, socket.socket] | None = None
        self._dying = threading.Lock()
        self._answered = False
        in_forked_child(self._forked)

    def install(self) -> None:
        if not self._installed:
            self._installed = True
            atexit.register(self._at_exit)
            # Forked workers (multiprocessing, Celery) leave by os._exit. uvicorn, like many servers, shuts
            # down, puts the signal's default action back, and then signals itself. Neither runs atexit.
            self._watch(os, "_exit", lambda *_: True)
            self._watch(os, "kill", lambda pid, number: pid == os.getpid() and _is_fatal(number))
            self._watch(signal, "raise_signal", _is_fatal)
            # From then until it has exited, a worker that retires would be killed by its master's SIGTERM.
            self._replace(signal, "signal", self._rearming(signal.signal))
        self.catch_sigterm()

    def uninstall(self) -> None:
        self._installed = False
        atexit.unregister(self._at_exit)
        self._release_sigterm()
        while self._watched:
            module, name, watcher = self._watched.pop()
            if getattr(module, name) is watcher:
                setattr(module, name, watcher.__wrapped__)

    def catch_sigterm(self) -> None:
        """Only where the signal would have killed the process outright, which it does not do to PID 1."""
        if not self._installed or os.name != "posix" or os.getpid() == 1 or not _is_fatal(signal.SIGTERM):
            return
        self._release_sigterm()
        try:
            signal.signal(signal.SIGTERM, self._on_sigterm)
        except ValueError:  # not the main thread
            return
        # Python runs a handler only when the main thread next runs Python, and one that is deep in C code, or
        # just going to sleep on a lock, may never do so. faulthandler writes from the signal itself.
        self._alarm = heard, rung = socket.socketpair()
        rung.setblocking(False)
        faulthandler.register(signal.SIGTERM, rung.fileno(), all_threads=False, chain=True)
        start_thread("sigterm", lambda: self._stand_in(heard))

    def _at_exit(self) -> None:
        self._finish()
        if report := drops.take_report():
            with suppress(OSError):  # not by sys.stderr, whose lock the interrupted code may hold
                os.write(2, f"{report}\n".encode())

    def _watch(self, module: ModuleType, name: str, ends_the_process: Callable[..., bool]) -> None:
        original = getattr(module, name)

        @functools.wraps(original)
        def watcher(*args: Any, **kwargs: Any) -> Any:
            with suppress(BaseException):  # nothing may keep the process from ending as it was told to
                if self._installed and ends_the_process(*args):
                    self._at_exit()
            return original(*args, **kwargs)

        self._replace(module, name, watcher)

    def _rearming(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def watcher(*args: Any, **kwargs: Any) -> Any:
            previous = original(*args, **kwargs)
            if args == (signal.SIGTERM, signal.SIG_DFL):
                with suppress(Exception):
                    self.catch_sigterm()
            return previous

        return watcher

    def _replace(self, module: ModuleType, name: str, watcher: Callable[..., Any]) -> None:
        watcher.__module__ = module.__name__  # so that pickle finds it
        setattr(module, name, watcher)
        self._watched.append((module, name, watcher))

    def _release_sigterm(self) -> None:
        if not self._alarm:
            return
        handler = signal.getsignal(signal.SIGTERM)
        try:
            _set_handler(signal.SIGTERM, handler)  # only the main thread can put things back
        except (ValueError, TypeError):
            return
        faulthandler.unregister(signal.SIGTERM)  # restores the handler of its own time, whatever came after
        _set_handler(signal.SIGTERM, signal.SIG_DFL if handler == self._on_sigterm else handler)
        self._alarm[1].close()
        self._alarm = None

    def _forked(self) -> None:
        """A child gets the SIGTERM hook with its first span, or at once if multiprocessing made it."""
        self._dying, self._answered = threading.Lock(), False
        if self._alarm:
            self._alarm[0].close()
            self._release_sigterm()
        if self._installed and (util := sys.modules.get("multiprocessing.util")):
            util.register_after_fork(self, ExitHooks.catch_sigterm)

    def _on_sigterm(self, *_: object) -> None:
        if signal.getsignal(signal.SIGTERM) != self._on_sigterm:
            return  # the application's handler is calling the one before it, and decides for itself
        if self._answered:
            return  # a second signal, while the first is being served
        self._answered = True
        try:
            with self._dying:  # if the stand-in has it, the application must not run on meanwhile
                self._at_exit()
                self._installed = False
        except BaseException as error:
            if type(error).__name__ == "BlockingSwitchOutError":
                return  # gevent's event loop may not wait, so this is left to the stand-in
        _set_handler(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)

    def _stand_in(self, heard: socket.socket) -> None:
        with suppress(OSError), heard:
            while heard.recv(65_536):
                time.sleep(_MAIN_THREAD_GRACE)
                is_ours = signal.getsignal(signal.SIGTERM) == self._on_sigterm
                if is_ours and self._dying.acquire(blocking=False):
                    try:
                        self._at_exit()
                    finally:
                        import ctypes  # signal.signal() is for the main thread only

                        ctypes.pythonapi.PyOS_setsig(int(signal.SIGTERM), None)
                        os.kill(os.getpid(), signal.SIGTERM)


def _is_fatal(number: int) -> bool:
    return number in (signal.SIGTERM, signal.SIGINT) and signal.getsignal(number) is signal.SIG_DFL
