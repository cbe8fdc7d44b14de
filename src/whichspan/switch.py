"""Switching whichspan on and off in a process."""

import atexit
import sys
import threading
import time
from collections.abc import Callable

from opentelemetry.trace import TracerProvider

from whichspan.definitions.importer import Importer, unmatched_pattern, unwrapped_pattern
from whichspan.definitions.unmatched import unmatched_names
from whichspan.export import outbox
from whichspan.export.echo import echo_from_environment
from whichspan.guard import contain, flag, warn_once
from whichspan.policy import Policy, PolicySource, load_policy
from whichspan.policy.load import blocking_is_off
from whichspan.tracing import runtime as process
from whichspan.tracing import target, threads
from whichspan.tracing.adapters import Adapters
from whichspan.tracing.call import interrupt_open_calls
from whichspan.tracing.pipeline import Pipelines
from whichspan.tracing.runtime import Runtime


class _Installation:
    def __init__(self, policy: Policy, provider: TracerProvider | None) -> None:
        """Everything that can refuse a setting does so here, before anything in the process has changed."""
        self.provider = provider
        self.runtime = runtime = Runtime(policy)
        self.importer = Importer(policy)
        self.adapters = Adapters(policy.instrument.disable)
        if not flag("OTEL_SDK_DISABLED"):
            runtime.pipelines = Pipelines(runtime, provider)
            runtime.pipelines.current()
            runtime.observers += echo_from_environment()

    def install(self) -> None:
        process.current = self.runtime
        if self.runtime.pipelines:
            outbox.install_exit_hooks(interrupt_open_calls)
        threads.follow_threads()
        self.importer.install()
        self.adapters.install()
        atexit.register(self.report_unmatched)

    def uninstall(self) -> None:
        atexit.unregister(self.report_unmatched)
        self.adapters.uninstall()
        self.importer.uninstall()
        threads.stop_following()
        process.current = process.IDLE
        if self.runtime.pipelines:
            self.runtime.pipelines.current().leave()
        if self.runtime.watchdog:
            self.runtime.watchdog.stop()

    def summary(self) -> str:
        policy, pipelines = self.runtime.policy, self.runtime.pipelines
        source = policy.file or ("given in code" if policy.from_argument else "defaults (no whichspan.toml)")
        contracts = len(policy.contract) + sum(len(each.contracts) for each in list(target.targets))
        spans = "no spans (OTEL_SDK_DISABLED)"
        if pipelines:
            spans = f"spans to {pipelines.current().describe()}, rate {pipelines.current().sampler.rate:g}"
        marking = ", marking only" if blocking_is_off() else ""
        return f"whichspan: policy {source}, {spans}, {contracts} contract{'s' * (contracts != 1)}{marking}"

    def report_unmatched(self) -> None:
        """A process that never loaded the app, such as a server's supervisor, speaks only of the patterns."""
        runtime = self.runtime
        try:
            missed = [pattern for pattern in self.importer.patterns if pattern not in self.importer.matched]
            if missed:
                from whichspan.definitions.survey import Survey

                survey = Survey(runtime.policy.folder)
                for pattern in missed:
                    if not survey.listed_by(pattern):
                        warn_once(unmatched_pattern(pattern))
                    elif survey.has_run(pattern):
                        warn_once(unwrapped_pattern(pattern))
            if known := self._known():
                for problem in unmatched_names(runtime.policy, known):
                    warn_once(problem)
                for name, path in runtime.redactor.unmatched_paths():
                    warn_once(f"[redact.paths]: {path!r} matched nothing in any call of {name}")
        except Exception as error:
            contain(error, "looking for unmatched parts of the policy")

    def _known(self) -> dict[str, set[str] | None]:
        pipelines = self.runtime.pipelines
        foreign = pipelines.current().contracts.tools_seen if pipelines else ()
        known: dict[str, set[str] | None] = dict.fromkeys((*target.declared_names, *foreign))
        for each in list(target.targets):
            if (parameters := each.parameter_names) is not None:
                known.update((name, parameters | (known.get(name) or set())) for name in each.names)
        return known


_lock = threading.RLock()
_installed: _Installation | None = None
# During a dry run this takes the place of instrument(), so that the app cannot send its spans anywhere.
diversion: Callable[[Policy], None] | None = None


def instrument(
    policy: PolicySource = None, *, tracer_provider: TracerProvider | None = None, announce: bool = True
) -> None:
    """Switch tracing on, by ``whichspan.toml`` or by the ``policy`` given as a path or a mapping.

    Raises ``PolicyError`` for a setting that cannot be understood. Calling it again replaces the policy.
    """
    global _installed
    if flag("WHICHSPAN_DISABLED"):
        return
    with _lock:
        loaded = load_policy(policy)
        if diversion:
            diversion(loaded)
            return
        if _installed and _installed.runtime.policy == loaded and _installed.provider is tracer_provider:
            return
        fresh = _Installation(loaded, tracer_provider)
        if _installed:
            _installed.uninstall()
        _installed = fresh
        fresh.install()
        if announce and sys.stderr:
            print(fresh.summary(), file=sys.stderr)


def uninstrument(timeout: float = 5) -> None:
    """Deliver what is waiting and undo ``instrument()``. Contracts on decorators go on holding."""
    global _installed
    with _lock:
        if _installed and not diversion:
            flush(timeout)
            _installed.uninstall()
            _installed = None
            outbox.close_all()


def flush(timeout: float = 5) -> bool:
    """Wait up to ``timeout`` seconds for the spans made so far. True when all were delivered or stored."""
    deadline = time.monotonic() + timeout
    pipelines = process.current.pipelines
    outcome = [True]
    if pipelines and (pipeline := pipelines.current()).joined:
        # The SDK's batch processor takes a timeout and does not keep to it.
        outcome.clear()
        flusher = threading.Thread(
            target=lambda: outcome.append(pipeline.provider.force_flush(int(timeout * 1000))),
            name="whichspan-flush",
            daemon=True,
        )
        flusher.start()
        flusher.join(timeout)
    return outbox.flush_all(max(deadline - time.monotonic(), 0)) and outcome == [True]
