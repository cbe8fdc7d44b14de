"""python -m benchmarks.peers [--rows scalars,2kb] [--peers sdk,genai] [--processes 5]"""

import argparse
import json
import os
import subprocess
import tempfile

from benchmarks.peers.environments import CHECKOUT, PACKAGES, python_for
from benchmarks.peers.model_rows import MODEL_ROWS
from benchmarks.peers.rows import ROWS, Row
from benchmarks.peers.sink import counting_sink
from benchmarks.peers.tracers import environment

ALL_ROWS = ROWS | MODEL_ROWS | {"start-up": Row("Import and set-up", None, 0, 0)}


def run_once(peer, name, sink):
    python = python_for("sdk" if peer == "untraced" else peer.partition("_")[0])
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("OTEL_")}
    sink.spans = 0
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [python, "-m", "benchmarks.peers.worker", peer, name],
            env=inherited | environment(sink.url) | {"PYTHONPATH": str(CHECKOUT)},
            cwd=folder,
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise SystemExit(f"{peer} failed on {name}:\n{done.stderr}")
    figures = json.loads(done.stdout.splitlines()[-1])
    expected = 0 if peer == "untraced" or peer.endswith("_discarding") else figures["spans"]
    if sink.spans < expected or (sink.spans and not figures["spans"]):
        raise SystemExit(f"{peer} delivered {sink.spans} of {expected} spans on {name}:\n{done.stderr}")
    return figures


def measure(name, peers, processes, sink):
    """By peer, the CPU that it adds to the untraced work, as (calling thread, whole process)."""
    samples = {peer: [] for peer in ["untraced", *peers]}
    for _ in range(processes):  # in turns, so that a busy moment falls on everyone
        for peer, taken in samples.items():
            taken.append(run_once(peer, name, sink))
    # A busy host only ever adds time, so the quietest process says most.
    least = {
        peer: [min(each[part] for each in taken) for part in ("thread", "process")]
        for peer, taken in samples.items()
    }
    base = least.pop("untraced")
    return {peer: (thread - base[0], process - base[1]) for peer, (thread, process) in least.items()}


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--rows", default=",".join(ALL_ROWS))
    parser.add_argument("--peers", default=",".join(list(PACKAGES)[1:]))
    parser.add_argument("--processes", type=int, default=5)
    options = parser.parse_args()
    wanted = ["whichspan", *options.peers.split(",")]
    print("Microseconds of CPU for each span, as calling thread / whole process.\n")
    print(f"| Work | {' | '.join(wanted)} | whichspan ÷ cheapest peer |\n|{'---|' * (len(wanted) + 2)}")
    with counting_sink() as sink:
        for name in options.rows.split(","):
            row = ALL_ROWS[name]
            if row.needs_data and not os.environ.get("WHICHSPAN_TEST_DATA"):
                print(f"| {row.title} | skipped: WHICHSPAN_TEST_DATA is not set |")
                continue
            peers = [peer for peer in row.peers or wanted if peer.partition("_")[0] in wanted]
            measured = measure(name, peers, options.processes, sink)
            figures = {peer.partition("_")[0]: pair for peer, pair in measured.items()}
            cells = ["{:,.1f} / {:,.1f}".format(*figures[peer]) if peer in figures else "" for peer in wanted]
            ours = figures.pop("whichspan")
            ratios = [f"{ours[i] / min(pair[i] for pair in figures.values()):.2f}" for i in (0, 1) if figures]
            print(f"| {row.title} | {' | '.join(cells)} | {' / '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    main()
