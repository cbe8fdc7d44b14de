"""The keys of ``[redact]``, and the attributes of other code's spans."""

import json
import math

import pytest

from tests.support.redaction import Run, redact, shown, wrappings

PATH = "[redacted:path]"


@pytest.mark.parametrize("key", ["account_no", "accountNo", "Account No", "X-ACCOUNT-NO", "old_account_no"])
@pytest.mark.parametrize("preset", ["standard", "off"])
def test_a_users_key_is_masked_in_any_spelling(key, preset):
    for value in wrappings({key: 90210775}):
        assert "90210775" not in shown(value, keys=("account_no",), preset=preset)


def test_a_users_key_in_another_script():
    for value in wrappings({"Contraseña": "hunter2x"})[:6]:
        assert "hunter2x" not in shown(value, keys=("contraseña",))


def test_a_users_key_matches_whole_words_only():
    assert redact({"valid": "abc", "tax_id": "a"}, keys=("id",)) == {
        "valid": "abc",
        "tax_id": "[redacted:key]",
    }


@pytest.mark.parametrize("pattern", [r"ACME-\d{8}", r"(?i)acme-\d+", r"^ACME-\d{8}$", r"\bACME\S+"])
def test_a_users_pattern_runs_on_decoded_strings(pattern):
    for value in wrappings({"é": "é", "id": "ACME-12345678"})[:6]:
        text = shown(value, patterns=(pattern,))
        assert "12345678" not in text
        assert "[redacted:pattern]" in text


def test_a_users_pattern_hides_only_its_match_and_sees_numbers():
    assert redact(["é a\nb", "c", 9912345], patterns=(r"a\nb", r"99\d{5}")) == [
        "é [redacted:pattern]",
        "c",
        "[redacted:pattern]",
    ]


def test_off_hides_nothing_by_itself():
    value = {"password": "hunter2x", "email": "a@example.org", "é": "\\u0041"}
    assert redact(value, preset="off") == value


def test_keep_exempts_a_key():
    for value in wrappings({"supportEmail": "help@example.org", "email": "ada@example.org"}):
        text = shown(value, keep=("support_email",))
        assert "help@example.org" in text
        assert "ada@" not in text


def test_keep_exempts_a_literal_value():
    text = shown(
        {"email": "Help@example.org", "n": "help@example.org, a@example.org"}, keep=("help@example.org",)
    )
    assert text.lower().count("help@example.org") == 2
    assert "a@example.org" not in text


def test_keeping_one_key_does_not_exempt_longer_ones():
    assert redact({"token": "ETH", "access_token": "abc"}, keep=("token",)) == {
        "token": "ETH",
        "access_token": "[redacted:token]",
    }


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("result", PATH),
        ("result.items", {"items": PATH, "n": 2}),
        ("result.items[*].price", {"items": [{"price": PATH}, {"price": PATH}], "n": 2}),
        ("result.items[-1]", {"items": [{"price": 1}, PATH], "n": 2}),
        ("result.*", {"items": PATH, "n": PATH}),
        ("result.items[5].price", {"items": [{"price": 1}, {"price": 3}], "n": 2}),
        ("arguments.items", {"items": [{"price": 1}, {"price": 3}], "n": 2}),
    ],
)
def test_a_path_is_masked_in_objects_and_in_text_that_holds_json(path, expected):
    value = {"items": [{"price": 1}, {"price": 3}], "n": 2}
    run = Run(paths={"cart_*": (path,)})
    assert run(value, "cart_total") == expected
    assert run(json.dumps(value), "cart_total") == (PATH if expected == PATH else json.dumps(expected))
    assert run(value, "another") == value


def test_a_path_that_never_hid_anything_is_reported_once_its_tool_was_seen():
    run = Run(paths={"lookup": ("result.notes", "result.notes.a", "result.ntoes"), "unused": ("result",)})
    run({"notes": {"a": 1}}, "lookup")
    assert run.redactor.unmatched_paths() == [("lookup", "result.ntoes")]
    assert not run.redactor.paths_for("another")


def test_attributes_are_judged_by_key_and_content():
    run = Run().inner
    untouched = {
        "gen_ai.usage.input_tokens": 12,
        "gen_ai.tool.name": "lookup",
        "llm.token_count.prompt": 3,
        "server.address": "api.example.com",
        "client.address": "10.0.0.1",
        "net.peer.address": "db",
        "session.id": "s-20451",
        "ratio": math.inf,
        "sizes": (1, 2),
        "raw": b"\xff",
    }
    hidden = run.span_attributes(
        untouched
        | {
            "http.request.header.authorization": ("Bearer abc123xyz",),
            "url.full": "https://example.com/?api_key=abc123",
            "note": "sent abc123xyz \ud800",
            "numbers": (5, 4111111111111111),
            "body": b"password=hunter2x",
        }
    )
    assert hidden == untouched | {
        "http.request.header.authorization": "[redacted:credentials]",
        "url.full": "https://example.com/?api_key=[redacted:api_key]",
        "note": "sent [redacted:credentials] \ud800",
        "numbers": ("5", redact("4111111111111111")),
        "body": "password=[redacted:password]",
    }
    assert run.attribute("user.email", "a@example.org") == redact("a@example.org")
    assert run.attribute("version", "v13") == "v13"


@pytest.mark.parametrize(
    ("attributes", "key", "recorded"),
    [
        ({"gen_ai.tool.name": "lookup"}, "gen_ai.tool.call.result", '{"notes":"a private note"}'),
        ({"openinference.span.kind": "TOOL"}, "output.value", '{"notes":"a private note"}'),
        (
            {"traceloop.span.kind": "tool", "traceloop.entity.name": "lookup"},
            "traceloop.entity.input",
            '{"args":[],"kwargs":{"notes":"a private note"}}',
        ),
    ],
)
def test_paths_apply_to_another_tracers_tool_span(attributes, key, recorded):
    run = Run(paths={"lookup": ("result.notes", "arguments.notes")}).inner
    hidden = run.span_attributes(attributes | {"echo": "was a private note", key: recorded}, "lookup")
    assert hidden[key] == recorded.replace("a private note", PATH)
    assert hidden["echo"] == f"was {PATH}"
