"""Real processes, which end in every way that a process can."""

import os
import random
import signal
import subprocess
import sys
import textwrap
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import pytest

from tests.support.otlp import GrpcSink, HttpSink, decode, free_port, stored_spans, wait_until
from whichspan.store.store import Store

STORE = Path(".whichspan")
PRELUDE = """
import os, signal, sys, threading, time
import whichspan

whichspan.instrument(announce=False)

@whichspan.tool
def work(number):
    return number

def say(text):
    os.write(1, f"{text}\\n".encode())
"""


@contextmanager
def app(code, sink=None, *, before="", command=("app.py",)):
    Path("app.py").write_text(before + PRELUDE + textwrap.dedent(code))
    variables = (
        {"OTEL_EXPORTER_OTLP_ENDPOINT": sink.url, "OTEL_EXPORTER_OTLP_PROTOCOL": sink.protocol}
        if sink
        else {}
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, *command], env=os.environ | variables, start_new_session=True, **pipes
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run(code, sink=None, **options):
    with app(code, sink, **options) as process:
        out, err = process.communicate(timeout=120)
        assert process.returncode == 0, err
        return out, err


def numbers(spans):
    finished = [span for span in spans if "whichspan.interrupted" not in span.attributes]
    return sorted(int(span.attributes["whichspan.result"]) for span in finished)


def waiting():
    with Store(STORE) as store:
        return decode(*store.waiting.batches())


def arrived(sink):
    """With what a slow machine made a process leave on disk, once the next one has sent it."""
    if not sink:
        return numbers(stored_spans(STORE))
    if waiting():
        run("assert whichspan.flush(60)", sink)
        return sorted(set(numbers(sink.spans())))
    return numbers(sink.spans())


@pytest.fixture(params=["store", "endpoint"])
def either(request):
    if request.param == "store":
        yield None
    else:
        with HttpSink() as sink:
            yield sink


def test_start_up_imports_nothing_heavy():
    out, _ = run("say([m for m in ('sqlite3', 'urllib3', 'grpc', 'google.protobuf') if m in sys.modules])")
    assert out == "[]\n"


def test_a_short_script_loses_nothing_not_even_in_its_own_exit_handlers(sink):
    out, err = run("work(0); say('done')", sink, before="import atexit; atexit.register(lambda: work(1))")
    assert (arrived(sink), out, err) == ([0, 1], "done\n", "")


def test_the_exporter_behind_a_batch_processor_sends_its_last_spans_together(http):
    run(
        """
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        provider.add_span_processor(BatchSpanProcessor(whichspan.Exporter()))
        for number in range(300):
            provider.get_tracer("app").start_span("a", attributes={"whichspan.result": number}).end()
        """,
        http,
        before="from opentelemetry.sdk.trace import TracerProvider; provider = TracerProvider()",
    )
    assert arrived(http) == list(range(300))
    assert len(http.requests) < 10


@pytest.mark.parametrize("hanging", [False, True])
def test_after_kill_9_the_disk_holds_all_but_the_last_moments(http, hanging):
    http.hanging = True
    code = """
        for number in range(int(sys.argv[1]), 10**9):
            work(number)
            say(number)
            time.sleep(0.001)
        """
    moments = random.Random(1)
    for first in (0, 100_000):
        with app(code, http if hanging else None, command=("app.py", str(first))) as process:
            # Counting the app's own sleeps, unlike reading a clock, allows for a busy machine.
            last = first + moments.randrange(1500, 2000)
            while int(process.stdout.readline()) < last:
                pass
            process.kill()
            process.wait()
        found = [n for n in numbers(waiting() if hanging else stored_spans(STORE)) if n >= first]
        assert found == list(range(first, first + len(found)))
        assert found[-1] >= last - 1200
    with Store(STORE) as store:
        assert store.database.rows("PRAGMA integrity_check") == [("ok",)]
    if hanging:
        http.hanging, left = False, numbers(waiting())
        run("assert whichspan.flush(60)", http)
        assert (numbers(http.spans()), waiting()) == (left, [])


