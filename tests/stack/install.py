"""Get the programs that the stack tests run: `python -m tests.stack.install`.

They go into WHICHSPAN_TEST_PROGRAMS, or ~/.cache/whichspan, each in a folder named after its version.
The first run compiles for some minutes and needs Go and micromamba; later runs do nothing.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

if __package__:
    from .servers import Server, fetch, free_port
else:
    from servers import Server, fetch, free_port

CACHE = Path(os.environ.get("WHICHSPAN_TEST_PROGRAMS") or Path.home() / ".cache" / "whichspan")
MANIFEST = Path(__file__).with_name("collector-build.yaml")

COLLECTOR_VERSION = "0.165.0"
JAEGER_VERSION = "2.12.0"
JAEGER_MODULE_VERSION = "v1.75.0"  # the Go module's name for that release
OPENSEARCH_VERSION = "2.19.1"

_components = hashlib.sha256(MANIFEST.read_bytes()).hexdigest()[:8]
COLLECTOR = CACHE / f"collector-{COLLECTOR_VERSION}-{_components}" / "otelcol"
JAEGER = CACHE / f"jaeger-{JAEGER_VERSION}" / "jaeger"
JAEGER_UI = CACHE / "jaeger-ui-1.31"
COMPOSE = CACHE / "compose" / "bin" / "docker-compose"
OPENSEARCH = CACHE / f"opensearch-{OPENSEARCH_VERSION}" / "bin" / "opensearch"

# No inlining and no debug information, which shortens the build.
QUICK_BUILD = ["-gcflags=all=-l -dwarf=false", "-ldflags=-s -w"]


def run(program, *arguments, cwd=None):
    if not shutil.which(program):
        sys.exit(f"The stack tests need `{program}` to get their programs. Put it on PATH.")
    command = [program, *map(str, arguments)]
    if subprocess.run(command, cwd=cwd, env={**os.environ, "CGO_ENABLED": "0"}).returncode:
        sys.exit(f"`{' '.join(command)}` failed; its own message is above.")


def conda_install(prefix, *packages):
    channel = ["--override-channels", "--channel=conda-forge"]
    run("micromamba", "create", "--yes", "--quiet", f"--prefix={prefix}", *channel, *packages)


def build_collector(scratch):
    builder = f"go.opentelemetry.io/collector/cmd/builder@v{COLLECTOR_VERSION}"
    generate = [f"--config={MANIFEST.resolve()}", "--skip-compilation"]
    run("go", "run", *QUICK_BUILD, builder, *generate, cwd=scratch)
    run("go", "build", *QUICK_BUILD, "-o", COLLECTOR, ".", cwd=scratch / "source")


def build_jaeger(scratch):
    package = "github.com/jaegertracing/jaeger/cmd/jaeger"
    run("go", "mod", "init", "jaeger-build", cwd=scratch)
    run("go", "get", "-tool", f"{package}@{JAEGER_MODULE_VERSION}", cwd=scratch)
    run("go", "build", *QUICK_BUILD, "-o", JAEGER, package, cwd=scratch)


def save_jaeger_ui(scratch):
    """A Go build of Jaeger has no UI, so save the one that a packaged Jaeger 1 serves."""
    conda_install(scratch / "conda", "jaeger-all-in-one=1.31")
    address = f"127.0.0.1:{free_port()}"
    unused = [
        "admin.http.host-port",
        "collector.grpc-server.host-port",
        "collector.http-server.host-port",
        "http-server.host-port",
        "processor.jaeger-binary.server-host-port",
        "processor.jaeger-compact.server-host-port",
        "processor.zipkin-compact.server-host-port",
        "query.grpc-server.host-port",
    ]
    command = [
        scratch / "conda" / "bin" / "jaeger-all-in-one",
        f"--query.http-server.host-port={address}",
        *(f"--{flag}=127.0.0.1:{free_port()}" for flag in unused),
    ]
    saved = scratch / "ui"
    with Server(command, scratch, f"http://{address}/", {"JAEGER_DISABLED": "true"}):
        page = fetch(f"http://{address}/").decode()
        logo = "static/media/jaeger-logo.a7093b12.svg"
        for name in [*re.findall(r'"\./(static/[^"]+)"', page), logo]:
            (saved / name).parent.mkdir(parents=True, exist_ok=True)
            (saved / name).write_bytes(fetch(f"http://{address}/{name}"))
    # This page predates settings written in JavaScript. Give it the hook that Jaeger 2's page has.
    page = page.replace("function getJaegerUiConfig()", "// JAEGER_CONFIG_JS\n\nfunction getJaegerUiConfig()")
    page = page.replace("return JAEGER_CONFIG;", "return UIConfig();")
    (saved / "index.html").write_text(page)
    saved.rename(JAEGER_UI)


def find_chromium():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)


def install_chromium():
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        sys.exit("The stack tests need `chromium` on PATH. Install it with your package manager.")
    run("apt-get", "update", "--quiet")
    run("apt-get", "install", "--yes", "--quiet", "--no-install-recommends", "chromium")


def main():
    CACHE.mkdir(parents=True, exist_ok=True)
    if not find_chromium():
        install_chromium()
    packaged = {
        COMPOSE: ["docker-compose"],
        OPENSEARCH: [f"opensearch={OPENSEARCH_VERSION}", "openjdk=21"],  # it refuses Java 24 and up
    }
    for program, packages in packaged.items():
        if not program.exists():
            print(f"Installing {program}", flush=True)
            conda_install(program.parents[1], *packages)
    builds = {JAEGER_UI: save_jaeger_ui, JAEGER: build_jaeger, COLLECTOR: build_collector}
    for program, build in builds.items():
        if not program.exists():
            print(f"Building {program}", flush=True)
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                build(Path(scratch))
    print(f"The stack tests' programs are in {CACHE}")


if __name__ == "__main__":
    main()
