"""Our threads: daemons that take none of the application's signals."""

import signal
import threading
import time
from collections.abc import Callable


def start_thread(name: str, work: Callable[[], None]) -> threading.Thread | None:
    """None if the process can have no more threads, as at interpreter shutdown."""
    starter = threading.get_native_id()

    def run() -> None:
        # Under gevent this "thread" is the application's own, whose signals must not be blocked.
        if hasattr(signal, "pthread_sigmask") and threading.get_native_id() != starter:
            faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - faults)
        work()

    thread = threading.Thread(target=run, name=f"whichspan-{name}", daemon=True)
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread


def wait_until(condition: Callable[[], bool], deadline: Callable[[], float]) -> None:
    """Polls, since this may run in a signal handler, where a shared lock could be our own thread's."""
    pause = 0.0005
    while not condition() and (left := deadline() - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(pause * 1.5, 0.02)
