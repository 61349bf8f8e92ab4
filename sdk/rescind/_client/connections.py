"""HTTP connections to one gateway, kept open between calls.

This uses httpcore, which httpx is built on, because a shared `httpx.Client` was measured to be
worse. It takes 1.6 times the CPU for a call from one thread, and over 3 times from 64. And at 10 of
the 317 points in a call where Ctrl-C can land, it leaves the client unable to make the next one.
"""

import math
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, cast
from urllib.request import getproxies, proxy_bypass

import httpcore
import httpx

from rescind_schema import limits
from rescind_schema.errors import Invalid
from rescind_schema.forks import PerProcess
from rescind_schema.hosts import is_loopback

#: The request was certainly not sent.
NOT_CONNECTED = (httpcore.ConnectError, httpcore.ConnectTimeout)
NO_ANSWER = (
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.ProxyError,
    httpcore.TimeoutException,
)

_CONNECT_SECONDS = 5.0
#: A gateway gives up at the deadline by itself, and its answer says more than a timeout does.
_ANSWER_SECONDS = limits.DEADLINE_SECONDS + 5
#: Under the time after which load balancers and NATs drop a silent connection without a word.
_IDLE_SECONDS = 30.0
_MOST_IDLE = 256


class Connections:
    """Threads may share it. `rescind.aio` replaces the methods that wait, and no others."""

    def __init__(self, url: httpx.URL, headers: Mapping[str, str]) -> None:
        self._headers = {"Host": url.netloc.decode(), **headers}
        self._origin = {"scheme": url.raw_scheme, "host": url.raw_host, "port": url.port}
        self._base = url.raw_path.rstrip(b"/")
        self.timeouts: dict[str, float | None] = {
            "connect": _CONNECT_SECONDS,
            "write": _ANSWER_SECONDS,
            "read": _ANSWER_SECONDS,
        }
        self._options = {
            # Loading the root certificates takes longer than everything else in `open`.
            "ssl_context": httpx.create_ssl_context()
            if url.scheme == "https"
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            "proxy": _proxy_for(url),
            "keepalive_expiry": _IDLE_SECONDS,
        }
        #: Pools of one connection each, the one last used at the end.
        self._idle: PerProcess[list[Any]] = PerProcess(list)
        self._closed = False

    def send(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        seconds: float = math.inf,
    ) -> httpcore.Response:
        """The answer, read to its end. No step of the exchange waits longer than `seconds`."""
        timeouts = {step: min(most or seconds, seconds) for step, most in self.timeouts.items()}
        with self._lent() as line:
            return self._exchange(line, **self._request(method, path, headers, body, timeouts))

    @contextmanager
    def stream(
        self, method: str, path: str, headers: Mapping[str, str], body: Iterator[bytes] | None
    ) -> Iterator[httpcore.Response]:
        """The answer, unread. It may take any time to come."""
        request = self._request(method, path, headers, body, self.timeouts | {"read": None})
        with self._lent() as line, line.stream(**request) as response:
            yield response

    def close(self) -> None:
        self._closed = True
        idle = self._idle.get()
        with suppress(IndexError):
            while True:
                self._hang_up(idle.pop())

    def _request(
        self, method: str, path: str, headers: Mapping[str, str], body: Any, timeouts: Any
    ) -> dict[str, Any]:
        return {
            "method": method,
            "url": httpcore.URL(**cast(Any, self._origin), target=self._base + path.encode()),
            "headers": [*self._headers.items(), *headers.items()],
            "content": body,
            "extensions": {"timeout": timeouts},
        }

    @contextmanager
    def _lent(self) -> Iterator[Any]:
        if self._closed:
            raise Invalid("this ledger is closed; open it again")
        idle = self._idle.get()
        try:
            line = idle.pop()
        except IndexError:
            line = self._dial(**self._options)
        try:
            yield line
        except BaseException:
            # After Ctrl-C it may hold one of httpcore's locks, or half of an answer.
            self._abandon(line)
            raise
        if self._closed or len(idle) >= _MOST_IDLE:
            self._hang_up(line)
        else:
            idle.append(line)

    def _abandon(self, line: Any) -> None:
        for connection in line.connections:
            self._hang_up(connection)

    def _dial(self, **options: Any) -> Any:
        pool = httpcore.ConnectionPool(**options)
        # Only one thread has the pool at a time, and Ctrl-C could leave this lock held for ever.
        pool._optional_thread_lock = cast(Any, nullcontext())
        return pool

    def _exchange(self, line: Any, **request: Any) -> httpcore.Response:
        return cast(httpcore.Response, line.request(**request))

    def _hang_up(self, line: Any) -> None:
        line.close()


def succeeded(response: httpcore.Response) -> bool:
    return 200 <= response.status < 300


def header(response: httpcore.Response, name: str) -> str:
    wanted = name.lower().encode()
    return next((v.decode("latin-1") for n, v in response.headers if n.lower() == wanted), "")


def _proxy_for(url: httpx.URL) -> httpcore.Proxy | None:
    """The one that the environment names. Loopback is never proxied."""
    if is_loopback(url.host):
        return None
    proxies = getproxies()
    named = proxies.get(url.scheme) or proxies.get("all")
    if not named or proxy_bypass(url.netloc.decode()):
        return None
    try:
        proxy = httpx.Proxy(named if "://" in named else f"http://{named}")
    except (ValueError, httpx.InvalidURL):
        raise Invalid(f"{url.scheme.upper()}_PROXY or ALL_PROXY is not a proxy's URL") from None
    return httpcore.Proxy(str(proxy.url), auth=proxy.raw_auth)
