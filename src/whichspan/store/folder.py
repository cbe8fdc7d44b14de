"""The store's folder: private to its owner, and ignored by git."""

import os
from contextlib import suppress
from pathlib import Path

DATABASE = "store.db"
INDEX = "index.db"
DAMAGED_PREFIX = "damaged-"


def prepare_folder(folder: Path) -> None:
    """Make the folder if it is missing."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A repository's own top folder can be named as the store; ignoring all of that would hide the project.
    if not (folder / ".git").exists():
        create_private(folder / ".gitignore", b"*\n")


def create_private(path: Path, content: bytes = b"") -> None:
    """Make a file that only its owner can read, unless it exists.

    An existing file is not even opened: closing it would release this process's SQLite locks on it.
    """
    with (
        suppress(FileExistsError),
        open(path, "xb", opener=lambda p, flags: os.open(p, flags, 0o600)) as file,
    ):
        file.write(content)


def database_files(path: Path) -> list[Path]:
    """A database's side files, and last the database itself."""
    return [path.with_name(path.name + suffix) for suffix in ("-wal", "-shm", "-journal", "")]
