"""``whichspan run``: becomes the command, so that its exit status and signals are its own."""

import itertools
import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import NoReturn

from whichspan.errors import InputError
from whichspan.guard import flag
from whichspan.launch.startup import ANNOUNCED
from whichspan.policy import load_policy

_BOOTSTRAP = Path(__file__).with_name("bootstrap")
_IGNORES_PYTHONPATH = re.compile(r"-[a-zA-Z]*[EIS][a-zA-Z]*")


def become(command: list[str], policy_file: Path | None) -> NoReturn:
    program, *arguments = _resolve(command)
    if flag("WHICHSPAN_DISABLED"):
        os.execv(program, [program, *arguments])
    policy = load_policy(policy_file)
    if Path(program).name.startswith("python"):
        for option in itertools.takewhile(
            lambda word: word[:1] == "-" and word[:2] not in ("-m", "-c"), arguments
        ):
            if _IGNORES_PYTHONPATH.fullmatch(option) and option[1] not in "WX":
                raise InputError(f"python {option} would start without whichspan; leave that option out")
    environment = {key: value for key, value in os.environ.items() if key != ANNOUNCED}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_BOOTSTRAP), os.environ.get("PYTHONPATH")]))
    # Workers and subprocesses get the same policy and store, whichever folder they start in.
    environment["WHICHSPAN_DIR"] = str(policy.store_dir)
    if policy.file:
        environment["WHICHSPAN_POLICY"] = str(policy.file)
    os.execve(program, [program, *arguments], environment)


def _resolve(command: list[str]) -> list[str]:
    first, *rest = command
    if first.endswith(".py") and not os.path.isfile(first):
        raise InputError(f"there is no file {first}")
    if first.endswith(".py") or first in ("-m", "-c"):
        return [sys.executable, *command]
    # This environment first, even if it was never activated: it is the one that has whichspan.
    program = shutil.which(first, path=sysconfig.get_path("scripts")) or shutil.which(first)
    if program is None:
        raise InputError(f"there is no command {first!r} on the PATH")
    return [program, *rest]
