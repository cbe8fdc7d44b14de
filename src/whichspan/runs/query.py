"""Which runs to read."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase

from whichspan.errors import InputError
from whichspan.policy.units import parse_duration
from whichspan.runs.model import Run
from whichspan.values.canonical import canonical_text


@dataclass(frozen=True, kw_only=True)
class Query:
    """A run must meet every condition that is set. Names and rules may be globs."""

    service: str | None = None
    since_ns: int | None = None  # the run started at or after this time
    until_ns: int | None = None  # and before this one
    name: str | None = None
    tool: str | None = None  # it has a tool or step of this name
    status: str | None = None  # "ok", "error", "violation", or "failed" for either of the last two
    violation: str | None = None  # it broke a rule of this name
    labels: Mapping[str, str] = field(default_factory=dict)
    conversation: str | None = None
    # What redaction may have recorded in place of the conversation or a label's value.
    hidden_as: Mapping[str, Sequence[str]] = field(default_factory=dict, compare=False)

    def values(self) -> list[str]:
        """The conditions that may be personal data."""
        return list(filter(None, [self.conversation, *self.labels.values()]))

    def spellings(self, value: str) -> set[str]:
        return {value, *self.hidden_as.get(value, ())}

    def matches(self, run: Run) -> bool:
        return (
            self.covers(run.start_ns)
            and (
                self.service is None or any(s.resource.get("service.name") == self.service for s in run.spans)
            )
            and (self.name is None or fnmatchcase(run.name, self.name))
            and (self.status is None or self.status in (run.status, "failed" if run.failures else "ok"))
            and (self.conversation is None or run.conversation in self.spellings(self.conversation))
            and (
                self.violation is None or any(fnmatchcase(v.rule, self.violation) for _, v in run.violations)
            )
            and all(
                k in run.labels and canonical_text(run.labels[k]) in self.spellings(v)
                for k, v in self.labels.items()
            )
            and (self.tool is None or any(fnmatchcase(step.name, self.tool) for step in run.steps))
        )

    def covers(self, start_ns: int) -> bool:
        return (self.since_ns is None or start_ns >= self.since_ns) and (
            self.until_ns is None or start_ns < self.until_ns
        )

    def describe(self) -> str:
        """The conditions in words, or "" if there are none."""
        conditions = {
            "service": self.service,
            "since": None if self.since_ns is None else local_time(self.since_ns),
            "until": None if self.until_ns is None else local_time(self.until_ns),
            "name": self.name,
            "tool": self.tool,
            "status": self.status,
            "violation": self.violation,
            "label": " ".join(f"{key}={value}" for key, value in self.labels.items()) or None,
            "conversation": self.conversation,
        }
        return ", ".join(f"{word} {value}" for word, value in conditions.items() if value is not None)


EVERYTHING = Query()


def parse_time(text: str | None, option: str = "--since") -> int | None:
    """Epoch nanoseconds, from an age such as ``2h``, or an ISO date or time (local unless it has a zone)."""
    if text is None:
        return None
    try:
        return max(time.time_ns() - int(parse_duration(text) * 1e9), 0)
    except InputError:
        try:
            return round(datetime.fromisoformat(text.strip()).timestamp() * 1e6) * 1000
        except (ValueError, OverflowError):
            raise InputError(
                f"{option}: {text!r} is not an age or a time; write one like 30m, 2h, 7d, 2026-03-01 "
                "or 2026-03-01T09:30"
            ) from None


def parse_labels(pairs: Iterable[str] | None) -> dict[str, str]:
    labels = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise InputError(f"{pair!r} is not a label; write KEY=VALUE, like version=v13")
        labels[key] = value
    return labels


def local_time(time_ns: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(time_ns // 10**9))
