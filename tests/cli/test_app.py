import subprocess
import sys
import types

import pytest

from tests.support.cli import whichspan, whichspan_process
from tests.support.runs import make_run, store_runs, tool
from tests.support.tracing import execute, write
from whichspan.cli.app import COMMANDS

NAMES = [name for section in COMMANDS.values() for name in section]


@pytest.mark.parametrize("name", NAMES)
def test_each_command_is_listed_and_explains_itself(name):
    assert f"  {name} " in whichspan("--help").stdout
    outcome = whichspan(name, "--help")
    assert (outcome.status, outcome.stdout.startswith(f"Usage: whichspan {name}")) == (0, True)


def test_help_imports_no_command_and_find_no_tracing():
    script = "import sys; from whichspan.cli import main\ntry: main()\nfinally: print(*sys.modules)"
    loaded = execute("python", "-c", script, "--help").stdout.split()
    assert "whichspan.cli.app" in loaded
    assert not {"whichspan.cli.find", "whichspan.runs", "rich", "opentelemetry.sdk.trace"} & set(loaded)
    loaded = execute("python", "-c", script, "find", "1.5").stdout.split()
    assert "whichspan.cli.find" in loaded
    assert not {"rich", "urllib3", "opentelemetry.sdk.trace", "whichspan.redaction"} & set(loaded)


def test_version():
    assert whichspan_process("--version").stdout.startswith("whichspan 0.")


def test_a_misspelled_command_is_bad_usage():
    assert whichspan("fnd").status == 2


def test_the_shell_can_complete_commands_and_options():
    for words, expected in (("whichspan fin", "find"), ("whichspan find --toler", "--tolerance")):
        settings = {
            "_WHICHSPAN_COMPLETE": "complete_bash",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
        assert execute("whichspan", **settings).stdout.split() == [expected]


def test_a_broken_policy_gets_one_message():
    write({"whichspan.toml": "[redct]"})
    outcome = whichspan("runs")
    assert (outcome.status, outcome.stderr.count("\n")) == (2, 1)
    assert "did you mean 'redact'" in outcome.stderr


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    def command():
        import sklearn.pipeline  # noqa: F401

    monkeypatch.setitem(sys.modules, "whichspan.cli.compare", types.SimpleNamespace(command=command))
    monkeypatch.setitem(sys.modules, "sklearn.pipeline", None)
    outcome = whichspan("compare")
    assert (outcome.status, "pip install 'whichspan[evaluate]'" in outcome.stderr) == (2, True)


def test_a_reader_that_stops_early_causes_no_complaint():
    [run] = runs = [make_run(tool("list", {}, list(range(100_000))))]
    store_runs(runs)
    command = [sys.executable, "-m", "whichspan", "show", run.trace_id, "--full"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
