"""What delivery costs beside the SDK's batch processor and OTLP exporter, and how it bears load.

python -m benchmarks.delivery [cost] [memory] [burst] [exit] [crash] [purge]     # all, if none is named
"""

import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]


# In a child process.


def attributes(number):
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "fx_rate",
        "code.function.name": "quotes.tools.fx_rate",
        "gen_ai.tool.call.arguments": f'{{"base":"EUR","quote":"INR","amount":{number}}}',
        "gen_ai.tool.call.result": "91.5",
        "whichspan.result": "91.5",
        "whichspan.arguments.base": "EUR",
        "whichspan.arguments.quote": "INR",
        "whichspan.arguments.amount": str(number),
        "whichspan.input_digest": f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}",
    }


def export_cost(route, count):
    """CPU microseconds a span, for making and exporting it."""
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

    import whichspan
    from whichspan.export.destinations import resolve_destinations
    from whichspan.export.outbox import outbox_for
    from whichspan.policy import load_policy

    provider = TracerProvider()
    tracer, policy = provider.get_tracer("benchmark"), load_policy()
    outbox = outbox_for(policy, resolve_destinations(policy, app_exports=False))
    if route == "sdk":
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_queue_size=count + 1))
    elif route == "exporter":
        provider.add_span_processor(SimpleSpanProcessor(whichspan.Exporter()))

    def make(count):
        for number in range(count):
            span, values = tracer.start_span("execute_tool fx_rate"), attributes(number)
            if route in ("sdk", "exporter"):
                span.set_attributes(values)
            span.end()
            if route == "outbox":
                outbox.put(span, values)
        assert provider.force_flush()
        assert outbox.flush(60)

    make(100)
    start = time.process_time()
    make(count)
    return (time.process_time() - start) / count * 1e6


def traced(size):
    import whichspan

    whichspan.instrument(announce=False)
    filler = "word " * (size // 5)

    @whichspan.tool
    def call(number):
        return f"{number} {filler}" if size else number

    return call


def flat_out(count, size):
    """Peak megabytes after each tenth of the calls, and the drops."""
    import whichspan
    from whichspan.export import drops

    call, peaks = traced(size), []
    for number in range(1, count + 1):
        call(number)
        if number % (count // 10) == 0:
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
    whichspan.flush(60)
    return peaks, drops.total()


def last_words():
    traced(0)(1)
    return time.time()


def steadily():
    call = traced(0)
    while True:
        call(time.time())
        time.sleep(0.002)


# In the parent.


def start(folder, call, endpoint=None):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "WHICHSPAN_"))}
    env |= {"PYTHONPATH": str(ROOT), "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint or ""}
    code = f"from benchmarks.delivery import *; print(json.dumps({call}))"
    return subprocess.Popen([sys.executable, "-c", code], cwd=folder, env=env, stdout=subprocess.PIPE)


def child(call, endpoint=None):
    with tempfile.TemporaryDirectory() as folder:
        return json.loads(start(folder, call, endpoint).communicate()[0])


@contextmanager
def endpoint(hanging=False):
    from tests.support.otlp import HttpSink

    with HttpSink() as sink:
        sink.hanging = hanging
        sink.requests = sink.accepted = deque(maxlen=0)
        yield sink.url


def cost():
    with endpoint() as url:
        routes = {
            "no export": ("none", None),
            "SDK batch processor, HTTP": ("sdk", url),
            "our spans, HTTP": ("outbox", url),
            "our spans, store": ("outbox", None),
            "others' spans through Exporter (redacted), HTTP": ("exporter", url),
        }
        rounds = [[child(f"export_cost({r!r}, 30_000)", to) for r, to in routes.values()] for _ in range(3)]
    totals = list(map(min, zip(*rounds, strict=True)))
    print("CPU to make and export a span with ten short attributes:")
    for name, total in zip(routes, totals, strict=True):
        print(f"  {name:50} {total:5.1f} us  {total / totals[1]:5.2f}x")


def under_load(count, size):
    with endpoint() as url, endpoint(hanging=True) as dead:
        for name, to in {"store": None, "endpoint": url, "hanging endpoint": dead}.items():
            peaks, dropped = child(f"flat_out({count}, {size})", to)
            print(f"  {name:18} peak MB by tenths {peaks}, dropped {dropped}")


def memory():
    print("A million small calls, unpaced:")
    under_load(1_000_000, 0)


def burst():
    print("20,000 calls with 100 KB results, unpaced:")
    under_load(20_000, 100_000)


def exit_delay():
    from tests.support.otlp import free_port

    with endpoint() as url, endpoint(hanging=True) as dead:
        closed = f"http://127.0.0.1:{free_port()}"
        for name, to in {
            "store": None,
            "endpoint": url,
            "closed port": closed,
            "hanging endpoint": dead,
        }.items():
            ended = child("last_words()", to)
            print(f"Exit, {name}: {time.time() - ended:.2f} s after the last statement")


def crash():
    from tests.support.otlp import decode
    from whichspan.store.store import Store

    moments = random.Random(1)
    with endpoint(hanging=True) as dead:
        for name, to in {"store": None, "hanging endpoint": dead}.items():
            lost = []
            for _ in range(10):
                with tempfile.TemporaryDirectory() as folder, Store(Path(folder, ".whichspan")) as store:
                    process = start(folder, "steadily()", to)
                    while not store.exists():
                        time.sleep(0.01)
                    time.sleep(moments.uniform(0.3, 1.5))
                    process.kill()
                    killed = time.time()
                    process.communicate()
                    spans = decode(*store.waiting.batches(), *(data for _, data in store.batches()))
                    lost.append(killed - max(float(span.attributes["whichspan.result"]) for span in spans))
            print(f"kill -9, {name}: lost the last {max(lost):.2f} s at worst, in {len(lost)} kills")


def purge():
    from tests.support.otlp import decode
    from whichspan.store.store import Store

    with tempfile.TemporaryDirectory() as folder, Store(Path(folder, ".whichspan")) as store:
        start(folder, "flat_out(7000, 100_000)").communicate()
        size, began = store.size(), time.monotonic()
        store.purge([decode(store.read(store.batch_ids()[0]))[0].trace_id])
        print(f"Purging one run from a store of {size / 1e6:.0f} MB: {time.monotonic() - began:.1f} s")


if __name__ == "__main__":
    parts = {
        "cost": cost,
        "memory": memory,
        "burst": burst,
        "exit": exit_delay,
        "crash": crash,
        "purge": purge,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
