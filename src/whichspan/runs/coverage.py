"""What a search could not see, so that "nothing found" is never taken for "it never happened"."""

import msgspec

from whichspan import attributes as names
from whichspan.runs.model import Run
from whichspan.values import markers

MASK_START = "[redacted:"
CUT_STARTS = ("[cut:", "[cut by the Collector]")


class Coverage(msgspec.Struct):
    runs: int | None = 0  # None if the source ruled runs out without counting them
    masked: bool = False
    pseudonyms: bool = False
    cut: bool = False  # and no whole copy exists
    sampled: bool = False
    partial: bool = False  # [capture] left values out
    fingerprints: set[str] = set()

    def add_run(self, run: Run) -> None:
        self.runs = (self.runs or 0) + 1
        self.fingerprints |= run.key_fingerprints
        for span in run.spans:
            self.sampled |= names.SAMPLE_WEIGHT in span.attributes
            self.partial |= names.CAPTURE in span.attributes
            for value in span.attributes.values():
                if type(value) is str and "[" in value:
                    self.masked = self.masked or MASK_START in value
                    self.cut = self.cut or any(start in value for start in CUT_STARTS)
                    self.pseudonyms = self.pseudonyms or (
                        "#" in value and bool(markers.PSEUDONYM.search(value))
                    )

    def include(self, other: "Coverage") -> None:
        """All but the count."""
        for gap in ("masked", "pseudonyms", "cut", "sampled", "partial", "fingerprints"):
            setattr(self, gap, getattr(self, gap) | getattr(other, gap))
