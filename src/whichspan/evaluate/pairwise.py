"""A judge's preference between the two sides' runs of each shared task."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from whichspan.errors import InputError
from whichspan.evaluate.agreement import Agreement
from whichspan.evaluate.judge import Judge
from whichspan.evaluate.notes import Notebook
from whichspan.evaluate.scoreboard import Scorer
from whichspan.evaluate.selection import Selection
from whichspan.policy import Policy
from whichspan.runs.source import Progress


@dataclass
class Preferences:
    judge: str
    base: int
    candidate: int
    tie: int
    unknown: int
    agreement: Agreement

    def __str__(self) -> str:
        return (
            f"The judge {self.judge}, shown each pair in both orders, prefers the candidate on "
            f"{self.candidate:,} tasks and the base on {self.base:,} ({self.tie:,} ties, "
            f"{self.unknown:,} unknown); {self.agreement}."
        )


def judge_pairs(
    policy: Policy, name: str, sides: Sequence[Selection], scorer: Scorer, progress: Progress
) -> Preferences:
    task = scorer.task or ""
    base, candidate = (
        {each.labels[task]: each.trace_id for each in side if task in each.labels} for side in scorer.units
    )
    pairs = [(base[shared], candidate[shared]) for shared in sorted(base.keys() & candidate.keys())]
    if not pairs:
        raise InputError(
            "a pairwise judge needs tasks that both sides ran; give the runs a label called task"
        )
    with Judge(policy, name, sides[0].source, progress) as judge:
        preferred = judge.preferences(
            (sides[0].source.run(first), sides[1].source.run(second)) for first, second in pairs
        )
    # People have stated a preference wherever they gave the judge's tag to just one run of a pair.
    reviewed = Notebook.of(policy).reviewed()
    agreement = Agreement.between(
        ({"candidate": True, "base": False}.get(preference), name in reviewed[second])
        for (first, second), preference in zip(pairs, preferred, strict=True)
        if first in reviewed
        and second in reviewed
        and (name in reviewed[first]) != (name in reviewed[second])
    )
    counts = Counter(preferred)
    return Preferences(name, counts["base"], counts["candidate"], counts["tie"], counts["unknown"], agreement)
