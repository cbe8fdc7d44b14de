"""Carries the current call into threads and pools. The app's own context variables stay where they are."""

import threading
from collections.abc import Callable
from typing import Any

import wrapt
from opentelemetry.context import Context, attach, detach

from whichspan.tracing.blocks import current_context
from whichspan.tracing.patches import Patches
from whichspan.tracing.runtime import CALL_KEY

_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")
_NO_CALL = Context()

_patches = Patches()
_following = False


def follow_threads() -> None:
    global _following
    if not _following:
        _following = True
        _patches.wrap(threading.Thread, "start", _start)
        wrapt.register_post_import_hook(_patch_executor, "concurrent.futures.thread")
        wrapt.register_post_import_hook(_patch_pool, "multiprocessing.pool")


def stop_following() -> None:
    global _following
    _following = False
    _patches.undo()


def _patch_executor(module: Any) -> None:
    if _following:
        _patches.wrap(module.ThreadPoolExecutor, "submit", _hand_over)


def _patch_pool(module: Any) -> None:
    if _following:
        _patches.wrap(
            module.ThreadPool,
            "__init__",
            lambda make, _, args, kwargs: _under(_NO_CALL, make)(*args, **kwargs),
        )
        for method in _POOL_METHODS:
            _patches.wrap(module.ThreadPool, method, _hand_over)


def _under(context: Context, function: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        token = attach(context)
        try:
            return function(*args, **kwargs)
        finally:
            detach(token)

    return run


def _start(start: Callable[..., Any], thread: threading.Thread, args: Any, kwargs: Any) -> Any:
    context = current_context()
    if CALL_KEY in context and thread.ident is None and not thread.name.startswith("whichspan"):
        own = vars(thread).get("run")
        run = _under(context, thread.run)

        def run_once() -> None:
            # Left in place, it would keep the thread and the whole run alive through a cycle.
            vars(thread).update(run=own) if own else vars(thread).pop("run")
            run()

        vars(thread)["run"] = run_once
    return start(*args, **kwargs)


def _hand_over(submit: Callable[..., Any], pool: Any, args: Any, kwargs: Any) -> Any:
    context = current_context()
    # An interpreter pool is a ThreadPoolExecutor that pickles its work.
    if CALL_KEY not in context or type(pool).__name__ == "InterpreterPoolExecutor":
        return submit(*args, **kwargs)
    if args:
        args = (_under(context, args[0]), *args[1:])
    elif "func" in kwargs:
        kwargs = kwargs | {"func": _under(context, kwargs["func"])}
    # A worker that this starts will serve other runs too, and must not inherit this one.
    outside = Context({key: value for key, value in context.items() if key != CALL_KEY})
    return _under(outside, submit)(*args, **kwargs)
