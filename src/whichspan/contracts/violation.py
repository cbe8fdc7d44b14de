"""What a broken contract looks like to the caller, to a model, on a span and in a metric."""

import functools
import pickle
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from opentelemetry import metrics

from whichspan import attributes as names
from whichspan.contracts.evaluate import Finding
from whichspan.values import markers
from whichspan.values.canonical import canonical_text
from whichspan.values.cut import cut_json, cut_text
from whichspan.values.paths import EVERY, MISSING, Special, ValuePath, as_container, extend_path, parse_path
from whichspan.values.project import KEYS_NOT_LISTED
from whichspan.values.snapshot import decode, encode, snapshot

_SHOWN_BYTES = 200
_MESSAGE_BYTES = 1000
_TOLD_TO_MODEL = 5
_HIDDEN = markers.mask("value")
_WITHHELD = re.compile(f"{markers.HIDDEN.pattern}|{re.escape(KEYS_NOT_LISTED)}")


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

    def __reduce__(self) -> tuple[Any, ...]:
        """A process pool has to deliver the violation, even if the value cannot travel."""
        state = vars(self)
        try:
            pickle.dumps(self.value)
        except Exception:
            state = state | {"value": decode(snapshot(self.value))}
        return type(self), self.args, state


def put_in_words(
    finding: Finding, name: str, shown: Mapping[str, Any], redact: Callable[[str], str], *, blocked: bool
) -> Violation:
    """``shown`` holds the redacted arguments and result: a value is quoted from there or not at all."""
    place = _shown_path(finding, shown, redact)
    path = redact(place.text)
    whole = None if finding.value is MISSING else _shown_at(place, finding, shown)
    value = decode(cut_json(encode(whole), _SHOWN_BYTES))
    quoted = "nothing" if finding.value is MISSING else encode(value).decode()
    if path == "result":
        fact = f"{name} returned {quoted}"
    else:
        fact = f"{name} {'returned' if path.startswith('result') else 'was called with'} {quoted} at {path}"
    problem, contract = finding.problem, finding.contract
    detail = f" ({problem.detail})" if problem.detail and not markers.holds_marker(whole, _WITHHELD) else ""
    whose = f"the contract {contract.name}" if contract.name else "its contract"
    advice = f" {contract.message}" if contract.message else ""
    message = redact(f"{fact}, but {whose} expects {problem.expected}{detail}.{advice}")
    return Violation(finding.rule, path, value, cut_text(message, _MESSAGE_BYTES), blocked)


def _shown_path(finding: Finding, shown: Mapping[str, Any], redact: Callable[[str], str]) -> ValuePath:
    """A key that the contract does not spell out is data, and is given only where the span shows it."""
    found = parse_path(finding.path)
    spelled = parse_path(finding.contract.path).parts
    path = parse_path(found.root)
    for part in found.parts:
        if isinstance(part, str) and part not in spelled:
            parent = as_container(next((node for _, node in path.find(shown.get(path.root))), None))
            keys = parent if isinstance(parent, dict) else ()
            part = next((key for key in (part, redact(part)) if key in keys), EVERY)
        path = ValuePath(extend_path(path.text, part), path.root, (*path.parts, part))
    return path


def _shown_at(path: ValuePath, finding: Finding, shown: Mapping[str, Any]) -> Any:
    found = [value for _, value in path.find(shown.get(path.root, MISSING), recorded=True)]
    lost_a_key = path.parts.count(EVERY) > parse_path(finding.path).parts.count(EVERY)
    if lost_a_key or any(isinstance(value, Special) for value in found):
        return _HIDDEN
    return found if EVERY in path.parts else found[0]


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
