"""Finds and reads the policy."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from whichspan.errors import PolicyError
from whichspan.policy.contract import OnViolation
from whichspan.policy.schema import Policy, PolicyFile
from whichspan.policy.table import read_table, suggest

FILE_NAME = "whichspan.toml"
MAX_FILE_BYTES = 5_000_000

PolicySource = str | os.PathLike[str] | Mapping[str, Any] | Policy | None


def load_policy(source: PolicySource = None) -> Policy:
    """Read a path or a mapping; by default ``WHICHSPAN_POLICY``, or the nearest ``whichspan.toml``."""
    if isinstance(source, Policy):
        return source
    _check_environment()
    file = None if isinstance(source, Mapping) else _locate(source)
    if file:
        tables = read_table(read_toml(file), PolicyFile, str(file))
    else:
        tables = read_table(source or {}, PolicyFile, "policy")
    folder = file.parent if file else Path.cwd()
    # The store sits where the command line will look for it, whichever policy the service was given.
    nearest = _nearest(FILE_NAME)
    store_dir = os.environ.get("WHICHSPAN_DIR") or (nearest.parent if nearest else Path.cwd()) / ".whichspan"
    return Policy.located(
        tables,
        file=file,
        folder=folder,
        store_dir=Path(os.path.expanduser(store_dir)).absolute(),
        from_argument=isinstance(source, Mapping),
    )


def blocking_is_off() -> bool:
    return os.environ.get("WHICHSPAN_ON_VIOLATION", "").strip().lower() == "mark"


def _check_environment() -> None:
    value = os.environ.get("WHICHSPAN_ON_VIOLATION", "").strip().lower()
    if value and value not in get_args(OnViolation):
        raise PolicyError(
            f"WHICHSPAN_ON_VIOLATION: unknown value {value!r}; {suggest(value, get_args(OnViolation))}"
        )


def _locate(given: str | os.PathLike[str] | None) -> Path | None:
    named = given or os.environ.get("WHICHSPAN_POLICY")
    if not named:
        return _nearest(FILE_NAME)
    file = Path(os.path.expanduser(named)).absolute()
    if not file.exists():
        raise PolicyError(f"{file}: no such policy file" + ("" if given else " (named by WHICHSPAN_POLICY)"))
    return file


def _nearest(name: str) -> Path | None:
    here = Path.cwd()
    return next((folder / name for folder in (here, *here.parents) if os.path.isfile(folder / name)), None)


def read_toml(file: Path) -> dict[str, Any]:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise PolicyError(f"{file}: a policy may be {MAX_FILE_BYTES // 10**6} MB at most")
        return tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise PolicyError(f"{file}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise PolicyError(f"{file}: is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise PolicyError(f"{file}: is not valid TOML: {error}") from None
    except RecursionError:
        raise PolicyError(f"{file}: is nested too deeply") from None
