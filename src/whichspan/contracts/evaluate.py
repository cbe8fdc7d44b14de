"""The one evaluator, for live calls, other instrumentations' spans and recorded runs."""

import contextlib
import functools
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from whichspan.contracts.rules import MAX_PROBLEMS, Earlier, Problem, Rule, order_rule, rules_of
from whichspan.policy.contract import Contract
from whichspan.policy.patterns import compile_pattern
from whichspan.values import markers
from whichspan.values.kinds import comparable
from whichspan.values.paths import EVERY, MISSING, UNKNOWN, ValuePath, as_container, extend_path, parse_path

# "arguments" and "result", UNKNOWN if not recorded; and what ``Checker.pin`` gave before the call.
Values = Mapping[str, Any]

_NOTHING_EARLIER: Earlier = {}


@dataclass(frozen=True, slots=True)
class Finding:
    """A broken rule or, if ``unknown``, one that a hidden or cut value leaves open."""

    contract: Contract
    path: str
    value: Any  # the real value, or MISSING
    problem: Problem
    unknown: bool = False

    @property
    def rule(self) -> str:
        return self.contract.name or self.problem.key


class _Clause:
    """One contract, ready to run."""

    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.path = parse_path(contract.path)
        self.conditions = contract.conditions()
        self.rules = rules_of(contract)
        self.order = None if contract.order is None else order_rule(contract)
        self.needs_result = any(
            path.root == "result" for path in (self.path, *(p for p, _ in self.conditions))
        )
        self._is_plain = not (self.order or contract.check or EVERY in self.path.parts)

    def plainly_holds(self, values: Values, earlier: Earlier) -> bool:
        """Nearly every call passes, and needs none of the bookkeeping that a finding does."""
        if not self._is_plain:
            return False
        try:
            value = values[self.path.root]
            for part in self.path.parts:
                if type(value) is not dict:
                    return False
                value = value[part]
            for rule in self.rules:
                if rule(value, earlier):
                    return False
        except Exception:
            return False
        return True

    def findings(self, values: Values, earlier: Earlier, recorded: bool, item: bool | None) -> list[Finding]:
        """``item`` is True for one of a generator's items, and False for all of them at its end."""
        path = _for_item(self.path, values) if item else self.path
        whole = values[path.root]
        excuse = isinstance(whole, str) and self.contract.unless_text
        if excuse and compile_pattern(excuse).search(whole.encode(errors="replace")):
            return []
        try:
            applies = self._applies(values, recorded, item)
            places = path.find(whole, recorded=recorded) if applies is not False else []
        except Exception as error:  # a property on the path raised
            problem = Problem("path", f"a readable value, but reading it raised {type(error).__name__}")
            return [Finding(self.contract, path.text, MISSING, problem)]
        if self.contract.optional:
            places = [place for place in places if place[1] is not MISSING and place[1] is not None]
        checks = [] if item is False else [(rule, place) for place in places for rule in self.rules]
        if self.order and applies is not False and not item:
            gathered = [(path.text, [value for _, value in places])] if EVERY in path.parts else places
            checks += [(self.order, place) for place in gathered]
        found: list[Finding] = []
        for rule, (where, value) in checks:
            found += self._judge(rule, where, value, earlier, recorded)
            if len(found) >= MAX_PROBLEMS:
                break
        return found if applies else [replace(finding, unknown=True) for finding in found]

    def _applies(self, values: Values, recorded: bool, item: bool | None) -> bool | None:
        """None when a condition looks at a value that was not recorded."""
        applies: bool | None = True
        for path, wanted in self.conditions:
            path = _for_item(path, values) if item else path
            found = values[path.text] if path.parts and path.text in values else _at(path, values, recorded)
            accepted = set(map(comparable, [wanted, *wanted] if isinstance(wanted, list) else [wanted]))
            if any(value is not UNKNOWN and comparable(value) in accepted for value in found):
                continue
            if not (recorded and any(map(_is_obscured, found))):
                return False
            applies = None
        return applies

    def _judge(self, rule: Rule, path: str, value: Any, earlier: Earlier, recorded: bool) -> list[Finding]:
        if value is UNKNOWN:
            return [Finding(self.contract, path, value, Problem("path", "a recorded value"), unknown=True)]
        if value is MISSING:
            return [Finding(self.contract, path, value, Problem("path", "a value there"))]
        found = []
        for problem in _apply(rule, value, earlier):
            where, culprit = path, value
            if problem.inside:
                where = functools.reduce(extend_path, problem.inside, path)
                culprit = ValuePath(where, path, problem.inside).find(value)[0][1]
            unknown = problem.unknown or (recorded and _is_obscured(culprit, problem.key))
            found.append(Finding(self.contract, where, culprit, problem, unknown))
        if recorded and not found and _passed_unseen(self.contract, value):
            return [Finding(self.contract, path, value, Problem("path", "a recorded value"), unknown=True)]
        return found


