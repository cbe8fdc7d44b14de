"""A trace is anybody's data. Whatever is in it, a command gives an answer or a message."""

import json
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.cli import whichspan
from tests.support.runs import call, make_run, tool, write_runs
from whichspan import attributes as names
from whichspan import conventions

SAMPLES = {file.name: file.read_text().splitlines() for file in (Path(__file__).parent / "samples").iterdir()}
DOCUMENTS = [
    json.loads(text)
    for text in (
        "".join(SAMPLES["jaeger.json"]),
        *SAMPLES["tempo.json"],
        *SAMPLES["transcripts.jsonl"],
        SAMPLES["echo.log"][-1],
    )
]
WORDS = "role parts content type text tool assistant tool_call tool_call_response id name function arguments "
WORDS += "response tool_calls function_call function_response contents config rule path value 7"
KEYS = [
    *(value for key, value in vars(names).items() if key.isupper()),
    *conventions.ARGUMENT_KEYS,
    *conventions.RESULT_KEYS,
    "gen_ai.prompt.0.role",
    "gen_ai.prompt.0.tool_calls.0",
    "gen_ai.prompt.0",
    "gcp.vertex.agent.llm_request",
    "llm.invocation_parameters",
]

words = st.sampled_from([*WORDS.split(), "", "\x1b", "²"])
anything = st.recursive(
    words | st.sampled_from([None, True, -1, 7, 0.5, 1e300, 2**70, float("nan")]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=10,
)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def try_every_command():
    listed = whichspan("runs", "--from", "odd.json", "--json")
    commands = [["runs"], ["runs", "--group"], ["find", "7"], ["export", "--to", "out.jsonl"]]
    for run in listed.json if listed.status == 0 else ():
        commands += [["show", run["trace_id"], *options] for options in ([], ["--full"], ["--json"])]
    statuses = {whichspan(*command, "--from", "odd.json").status for command in commands}
    assert statuses == {2} if listed.status == 2 else statuses <= {0, 1}


@settings(max_examples=25)
@given(st.sampled_from(DOCUMENTS), st.data(), anything)
def test_any_field_may_hold_anything(document, data, value):
    document = json.loads(json.dumps(document))
    holder, key = data.draw(st.sampled_from(list(places(document))))
    holder[key] = value
    Path("odd.json").write_text(json.dumps(document))
    try_every_command()


@settings(max_examples=25)
@given(st.dictionaries(st.sampled_from(KEYS), anything | anything.map(json.dumps), max_size=12), anything)
def test_any_attribute_may_hold_anything(attributes, messages):
    chat = call(
        "chat", {names.OPERATION: "chat", names.INPUT_MESSAGES: messages, names.OUTPUT_MESSAGES: messages}
    )
    odd = call("x", {names.REQUEST_MODEL: "m", **attributes})
    run = make_run(chat, odd, tool("t", violation="min", attributes=attributes), chat, attributes=attributes)
    write_runs(Path("odd.json"), [run])
    try_every_command()


def test_one_value_that_is_nested_very_deeply_does_not_end_a_search():
    deep = tool("deep", attributes={names.TOOL_RESULT: "[" * 700 + "7" + "]" * 700})
    write_runs(Path("odd.json"), [make_run(deep), make_run(tool("plain", {}, 7))])
    assert [hit["name"] for hit in whichspan("find", "7", "--from", "odd.json", "--json").json] == [
        "plain",
        "deep",
    ]
    try_every_command()
