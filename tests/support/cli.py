"""Runs the command line as a user would."""

import json
import subprocess
import sys
from dataclasses import dataclass

from typer.testing import CliRunner

from whichspan.cli.app import app


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def text(self):
        return self.stdout + self.stderr


def whichspan(*arguments, input=None):
    """In this process. An exception that would reach the user as a traceback fails the test."""
    result = CliRunner().invoke(
        app, list(map(str, arguments)), input=input, prog_name="whichspan", catch_exceptions=False
    )
    return Outcome(result.exit_code, result.stdout, result.stderr)


def whichspan_process(*arguments, input=None, **options):
    """In a process of its own. ``options`` go to ``subprocess.run``."""
    command = [sys.executable, "-m", "whichspan", *map(str, arguments)]
    done = subprocess.run(command, input=input or "", capture_output=True, text=True, **options)
    return Outcome(done.returncode, done.stdout, done.stderr)
