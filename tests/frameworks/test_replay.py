"""A framework's run, recorded in the store, then replayed with no model and no tool."""

import sys
from pathlib import Path

import pytest

import whichspan
from tests.support import cli
from tests.support.providers import Provider, calls, says
from tests.support.tracing import stored_runs, write

from .drivers import DRIVERS

POLICY = """
    [effects]
    fx_rate = "buy"

    [[contract]]
    tool = "fx_rate"
    min = 1
"""
APP = """
    from pathlib import Path

    import whichspan
    from tests.frameworks import drivers
    from tests.support.providers import Provider

    driver = drivers.{driver}()
    values = [91.8, 0.0109]

    def fx_rate(base: str):
        "Look up an exchange rate."
        with Path("bought.txt").open("a") as ledger:
            ledger.write(base)
        return driver.result(values.pop())

    @whichspan.run
    def answer(url: str) -> str:
        provider = Provider.__new__(Provider)
        provider.url = url
        return driver.ask(provider, fx_rate, mode=driver.modes[0])
"""


@pytest.mark.parametrize("driver", DRIVERS, ids=lambda driver: type(driver).__name__)
def test_a_whole_run_replays_offline_and_its_effect_is_not_repeated(driver, monkeypatch, tmp_path):
    write({"whichspan.toml": POLICY, "framework_app.py": APP.format(driver=type(driver).__name__)})
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "framework_app", raising=False)
    whichspan.instrument(announce=False)
    import framework_app

    with Provider(calls("fx_rate", base="EUR"), calls("fx_rate", base="EUR"), says("9180 INR.")) as provider:
        assert framework_app.answer(provider.url) == "9180 INR."
    (run,) = [run for run in stored_runs() if run.tools]
    whichspan.uninstrument()

    replayed = cli.whichspan("replay", run.trace_id)
    assert replayed.status == 0, replayed.stdout + replayed.stderr
    assert "Same output" in replayed.stdout
    assert Path("bought.txt").read_text() == "EUREUR"
