"""How well automatic tags agree with the ones that people gave."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from whichspan.evaluate.rules import Answer


@dataclass
class Agreement:
    """An unknown answer counts as a disagreement."""

    compared: int
    agreed: float | None
    precision: float | None
    recall: float | None
    kappa: float | None  # Cohen's: 0 is what guessing would reach, and 1 is perfect

    @classmethod
    def between(cls, pairs: Iterable[tuple[Answer, bool]]) -> "Agreement":
        """From (automatic, manual) answers."""
        counts = Counter(pairs)
        total = counts.total()
        said = {answer: counts[answer, True] + counts[answer, False] for answer in (True, False)}
        true = sum(count for (_, manual), count in counts.items() if manual)
        agreed = _share(counts[True, True] + counts[False, False], total)
        by_chance = _share(said[True] * true + said[False] * (total - true), total**2)
        kappa = None if agreed is None or by_chance is None else _share(agreed - by_chance, 1 - by_chance)
        return cls(
            total, agreed, _share(counts[True, True], said[True]), _share(counts[True, True], true), kappa
        )

    @classmethod
    def on_tag(cls, tag: str, answers: Mapping[str, Answer], reviewed: Mapping[str, set[str]]) -> "Agreement":
        """A tag that no person has ever given has nothing to be compared with."""
        is_used = any(tag in tags for tags in reviewed.values())
        return cls.between(
            (answers[run], tag in tags) for run, tags in reviewed.items() if is_used and run in answers
        )

    def __str__(self) -> str:
        if not self.compared:
            return "no manual tags to compare with"
        figures = {"precision": self.precision, "recall": self.recall, "kappa": self.kappa}
        details = ", ".join(f"{name} {value:.2f}" for name, value in figures.items() if value is not None)
        compared = f"{self.compared:,} manual tags that it was not shown"
        return f"agrees with {self.agreed:.0%} of {compared} ({details})"


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None
