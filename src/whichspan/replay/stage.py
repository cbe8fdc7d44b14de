"""Tracing whose spans go nowhere but into memory, whatever the app or the environment has set up."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from whichspan import attributes as names
from whichspan import switch
from whichspan.definitions.importer import Importer
from whichspan.errors import InputError
from whichspan.export.echo import echo_from_environment
from whichspan.guard import flag
from whichspan.policy import Policy, load_policy
from whichspan.policy.schema import Export, Instrument, Sample
from whichspan.redaction.key import HashKey
from whichspan.runs.model import Run, runs_from
from whichspan.runs.span import Span, from_sdk
from whichspan.tracing import runtime as process
from whichspan.tracing.pipeline import Pipelines
from whichspan.tracing.runtime import Interceptor, Runtime

_UNCUT = 2**30


@contextlib.contextmanager
def environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in changes}
    apply(changes)
    try:
        yield
    finally:
        apply(before)


def hash_key(policy: Policy) -> HashKey:
    """The project's own if it has one. None is made, since that would leave a mark."""
    return HashKey.load(policy.store_dir, create=False) or HashKey.ephemeral()


class Stage:
    """``policy`` becomes the app's own if the app passes one to ``instrument()`` meanwhile."""

    runtime: Runtime

    def __init__(self, policy: Policy, interceptor: Interceptor | None = None) -> None:
        self.policy = policy
        self.key = hash_key(policy)
        self._interceptor = interceptor
        self._spans: list[Span] = []
        self._undo = contextlib.ExitStack()

    @contextlib.contextmanager
    def set_up(self) -> Iterator[None]:
        if flag("WHICHSPAN_DISABLED"):
            raise InputError("WHICHSPAN_DISABLED is set, so no call can be seen or held back; unset it")
        before, diversion = process.current, switch.diversion
        if before is process.IDLE:
            # For the adapters. They stay afterwards, idle, since clients keep methods that they looked up.
            idle = Policy(
                instrument=Instrument(disable=self.policy.instrument.disable), export=Export(local=False)
            )
            switch.instrument(idle, tracer_provider=_provider(), announce=False)
        with self._undo:
            self._undo.callback(setattr, process, "current", before)
            self._undo.callback(setattr, switch, "diversion", diversion)
            self._follow(self.policy)
            switch.diversion = self._adopt
            yield

    def runs(self) -> list[Run]:
        """Oldest first."""
        return runs_from(self._spans)[::-1]

    def take_runs(self) -> list[Run]:
        runs, self._spans = self.runs(), []
        return runs

    def _adopt(self, policy: Policy) -> None:
        # A bare instrument() names no policy. It looks in the working directory, which may be elsewhere.
        if policy.from_argument or policy.file != load_policy().file:
            own = replace(policy, effects=self.policy.effects | policy.effects, folder=self.policy.folder)
            if own != self.policy:
                self.policy = own
                self._follow(own)

    def _follow(self, policy: Policy) -> None:
        capture = replace(policy.capture, detail="values", messages=True, max_value_bytes=_UNCUT)
        runtime = Runtime(
            replace(policy, capture=capture, sample=Sample(keep=()), export=Export(local=False))
        )
        runtime.key = self.key
        runtime.pipelines = Pipelines(runtime, _provider())
        runtime.observers += [self._observe, *echo_from_environment()]
        runtime.interceptor = self._interceptor
        process.current = self.runtime = runtime
        importer = Importer(policy)
        importer.install()
        self._undo.callback(importer.uninstall)

    def _observe(
        self, span: ReadableSpan, attributes: dict[str, Any], wholes: dict[str, list[bytes]]
    ) -> None:
        whole = attributes | {key: b"".join(pieces) for key, pieces in wholes.items()}
        whole.pop(names.CUT, None)
        self._spans.append(from_sdk(span, whole))


@functools.cache
def _provider() -> TracerProvider:
    """It samples nothing, so the spans that other libraries start under ours are not exported either."""
    with environment({"OTEL_SDK_DISABLED": None}):
        return TracerProvider(ALWAYS_OFF, Resource.get_empty(), shutdown_on_exit=False)
