"""A child process that listens on a loopback port, and can be stopped and started again."""

import errno
import secrets
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from rescind_schema.errors import Unavailable

HOST = "127.0.0.1"
#: A JVM on a busy two-core machine.
_START_SECONDS = 240.0
_STOP_SECONDS = 30.0
#: Below those that systems give to outgoing connections, one of which could take a server's port
#: while it starts or is away.
_PORTS = range(10_000, 32_768)

_given_out: set[int] = set()


def free_port() -> int:
    while True:
        port = secrets.choice(_PORTS)
        if port not in _given_out and _can_bind(port):
            _given_out.add(port)
            return port


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((HOST, port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:  # No other port would do better.
                raise
            return False
    return True


def listening(port: int, host: str = HOST) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


class Process:
    def __init__(
        self,
        name: str,
        command: Sequence[str],
        folder: Path,
        port: int,
        env: Mapping[str, str] | None = None,
        host: str = HOST,
    ) -> None:
        self.name, self.folder, self.host, self.port = name, folder, host, port
        self.log = folder / f"{name}.log"
        self._command, self._env = command, env
        #: The group id to start it under, by which a firewall can tell its sockets.
        self.group: int | None = None
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        """None unless it is running."""
        return self._child.pid if self._child and self._child.poll() is None else None

    def start(self, *, wait: bool = True) -> None:
        if self.pid is None:
            with self.log.open("ab") as log:
                # In a session of its own, so that Ctrl-C lets us stop things in the right order.
                self._child = subprocess.Popen(
                    self._command,
                    cwd=self.folder,
                    env=self._env,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    group=self.group,
                    start_new_session=True,
                )
        if wait:
            self.wait()

    def wait(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self.pid and time.monotonic() < deadline:
            if listening(self.port, self.host):
                return
            time.sleep(0.1)
        self.kill()
        raise Unavailable(f"{self.name} did not start. {self.last_words()}")

    def last_words(self) -> str:
        return f"The end of {self.log}:\n{self.log.read_text(errors='replace')[-2000:]}"

    def stop(self) -> int | None:
        """Ask it to end, and kill it if it does not. Returns its exit code."""
        if self._child is None:
            return None
        self._signal(signal.SIGTERM)
        self.resume()
        try:
            self._child.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.kill()
        return self._child.returncode

    def kill(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()

    def pause(self) -> None:
        self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        if self._child:
            self._child.send_signal(number)
