"""A case's ``assert``: every contract key, and a few for text and for the course of a run."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any

import msgspec

from whichspan.contracts.evaluate import Checker, Finding, offered_values
from whichspan.errors import PolicyError
from whichspan.investigate.differences import differences, spell
from whichspan.policy import Contract
from whichspan.policy.schema import name_matches
from whichspan.policy.table import nearest
from whichspan.runs.model import Step
from whichspan.values.canonical import canonical_text
from whichspan.values.paths import MISSING, Special, leaves, parse_path

Values = Callable[[Step], Mapping[str, Any]]
Count = Annotated[int, msgspec.Meta(ge=0)]

_NOT_RULES = ("tool", "path", "when", "name", "message", "on_violation")
_FAILURES_SHOWN = 5
_RULED_OUT = "any other value"


class Assertion(Contract, frozen=True, kw_only=True):
    """On the run's answer or, with ``step``, on each call of that tool or step."""

    step: str | None = None
    must_contain: tuple[str, ...] = ()
    must_not_contain: tuple[str, ...] = ()
    max_words: Count | None = None
    not_equals: Any = msgspec.UNSET
    called: bool | Count | None = None
    raises: str | bool | None = None
    violates: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if "" in (*self.must_contain, *self.must_not_contain):
            raise PolicyError("an empty text is in every answer; put quotes around text that starts with #")
        if self.called is not None and not self.subject:
            raise PolicyError("called needs a step, to say what is called")
        if not self.rules() and self.called is None and self.raises is None and not self.violates:
            raise PolicyError("this asserts nothing; give it must_contain, equals or another rule")

    @property
    def subject(self) -> str | None:
        return self.step or self.tool

    def rules(self) -> list[tuple[Contract, str | None]]:
        """As contracts, each with what it expects if a contract could not say that itself."""
        fields = {name: getattr(self, name) for name in Contract.__struct_fields__}
        given = [
            f
            for f in msgspec.structs.fields(Contract)
            if f.name not in _NOT_RULES and fields[f.name] is not f.default
        ]
        place = {name: fields[name] for name in _NOT_RULES}
        rules: list[tuple[Contract, str | None]] = [(Contract(**fields), None)] if given else []
        return rules + [(Contract(**place, check=check), expected) for check, expected in self._checks()]

    def _checks(self) -> Iterator[tuple[Callable[[Any], bool], str]]:
        def holds(phrase: str, wanted: bool) -> Callable[[Any], bool]:
            return lambda value: (_folded(phrase) in _folded(_searched(value))) == wanted

        yield from ((holds(phrase, True), f"it to contain {spell(phrase)}") for phrase in self.must_contain)
        yield from (
            (holds(phrase, False), f"it not to contain {spell(phrase)}") for phrase in self.must_not_contain
        )
        if (limit := self.max_words) is not None:
            yield (lambda value: _words(value) <= limit), f"at most {limit} words"
        if self.not_equals is not msgspec.UNSET:
            yield (lambda value: any(differences(self.not_equals, value))), _RULED_OUT


def failures(assertions: Iterable[Assertion], answer: Step, steps: Sequence[Step], real: Values) -> list[str]:
    """Values are judged as they really were, and quoted only as the trace shows them."""
    found: list[str] = []
    for assertion in assertions:
        subject = assertion.subject
        calls = [step for step in steps if name_matches(subject, _names(step))] if subject else [answer]
        problems = [*_of_the_course(assertion, calls, steps)]
        for call in calls:
            problems += _of_one_call(assertion, call, steps, real)
        title = f"{assertion.name}: " if assertion.name else ""
        advice = f" {assertion.message}" if assertion.message else ""
        found += [f"{title}{problem}.{advice}" for problem in list(dict.fromkeys(problems))[:_FAILURES_SHOWN]]
    return found


