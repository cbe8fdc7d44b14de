"""The Collector gives numbers inside a span's JSON a tag each, which Jaeger can search."""

import json
import random
import struct
from decimal import Decimal

import pytest

from .sending import send

RESULT = "gen_ai.tool.call.result"
ARGUMENTS = "gen_ai.tool.call.arguments"


@pytest.fixture
def tags_of(collector, jaeger, service):
    """Send a span for each set of attributes, and return the value tags that each has in Jaeger."""

    def through_the_stack(*spans):
        send(collector, service, {str(number): span for number, span in enumerate(spans)})
        stored = sorted(jaeger.wait_for(service, len(spans)), key=lambda span: int(span.name))
        for sent, span in zip(spans, stored, strict=True):
            assert sent.items() <= span.tags.items()
        return [
            {
                key.removeprefix("whichspan."): value
                for key, value in span.tags.items()
                if key.startswith(("whichspan.result", "whichspan.arguments"))
            }
            for span in stored
        ]

    return through_the_stack


def test_a_nested_number_is_found_by_its_path(collector, jaeger, service):
    def order(price):
        return {RESULT: json.dumps({"items": [{"name": "tea", "price": price}]})}

    send(collector, service, {"cheap": order(0.0109), "dear": order(10.0109)})
    jaeger.wait_for(service, 2)

    found = jaeger.spans(service, {"whichspan.result.items[0].price": "0.0109"})

    assert [span.name for span in found] == ["cheap"]


def test_tools_and_steps_have_both_sides_tagged(tags_of):
    tool = {ARGUMENTS: '{"order": {"count": 3}}', RESULT: '[[1], "two", null, {"0": 4}]'}
    step = {"whichspan.input": '{"rates": [91.8]}', "whichspan.output": "0.0109"}

    assert tags_of(tool, step) == [
        {"arguments.order.count": "3", "result[0][0]": "1", "result[3].0": "4"},
        {"arguments.rates[0]": "91.8", "result": "0.0109"},
    ]


def test_numbers_are_spelled_as_javascript_prints_them(tags_of):
    spellings = {
        "5000.0": "5000",
        "5000": "5000",
        "2.50": "2.5",
        "0.5": "0.5",
        "0.050": "0.05",
        "-10.010": "-10.01",
        "0": "0",
        "-0.0": "0",
        "1e-05": "0.00001",
        "0.000001": "0.000001",
        "0.0000001": "1e-7",
        "1e-07": "1e-7",
        "1.09E-2": "0.0109",
        "1e+16": "10000000000000000",
        "1e21": "1e+21",
        "0.30000000000000004": "0.30000000000000004",
        "9007199254740993": "9007199254740993",
        "-123456789012345678901234567890": "-123456789012345678901234567890",
        "0.12345678901234567890123": "0.12345678901234567890123",
    }

    [tags] = tags_of({RESULT: f"[{', '.join(spellings)}]"})

    assert tags == {f"result[{index}]": text for index, text in enumerate(spellings.values())}


def test_a_number_that_would_be_rounded_gets_no_tag(tags_of):
    assert tags_of({RESULT: "[1e-400, 1.23456789012345678901e5, 7]"}) == [{"result[2]": "7"}]


def test_digits_in_text_and_in_keys_are_not_numbers(tags_of):
    result = {"note": 'a": 5, "b": [6] \\', "zip": "78750", "v2": True, "n": 1, "prix_été": 2, "EUR/INR": 3}

    [tags] = tags_of({RESULT: json.dumps(result, ensure_ascii=False, indent=2)})

    assert tags == {"result.n": "1", "result.prix_été": "2", "result.EUR/INR": "3"}


def test_a_key_that_looks_like_a_path_is_not_mistaken_for_one(tags_of):
    result = {"a": {"b": 1}, "a.b": 2, "c[0]": 3, "d e": {"f": 4}, "": 5, "#": 6, "@7@": 8}

    assert tags_of({RESULT: json.dumps(result)}) == [{"result.a.b": "1"}]


def test_a_result_that_is_text_holding_json_is_opened(tags_of):
    assert tags_of({RESULT: json.dumps('{"rate": 0.0109}')}) == [{"result.rate": "0.0109"}]


def test_what_is_not_json_gets_no_tags_and_spoils_no_others(tags_of):
    results = ["12 apples", '{"a": 1', "1, 2", '1], "x": [2', '"[1] a footnote"', '"42"', ""]

    tags = tags_of(*({RESULT: result, ARGUMENTS: '{"n": 1}'} for result in results))

    assert tags == [{"arguments.n": "1"}] * len(results)


def test_the_services_own_tag_is_never_overwritten(tags_of):
    span = {RESULT: '{"a": 1, "b": 2}', "whichspan.result.a": "mine"}

    assert tags_of(span) == [{"result.a": "mine", "result.b": "2"}]


@pytest.mark.parametrize("count", [99, 100, 101, 3000])
def test_the_first_hundred_numbers_are_tagged(tags_of, count):
    result = {f"k{count - number}": number for number in range(count)}
    numbers = [(f"result.{key}", str(number)) for key, number in result.items()]

    [tags] = tags_of({RESULT: json.dumps(result), ARGUMENTS: '{"n": 1}'})

    assert tags == dict([*numbers, ("arguments.n", "1")][:100])


def test_a_path_too_long_to_type_gets_no_tag(tags_of):
    deep = "[" * 1000 + "1" + "]" * 1000

    assert tags_of({RESULT: f'{{"deep": {deep}, "near": 2}}'}) == [{"result.near": "2"}]


def test_random_values_get_exactly_their_own_numbers(tags_of):
    rng = random.Random(109)

    def any_double():
        number = struct.unpack("d", rng.randbytes(8))[0]
        return number if 1e-299 < abs(number) < 1e299 else 0.0

    def value(depth):
        kinds = [
            any_double,
            lambda: rng.randrange(-(10**25), 10**25) // 10 ** rng.randrange(25),
            lambda: rng.uniform(-1, 1) * 10 ** rng.randrange(-9, 23),
            lambda: round(rng.uniform(0, 200), rng.randrange(4)),
            lambda: "".join(rng.choices('01.e-:,[]{}"\\@# tfné\n', k=rng.randrange(9))),
            lambda: rng.choice([None, True, False]),
        ]
        if depth:
            kinds += 3 * [
                lambda: [value(depth - 1) for _ in range(rng.randrange(5))],
                lambda: {key: value(depth - 1) for key in rng.sample(["a", "1", "null", "-2", "~", "{}"], 3)},
            ]
        return rng.choice(kinds)()

    def numbers(node, path):
        if isinstance(node, dict):
            for key, child in node.items():
                yield from numbers(child, f"{path}.{key}")
        elif isinstance(node, list):
            for index, child in enumerate(node):
                yield from numbers(child, f"{path}[{index}]")
        elif type(node) in (int, float):
            yield path, Decimal(repr(node))

    results = [[value(3)] for _ in range(300)]

    tagged = tags_of(*({RESULT: json.dumps(result)} for result in results))

    for result, tags in zip(results, tagged, strict=True):
        assert {path: Decimal(text) for path, text in tags.items()} == dict(numbers(result, "result"))
