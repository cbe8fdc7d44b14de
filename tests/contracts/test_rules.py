import contextlib
import dataclasses
import enum
import sqlite3
from decimal import Decimal
from fractions import Fraction

import numpy
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import whichspan
from tests.support.values import any_values, json_values
from whichspan import Contract, ContractViolation
from whichspan.contracts.evaluate import Checker
from whichspan.values.paths import UNKNOWN
from whichspan.values.snapshot import decode, snapshot


@dataclasses.dataclass
class Quote:
    rate: float
    source: str = "bank"


def broken(value, **keys):
    """The rules that a tool breaks by returning this value."""
    try:
        assert whichspan.tool(lambda: value, name="probe", contract=Contract(**keys))() is value
    except ContractViolation as violation:
        return [(each.rule, each.path) for each in violation.violations]
    return []


@pytest.mark.parametrize(
    "value",
    [
        0.0109,
        501,
        float("nan"),
        float("inf"),
        None,
        True,
        "91.8",
        [91.8],
        Decimal("NaN"),
        numpy.bool_(True),
        5j,
    ],
)
def test_only_a_number_in_range_passes_a_range(value):
    assert broken(value, min=1, max=500)


@pytest.mark.parametrize(
    "value", [1, 500, 91.8, Decimal("91.8"), Fraction(3, 2), numpy.float32(2), numpy.int8(9)]
)
def test_any_kind_of_number_can_pass(value):
    assert not broken(value, min=1, max=500)


def test_infinity_breaks_an_open_range():
    assert broken(float("inf"), min=1)


def test_numbers_are_compared_exactly():
    assert not broken(Decimal("0.1"), min=0.1, max=0.1)
    assert broken(Decimal("500.0000000000000000001"), max=500)
    assert broken(numpy.int64(2**53 + 1), max=float(2**53))
    assert broken(numpy.float32(16_777_216), max=16_777_215.5)
    assert not broken(0.1, max=Decimal("0.1"))


@pytest.mark.parametrize(
    ("keys", "good", "bad"),
    [
        ({"type": "number"}, 3, "3"),
        ({"type": "integer"}, 3, True),
        ({"type": ["array", "null"]}, (1,), "[1]"),
        ({"type": dict}, Quote(1), [1]),
        ({"required": ["rate"]}, Quote(1), {"price": 1}),
        ({"required": ["rate"]}, '{"rate": 1}', "no rate"),
        ({"required": ["rate"], "exact": True}, {"rate": 1}, Quote(1)),
        ({"equals": 1}, 1.0, True),
        ({"equals": None}, None, 0),
        ({"equals": {"rate": 0.1, "source": "bank"}}, Quote(Decimal("0.1")), Quote(0.2)),
        ({"one_of": ["EUR", "USD"]}, "EUR", "eur"),
        ({"matches": r"^T-\d+$"}, "T-204", 204),
        ({"order": "ascending"}, [1, 1, 2], [2, 1]),
        ({"order": "descending", "path": "result[*].rate"}, [Quote(2), Quote(1)], [Quote(1), Quote(2)]),
        ({"order": ["a", "b"]}, ["a", "x", "b"], ["b", "a"]),
        ({"order": ["a", "b"]}, {"a": 1, "b": 2}, ["b"]),
        ({"order": ["a", "b"], "exact": True}, ["a", "b"], ["a", "x", "b"]),
        ({"schema": {"properties": {"rate": {"minimum": 1}}}}, Quote(2), Quote(0.01)),
        ({"check": lambda value: value % 2 == 0}, 2, 3),
        ({"check": "math:isfinite"}, 2, float("inf")),
        ({"path": "result.rate", "min": 1}, Quote(2), {"price": 2}),
        ({"path": "result.rate", "min": 1, "optional": True}, {"price": 2}, Quote(0)),
        ({"required": ["rate"], "unless_text": "^Error"}, "Error: no such rate", "no such rate"),
        ({"path": "result.rate", "min": 1, "when": {"result.source": "bank"}}, Quote(0, "shop"), Quote(0)),
    ],
)
def test_each_key_passes_the_good_value_and_stops_the_bad(keys, good, bad):
    assert not broken(good, **keys)
    assert broken(bad, **keys)


def test_a_check_that_raises_is_a_violation_that_says_so():
    with pytest.raises(ContractViolation, match=r"raised ZeroDivisionError \(division by zero\)"):
        whichspan.tool(lambda: 0, contract=Contract(check=lambda value: 1 / value))()