class Checker:
    """The contracts of one tool, step or run."""

    def __init__(self, contracts: Iterable[Contract]) -> None:
        self.contracts = list(contracts)
        clauses = [_Clause(contract) for contract in self.contracts]
        self.before = [clause for clause in clauses if not clause.needs_result]
        self.after = [clause for clause in clauses if clause.needs_result]
        conditions = (path for clause in self.after for path, _ in clause.conditions)
        self.changeable = [path for path in conditions if path.root == "arguments" and path.parts[1:]]

    def pin(self, arguments: Any) -> dict[str, Any]:
        """What conditions find inside the arguments now, before the tool can change it."""
        pinned = {}
        for path in self.changeable:
            with contextlib.suppress(Exception):  # it is tried again, and reported, with the result
                pinned[path.text] = _at(path, {"arguments": arguments}, recorded=False)
        return pinned

    def check(
        self,
        phase: str,
        values: Values,
        earlier: Earlier = _NOTHING_EARLIER,
        *,
        recorded: bool = False,
        item: bool | None = None,
    ) -> list[Finding]:
        """Check what can be told from the ``"arguments"`` alone, or the rest once there is a ``"result"``."""
        found: list[Finding] = []
        for clause in self.before if phase == "arguments" else self.after:
            if recorded or item is not None or not clause.plainly_holds(values, earlier):
                found += clause.findings(values, earlier, recorded, item)
        return found

    def check_recorded(
        self, arguments: Any, result: Any, earlier: Earlier = _NOTHING_EARLIER, *, streamed: bool = False
    ) -> list[Finding]:
        """Check a finished call. What was not recorded is UNKNOWN, and a failed call's result MISSING."""
        values = {"arguments": arguments, "result": result}
        found = self.check("arguments", values, earlier, recorded=True)
        if result is MISSING:
            return found
        if not (streamed and isinstance(result, list)):
            return found + self.check("result", values, earlier, recorded=True)
        for item in result:
            found += self.check("result", values | {"result": item}, earlier, recorded=True, item=True)
        return found + self.check("result", values, earlier, recorded=True, item=False)


def offered_values(path: ValuePath, value: Any, *, recorded: bool = False) -> set[Hashable] | None:
    """What a step's value offers to later ``comes_from`` rules; None if part of that was not recorded."""
    found = _at(path, {path.root: value}, recorded)
    found += [member for item in found if isinstance(item, list | tuple | set | frozenset) for member in item]
    # A pseudonym is equal for equal values, so it can still be followed.
    lost = (markers.MASK, markers.CUT)
    if recorded and any(
        item is UNKNOWN or any(markers.holds_marker(item, m) for m in lost) for item in found
    ):
        return None
    return set(map(comparable, found))


def _at(path: ValuePath, values: Values, recorded: bool) -> list[Any]:
    return [value for _, value in path.find(values[path.root], recorded=recorded) if value is not MISSING]


def _apply(rule: Rule, value: Any, earlier: Earlier) -> Iterable[Problem]:
    try:
        return rule(value, earlier)
    except Exception as error:  # a value that cannot be judged has not been shown to be good
        return [Problem("path", f"a value that can be checked, but that raised {type(error).__name__}")]


def _for_item(path: ValuePath, values: Values) -> ValuePath:
    """A generator's recorded result is the list of its items, so ``result[*]`` may also name the item."""
    if (
        path.root == "result"
        and path.parts[:1] == (EVERY,)
        and not isinstance(as_container(values["result"]), list)
    ):
        return replace(path, parts=path.parts[1:])
    return path


def _passed_unseen(contract: Contract, value: Any) -> bool:
    """Whether a rule may have passed a marker where it would have failed the real value."""
    if contract.check is not None or contract.matches is not None:
        return markers.holds_marker(value)
    # A pseudonym that was found among the earlier values really was there.
    return isinstance(value, str) and bool(markers.ANY.fullmatch(value)) and not contract.comes_from


def _is_obscured(value: Any, key: str = "") -> bool:
    """Whether a marker could be the reason that the rule named ``key`` failed."""
    container = as_container(value)
    if container is not None and key in ("min", "max", "type"):
        return False
    if isinstance(container, dict) and key == "required":
        return markers.holds_marker(list(container))
    if isinstance(value, list) and UNKNOWN in value:
        return True
    return value is UNKNOWN or markers.holds_marker(value)
