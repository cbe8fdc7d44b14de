"""What a replay costs beside the traced run that it repeats, and what the plugin adds to a pytest run.

python -m benchmarks.replay [tau] [calls] [commands] [plugin]     # all, if none is named

`tau` needs WHICHSPAN_TEST_DATA. Times are CPU time.
"""

import contextlib
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

import whichspan
from tests.support.tracing import stored_runs
from whichspan.policy import load_policy
from whichspan.replay.project import Project
from whichspan.replay.rerun import Options, replay_run

ROOT = Path(__file__).parents[1]


def timed(work):
    started = time.process_time()
    result = work()
    return result, time.process_time() - started


def timed_program(*command, **environment):
    """The median of five."""
    times = []
    for _ in range(5):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(
            [sys.executable, *command], env=os.environ | environment, capture_output=True, check=True
        )
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return statistics.median(times)


def record_and_replay(work):
    whichspan.instrument({}, announce=False)
    _, recording = timed(lambda: (work(), whichspan.flush(300)))
    runs = stored_runs()
    whichspan.uninstrument()
    project = Project(replace(load_policy({}), folder=ROOT))
    options = Options(is_own_store=True)
    verdicts, replaying = timed(lambda: [replay_run(project, run, options).verdict for run in runs])
    return runs, verdicts.count("same"), recording, replaying


def tau():
    from tests.replay import airline
    from tests.support import tau

    if not (data := os.environ.get("WHICHSPAN_TEST_DATA")):
        return print("tau: skipped, as WHICHSPAN_TEST_DATA is not set")
    recordings = tau.load(data)
    runs, same, recording, replaying = record_and_replay(lambda: airline.record(recordings))
    answered = sum(len(run.model_calls) + len(run.tools) for run in runs)
    return print(
        f"tau: {same} of {len(runs)} runs the same, {answered:,} calls answered, in {replaying:.1f} s "
        f"({replaying / len(runs) * 1000:.0f} ms a run); "
        f"{replaying / recording:.2f} of recording them on loopback"
    )


@whichspan.tool
def price(number, note):
    return {"number": number, "price": number * 1.5}


@whichspan.run
def many(count):
    return sum(price(number, "x" * 100)["price"] for number in range(count))


def calls():
    from benchmarks.replay import many

    for count in (1_000, 10_000):
        shutil.rmtree(".whichspan", ignore_errors=True)
        _, same, recording, replaying = record_and_replay(lambda count=count: many(count))
        assert same == 1
        each = replaying / count * 1e6
        print(
            f"calls: {count:,} in one run, {each:.0f} µs each; {replaying / recording:.1f} of recording them"
        )


def commands():
    shutil.copytree(ROOT / "examples" / "incident", ".", dirs_exist_ok=True)
    subprocess.run([sys.executable, "quotes.py"], capture_output=True, check=True)
    trace = stored_runs()[-1].trace_id
    show = timed_program("-m", "whichspan", "show", trace)
    replay = timed_program("-m", "whichspan", "replay", trace, "fx_rate")
    one = timed_program("-m", "whichspan", "golden")
    case = Path("golden/dollars.yaml").read_text()
    for number in range(500):
        Path(f"golden/{number}.yaml").write_text(case.replace("case: dollars", f"case: c{number}"))
    more = (timed_program("-m", "whichspan", "golden") - one) / 500
    print(f"commands: replay of one step {replay:.2f} s, {replay / show:.1f} of `show`")
    print(f"commands: golden {one:.2f} s for one case, and {more * 1000:.1f} ms for each further one")


def plugin():
    Path("test_nothing.py").write_text("def test_nothing():\n    pass\n")
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    without = timed_program("-m", "pytest", **alone)
    loaded = timed_program("-m", "pytest", "-p", "whichspan.replay.pytest_plugin", **alone)
    print(f"plugin: a pytest run of one test takes {loaded / without:.2f} of the time without the plugin")


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT))
    parts = {part.__name__: part for part in (tau, calls, commands, plugin)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            parts[name]()
