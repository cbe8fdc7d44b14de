"""Each setting in force, and where it comes from."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from opentelemetry.sdk.trace import TracerProvider

from whichspan.export.destinations import Destinations
from whichspan.policy import Policy
from whichspan.policy.load import blocking_is_off, read_toml
from whichspan.redaction.key import VARIABLE, HashKey
from whichspan.sampling.decision import HeadSampler
from whichspan.tracing.pipeline import service_name

_ENDPOINT = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


class Setting(NamedTuple):
    name: str
    value: Any
    source: str  # an environment variable, the policy file's name, or "default"


def settings_in_force(policy: Policy, destinations: Destinations) -> Iterator[Setting]:
    written = read_toml(policy.file) if policy.file else {}

    def source(key: str, *variables: str) -> str:
        table, _, name = key.rpartition(".")
        in_file = policy.file and name in (written.get(table, {}) if table else written)
        from_file = policy.file.name if policy.file and in_file else "default"
        return next((variable for variable in variables if os.environ.get(variable)), from_file)

    def table(name: str, *leaving_out: str) -> Iterator[Setting]:
        for key, value in msgspec.to_builtins(getattr(policy, name)).items():
            if key not in leaving_out and value not in (None, (), [], {}):
                yield Setting(f"{name}.{key}", value, source(f"{name}.{key}"))

    in_resource = ["OTEL_RESOURCE_ATTRIBUTES"] * (
        "service.name" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
    )
    yield Setting("service", service_name(policy), source("service", "OTEL_SERVICE_NAME", *in_resource))
    yield Setting("spans go to", destinations.describe(), source("export.endpoint", *_ENDPOINT))
    sampler = HeadSampler(
        policy.sample, TracerProvider(shutdown_on_exit=False).sampler, base_is_the_apps=False
    )
    yield Setting(
        "sample.rate",
        sampler.rate,
        source("sample.rate", *["OTEL_TRACES_SAMPLER"] * (policy.sample.rate is None)),
    )
    yield from table("sample", "rate")
    yield from table("capture")
    yield from table("redact")
    key = HashKey.load(policy.store_dir, create=False)
    yield Setting(
        "hash key", f"fingerprint {key.fingerprint}" if key else "made on first use", source("", VARIABLE)
    )
    yield Setting("blocking", not blocking_is_off(), source("", "WHICHSPAN_ON_VIOLATION"))
    yield Setting("store", str(policy.store_dir), source("", "WHICHSPAN_DIR"))
    yield from table("store")
