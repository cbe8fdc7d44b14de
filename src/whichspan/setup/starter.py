"""Writes a new project's files. Nothing that exists is overwritten."""

import json
from pathlib import Path
from string import Template
from typing import NamedTuple

from whichspan.errors import InputError
from whichspan.policy.load import FILE_NAME

_PACKAGE = Path(__file__).parents[1]


class Written(NamedTuple):
    path: Path
    is_new: bool


def write_policy(folder: Path, *, with_stack: bool) -> Written:
    text = Template(Path(__file__).with_name("starter.toml").read_text("utf-8")).substitute(
        service=json.dumps(folder.name or "service", ensure_ascii=False), off="" if with_stack else "# "
    )
    return _write(folder / FILE_NAME, text.encode())


def write_stack(folder: Path) -> list[Written]:
    """The Compose file and the Collector's and Jaeger's configuration."""
    # A wheel carries them inside the package, and a checkout at its top.
    source = _PACKAGE / "stack" if (_PACKAGE / "stack").is_dir() else _PACKAGE.parents[1]
    files = [source / "docker-compose.yml", *sorted(filter(Path.is_file, (source / "collector").rglob("*")))]
    compose = folder / "docker-compose.yml"
    theirs = [*folder.glob("compose.y*ml"), *folder.glob("docker-compose.y*ml")]
    if other := next((file for file in theirs if b"name: whichspan" not in file.read_bytes()), None):
        raise InputError(f"{other} is another stack's; give ours its own folder with --compose-dir tracing")
    written = [_write(folder / file.relative_to(source), file.read_bytes()) for file in files]
    for path, is_new in written:
        if is_new and path != compose:  # the containers read them as another user
            path.chmod(0o644)
            path.parent.chmod(0o755)
    return written


def _write(path: Path, content: bytes) -> Written:
    is_new = not path.exists()
    if is_new:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return Written(path, is_new)
