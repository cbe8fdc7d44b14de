"""The table of commands, and the one place where an error becomes a message and an exit status.

A command lives in ``cli/NAME.py``, as a function ``command``, or as a ``typer.Typer`` called ``app`` if it
has subcommands. The module may also set ``CONTEXT_SETTINGS``.
"""

import importlib
import os
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from whichspan.cli import terminal
from whichspan.errors import InputError

COMMANDS = {
    "Get started": {
        "demo": "See a wrong total traced to its cause, then stopped.",
        "init": "Write a starter policy, and the Jaeger stack.",
        "run": "Run a script, module or server with tracing on.",
        "doctor": "Show the settings, what is traced and what is reachable.",
    },
    "Investigate": {
        "runs": "List and filter recorded runs.",
        "show": "Show one run as a tree, with its values.",
        "find": "Find which span returned a value, and which only carried it.",
        "why": "Walk a wrong value back to the step that caused it.",
        "diff": "Show where two runs first part.",
    },
    "Prevent": {
        "learn": "Propose contracts from good runs.",
        "check": "Try contracts on recorded runs.",
        "replay": "Run a step again on the input that it really received.",
        "golden": "Run, accept and promote golden cases.",
    },
    "Judge a release": {
        "review": "Read runs one by one, adding notes and tags.",
        "tag": "Add, rename and merge tags.",
        "funnel": "Show how many runs reach each milestone.",
        "compare": "Score one version against another, and gate a release.",
        "report": "Write the scoreboard and funnel as one HTML page.",
    },
    "Manage data": {
        "export": "Write runs as OTLP JSON Lines, or send them to an endpoint.",
        "purge": "Erase runs from the local store.",
    },
}
# The extra that brings each optional library.
_EXTRAS = {
    "grpc": "grpc",
    "genai_prices": "evaluate",
    "numpy": "evaluate",
    "sklearn": "evaluate",
}
_BROKEN_PIPE = 141  # what a shell reports for SIGPIPE


class _LazyCommands(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for section in COMMANDS.values():
            for name, summary in section.items():
                self.add_command(TyperCommand(name, help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in self.commands:
            self.commands[args[0]] = _load(args[0])
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in section.items()])

    def invoke(self, ctx: Any) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                terminal.end_progress()
                sys.stdout.flush()
        except BrokenPipeError:
            # Python flushes once more on its way out, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(_BROKEN_PIPE) from None
        except InputError as error:
            message = str(error)
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except RecursionError:
            message = "a recorded value is nested too deeply to be read"
        except ModuleNotFoundError as error:
            extra = _EXTRAS.get((error.name or "").partition(".")[0])
            if not extra:
                raise
            message = f"this needs {error.name}; install it with: pip install 'whichspan[{extra}]'"
        terminal.error(message)
        raise typer.Exit(2)


def _load(name: str) -> Any:
    module = importlib.import_module(f"whichspan.cli.{name}")
    holder = typer.Typer(rich_markup_mode=None)
    if hasattr(module, "app"):
        holder.add_typer(module.app, name=name)
    else:
        holder.command(name, context_settings=getattr(module, "CONTEXT_SETTINGS", None))(module.command)
    return typer.main.get_group(holder).commands[name]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        terminal.say(f"whichspan {version('whichspan')}")
        raise typer.Exit


app = typer.Typer(
    cls=_LazyCommands,
    no_args_is_help=True,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 done, 1 nothing found or a check failed, 2 bad usage or input.",
)


@app.callback()
def _whichspan(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Find the span that returned the wrong value, and stop it at the tool.

    New here? Try: whichspan demo
    """


def run_command_line(arguments: Sequence[str] | None = None) -> None:
    """Ends by raising ``SystemExit``."""
    typer.main.get_command(app).main(arguments, prog_name="whichspan")
