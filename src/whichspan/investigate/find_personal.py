"""Looks for a real personal value through the pseudonyms that stand for it."""

import itertools
from dataclasses import dataclass, replace

from whichspan.investigate.find_targets import Target, exactly
from whichspan.policy import Policy
from whichspan.runs.coverage import Coverage
from whichspan.runs.numbers import parse_number
from whichspan.runs.query import Query
from whichspan.runs.source import Source
from whichspan.values import markers

_RUNS_LOOKED_AT = 200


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
    from whichspan.runs.pseudonyms import Pseudonyms

    pseudonyms = Pseudonyms(policy, source.store_dir)
    target = exactly(value, pseudonyms.of(value))
    return Lookup(target, may_be_personal=True, fingerprint=pseudonyms.fingerprint)


def key_trouble_with(query: Query, source: Source, policy: Policy) -> str | None:
    """Why the query's conversation or label could be there under a pseudonym and still not match."""
    lookups = [each for value in query.values() if (each := look_up(value, source, policy)).may_be_personal]
    if not lookups:
        return None
    coverage = Coverage()
    for run in itertools.islice(source.runs(replace(query, conversation=None, labels={})), _RUNS_LOOKED_AT):
        recorded = [run.conversation if query.conversation else None, *map(run.labels.get, query.labels)]
        if markers.holds_marker(recorded, markers.PSEUDONYM):
            coverage.add_run(run)
    return lookups[0].key_trouble(coverage)
