"""The Compose files, as Compose itself reads them where `whichspan init --compose` wrote them."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.cli import whichspan

from . import install
from .programs import installed

SINGLE = "docker-compose.yml"
SCALE_OUT = "collector/scale-out/docker-compose.yml"
both_files = pytest.mark.parametrize("file", [SINGLE, SCALE_OUT])


@pytest.fixture
def services(tmp_path):
    assert whichspan("init", "--compose").status == 0

    def read(file, **environment):
        compose = installed(install.COMPOSE, "docker-compose")
        printed = subprocess.check_output(
            [compose, f"--file={file}", "config", "--format=json"],
            cwd=tmp_path,
            env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), **environment},
        )
        return json.loads(printed)["services"]

    return read


def on_host(service, text):
    """The text with each of the container's bind-mounted paths put back."""
    for mount in service["volumes"]:
        if mount["type"] == "bind":
            text = text.replace(mount["target"], mount["source"])
    return text


def configured(services):
    return [service for service in services.values() if service.get("command")]


@both_files
def test_each_program_accepts_the_configuration_that_compose_gives_it(services, tmp_path, file):
    started = configured(services(file))
    assert len(started) == {SINGLE: 2, SCALE_OUT: 4}[file]
    for service in started:
        is_jaeger = "jaeger" in service["image"]
        program = installed(install.JAEGER if is_jaeger else install.COLLECTOR, service["image"])
        environment = {key: on_host(service, text) for key, text in service["environment"].items()}
        arguments = [on_host(service, word) for word in service["command"]]

        subprocess.run([program, "validate", *arguments], env=environment, cwd=tmp_path, check=True)

        assert not is_jaeger or Path(environment["JAEGER_UI_CONFIG"]).is_file()


@both_files
def test_ports_are_published_on_loopback_only_and_something_listens_on_each(services, file):
    published = 0
    for service in configured(services(file)):
        config = Path(on_host(service, service["command"][0]).removeprefix("--config=")).read_text()
        for port in service.get("ports", []):
            assert f"${{env:LISTEN_HOST:-127.0.0.1}}:{port['target']}\n" in config
            published += 1
    hosts = [port["host_ip"] for each in services(file).values() for port in each.get("ports", [])]
    assert hosts == ["127.0.0.1"] * published
    assert published >= 3


@both_files
def test_data_is_kept_in_volumes_that_the_programs_may_write(services, file):
    everything = services(file)
    preparing = everything["prepare-volumes"]
    writable = {
        mount["source"] for mount in preparing["volumes"] if mount["target"] in preparing["entrypoint"]
    }
    used = [
        {mount["target"]: mount["source"] for mount in service["volumes"]}[folder]
        for service in configured(everything)
        for key, folder in service["environment"].items()
        if key.endswith("_DIR")
    ]
    assert sorted(used) == sorted(writable)


@both_files
def test_images_are_the_tested_versions_unless_overridden(services, file):
    pinned = services(file)
    assert pinned["collector"]["image"].endswith(f":{install.COLLECTOR_VERSION}")
    assert pinned["jaeger"]["image"].endswith(f":{install.JAEGER_VERSION}")
    assert yaml.safe_load(install.MANIFEST.read_text())["dist"]["version"] == install.COLLECTOR_VERSION
    if file == SCALE_OUT:
        assert pinned["opensearch"]["image"].endswith(f":{install.OPENSEARCH_VERSION}")

    mine = services(file, COLLECTOR_IMAGE="mirror/collector:1", JAEGER_IMAGE="mirror/jaeger:1")

    assert mine["collector"]["image"] == "mirror/collector:1"
    assert mine["jaeger"]["image"] == mine["prepare-volumes"]["image"] == "mirror/jaeger:1"
