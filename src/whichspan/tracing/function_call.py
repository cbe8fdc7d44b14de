"""A call of a tool, step or run: its values, and the contracts on them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from opentelemetry.context import Context
from opentelemetry.trace import StatusCode

from whichspan import attributes as names
from whichspan.contracts.evaluate import Checker, Finding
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
from whichspan.tracing import repeats
from whichspan.tracing import runtime as process
from whichspan.tracing.arguments import Unsure
from whichspan.tracing.blocks import current_context
from whichspan.tracing.call import Call, Wholes
from whichspan.tracing.frozen import Frozen
from whichspan.tracing.notes import add_notes
from whichspan.tracing.offers import offer, offered_to
from whichspan.tracing.runtime import CALL_KEY
from whichspan.tracing.target import Plan, Target
from whichspan.values.paths import MISSING
from whichspan.values.snapshot import decode, encode, snapshot

if TYPE_CHECKING:
    from whichspan.redaction import Paths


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
        if parent is None:
            parent = current_context()
        caller: Any = parent.get(CALL_KEY)
        runtime = process.current
        if caller and not runtime.interceptor and caller.run.runtime.interceptor:
            runtime = caller.run.runtime  # work that outlives a dry run is still a part of it
        plan = target.plan
        if plan is None or plan.runtime is not runtime:
            plan = target.plan_for(runtime)
        if not plan.is_needed:
            return None
        if (
            type(caller) is FunctionCall
            and caller.target.kind == target.kind
            and caller.is_same_call(target, plan)
        ):
            caller.absorb(target, plan, arguments)
            caller.absorbed += (target,)
            return None
        if plan.effect:
            repeats.refuse_repeat(target, arguments)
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
    absorbed: tuple[Target, ...] = ()
    _arguments: Frozen | None = None
    _result: Frozen | None = None
    _pinned: dict[str, Any] | None = None
    _as_called = b""  # an effect's arguments, by which a repeat of it is known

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
        if outer is inner or self.ended or inner in self.absorbed or self.entered_from is not None:
            return False
        owners = [getattr(each.function, "__self__", None) for each in (outer, inner)]
        if owners[0] is not None and owners[1] is not None and owners[0] is not owners[1]:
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
        if not set(inner.names) <= set(self.plan.recorder.known_as):
            self._widen(inner.names)
        if added:
            self.checker = Checker(known + added)
            self.arguments = (self.arguments or {}) | (arguments or {})
            self._pinned = self.checker.pin(self.arguments)
            self._enforce(Checker(added).check("arguments", {"arguments": self.arguments}, offered_to(self)))

    def _widen(self, names: tuple[str, ...]) -> None:
        """What the policy hides under the inner wrapper's name is hidden on this span too."""
        plan = self.plan
        if names not in plan.widened:
            plan.widened[names] = self.target.also_named((*names, *plan.recorder.known_as)).plan_for(
                plan.runtime
            )
        self.plan = plan = plan.widened[names]
        self.attributes |= plan.recorder.attributes
        self.shows_text &= plan.recorder.shows_all
        if self._arguments:
            self._arguments = self._freeze(self._arguments.raw, "arguments", plan.recorder.hidden_paths)

    def take_arguments(self, arguments: dict[str, Any]) -> None:
        plan = self.plan
        self.arguments = arguments
        if plan.recorder.takes_snapshots:
            try:
                shown = self._safe_under_either_name(arguments) if type(arguments) is Unsure else arguments
                data = snapshot(shown, self.follow_secret)
                self._arguments = self._freeze(data, "arguments", plan.recorder.hidden_paths)
            except Exception as fault:  # the contracts hold all the same
                contain(fault, "recording arguments")
        if plan.checker.changeable:
            self._pinned = plan.checker.pin(arguments)
        if plan.effect and plan.checker.after:
            self._as_called = snapshot(arguments)
        if plan.checker.before:
            try:
                self._enforce(plan.checker.check("arguments", {"arguments": arguments}, offered_to(self)))
            except ContractViolation as violation:
                self.end(violation)
                raise
        if plan.offers:
            offer(self, "arguments", arguments)

    def take_result(self, result: Any) -> None:
        """Record and check the result. Raises ``ContractViolation`` if it is blocked."""
        plan, run = self.plan, self.run
        if plan.recorder.takes_snapshots:
            try:
                data = snapshot(result, self.follow_secret)
                self._result = self._freeze(data, "result", plan.recorder.hidden_paths)
            except Exception as fault:
                contain(fault, "recording a result")
        try:
            if self.checker.after:
                values = {"arguments": self.arguments, "result": result}
                if self._pinned:
                    values |= self._pinned
                if findings := self.checker.check("result", values, offered_to(self)):
                    self._enforce(findings, result)
            if plan.offers:
                offer(self, "result", result)
            if run.in_question and self.target.kind == "tool" and (novelty := plan.runtime.novelty):
                data = self._result.raw if self._result else snapshot(result)
                if reason := novelty.reason(self.name, data, already_kept=bool(run.kept)):
                    run.keep(reason)
        except ContractViolation:
            raise
        except Exception as fault:
            contain(fault, "checking a result")

    def take_items(self, data: bytes) -> None:
        """Record a generator's items, frozen as one list."""
        self._result = self._freeze(data, "result", self.plan.recorder.hidden_paths.through_items())

    def follow_secret(self, secret: Any) -> None:
        """A snapshot masks a ``SecretStr`` by itself, but its text is to be hidden elsewhere too."""
        self._freeze(encode({"secret": secret}), "result", None)

    def check_item(self, item: Any, *, is_whole: bool = False) -> None:
        """Check one item of a generator or, with ``is_whole``, the list of them all."""
        values = {"arguments": self.arguments, "result": item, **(self._pinned or {})}
        findings = self.checker.check("result", values, offered_to(self), item=not is_whole)
        self._enforce(findings, item, is_whole=is_whole)
        if self.plan.offers and not is_whole:
            offer(self, "result", item)
            offer(self, "result", [item])

    def finish(self, result: Any) -> None:
        """``take_result``, and end the span either way."""
        try:
            self.take_result(result)
        except BaseException as error:
            self.end(error)
            raise
        self.end()

    def end(self, error: BaseException | None = None) -> None:
        self.arguments = self._pinned = None
        Call.end(self, error)

    def unredacted(self) -> tuple[bytes, bytes]:
        """The frozen arguments and result, for a dry run's assertions. Never for export."""
        return self._arguments.raw if self._arguments else b"", self._result.raw if self._result else b""

    def describe(self, attributes: dict[str, Any], wholes: Wholes) -> None:
        recorder, pipeline = self.plan.recorder, self.run.pipeline
        assert pipeline
        if self.violations:
            attributes |= violation_attributes(self.violations, pipeline.value_limit)
        for frozen in (self._result, self._arguments):
            if frozen is None:
                continue
            data = frozen.redacted
            if data is not frozen.raw:
                attributes[names.KEY_FINGERPRINT] = self.plan.runtime.key.fingerprint
            if not recorder.shows_all:
                data = recorder.shown(frozen.root, data, self.is_the_run)
            if data is not None:
                recorder.record(frozen.root, data, attributes, wholes, pipeline.value_limit)

    def _freeze(self, data: bytes, root: str, paths: Paths | None) -> Frozen:
        frozen = Frozen(self.run.redactor, data, root, paths)
        self.size += len(data)
        self.run.in_turn(frozen, len(data))
        return frozen

    def _safe_under_either_name(self, arguments: Unsure) -> dict[str, Any]:
        self.run.settle()
        data = snapshot({other: arguments[name] for name, other in arguments.others.items()})
        hidden = self.run.redactor.json(data, "arguments", self.plan.recorder.hidden_paths)
        pairs = zip(arguments.others, decode(data).values(), decode(hidden).values(), strict=True)
        return arguments | {name: shown for name, real, shown in pairs if shown != real}

    def _enforce(self, findings: list[Finding], result: Any = MISSING, *, is_whole: bool = False) -> None:
        if not findings:
            return
        blocking = () if blocking_is_off() else ("block",)
        findings = sorted(findings, key=lambda finding: finding.contract.on_violation not in blocking)
        del findings[MAX_PROBLEMS:]
        recorder, redacted = self.plan.recorder, self._redacted_now(result, is_whole)

        def in_words(shown: Mapping[str, bytes | None]) -> list[Violation]:
            values = {root: decode(data) for root, data in shown.items() if data}
            redact = self.run.redactor.text
            return [
                put_in_words(each, self.name, values, redact, blocked=each.contract.on_violation in blocking)
                for each in findings
            ]

        on_span = in_words(
            {root: recorder.shown(root, data, self.is_the_run) for root, data in redacted.items()}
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
            violation = ContractViolation(message, self.name, first.path, value, first.rule, told, has_acted)
            if has_acted:
                repeats.remember(self.target, self._as_called, violation)
            raise violation

    def _redacted_now(self, result: Any, is_whole: bool) -> dict[str, bytes]:
        """The values for a violation's message, which is needed whether or not the span records them."""
        real = {"arguments": self.arguments} | ({} if result is MISSING else {"result": result})
        try:
            self.run.settle()
            paths = self.plan.recorder.hidden_paths
            if names.STREAMED in self.attributes:
                paths = paths.through_items() if is_whole else paths.for_one_item()
            return {
                root: self.run.redactor.json(snapshot(value), root, paths) for root, value in real.items()
            }
        except Exception as fault:
            contain(fault, "wording a violation")
            return {}
