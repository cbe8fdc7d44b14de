import asyncio
import json
from pathlib import Path

import pytest

from tests.support.runs import write_runs
from tests.support.tracing import execute, stored_runs, write

from .projects import QUOTES, app, edit, record, replay, whichspan


@pytest.fixture
def euro():
    app(QUOTES)
    return record(lambda app: app.answer("1200 EUR"))


def test_a_step_is_the_same_until_its_code_changes(euro):
    assert replay(euro, "fx_rate")["verdict"] == "same"
    edit("0.0109", "91.8")
    outcome = whichspan("replay", euro[:8], "fx_rate")
    assert outcome.status == 0
    assert "the step changed" in outcome.stdout
    assert replay(euro, "fx_rate")["differences"] == [
        {"path": "result", "before": 0.0109, "after": 91.8, "change": "changed"}
    ]
    assert whichspan("replay", euro, "fx_rate", "--check").status == 1


def test_against_another_run_it_tells_the_step_from_its_input(euro):
    edit("0.0109", "91.8")
    good = record(lambda app: app.answer("1200 EUR"))
    assert replay(euro, "fx_rate", "--against", good)["against"]["changed"] == "step"
    assert replay(euro, "plan", "--against", good)["against"]["changed"] == "neither"
    against = replay(euro, "compute_total", "--against", good)["against"]
    assert (against["changed"], [each["path"] for each in against["input"]]) == ("input", ["arguments.rate"])
    edit("amount * rate", "amount * rate * 2")
    assert replay(euro, "compute_total", "--against", good)["against"]["changed"] == "both"


def test_the_input_can_be_altered_or_supplied(euro):
    assert replay(euro, "fx_rate", "--set", "base=USD")["now"] == {"result": 83.2}
    assert replay(euro, "compute_total", "--set", "arguments.rate=1e-3")["now"] == {"result": 1.2}
    Path("input.json").write_text('{"amount": 2, "rate": 3}')
    outcome = whichspan("replay", euro, "compute_total", "--input", "input.json", "--set", "rate=4")
    assert "now       8" in outcome.stdout
    assert "its input changed" in outcome.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fx_rat"], "did you mean 'fx_rate'"),
        (["fx_rate#2"], "called 1 time"),
        (["fx_rate", "--set", "bass=USD"], "no parameter 'bass'; did you mean 'base'"),
        (["fx_rate", "--set", "base"], "PATH=VALUE"),
        (["fx_rate", "--set", "base.code=1"], "has no arguments.base.code"),
        (["fx_rate", "--set", "base={a"], "not valid YAML"),
        (["fx_rate", "--input", "absent.json"], "absent.json"),
        (["fx_rate", "--input", "app.py"], "app.py"),
    ],
)
def test_a_bad_request_gets_a_message(euro, arguments, message):
    outcome = whichspan("replay", euro, *arguments)
    assert outcome.status == 2
    assert message in outcome.stderr


def test_one_of_several_calls_is_chosen_by_number_or_span_id():
    app(QUOTES + "\n@whichspan.run\ndef both():\n    return [fx_rate('USD'), fx_rate('EUR')]")
    trace = record(lambda app: app.both())
    assert "'fx_rate#1' to 'fx_rate#2'" in whichspan("replay", trace, "fx_rate").stderr
    second = replay(trace, "fx_rate#2")
    assert second["input"] == replay(trace, second["span_id"][:8])["input"] == {"base": "EUR"}


def test_declared_types_are_rebuilt():
    app("""
        from __future__ import annotations
        import whichspan, dataclasses, datetime, decimal, pydantic

        class Line(pydantic.BaseModel):
            price: decimal.Decimal

        @dataclasses.dataclass
        class Order:
            lines: list[Line]
            due: datetime.date

        @whichspan.tool
        def describe(order: Order, /, *more: Line, **notes: datetime.date) -> str:
            return f"{order.lines[0].price} {order.due:%A} {more[0].price} {notes['sent'].year}"

        def main():
            line, day = Line(price="19.90"), datetime.date(2026, 3, 1)
            describe(Order([line], day), line, sent=day)
    """)
    trace = record(lambda app: app.main())
    assert replay(trace, "describe")["now"] == {"result": "19.90 Sunday 19.90 2026"}


