import os
from pathlib import Path
from typing import Annotated

import typer

from whichspan.cli.terminal import say
from whichspan.policy import load_policy
from whichspan.redaction import key
from whichspan.setup.starter import write_policy, write_stack


def command(
    compose: Annotated[
        bool, typer.Option("--compose", "--stack", help="Also write the Collector and Jaeger stack.")
    ] = False,
    compose_dir: Annotated[
        Path | None, typer.Option("--compose-dir", metavar="FOLDER", help="Write the stack there instead.")
    ] = None,
) -> None:
    """Write a starter whichspan.toml and a hash key. Existing files are kept."""
    stack = write_stack(compose_dir or Path()) if compose or compose_dir else []
    policy = write_policy(Path.cwd(), with_stack=bool(stack))
    for path, is_new in (policy, *stack):
        say("wrote " if is_new else "kept  ", os.path.relpath(path))

    store_dir = load_policy({}).store_dir
    key.HashKey.load(store_dir)
    if not os.environ.get(key.VARIABLE):
        say("\nPseudonyms use a private key. Give each replica the same one, as you would any secret:")
        say(f'  export {key.VARIABLE}="$(cat {os.path.relpath(store_dir / key.FILE_NAME)})"')

    say("\nNext:")
    if stack:
        say(f"  docker compose {f'--project-directory {compose_dir} ' if compose_dir else ''}up -d")
    if stack and not policy.is_new:
        say("  export OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318")
    say("  list your tools under [instrument] in whichspan.toml, and check with: whichspan doctor")
    say("  whichspan run <the command that starts your app>")
