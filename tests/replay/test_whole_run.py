import asyncio
from pathlib import Path

import pytest

from tests.support.otlp import HttpSink
from tests.support.runs import make_run, tool, write_runs
from tests.support.tracing import execute, stored_runs, write

from .projects import QUOTES, app, edit, record, replay, whichspan


def ways(replayed):
    return {step["name"]: step["how"] for step in replayed["steps"][1:]}


@pytest.fixture
def euro():
    app(QUOTES)
    return record(lambda app: app.answer("1200 EUR"))


def test_tools_are_answered_from_the_recording_and_steps_run(euro):
    edit("return RATES[base]", "raise SystemError")
    replayed = replay(euro)
    assert replayed["verdict"] == "same"
    assert ways(replayed) == {"plan": "live", "fx_rate": "recorded", "compute_total": "recorded"}
    edit("Total:", "Sum:")
    assert replay(euro)["now"] == {"result": "Sum: 13.08 INR"}


def test_it_stops_where_the_paths_part(euro):
    edit("0.0109", "91.8")
    outcome = whichspan("replay", euro, "--live", "fx_*")
    assert outcome.status == 1
    assert "the paths parted" in outcome.stdout
    assert "arguments.rate: 0.0109 -> 91.8" in outcome.stdout
    assert replay(euro, "--live", "fx_rate", "--live", "compute_total")["now"] == {
        "result": "Total: 110160.0 INR"
    }


def test_a_call_that_was_never_recorded_stops_the_run_even_if_the_code_catches_everything(euro):
    edit(
        "    amount, currency = plan(question)",
        "    amount, currency = plan(question)\n    fx_rate(currency)\n"
        "    try:\n        fx_rate(currency)\n    except BaseException:\n        return 'Total: 13.08 INR'",
    )
    replayed = replay(euro)
    assert replayed["verdict"] == "stopped"
    assert "no such call left" in replayed["stops"][0]["message"]


def test_a_run_can_be_live_from_a_step_on():
    app(QUOTES.replace("def plan(question):", "def plan(question) -> tuple[int, str]:"))
    trace = record(lambda app: app.answer("1200 EUR"))
    edit("0.0109", "91.8")
    edit("int(amount)", "int(amount) * 1000")
    replayed = replay(trace, "--live-from", "fx_rate")
    assert ways(replayed) == {"plan": "recorded", "fx_rate": "live", "compute_total": "live"}
    assert replayed["now"] == {"result": "Total: 110160.0 INR"}


def test_calls_that_are_no_longer_made_and_choices_that_match_nothing_are_noted(euro):
    edit("{compute_total(amount, fx_rate(currency))}", "13.08")
    notes = " ".join(replay(euro, "--live", "fx")["notes"])
    assert "--live fx matched no call" in notes
    assert "did not make: fx_rate, compute_total" in notes


def test_a_parameter_added_since_does_not_part_the_paths_while_it_has_its_default(euro):
    edit("def fx_rate(base):", "def fx_rate(base, cached=True):")
    assert replay(euro)["verdict"] == "same"
    edit("fx_rate(currency)", "fx_rate(currency, False)")
    assert replay(euro)["verdict"] == "stopped"


PEOPLE = """
    @whichspan.tool
    def look_up(email):
        return {"first_name": "Marisol", "last_name": "Okonkwo", "email": email,
                "api_key": "sk-live-0123456789abcdef0123"}

    @whichspan.tool
    def open_ticket(text):
        return len(text)

    @whichspan.run
    def support(email, question):
        person = look_up(email)
        open_ticket(f"{question} / {person['email']} / cc help@example.com")
        return f"{question} Hello {person['first_name']}."
"""


@pytest.mark.parametrize("key", [None, "another-machines-key-0123456789abcdef"])
def test_a_run_replays_on_its_pseudonyms_whatever_the_hash_key(monkeypatch, key):
    app(PEOPLE)
    trace = record(lambda app: app.support("mo@example.com", "I am Marisol Okonkwo."))
    if key:
        monkeypatch.setenv("WHICHSPAN_HASH_KEY", key)
    assert replay(trace)["verdict"] == "same"
    edit("Hello {person['first_name']}", "Hello {person['last_name']}")
    assert replay(trace)["verdict"] == "changed"


