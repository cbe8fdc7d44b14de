import json
import subprocess
import zipfile

from tests.stack import programs
from tests.stack.install import COMPOSE
from tests.support.tracing import write


def test_the_demo_runs_and_leaves_its_traces(installed):
    assert "6 are wrong" in installed.run("whichspan", "demo").stdout
    found = json.loads(installed.run("whichspan", "find", "0.0109", "--json").stdout)
    assert [hit["name"] for hit in found if hit["role"] == "origin"] == ["fx_rate"] * 6


def test_init_gives_a_stack_that_takes_the_spans_of_an_unedited_app(installed, tmp_path, monkeypatch):
    assert installed.run("whichspan", "init", "--compose").returncode == 0
    subprocess.run([COMPOSE, "config", "--quiet"], check=True)
    policy = (
        (tmp_path / "whichspan.toml").read_text().replace('# tools = ["quotes.tools:*"]', 'tools = ["app:*"]')
    )
    write({"whichspan.toml": policy, "app.py": "def fx_rate():\n    return 0.0109\nfx_rate()"})
    monkeypatch.setattr(programs, "CONFIGS", tmp_path / "collector")
    with programs.Jaeger(tmp_path / "a") as jaeger, programs.Collector(tmp_path / "b", jaeger) as collector:
        settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.http_endpoint, "OTEL_SERVICE_NAME": "quotes"}
        assert installed.run("whichspan", "run", "app.py", **settings).returncode == 0
        (span,) = jaeger.wait_for("quotes", 1)
    assert span.tags["whichspan.result"] == "0.0109"


def test_the_base_install_is_light_and_a_missing_extra_names_its_command(installed):
    heavy = ["openai", "anthropic", "google.genai", "numpy", "scipy", "sklearn", "grpc", "pytest"]
    assert [name for name in heavy if installed.run("python", "-c", f"import {name}").returncode == 0] == []
    write({"app.py": "", "whichspan.toml": '[export]\nendpoint = "http://127.0.0.1:1"\nprotocol = "grpc"'})
    refused = installed.run("whichspan", "run", "app.py")
    assert (refused.returncode, "whichspan[grpc]" in refused.stderr) == (2, True)


def test_the_shell_completes_commands(installed):
    completing = {"_WHICHSPAN_COMPLETE": "complete_bash", "COMP_WORDS": "whichspan fi", "COMP_CWORD": "1"}
    assert installed.run("whichspan", **completing).stdout.split() == ["find"]


def test_the_wheel_has_type_markers_and_the_stack(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    wanted = {
        "whichspan/py.typed",
        "whichspan_instrumentation/py.typed",
        "whichspan/stack/collector/jaeger.yaml",
    }
    assert wanted <= names
