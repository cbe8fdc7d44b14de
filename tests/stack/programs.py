"""The real Collector, Jaeger and OpenSearch, on the shipped configuration and free loopback ports."""

import json
import os
import shutil
import urllib.error
import urllib.parse
from dataclasses import dataclass
from pathlib import Path

import pytest

from . import install
from .servers import Server, eventually, fetch, free_port

PROJECT = Path(__file__).parents[2]
CONFIGS = PROJECT / "collector"


def installed(program, name):
    if program and Path(program).exists():
        return program
    missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return missing(f"{name} is not installed: run `make test-stack`")


def address():
    return f"127.0.0.1:{free_port()}"


def config_arguments(files, settings):
    """The shipped files, and then settings that only move their ports."""
    moved = json.dumps({key.replace(".", "::"): value for key, value in settings.items()})
    return [*(f"--config={CONFIGS / file}" for file in files), f"--config=yaml:{moved}"]


@dataclass
class StoredSpan:
    trace_id: str
    span_id: str
    name: str
    tags: dict
    logs: list


class Jaeger(Server):
    def __init__(self, folder, config="jaeger.yaml", base_path="", **environment):
        self.otlp_address, query, health = address(), address(), address()
        self.url = f"http://{query}{base_path}"
        settings = {
            "receivers.otlp.protocols.grpc.endpoint": self.otlp_address,
            "extensions.healthcheckv2.http.endpoint": health,
            "extensions.jaeger_query.http.endpoint": query,
            "extensions.jaeger_query.grpc.endpoint": address(),
            "extensions.jaeger_query.base_path": base_path or "/",
            "extensions.jaeger_query.ui.assets_path": str(installed(install.JAEGER_UI, "The UI")),
        }
        program = installed(install.JAEGER, "Jaeger")
        super().__init__(
            [program, *config_arguments([config], settings)],
            folder,
            f"http://{health}/status",
            {"JAEGER_UI_CONFIG": str(CONFIGS / "jaeger-ui.js"), **environment},
        )

    def spans(self, service, tags=None):
        """All spans of the service's traces, or of those in which one span has these tags."""
        query = {"service": service, "limit": 100_000, "tags": json.dumps(tags or {})}
        return self._read(f"/api/traces?{urllib.parse.urlencode(query)}")

    def trace(self, trace_id):
        return self._read(f"/api/traces/{trace_id}")

    def wait_for(self, service, count, seconds=120):
        """The service's spans, as soon as there are at least `count`."""

        def enough():
            try:
                spans = self.spans(service)
            except urllib.error.HTTPError as error:
                if b"all shards failed" in error.read():  # OpenSearch is still creating today's index
                    return None
                raise
            return spans if len(spans) >= count else None

        return eventually(enough, f"{count} spans of {service} in Jaeger", seconds)

    def _read(self, path):
        try:
            traces = json.loads(fetch(self.url + path))["data"]
        except urllib.error.HTTPError as error:
            if error.code == 404:
                return []
            raise
        return [
            StoredSpan(
                span["traceID"].zfill(32),
                span["spanID"],
                span["operationName"],
                {tag["key"]: tag["value"] for tag in span["tags"]},
                [{field["key"]: field["value"] for field in log["fields"]} for log in span["logs"]],
            )
            for trace in traces or []
            for span in trace["spans"]
        ]


class Collector(Server):
    def __init__(self, folder, jaeger, *overlays, **environment):
        self.grpc_address, http, health, metrics = address(), address(), address(), free_port()
        self.grpc_endpoint = f"http://{self.grpc_address}"
        self.http_endpoint = f"http://{http}"
        self.metrics_url = f"http://127.0.0.1:{metrics}/metrics"
        self.jaeger_ports = {
            protocol: free_port() for protocol in ["thrift_compact", "thrift_binary", "thrift_http", "grpc"]
        }
        prometheus = {"host": "127.0.0.1", "port": metrics}
        settings = {
            "receivers.otlp.protocols.grpc.endpoint": self.grpc_address,
            "receivers.otlp.protocols.http.endpoint": http,
            "extensions.health_check.endpoint": health,
            "service.telemetry.metrics.readers": [{"pull": {"exporter": {"prometheus": prometheus}}}],
        }
        for protocol, port in self.jaeger_ports.items():
            settings[f"receivers.jaeger.protocols.{protocol}.endpoint"] = f"127.0.0.1:{port}"
        program = installed(install.COLLECTOR, "The Collector")
        super().__init__(
            [program, *config_arguments(["collector.yaml", *overlays], settings)],
            folder,
            f"http://{health}/",
            {"JAEGER_OTLP_ADDRESS": jaeger.otlp_address, **environment},
        )

    def count(self, metric):
        """One of the Collector's own metrics, such as `receiver_accepted_spans`, over all labels."""
        lines = fetch(self.metrics_url).decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"otelcol_{metric}"))


class OpenSearch(Server):
    """It refuses to run as root, so root runs a copy as `nobody`, who must be able to reach the folder."""

    def __init__(self, folder):
        prefix = installed(install.OPENSEARCH, "OpenSearch").parents[1]
        home = folder / "home"  # it writes logs and a key store beside its own files
        shutil.copytree(prefix / "libexec" / "opensearch", home)
        shutil.copytree(prefix / "lib" / "jvm", home / "jdk", ignore_dangling_symlinks=True)
        (home / "plugins").mkdir(exist_ok=True)
        if os.geteuid() == 0:
            self.user = "nobody"
            for path in [folder, *folder.rglob("*")]:
                shutil.chown(path, self.user)
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": free_port(),
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        super().__init__(
            [home / "bin" / "opensearch", *(f"-E{key}={value}" for key, value in settings.items())],
            folder,
            f"{self.url}/_cluster/health?wait_for_status=yellow",
            {
                "OPENSEARCH_JAVA_HOME": str(home / "jdk"),
                "OPENSEARCH_TMPDIR": str(folder),
                "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
            },
        )