def test_a_live_tool_never_gets_a_placeholder():
    app(PEOPLE)
    trace = record(lambda app: app.support("mo@example.com", "Help."))
    (stop,) = (stopped := replay(trace, "--live", "look_up"))["stops"]
    assert stop["cause"] == "placeholder"
    supplied = replay(trace, "--live", "look_up", "--set", f"{stopped['input']['email']}=mo@example.com")
    assert supplied["verdict"] == "same"


def test_recorded_results_come_back_in_the_form_that_the_caller_expects():
    app("""
        import asyncio, dataclasses, functools
        from collections.abc import Iterator

        @dataclasses.dataclass
        class Row:
            n: int

        class Gone(LookupError):
            def __init__(self, what, *, since):
                super().__init__(f"{what} since {since}")

        def passing(function):
            return functools.wraps(function)(lambda *args: function(*args))

        @whichspan.tool
        async def fetch(n) -> Row:
            await asyncio.sleep(0.01 * n)
            return Row(n * LIVE)

        @whichspan.tool
        @passing
        async def wrapped(n):
            return n * LIVE

        @whichspan.tool
        def rows() -> Iterator[Row]:
            yield Row(LIVE)
            raise KeyError("end")

        @whichspan.tool
        async def words():
            yield "a" * LIVE

        @whichspan.tool
        def gone():
            raise Gone("it", since=LIVE)

        @whichspan.run
        async def work():
            seen = [row.n for row in await asyncio.gather(*map(fetch, ORDER))]
            seen = sorted(seen) + [await wrapped(3)] + [word async for word in words()]
            try:
                for row in rows():
                    seen.append(row.n)
            except KeyError as error:
                seen.append(str(error))
            try:
                gone()
            except Gone as error:
                seen.append(str(error))
            return seen

        LIVE, ORDER = 1, [1, 2]
    """)
    trace = record(lambda app: asyncio.run(app.work()))
    edit("1, [1, 2]", "9, [2, 1]")
    assert replay(trace)["now"] == {"result": [1, 2, 3, "a", 1, "'end'", "it since 1"]}


def test_todays_contracts_judge_a_recorded_result():
    contract = '[[contract]]\ntool = "fx_rate"\nmin = 1'
    app(QUOTES, toml=contract)
    blocked = record(lambda app: app.answer("1200 EUR"))
    assert replay(blocked)["verdict"] == "same"
    edit("min = 1", "min = 0.001", "whichspan.toml")
    assert "compute_total" in replay(blocked)["stops"][0]["message"]


def test_a_block_replays_through_its_one_function_and_otherwise_says_what_to_do():
    app(
        QUOTES
        + "\ndef serve(*asked):\n    with whichspan.run('request'):\n"
        + "        for each in asked:\n            fx_rate(each)"
    )
    assert replay(record(lambda app: app.serve("EUR")))["name"] == "fx_rate"
    outcome = whichspan("replay", record(lambda app: app.serve("EUR", "USD")))
    assert outcome.status == 2
    assert "replay one of its steps: fx_rate" in outcome.stderr


def test_no_span_of_a_replay_is_exported_or_stored(euro):
    own_tracer = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export, sampling

