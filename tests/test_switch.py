import time

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor

import whichspan
from tests.support.tracing import execute, stored_runs, traced, write

BLOCKED = """
    import whichspan
    whichspan.instrument()

    def fx_rate():
        return 0.0109

    checked = whichspan.tool(fx_rate, contract=whichspan.Contract(min=1))
    try:
        with whichspan.run("quote"):
            print(checked(), checked is fx_rate)
    except whichspan.ContractViolation:
        print("blocked")
"""


def test_start_up_says_the_policy_destination_rate_and_contracts_in_one_line(capsys, tmp_path):
    write({"whichspan.toml": '[sample]\nrate = 0.1\n[[contract]]\ntool = "fx_rate"\nmin = 1'})
    done = execute("python", "-c", "import whichspan; whichspan.instrument(); whichspan.instrument()")
    (line,) = done.stderr.splitlines()
    for part in (f"{tmp_path}/whichspan.toml", f"{tmp_path}/.whichspan", "rate 0.1", "1 contract"):
        assert part in line


def test_the_global_provider_is_never_set():
    before = trace.get_tracer_provider()
    whichspan.instrument({"service": "quotes"})
    whichspan.tool(abs)(-1)
    assert trace.get_tracer_provider() is before
    assert [run.service for run in stored_runs()] == ["quotes"]


def test_the_environments_service_name_outranks_the_files(monkeypatch):
    write({"whichspan.toml": 'service = "from-file"'})
    monkeypatch.setenv("OTEL_SERVICE_NAME", "from-environment")
    whichspan.instrument()
    whichspan.tool(abs)(-1)
    assert [run.service for run in stored_runs()] == ["from-environment"]


def test_importing_changes_nothing_and_loads_no_sdk_desk_or_command_line():
    script = """
        import sys, threading, opentelemetry.trace
        before = list(sys.meta_path), threading.Thread.start, threading.active_count()
        import whichspan
        whichspan.tool(abs)(-1)
        assert before == (sys.meta_path, threading.Thread.start, threading.active_count())
        whichspan.instrument()
        heavy = ("openai", "anthropic", "typer", "numpy", "yaml", "whichspan.cli", "whichspan.runs", "grpc")
        print([name for name in heavy if name in sys.modules])
    """
    write({"app.py": script})
    assert execute("python", "app.py").stdout == "[]\n"


def test_disabled_makes_everything_a_plain_call(tmp_path):
    write({"app.py": BLOCKED, "whichspan.toml": "[broken"})
    done = execute("whichspan", "run", "app.py", WHICHSPAN_DISABLED="1")
    assert (done.stdout, done.stderr) == ("0.0109 True\n", "")
    assert not (tmp_path / ".whichspan").exists()


def test_with_the_sdk_disabled_nothing_is_recorded_and_contracts_hold(tmp_path):
    write({"app.py": BLOCKED})
    assert execute("python", "app.py", OTEL_SDK_DISABLED="true").stdout == "blocked\n"
    assert not (tmp_path / ".whichspan").exists()


def test_a_refused_policy_leaves_the_one_in_force():
    app = traced()
    with pytest.raises(whichspan.PolicyError, match="no adapter 'opnai'"):
        whichspan.instrument({"instrument": {"disable": ["opnai"]}})
    whichspan.tool(abs)(-1)
    assert app.names == ["execute_tool abs"]


def test_flush_gives_up_on_an_apps_exporter_that_hangs():
    class Hanging(SpanProcessor):
        def force_flush(self, timeout_millis=0):
            time.sleep(3600)

    traced().provider.add_span_processor(Hanging())
    assert whichspan.flush(timeout=0.05) is False
