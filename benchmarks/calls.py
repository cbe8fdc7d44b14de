"""Each kind of call and each rule, beside a plain traced call: python -m benchmarks.calls"""

import asyncio
import contextlib
import dataclasses
import os
import tempfile
import time
from decimal import Decimal

import pydantic
from opentelemetry.sdk.trace import TracerProvider

import whichspan
from whichspan import Contract


@dataclasses.dataclass
class Line:
    sku: str
    price: Decimal


class Order(pydantic.BaseModel):
    lines: list[Line]


def rate(base):
    return 91.8


async def async_rate(base):
    return 91.8


def rates(base):
    yield from [91.8] * 100


def fails(base):
    raise LookupError(base)


def cost(function, calls=1000):
    """Microseconds of CPU in the whole process, delivery included; the best of five."""
    best = float("inf")
    for _ in range(5):
        started = time.process_time()
        function(calls)
        whichspan.flush(60)
        best = min(best, time.process_time() - started)
    return best / calls * 1e6


def repeated(function, then=lambda result: result):
    def run(calls):
        with whichspan.run("benchmark"):
            for _ in range(calls):
                then(function("EUR"))

    return run


def caught(function):
    def call(base):
        with contextlib.suppress(Exception):
            function(base)

    return call


def awaited(function):
    async def run(calls):
        with whichspan.run("benchmark"):
            for _ in range(calls):
                await function("EUR")

    return lambda calls: asyncio.run(run(calls))


def main():
    tool = whichspan.tool
    order = Order(lines=[Line(f"SKU-{number}", Decimal("9.90")) for number in range(50)])
    rows = list(range(1_000_000))
    schema = Contract(schema={"type": "number", "minimum": 1})
    figures = {"Before `instrument()`": cost(repeated(tool(rate)))}
    whichspan.instrument({}, announce=False)
    figures |= {
        "A tool, into the local store": (plain := cost(repeated(tool(rate)), 20_000)),
        "With a range contract": cost(repeated(tool(rate, contract=Contract(min=1, max=500))), 20_000),
        "With a schema contract": cost(repeated(tool(rate, contract=schema))),
        "Blocked": cost(repeated(caught(tool(rate, contract=Contract(max=1))))),
        "Raising": cost(repeated(caught(tool(fails)))),
        "Async": cost(awaited(tool(async_rate))),
        "A generator of 100 items": cost(repeated(tool(rates), list), 200),
        "A pydantic model of 50 dataclasses": cost(repeated(tool(lambda base: order)), 200),
        "A list of a million": cost(repeated(tool(lambda base: rows)), 2),
    }
    whichspan.instrument({}, tracer_provider=TracerProvider(), announce=False)
    figures["On an app's provider, before its exporter"] = cost(repeated(tool(rate)))
    whichspan.uninstrument()
    print("| Call | CPU, µs | Beside a plain tool |\n|---|---|---|")
    for name, figure in figures.items():
        print(f"| {name} | {figure:,.1f} | {figure / plain:,.2f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
