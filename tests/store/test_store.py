import os
import sqlite3
import stat
import subprocess
import time
from contextlib import closing

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.otlp import decode, stored_spans
from whichspan.errors import InputError
from whichspan.policy import schema
from whichspan.store.batches import Batch, Whole
from whichspan.store.errors import StoreDamaged, StoreError
from whichspan.store.store import Store

A, B, C = "aa" * 16, "bb" * 16, "cc" * 16
SPAN = "01" * 8
URL = "http://collector/v1/traces"


def batch(*spans):
    """From (trace id, name) pairs."""
    listed = [{"trace_id": bytes.fromhex(trace), "name": name} for trace, name in spans]
    request = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": listed}]}])
    return Batch(request.SerializeToString(), len(spans))


def names(store):
    return [span.name[:20].strip() for span in stored_spans(store.folder)]


def files(store):
    return {file.name: file.read_bytes() for file in store.folder.iterdir()}


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "my store? #1%") as store:
        yield store


@pytest.fixture
def days_pass(monkeypatch):
    def days_pass(days):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + days * 86_400)

    return days_pass


def test_a_missing_store_reads_as_empty_and_stays_missing(store):
    assert (store.batch_ids(), store.read(1), store.identity(), store.whole(A, SPAN, "a")) == (
        [],
        None,
        None,
        None,
    )
    assert (store.drops(), store.size(), store.trim(), store.purge([A]).spans) == ({}, 0, 0, 0)
    assert not store.folder.exists()


def test_batches_come_back_in_order_by_id(store):
    first, second = batch((A, "a")), batch((B, "b"))
    store.append([first, second])
    assert store.batch_ids() == [1, 2]
    assert store.read(1) == first.data
    assert list(store.batches(after=1)) == [(2, second.data)]


def test_files_are_private_and_git_ignores_them(store, tmp_path):
    previous = os.umask(0)
    try:
        store.append([batch((A, "a"))])
    finally:
        os.umask(previous)
    assert stat.S_IMODE(store.folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in store.folder.iterdir()} == {0o600}
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    assert subprocess.check_output(["git", "-C", tmp_path, "status", "--porcelain"]) == b""


