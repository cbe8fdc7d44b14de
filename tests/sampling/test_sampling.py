import asyncio
import collections
import contextlib
import random
import threading
import time
import tracemalloc

import pytest
from opentelemetry import propagate, trace
from opentelemetry.context import attach, detach
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import Decision, StaticSampler, TraceIdRatioBased

import whichspan
from tests.support.tracing import arguments_of, result_of, stored_runs, traced
from whichspan.sampling import held

RANGE = [{"tool": "lookup", "min": 1}]


@whichspan.tool
def lookup(value):
    if isinstance(value, Exception):
        raise value
    return value


@whichspan.step
def note(text):
    return text


@whichspan.run
def task(value=5):
    note("before")
    with contextlib.suppress(Exception):
        lookup(value)
    note("after")


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_rate_follows_the_trace_id_and_each_run_carries_its_weight():
    app = traced({"sample": {"rate": 0.1}})
    for _ in range(2000):
        task()
    runs = app.named("task")
    assert 130 < len(runs) < 270
    assert len(app.spans) == 4 * len(runs)
    assert all(
        TraceIdRatioBased(0.1).should_sample(None, run.context.trace_id, "").decision.is_sampled()
        for run in runs
    )
    assert {run.attributes["whichspan.sample.weight"] for run in runs} == {10}


def test_rate_zero_means_none():
    app = traced({"sample": {"rate": 0}})
    for _ in range(200):
        task()
    assert app.spans == []


