"""The tables that judge recorded runs. The service checks their spelling and otherwise ignores them."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from whichspan.errors import PolicyError
from whichspan.policy.contract import Contract
from whichspan.policy.patterns import compile_pattern
from whichspan.policy.references import is_reference
from whichspan.policy.table import Table, suggest
from whichspan.policy.units import check_url, parse_duration

Share = Annotated[float, Meta(ge=0, le=1)]
Increase = Annotated[float, Meta(ge=0)]


class RunRule(Contract, frozen=True, kw_only=True):
    """A ``[[milestone]]`` or a ``[[tag]]``. A run must meet every condition that is given."""

    status: Literal["ok", "error", "violation", "failed", "any"] | None = None
    violation: str | None = None
    error: str | None = None
    label: str | dict[str, Any] | None = None
    predicate: str | None = None
    judge: str | None = None

    def __post_init__(self) -> None:
        if not self.name:
            raise PolicyError("the key 'name' is missing")
        self.validate()
        if self.error is not None:
            compile_pattern(self.error)
        if self.predicate is not None and not is_reference(self.predicate):
            raise PolicyError(f'predicate = {self.predicate!r} should read like "quotes.checks:is_polite"')
        if self.comes_from:
            raise PolicyError("comes_from is for contracts; name that contract in violation = instead")
        if self.path != "result" and not self.checks_a_value():
            raise PolicyError("path needs something to check, such as min, equals or type")

    def looks_at_a_step(self) -> bool:
        checks_the_step = self.checks_a_value() and not isinstance(self.label, str)
        return bool(self.tool or self.status or self.violation or self.error or checks_the_step)

    def has_conditions(self) -> bool:
        return bool(self.looks_at_a_step() or self.label or self.predicate or self.judge)


class Example(Table, frozen=True, kw_only=True):
    answer: bool
    text: str | None = None
    trace: str | None = None

    def __post_init__(self) -> None:
        if (self.text is None) == (self.trace is None):
            raise PolicyError("an example needs either text or trace")


class Judge(Table, frozen=True, kw_only=True):
    name: str
    rubric: str
    model: str
    base_url: str | None = None
    api_key_variable: str = "OPENAI_API_KEY"
    examples: tuple[Example, ...] = ()
    concurrency: Annotated[int, Meta(ge=1, le=256)] = 8
    timeout: str = "60s"
    max_characters: Annotated[int, Meta(ge=200)] = 24_000

    def __post_init__(self) -> None:
        check_url("base_url", self.base_url)
        parse_duration(self.timeout)


class Evaluate(Table, frozen=True, kw_only=True):
    success: str | None = None  # a milestone
    task: str | None = None  # a label
    version: str = "version"  # a label
    notes: str = "whichspan-notes.jsonl"


class Gate(Table, frozen=True, kw_only=True):
    confidence: Annotated[float, Meta(ge=0.5, lt=1)] = 0.95
    min_success: Share | None = None
    max_success_drop: Share | None = None
    max_cost_increase: Increase | None = None
    max_tokens_increase: Increase | None = None
    max_latency_increase: Increase | None = None
    min_milestones: dict[str, Share] = field(default_factory=dict)
    max_tags: dict[str, Share] = field(default_factory=dict)


class EvaluationTables(Table, frozen=True, kw_only=True):
    milestone: tuple[RunRule, ...] = ()
    tag: tuple[RunRule, ...] = ()
    judge: tuple[Judge, ...] = ()
    evaluate: Evaluate = field(default_factory=Evaluate)
    gate: Gate = field(default_factory=Gate)

    def __post_init__(self) -> None:
        judges = [judge.name for judge in self.judge]
        for table, names in (("milestone", [rule.name or "" for rule in self.milestone]), ("judge", judges)):
            if repeated := next((name for name in names if names.count(name) > 1), None):
                raise PolicyError(f"two [[{table}]] tables are named {repeated!r}")
        for rule in (*self.milestone, *self.tag):
            if rule.judge and rule.judge not in judges:
                hint = suggest(rule.judge, judges) if judges else "add one"
                raise PolicyError(f"{rule.name}: there is no [[judge]] named {rule.judge!r}; {hint}")
        if bare := next((rule for rule in self.tag if not rule.has_conditions()), None):
            raise PolicyError(f"the [[tag]] {bare.name!r} has no condition, such as tool, violation or label")
