"""Automatic tags: by rule, by a judge, and by a classifier."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from whichspan.errors import InputError
from whichspan.evaluate.agreement import Agreement
from whichspan.evaluate.notes import Giver, Notebook, entry
from whichspan.evaluate.outcomes import Assessor
from whichspan.evaluate.rules import Answer
from whichspan.evaluate.transcript import Transcriber
from whichspan.policy import Policy
from whichspan.runs.model import Run
from whichspan.runs.query import Query
from whichspan.runs.source import Progress, Source

MIN_EXAMPLES = 5  # with the tag and without it, to train on
_CLASSIFIER = "classifier"
_CLASSIFIED_CHARACTERS = 12_000


@dataclass
class Tagging:
    tag: str
    by: Giver
    source: str
    answers: dict[str, Answer]  # by trace id
    agreement: Agreement
    steps: Mapping[str, str | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def counts(self) -> Counter[Answer]:
        return Counter(self.answers.values())

    def has_findings(self) -> bool:
        """A classifier may have no run left to tag, and still its agreement to report."""
        return bool(self.counts().keys() - {None} if self.answers else self.agreement.compared)

    def save(self, notebook: Notebook) -> None:
        """Replaces what the same giver said of these runs before, except where it now has no answer."""
        tagged = (run for run, answer in self.answers.items() if answer)
        entries = [
            entry(run, self.by, tag=self.tag, step=self.steps.get(run), source=self.source) for run in tagged
        ]
        decided = {run for run, answer in self.answers.items() if answer is not None}
        notebook.add(entries, replacing=(self.by, self.source, decided))


def by_rules(policy: Policy, source: Source, query: Query, progress: Progress) -> list[Tagging]:
    if not policy.tag:
        raise InputError("the policy has no [[tag]] rules")
    assessor = Assessor(policy, progress)
    assessor.ask_judges(source, query)
    found = {run.trace_id: assessor.rule_tags(run) for run in source.runs(query)}
    unseen = Notebook.of(policy).reviewed(but=assessor.shown)
    taggings = []
    for tag in dict.fromkeys(rule.name or "" for rule in policy.tag):
        answers = {run: answered[tag] for run, (answered, _) in found.items()}
        steps = {run: met[tag] for run, (_, met) in found.items() if tag in met}
        by: Giver = "model" if any(rule.judge for rule in policy.tag if rule.name == tag) else "rule"
        agreement = Agreement.on_tag(tag, answers, unseen)
        taggings.append(Tagging(tag, by, tag, answers, agreement, steps, assessor.notes))
    return taggings


def by_judge(policy: Policy, name: str, source: Source, runs: Iterable[Run], progress: Progress) -> Tagging:
    from whichspan.evaluate.judge import Judge

    with Judge(policy, name, source, progress) as judge:
        answers = judge.verdicts(runs)
    agreement = Agreement.on_tag(name, answers, Notebook.of(policy).reviewed(but=judge.shown))
    return Tagging(name, "model", f"judge {name}", answers, agreement, notes=judge.troubles())


def by_classifier(policy: Policy, tag: str, source: Source, query: Query, progress: Progress) -> Tagging:
    """Learns from the runs that people have read, afresh each time, so that no model file is loaded."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.pipeline import make_pipeline

    reviewed = Notebook.of(policy).reviewed()
    text_of = Transcriber(policy, _CLASSIFIED_CHARACTERS)
    taught = [run for trace_id in sorted(reviewed) for run in source.with_id(trace_id)]
    texts, truths = list(map(text_of, taught)), [tag in reviewed[run.trace_id] for run in taught]
    if min(truths.count(True), truths.count(False)) < MIN_EXAMPLES:
        raise InputError(
            f"training needs {MIN_EXAMPLES} reviewed runs with the tag {tag} and {MIN_EXAMPLES} without, "
            f"and there are {truths.count(True)} and {truths.count(False)}; try `whichspan review`"
        )
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2, max_features=50_000)
    model = make_pipeline(words, RidgeClassifier(class_weight="balanced"))
    held_out = cross_val_predict(
        model, texts, truths, cv=StratifiedKFold(MIN_EXAMPLES, shuffle=True, random_state=0)
    )
    agreement = Agreement.between(zip(map(bool, held_out), truths, strict=True))
    model.fit(texts, truths)
    answers: dict[str, Answer] = {}
    for batch in _batches(run for run in source.runs(query) if run.trace_id not in reviewed):
        predicted = model.predict(list(map(text_of, batch)))
        answers.update((run.trace_id, bool(answer)) for run, answer in zip(batch, predicted, strict=True))
        progress("Classifying runs", len(answers), None)
    return Tagging(tag, "model", f"{_CLASSIFIER} {tag}", answers, agreement)


def _batches(items: Iterator[Any]) -> Iterator[list[Any]]:
    while batch := list(itertools.islice(items, 200)):
        yield batch
