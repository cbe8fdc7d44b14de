import shutil
import sqlite3
import stat
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.support.runs import make_run, store_runs, tool
from tests.support.tracing import execute
from whichspan.errors import InputError
from whichspan.investigate.find import find
from whichspan.policy import load_policy
from whichspan.runs.formats import otlp_protobuf
from whichspan.runs.local import index
from whichspan.runs.query import Query
from whichspan.runs.sources import MemorySource, open_source
from whichspan.store.batches import Batch
from whichspan.store.store import Store


@pytest.fixture(autouse=True)
def _small_segments(monkeypatch):
    monkeypatch.setattr(index, "SEGMENT_BYTES", 2000)


@pytest.fixture
def folder():
    return load_policy().store_dir


def source():
    return open_source(None, load_policy())


def quotes(count, rate=91.8):
    return [make_run(tool("fx_rate", {"n": number}, rate)) for number in range(count)]


def ids(runs):
    return [run.trace_id for run in runs]


def append(folder, *batches):
    with Store(folder) as store:
        store.append([Batch(otlp_protobuf.write(spans), len(spans)) for spans in batches])


@pytest.fixture
def summarised(monkeypatch):
    """The batches that have been indexed since the test last cleared this."""
    seen, real = [], index.summarise
    monkeypatch.setattr(
        index, "summarise", lambda batches, store: seen.extend(batches) or real(batches, store)
    )
    return seen


def test_reading_a_missing_store_makes_nothing(folder):
    assert list(source().runs()) == []
    assert not folder.exists()


def test_runs_scattered_over_batches_come_whole_once_and_newest_first(folder):
    runs = quotes(30)
    append(
        folder, *([run.spans[1]] for run in runs), *([run.spans[0]] for run in reversed(runs)), runs[3].spans
    )
    read = list(source().runs())
    assert ids(read) == ids(reversed(runs))
    assert {len(run.spans) for run in read} == {2}
    assert source().count() == 30
    assert len(source().run(runs[3].trace_id[:7]).steps) == 2
    assert len(find(source(), "91.8").hits) == 30


def test_every_filter_agrees_with_reading_everything(folder):
    runs = [
        make_run(
            tool(
                f"tool_{n % 4}",
                {},
                n,
                violation="max" if n % 7 == 0 else None,
                error="E: x" if n % 5 == 0 else None,
            ),
            name=f"flow {n % 3}",
            labels={"n": n, "even": n % 2 == 0, "share": n / 8, "city": f"Zürich {n % 6}"},
            conversation=f"c-{n // 4}",
            service=f"service-{n // 20}",
        )
        for n in range(40)
    ]
    append(folder, *([span] for run in runs for span in run.spans))
    queries = [
        *(Query(status=status) for status in ("ok", "error", "violation", "failed")),
        *(Query(labels=labels) for labels in ({"n": "0"}, {"n": "12"}, {"even": "true"}, {"share": "0.375"})),
        Query(labels={"city": "Zürich 2"}),
        Query(violation="m*"),
        Query(name="flow 1"),
        Query(name="f[l]ow ?", tool="*_3"),
        Query(conversation="c-3", status="failed"),
        Query(service="service-1", until_ns=runs[30].start_ns),
        Query(since_ns=runs[10].start_ns, until_ns=runs[20].start_ns),
    ]
    for query in queries:
        expected = ids(MemorySource(runs).runs(query))
        assert expected, query
        assert ids(source().runs(query)) == expected, query


def test_only_new_batches_are_indexed(summarised):
    store_runs(quotes(40))
    assert source().count() == 40
    summarised.clear()
    assert source().count() == 40
    assert summarised == []
    store_runs(quotes(1, rate=0.0109))
    assert len(find(source(), "0.0109").origins) == 1
    assert 41 in summarised
    assert len(summarised) <= 3


def test_the_index_is_private_and_forgets_what_was_evicted(folder):
    store_runs([make_run(tool("lookup", {}, "evicted-word")), *quotes(20)])
    assert find(source(), "evicted-word").hits
    assert stat.S_IMODE((folder / "index.db").stat().st_mode) == 0o600
    with closing(sqlite3.connect(folder / "store.db")) as database, database:
        database.execute("DELETE FROM batches WHERE id = 1")
    assert (find(source(), "evicted-word").hits, source().count()) == ([], 20)
    assert b"evicted-word" not in (folder / "index.db").read_bytes()


