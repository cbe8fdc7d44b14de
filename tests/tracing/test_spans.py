import asyncio
import json
import random

import pytest
from opentelemetry.sdk.trace import SpanLimits
from opentelemetry.trace import StatusCode

import whichspan
from tests.support.tracing import arguments_of, result_of, stored_runs, traced


@whichspan.tool
def fx_rate(base, quote="INR"):
    return 0.0109


@whichspan.step
def echo(value, **more):
    return value


@whichspan.run(name="quote", labels={"version": 13})
def answer(question):
    return f"Total: {1200 * fx_rate('EUR'):.2f}"


def test_a_tool_span_follows_the_conventions_and_is_searchable():
    app = traced()
    answer("1200 EUR?")
    tool, run = app.spans
    assert (tool.name, run.name) == ("execute_tool fx_rate", "invoke_workflow quote")
    assert tool.parent.span_id == run.context.span_id
    assert dict(tool.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "fx_rate",
        "gen_ai.tool.call.arguments": '{"base":"EUR","quote":"INR"}',
        "gen_ai.tool.call.result": "0.0109",
        "code.function.name": f"{__name__}.fx_rate",
        "whichspan.result": "0.0109",
        "whichspan.arguments.base": "EUR",
        "whichspan.arguments.quote": "INR",
        "whichspan.input_digest": tool.attributes["whichspan.input_digest"],
    }
    assert run.attributes["whichspan.label.version"] == "13"


def test_equal_arguments_have_equal_digests_however_they_were_passed():
    app = traced({"capture": {"max_value_bytes": 100}})
    long = "x" * 500
    echo({"a": {3, 1}, "b": long}, c=1, d=2)
    echo(d=2, c=1, value={"b": long, "a": {1, 3}})
    echo({"a": {3, 1}, "b": long + "!"}, c=1, d=2)
    first, same, other = (span.attributes["whichspan.input_digest"] for span in app.spans)
    assert first == same != other


def test_the_span_shows_values_as_they_were_at_the_time():
    app = traced({"sample": {"rate": 0}})

    @whichspan.tool
    def add(items):
        items.append("added")
        return items

    with whichspan.run("shop"):
        add(["first"]).clear()
        whichspan.keep("to look at")
    assert arguments_of(app.one("add")) == {"items": ["first"]}
    assert result_of(app.one("add")) == ["first", "added"]


def test_tags_are_bounded_and_reach_searched_paths():
    app = traced({"capture": {"search": ["result.quote.rate"]}})
    echo({"quote": {"rate": 5000.0}, "long": "x" * 300} | {f"key{n}": n for n in range(500)})
    tags = {
        key: value for key, value in app.spans[0].attributes.items() if key.startswith("whichspan.result")
    }
    assert tags["whichspan.result.quote.rate"] == "5000"
    assert tags["whichspan.result.key0"] == "0"
    assert len(tags) == 17


def test_detail_calls_records_no_value_even_in_an_error():
    app = traced({"capture": {"detail": "calls"}})
    answer("1200 EUR?")
    amount = "1200 " + "EUR"
    with pytest.raises(ValueError, match="EUR"):
        whichspan.tool(int)(amount)
    assert app.names == ["execute_tool fx_rate", "invoke_workflow quote", "execute_tool int"]
    assert app.spans[-1].attributes["error.type"] == "ValueError"
    assert "EUR" not in app.everything()


def test_detail_final_records_only_the_answer_and_still_hides_what_tools_saw():
    app = traced({"capture": {"detail": "final"}})
    answer("1200 EUR?")
    assert result_of(app.one("quote")) == "Total: 13.08"
    assert "0.0109" not in app.everything()
    assert "1200" not in json.dumps([dict(span.attributes) for span in app.spans])

    whichspan.run(lambda: "It is " + echo({"password": "tr0ub4dor"})["password"])()
    assert "tr0ub4dor" not in app.everything()


def test_an_allow_list_drops_everything_else():
    app = traced({"capture": {"only": {"echo": ["result.score", "result.loans[*].open"]}}})
    echo({"score": 710, "reason": "late twice", "loans": [{"open": True, "lender": "Northbank"}]})
    assert result_of(app.spans[0])["score"] == 710
    assert result_of(app.spans[0])["loans"][0]["open"] is True
    assert not any(word in app.everything() for word in ("late twice", "reason", "Northbank"))