def test_a_newer_format_is_refused_and_left_untouched(store):
    store.append([batch((A, "a"))])
    store.close()
    with closing(sqlite3.connect(store.database.path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    before = files(store)
    for use in (store.batch_ids, store.trim, lambda: store.append([]), lambda: store.purge([A])):
        with pytest.raises(StoreError, match=r"has format 2.*upgrade whichspan"):
            use()
    assert files(store) == before


@pytest.mark.parametrize("damage", [lambda data: b"junk" * 999, lambda data: data[: len(data) // 2]])
def test_a_reader_reports_damage_and_moves_nothing(store, damage):
    store.append([batch((A, "a" * 500_000))])
    store.close()
    store.database.path.write_bytes(damage(store.database.path.read_bytes()))
    with pytest.raises(StoreDamaged, match="is damaged"):
        list(store.batches())
    assert store.exists()


def test_a_full_disk_is_a_clear_error_and_loses_nothing_stored(store):
    store.append([batch((A, "a"))])
    store.database.rows("PRAGMA max_page_count = 30")
    with pytest.raises(StoreError, match="disk is full"):
        store.append([batch((B, "b" * 10**6))])
    assert names(store) == ["a"]


def test_a_store_on_a_read_only_disk_can_be_read(store, monkeypatch):
    store.append([batch((A, "a"))])
    store.close()
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not stop root
    assert store.batch_ids() == [1]
    assert set(files(store)) == {".gitignore", "store.db"}


def test_a_history_that_is_resent_is_stored_once(store):
    messages = [os.urandom(5000) for _ in range(100)]
    for turn in range(1, 101):
        store.append([], [Whole(A, f"{turn:016x}", "messages", messages[:turn])])
    store.close()
    assert store.whole(A, f"{70:016x}", "messages") == b"".join(messages[:70])
    assert store.size() < 1_500_000  # against 25 MB sent


def test_more_pieces_than_one_statement_takes(store):
    pieces = [b"%d," % number for number in range(25_000)]
    store.append([], [Whole(A, SPAN, "list", pieces)])
    assert store.whole(A, SPAN, "list") == b"".join(pieces)


def test_the_oldest_go_first_when_the_store_is_full(store):
    for number in range(50):
        whole = Whole(A, f"{number:016x}", "a", [b"shared", os.urandom(50_000)])
        store.append([batch((A, f"{number:<50000}"))], [whole])
    store.limits = schema.Store(max_size="2MB")
    store.trim()
    kept = len(names(store))
    assert 10 < kept < 20
    assert names(store) == [str(number) for number in range(50 - kept, 50)]
    assert [bool(store.whole(A, f"{n:016x}", "a")) for n in range(50)] == [n >= 50 - kept for n in range(50)]
    assert store.evicted() == 50 - kept
    assert store.size() <= 2_000_000


def test_old_runs_expire_with_their_index_and_undelivered_ones_are_counted(store, days_pass):
    store.append([batch((A, "old run"))])
    store.waiting.add(URL, [batch((A, "old run"), (A, "old run"))])
    (store.folder / "index.db").write_text("old run")
    days_pass(15)
    store.append([batch((B, "new"))])
    assert store.trim() == 2
    assert (names(store), store.waiting.summary(), store.drops()) == (["new"], {}, {"waited_too_long": 2})
    assert "index.db" not in files(store)


def test_a_pinned_run_outlives_its_batch_until_it_is_unpinned(store, days_pass):
    wholes = [Whole(A, SPAN, "a", [b"shared", b"a"]), Whole(B, SPAN, "a", [b"shared", b"b"])]
    store.append([batch((A, "pinned"), (B, "other"))], wholes)
    store.pin([A])
    days_pass(15)
    store.trim()
    assert (names(store), store.batch_ids(), store.pinned()) == (["pinned"], [2], {A})
    assert (store.whole(A, SPAN, "a"), store.whole(B, SPAN, "a")) == (b"shareda", None)
    store.unpin([A])
    store.trim()
    assert (names(store), store.whole(A, SPAN, "a")) == ([], None)
    assert store.database.rows("SELECT * FROM pieces") == []


def test_pins_beyond_the_size_limit_do_not_make_trimming_spin(store):
    store.append([batch((A, "a" * 2_000_000))])
    store.pin([A])
    store.limits = schema.Store(max_size="1MB")
    store.trim()
    assert len(names(store)) == 1


@pytest.mark.parametrize("others", [0, 30])
def test_purge_leaves_no_byte_of_a_run_in_any_file(store, others):
    secret = "forget-me " * 3000
    delivered = store.waiting.add(URL, [batch((A, secret))])
    store.append([batch((C, "untouched"))])
    wholes = [Whole(A, SPAN, "a", [b"shared", secret.encode()]), Whole(B, SPAN, "a", [b"shared"])]
    store.append([batch((A, secret), (B, "neighbour")), batch((A, secret))], wholes)
    store.waiting.add(URL, [batch((A, secret), (B, "unsent"))])
    store.waiting.settle(URL, delivered)
    store.pin([A])
    for name in ("index.db", "index.db-wal"):
        (store.folder / name).write_text(secret)

    with Store(store.folder) as desk:  # while the service has it open
        assert desk.purge([A.upper(), *(f"{n:032x}" for n in range(others))]) == (2, 1, 1, [])

    everything = b"".join(files(store).values())
    assert not [trace for trace in (b"forget-me", A.encode(), bytes.fromhex(A)) if trace in everything]
    assert (names(store), store.batch_ids()) == (["untouched", "neighbour"], [1, 4])
    assert [span.name for span in decode(*store.waiting.batches())] == ["unsent"]
    assert store.whole(B, SPAN, "a") == b"shared"


def test_batch_ids_are_not_reused_after_a_purge(store):
    store.append([batch((A, "a"))])
    store.purge([A])
    store.append([batch((B, "b"))])
    assert store.batch_ids() == [2]


def test_purge_does_not_claim_success_while_a_reader_holds_old_pages(store):
    store.append([batch((A, "a"))])
    with closing(sqlite3.connect(store.database.path)) as reader, Store(store.folder, patience=0.1) as desk:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM batches").fetchall()
        with pytest.raises(StoreError, match="not yet overwritten"):
            desk.purge([A])


def test_purge_takes_only_whole_trace_ids(store):
    with pytest.raises(InputError, match="not a trace id"):
        store.purge(["aa"])


def test_a_claim_holds_until_its_process_dies_or_it_lapses(store, monkeypatch, days_pass):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        with monkeypatch.context() as patch:
            patch.setattr(os, "getpid", lambda: other.pid)
            [here] = store.waiting.add(URL, [batch((A, "a"))], claim_for=3600)
            patch.setattr("socket.gethostname", lambda: "another-container")
            [there] = store.waiting.add(URL, [batch((B, "b"))], claim_for=3600)
        assert store.waiting.claim(URL, 60) == {}
    assert list(store.waiting.claim(URL, 60)) == [here]
    days_pass(1)
    assert list(store.waiting.claim(URL, 60)) == [here, there]
