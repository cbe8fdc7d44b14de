"""Tries a policy's contracts on recorded runs, one run at a time."""

import functools
import pkgutil
import sys
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from whichspan import attributes as names
from whichspan.contracts.evaluate import Checker, Finding, offered_values
from whichspan.contracts.violation import put_in_words
from whichspan.errors import InputError
from whichspan.investigate.flow import in_time_order
from whichspan.investigate.profile import has_values
from whichspan.policy import Contract, Policy
from whichspan.policy.schema import name_matches
from whichspan.runs.model import Run, Step
from whichspan.values.paths import MISSING, UNKNOWN


@dataclass(frozen=True, slots=True)
class Verdict:
    """A rule that a recorded call breaks or, if ``unknown``, one that its recording leaves open."""

    step: Step
    contract: Contract
    path: str
    rule: str
    value: Any
    message: str
    unknown: bool


class Trial:
    """Counts what it has seen, so that a summary can follow the verdicts."""

    def __init__(self, policy: Policy) -> None:
        if not policy.contract:
            where = policy.file or "there is no whichspan.toml here, so there"
            raise InputError(
                f"{where} {'has' if policy.file else 'are'} no contracts to check; "
                "`whichspan learn > learned.toml` proposes some, for --policy learned.toml. "
                "Contracts given to a decorator are not seen: copy them into [[contract]] tables to try them"
            )
        # A check that cannot be imported would fail every call, which says nothing about the calls.
        for contract in policy.contract:
            if isinstance(contract.check, str):
                import_from_project(policy, contract.check)
        self.runs = 0
        self.calls: Counter[str] = Counter()  # "passed", "violated" and "unknown"
        self.blocked = 0  # of the violated ones
        self.open_calls = 0  # with an unknown verdict, whether or not they also broke a rule
        self._contracts = policy.contract
        self._used: set[int] = set()
        self._sources = {
            c.comes_from: source for c in policy.contract if c.comes_from and (source := c.source())
        }
        self._checker = functools.lru_cache(1024)(lambda known_as: Checker(policy.contracts_for(*known_as)))

    def unused(self) -> list[str]:
        """The ``tool`` of each contract that no call has matched."""
        return list(dict.fromkeys(c.tool or "" for c in self._contracts if id(c) not in self._used))

    def check(self, run: Run) -> Iterator[Verdict]:
        self.runs += 1
        earlier: dict[str, set[Hashable] | None] = {}
        if run.dropped_spans:
            earlier = dict.fromkeys(self._sources)
        before: dict[Step, list[Finding]] = {}
        for step, root in in_time_order(run):
            if not has_values(step):
                continue
            known_as = _known_as(step)
            checker = self._checker(known_as)
            if checker.contracts:
                arguments = UNKNOWN if step.arguments is MISSING else step.arguments
                # Arguments are judged by what was known as the call began, as they are on a live call.
                if root == "arguments":
                    before[step] = checker.check_recorded(arguments, MISSING, earlier)
                else:
                    found = checker.check_recorded(arguments, _result(step), earlier, streamed=step.streamed)
                    late = {id(clause.contract) for clause in checker.after}
                    found = before.pop(step) + [finding for finding in found if id(finding.contract) in late]
                    yield from self._verdicts(step, checker, found)
            self._offer(step, known_as, root, earlier)

    def _verdicts(self, step: Step, checker: Checker, found: list[Finding]) -> Iterator[Verdict]:
        self._used.update(map(id, checker.contracts))
        broken = [finding for finding in found if not finding.unknown]
        if found or checker.before or _result(step) is not MISSING:
            self.calls["violated" if broken else "unknown" if found else "passed"] += 1
        self.open_calls += len(found) > len(broken)
        self.blocked += any(finding.contract.on_violation == "block" for finding in broken)
        for finding in found:
            if finding.unknown:
                value = None
                message = f"{step.name} at {finding.path}: a value was hidden, cut or not recorded."
            else:
                _, _, value, message, _ = put_in_words(finding, step.name, step.values(), str, blocked=False)
                value = value if finding.value is MISSING else finding.value
            rule = (
                finding.rule
                if finding.rule != "path" or not finding.unknown
                else _first_rule(finding.contract)
            )
            yield Verdict(step, finding.contract, finding.path, rule, value, message, finding.unknown)

    def _offer(
        self, step: Step, known_as: tuple[str, ...], root: str, earlier: dict[str, set[Hashable] | None]
    ) -> None:
        for text, (name, path) in self._sources.items():
            if path.root != root or not name_matches(name, known_as):
                continue
            value = _result(step) if root == "result" else step.arguments
            if root == "result" and (value is MISSING or any(v.blocked for v in step.violations)):
                continue
            for whole in [value, *value] if step.streamed and isinstance(value, list) else [value]:
                offered = offered_values(path, UNKNOWN if whole is MISSING else whole, recorded=True)
                seen = earlier.setdefault(text, set())
                if offered is None:
                    earlier[text] = None
                elif seen is not None:
                    seen |= offered


def _result(step: Step) -> Any:
    """MISSING if the call never returned, and UNKNOWN if it did but that was not recorded."""
    if step.result is not MISSING:
        return step.result
    was_stopped = any(v.blocked and v.path.startswith("result") for v in step.violations)
    gave_nothing = (step.error and not was_stopped) or names.INTERRUPTED in step.attributes
    return MISSING if gave_nothing else UNKNOWN


def _known_as(step: Step) -> tuple[str, ...]:
    """A contract may also name the function, as in ``Writer.summarise``. Modules are not capitalised."""
    parts = (step.function or step.name).split(".") if step.function else [step.name]
    start = next((n for n, part in enumerate(parts) if part[:1].isupper()), len(parts) - 1)
    return step.name, ".".join(parts[start:])


def _first_rule(contract: Contract) -> str:
    keys = ("min", "max", "type", "required", "one_of", "matches", "order", "comes_from", "schema", "check")
    return next((key for key in keys if getattr(contract, key) is not None), "equals")


def import_from_project(policy: Policy, name: str) -> Any:
    """The function that a policy names as ``module:function``, from the policy's folder or its ``src``."""
    folders = map(str, (policy.folder, policy.folder / "src"))
    sys.path[:0] = [folder for folder in folders if folder not in sys.path]
    try:
        return pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        raise InputError(
            f'{policy.file or "policy"}: "{name}" cannot be imported from {policy.folder} or the installed '
            f"packages: {type(error).__name__}: {error}"
        ) from None
