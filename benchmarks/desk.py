"""Times the reading commands on large stores, beside ``jq`` over the same spans.

    python -m benchmarks.desk --spans 100000 1000000

The stores are written by a really traced agent. Each figure is the CPU time of a whole process.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SPANS_PER_RUN = 5
FAULTY_RUNS = 6
WHICHSPAN = [sys.executable, "-m", "whichspan"]
PLAIN_SDK = (
    "from opentelemetry.sdk.trace import TracerProvider;"
    "from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter"
)
JQ_OVER_OTLP = (
    ".resourceSpans[].scopeSpans[].spans[]"
    ' | select(any(.attributes[]; .key == "gen_ai.tool.call.result" and .value.stringValue == "0.0109"))'
    " | .spanId"
)
JQ_OVER_FLAT = 'select(.attributes["gen_ai.tool.call.result"] == "0.0109") | .span_id'


def record(runs):
    """Amounts, rates and customers all vary, so little repeats from one run to the next."""
    import whichspan

    whichspan.instrument({"store": {"max_size": "20GB"}})
    chance = random.Random(1)
    faulty = set(chance.sample(range(runs), FAULTY_RUNS))

    @whichspan.step
    def plan(question):
        amount, currency = question.split()[1:3]
        return {"amount": int(amount), "base": currency}

    @whichspan.tool(contract=whichspan.Contract(min=1, max=500, on_violation="mark"))
    def fx_rate(base, quote):
        return 0.0109 if base == "EUR" else round(chance.uniform(50, 110), 4)

    @whichspan.tool
    def compute_total(amount, rate):
        return round(amount * rate, 2)

    @whichspan.step
    def summarise(total):
        return f"That comes to {total:,.2f} INR."

    for number in range(runs):
        with whichspan.run("quote", conversation=f"c-{number // 3}", labels={"ticket": f"T-{number}"}):
            currency = "EUR" if number in faulty else chance.choice(["USD", "GBP", "CHF", "SGD"])
            order = plan(f"Quote {chance.randrange(10, 90_000)} {currency} for order ORD-{number:07}")
            summarise(compute_total(order["amount"], fx_rate(order["base"], "INR")))
        if number % 5000 == 0:
            whichspan.flush(60)
    whichspan.flush(60)


def flatten(otlp, flat):
    """The same spans, one on each line with attributes as an object, which is the form that suits jq best."""
    with otlp.open() as lines, flat.open("w") as output:
        for line in lines:
            for group in json.loads(line)["resourceSpans"]:
                for span in (span for scope in group["scopeSpans"] for span in scope["spans"]):
                    attributes = {
                        pair["key"]: next(iter(pair["value"].values())) for pair in span["attributes"]
                    }
                    ids = {
                        "trace_id": span["traceId"],
                        "span_id": span["spanId"],
                        "parent_id": span.get("parentSpanId"),
                    }
                    times = {"start": span["startTimeUnixNano"], "end": span["endTimeUnixNano"]}
                    output.write(
                        json.dumps({**ids, "name": span["name"], **times, "attributes": attributes}) + "\n"
                    )


def measure(command, folder, repeats=1):
    """The least CPU seconds, the peak megabytes, and the output."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("OTEL_", "WHICHSPAN_"))}
    environment["PYTHONPATH"] = str(Path(__file__).parents[1])
    # An installed package has its bytecode compiled, whatever this shell says about writing it.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    environment["PYTHONPYCACHEPREFIX"] = str(folder.parent / "bytecode")
    results = []
    for _ in range(repeats):
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=errors, env=environment)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                errors.seek(0)
                sys.exit(f"{command} failed: {errors.read().decode()}")
            output.seek(0)
            results.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read().decode()))
    return min(results)


def prepare(spans, folder):
    if not (folder / ".whichspan").exists():
        folder.mkdir(parents=True, exist_ok=True)
        script = f"from benchmarks.desk import record; record({spans // SPANS_PER_RUN})"
        measure([sys.executable, "-c", script], folder)
    (folder / ".whichspan" / "index.db").unlink(missing_ok=True)


def megabytes_of(folder, file):
    return f"{(folder / '.whichspan' / file).stat().st_size / 1e6:,.0f} MB"


def start_up(folder):
    prepare(100, folder)
    sdk = measure([sys.executable, "-c", PLAIN_SDK], folder, 7)[0]
    print(f"\nStart-up, against importing the plain SDK and its exporter ({sdk * 1000:.0f} ms)")
    for arguments in (["--help"], ["find", "0.0109"], ["find", "EUR"], ["runs"]):
        seconds = measure([*WHICHSPAN, *arguments], folder, 7)[0]
        print(f"  {' '.join(arguments):<40}{seconds * 1000:6.0f} ms  {seconds / sdk:.2f} times")


def at_scale(spans, folder, with_jq):
    prepare(spans, folder)
    print(f"\n{spans:,} spans, in a store of {megabytes_of(folder, 'store.db')}")

    def report(title, command, repeats=3):
        seconds, megabytes, output = measure(command, folder, repeats)
        print(f"  {title:<40}{seconds:6.2f} s  {megabytes:5.0f} MB", flush=True)
        return seconds, output

    def timed(*arguments):
        return report(" ".join(arguments), [*WHICHSPAN, *arguments])

    first, _ = report("find 0.0109, with no index yet", [*WHICHSPAN, "find", "0.0109"], 1)
    later, output = timed("find", "0.0109", "--json")
    origins = {hit["span_id"]: hit["trace_id"] for hit in json.loads(output) if hit["role"] == "origin"}
    assert len(origins) == FAULTY_RUNS
    trace = min(origins.values())[:12]
    timed("find", "ORD-0001234")
    timed("find", "USD")
    timed("find", "--min", "0.01", "--max", "0.02")
    timed("find", r"ORD-000123\d", "--regex")
    timed("find", "0.011", "--tolerance", "2%")
    timed("find", "--min", "100", "--max", "100.02")
    timed("runs")
    timed("runs", "--status", "failed")
    timed("runs", "--label", "ticket=T-1234")
    timed("show", trace)
    timed("why", trace)
    print(f"  the index takes {megabytes_of(folder, 'index.db')}")
    if with_jq:
        report("export --to spans.jsonl", [*WHICHSPAN, "export", "--to", "spans.jsonl"], 1)
        flatten(folder / "spans.jsonl", folder / "flat.jsonl")
        for title, program, file in (
            ("OTLP", JQ_OVER_OTLP, "spans.jsonl"),
            ("flat", JQ_OVER_FLAT, "flat.jsonl"),
        ):
            seconds, output = report(f"jq over {title} JSON Lines", ["jq", "-r", program, file], 1)
            assert set(output.split()) == origins.keys()
            print(
                f"    find is {seconds / later:.1f} times faster; the first find {seconds / first:.1f} times"
            )
            (folder / file).unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--spans", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the stores for the next time")
    parser.add_argument("--no-jq", action="store_true")
    options = parser.parse_args()
    if not options.no_jq and not shutil.which("jq"):
        parser.error("jq is not installed; install it, or give --no-jq")
    with tempfile.TemporaryDirectory() as scratch:
        home = options.keep or Path(scratch)
        start_up(home / "small")
        for spans in options.spans:
            at_scale(spans, home / str(spans), not options.no_jq)


if __name__ == "__main__":
    main()