def test_the_standard_sampler_settings_apply_where_the_policy_has_no_rate(monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.25")
    whichspan.instrument({})
    for _ in range(400):
        task()
    runs = stored_runs()
    assert 55 < len(runs) < 145
    assert {run.weight for run in runs} == {4}


def test_a_service_follows_its_callers_decision():
    whichspan.instrument({"sample": {"rate": 0.5}})
    for number in range(1, 41):
        token = attach(
            propagate.extract({"traceparent": f"00-{'f' * 30}{number:02}-{'1' * 16}-0{number % 2}"})
        )
        task()
        detach(token)
    assert sorted(int(run.trace_id[-2:]) for run in stored_runs()) == list(range(1, 41, 2))


def test_every_violating_run_arrives_whole_with_its_reason_and_weight_one():
    whichspan.instrument({"sample": {"rate": 0.1}, "contract": RANGE})
    for _ in range(1000):
        task(0.0109)
    kept = collections.Counter((len(run.steps), run.kept, run.weight) for run in stored_runs())
    assert kept == {(4, "violation", 1): 1000}


@pytest.mark.parametrize(("keep", "expected"), [(["errors"], 4), (["violations"], 0), ([], 0)])
def test_a_failing_run_is_kept_if_the_policy_says_so(keep, expected):
    app = traced({"sample": {"rate": 0, "keep": keep}})
    task(KeyError("rate"))
    assert [span.attributes["whichspan.kept"] for span in app.spans] == ["error"] * expected
    assert all(span.context.trace_flags.sampled for span in app.spans)


def test_a_rescued_run_is_redacted_as_a_sampled_one_is():
    recorded = []
    for rate in (0, 1):
        app = traced({"sample": {"rate": rate}})
        with whichspan.run("login", input={"password": "tr0ub4dor"}):
            note("trying tr0ub4dor")
            whichspan.keep("user complained")
        assert "tr0ub4dor" not in app.everything()
        assert app.one("login").attributes["whichspan.kept"] == "user complained"
        recorded.append((result_of(app.one("note")), app.one("note").attributes["whichspan.input_digest"]))
    assert recorded[0] == recorded[1]


def test_a_slow_run_is_kept():
    app = traced({"sample": {"rate": 0, "slower_than": "1ms"}})
    whichspan.run(time.sleep)(0.002)
    assert app.one("invoke_workflow sleep").attributes["whichspan.kept"] == "slow"


def test_a_hung_run_is_exported_before_it_ends_and_no_span_twice():
    app, release = traced({"sample": {"rate": 0, "slower_than": "300ms"}}), threading.Event()

    @whichspan.tool
    def hang(query):
        release.wait(60)

    thread = threading.Thread(target=whichspan.run(lambda: [note("before"), hang("rates")], name="quote"))
    thread.start()
    until(lambda: app.named("still running: hang"))
    assert app.named("step note")
    assert arguments_of(app.one("still running: hang")) == {"query": "rates"}
    release.set()
    thread.join()
    assert app.one("execute_tool hang").context.span_id == app.one("still running: hang").parent.span_id
    assert len({span.context.span_id for span in app.spans}) == len(app.spans)


@pytest.mark.parametrize(
    ("usual", "new", "aspect"),
    [
        (83.2, 0.0109, "magnitude"),
        (83.2, -83.2, "sign"),
        (83.2, "83.2", "type"),
        ({"rate": 83.2}, {"price": 83.2}, "set of keys"),
        ('{"items": [{"price": 20}]}', '{"items": [{"price": 20000}]}', "magnitude"),
    ],
)
def test_the_first_few_runs_with_something_new_are_kept(usual, new, aspect):
    app = traced({"sample": {"rate": 0}})
    for value in [usual] * 50 + [new] * 50:
        task(value)
    assert [result_of(span) for span in app.named("lookup")] == [new] * 3
    assert app.spans[0].attributes["whichspan.kept"] == f"unusual: lookup returned a new {aspect}"


def test_tools_that_always_look_new_add_under_two_percent_and_do_not_hide_a_real_change():
    app, chance = traced({"sample": {"rate": 0}}), random.Random(1)
    noisy = [whichspan.tool(lambda value: value, name=f"noisy{n}") for n in range(10)]
    for number in range(10_000):
        with whichspan.run("steady"):
            by_id = {f"id{number}": 10.0 ** chance.randrange(-200, 200)}
            noisy[number % 10](by_id if number % 3 else [by_id, {"deep": by_id}])
            lookup(0.0109 if number == 9000 else 83.2)
    assert len(app.named("steady")) < 200
    assert 0.0109 in map(result_of, app.named("lookup"))


def test_memory_stays_flat_under_runs_that_never_end(monkeypatch):
    monkeypatch.setattr(held, "MAX_TOTAL_BYTES", 1_000_000)
    app, sizes = traced({"sample": {"rate": 0}, "contract": RANGE}), []
    with whichspan.run("endless"):
        lookup(5)
        note({"password": "tr0ub4dor"})
        tracemalloc.start()
        for _ in range(2):
            for number in range(2000):
                note(f"tr0ub4dor, attempt {number}")
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        whichspan.keep()
    assert sizes[1] < sizes[0] * 1.2
    assert app.one("endless").attributes["whichspan.dropped_spans"] + len(app.spans) == 4003
    assert "tr0ub4dor" not in app.everything()


def test_a_pipeline_wired_by_hand_keeps_violations_errors_and_nothing_else():
    exporter, policy = (
        InMemorySpanExporter(),
        {"contract": RANGE, "sample": {"keep": ["violations", "errors"]}},
    )
    provider = TracerProvider(sampler=StaticSampler(Decision.RECORD_ONLY))
    provider.add_span_processor(whichspan.ContractProcessor(policy))
    provider.add_span_processor(whichspan.SamplingProcessor(SimpleSpanProcessor(exporter), policy))
    tracer = provider.get_tracer("app")
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "lookup"}
    for name, result in [("healthy", "5"), ("violating", "0.0109"), ("failing", "5")]:
        with tracer.start_as_current_span(name) as request:
            tracer.start_span("before").end()
            tracer.start_span("lookup", attributes=tool | {"gen_ai.tool.call.result": result}).end()
            if name == "failing":
                request.set_status(trace.StatusCode.ERROR)
    assert [(span.name, span.attributes["whichspan.kept"]) for span in exporter.get_finished_spans()] == [
        *[(name, "violation") for name in ("before", "lookup", "violating")],
        *[(name, "error") for name in ("before", "lookup", "failing")],
    ]


@pytest.mark.parametrize("ending", ["fails", "asks to keep", "succeeds"])
def test_a_finished_run_waits_for_the_end_of_its_request(ending):
    app = traced({"sample": {"rate": 0}})
    with app.tracer.start_as_current_span("GET /") as request:
        task()
        if ending == "fails":
            request.set_status(trace.StatusCode.ERROR)
        elif ending == "asks to keep":
            whichspan.keep("user complained")
    assert len(app.named("task") + app.named("note")) == (0 if ending == "succeeds" else 3)


def test_a_run_that_a_timeout_cancels_is_kept():
    app = traced({"sample": {"rate": 0}})
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(whichspan.run(asyncio.sleep)(60), 0.01))
    assert app.one("sleep").attributes["whichspan.kept"] == "interrupted"
