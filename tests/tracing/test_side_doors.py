"""A hidden value does not get out by another span, an error's text, or a violation's wording."""

import asyncio
import contextlib
import functools
import json

import pydantic
import pytest
from opentelemetry import trace

import whichspan
from tests.support.tracing import arguments_of, result_of, stored_runs, traced
from whichspan import ContractViolation
from whichspan.export import outbox


@whichspan.tool
def log_in(user, password):
    return True


@whichspan.tool
def fail(text):
    raise ValueError(text)


def test_work_that_outlives_an_unsampled_run_still_hides_what_the_run_hid():
    app = traced({"sample": {"rate": 0}})

    async def later():
        with contextlib.suppress(ValueError):
            fail("open-sesame was refused")

    async def main():
        with whichspan.run("sign-in"):
            log_in("bob", "open-sesame")
            task = asyncio.create_task(later())
        await task

    asyncio.run(main())
    assert arguments_of(app.one("fail")) == {"text": "[redacted:password] was refused"}


def test_under_a_request_no_tools_result_counts_as_the_final_answer():
    app = traced({"capture": {"detail": "final"}})
    with app.tracer.start_as_current_span("GET /"):
        whichspan.tool(lambda: "a tool's", name="lookup")()
        whichspan.run(lambda: "the answer", name="answer")()
    assert "a tool's" not in app.everything()
    assert result_of(app.one("answer")) == "the answer"


def test_the_error_of_a_tool_under_an_allow_list_is_not_quoted_by_its_callers():
    app = traced({"capture": {"only": {"fail": ["result.score"]}}})
    with pytest.raises(ValueError, match="bankrupt"), whichspan.run("loan"):
        fail("bank" + "rupt")
    assert len(app.spans) == 2
    assert "bankrupt" not in app.everything()


def refuse(value):
    raise ValueError(f"cannot use {value}")


@pytest.mark.parametrize(
    "hiding",
    [
        {"capture": {"only": {"credit": ["result.score"]}}},
        {"redact": {"paths": {"credit": ["result.debts"]}}},
    ],
)
@pytest.mark.parametrize("keys", [{"check": refuse}, {"path": "result.debts[*]", "min": 0}])
def test_a_violation_quotes_no_hidden_key_or_value(hiding, keys):
    app = traced(hiding | {"contract": [{"tool": "credit", **keys}]})
    with pytest.raises(ContractViolation) as raised:
        whichspan.tool(lambda: {"score": [700] * 100, "debts": {"casino": -1}}, name="credit")()
    assert "casino" not in app.everything() + str(raised.value) + raised.value.path


@pytest.mark.parametrize("path", ["result.notes", "result[*].notes"])
def test_a_path_hides_a_part_of_each_item_of_a_generator(path):
    contract = {"tool": "pages", "required": ["id"]}
    app = traced({"redact": {"paths": {"pages": [path]}}, "contract": [contract]})

    @whichspan.tool
    def pages():
        yield {"id": 1, "notes": "ill"}
        yield {"notes": "ill"}

    with pytest.raises(ContractViolation, match="redacted:path"):
        list(pages())
    assert [item["notes"] for item in result_of(app.one("pages"))] == ["[redacted:path]"] * 2


def supplying(place):
    def decorate(function):
        first = functools.wraps(function)(lambda *args: function("connection", *args))
        return (
            first if place == "first" else functools.wraps(function)(lambda *args: function(*args, db=None))
        )

    return decorate


@pytest.mark.parametrize(
    "function",
    [supplying("first")(lambda db, user, password: 1), supplying("last")(lambda user, password, db: 1)],
)
def test_a_password_is_hidden_wherever_another_decorator_puts_its_own_argument(function):
    app = traced()
    whichspan.tool(function, name="log_in")("bob", "q7")
    assert list(arguments_of(app.one("log_in")).values())[1] == "[redacted:password]"


def test_what_is_hidden_under_an_inner_wrappers_name_is_hidden_on_the_one_span():
    app = traced({"redact": {"paths": {"inner": ["arguments.query", "result"]}}})
    inner = whichspan.tool(lambda query: "found", name="inner")
    whichspan.tool(functools.wraps(inner)(lambda query: inner(query)), name="outer")("ill")
    (span,) = app.spans
    assert (arguments_of(span), result_of(span)) == ({"query": "[redacted:path]"}, "[redacted:path]")


def test_the_text_of_a_secret_type_is_followed():
    app = traced()
    with pytest.raises(ValueError, match="sesame"), whichspan.run("sign-in"):  # noqa: PT012
        log_in("bob", pydantic.SecretStr("open-" + "sesame"))
        fail("open-" + "sesame was refused")
    assert "open-sesame" not in app.everything()


def test_a_name_that_the_app_gives_our_span_is_redacted():
    app = traced()
    with whichspan.run("mail"):
        trace.get_current_span().update_name("mail to someone@example.org")
    assert app.names[0].startswith("mail to [email#")


def test_a_path_reaches_into_json_text_that_holds_a_nan():
    app = traced({"redact": {"paths": {"lookup": ["result.notes"]}}})
    whichspan.tool(lambda: json.dumps({"fee": float("nan"), "notes": "ill"}), name="lookup")()
    assert json.loads(result_of(app.one("lookup"))) == {"fee": "NaN", "notes": "[redacted:path]"}


@pytest.mark.parametrize("backlog_limit", [outbox._MAX_UNDESCRIBED_BYTES, -1])
def test_a_value_left_to_the_exporters_thread_is_followed_and_recorded_as_it_was(backlog_limit, monkeypatch):
    monkeypatch.setattr(outbox, "_MAX_UNDESCRIBED_BYTES", backlog_limit)
    whichspan.instrument({})
    account = {"password": "open-sesame", "history": "paid " * 10_000}
    with whichspan.run("sign-in"):
        whichspan.tool(lambda: account, name="lookup")().clear()
        log_in("open-sesame it is", "")
    (run,) = stored_runs()
    assert run.tools[0].result == {"password": "[redacted:password]", "history": "paid " * 10_000}
    assert run.tools[1].arguments["user"] == "[redacted:password] it is"