@pytest.mark.parametrize(
    "then",
    [
        "time.sleep(600)",
        "while True: work(0)",
        "import ctypes; mutex = ctypes.create_string_buffer(99)\n"
        "lock = ctypes.CDLL(None).pthread_mutex_lock; lock(mutex); say('again'); lock(mutex)",
    ],
    ids=["asleep", "in a traced call", "stuck in C"],
)
def test_sigterm_saves_the_spans_and_still_kills_by_sigterm(either, then):
    with app(f"work(1); work(2); say('ready')\n{then}", either) as process:
        for _ in range(1 + ("again" in then)):
            process.stdout.readline()
        time.sleep(0.05)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
        assert process.stderr.read() == ""
    assert arrived(either)[-2:] == [1, 2]


def test_the_apps_own_sigterm_handling_is_left_alone():
    out, _ = run(
        "os.kill(os.getpid(), signal.SIGTERM); time.sleep(0.4); say(signal.getsignal(signal.SIGTERM).name)",
        before="import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)",
    )
    assert out == "SIG_IGN\n"
    out, _ = run("""
        previous = signal.signal(signal.SIGTERM, lambda *args: (previous(*args), say("handled")))
        work(1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.4)
        if not os.fork():
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.01)
            os._exit(0)
        os.wait()
        """)
    assert out == "handled\nhandled\n"


@pytest.mark.parametrize("how", ["signal.raise_signal(15)", "os.kill(os.getpid(), 15)"])
def test_an_app_that_restores_the_default_and_signals_itself_loses_nothing(how):
    with app(f"work(1); signal.signal(15, signal.SIG_DFL); {how}; say('survived')") as process:
        assert (process.wait(60), process.stdout.read()) == (-signal.SIGTERM, "")
    assert arrived(None) == [1]


def test_uninstrument_gives_everything_back():
    out, _ = run("""
        import pickle
        assert pickle.loads(pickle.dumps(os.kill)) is os.kill
        work(1)
        whichspan.uninstrument()
        built_in = type(os.kill) is type(os._exit) is type(signal.raise_signal) is type(len)
        say([signal.getsignal(signal.SIGTERM).name, built_in])
        """)
    assert out == "['SIG_DFL', True]\n"


