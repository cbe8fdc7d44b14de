"""Each span has its own run as parent."""

import asyncio
import contextlib
import contextvars
import gc
import queue
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import whichspan
from tests.support.tracing import arguments_of, execute, result_of, stored_runs, traced, write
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


def respond(owner):
    with whichspan.run("respond", input={"owner": owner}):
        for _ in range(2):
            yield work(owner)


def test_blocks_in_generators_that_take_turns_stay_apart():
    app = traced()
    streams = [respond("a"), respond("b")]
    for _ in range(3):
        for stream in streams:
            next(stream, None)
    assert parents_match(app, 4)
    assert [span.parent for span in app.named("respond")] == [None, None]
    assert current_call() is None


def test_a_block_in_a_generator_is_found_again_under_a_new_context():
    app, stream = traced(), respond("a")
    for _ in range(3):
        contextvars.copy_context().run(next, stream, None)
    assert parents_match(app, 2)


def test_a_context_manager_of_the_apps_may_hold_a_block_open():
    app = traced()

    @contextlib.contextmanager
    def job(owner):
        with whichspan.run("job", input={"owner": owner}):
            yield

    with job("a"), job("b"):
        work("b")
    assert parents_match(app, 1)
    assert len({span.context.trace_id for span in app.spans}) == 1


def test_one_declared_run_may_be_entered_by_many_tasks_at_once():
    app, quote = traced(), whichspan.run("quote", input="text")

    async def task(owner):
        async with quote:
            await asyncio.sleep(0)
            quote.set_result(work(owner))
            return quote.trace_id

    async def main():
        return await asyncio.gather(*map(task, range(3)))

    trace_ids = asyncio.run(main())
    answers = {f"{span.context.trace_id:032x}": result_of(span) for span in app.named("quote")}
    assert [answers[each] for each in trace_ids] == [0, 1, 2]


def test_a_worker_forked_inside_one_run_does_not_put_all_its_jobs_there():
    script = """
        import multiprocessing, whichspan
        whichspan.instrument()
        @whichspan.tool
        def work(job): return job
        with whichspan.run("first"):
            pool = multiprocessing.get_context("fork").Pool(1)
        pool.map(work, [1, 2])
        pool.close()
        pool.join()
    """
    write({"app.py": script})
    execute("python", "app.py")
    assert sorted(run.name for run in stored_runs()) == ["first", "work", "work"]
