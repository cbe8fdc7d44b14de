"""A virtual environment for each peer, outside the checkout."""

import compileall
import functools
import os
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "whichspan" / "peers"
CHECKOUT = Path(__file__).parents[2]

_SDK = ["opentelemetry-sdk", "opentelemetry-exporter-otlp-proto-http"]
PACKAGES = {
    "whichspan": ["--editable", str(CHECKOUT)],
    "sdk": _SDK,
    "genai": [*_SDK, "opentelemetry-util-genai", "opentelemetry-instrumentation-genai-openai"],
    "openinference": [*_SDK, "openinference-instrumentation", "openinference-instrumentation-openai"],
    "traceloop": ["traceloop-sdk", "httpx"],
    "langfuse": ["langfuse"],
    "logfire": ["logfire"],
    "mlflow": ["mlflow-tracing", "opentelemetry-exporter-otlp-proto-http"],
}


def environment_with(name, packages, also_depends_on=""):
    """The Python of an environment that has these packages."""
    folder = CACHE / name
    python = folder / "bin" / "python"
    stamp, wanted = folder / "installed.txt", " ".join(packages) + also_depends_on
    if not stamp.exists() or stamp.read_text() != wanted:
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
        subprocess.run(
            [*uv, "pip", "install", "--compile-bytecode", "--python", python, *packages], check=True
        )
        stamp.write_text(wanted)
    return python


@functools.cache
def python_for(peer):
    if peer != "whichspan":
        return environment_with(peer, [*PACKAGES[peer], "openai"])
    for package in ("src", "instrumentation", "benchmarks"):  # as an installer would
        compileall.compile_dir(CHECKOUT / package, quiet=2)
    return environment_with(peer, [*PACKAGES[peer], "openai"], (CHECKOUT / "pyproject.toml").read_text())
