"""What ``doctor`` finds. The app's source is read, and never run."""

import importlib
import importlib.util
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from whichspan.definitions.importer import unmatched_pattern
from whichspan.definitions.patterns import Pattern, patterns_of
from whichspan.definitions.survey import Survey, parameters_of
from whichspan.definitions.unmatched import unmatched_names
from whichspan.errors import InputError
from whichspan.export.courier import probe
from whichspan.export.destinations import Destinations, resolve_destinations
from whichspan.export.drops import CAUSES
from whichspan.guard import flag
from whichspan.policy import Policy
from whichspan.policy.load import read_toml
from whichspan.policy.schema import name_matches
from whichspan.redaction import Redactor
from whichspan.redaction.key import HashKey
from whichspan.runs.model import Run
from whichspan.runs.sources import open_source
from whichspan.setup.settings import Setting, settings_in_force
from whichspan.store.store import Store
from whichspan.tracing.adapters import Adapters, adapter_name, available
from whichspan.values.paths import MISSING, parse_embedded, parse_path
from whichspan.values.snapshot import decode, snapshot

RECENT_RUNS = 500


class Check(NamedTuple):
    level: Literal["ok", "note", "problem"]
    text: str


class Wrapped(NamedTuple):
    name: str
    by: str  # the pattern, or "decorator"
    contracts: int


@dataclass
class Checkup:
    settings: list[Setting] = field(default_factory=list)
    wrapped: list[Wrapped] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    @property
    def problems(self) -> list[str]:
        return [check.text for check in self.checks if check.level == "problem"]


def examine(policy: Policy) -> Checkup:
    destinations = resolve_destinations(policy, app_exports=False)
    checkup = Checkup(list(settings_in_force(policy, destinations)))
    recent: list[Run] = []
    try:
        checkup.checks += _store(policy)
        if Store(policy.store_dir).exists():
            recent = list(itertools.islice(open_source(None, policy).runs(), RECENT_RUNS))
    except InputError as error:
        checkup.checks.append(Check("problem", str(error)))
    checkup.checks += [
        *_references(policy, recent, checkup.wrapped),
        *_redacted_paths(policy, recent),
        *_adapters(policy),
        *_reachable(policy, destinations),
        *_switches(policy),
    ]
    return checkup


def try_redaction(policy: Policy, text: str, tool: str | None) -> Any:
    """What a span would show if ``tool`` returned this text or, where it is JSON, this value."""
    redactor = Redactor(policy.redact, HashKey.load(policy.store_dir, create=False) or HashKey.ephemeral())
    paths = redactor.paths_for(tool or "")
    return decode(redactor.for_run(1).json(snapshot(parse_embedded(text)), "result", paths))


def _references(policy: Policy, recent: list[Run], wrapped: list[Wrapped]) -> Iterator[Check]:
    survey = Survey(policy.folder)
    # A tool that a framework builds at run time is known only from its traces.
    known: dict[str, set[str] | None] = {step.name: None for run in recent for step in run.steps}
    known |= dict.fromkeys(survey.blocks())
    found = [(name, definition, "decorator") for name, definition in survey.decorated()]
    for pattern in patterns_of(policy.instrument):
        listed = survey.listed_by(pattern)
        found += [(definition.name, definition, pattern.text) for definition in listed]
        if not listed:
            yield Check("problem", unmatched_pattern(pattern))
    parameters: dict[str, list[set[str] | None]] = {}
    for name, definition, by in found:
        names = (name, definition.qualified_name)
        if not any(each.name == name for each in wrapped):
            wrapped.append(Wrapped(name, by, len(policy.contracts_for(*names))))
        for each in names:
            parameters.setdefault(each, []).append(parameters_of(definition))
    known |= {
        name: None if None in sets else set().union(*filter(None, sets)) for name, sets in parameters.items()
    }
    yield from (Check("problem", problem) for problem in unmatched_names(policy, known))
    for contract in policy.contract:
        if isinstance(contract.check, str):
            module, function = contract.check.split(":")
            if not survey.listed_by(Pattern(contract.check, "step", module, function)) and _is_missing(
                module, function
            ):
                yield Check("problem", f"[[contract]]: check = {contract.check!r} matches no function")


