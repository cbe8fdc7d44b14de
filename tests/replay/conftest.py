import sys

import pytest

from .projects import forget_imports


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch):
    """Each test's project has an ``app`` of its own."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    forget_imports()
