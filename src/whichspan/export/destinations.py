"""Decides where our exporter sends spans."""

import os
from dataclasses import dataclass
from pathlib import Path

from whichspan.export import endpoint as endpoints
from whichspan.export.endpoint import HTTP, PROTOCOL_BY_PORT, TRACES_PATH, Endpoint, setting
from whichspan.policy import Policy

_KEY = "[export] endpoint"


@dataclass(frozen=True)
class Destinations:
    endpoint: Endpoint | None
    local: bool
    store_dir: Path  # batches wait here also when no local copy is kept

    def __bool__(self) -> bool:
        return self.local or self.endpoint is not None

    def describe(self) -> str:
        places = [self.endpoint.label] if self.endpoint else []
        return " and ".join([*places, str(self.store_dir)] if self.local else places) or "nowhere"


def resolve_destinations(policy: Policy, *, app_exports: bool) -> Destinations:
    """If ``app_exports``, the ``OTEL_*`` settings are the app's, and we add only what ``[export]`` names."""
    export = policy.export
    variable, theirs = setting("ENDPOINT")
    only_named = app_exports or _exporters() == {"none"}
    endpoint = None
    if theirs and not only_named and not (export.endpoint and policy.from_argument):
        protocol = (
            (export.protocol if policy.from_argument else None)
            or endpoints.protocol_from_environment()
            or export.protocol
            or _usual_protocol(theirs, variable)
            or HTTP
        )
        path = "" if "TRACES" in variable else TRACES_PATH
        endpoint = endpoints.build(theirs, variable, protocol, path=path, from_environment=True)
    elif export.endpoint and not (app_exports and _is_the_apps(export.endpoint)):
        endpoint = endpoint_at(export.endpoint, export.protocol, source=_KEY, shares_settings=not app_exports)
    local = export.local if export.local is not None else not (endpoint or only_named)
    return Destinations(endpoint, local, policy.store_dir)


def endpoint_at(
    url: str, protocol: str | None = None, *, source: str = "the endpoint", shares_settings: bool = True
) -> Endpoint:
    """An endpoint named outside the environment. Headers meant for another one are not sent to it."""
    variable, theirs = setting("ENDPOINT")
    if shares_settings and theirs:
        shares_settings = _receiver(theirs, variable) == _receiver(url, source)
    protocol = (
        protocol
        or _usual_protocol(url, source)
        or (endpoints.protocol_from_environment() if shares_settings else None)
        or HTTP
    )
    path = "" if endpoints.split(url, source).path.endswith(TRACES_PATH) else TRACES_PATH
    return endpoints.build(url, source, protocol, path=path, from_environment=shares_settings)


def _exporters() -> set[str]:
    return {name.strip().lower() for name in os.environ.get("OTEL_TRACES_EXPORTER", "").split(",")} - {""}


def _usual_protocol(url: str, source: str) -> str | None:
    return PROTOCOL_BY_PORT.get(endpoints.split(url, source).port or 0)


def _is_the_apps(url: str) -> bool:
    variable, theirs = setting("ENDPOINT")
    exporters = _exporters()
    if exporters and not any(name.startswith("otlp") for name in exporters):
        return False
    if not theirs and exporters:
        theirs = "http://localhost:4318"  # where an OTLP exporter sends when it is told nothing
    return bool(theirs) and _receiver(theirs, variable) == _receiver(url, _KEY)


def _receiver(url: str, source: str) -> tuple[str | None, int]:
    """Equal for two spellings of one Collector, whose gRPC and HTTP ports lead to the same place."""
    parts = endpoints.split(url, source)
    port = parts.port or (80 if parts.scheme == "http" else 443)
    host = "localhost" if parts.hostname in ("127.0.0.1", "::1") else parts.hostname
    return host, 4318 if port in PROTOCOL_BY_PORT else port
