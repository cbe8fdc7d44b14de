"""A value that waits for its turn to be redacted."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from whichspan.redaction import Paths, RunRedactor


class Frozen(msgspec.Struct):
    """It refers to no call, so a run that is over can keep it for work that outlives the run."""

    redactor: RunRedactor
    raw: bytes
    root: str = "result"
    paths: Paths | None = None
    redacted: bytes | None = None  # published under a name of its own, so that no fault can send ``raw``

    def __call__(self) -> None:
        self.redacted = self.redactor.json(self.raw, self.root, self.paths)