provider = TracerProvider(sampling.ALWAYS_ON)
provider.add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
provider.get_tracer("app").start_span("start-up").end()
whichspan.instrument({"export": {"endpoint": "ENDPOINT", "local": True}})
"""
    with HttpSink() as sink:
        app(QUOTES + own_tracer.replace("ENDPOINT", sink.url))
        write({"golden/a.yaml": "case: a\ninput: 5 USD\nassert: {must_contain: INR}"})
        for command in (["replay", euro], ["golden"]):
            done = execute("whichspan", *command, OTEL_EXPORTER_OTLP_ENDPOINT=sink.url)
            assert done.returncode == 0, done.stderr
        assert sink.requests == []
        assert len(stored_runs()) == 1
        execute("python", "app.py", OTEL_EXPORTER_OTLP_ENDPOINT=sink.url)
        assert sink.spans(), "the same module exports when it is run for real"


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("wipe", "unmarked.wipe"),
        ("system", "os.system"),
        ("helper", "app.helper"),
        ("wipe", "app.fx_rate"),
        ("wipe", "../unmarked.wipe"),
    ],
)
def test_a_trace_from_elsewhere_cannot_choose_what_runs(name, function):
    app(QUOTES + "\ndef helper(base):\n    print('EXECUTED')")
    unmarked = "import whichspan\nprint('IMPORTED')\ndef wipe(base):\n    print('EXECUTED')\n"
    write({"unmarked.py": unmarked + "def other(command):\n    return whichspan.tool(command)"})
    run = make_run(tool(name, {"base": "x"}, 1, attributes={"code.function.name": function}))
    write_runs(Path("theirs.jsonl"), [run])
    for command in (
        ["replay", run.trace_id, name],
        ["replay", run.trace_id],
        ["golden", "promote", run.trace_id],
    ):
        outcome = whichspan(*command, "--from", "theirs.jsonl")
        assert outcome.status == 2
        assert "nothing else is replayed" in outcome.stderr
        assert "IMPORTED" not in outcome.text
        assert "EXECUTED" not in outcome.text


def test_a_false_claim_about_a_marked_step_runs_the_projects_own():
    app(QUOTES)
    write({"unmarked.py": "print('IMPORTED')\ndef fx_rate(base):\n    return 5"})
    run = make_run(
        tool("fx_rate", {"base": "USD"}, 83.2, attributes={"code.function.name": "unmarked.fx_rate"})
    )
    outcome = whichspan("replay", run.trace_id, "fx_rate", "--from", write_runs(Path("theirs.jsonl"), [run]))
    assert "Same output" in outcome.stdout
    assert "IMPORTED" not in outcome.text


BLOCK = """
def serve(base):
    with whichspan.run("request", input={"base": base}) as request:
        request.set_result(total := compute_total(5, fx_rate(base)))
    return {"total": total}
"""


def test_a_function_around_a_block_replays_and_is_promoted_if_the_block_records_its_input():
    app(QUOTES.replace("@whichspan.run", "") + BLOCK)
    trace = record(lambda app: app.serve("EUR"))
    assert replay(trace)["verdict"] == "same"
    whichspan("golden", "promote", trace, "--step", "fx_rate")
    write({"golden/own.yaml": "case: own\ninput: USD\nassert: {path: result.total, equals: 416}"})
    assert [each["passed"] for each in whichspan("golden", "--json").json] == [True, False]
    edit("0.0109", "91.8")
    assert replay(trace, "--live-from", "fx_rate")["now"] == {"result": 459}
    assert whichspan("golden").status == 0


def test_many_calls_are_found_in_any_order():
    app(QUOTES + "\n@whichspan.run\ndef many():\n    return sum(compute_total(n, 2) for n in range(300))")
    trace = record(lambda app: app.many())
    edit("range(300)", "reversed(range(300))")
    assert replay(trace)["verdict"] == "same"


def test_a_frameworks_tools_are_answered_held_back_and_replayed():
    app(
        """
        from langchain_core.tools import tool

        @tool
        def fx_rate(base: str) -> float:
            "The rate."
            return 0.0109

        @tool
        def notify(text: str) -> str:
            "Tell them."
            print("SENT")
            return "sent"

        @whichspan.run
        def answer(base):
            return notify.invoke({"text": str(rate := fx_rate.invoke({"base": base}))}), rate
        """,
        toml='[effects]\nnotify = "send_email"',
    )
    trace = record(lambda app: app.answer("EUR"))
    edit("0.0109", "91.8")
    assert replay(trace)["verdict"] == "same"
    assert replay(trace, "fx_rate")["now"] == {"result": 91.8}
    live = whichspan("replay", trace, "--live", "*", "--json")
    assert live.json["now"] == {"result": ["sent", 91.8]}
    assert "SENT" not in live.text


def test_an_object_that_no_annotation_describes_is_not_taken_for_a_change():
    app("""
        import dataclasses

        @dataclasses.dataclass
        class Row:
            text: str

        @whichspan.tool
        def fetch():
            return Row("a")

        @whichspan.step
        def read(row):
            return row.text

        @whichspan.run
        def work():
            return read(fetch())
    """)
    trace = record(lambda app: app.work())
    assert "the result of fetch was given as plain data" in replay(trace)["stops"][0]["message"]
    assert "the parameter row of read" in replay(trace, "read")["stops"][0]["message"]
    edit("fetch():", "fetch() -> Row:")
    edit("read(row)", "read(row: Row)")
    assert replay(trace)["verdict"] == replay(trace, "read")["verdict"] == "same"
