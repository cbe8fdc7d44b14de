"""The Collector is killed under load, and the service is restarted before it returns."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.cli import whichspan
from whichspan.policy import load_policy
from whichspan.runs.query import Query
from whichspan.runs.sources import open_source

from .quote_service import SPANS_OF_A_RUN, QuoteService
from .servers import eventually

OUTAGE_SECONDS = 30


def keep_asking(app, answered, finished):
    """Up to a hundred requests a second, each for an amount of its own."""
    for amount in itertools.count(1):
        if finished.wait(0.01):
            return
        try:
            app.ask(f"{amount} USD")
        except OSError:  # the service is restarting, and never saw this request
            continue
        answered.append(amount)


def test_every_span_reaches_jaeger_and_none_is_shown_twice(tmp_path, own_collector, own_jaeger):
    answered, finished = [], threading.Event()

    def answer_some_more():
        enough = len(answered) + 300
        eventually(lambda: len(answered) >= enough, "300 more answers")

    with QuoteService(tmp_path / "app", own_collector.http_endpoint) as app, ThreadPoolExecutor() as pool:
        load = pool.submit(keep_asking, app, answered, finished)
        try:
            answer_some_more()
            own_jaeger.wait_for("quotes", 1)
            own_collector.kill()
            back_at = time.monotonic() + OUTAGE_SECONDS
            answer_some_more()
            app.restart()
            answer_some_more()
            time.sleep(max(0, back_at - time.monotonic()))
            own_collector.start()
            answer_some_more()
        finally:
            finished.set()
        load.result()
        own_jaeger.wait_for("quotes", len(answered) * len(SPANS_OF_A_RUN))

    runs = list(open_source(own_jaeger.url, load_policy({})).runs(Query(service="quotes")))
    assert sorted(run.named("plan")[0].result["amount"] for run in runs) == answered
    assert all([step.name for step in run.steps] == SPANS_OF_A_RUN for run in runs)
    assert len(whichspan("runs", "--all", "--json", "--from", own_jaeger.url).json) == len(answered)
