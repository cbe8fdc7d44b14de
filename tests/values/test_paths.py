import dataclasses

import pydantic
import pytest
from hypothesis import given

from tests.support.values import json_values
from whichspan import PolicyError
from whichspan.values.paths import MISSING, UNKNOWN, leaves, parse_path


@dataclasses.dataclass
class Line:
    price: float

    @property
    def doubled(self):
        return self.price * 2


class Order(pydantic.BaseModel):
    items: list[Line]


ORDER = {"items": [{"price": 1}, {"price": 2}], "odd.key": 3, "by_id": {7: "seven"}}


@pytest.mark.parametrize(
    ("path", "value", "expected"),
    [
        ("result", 5, [("result", 5)]),
        ("result.items[*].price", ORDER, [("result.items[0].price", 1), ("result.items[1].price", 2)]),
        ("result.items[-1].price", ORDER, [("result.items[-1].price", 2)]),
        ('result["odd.key"]', ORDER, [('result["odd.key"]', 3)]),
        ("result.by_id.7", ORDER, [("result.by_id.7", "seven")]),
        ("result.items[0].price", Order(items=[Line(4.5)]), [("result.items[0].price", 4.5)]),
        ("result.doubled", Line(2), [("result.doubled", 4)]),
        ("result.a.b", {"a": '{"b": 6}'}, [("result.a.b", 6)]),
        ("result.items[5].price", ORDER, [("result.items[5].price", MISSING)]),
        ("result.items", {}, [("result.items", MISSING)]),
        ("result[*]", 5, [("result[*]", MISSING)]),
        ("result[*]", [], []),
    ],
)
def test_a_path_reaches_into_any_value(path, value, expected):
    assert parse_path(path).find(value) == expected


@pytest.mark.parametrize(
    "value", ["[redacted:path]", {"b": 1, "[cut:3 more keys]": None}, '{"b": 1, [cut:9 more bytes]']
)
def test_a_dead_end_at_a_marker_is_unknown_not_missing(value):
    assert parse_path("result.a").find(value, recorded=True) == [("result.a", UNKNOWN)]


@pytest.mark.parametrize(
    "text", ["", "output.x", "results", "result.", "result[x]", "result..a", "result.a b"]
)
def test_a_malformed_path_is_refused(text):
    with pytest.raises(PolicyError, match="is not a value path"):
        parse_path(text)


@given(json_values)
def test_every_leafs_path_leads_back_to_it(value):
    for path, leaf in leaves("result", value):
        assert parse_path(path).find(value) == [(path, leaf)]
