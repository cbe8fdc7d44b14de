"""Work that a run leaves to a thread or a pool. A dry run lasts until that is done too."""

import concurrent.futures
import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from whichspan.tracing.call import current_call
from whichspan.tracing.patches import Patches

GRACE_SECONDS = 5


@contextlib.contextmanager
def awaited() -> Iterator[None]:
    waits: deque[Callable[[float], Any]] = deque()

    def start(wrapped: Callable[..., None], thread: threading.Thread, args: Any, kwargs: Any) -> None:
        wrapped(*args, **kwargs)
        if current_call() and thread.name.startswith("Thread-"):  # a library names its standing workers
            waits.append(thread.join)

    def submit(wrapped: Callable[..., Any], _pool: Any, args: Any, kwargs: Any) -> Any:
        future = wrapped(*args, **kwargs)
        waits.append(lambda seconds: concurrent.futures.wait([future], seconds))
        return future

    patches = Patches()
    patches.wrap(threading.Thread, "start", start)
    patches.wrap(concurrent.futures.ThreadPoolExecutor, "submit", submit)
    try:
        yield
        deadline = time.monotonic() + GRACE_SECONDS
        while waits and (left := deadline - time.monotonic()) > 0:
            waits.popleft()(left)
    finally:
        patches.undo()
