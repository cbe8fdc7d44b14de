"""The net under a dry run: an audit hook that refuses connections, programs and file writes.

It catches mistakes in honest code. It is no sandbox; ``docs/replay.md`` lists what passes through.
"""

import contextlib
import functools
import ipaddress
import os
import socket
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from types import FrameType
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from opentelemetry.context import attach, create_key, detach, get_value, set_value

from whichspan.replay.stop import Stop
from whichspan.tracing.call import Call, current_call
from whichspan.tracing.patches import Patches
from whichspan.tracing.sdk import set_in_new_context
from whichspan.values.objects import is_library_file

_NET_KEY = create_key("whichspan-net")
_OPEN = object()
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_DEVICES = {os.devnull, "/dev/stdout", "/dev/stderr", "/dev/tty"}
# They start programs only to learn about the machine, as when an SDK builds its user agent.
_ASKING_ABOUT_THE_MACHINE = {"platform", "ctypes.util", "uuid", "distro.distro"}
# Exporters may still be delivering the spans of work that came before the dry run.
_EXPORTER_THREADS = ("whichspan-", "Otel")

_raised: list["Net"] = []


@dataclass(frozen=True)
class Allowed:
    hosts: tuple[str, ...] = ()  # "host" or "host:port", globs allowed; or the path of a Unix socket
    programs: tuple[str, ...] = ()
    folders: tuple[Path, ...] = ()


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="whichspan-", ignore_cleanup_errors=True)


def scratch_folder() -> Path:
    """One for the process, since a module may keep a temporary file from one case to the next."""
    return Path(_scratch().name).resolve()


def open_for(call: Call) -> None:
    """Lift the net for a call that has not started yet, and for everything beneath it."""
    set_in_new_context(call.context, _NET_KEY, _OPEN)


class Net:
    def __init__(self, allowed: Allowed, report: Callable[[Stop], None]) -> None:
        self._allowed = allowed
        self._report = report
        self._folders = [scratch_folder(), *(folder.resolve() for folder in allowed.folders)]
        self._names_of: dict[str, set[str]] = {}  # by address: the host names that resolved to it

    @contextlib.contextmanager
    def raised(self) -> Iterator[None]:
        """Over every thread while it lasts, and afterwards still over the threads that the run started."""
        _listen()
        patches = Patches()
        if self._allowed.hosts:
            patches.wrap(socket, "getaddrinfo", self._remember_addresses)
        token = attach(set_value(_NET_KEY, self))
        _raised.append(self)
        try:
            yield
        finally:
            _raised.remove(self)
            detach(token)
            patches.undo()

    def connect(self, address: Any) -> None:
        if address is None:
            return
        host, port = (_text(address[0]), address[1]) if isinstance(address, tuple) else (_text(address), None)
        names = [*sorted(self._names_of.get(host, ())), host]
        places = [name if port is None else f"{name}:{port}" for name in names]
        if not any(
            fnmatchcase(each, glob.lower())
            for each in map(str.lower, names + places)
            for glob in self._allowed.hosts
        ):
            self._refuse(f"connect to {places[0]}", "host", places[0])

    def look_up(self, host: Any, port: Any = None) -> None:
        """Asking for a name already tells a server about it, so it is refused like the connection."""
        name = _text(host or "localhost").lower()
        with contextlib.suppress(ValueError):
            ipaddress.ip_address(name)
            return
        if name in ("localhost", socket.gethostname().lower()):
            return
        if port or not any(fnmatchcase(name, glob.lower().partition(":")[0]) for glob in self._allowed.hosts):
            self.connect((name, port or None))

    def start(self, program: Any) -> None:
        name = os.path.basename(_text(program))
        if any(fnmatchcase(name, glob) for glob in self._allowed.programs):
            return
        callers = {frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe())}
        if not callers & _ASKING_ABOUT_THE_MACHINE:
            self._refuse(f"start the program {name}", "program", name)

    def change(self, verb: str, path: Any, folder_fd: int | None = -1, *, follows_link: bool = True) -> None:
        if isinstance(path, int) or (text := _text(path)) in _DEVICES:
            return
        if folder_fd not in (None, -1):
            if not os.path.isdir("/proc/self/fd"):
                return
            text = os.path.join(f"/proc/self/fd/{folder_fd}", text)
        folder, name = os.path.split(text)
        is_the_entry = not follows_link and name not in ("", ".", "..")
        real = Path(os.path.realpath(folder), name) if is_the_entry else Path(os.path.realpath(text))
        if not any(real.is_relative_to(folder) for folder in self._folders):
            self._refuse(f"{verb} {_near(real)}", "folder", _near(real.parent))

    def _remember_addresses(self, resolve: Any, _instance: None, args: Any, kwargs: Any) -> Any:
        found = resolve(*args, **kwargs)
        for *_, address in found:
            self._names_of.setdefault(address[0], set()).add(_text((args or [kwargs["host"]])[0] or ""))
        return found

    def _refuse(self, deed: str, what: str, which: str) -> None:
        call = current_call()
        who, advice = call.name if call else "code outside any step", "Declare the tool's effect, or"
        stop = Stop(
            "refused",
            f"{who} tried to {deed}{_place()}, which a dry run refuses.",
            option=f"{advice} pass --allow-{what} {which}",
            key=f'{advice} add  allow: {{{what}s: ["{which}"]}}',
        )
        self._report(stop)
        raise stop


