"""Each run or conversation reduced to the few facts that funnels and scoreboards count."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from whichspan.errors import InputError
from whichspan.evaluate import prices
from whichspan.evaluate.notes import Notebook
from whichspan.evaluate.rules import Answer, Rule, Verdicts, any_of, truth_of
from whichspan.policy import Policy
from whichspan.policy.table import suggest
from whichspan.runs.messages import text_of
from whichspan.runs.model import Run
from whichspan.runs.query import Query
from whichspan.runs.source import Progress, Source, no_progress
from whichspan.values.canonical import canonical_text

SUCCESS_LABELS = ("success", "reward")
TASK_LABELS = ("task", "task_id")
SAME_QUESTION = 0.6  # the share of their words that two questions have in common
SAMPLED_CONVERSATIONS = (
    "Sampling takes runs one by one, so a conversation may lack some of its own. "
    "No weight corrects for that: the figures for conversations can be far off."
)


@dataclass(slots=True)
class Outcome:
    trace_id: str  # of a conversation, its last run's
    start_ns: int
    weight: float
    labels: dict[str, str]
    conversation: str | None
    milestones: dict[str, Answer]
    raised: bool | None  # None for a transcript, which does not record how it ended
    tags: dict[str, str | None] = field(default_factory=dict)  # each with its step, if known
    violations: tuple[tuple[str, str], ...] = ()  # (tool, rule)
    questions: tuple[frozenset[str], ...] = ()
    tokens: float | None = None
    cost: float | None = None
    seconds: float | None = None


class Assessor:
    """Applies the policy's rules and the notebook's tags to runs."""

    def __init__(self, policy: Policy, progress: Progress = no_progress, *, in_full: bool = True) -> None:
        """Without ``in_full`` only milestones are worked out."""
        self.policy = policy
        self.notes: list[str] = []
        self.shown: set[str] = set()  # the runs that a judge was given as examples
        self._progress = progress
        self._in_full = in_full
        self._verdicts: dict[str, dict[str, Answer]] = defaultdict(dict)
        self._tables = (*policy.milestone, *(policy.tag if in_full else ()))
        self._milestones, self._tags = (
            self._rules(policy.milestone),
            self._rules(policy.tag if in_full else ()),
        )
        self._notebook = Notebook.of(policy) if in_full else None
        self._priced = in_full and prices.have_prices()

    def _rules(self, tables: Iterable[Any]) -> list[Rule]:
        verdicts: Verdicts = self._verdicts
        return [Rule(table, self.policy, verdicts) for table in tables]

    def ask_judges(self, source: Source, query: Query) -> None:
        for name in dict.fromkeys(table.judge for table in self._tables if table.judge):
            from whichspan.evaluate.judge import Judge

            with Judge(self.policy, name, source, self._progress) as judge:
                self._verdicts[name].update(judge.verdicts(source.runs(query)))
            self.notes += judge.troubles()
            self.shown |= judge.shown

    def outcomes(self, source: Source, query: Query) -> list[Outcome]:
        self.ask_judges(source, query)
        found = []
        for run in source.runs(query):
            found.append(self._outcome(run))
            self._progress("Reading runs", len(found), None)
        return found

    def rule_tags(self, run: Run) -> tuple[dict[str, Answer], dict[str, str | None]]:
        """The answer for each tag that has a rule, and the step of each that is met."""
        answers: dict[str, Answer] = {}
        steps = {}
        for rule in self._tags:
            if answer := rule.answer(run):
                steps[rule.name] = step.name if (step := rule.step(run)) else None
            answers[rule.name] = any_of([answers.get(rule.name, False), answer])
        return answers, steps

    def _outcome(self, run: Run) -> Outcome:
        by_rule = {rule.name: rule.answer(run) for rule in self._milestones}
        labels = {key: canonical_text(value) for key, value in run.labels.items()}
        raised = run.root.error is not None if run.timed else None
        outcome = Outcome(
            run.trace_id,
            run.start_ns,
            run.weight,
            labels,
            run.conversation,
            {**run.milestones, **by_rule},
            raised,
        )
        if self._notebook:
            answers, steps = self.rule_tags(run)
            decided = {tag for tag, answer in answers.items() if answer is not None}
            outcome.tags = self._notebook.tags_of(run.trace_id, decided) | steps
            outcome.violations = tuple((step.name, violation.rule) for step, violation in run.violations)
            outcome.questions = _questions(run)
            outcome.tokens = prices.tokens_of(run)
            outcome.cost = prices.cost_of(run) if self._priced else None
            outcome.seconds = run.duration if run.timed else None
        return outcome


def milestone_order(policy: Policy, outcomes: Sequence[Outcome]) -> list[str]:
    """The policy's, or else the order in which the code set them."""
    if policy.milestone:
        return [rule.name or "" for rule in policy.milestone]
    after: dict[str, Counter[str]] = defaultdict(Counter)
    for sequence, count in Counter(tuple(outcome.milestones) for outcome in outcomes).items():
        for index, name in enumerate(sequence):
            after[name].update(dict.fromkeys(sequence[:index], count))
    return sorted(
        after, key=lambda name: (sum(n > after[other][name] for other, n in after[name].items()), name)
    )


