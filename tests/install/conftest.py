"""Clean environments outside the checkout, with whichspan installed as a user would install it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def uv(*words):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, words)], check=True, cwd=CHECKOUT)


class Environment:
    def __init__(self, folder, *requirements, python=sys.executable):
        self.programs = folder / "bin"
        uv("venv", "--python", python, folder)
        self.install(*requirements)

    def install(self, *requirements):
        uv("pip", "install", "--compile-bytecode", "--python", self.programs / "python", *requirements)

    def run(self, program, *words, cwd=None, **environment):
        command = [self.programs / program, *map(str, words)]
        return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Built by way of the source distribution, so that both are complete."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--out-dir", folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session", params=["wheel", "git"])
def installed(request, wheel, tmp_path_factory):
    source = wheel if request.param == "wheel" else f"git+{CHECKOUT.as_uri()}"
    return Environment(tmp_path_factory.mktemp(request.param), source)
