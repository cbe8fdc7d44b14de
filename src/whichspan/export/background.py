"""Our threads: daemons that take none of the application's signals."""

import signal
import threading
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
