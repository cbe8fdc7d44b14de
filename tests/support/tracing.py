"""Runs the real product and reads its spans back."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import whichspan
from whichspan import attributes as names


class App:
    """An application's own provider, which keeps what it is given in memory."""

    def __init__(self, **options):
        self.exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False, **options)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = self.provider.get_tracer("app")

    @property
    def spans(self):
        return list(self.exporter.get_finished_spans())

    @property
    def names(self):
        return [span.name for span in self.spans]

    def named(self, name):
        """Spans by their whole name, or by its last word."""
        return [span for span in self.spans if name in (span.name, span.name.rpartition(" ")[2])]

    def one(self, name):
        (span,) = self.named(name)
        return span

    def everything(self):
        """All that was exported, as text to search for leaks."""
        return "\n".join(span.to_json() for span in self.spans)


def traced(policy=None, **provider_options):
    """Instrument with a policy given as a mapping, beside an app's provider."""
    app = App(**provider_options)
    whichspan.instrument(policy or {}, tracer_provider=app.provider, announce=False)
    return app


def arguments_of(span):
    return json.loads(span.attributes.get(names.TOOL_ARGUMENTS) or span.attributes[names.INPUT])


def result_of(span):
    return json.loads(span.attributes.get(names.TOOL_RESULT) or span.attributes[names.OUTPUT])


def stored_runs():
    """The runs in the working directory's store, oldest first."""
    from whichspan.policy import load_policy
    from whichspan.runs.query import Query
    from whichspan.runs.sources import open_source

    assert whichspan.flush(30)
    return list(open_source(None, load_policy({})).runs(Query()))[::-1]


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text).lstrip("\n"))


def program(name):
    return str(Path(sys.executable).with_name(name))


def execute(*command, **environment):
    """Run one of this environment's programs to its end."""
    return subprocess.run(
        [program(command[0]), *command[1:]],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
