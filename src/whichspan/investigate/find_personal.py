"""Looks for a real personal value through the pseudonyms that stand for it."""

from dataclasses import dataclass

from whichspan.investigate.find_targets import Target, exactly
from whichspan.policy import Policy
from whichspan.runs.coverage import Coverage
from whichspan.runs.numbers import parse_number
from whichspan.runs.source import Source


@dataclass(frozen=True)
class Lookup:
    target: Target
    may_be_personal: bool
    fingerprint: str | None = None  # of the hash key here, if there is one

    def key_trouble(self, coverage: Coverage) -> str | None:
        """Why the value could be there under a pseudonym and still not be found."""
        others = sorted(coverage.fingerprints - {self.fingerprint})
        if not (self.may_be_personal and coverage.pseudonyms and (others or not self.fingerprint)):
            return None
        theirs = f" (fingerprint {', '.join(others[:3])})" if others else ""
        ours = (
            f"the key here has fingerprint {self.fingerprint}" if self.fingerprint else "there is no key here"
        )
        return (
            f"Personal data in these runs was pseudonymised under a different hash key{theirs}; {ours}. "
            "To search it, set WHICHSPAN_HASH_KEY to the key that the service uses."
        )


def look_up(value: str, source: Source, policy: Policy) -> Lookup:
    number = parse_number(value.strip())
    if number is not None and number != number.to_integral_value():
        return Lookup(exactly(value), may_be_personal=False)
    from whichspan.redaction import Redactor
    from whichspan.redaction.key import HashKey

    key = HashKey.load(source.store_dir or policy.store_dir, create=False)
    pseudonyms = Redactor(policy.redact, key).pseudonyms(value) if key else []
    return Lookup(
        exactly(value, pseudonyms), may_be_personal=True, fingerprint=key.fingerprint if key else None
    )
