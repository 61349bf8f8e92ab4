"""A port of its own for metrics and probes, so that it need not be open to whoever may call."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from rescind_schema.errors import Invalid
from rescind_schema.hosts import split_address

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
#: A silent client is dropped after this long, which frees its thread.
_SILENCE_SECONDS = 10


def new_registry() -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry


@contextmanager
def exposing(
    address: str,
    registry: CollectorRegistry,
    probes: Mapping[str, Callable[[], bool]] | None = None,
) -> Iterator[int]:
    """Serve /metrics, and each probe at its path, on `[HOST:]PORT`. Gives the port."""

    class Handler(BaseHTTPRequestHandler):
        timeout = _SILENCE_SECONDS

        def do_GET(self) -> None:
            status, body = HTTPStatus.NOT_FOUND, b""
            if self.path == "/metrics":
                status, body = HTTPStatus.OK, generate_latest(registry)
            elif probe := (probes or {}).get(self.path):
                status = HTTPStatus.OK if probe() else HTTPStatus.SERVICE_UNAVAILABLE
            self.send_response(status)
            self.send_header("Content-Type", _METRICS_TYPE)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if address.count(":") > 1 else socket.AF_INET
        server_bind = TCPServer.server_bind  # The inherited one waits on DNS for its own name.

        def handle_error(self, request: object, client_address: object) -> None:
            """A scraper that hangs up is not worth a trace."""

    try:
        server = Server(split_address(address), Handler)
    except (OSError, ValueError, OverflowError) as error:
        raise Invalid(f"cannot serve metrics on {address!r}: {error}") from None
    with server:
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
