"""Runs the adapters' tests on the oldest and the newest libraries that docs/frameworks.md claims.

python -m tests.versions [oldest|newest] [PYTEST OPTIONS]
"""

import os
import re
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "whichspan" / "versions"
TESTS = ["tests/frameworks", "tests/models"]
FOR_THE_TESTS = ["hypothesis", "langchain-openai", "pydantic-ai-slim[openai]", "pytest", "pytest-timeout"]
ALSO = {
    "oldest": [],
    "newest": [
        "fastmcp-slim[client,server]",
        "opentelemetry-instrumentation-genai-anthropic",
        "opentelemetry-instrumentation-genai-langchain",
        "opentelemetry-instrumentation-genai-openai",
        "opentelemetry-instrumentation-genai-openai-agents",
    ],
}
_CLAIM = re.compile(r"^\| `([\w-]+)` \| ([\d.]+) \| ([\d.]+) \|", re.MULTILINE)


def pins(end):
    claims = _CLAIM.findall((CHECKOUT / "docs" / "frameworks.md").read_text())
    if not claims:
        sys.exit("docs/frameworks.md has no table of versions")
    return [f"{package}=={oldest if end == 'oldest' else newest}" for package, oldest, newest in claims]


def python_for(end):
    folder = CACHE / end
    python = folder / "bin" / "python"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
    packages = ["--editable", CHECKOUT, *pins(end), *FOR_THE_TESTS, *ALSO[end]]
    subprocess.run([*uv, "pip", "install", "--exact", "--python", python, *packages], check=True)
    return python


def main(arguments):
    ends = [arguments.pop(0)] if arguments and arguments[0] in ALSO else list(ALSO)
    failed = []
    for end in ends:
        print(f"{end}: {' '.join(pins(end))}", flush=True)
        if subprocess.run(
            [python_for(end), "-m", "pytest", "-q", *TESTS, *arguments], cwd=CHECKOUT
        ).returncode:
            failed.append(end)
    return f"failed on the {' and the '.join(failed)} versions" if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
