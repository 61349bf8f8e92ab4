"""Listening, and stopping without dropping a request."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from rescind_schema import limits
from rescind_schema.errors import Invalid, Unavailable
from rescind_schema.hosts import is_loopback, url_of
from rescind_services.gateway.app import create_app
from rescind_services.gateway.gateway import Gateway
from rescind_streams.ports import Site

#: Longer than the idle timeout of common load balancers, so that they are the ones to hang up.
_KEEP_ALIVE_SECONDS = 75
#: Connections beyond those that can be at work. Past them the server answers 503 by itself.
_IDLE_CONNECTIONS = 4096
#: A request that has begun gets its whole deadline.
_GRACE_SECONDS = int(limits.DEADLINE_SECONDS) + 5


class Server(uvicorn.Server):
    """Binds at once, so that `url` is known and a refusal comes before anything has started.

    On SIGTERM or SIGINT it fails readiness, serves on for `drain_seconds` while load balancers
    notice, stops accepting, and finishes what it has begun.
    """

    def __init__(
        self,
        gateway: Gateway,
        host: str = "127.0.0.1",
        port: int = 0,
        *,
        tls: tuple[Path, Path] | None = None,
        drain_seconds: float = 0.0,
        around: Callable[[ASGIApp], ASGIApp] = lambda app: app,
    ) -> None:
        capacity = gateway.capacity
        config = uvicorn.Config(
            around(create_app(gateway)),
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            limit_concurrency=capacity.requests + capacity.streams + _IDLE_CONNECTIONS,
            ssl_certfile=tls[0] if tls else None,
            ssl_keyfile=tls[1] if tls else None,
        )
        try:
            config.load()
        except OSError as error:
            raise Invalid(f"the TLS certificate and key cannot be used: {error}") from None
        super().__init__(config)
        self.gateway, self._drain_seconds = gateway, drain_seconds
        self._stop_at: float | None = None
        self._socket = _listen(gateway, host, port)
        address, port = self._socket.getsockname()[:2]
        self.url = url_of(address, port, "https" if tls else "http")

    def serve_until_stopped(self) -> None:
        with self._socket:
            self.run([self._socket])

    def stop(self) -> None:
        """Called again, it cuts the drain short, and after that the wait for requests."""
        self.gateway.draining = True
        self.force_exit = self.should_exit
        self._stop_at = time.monotonic() + (self._drain_seconds if self._stop_at is None else 0)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.stop()

    async def on_tick(self, counter: int) -> bool:
        self.should_exit = self._stop_at is not None and time.monotonic() >= self._stop_at
        return await super().on_tick(counter)


def _listen(gateway: Gateway, host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise Invalid(f"{host!r} is not an address to listen on: {error}") from None
    if not is_loopback(str(address[0])) and not gateway.needs_tokens():
        raise Invalid(
            f"without tokens, anyone who can reach {host} would be the operator; "
            "issue one with `rescind token create`, pass --auth, or listen on 127.0.0.1"
        )
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise Unavailable(f"cannot listen on {host} port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def running(site: Site, port: int = 0, **options: Any) -> Iterator[str]:
    """A gateway on loopback, in a thread of this process. Gives its URL."""
    with in_thread(Server(Gateway(site, **options), port=port)) as server:
        yield server.url


@contextmanager
def in_thread(server: Server) -> Iterator[Server]:
    thread = threading.Thread(target=server.serve_until_stopped, name="gateway", daemon=True)
    thread.start()
    try:
        yield server
    finally:
        server.stop()
        thread.join()