def _of_the_course(assertion: Assertion, calls: list[Step], steps: Sequence[Step]) -> Iterator[str]:
    name, wanted = assertion.subject, True if assertion.called is None else assertion.called
    if name and not calls and wanted:
        spelling = nearest(name, {step.name for step in steps})
        yield f"{name} was never called" + (f" (did you mean {spelling!r}?)" if spelling else "")
    elif name and wanted is not True and len(calls) != wanted:
        times = f"{len(calls)} time{'s' * (len(calls) != 1)}"
        yield f"{name} was called {times}, where the case expects {int(wanted)}"
    broken = {each.rule for step in (calls if name else steps) for each in step.violations}
    yield from (
        f"the contract {rule} was expected to be broken, and held"
        for rule in assertion.violates
        if rule not in broken
    )


def _of_one_call(assertion: Assertion, call: Step, steps: Sequence[Step], real: Values) -> Iterator[str]:
    values = {"arguments": MISSING, "result": MISSING, **real(call)}
    if assertion.when and not Checker([Contract(when=assertion.when, check=lambda _: False)]).check(
        "result", values
    ):
        return
    raised = call.error
    if assertion.raises is False and raised:
        yield f"{call.name} raised {raised}"
    elif assertion.raises and not (
        raised and assertion.raises in (True, raised.type, raised.type.rpartition(".")[2])
    ):
        kind = "an error" if assertion.raises is True else assertion.raises
        did = f"raised {raised}" if raised else "returned"
        yield f"{call.name} {did}, where the case expects it to raise {kind}"
    root = parse_path(assertion.path).root
    if values[root] is MISSING and raised:
        if assertion.rules() and assertion.subject:
            yield f"{call.name} raised {raised.type}, so it has no {root} to check"
        return
    if (
        call.streamed
        and isinstance(items := values["result"], list)
        and all(isinstance(item, str) for item in items)
    ):
        values["result"] = "".join(items) if assertion.path == "result" else items
    for contract, expected in assertion.rules():
        checker, earlier = Checker([contract]), earlier_values([contract], call, steps, real)
        for finding in checker.check("arguments", values, earlier) + checker.check("result", values, earlier):
            yield _in_words(finding, call, expected, is_answer=not assertion.subject)


def earlier_values(
    contracts: Iterable[Contract], call: Step, steps: Sequence[Step], values: Values
) -> dict[str, set[Hashable]]:
    """What the steps before ``call`` offer to the contracts that look back."""
    found: dict[str, set[Hashable]] = {}
    for contract in contracts:
        if contract.comes_from and (source := contract.source()):
            name, path = source
            moment = call.end_ns if contract.path.startswith("result") else call.start_ns
            for step in steps:
                if step is not call and step.start_ns <= moment and name_matches(name, _names(step)):
                    offered = offered_values(path, values(step).get(path.root, MISSING))
                    found.setdefault(contract.comes_from, set()).update(offered or ())
    return found


def _in_words(finding: Finding, call: Step, expected: str | None, *, is_answer: bool) -> str:
    path = parse_path(finding.path)
    shown = [value for _, value in path.find(getattr(call, path.root), recorded=True)]
    quoted = (
        "hidden"
        if any(isinstance(value, Special) for value in shown)
        else spell(shown[0] if len(shown) == 1 else shown, 200)
    )
    what = "the answer" if is_answer and finding.path == "result" else f"{finding.path} of {call.name}"
    if finding.value is MISSING:
        return f"{what} is missing"
    count = f" ({_words(finding.value)} words)" if expected and expected.endswith(" words") else ""
    return f"{what} is {quoted}{count}, but the case expects {expected or finding.problem.expected}"


def _names(step: Step) -> list[str]:
    return [step.name, step.model.model or ""] if step.model else [step.name]


def _searched(value: Any) -> str:
    """Text as it is; of anything else, each key and each scalar."""
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_searched(item)}" for key, item in value.items())
    return "\n".join(map(_searched, value)) if isinstance(value, list) else canonical_text(value)


def _folded(text: str) -> str:
    return " ".join(text.casefold().replace("\u2019", "'").split())


def _words(value: Any) -> int:
    texts = [value] if isinstance(value, str) else [str(leaf) for _, leaf in leaves("", value)]
    return sum(any(map(str.isalnum, word)) for text in texts for word in text.split())
