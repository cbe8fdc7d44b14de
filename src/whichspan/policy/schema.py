"""The tables of ``whichspan.toml``. ``docs/policy.md`` describes each key."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, field

from whichspan.errors import PolicyError
from whichspan.policy.contract import Contract
from whichspan.policy.evaluation import EvaluationTables
from whichspan.policy.patterns import compile_pattern
from whichspan.policy.table import Table
from whichspan.policy.units import check_url, parse_duration, parse_size
from whichspan.values.paths import parse_path

T = TypeVar("T")
PathsByName = dict[str, tuple[str, ...]]
KeepReason = Literal["violations", "errors", "unusual"]

_FUNCTION_PATTERN = re.compile(r"[\w.*?\[\]!-]+:[\w.*?\[\]!]+")


def for_name(table: Mapping[str, T], *names: str) -> list[T]:
    """The entries of a table keyed by tool or step name (globs allowed) that apply to any of ``names``."""
    return [entry for glob, entry in table.items() if name_matches(glob, names)]


def name_matches(glob: str, names: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for name in names)


def _check_paths(*groups: Iterable[str]) -> None:
    for paths in groups:
        for path in paths:
            parse_path(path)


class Instrument(Table, frozen=True, kw_only=True):
    runs: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()  # adapters to leave off, by name

    def __post_init__(self) -> None:
        for pattern in (*self.runs, *self.tools, *self.steps):
            if not _FUNCTION_PATTERN.fullmatch(pattern) or ".py:" in pattern:
                raise PolicyError(f'{pattern!r} should read "module:function", like "quotes.tools:*"')


class Capture(Table, frozen=True, kw_only=True):
    detail: Literal["values", "calls", "final"] = "values"
    messages: bool = True
    max_value_bytes: Annotated[int, Meta(ge=64)] = 32_768
    search: tuple[str, ...] = ()
    only: PathsByName = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_paths(self.search, *self.only.values())

    def shows_all_of(self, *names: str) -> bool:
        return self.detail == "values" and not for_name(self.only, *names)


class Redact(Table, frozen=True, kw_only=True):
    preset: Literal["standard", "secrets", "off"] = "standard"
    keys: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    paths: PathsByName = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_paths(*self.paths.values())
        for pattern in self.patterns:
            if compile_pattern(pattern).fullmatch(""):
                raise PolicyError(f"the pattern {pattern!r} matches empty text, so it would match everywhere")


class Sample(Table, frozen=True, kw_only=True):
    rate: Annotated[float, Meta(ge=0, le=1)] | None = None  # unset leaves it to OTEL_TRACES_SAMPLER
    method: Literal["random", "every_nth"] = "random"
    keep: tuple[KeepReason, ...] = ("violations", "errors", "unusual")
    slower_than: str | None = None

    def __post_init__(self) -> None:
        self.slow_seconds()

    def slow_seconds(self) -> float | None:
        return None if self.slower_than is None else parse_duration(self.slower_than)


class Export(Table, frozen=True, kw_only=True):
    endpoint: str | None = None
    protocol: Literal["http/protobuf", "grpc"] | None = None
    local: bool | None = None  # unset: only when spans have nowhere else to go

    def __post_init__(self) -> None:
        check_url("endpoint", self.endpoint)


class Store(Table, frozen=True, kw_only=True):
    max_size: str = "1GB"
    max_age: str = "14d"

    def __post_init__(self) -> None:
        self.max_bytes()
        self.max_seconds()

    def max_bytes(self) -> int:
        return parse_size(self.max_size)

    def max_seconds(self) -> float:
        return parse_duration(self.max_age)


class Jaeger(Table, frozen=True, kw_only=True):
    url: str = "http://localhost:16686"
    headers: dict[str, str] = field(default_factory=dict)  # values may name variables: "Bearer ${TOKEN}"
    ca: str | None = None

    def __post_init__(self) -> None:
        check_url("url", self.url)


class PolicyFile(EvaluationTables, frozen=True, kw_only=True):
    service: str | None = None
    instrument: Instrument = field(default_factory=Instrument)
    capture: Capture = field(default_factory=Capture)
    redact: Redact = field(default_factory=Redact)
    sample: Sample = field(default_factory=Sample)
    export: Export = field(default_factory=Export)
    store: Store = field(default_factory=Store)
    jaeger: Jaeger = field(default_factory=Jaeger)
    effects: dict[str, str] = field(default_factory=dict)  # tool name -> what it does to the world
    contract: tuple[Contract, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for number, contract in enumerate(self.contract, 1):
            if not contract.tool:
                raise PolicyError(f"contract #{number}: the key 'tool' is missing; name a tool, step or run")


class Policy(PolicyFile, frozen=True, kw_only=True):
    """A policy together with where it came from."""

    file: Path | None = None
    folder: Path = Path()  # the project: the file's folder, or else the working directory
    store_dir: Path = Path(".whichspan")
    from_argument: bool = False  # given to instrument(), so its keys outrank the environment

    @classmethod
    def located(cls, tables: PolicyFile, **place: object) -> "Policy":
        return cls(**msgspec.structs.asdict(tables), **place)  # type: ignore[arg-type]

    def contracts_for(self, *names: str) -> list[Contract]:
        return [contract for contract in self.contract if name_matches(contract.tool or "", names)]
