import shutil
import sqlite3
import threading
import time
from contextlib import closing

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from tests.support.otlp import HttpSink, Reply, free_port, stored_spans, wait_until
from whichspan.export import drops, local_copy, sender
from whichspan.export import outbox as outboxes
from whichspan.export.exporter import Exporter, in_use
from whichspan.export.outbox import close_all
from whichspan.store.store import Store


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / ".whichspan") as store:
        yield store


def names(spans):
    return sorted(span.name for span in spans)


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_nothing_is_started_or_written_until_there_is_a_span(open_outbox, http, tmp_path):
    assert open_outbox(http, export={"local": True}).flush(5)
    assert not [thread for thread in threading.enumerate() if thread.name == "whichspan-outbox"]
    assert not list(tmp_path.iterdir())


def test_spans_arrive_unasked_and_the_store_has_the_same_bytes(open_outbox, sink, ended, store):
    outbox = open_outbox(sink, export={"local": True})
    for count in (1, 2):  # the second finds the threads asleep
        outbox.put(ended(), {"n": count})
        sink.wait_for(count, timeout=20)
    wait_until(lambda: len(store.batch_ids()) == 2)
    assert [data for _, data in store.batches()] == [request.body for request in sink.accepted]
    assert all(thread.daemon for thread in threading.enumerate() if thread.name.startswith("whichspan"))


def test_a_healthy_endpoint_needs_no_disk(open_outbox, http, ended, store, monkeypatch):
    monkeypatch.setattr(sender, "_OVERDUE", 60)  # however slow the machine
    outbox = open_outbox(http)
    outbox.put(ended(), {})
    assert outbox.flush(30)
    assert len(http.spans()) == 1
    assert not store.exists()


def test_whole_values_reach_the_store_and_not_the_endpoint(open_outbox, http, ended, store):
    outbox = open_outbox(http, export={"local": True})
    outbox.put(ended(), {"value": b'"[cut:all]"'}, {"value": [b'["first",', b'"second"]']})
    assert outbox.flush(30)
    [span] = http.spans()
    assert store.whole(span.trace_id, span.span_id, "value") == b'["first","second"]'
    assert b"second" not in http.requests[0].body


def test_spans_wait_on_disk_and_are_sent_once_when_the_endpoint_returns(open_outbox, ended, store, caplog):
    port = free_port()
    outbox = open_outbox(export={"endpoint": f"http://127.0.0.1:{port}"})
    for name in "abc":
        outbox.put(ended(name), {})
        assert outbox.flush(30)
    assert store.waiting.summary() == {f"http://127.0.0.1:{port}/v1/traces": 3}
    with HttpSink(port) as sink:
        wait_until(lambda: not store.waiting.summary())
        assert names(sink.spans()) == ["a", "b", "c"]
    assert caplog.text.count("is not taking spans (Connection refused)") == 1


