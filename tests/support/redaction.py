"""Redaction on its own, without spans."""

import json

from whichspan.policy.schema import Redact
from whichspan.redaction import Redactor
from whichspan.redaction.key import HashKey
from whichspan.values.snapshot import snapshot

KEY = HashKey("a-key-for-tests-only-0123456789abcdef")


def redactor(**settings):
    return Redactor(Redact(**settings), KEY)


STANDARD = redactor()


class Run:
    """One run, called with Python values. It gives each back as it would be recorded."""

    _count = 0

    def __init__(self, **settings):
        Run._count += 1
        self.redactor = redactor(**settings) if settings else STANDARD
        self.inner = self.redactor.for_run(Run._count)

    def __call__(self, value, tool=None, root="result"):
        paths = self.redactor.paths_for(tool) if tool else None
        return json.loads(self.inner.json(snapshot(value), root, paths))


def redact(value, **settings):
    return Run(**settings)(value)


def shown(value, **settings):
    return json.dumps(redact(value, **settings), ensure_ascii=False)


def words(text):
    return text.split()


def wrappings(value):
    """The value, and the forms that it takes inside other text."""
    once = json.dumps(value)
    return [
        value,
        {"data": [{"inner": value}]},
        once,
        json.dumps(value, indent=2),
        json.dumps({"body": json.dumps({"payload": once})}),
        json.dumps(once),
        f"The service answered {once} and closed.",
        f"Failed with {value!r}",
        "It said " + json.dumps({"body": once})[:-1],
    ]
