"""Each span has its own run as parent."""

import asyncio
import contextvars
import gc
import queue
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import whichspan
from tests.support.tracing import arguments_of, traced
from whichspan.tracing.call import current_call


@whichspan.tool
def work(owner):
    return owner


def parents_match(app, runs):
    by_id = {span.context.span_id: span for span in app.spans}
    owners = [(arguments_of(span), arguments_of(by_id[span.parent.span_id])) for span in app.named("work")]
    return len(owners) == runs and all(own == parents for own, parents in owners)


def in_a_thread(owner, _pool):
    thread = threading.Thread(target=work, args=[owner])
    thread.start()
    thread.join()


@pytest.mark.parametrize(
    ("make_pool", "hand_over"),
    [
        (ThreadPoolExecutor, in_a_thread),
        (ThreadPoolExecutor, lambda owner, pool: pool.submit(work, owner).result()),
        (ThreadPoolExecutor, lambda owner, pool: list(pool.map(work, [owner]))),
        (ThreadPool, lambda owner, pool: pool.apply(work, [owner])),
        (ThreadPool, lambda owner, pool: pool.map(func=work, iterable=[owner])),
    ],
)
def test_the_run_follows_work_into_threads_and_leaves_nothing_on_a_worker(make_pool, hand_over):
    app = traced()
    with make_pool(1) as pool:
        for owner in range(3):
            whichspan.run(lambda owner: hand_over(owner, pool))(owner)
        assert parents_match(app, 3)
        hand_over("nobody", pool)
    assert app.spans[-1].parent is None


def test_interleaved_runs_keep_their_own_spans():
    app = traced()

    @whichspan.run
    async def task(owner):
        await asyncio.sleep(0)
        await asyncio.get_running_loop().run_in_executor(None, work, owner)
        await asyncio.to_thread(work, owner)

    async def main():
        await asyncio.gather(*map(task, range(20)))

    asyncio.run(main())
    assert parents_match(app, 40)


def test_the_apps_own_context_variables_do_not_start_travelling():
    traced()
    tenant = contextvars.ContextVar("tenant", default="none")
    tenant.set("shop")
    with whichspan.run("quote"), ThreadPoolExecutor() as pool:
        assert pool.submit(tenant.get).result() == "none"


def test_a_worker_started_inside_one_run_gives_later_runs_their_own_traces():
    app, jobs = traced(), queue.Queue()
    worker = threading.Thread(target=lambda: [whichspan.run(work)(job) for job in iter(jobs.get, None)])
    with whichspan.run("first"):
        worker.start()
    for job in (1, 2, None):
        jobs.put(job)
    worker.join()
    assert len({span.context.trace_id for span in app.spans}) == 3


def test_a_block_that_spans_a_yield_may_end_in_another_context(caplog):
    app = traced()

    def respond():
        with whichspan.run("quote"):
            yield "chunk"

    stream = respond()
    for _ in range(2):
        contextvars.copy_context().run(next, stream, None)
    assert (app.names, caplog.text) == (["invoke_workflow quote"], "")


@pytest.mark.parametrize("rate", [0, 1])
def test_a_finished_run_is_freed_without_the_garbage_collector(rate):
    traced({"sample": {"rate": rate}})
    gc.disable()
    try:
        run = whichspan.run(lambda: work(1) and weakref.ref(current_call().run))()
        assert run() is None
    finally:
        gc.enable()


def test_uninstrument_puts_threads_back():
    before = threading.Thread.start, ThreadPoolExecutor.submit
    traced()
    whichspan.uninstrument()
    assert (type(threading.Thread.start), type(ThreadPoolExecutor.submit)) == tuple(map(type, before))
