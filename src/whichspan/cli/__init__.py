"""The command line. Each command's module is imported only when that command is used."""

import gc


def main() -> None:
    # Importing and reading make many objects and little garbage, so the collector can look less often.
    gc.set_threshold(50_000)
    from whichspan.cli.app import run_command_line

    run_command_line()