def success_test(
    policy: Policy, order: list[str], outcomes: Sequence[Outcome]
) -> tuple[str, Callable[[Outcome], Answer]]:
    """What counts as success, in words and as a test."""
    labels = {key for outcome in outcomes for key in outcome.labels}
    known = {*order, *(name for outcome in outcomes for name in outcome.milestones)}
    chosen = policy.evaluate.success or next(
        (name for name in SUCCESS_LABELS if name in known | labels), None
    )
    if chosen in known:
        return f"the milestone {chosen}", lambda outcome: bool(outcome.milestones.get(chosen or ""))
    if chosen in labels:
        return f"the label {chosen}", lambda outcome: truth_of(outcome.labels.get(chosen or "", "?"))
    if chosen:
        hint = suggest(chosen, known | labels) if known | labels else "these runs have none"
        raise InputError(f"[evaluate] success = {chosen!r} is no milestone or label; {hint}")
    if order:
        return "every milestone passed", lambda outcome: all(map(outcome.milestones.get, order))
    return (
        "no exception (there are no milestones)",
        lambda outcome: None if outcome.raised is None else not outcome.raised,
    )


def task_label(policy: Policy, outcomes: Sequence[Outcome]) -> str | None:
    labels = {key for outcome in outcomes for key in outcome.labels}
    if (chosen := policy.evaluate.task) and chosen not in labels:
        raise InputError(f"[evaluate] task = {chosen!r}, but no run has that label")
    return chosen or next((name for name in TASK_LABELS if name in labels), None)


def conversations(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """A milestone counts if any run of the conversation passed it. A run without one stands alone."""
    groups: dict[object, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.conversation or (outcome.trace_id,)].append(outcome)
    return [_joined(sorted(group, key=lambda outcome: outcome.start_ns)) for group in groups.values()]


def _joined(runs: list[Outcome]) -> Outcome:
    if len(runs) == 1:
        return runs[0]

    def total(amounts: Iterable[float | None]) -> float | None:
        listed = list(amounts)
        return None if None in listed else sum(filter(None, listed))

    names = dict.fromkeys(name for run in runs for name in run.milestones)
    return Outcome(
        runs[-1].trace_id,
        runs[0].start_ns,
        min(run.weight for run in runs),
        {key: value for run in runs for key, value in run.labels.items()},
        runs[0].conversation,
        {name: any_of(run.milestones.get(name, False) for run in runs) for name in names},
        runs[-1].raised,
        {tag: step for run in runs for tag, step in run.tags.items()},
        tuple(violation for run in runs for violation in run.violations),
        tuple(question for run in runs for question in run.questions),
        total(run.tokens for run in runs),
        total(run.cost for run in runs),
        total(run.seconds for run in runs),
    )


def asked_again(conversation: Outcome) -> bool:
    """Whether the user repeated a question, in much the same words, on the next turn."""
    pairs = itertools.pairwise(conversation.questions)
    return any(
        len(first) > 2 and len(first & then) >= SAME_QUESTION * len(first | then) for first, then in pairs
    )


def _questions(run: Run) -> tuple[frozenset[str], ...]:
    if run.timed and not run.conversation:
        return ()
    return tuple(frozenset(re.findall(r"\w+", text[:1000].lower())) for text in _user_turns(run))


def _user_turns(run: Run) -> Iterator[str]:
    model = run.model_calls[-1].model if run.model_calls else None
    said = [
        text_of([message]) for message in (model.input_messages if model else ()) if message["role"] == "user"
    ]
    said = [text for text in said if text]
    arguments = run.root.arguments if isinstance(run.root.arguments, dict) else {}
    given = [value for value in arguments.values() if isinstance(value, str)]
    if not run.timed:  # a transcript is a whole conversation
        yield from said
    elif given or said:
        yield max(given, key=len) if given else said[-1]
