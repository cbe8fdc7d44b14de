"""Whether a recorded run meets a ``[[milestone]]`` or ``[[tag]]`` rule."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from whichspan.contracts.evaluate import Checker
from whichspan.conventions import decode_attribute
from whichspan.errors import InputError
from whichspan.investigate.check import import_from_project
from whichspan.policy import Policy
from whichspan.policy.evaluation import RunRule
from whichspan.policy.patterns import compile_pattern
from whichspan.policy.schema import name_matches
from whichspan.runs.model import Run, Step
from whichspan.runs.numbers import parse_number
from whichspan.values.canonical import canonical_text
from whichspan.values.paths import MISSING, UNKNOWN

Answer = bool | None  # None is unknown, which is never counted as a pass
Verdicts = Mapping[str, Mapping[str, Answer]]  # by judge, then by trace id

_WORDS = dict.fromkeys(["true", "yes", "ok", "pass", "passed", "success", "succeeded"], True) | dict.fromkeys(
    ["", "false", "no", "null", "none", "nan", "n/a", "unknown", "fail", "failed", "failure", "error"], False
)


def truth_of(label: Any) -> Answer:
    """None for text that says neither yes nor no. A partial reward, such as 0.5, is a no."""
    text = canonical_text(label).strip().lower()
    number = parse_number(text)
    return _WORDS.get(text) if number is None else number >= 1


class Rule:
    def __init__(self, table: RunRule, policy: Policy, verdicts: Verdicts) -> None:
        self.name = table.name or ""
        self._table = table
        self._verdicts = verdicts
        self._predicate: Callable[[Run], Any] | None = None
        if table.predicate:
            self._predicate = import_from_project(policy, table.predicate)
        if isinstance(table.check, str):
            table = replace(table, check=import_from_project(policy, table.check))
        self._checker = Checker([table]) if table.checks_a_value() else None
        self._in_code = not table.has_conditions()
        self._looks_at_a_step = table.looks_at_a_step()

    def answer(self, run: Run) -> Answer:
        if self._in_code:
            return run.milestones.get(self.name, False)
        return _all(self._conditions(run))

    def step(self, run: Run) -> Step | None:
        """The innermost step that meets the rule, which is where a tag belongs."""
        met = (step for step in self._candidates(run) if self._looks_at_a_step and self._step_answer(step))
        return min(met, key=lambda step: step.end_ns, default=None)

    def _conditions(self, run: Run) -> Iterator[Answer]:
        table = self._table
        if table.label:
            yield self._label_answer(run.labels, table.label)
        if self._looks_at_a_step:
            yield any_of(map(self._step_answer, self._candidates(run)))
        if self._predicate:
            try:
                outcome = self._predicate(run)
            except Exception as error:
                problem = f"{type(error).__name__}: {error}"
                raise InputError(f"{table.predicate} raised {problem} on run {run.trace_id}") from None
            yield bool(outcome)
        if table.judge:
            yield self._verdicts[table.judge].get(run.trace_id)

    def _candidates(self, run: Run) -> Iterable[Step]:
        table = self._table
        if table.tool:
            return [step for step in run.steps if name_matches(table.tool, [step.name])]
        looks_for_trouble = table.violation or table.error or table.status in ("error", "violation", "failed")
        return run.failures if looks_for_trouble else [run.root]

    def _label_answer(self, labels: Mapping[str, Any], wanted: str | Mapping[str, Any]) -> Answer:
        if not isinstance(wanted, str):
            return all(k in labels and canonical_text(labels[k]) == canonical_text(wanted[k]) for k in wanted)
        if wanted not in labels:
            return False
        if self._checker is None:
            return truth_of(labels[wanted]) is not False
        return any_of(
            self._passes(UNKNOWN, value) for value in (labels[wanted], decode_attribute(labels[wanted]))
        )

    def _step_answer(self, step: Step) -> Answer:
        table = self._table
        status = table.status or ("any" if table.violation or table.error else "ok")
        if status not in ("any", step.status) and not (status == "failed" and step.status != "ok"):
            return False
        if table.violation and not name_matches(table.violation, [each.rule for each in step.violations]):
            return False
        if table.error and not (step.error and compile_pattern(table.error).search(str(step.error))):
            return False
        if self._checker is None or isinstance(table.label, str):
            return True
        if step.result is MISSING and step.error and self._checker.after:
            return False
        arguments, result = (
            UNKNOWN if value is MISSING else value for value in (step.arguments, step.result)
        )
        return self._passes(arguments, result, streamed=step.streamed)

    def _passes(self, arguments: Any, result: Any, *, streamed: bool = False) -> Answer:
        assert self._checker
        findings = self._checker.check_recorded(arguments, result, streamed=streamed)
        return _all(None if finding.unknown else False for finding in findings)


def any_of(answers: Iterable[Answer]) -> Answer:
    return _decided_by(True, answers)


def _all(answers: Iterable[Answer]) -> Answer:
    return _decided_by(False, answers)


def _decided_by(decisive: bool, answers: Iterable[Answer]) -> Answer:
    otherwise: Answer = not decisive
    for answer in answers:
        if answer is decisive:
            return decisive
        if answer is None:
            otherwise = None
    return otherwise
