import re

import pytest

from tests.support.cli import whichspan, whichspan_process
from tests.support.runs import make_run, store_runs, tool
from whichspan.cli import terminal

HOSTILE = "needle \x1b]0;title\x07\x1b[2J\x9b31m\r\u202e[bold red]x[/]\nforged line"


@pytest.fixture
def run():
    failing = tool(HOSTILE, {HOSTILE: HOSTILE}, HOSTILE, violation={"rule": HOSTILE, "message": HOSTILE})
    made = make_run(failing, name=HOSTILE, labels={HOSTILE: HOSTILE}, service=HOSTILE, error=f"E: {HOSTILE}")
    store_runs([made])
    return made


@pytest.mark.parametrize(
    "arguments",
    [
        "find needle",
        "find needle --all",
        "runs",
        "runs --group",
        "show ID",
        "purge --all --dry-run",
        "show ID --json",
    ],
)
def test_recorded_text_is_shown_as_text(run, arguments):
    outcome = whichspan(*arguments.replace("ID", run.trace_id).split())
    assert "needle" in outcome.stdout
    assert not re.search("[\x1b\x07\x9b\r\u202e]|^forged", outcome.text, re.MULTILINE)


def test_whole_values_keep_their_lines_and_markup_but_not_their_escapes(run):
    shown = whichspan("show", run.trace_id, "--full").stdout
    assert "\\x1b[2J\\x9b31m\\r\\u202e[bold red]x[/]\n" in shown
    assert not re.search("[\x1b\x07\x9b\r\u202e]|^forged", shown, re.MULTILINE)


def test_json_keeps_the_exact_value(run):
    assert whichspan("show", run.trace_id, "--json").json["steps"][1]["result"] == HOSTILE


def test_colour_is_only_for_terminals(monkeypatch, capsys):
    terminal.say(terminal.Styled("a", "red"))
    monkeypatch.setenv("FORCE_COLOR", "1")
    terminal.say(terminal.Styled("a", "red"))
    monkeypatch.setenv("NO_COLOR", "1")
    terminal.say(terminal.Styled("a", "red"))
    assert capsys.readouterr().out.splitlines() == ["a", "\x1b[31ma\x1b[0m", "a"]


def test_a_terminal_without_unicode_still_gets_its_answer(monkeypatch):
    store_runs([run := make_run(tool("city", {}, "東京"))])
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    outcome = whichspan_process("show", run.trace_id)
    assert (outcome.status, "city" in outcome.stdout) == (0, True)


def test_columns_line_up_with_wide_characters(capsys):
    terminal.table([["東京", "1"], ["Oslo", "22"]], ["CITY", "N"], right=[1])
    assert capsys.readouterr().out.splitlines() == ["CITY   N", "東京   1", "Oslo  22"]


def test_only_long_work_shows_progress(monkeypatch, capsys):
    clock = iter([0, 0.5, 2])
    monkeypatch.setattr(terminal, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    terminal.end_progress()
    for done in (1, 2, 3):
        terminal.progress("Reading", done, 4)
    terminal.end_progress()
    assert capsys.readouterr() == ("", "Reading: 75%\n")