def test_a_hanging_endpoint_does_not_hold_the_exit(sink, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600")
    sink.hanging = True
    _, err = run("work(1)", sink)
    assert (numbers(waiting()), err) == ([1], "")


def test_what_cannot_be_saved_at_exit_is_reported_in_one_line():
    STORE.touch()
    _, err = run("work(1); work(2)")
    assert err.splitlines()[1:] == ["whichspan: dropped 2 spans: 2 unstored (the store could not be written)"]


def test_a_living_worker_takes_over_from_a_dead_one(http):
    http.hanging = True
    with app("work(1); time.sleep(600)", http) as doomed:
        wait_until(lambda: http.requests and waiting())
        with app("say('up'); time.sleep(600)", http) as survivor:
            survivor.stdout.readline()
            doomed.kill()
            doomed.wait()
            http.hanging = False
            assert numbers(http.wait_for(1)) == [1]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("ending", ["pass", "pool.close(); pool.join()"], ids=["terminated", "joined"])
def test_every_pool_workers_spans_arrive_once(either, method, ending):
    _, err = run(
        f"""
        import multiprocessing
        if __name__ == "__main__":
            work(200)
            with multiprocessing.get_context({method!r}).Pool(3, maxtasksperchild=3) as pool:
                pool.map(work, range(200), 40)
                {ending}
        """,
        either,
    )
    assert (arrived(either), err) == (list(range(201)), "")


@pytest.mark.parametrize("kind", [None, HttpSink, GrpcSink])
def test_forking_at_any_moment_neither_hangs_nor_loses_nor_repeats(kind):
    code = """
        stop, made = False, 0
        def busy():
            global made
            while not stop:
                work(1000 + made)
                made += 1
                whichspan.flush(60)
        thread = threading.Thread(target=busy)
        thread.start()
        for number in range(12):
            time.sleep(0.005 * number)
            if not (child := os.fork()):
                work(number)
                os._exit(0 if whichspan.flush(60) else 1)
            assert os.waitpid(child, 0)[1] == 0
        stop = True
        thread.join()
        say(made)
        """
    with kind() if kind else nullcontext() as sink:
        out, _ = run(code, sink)
        assert arrived(sink) == [*range(12), *range(1000, 1000 + int(out))]


def test_a_worker_that_leaves_by_os_exit_loses_nothing_and_keeps_its_status(either):
    out, _ = run(
        """
        if not os.fork():
            work(1)
            os._exit(7)
        say(os.waitstatus_to_exitcode(os.wait()[1]))
        """,
        either,
    )
    assert (arrived(either), out) == ([1], "7\n")


def test_no_sqlite_connection_crosses_a_fork():
    out, _ = run("""
        import gc, sqlite3
        def open_connections():
            count = 0
            for each in gc.get_objects():
                try:
                    count += type(each) is sqlite3.Connection and each.total_changes >= 0
                except sqlite3.ProgrammingError:
                    pass
            return count
        work(1)
        whichspan.flush(60)
        say(open_connections())
        if not os.fork():
            say(open_connections())
            os._exit(0)
        os.wait()
        """)
    assert out.split() == ["1", "0"]


def test_gunicorn_with_preload_and_recycled_workers_loses_nothing(either):
    code = """
        work(1000)

        async def application(scope, receive, send):
            if scope["type"] == "http":
                if scope["path"] != "/":
                    say(work(int(scope["path"][1:])))
                await send({"type": "http.response.start", "status": 200})
                await send({"type": "http.response.body", "body": str(os.getpid()).encode()})
        """
    port = free_port()
    command = (
        f"-m gunicorn app:application --preload --workers 4 --worker-class uvicorn.workers.UvicornWorker "
        f"--max-requests 20 --bind 127.0.0.1:{port} --no-control-socket --error-logfile gunicorn.log"
    )

    def get(path=""):
        with (
            suppress(OSError),
            urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}", timeout=60) as reply,
        ):
            time.sleep(0.02)
            return reply.read()

    with app(code, either, command=command.split()) as process, ThreadPoolExecutor(8) as clients:
        wait_until(get)
        workers = list(clients.map(get, range(400)))
        process.terminate()
        assert process.wait(60) == 0
        made = sorted(map(int, process.stdout.read().split()))
    assert len(set(workers) - {None}) > 4
    assert len(made) > 300  # a worker that retires may drop a connection that it had accepted
    assert arrived(either) == [*made, 1000]


def test_an_unpaced_burst_of_100000_loses_none(either):
    _, err = run("for number in range(100_000): work(number)", either)
    assert (arrived(either), err) == (list(range(100_000)), "")


def test_an_unpaced_burst_of_large_values_loses_none():
    _, err = run("""
        @whichspan.tool
        def large(number):
            return f"{number} " + "word " * 20_000
        for number in range(1500):
            large(number)
        """)
    spans = stored_spans(STORE)
    assert (len(spans), err) == (1500, "")
    with Store(STORE) as store:
        assert all(
            len(store.whole(s.trace_id, s.span_id, "gen_ai.tool.call.result")) > 100_000 for s in spans
        )


@pytest.mark.parametrize("then", ["time.sleep(600)", "import atexit; atexit.register(time.sleep, 600)"])
def test_sigterm_is_caught_again_once_a_server_has_put_back_the_default(then):
    code = f"""
        signal.signal(signal.SIGTERM, print)
        work(1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        say("ready")
        {then}
    """
    with app(code) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    assert arrived(None) == [1]
