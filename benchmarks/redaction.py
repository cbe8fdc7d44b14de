"""What redaction costs, beside ``json.dumps`` of the same value in the same run.

python -m benchmarks.redaction        # the tau-bench rows need WHICHSPAN_TEST_DATA
"""

import itertools
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

from whichspan.policy.schema import Redact
from whichspan.redaction import Redactor
from whichspan.redaction.key import HashKey
from whichspan.values.snapshot import snapshot

REDACTOR = Redactor(Redact(), HashKey.ephemeral())
TRACE_IDS = itertools.count(1)
CUSTOMER = {"first_name": "Ada", "last_name": "Quill", "street": "12 Larch Way", "dob": "1990-04-05"}
AWKWARD = [
    *("PWD=/", "auth:\n ", "key=Ab1", "%41", "input_value=", "A B <a@b.co>", "mysql ", "1,", "a,token\n"),
    *("a", "1", "1 ", "1111 ", "a@", "a.", "@a.", "\\", '"', "[", ":", "+1", "sk-", "eyJ", "://a:", "GB11 "),
    *(
        "password",
        "password=",
        "password='",
        "token:{",
        "'token',",
        "name='A',",
        "--token ",
        "Bearer ",
        "curl ",
    ),
    *("-----BEGIN PRIVATE KEY-----", "phone ", "Ada ", "1990 ", "Larch ", "email,dob\n", "[redacted:", "é"),
]


def cpu(work, rounds=5):
    """The least CPU time of a few rounds, in seconds for one call."""
    start = time.process_time()
    work()
    repeats = max(1, int(0.02 / max(time.process_time() - start, 1e-6)))
    best = float("inf")
    for _ in range(rounds):
        start = time.process_time()
        for _ in range(repeats):
            work()
        best = min(best, (time.process_time() - start) / repeats)
    return best


def compare(label, runs, knows=None):
    """Each list of values is one run. A new run knows nothing, so no round gains from the one before."""
    snapshots = [[snapshot(value) for value in values] for values in runs]
    count = sum(map(len, runs))
    informed = REDACTOR.for_run(next(TRACE_IDS))
    informed.json(snapshot(knows))

    def redact():
        for values in snapshots:
            run = informed if knows else REDACTOR.for_run(next(TRACE_IDS))
            for data in values:
                run.json(data)

    ours = cpu(redact) / count
    dumps = cpu(lambda: [json.dumps(value) for values in runs for value in values]) / count
    size = sum(len(data) for values in snapshots for data in values) // count
    print(f"{label:52}{size:>9,}{ours * 1e6:>11.2f}{ours / dumps:>9.2f}")


def orders(count):
    chance = random.Random(0)
    return [
        {
            "id": f"ord_{chance.getrandbits(40):x}",
            "name": chance.choice(["Desk lamp", "Oak shelf", "Wool rug"]),
            "price": round(chance.uniform(1, 500), 2),
            "created": 1_700_000_000_000 + chance.getrandbits(32),
        }
        for _ in range(count)
    ]


def own_values():
    small = [{"base": "EUR", "quote": "INR", "amount": amount} for amount in range(500)]
    prose = "The shipment left the depot on time, and should arrive within three working days. "
    compare("small, clean", [small])
    compare("small, clean, in a run that knows a customer", [small], CUSTOMER)
    compare("small, with a password", [[{"user": "ada", "password": f"hunter{n}x"}] for n in range(200)])
    for label, count in (("2 KB", 25), ("100 KB", 1250)):
        compare(f"{label} of records, clean", [[orders(count)]])
        compare(f"{label} of records, in a run that knows a customer", [[orders(count)]], CUSTOMER)
        compare(f"{label} of records, with one e-mail", [[[*orders(count), {"by": "ada@example.org"}]]])
        compare(f"{label} of prose, with one e-mail", [[prose * count + "ada@example.org"]])
        compare(f"{label} of prose, with one password", [[prose * count + "password=hunter2x"]])


def tau_bench(folder):
    users = json.loads((folder / "airline-users.json").read_bytes())
    runs = [run["traj"] for run in json.loads((folder / "gpt-4o-airline.json").read_bytes())]
    compare("tau-bench: a customer's record", [[user] for user in users.values()])
    compare("tau-bench: 100 records in one value", [[list(users.values())[:100]]])
    compare("tau-bench: tool results", [[m["content"] for m in run if m["role"] == "tool"] for run in runs])
    compare("tau-bench: each message once", runs)
    compare("tau-bench: a whole conversation", [[run] for run in runs])


def awkward_text():
    """Every finder is set off, then given a long repetition. Linear time gives a growth near 10."""
    bait = (
        "a@b.co 4111111111111111 password=x1 sk-12345678 eyJ12345678. ://a:b@c GB11ABCDEFGHIJKL +14155550132 "
    )
    bait += "PRIVATE KEY----- Bearer abcdef1  -u a:b phone 0123456789 password is x1 id,email,dob\n"

    def seconds(unit, size):
        text = bait + unit * (size // len(unit))

        def redact():
            run = REDACTOR.for_run(next(TRACE_IDS))
            run.json(snapshot(CUSTOMER))
            run.text(text)

        return cpu(redact, rounds=2)

    times = {unit: (seconds(unit, 10_000), seconds(unit, 100_000)) for unit in AWKWARD}
    steepest = max(times, key=lambda unit: times[unit][1] / times[unit][0])
    slowest = max(times, key=lambda unit: times[unit][1])
    print(
        f"\nAwkward text, 10 KB to 100 KB: at worst {times[steepest][1] / times[steepest][0]:.1f} times",
        end="",
    )
    print(
        f" the time ({steepest!r}); the slowest 100 KB takes {times[slowest][1] * 1e3:.0f} ms ({slowest!r})"
    )


def start_up():
    program = (
        "import time, opentelemetry.sdk.trace, whichspan.policy.schema as schema\n"
        "start = time.process_time()\n"
        "from whichspan.redaction import Redactor, key\n"
        "Redactor(schema.Redact(), key.HashKey.ephemeral()).for_run(1).json(b'[1]')\n"
        "print(time.process_time() - start)"
    )
    best = min(float(subprocess.check_output([sys.executable, "-c", program])) for _ in range(5))
    print(f"Import, construction and first call: {best * 1e3:.1f} ms")


if __name__ == "__main__":
    print(f"{'':52}{'bytes':>9}{'CPU µs':>11}{'/ dumps':>9}")
    own_values()
    if data := os.environ.get("WHICHSPAN_TEST_DATA"):
        tau_bench(Path(data) / "tau-bench")
    else:
        print("tau-bench: skipped, as WHICHSPAN_TEST_DATA is not set")
    awkward_text()
    start_up()
