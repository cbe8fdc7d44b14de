"""The product's own tests, at both ends of what it claims to run on."""

import tomllib

import pytest

from tests.install.conftest import CHECKOUT, Environment
from tests.stack.install import CACHE, conda_install

NEWEST_PYTHON = "3.15"
# The adapters' libraries have a range of their own, which `make test-versions` covers.
LEFT_OUT = ["stack", "install", "versions", "models", "frameworks", "test_docs.py"]
TEST_TOOLS = [
    *["pytest", "pytest-timeout", "pytest-xdist", "hypothesis", "scipy"],
    *["cryptography", "fastapi", "gunicorn", "httpx", "uvicorn"],
    *["anthropic", "google-genai", "langchain", "langchain-openai", "openai", "pydantic-ai-slim[openai]"],
    *["opentelemetry-distro", "opentelemetry-exporter-otlp"],
    *["opentelemetry-instrumentation-fastapi", "opentelemetry-instrumentation-httpx"],
]

pytestmark = pytest.mark.timeout(1800)


def assert_the_tests_pass(environment):
    options = [f"--ignore=tests/{name}" for name in LEFT_OUT] + ["-k", "not types_survive"]
    done = environment.run("pytest", "-q", "-n", "auto", "-p", "no:cacheprovider", *options, cwd=CHECKOUT)
    assert done.returncode == 0, done.stdout[-10_000:]


def test_on_the_lowest_version_of_each_dependency(wheel, tmp_path):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    ranges = [
        *project["dependencies"],
        *(each for extra in project["optional-dependencies"].values() for each in extra),
    ]
    lowest = [requirement.replace(">=", "==") for requirement in ranges]
    assert_the_tests_pass(Environment(tmp_path / "lowest", wheel, *lowest, *TEST_TOOLS))


def test_on_the_newest_python(wheel, tmp_path):
    python = CACHE / f"python-{NEWEST_PYTHON}" / "bin" / "python"
    if not python.exists():
        conda_install(python.parents[1], f"python={NEWEST_PYTHON}")
    assert_the_tests_pass(
        Environment(tmp_path / "newest", f"{wheel}[grpc,evaluate]", *TEST_TOOLS, python=python)
    )