def _is_missing(module: str, function: str) -> bool:
    """Compiled modules have no source to read, and importing one runs none of the app's."""
    spec = None if "." in module else importlib.util.find_spec(module)
    is_compiled = spec and spec.origin and not spec.origin.endswith(".py")
    return not (is_compiled and hasattr(importlib.import_module(module), function))


def _redacted_paths(policy: Policy, recent: list[Run]) -> Iterator[Check]:
    steps = [step for run in recent for step in run.steps if step.result is not MISSING]
    for glob, paths in policy.redact.paths.items():
        results = [step.result for step in steps if name_matches(glob, [step.name])]
        for path in map(parse_path, paths):
            reached = (
                value is not MISSING for result in results for _, value in path.find(result, recorded=True)
            )
            if results and path.root == "result" and not any(reached):
                problem = f"{path.text!r} matched nothing in the {len(results)} latest results of {glob}"
                yield Check("problem", f"[redact.paths]: {problem}")


def _adapters(policy: Policy) -> Iterator[Check]:
    adapters = Adapters(policy.instrument.disable)
    present = set()
    for entry in available():
        if adapter_name(entry) not in adapters.disabled:
            try:
                module = importlib.import_module(entry.name)
            except ImportError:
                continue
            present.add(adapter_name(entry))
            adapters.apply(entry, module)
    adapters.uninstall()
    if working := sorted(present - set(adapters.faults)):
        yield Check("ok", f"adapters for installed libraries: {', '.join(working)}")
    if adapters.disabled:
        yield Check("note", f"adapters switched off: {', '.join(sorted(adapters.disabled))}")
    yield from (Check("problem", fault) for fault in adapters.faults.values())


def _reachable(policy: Policy, destinations: Destinations) -> Iterator[Check]:
    """Only addresses that the user has set are tried."""
    if endpoint := destinations.endpoint:
        fault = probe(endpoint)
        yield (
            Check("problem", f"{endpoint.label}: {fault}")
            if fault
            else Check("ok", f"{endpoint.label} accepts spans")
        )
    if policy.file and "url" in read_toml(policy.file).get("jaeger", {}):
        try:
            jaeger = open_source("jaeger", policy)
            jaeger.with_id("1" * 32)
            yield Check("ok", f"{jaeger.description} answers")
        except InputError as error:
            yield Check("problem", str(error))


def _store(policy: Policy) -> Iterator[Check]:
    with Store(policy.store_dir) as store:
        if store.exists():
            yield Check("ok", f"the local store holds {store.size() / 1e6:,.1f} MB")
        for endpoint, spans in store.waiting.summary().items():
            yield Check("note", f"{spans:,} spans are waiting on disk for {endpoint}")
        for cause, spans in store.drops().items():
            yield Check("note", f"{spans:,} spans were dropped: {CAUSES.get(cause, cause)}")
        for path in store.set_aside():
            yield Check("note", f"a damaged store was set aside as {path}")


def _switches(policy: Policy) -> Iterator[Check]:
    if flag("WHICHSPAN_DISABLED"):
        yield Check("problem", "WHICHSPAN_DISABLED is set: nothing is traced, and no contract holds")
    if flag("OTEL_SDK_DISABLED"):
        yield Check("note", "OTEL_SDK_DISABLED is set: no spans are made, and contracts still hold")
    if policy.redact.preset == "off":
        yield Check("note", 'redact.preset is "off": secrets and personal data are exported as they are')
    if os.environ.get("OTEL_TRACES_EXPORTER") != "whichspan":
        yield Check(
            "note",
            "if the app has its own exporter, other libraries' spans leave through it unredacted; "
            "ship through whichspan.Exporter (OTEL_TRACES_EXPORTER=whichspan) to redact those too",
        )
