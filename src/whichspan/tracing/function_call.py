"""A call of a tool, step or run: its values, and the contracts on them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry.context import Context, get_current
from opentelemetry.trace import StatusCode

from whichspan import attributes as names
from whichspan.contracts.evaluate import Checker, Finding, offered_values
from whichspan.contracts.rules import MAX_PROBLEMS
from whichspan.contracts.violation import (
    ContractViolation,
    Violation,
    count_violations,
    put_in_words,
    retry_message,
    violation_attributes,
)
from whichspan.guard import contain
from whichspan.policy.load import blocking_is_off
from whichspan.tracing import runtime as process
from whichspan.tracing.call import Call, Wholes
from whichspan.tracing.notes import add_notes
from whichspan.tracing.runtime import CALL_KEY
from whichspan.tracing.target import Plan, Target
from whichspan.values.paths import MISSING
from whichspan.values.snapshot import decode, snapshot

MAX_OFFERED_VALUES = 1_000_000


def begin(
    target: Target,
    arguments: dict[str, Any] | None,
    parent: Context | None = None,
    attributes: dict[str, Any] | None = None,
) -> FunctionCall | None:
    """Start a call, or return None if the function should simply be called.

    Raises ``ContractViolation``, having ended the span, if the arguments are blocked.
    If ``call.stand_in`` is set, call that in place of the function.
    """
    try:
        runtime = process.current
        plan = target.plan
        if plan is None or plan.runtime is not runtime:
            plan = target.plan_for(runtime)
        if not plan.is_needed:
            return None
        if parent is None:
            parent = get_current()
        caller = parent.get(CALL_KEY)
        if (
            type(caller) is FunctionCall
            and caller.target.kind == target.kind
            and caller.is_same_call(target, plan)
        ):
            caller.absorb(target, plan, arguments)
            return None
        call = FunctionCall(target, plan, parent, attributes)
        if target.notes:
            add_notes(call.run, target.notes)
        if arguments is not None:
            call.take_arguments(arguments)
        if runtime.interceptor:
            call.stand_in = runtime.interceptor(call)
    except ContractViolation:
        raise
    except Exception as fault:
        contain(fault, "starting a span")
        return None
    return call


class FunctionCall(Call):
    stand_in: Callable[[], Any] | None = None
    arguments: dict[str, Any] | None = None  # the real ones, until the call ends
    violations: tuple[Violation, ...] = ()
    # Snapshots wait under one name and are published under another, so no fault can send one unredacted.
    _raw_arguments = _raw_result = b""
    _arguments: bytes | None = None
    _result: bytes | None = None
    _hid_something = False

    def __init__(
        self, target: Target, plan: Plan, parent: Context, attributes: dict[str, Any] | None
    ) -> None:
        self.target = target
        self.plan = plan
        self.name = target.name
        self.checker = plan.checker
        self.effect = plan.effect
        self.shows_text = plan.recorder.shows_all
        own = plan.attributes | attributes if attributes else plan.attributes.copy()
        Call.__init__(self, plan.runtime, plan.span_name, own, parent, declares_run=target.declares_run)

    def is_same_call(self, inner: Target, plan: Plan) -> bool:
        """Whether ``inner`` is a second wrapper around the function that this call is already running."""
        outer = self.target
        if outer is inner or self.ended:
            return False
        same = outer.code is inner.code is not None or (outer.code is None and outer.name == inner.name)
        # A dry run has to be asked about an effect that only the inner wrapper declares.
        return same and not (plan.runtime.interceptor and plan.effect and not self.effect)

    def absorb(self, inner: Target, plan: Plan, arguments: dict[str, Any] | None) -> None:
        """Take on the inner wrapper's contracts, so that there is one span and each contract holds once."""
        known = self.checker.contracts
        added = [
            contract for contract in plan.checker.contracts if not any(contract is each for each in known)
        ]
        self.effect = self.effect or plan.effect
        self.attributes = plan.attributes | self.attributes
        if inner.notes:
            add_notes(self.run, inner.notes)
        if added:
            self.checker = Checker(known + added)
            self.arguments = (self.arguments or {}) | (arguments or {})
            self._enforce(Checker(added).check("arguments", {"arguments": self.arguments}, self.run.earlier))

    def take_arguments(self, arguments: dict[str, Any]) -> None:
        plan = self.plan
        self.arguments = arguments
        if plan.recorder.takes_snapshots:
            try:
                self._raw_arguments = data = snapshot(arguments)
                self.size = len(data)
                self.run.in_turn(self._redact_arguments)
            except Exception as fault:  # the contracts hold all the same
                contain(fault, "recording arguments")
        if plan.checker.before:
            try:
                self._enforce(plan.checker.check("arguments", {"arguments": arguments}, self.run.earlier))
            except ContractViolation as violation:
                self.end(violation)
                raise
        if plan.offers:
            self._offer("arguments", arguments)

    def take_result(self, result: Any) -> None:
        """Record and check the result. Raises ``ContractViolation`` if it is blocked."""
        plan, run = self.plan, self.run
        if plan.recorder.takes_snapshots:
            try:
                self.take_frozen_result(snapshot(result))
            except Exception as fault:
                contain(fault, "recording a result")
        try:
            if self.checker.after:
                values = {"arguments": self.arguments, "result": result}
                if findings := self.checker.check("result", values, run.earlier):
                    self._enforce(findings, result)
            if plan.offers:
                self._offer("result", result)
            if run.in_question and self.target.kind == "tool" and (novelty := plan.runtime.novelty):
                data = self._raw_result or snapshot(result)
                if reason := novelty.reason(self.name, data, already_kept=bool(run.kept)):
                    run.keep(reason)
        except ContractViolation:
            raise
        except Exception as fault:
            contain(fault, "checking a result")

    def take_frozen_result(self, data: bytes) -> None:
        self._raw_result = data
        self.size += len(data)
        self.run.in_turn(self._redact_result)

    def check_item(self, item: Any, *, is_whole: bool = False) -> None:
        """Check one item of a generator or, with ``is_whole``, the list of them all."""
        values = {"arguments": self.arguments, "result": item}
        self._enforce(self.checker.check("result", values, self.run.earlier, item=not is_whole), item)
        if self.plan.offers and not is_whole:
            self._offer("result", item)
            self._offer("result", [item])

    def finish(self, result: Any) -> None:
        """``take_result``, and end the span either way."""
        try:
            self.take_result(result)
        except BaseException as error:
            self.end(error)
            raise
        self.end()

    def end(self, error: BaseException | None = None) -> None:
        self.arguments = None
        Call.end(self, error)

    def unredacted(self) -> tuple[bytes, bytes]:
        """The frozen arguments and result, for a dry run's assertions. Never for export."""
        return self._raw_arguments, self._raw_result

    def describe(self, attributes: dict[str, Any], wholes: Wholes) -> None:
        recorder, pipeline = self.plan.recorder, self.run.pipeline
        assert pipeline
        arguments, result = self._arguments, self._result
        if not recorder.shows_all:
            arguments = recorder.shown("arguments", arguments, self.is_outermost)
            result = recorder.shown("result", result, self.is_outermost)
        if self.violations:
            attributes |= violation_attributes(self.violations, pipeline.value_limit)
        if self._hid_something:
            attributes[names.KEY_FINGERPRINT] = self.plan.runtime.key.fingerprint
        if result is not None:
            recorder.record("result", result, attributes, wholes, pipeline.value_limit)
        if arguments is not None:
            recorder.record("arguments", arguments, attributes, wholes, pipeline.value_limit)

    def _redact_arguments(self) -> None:
        raw = self._raw_arguments
        self._arguments = self.run.redactor.json(raw, "arguments", self.plan.recorder.hidden_paths)
        self._hid_something |= self._arguments is not raw

    def _redact_result(self) -> None:
        raw = self._raw_result
        self._result = self.run.redactor.json(raw, "result", self.plan.recorder.hidden_paths)
        self._hid_something |= self._result is not raw

    def _offer(self, root: str, value: Any) -> None:
        for source, path in self.plan.offers:
            seen = self.run.earlier.setdefault(source, set())
            if path.root == root and len(seen) < MAX_OFFERED_VALUES:
                seen.update(offered_values(path, value) or ())

    def _enforce(self, findings: list[Finding], result: Any = MISSING) -> None:
        if not findings:
            return
        blocking = () if blocking_is_off() else ("block",)
        findings = sorted(findings, key=lambda finding: finding.contract.on_violation not in blocking)
        del findings[MAX_PROBLEMS:]
        recorder, redacted = self.plan.recorder, self._redacted_now(result)

        def in_words(shown: Mapping[str, bytes | None]) -> list[Violation]:
            values = {root: decode(data) for root, data in shown.items() if data}
            redact = self.run.redactor.text
            return [
                put_in_words(each, self.name, values, redact, blocked=each.contract.on_violation in blocking)
                for each in findings
            ]

        on_span = in_words(
            {root: recorder.shown(root, data, self.is_outermost) for root, data in redacted.items()}
        )
        # Under an allow-list, the text of the exception would show the value on the callers' spans.
        told = on_span if recorder.detail == "values" else in_words(redacted)
        self.violations = (*self.violations, *on_span)[:MAX_PROBLEMS]
        self.span.set_status(StatusCode.ERROR, on_span[0].message)
        count_violations(self.name, told)
        self.run.keep_for("violations", "violation")
        if blocked := [violation for violation in told if violation.blocked]:
            message = retry_message(self.name, blocked, has_run=result is not MISSING, effect=self.effect)
            value = None if findings[0].value is MISSING else findings[0].value
            first, has_acted = blocked[0], bool(self.effect) and result is not MISSING
            raise ContractViolation(message, self.name, first.path, value, first.rule, told, has_acted)

    def _redacted_now(self, result: Any) -> dict[str, bytes]:
        """The values for a violation's message, which is needed whether or not the span records them."""
        real = {"arguments": self.arguments} | ({} if result is MISSING else {"result": result})
        try:
            self.run.settle()
            paths = self.plan.recorder.hidden_paths
            return {
                root: self.run.redactor.json(snapshot(value), root, paths) for root, value in real.items()
            }
        except Exception as fault:
            contain(fault, "wording a violation")
            return {}