def _text(value: Any) -> str:
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)


def _near(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def is_users_own(frame: FrameType) -> bool:
    file, module = frame.f_code.co_filename, str(frame.f_globals.get("__name__"))
    return not (is_library_file(file) or file.startswith("<") or module.startswith("whichspan."))


def _place() -> str:
    """The innermost line of the user's own code."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if is_users_own(frame):
            return f" ({_near(Path(frame.f_code.co_filename))}:{line})"
    return ""


def _open_file(net: Net, path: Any, _mode: Any, flags: int) -> None:
    if flags & _WRITING:
        net.change("write", path)


def _open_database(net: Net, database: Any) -> None:
    path = _text(database)
    if path.startswith("file:"):
        uri = urlsplit(path)
        path = "" if parse_qs(uri.query).get("mode") in (["ro"], ["memory"]) else unquote(uri.path)
    if path not in ("", ":memory:"):
        net.change("open for writing the database", path)


def _make_folder(net: Net, path: Any, _mode: int, folder_fd: int) -> None:
    if not os.path.isdir(path):  # as with exist_ok=True
        net.change("create the folder", path, folder_fd)


def _rename(net: Net, source: Any, target: Any, source_fd: int, target_fd: int) -> None:
    net.change("move", source, source_fd, follows_link=False)
    net.change("write", target, target_fd, follows_link=False)


def _send_on(net: Net, client: Any, _data: Any) -> None:
    """For a connection that was opened before the dry run."""
    with contextlib.suppress(AttributeError, OSError):
        peer = client.sock.getpeername()
        net.connect((client.host, peer[1]) if hasattr(client, "host") else peer)


_WATCHED: dict[str, Callable[..., None]] = {
    **dict.fromkeys(
        ["socket.connect", "socket.sendto", "socket.sendmsg"], lambda net, _socket, to: net.connect(to)
    ),
    "socket.getaddrinfo": lambda net, host, port, *_: net.look_up(host, port),
    "socket.gethostbyname": lambda net, host: net.look_up(host),
    **dict.fromkeys(["http.client.send", "smtplib.send", "ftplib.sendcmd"], _send_on),
    **dict.fromkeys(["os.exec", "os.posix_spawn", "os.startfile"], lambda net, path, *_: net.start(path)),
    "subprocess.Popen": lambda net, program, command, *_: net.start(program or command),
    "os.spawn": lambda net, _mode, path, *_: net.start(path),
    "os.system": lambda net, _command: net.start("sh"),
    **dict.fromkeys(["os.fork", "os.forkpty"], lambda net: net.start("fork")),
    "open": _open_file,
    "sqlite3.connect": _open_database,
    "os.mkdir": _make_folder,
    "os.rename": _rename,
    **dict.fromkeys(
        ["os.remove", "os.rmdir", "shutil.rmtree"],
        lambda net, path, folder_fd=-1: net.change("delete", path, folder_fd, follows_link=False),
    ),
    **dict.fromkeys(
        ["os.link", "os.symlink"], lambda net, _to, path, *fds: net.change("create the link", path, fds[-1])
    ),
    **dict.fromkeys(
        ["os.chmod", "os.chown", "os.utime"], lambda net, path, *rest: net.change("change", path, rest[-1])
    ),
    "os.truncate": lambda net, path, _length: net.change("write", path),
}


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _WATCHED:
        net = get_value(_NET_KEY)
        if net is None and _raised and not threading.current_thread().name.startswith(_EXPORTER_THREADS):
            net = _raised[-1]
        if isinstance(net, Net):
            _WATCHED[event](net, *arguments)


@functools.cache
def _listen() -> None:
    """An audit hook cannot be removed. With no net raised, this one does nothing."""
    sys.addaudithook(_on_event)
