import collections
import dataclasses
import datetime
import enum
import ipaddress
import math
import pathlib
import uuid
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar

import attrs
import msgspec
import pydantic
import pytest

from whichspan.replay.inputs import decode_exactly
from whichspan.replay.rebuild import declared_types, rebuild
from whichspan.values.snapshot import snapshot

T = TypeVar("T")
DAY = datetime.date(2026, 3, 1)


class Colour(enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    LOW = 1


@dataclasses.dataclass(frozen=True)
class Cents:
    amount: int
    parts: "tuple[Cents, ...]" = ()

    def __post_init__(self):
        object.__setattr__(self, "amount", self.amount * 100)


class Card(pydantic.BaseModel):
    kind: Literal["card"] = "card"
    due: datetime.date = pydantic.Field(alias="dueDate")
    note: Annotated[str, pydantic.AfterValidator(lambda text: text + "!")] = ""


class Cash(pydantic.BaseModel):
    kind: Literal["cash"] = "cash"
    due: datetime.date
    note: str = ""


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


class Point(NamedTuple):
    x: Decimal


class Stay(TypedDict):
    start: datetime.date


@attrs.define
class Attrs:
    day: datetime.date


class Struct(msgspec.Struct):
    day: datetime.date


class Plain:
    def __init__(self, day: datetime.date):
        self.day = day

    def __repr__(self):
        return f"Plain({self.day!r})"


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Decimal, Decimal("19.90")),
        (Decimal, Decimal(12)),
        (float, 0.1),
        (float, 1e300),
        (float, 3),
        (float, -math.inf),
        (Any, {"a": [0.5, None]}),
        (datetime.datetime | None, datetime.datetime(2026, 3, 1, 12, tzinfo=datetime.UTC)),
        (datetime.date | None, None),
        (datetime.timedelta, datetime.timedelta(seconds=1.5)),
        (uuid.UUID, uuid.UUID(int=5)),
        (pathlib.Path, pathlib.Path("a/b")),
        (ipaddress.IPv4Address, ipaddress.IPv4Address("127.0.0.1")),
        (pydantic.HttpUrl, pydantic.HttpUrl("https://example.com/")),
        (bytes, b"abc"),
        (Colour, Colour.RED),
        (dict[Level, set[Colour]], {Level.LOW: {Colour.RED}}),
        (Mapping[int, Sequence[datetime.date]], {1: [DAY]}),
        (tuple[int, datetime.date], (1, DAY)),
        (collections.deque[Decimal], collections.deque([Decimal("1.0")])),
        (NewType("Day", datetime.date), DAY),
        (Annotated[Decimal, "money"], Decimal("1.50")),
        (Cents, Cents(2, (Cents(1),))),
        (Card | Cash, Card(dueDate=DAY, note="paid")),
        (Card | Cash, Cash(due=DAY)),
        (Page[Cash], Page[Cash](items=[Cash(due=DAY)])),
        (pydantic.RootModel[list[int]], pydantic.RootModel[list[int]]([1])),
        (Point, Point(Decimal("1.0"))),
        (Stay, {"start": DAY}),
        (Attrs, Attrs(DAY)),
        (Struct, Struct(DAY)),
        (Plain, Plain(DAY)),
        (str | datetime.date, "2026-03-01"),
        # What the real call got wrong is passed on as it was.
        (int, 1.5),
        (float, "91.8"),
        (str, 7),
        (datetime.date, "tomorrow"),
        (Cents, {"price": 1}),
        (list[int], None),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_recorded_value_comes_back_as_it_was(kind, value):
    assert repr(rebuild(decode_exactly(snapshot(value)), kind)) == repr(value)


def test_a_model_written_by_hand_is_validated():
    assert rebuild({"dueDate": "2026-03-01", "note": "a"}, Card) == Card(dueDate=DAY, note="a")


def test_a_class_of_a_library_is_never_made_from_data():
    import logging

    assert rebuild("made.log", logging.FileHandler) == "made.log"
    assert rebuild({"filename": "made.log"}, logging.FileHandler) == {"filename": "made.log"}
    assert not pathlib.Path("made.log").exists()


def test_an_annotation_that_only_a_type_checker_can_see_costs_only_itself():
    def function(client: "Unimported", day: "datetime.date"): ...  # noqa: F821

    assert declared_types(function) == {"day": datetime.date}
