"""The command line. Each command's module is imported only when that command is used."""


def main() -> None:
    from whichspan.cli.app import run_command_line

    run_command_line()