def test_a_redacted_input_stops_the_replay_until_it_is_supplied():
    app("""
        @whichspan.tool
        def look_up(email, password):
            print("ran with", email)
            return len(email) + len(password)
    """)
    trace = record(lambda app: app.look_up("jane@example.com", "hunter2hunter2"))
    outcome = whichspan("replay", trace, "look_up", "--set", "password=hunter2hunter2")
    assert outcome.status == 2
    assert "arguments.email holds [email#" in outcome.stderr
    assert "ran with" not in outcome.text

    supplied = whichspan(
        "replay",
        trace,
        "look_up",
        "--set",
        "password=hunter2hunter2",
        "--set",
        "email=jane@example.com",
        "--json",
    )
    assert supplied.json["verdict"] == "same"
    assert "hunter2" not in supplied.stdout
    assert "jane@" not in supplied.stdout


def test_a_long_input_is_whole_in_the_store_and_cut_in_a_file():
    app("@whichspan.tool\ndef count(text):\n    return len(text)")
    trace = record(lambda app: app.count("word " * 20_000))
    assert replay(trace, "count")["now"] == {"result": 100_000}
    (run,) = stored_runs()
    outcome = whichspan("replay", trace, "count", "--from", write_runs(Path("cut.jsonl"), [run]))
    assert outcome.status == 2
    assert "arguments.text holds [cut:" in outcome.stderr


def test_an_input_that_was_not_captured_is_asked_for():
    app(QUOTES, toml='[capture]\ndetail = "calls"')
    trace = record(lambda app: app.answer("1200 EUR"))
    assert "was not recorded" in whichspan("replay", trace, "fx_rate").stderr
    supplied = replay(trace, "fx_rate", "--set", "base=USD")
    assert (supplied["verdict"], supplied["now"]) == ("unknown", {"result": 83.2})


def test_a_default_that_could_not_be_recorded_is_used_again():
    app("""
        import threading

        @whichspan.tool
        def guarded(n, lock=threading.Lock()):
            with lock:
                return n + 1
    """)
    assert replay(record(lambda app: app.guarded(1)), "guarded")["verdict"] == "same"


KINDS = """
    import asyncio, functools

    def logged(function):
        @functools.wraps(function)
        def wrapper(n):
            return function(n + 100)
        return wrapper

    @whichspan.tool
    async def later(n):
        await asyncio.sleep(0)
        return n + 1

    @whichspan.tool
    def items(n):
        yield from range(n + 1)

    @whichspan.tool
    async def later_items(n):
        yield n + 1

    @logged
    @whichspan.tool(name="renamed")
    def decorated(n):
        return n + 1

    def bare(n):
        return n + 1

    TOOLS = {"bare": whichspan.tool(bare)}

    class Desk:
        @whichspan.tool
        def method(self, n):
            return n + 1

        @classmethod
        @whichspan.tool
        def of_class(cls, n):
            return n + 1

        @staticmethod
        @whichspan.tool
        def static(n):
            return n + 1

    async def drain(stream):
        return [item async for item in stream]
"""


@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("later", lambda app: asyncio.run(app.later(2))),
        ("items", lambda app: list(app.items(2))),
        ("later_items", lambda app: asyncio.run(app.drain(app.later_items(2)))),
        ("renamed", lambda app: app.decorated(2)),
        ("bare", lambda app: app.TOOLS["bare"](2)),
        ("method", lambda app: app.Desk().method(2)),
        ("of_class", lambda app: app.Desk.of_class(2)),
        ("static", lambda app: app.Desk.static(2)),
    ],
)
@pytest.mark.parametrize("source", [[], ["--from", "runs.jsonl"]], ids=["store", "file"])
def test_each_kind_of_function_replays(name, action, source):
    app(KINDS)
    trace = record(action)
    whichspan("export", "--to", "runs.jsonl")
    assert replay(trace, name, *source)["verdict"] == "same"
    edit("n + 1)", "n + 2)")
    edit("n + 1\n", "n + 2\n")
    assert replay(trace, name, *source)["verdict"] == "changed"


