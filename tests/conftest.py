import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import whichspan
from whichspan import guard

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

HASH_KEY = "a-key-for-tests-only-0123456789abcdef"


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    """Each test has its own working directory and store, and fails on any error that the guard would hide."""
    for name in list(os.environ):
        if name.startswith(("OTEL_", "WHICHSPAN_")) and not name.startswith("WHICHSPAN_TEST"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("WHICHSPAN_STRICT", "1")
    monkeypatch.setenv("WHICHSPAN_HASH_KEY", HASH_KEY)
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(guard, "_said", set())
    yield
    if "whichspan.switch" in sys.modules:
        whichspan.uninstrument(timeout=1)


@pytest.fixture(scope="session")
def data():
    """The folder of public data."""
    folder = os.environ.get("WHICHSPAN_TEST_DATA")
    if not folder:
        pytest.skip("WHICHSPAN_TEST_DATA is not set")
    return Path(folder)
