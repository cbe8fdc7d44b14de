from typing import Annotated

import typer

from whichspan.cli.options import PolicyFile
from whichspan.launch.command import become

CONTEXT_SETTINGS = {"ignore_unknown_options": True, "allow_interspersed_args": False}


def command(
    words: Annotated[
        list[str], typer.Argument(metavar="COMMAND...", help="What you would have typed anyway.")
    ],
    policy: PolicyFile = None,
) -> None:
    """Run a script, module or server with tracing on.

    \b
    whichspan run app.py
    whichspan run python -m quotes
    whichspan run uvicorn quotes.api:app
    """
    become(words, policy)
