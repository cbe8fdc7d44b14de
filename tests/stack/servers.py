"""A server program on loopback, which a test can start, stop and kill."""

import os
import random
import signal
import socket
import subprocess
import time
import urllib.request

_handed_out = set()
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    """A port below the ephemeral range, so that no client takes it while its server is down."""
    while True:
        port = random.SystemRandom().randrange(20000, 32000)
        if port in _handed_out:
            continue
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            try:
                tcp.bind(("127.0.0.1", port))
                udp.bind(("127.0.0.1", port))
            except OSError:
                continue
        _handed_out.add(port)
        return port


def fetch(url, body=None, headers=None):
    with _direct.open(urllib.request.Request(url, body, headers or {}), timeout=120) as response:
        return response.read()


def eventually(ask, what, seconds=120):
    """Call `ask` until its answer is true, and return that answer."""
    deadline = time.monotonic() + seconds
    while not (answer := ask()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.2)
    return answer


class Server:
    """Runs for the length of a `with` block. Its ports and folder outlast a restart."""

    user = None

    def __init__(self, command, folder, ready_url, environment=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.command = [str(word) for word in command]
        self.folder = folder
        self.ready_url = ready_url
        self.environment = environment or {}
        self.process = None

    @property
    def log(self):
        return (self.folder / "server.log").read_text(errors="replace")

    def start(self):
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env={"PATH": os.environ["PATH"], **self.environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                user=self.user,
            )
        try:
            eventually(self._is_ready, f"{self.command[0]} to start", seconds=300)
        except BaseException:
            self.kill()
            raise

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(timeout=120)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()

    def _is_ready(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.command[0]} ended while starting:\n{self.log[-4000:]}")
        try:
            fetch(self.ready_url)
        except OSError:
            return False
        return True