def test_a_check_runs_once_for_each_call():
    seen = []
    broken(3, check=seen.append)
    assert seen == [3]


def test_a_schema_never_fetches_a_reference():
    assert broken(1, schema={"$ref": "unknown.json"})


def test_every_violation_is_reported_with_its_place():
    value = {"items": [{"price": 0}, {"price": 5}, {}]}
    assert broken(value, path="result.items[*].price", min=1, name="priced") == [
        ("priced", "result.items[0].price"),
        ("priced", "result.items[2].price"),
    ]


@pytest.mark.parametrize(
    ("keys", "result"),
    [
        ({"min": 1}, "[redacted:path]"),
        ({"min": 1}, UNKNOWN),
        ({"path": "result.rate", "min": 1}, "[cut:900 bytes]"),
        ({"required": ["rate"]}, {"a": 1, "[cut:3 more keys]": None}),
        ({"matches": "@"}, "[email#0123456789ab]"),
        ({"min": 1, "when": {"arguments.quote": "INR"}}, 0),
        ({"order": "ascending"}, [1, 2, "[cut:5 more items]"]),
    ],
)
def test_on_a_hidden_or_cut_value_the_answer_is_unknown(keys, result):
    findings = Checker([Contract(**keys)]).check_recorded({"quote": "[redacted:path]"}, result)
    assert findings
    assert all(finding.unknown for finding in findings)


CONTRACTS = st.sampled_from(
    [
        {"min": -1, "max": 1000},
        {"type": "number"},
        {"type": ["array", "string"]},
        {"required": ["0"]},
        {"equals": 0},
        {"one_of": ["", None, [], True]},
        {"matches": "^0"},
        {"order": "ascending"},
        {"path": "result[*]", "type": "integer"},
        {"schema": {"type": "array", "maxItems": 1}},
    ]
)


@given(json_values, CONTRACTS)
def test_a_recording_is_judged_as_the_live_value_was(value, keys):
    findings = Checker([Contract(**keys)]).check_recorded({}, decode(snapshot(value)))
    assert [(finding.rule, finding.path) for finding in findings] == broken(value, **keys)


@given(any_values, CONTRACTS)
def test_no_value_makes_a_contract_raise_anything_else(value, keys):
    assert all(path.startswith("result") for _, path in broken(value, **keys))


@dataclasses.dataclass
class Account:
    balance: int = dataclasses.field(repr=False)


class Tier(enum.Enum):
    GOLD = "gold"


def a_row():
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        return database.execute("select 91.8 as rate").fetchone()


@pytest.mark.parametrize(
    ("value", "keys"),
    [
        (Account(5), {"schema": {"properties": {"balance": {"type": "integer"}}}}),
        (Account(5), {"equals": {"balance": 5}}),
        (Account(5), {"path": "result[*]", "min": 1}),
        ([0] * 200_001, {"schema": {"items": {"type": "integer"}}}),
        (pydantic.RootModel[list[int]]([1, 2]), {"type": "array", "order": "ascending"}),
        (pydantic.RootModel[float](91.8), {"min": 1}),
        (pydantic.SecretStr("T-204"), {"matches": "^T-"}),
        (a_row(), {"required": ["rate"]}),
        (a_row(), {"path": "result.rate", "min": 1}),
        ({"EUR": 91.8}.values(), {"path": "result[*]", "min": 1}),
        ({Tier.GOLD: 5}, {"path": "result.gold", "min": 1}),
        (numpy.array(91.8), {"min": 1}),
        (250.0, {"type": "integer"}),
        ('{"fee": NaN, "note": "NaN", "eta": 3}', {"path": "result.eta", "min": 1}),
        (Decimal("0.5"), {"schema": {"multipleOf": 0.25}}),
    ],
)
def test_a_good_value_passes_however_it_is_recorded(value, keys):
    assert not broken(value, **keys)


@pytest.mark.parametrize(
    ("value", "keys"),
    [
        (float("nan"), {"type": "string"}),
        (Decimal("NaN"), {"type": "number"}),
        (float("nan"), {"schema": {"type": "string"}}),
        (float("nan"), {"matches": r"^\w+$"}),
        (object(), {"type": "string"}),
        (2.5, {"type": "integer"}),
        (object(), {"equals": object()}),
        ("soon", {"schema": {"type": "string", "format": "date"}}),
    ],
)
def test_a_bad_value_is_not_excused_by_how_it_is_recorded(value, keys):
    assert broken(value, **keys)
