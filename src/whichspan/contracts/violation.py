"""What a broken contract looks like to the caller, to a model, on a span and in a metric."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from opentelemetry import metrics

from whichspan import attributes as names
from whichspan.contracts.evaluate import Finding
from whichspan.values import markers
from whichspan.values.canonical import canonical_text
from whichspan.values.cut import cut_json, cut_text
from whichspan.values.paths import EVERY, MISSING, Special, parse_path
from whichspan.values.snapshot import decode, encode

_SHOWN_BYTES = 200
_MESSAGE_BYTES = 1000
_TOLD_TO_MODEL = 5
_HIDDEN = markers.mask("value")


class Violation(NamedTuple):
    """A finding in words, with everything in it redacted."""

    rule: str
    path: str
    value: Any
    message: str
    blocked: bool


class ContractViolation(Exception):
    """Raised in place of a value that broke a blocking contract. ``str()`` is redacted, and fit for a model.

    ``tool``, ``path``, ``value`` and ``rule`` describe the first violation, and ``violations`` all of them.
    ``value`` is the real one, or None if the path led nowhere. ``has_acted`` is true when a tool with an
    effect has already run, and must not be retried.
    """

    def __init__(
        self,
        message: str,
        tool: str = "",
        path: str = "",
        value: Any = None,
        rule: str = "",
        violations: Sequence[Violation] = (),
        has_acted: bool = False,
    ) -> None:
        super().__init__(message)
        self.tool = tool
        self.path = path
        self.value = value
        self.rule = rule
        self.violations = tuple(violations)
        self.has_acted = has_acted


def put_in_words(
    finding: Finding, name: str, shown: Mapping[str, Any], redact: Callable[[str], str], *, blocked: bool
) -> Violation:
    """``shown`` holds the redacted arguments and result: a value is quoted from there or not at all."""
    path = redact(finding.path)
    value = None if finding.value is MISSING else _shown_at(finding.path, shown)
    quoted = "nothing" if finding.value is MISSING else encode(value).decode()
    if path == "result":
        fact = f"{name} returned {quoted}"
    else:
        fact = f"{name} {'returned' if path.startswith('result') else 'was called with'} {quoted} at {path}"
    problem, contract = finding.problem, finding.contract
    detail = (
        f" ({problem.detail})" if problem.detail and not markers.holds_marker(value, markers.HIDDEN) else ""
    )
    whose = f"the contract {contract.name}" if contract.name else "its contract"
    advice = f" {contract.message}" if contract.message else ""
    message = redact(f"{fact}, but {whose} expects {problem.expected}{detail}.{advice}")
    return Violation(finding.rule, path, value, cut_text(message, _MESSAGE_BYTES), blocked)


def _shown_at(path: str, shown: Mapping[str, Any]) -> Any:
    parsed = parse_path(path)
    found = [value for _, value in parsed.find(shown.get(parsed.root, MISSING), recorded=True)]
    if any(isinstance(value, Special) for value in found):
        return _HIDDEN
    return decode(cut_json(encode(found if EVERY in parsed.parts else found[0]), _SHOWN_BYTES))


def retry_message(name: str, violations: Sequence[Violation], *, has_run: bool, effect: str | None) -> str:
    said = [violation.message for violation in violations[:_TOLD_TO_MODEL]]
    if len(violations) > _TOLD_TO_MODEL:
        said.append(f"There are {len(violations) - _TOLD_TO_MODEL} more like these.")
    if not has_run:
        said.append(f"{name} was not run. Correct the arguments and try again.")
    elif effect:
        said.append(
            f"{name} has already acted ({effect}), so do not repeat the call. Report the problem instead."
        )
    else:
        said.append(
            f"Do not use this result. Check the arguments and retry {name}, or get the value another way."
        )
    return " ".join(said)


def violation_attributes(violations: Sequence[Violation], limit: int) -> dict[str, Any]:
    first = next((violation for violation in violations if violation.blocked), violations[0])
    value = (
        encode(first.value).decode() if isinstance(first.value, dict | list) else canonical_text(first.value)
    )
    return {
        names.VIOLATION: True,
        names.VIOLATION_RULE: first.rule,
        names.VIOLATION_PATH: cut_text(first.path, limit),
        names.VIOLATION_VALUE: cut_text(value, limit),
        names.VIOLATION_MESSAGE: cut_text(first.message, limit),
        names.VIOLATION_BLOCKED: first.blocked,
        names.VIOLATIONS: cut_json(encode([violation._asdict() for violation in violations]), limit).decode(),
    }


def count_violations(name: str, violations: Sequence[Violation]) -> None:
    for violation in violations:
        labels = {names.TOOL_NAME: name, names.VIOLATION_RULE: violation.rule}
        _counter().add(1, {**labels, names.VIOLATION_BLOCKED: violation.blocked})


@functools.cache
def _counter() -> metrics.Counter:
    return metrics.get_meter(names.SCOPE).create_counter(
        "whichspan.contract.violations", unit="{violation}", description="Values that broke a contract"
    )