@pytest.mark.parametrize("options", [{}, {"span_limits": SpanLimits(max_span_attribute_length=500)}])
def test_a_long_value_is_cut_to_valid_json_and_marked(options):
    app = traced(**options)
    echo(["₹" * 100] * 20_000)
    span = app.spans[0]
    assert len(span.attributes["whichspan.output"].encode()) <= (500 if options else 32_768)
    assert result_of(span)[-1].startswith("[cut:")
    assert span.attributes["whichspan.cut"] == "whichspan.output,whichspan.input"


def test_an_exception_is_recorded_redacted_and_reaches_the_caller_unchanged():
    app, error = traced(), PermissionError("refused " + "tr0ub" + "4dor")

    @whichspan.tool
    def log_in(user, password):
        raise error

    with pytest.raises(PermissionError) as raised:
        log_in("shop", "tr0ub" + "4dor")
    span = app.one("log_in")
    assert raised.value is error
    assert span.status.status_code is StatusCode.ERROR
    assert "raise error" in span.events[0].attributes["exception.stacktrace"]
    assert "tr0ub4dor" not in app.everything()


def test_a_secret_split_over_a_generators_items_is_hidden():
    app = traced()
    pieces = ["Card ", "4111 1111", " 1111 1111", " was charged"]
    assert list(whichspan.step(lambda: (yield from pieces))()) == pieces
    assert "4111" not in app.spans[0].attributes["whichspan.output"]
    assert "was charged" in app.everything()


def test_cancellation_ends_the_span_and_is_no_error():
    app = traced()

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(whichspan.tool(asyncio.sleep)(60), 0.01)

    asyncio.run(main())
    assert app.one("sleep").status.status_code is StatusCode.UNSET
    assert app.one("sleep").attributes["whichspan.interrupted"] == "CancelledError"


def test_labels_milestones_and_the_conversation_reach_the_store():
    whichspan.instrument({})
    with whichspan.run(
        "quote", conversation="c-17", labels={"version": "v13"}, input={"question": "?"}
    ) as block:
        whichspan.milestone("intent_captured", passed=True)
        whichspan.step(lambda: whichspan.label(ticket="T-204", api_key="abc123"))()
        block.set_result("done")
    (run,) = stored_runs()
    assert (run.trace_id, run.conversation, run.milestones) == (
        block.trace_id,
        "c-17",
        {"intent_captured": True},
    )
    assert (run.labels["version"], run.labels["ticket"]) == ("v13", "T-204")
    assert "abc123" not in run.labels["api_key"]
    assert (run.root.arguments, run.root.result) == ({"question": "?"}, "done")


def test_a_label_outside_any_run_is_reported(caplog):
    traced()
    whichspan.label(ticket="T-204")
    assert "outside any run" in caplog.text


def test_the_apps_seeded_random_numbers_are_not_disturbed():
    app = traced()
    drawn = []
    for _ in range(2):
        random.seed(1)
        fx_rate("EUR")
        drawn.append(random.random())
    assert drawn == [random.Random(1).random()] * 2
    assert len({span.context.trace_id for span in app.spans}) == 2


def test_echo_prints_one_redacted_json_line_for_each_step(monkeypatch, capsys):
    monkeypatch.setenv("WHICHSPAN_ECHO", "1")
    traced({"sample": {"rate": 0}})
    answer("\x1b[2J\x9b")
    echo({"password": "tr0ub4dor", "rows": list(range(5000))})
    with pytest.raises(KeyError):
        whichspan.tool({}.__getitem__)("rate")
    printed = capsys.readouterr()
    tool, run, large, failed = map(json.loads, printed.err.splitlines())
    assert (tool["step"], tool["input"]["base"], tool["output"], tool["status"]) == (
        "fx_rate",
        "EUR",
        0.0109,
        "ok",
    )
    assert (tool["parent_id"], run["labels"]) == (run["span_id"], {"version": "13"})
    assert large["whole"] == f"whichspan show {large['trace_id']} --span {large['span_id']}"
    assert (failed["status"], failed["error"]) == ("error", "KeyError: 'rate'")
    assert not any(text in printed.err for text in ("tr0ub4dor", "\x1b", "\x9b"))
    assert printed.out == ""
