import uuid

import pytest

from . import install
from .programs import Collector, Jaeger, installed


@pytest.fixture(scope="session")
def jaeger(tmp_path_factory):
    """Shared by all tests. One that stops a program starts its own: see `own_jaeger`."""
    with Jaeger(tmp_path_factory.mktemp("jaeger")) as running:
        yield running


@pytest.fixture(scope="session")
def collector(tmp_path_factory, jaeger):
    with Collector(tmp_path_factory.mktemp("collector"), jaeger) as running:
        yield running


@pytest.fixture
def own_jaeger(tmp_path):
    with Jaeger(tmp_path / "jaeger") as running:
        yield running


@pytest.fixture
def own_collector(tmp_path, own_jaeger):
    with Collector(tmp_path / "collector", own_jaeger) as running:
        yield running


@pytest.fixture
def service():
    """A service name that no other test uses."""
    return f"service-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def page():
    """A Chromium tab that can reach loopback and nothing else."""
    from playwright.sync_api import sync_playwright

    chromium = installed(install.find_chromium(), "Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium,
            args=["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        tab = browser.new_page(viewport={"width": 1280, "height": 900})
        tab.set_default_timeout(90_000)
        yield tab
        browser.close()