def test_an_index_left_by_another_store_is_not_believed(folder):
    store_runs(quotes(3))
    source().count()
    for file in folder.glob("store.db*"):
        file.unlink()
    store_runs(quotes(3, rate=0.0109))
    assert len(find(source(), "0.0109").origins) == 3


@pytest.mark.parametrize(
    "damage", [lambda data: b"not a database" * 100, lambda data: data[: len(data) // 2]]
)
def test_a_damaged_index_is_made_again(folder, damage, summarised):
    store_runs(quotes(20))
    source().count()
    (folder / "index.db").write_bytes(damage((folder / "index.db").read_bytes()))
    assert len(find(source(), "91.8").origins) == 20
    summarised.clear()
    assert source().count() == 20
    assert summarised == []


def test_it_works_when_no_index_can_be_written(folder):
    store_runs(quotes(20))
    (folder / "index.db").mkdir()
    assert len(find(source(), "91.8").origins) == 20


@pytest.mark.parametrize("indexed", [0, 10])
def test_a_read_only_store_is_read_and_left_alone(folder, indexed):
    store_runs(quotes(indexed))
    with closing(source()) as before:
        before.count()
    store_runs(quotes(10))
    # File modes do not bind root, so the reader gives that up, and needs a folder that anyone can reach.
    script = """
import os, sys, urllib.request  # before its folder may become unreadable
from pathlib import Path
from whichspan.investigate.find import find
from whichspan.runs.local.source import StoreSource
if os.geteuid() == 0:
    os.setuid(65534)
print(len(find(StoreSource(Path(sys.argv[1])), "91.8").origins))
"""
    with tempfile.TemporaryDirectory() as place:
        copy = Path(shutil.copytree(folder, place, dirs_exist_ok=True))
        files = {file: file.read_bytes() for file in copy.iterdir()}
        for file in (*files, copy):
            file.chmod(0o555)
        done = execute("python", "-c", script, place)
        assert (done.stdout, done.stderr) == (f"{indexed + 10}\n", "")
        assert {file: file.read_bytes() for file in copy.iterdir()} == files


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data.replace(b"fx_rate", b"fx_\xffate")]
)
def test_a_damaged_batch_costs_only_itself_and_is_owned_up_to(folder, damage):
    first, broken, last = quotes(3)
    store_runs([first])
    with Store(folder) as store:
        store.append([Batch(damage(otlp_protobuf.write(broken.spans)), 2)])
    store_runs([last])
    opened = source()
    assert ids(opened.runs()) == ids([last, first])
    assert "damaged" in opened.notes[0]


def test_a_prefix_must_name_one_run():
    store_runs([make_run(trace_id="ab1" + "0" * 29), make_run(trace_id="ab2" + "1" * 29)])
    assert source().run("AB2").trace_id == "ab2" + "1" * 29
    assert source().run("http://localhost:16686/trace/ab1?uiFind=7").trace_id == "ab1" + "0" * 29
    for trace, complaint in (("a", "several"), ("ab3", "no run ab3"), ("xyz", "not a trace id")):
        with pytest.raises(InputError, match=complaint):
            source().run(trace)


def test_ids_that_share_a_half_are_different_runs():
    top = make_run().spans[0]
    runs = [make_run(trace_id=f"{number:016x}{0:016x}") for number in range(1, 30)]
    store_runs(runs)
    append(load_policy().store_dir, [replace(top, trace_id="f" * 32)])
    assert len(list(source().runs())) == source().count() == 30


def test_another_store_can_be_named_but_is_not_trusted_as_the_project_s_own(tmp_path):
    store_runs(quotes(2), tmp_path / "copy")
    opened = open_source("copy", load_policy())
    assert (opened.count(), opened.is_own_store, source().is_own_store) == (2, False, True)


def test_until_reads_only_the_later_batches_that_continue_an_earlier_run(folder, monkeypatch):
    early = make_run(tool("fx_rate", {}, 91.8))
    top, call = early.spans
    later = quotes(40)
    append(folder, [top], *(run.spans for run in later), [replace(call, start_ns=later[-1].end_ns)])
    opened, read = source(), set()
    opened.count()
    real = opened.store.read
    monkeypatch.setattr(opened.store, "read", lambda batch: read.add(batch) or real(batch))
    assert [hit.trace_id for hit in find(opened, "91.8", Query(until_ns=later[0].start_ns)).hits] == [
        early.trace_id
    ]
    assert len(read) < 20
