"""What redaction recorded in place of a real value."""

from pathlib import Path

from whichspan.policy import Policy
from whichspan.redaction import Redactor
from whichspan.redaction.key import HashKey
from whichspan.values import markers


class Pseudonyms:
    def __init__(self, policy: Policy, store_dir: Path | None) -> None:
        """A store's own hash key is preferred to the project's. None is ever made."""
        key = HashKey.load(store_dir or policy.store_dir, create=False)
        self.fingerprint = key.fingerprint if key else None
        self._redactor = Redactor(policy.redact, key) if key else None

    def of(self, value: str) -> list[str]:
        """Each that may stand for the whole value."""
        return self._redactor.pseudonyms(value) if self._redactor else []

    def spellings(self, value: str) -> list[str]:
        """Also where only a part is personal, as in ``chat:ana@example.com``. A mask could be anyone's."""
        partly = self._redactor.for_run(0).text(value) if self._redactor else value
        return [*self.of(value), *([] if markers.MASK.search(partly) else [partly])]
