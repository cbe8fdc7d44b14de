"""The work that every tracer is given. Values differ from call to call, so that no cache can answer."""

import itertools
import json
import os
import random
from collections import namedtuple
from pathlib import Path

# ``prepare(tracer)`` returns a function that does the work once, making ``spans`` spans.
Row = namedtuple(
    "Row", "title prepare spans per_round contract peers needs_data", defaults=(None, None, False)
)

_SENTENCE = "the order was shipped from our warehouse and should arrive within 3 days unless customs hold it"
WORDS = _SENTENCE.split()


def _tool_row(title, results, per_round, contract, **more):
    def prepare(tracer):
        values = itertools.cycle(results())
        numbers = itertools.count()

        @tracer.tool
        def lookup_tool(currency, amount):
            return next(values)

        @tracer.run
        def task(question):
            for _ in range(4):
                lookup_tool("EUR", next(numbers))
            return "done"

        return lambda: task("What does it cost?")

    return Row(title, prepare, 5, per_round, contract, **more)


def _rates():
    chance = random.Random(1)
    return [round(chance.uniform(10, 99), 4) for _ in range(5000)]


def _nested(size):
    chance = random.Random(2)

    def line():
        return {
            "sku": f"SKU-{chance.randrange(10**5)}",
            "title": " ".join(chance.choices(WORDS, k=4)),
            "price": round(chance.uniform(1, 400), 2),
            "quantity": chance.randrange(1, 9),
            "tags": chance.choices(WORDS, k=2),
        }

    count = size // len(json.dumps(line()))
    return lambda: [
        {"total": chance.uniform(1, 400), "items": [line() for _ in range(count)]} for _ in range(50)
    ]


def _prose():
    chance = random.Random(3)
    sentences = (" ".join(chance.choices(WORDS, k=12)).capitalize() + "." for _ in itertools.count())
    return [" ".join(itertools.islice(sentences, 2000))[:100_000] for _ in range(20)]


def _public(name):
    return json.loads((Path(os.environ["WHICHSPAN_TEST_DATA"]) / "tau-bench" / name).read_bytes())


def _recorded_results():
    messages = (message for run in _public("gpt-4o-airline.json") for message in run["traj"])
    texts = [message["content"] for message in messages if message["role"] == "tool"]
    return [json.loads(text) if text[:1] in ("{", "[") else text for text in texts]


def _customers():
    customers = list(_public("airline-users.json").values())
    return [customers[start : start + 125] for start in range(0, 375, 25)]


_RANGE = {"min": 1, "max": 500}
_TOTAL = {"path": "result.total", **_RANGE}
_AMOUNT = {"path": "arguments.amount", "min": 0}

ROWS = {
    "scalars": _tool_row("Tool, scalars", _rates, 200, _RANGE),
    "2kb": _tool_row("Tool, 2 KB nested", _nested(2000), 100, _TOTAL),
    "100kb": _tool_row("Tool, 100 KB nested", _nested(100_000), 6, _TOTAL),
    "text": _tool_row("Tool, 100 KB text", _prose, 6, {"type": "string"}),
    "real": _tool_row("Tool, tau-bench results", _recorded_results, 100, _AMOUNT, needs_data=True),
    "customers": _tool_row("Tool, 100 KB of customers", _customers, 3, _AMOUNT, needs_data=True),
    "discarded": _tool_row(
        "Tool, scalars, not sampled",
        _rates,
        200,
        _RANGE,
        peers=["whichspan_discarding", "logfire_discarding"],
    ),
}
