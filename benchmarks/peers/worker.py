"""One tracer on one row, in a process of its own. Prints microseconds of CPU for each span."""

import json
import statistics
import sys
import time

from benchmarks.peers import tracers

ROUNDS = 9


def start_up(peer):
    before = time.process_time()
    tracer = getattr(tracers, peer)({"min": 1, "max": 500})
    tracer.tool(start_up)
    spent = (time.process_time() - before) * 1e6
    return {"thread": spent, "process": spent, "spans": 0}


def measure(peer, name):
    from benchmarks.peers.model_rows import MODEL_ROWS
    from benchmarks.peers.rows import ROWS

    row = (ROWS | MODEL_ROWS)[name]
    tracer = getattr(tracers, peer)(row.contract)
    once = row.prepare(tracer)
    calling, whole = [], []
    for _ in range(ROUNDS + 1):
        process, thread = time.process_time(), time.thread_time()
        for _ in range(row.per_round):
            once()
        calling.append(time.thread_time() - thread)
        tracer.flush()  # rounds are short enough for every queue, so nobody gains by dropping spans
        whole.append(time.process_time() - process)
    spans = row.spans * row.per_round
    return {
        "thread": statistics.median(calling[1:]) / spans * 1e6,
        "process": statistics.median(whole[1:]) / spans * 1e6,
        "spans": spans * (ROUNDS + 1),
    }


if __name__ == "__main__":
    peer, name = sys.argv[1:]
    print(json.dumps(start_up(peer) if name == "start-up" else measure(peer, name)))