def test_waiting_spans_go_to_their_own_endpoint_and_its_credentials_stay_off_the_disk(
    open_outbox, http, ended, store, monkeypatch
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=hunter2")
    http.respond = lambda _: Reply(503)
    export = {"endpoint": http.url.replace("//", "//me:hunter2@") + "?key=hunter2"}
    open_outbox(export=export).put(ended("first"), {})
    close_all()
    assert b"first" in on_disk(store.folder)
    assert b"hunter2" not in on_disk(store.folder)
    with HttpSink() as other:
        outbox = open_outbox(other)
        outbox.put(ended("second"), {})
        assert outbox.flush(30)
        assert names(other.spans()) == ["second"]
    http.respond = lambda _: None
    open_outbox(export=export)
    assert names(http.wait_for(1)) == ["first"]


def test_retry_after_is_obeyed_even_by_flush(open_outbox, http, ended):
    times = []
    http.respond = lambda _: (
        times.append(time.monotonic()) or (len(times) < 2 and Reply(429, {"retry-after": "1"}))
    )
    outbox = open_outbox(http)
    outbox.put(ended(), {})
    wait_until(lambda: outbox.flush(30) and http.accepted)
    assert times[1] - times[0] >= 1


def test_a_hanging_endpoint_holds_up_neither_the_store_nor_flush(open_outbox, sink, ended, store):
    sink.hanging = True
    outbox = open_outbox(sink, export={"local": True})
    outbox.put(ended("in flight"), {})
    wait_until(lambda: sink.requests)
    outbox.put(ended("behind it"), {})
    wait_until(
        lambda: sum(store.waiting.summary().values()) == len(stored_spans(store.folder)) == 2, timeout=8
    )
    assert outbox.flush(1)
    sink.hanging = False
    wait_until(lambda: not store.waiting.summary())
    assert names(sink.spans()) == ["behind it", "in flight"]


def test_a_slow_answer_leaves_nothing_to_be_sent_again(open_outbox, http, ended, store):
    http.respond = lambda _: wait_until(store.waiting.summary) and None
    outbox = open_outbox(http)
    outbox.put(ended(), {})
    assert outbox.flush(30)
    assert (len(http.requests), store.waiting.summary()) == (1, {})


def test_refused_spans_are_counted_in_the_metric_the_store_and_the_report(
    open_outbox, http, ended, store, monkeypatch
):
    reader = InMemoryMetricReader()
    provider = MeterProvider([reader], shutdown_on_exit=False)
    monkeypatch.setattr("opentelemetry.metrics.get_meter", provider.get_meter)
    monkeypatch.setattr(drops, "_metric", drops._metric.__wrapped__)
    http.respond = lambda _: Reply(401)
    outbox = open_outbox(http)
    outbox.put_all([ended(), ended()])
    assert not outbox.flush(30)
    assert outbox.flush(30)
    assert store.drops() == {"refused": 2}
    assert drops.take_report() == "whichspan: dropped 2 spans: 2 refused (refused by the endpoint)"
    [metric] = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    [point] = metric.data.data_points
    assert (metric.name, point.value, point.attributes) == ("whichspan.dropped", 2, {"cause": "refused"})


def test_an_unwritable_disk_means_memory_and_one_warning(open_outbox, ended, store, caplog):
    store.folder.write_text("a file where the folder should be")
    outbox = open_outbox()
    for name in "ab":
        outbox.put(ended(name), {})
        assert not outbox.flush(30)
    store.folder.unlink()
    assert outbox.flush(30)
    assert names(stored_spans(store.folder)) == ["a", "b"]
    assert len(caplog.records) == 1


def test_without_a_disk_an_outage_is_ridden_out_in_memory(open_outbox, http, ended, store):
    store.folder.touch()
    http.respond = lambda _: Reply(503)
    outbox = open_outbox(http)
    outbox.put(ended(), {})
    assert not outbox.flush(30)
    http.respond = lambda _: None
    assert outbox.flush(30)
    assert len(http.spans()) == 1


@pytest.mark.parametrize("cause", ["unstored", "undelivered"])
def test_memory_is_bounded_and_what_does_not_fit_is_counted(
    open_outbox, http, ended, store, monkeypatch, cause
):
    monkeypatch.setattr(local_copy, "MAX_HELD_BYTES", 35_000)
    monkeypatch.setattr(sender, "MAX_HELD_BYTES", 35_000)
    store.folder.touch()
    http.respond = lambda _: Reply(503, {"retry-after": "1"})
    outbox = open_outbox(http if cause == "undelivered" else None)
    for name in "abcdefghij":
        outbox.put(ended(name), {"value": b"x" * 10_000})
        outbox.flush(30)
    store.folder.unlink()
    outbox.flush(30)
    kept = len(stored_spans(store.folder)) + sum(store.waiting.summary().values())
    assert 0 < kept <= 3
    assert store.drops() == {cause: 10 - kept}


def test_a_stuck_worker_costs_counted_spans_and_never_blocks_a_caller(open_outbox, ended, store, monkeypatch):
    monkeypatch.setattr(outboxes, "MAX_BYTES", 100_000)
    entered, released, append = threading.Event(), threading.Event(), Store.append
    monkeypatch.setattr(Store, "append", lambda *args: (entered.set(), released.wait(60), append(*args)))
    outbox = open_outbox()
    outbox.put(ended(), {})
    assert entered.wait(30)
    for _ in range(99):
        outbox.put(ended(), {"value": b"x" * 10_000})
    assert not outbox.flush(0.1)
    released.set()
    outbox.flush(30)
    assert len(stored_spans(store.folder)) == 11
    assert store.drops() == {"queue_full": 89}


def test_a_locked_store_only_delays_spans(open_outbox, ended, store, caplog):
    store.append([])
    outbox = open_outbox()
    with closing(sqlite3.connect(store.database.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        outbox.put(ended(), {})
        assert not outbox.flush(0.4)
    assert outbox.flush(30)
    assert (len(stored_spans(store.folder)), caplog.text) == (1, "")


def test_a_damaged_store_is_set_aside_and_a_new_one_begun(open_outbox, ended, store, caplog):
    store.folder.mkdir()
    store.database.path.write_bytes(b"not a database" * 1000)
    outbox = open_outbox()
    outbox.put(ended(), {})
    assert outbox.flush(30)
    [aside] = store.set_aside()
    assert (aside / "store.db").read_bytes() == b"not a database" * 1000
    assert len(stored_spans(store.folder)) == len(caplog.records) == 1


def test_a_store_deleted_under_a_running_service_is_made_again(open_outbox, ended, store):
    outbox = open_outbox()
    for name in "ab":
        shutil.rmtree(store.folder, ignore_errors=True)
        outbox.put(ended(name), {})
        assert outbox.flush(30)
    assert names(stored_spans(store.folder)) == ["b"]


def test_the_service_keeps_the_store_to_its_size(open_outbox, ended, store):
    outbox = open_outbox(store={"max_size": "2MB"})
    for number in range(100):
        outbox.put(ended(str(number)), {"value": b"x" * 100_000})
        assert outbox.flush(30)
        assert store.size() <= 2_000_000
    assert stored_spans(store.folder)[-1].name == "99"


def test_spans_from_many_threads_all_arrive_once(open_outbox, http, ended):
    outbox = open_outbox(http)

    def work(thread):
        for number in range(2000):
            outbox.put(ended(f"{thread}.{number}"), {} if number % 50 else None)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert outbox.flush(60)
    assert len(set(seen := names(http.spans()))) == len(seen) == 16_000


def test_the_exporter_redacts_and_delivers_for_a_hand_wired_pipeline(http):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(Exporter({"export": {"endpoint": http.url}})))
    assert in_use()
    provider.get_tracer("app").start_span("login", attributes={"password": "hunter2"}).end()
    provider.shutdown()
    assert http.wait_for(1)[0].attributes == {"password": "[redacted:password]"}
    assert not in_use()