def test_a_method_needs_an_instance_only_if_none_can_be_found_or_made():
    app("""
        class Desk:
            def __init__(self, fee):
                self.fee = fee

            @whichspan.tool
            def price(self, n):
                return n + self.fee

        def make():
            return Desk(5)
    """)
    trace = record(lambda app: app.make().price(1))
    assert "--instance" in whichspan("replay", trace, "price").stderr
    assert replay(trace, "price", "--instance", "app:make")["verdict"] == "same"
    assert "cannot be found" in whichspan("replay", trace, "price", "--instance", "app:absent").stderr
    edit("return Desk(5)", "return Desk(5)\ndesk = Desk(7)")
    assert replay(trace, "price")["now"] == {"result": 8}


def test_a_function_inside_another_gets_a_message():
    app("def make():\n    @whichspan.tool\n    def inner(n):\n        return n\n    return inner")
    outcome = whichspan("replay", record(lambda app: app.make()(1)), "inner")
    assert outcome.status == 2
    assert "move it to the top level" in outcome.stderr


def test_a_recorded_exception_is_the_same_until_it_is_fixed():
    app(QUOTES)
    trace = record(lambda app: app.answer("5 CHF"))
    assert replay(trace, "fx_rate")["verdict"] == "same"
    edit('"USD"', '"CHF"')
    fixed = replay(trace, "fx_rate")
    assert (fixed["verdict"], fixed["recorded"], fixed["now"]) == (
        "changed",
        {"error": "KeyError: 'CHF'"},
        {"result": 83.2},
    )


def test_a_function_of_a_script_replays_without_running_its_main():
    main = '\nif __name__ == "__main__":\n    whichspan.instrument()\n'
    main += '    open("ran", "a").write("x")\n    answer("1200 EUR")'
    write({"scripts/my-app.py": QUOTES + main})
    assert execute("python", "scripts/my-app.py").returncode == 0
    (run,) = stored_runs()
    done = execute("whichspan", "replay", run.trace_id, "fx_rate", "--json")
    assert json.loads(done.stdout)["verdict"] == "same"
    assert Path("ran").read_text() == "x"
    assert not list(Path().rglob("__pycache__"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("raise SystemExit(2)", "if __name__"),
        ("open('made', 'w')", "tried to write made"),
        ("import absent_module", "No module named 'absent_module'"),
    ],
)
def test_a_module_that_cannot_be_imported_gets_a_message(euro, line, message):
    app(QUOTES + line)
    outcome = whichspan("replay", euro, "fx_rate")
    assert outcome.status == 2
    assert message in outcome.stderr
    assert not Path("made").exists()


def test_functions_listed_in_the_policy_replay():
    write(
        {
            "whichspan.toml": '[instrument]\nruns = ["shop.agent:answer"]\ntools = ["shop.tools:*"]',
            "shop/tools.py": "def fx_rate(base):\n    return 0.0109\nTOOLS = {'fx': fx_rate}",
            "shop/agent.py": "from shop.tools import TOOLS\ndef answer(n):\n    return TOOLS['fx']('EUR')",
        }
    )
    trace = record(lambda agent: agent.answer(2), module="shop.agent")
    edit("0.0109", "91.8", "shop/tools.py")
    assert replay(trace, "fx_rate")["verdict"] == "changed"
    assert replay(trace)["verdict"] == "same"


def test_a_contract_that_looks_back_sees_the_recorded_steps():
    app(
        QUOTES,
        toml='[[contract]]\ntool = "compute_total"\npath = "arguments.rate"\ncomes_from = "fx_rate:result"',
    )
    trace = record(lambda app: app.answer("1200 EUR"))
    assert replay(trace, "compute_total")["verdict"] == "same"
    assert "ContractViolation" in replay(trace, "compute_total", "--set", "rate=2")["now"]["error"]


def test_a_step_with_an_effect_is_never_replayed():
    app('@whichspan.tool(effect="send_email")\ndef notify(to):\n    print("SENT")')
    outcome = whichspan("replay", record(lambda app: app.notify("ops")), "notify")
    assert outcome.status == 2
    assert "SENT" not in outcome.text


def test_the_demos_traces_replay():
    assert whichspan("demo").status == 0
    origin = whichspan("find", "0.0109", "--json").json[0]
    assert replay(origin["trace_id"], "fx_rate")["verdict"] == "same"
    assert replay(origin["trace_id"])["stops"] == []
