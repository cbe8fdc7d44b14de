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


@functools.cache
def python_for(peer):
    folder = CACHE / peer
    python = folder / "bin" / "python"
    stamp = folder / "installed.txt"
    packages = [*PACKAGES[peer], "openai"]
    wanted = " ".join(packages) + ((CHECKOUT / "pyproject.toml").read_text() if peer == "whichspan" else "")
    if not stamp.exists() or stamp.read_text() != wanted:
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
        subprocess.run(
            [*uv, "pip", "install", "--compile-bytecode", "--python", python, *packages], check=True
        )
        stamp.write_text(wanted)
    if peer == "whichspan":  # as an installer would
        for package in ("src", "instrumentation", "benchmarks"):
            compileall.compile_dir(CHECKOUT / package, quiet=2)
    return python
