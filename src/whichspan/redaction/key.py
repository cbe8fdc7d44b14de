"""The secret behind pseudonyms and input digests. Without it, nobody can test a guess against them."""

import contextlib
import hashlib
import os
from pathlib import Path
from typing import Literal, overload

from whichspan.guard import warn_once
from whichspan.store.folder import create_private, prepare_folder

VARIABLE = "WHICHSPAN_HASH_KEY"
FILE_NAME = "hash.key"

_SHORTEST_SAFE = 16


def new_secret() -> str:
    """A value for ``WHICHSPAN_HASH_KEY``. The key file holds the same kind of text."""
    return os.urandom(32).hex()


class HashKey:
    def __init__(self, secret: str) -> None:
        material = hashlib.blake2b(secret.encode("utf-8", "surrogatepass")).digest()
        self._fresh = hashlib.blake2b(key=material, digest_size=8).copy
        self.fingerprint = hashlib.blake2b(key=material, digest_size=4, person=b"fingerprint").hexdigest()

    @overload
    @classmethod
    def load(cls, store_dir: Path, create: Literal[True] = True) -> "HashKey": ...

    @overload
    @classmethod
    def load(cls, store_dir: Path, create: bool) -> "HashKey | None": ...

    @classmethod
    def load(cls, store_dir: Path, create: bool = True) -> "HashKey | None":
        """The key in the environment, or else the store's own. None only if not ``create``."""
        if secret := os.environ.get(VARIABLE, "").strip():
            if len(secret) < _SHORTEST_SAFE:
                warn_once(
                    f"{VARIABLE} is short enough to guess; use {_SHORTEST_SAFE} or more random characters"
                )
            return cls(secret)
        file = store_dir / FILE_NAME
        try:
            if create and not file.exists():
                _create(file)
            secret = file.read_text("utf-8-sig", "replace").strip()
            problem = "the file is empty"
        except OSError as error:
            problem = error.strerror or type(error).__name__
        if secret:
            return cls(secret)
        if not create:
            return None
        warn_once(
            f"cannot keep a hash key in {file} ({problem}), so pseudonyms will differ from one process "
            f"to the next; set {VARIABLE}"
        )
        return cls.ephemeral()

    @classmethod
    def ephemeral(cls) -> "HashKey":
        return cls(new_secret())

    def digest(self, data: bytes) -> str:
        """Sixteen hex digits."""
        state = self._fresh()
        state.update(data)
        return state.hexdigest()


def _create(file: Path) -> None:
    """Of several processes that start together one wins, and none can read half a key."""
    prepare_folder(file.parent)
    draft = file.with_name(f"{FILE_NAME}.{os.urandom(6).hex()}")
    try:
        create_private(draft)
        draft.write_text(new_secret() + "\n")
        with contextlib.suppress(FileExistsError):
            os.link(draft, file)
    finally:
        draft.unlink(missing_ok=True)
