"""A ledger behind a gateway. A request is sent again, under one key, until its outcome is known."""

import ipaddress
import random
import secrets
import ssl
import time
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar, cast

import httpx
import msgspec
from msgspec import json, structs

from rescind_schema import limits, wire
from rescind_schema.errors import Error, Invalid, Unavailable
from rescind_schema.requests import Command, Request, name_of, reply_of
from rescind_schema.wire import Problem

T = TypeVar("T")

_CONNECT_SECONDS = 5.0
#: A gateway gives up at the deadline by itself, and its answer says more than a timeout does.
_READ_SECONDS = limits.DEADLINE_SECONDS + 5
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 2.0
#: A gateway that has never answered is more likely a wrong URL than a restart.
_FIRST_CONTACT_SECONDS = 3.0
#: Statuses, a proxy's too, after which the same request may do better.
_TRANSIENT = frozenset({408, 429, 502, 503, 504})


class Remote:
    """Threads may share it. `rescind.aio` replaces the methods that wait, and no others."""

    def __init__(self, url: str, token: str | None, timeout: float | None = None) -> None:
        address = _parse(url)
        self.url, secure = str(address).rstrip("/"), address.scheme == "https"
        self._patience = limits.DEADLINE_SECONDS if timeout is None else timeout
        if not (isinstance(self._patience, int | float) and self._patience >= 0):
            raise Invalid("`timeout` is a number of seconds")
        self.arguments = url, token, timeout
        self._answered = self._closed = False
        self._client = self._connect(
            headers=_credentials(token),
            timeout=httpx.Timeout(_READ_SECONDS, connect=_CONNECT_SECONDS),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=64),
            # Loading the root certificates takes longer than everything else in `open`.
            verify=httpx.create_ssl_context()
            if secure
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # A proxy named in the environment has no business with this machine's own traffic.
            trust_env=not _is_local(address),
        )

    def call(self, space: str, request: Request[T]) -> T:
        key = None
        if isinstance(request, Command):
            key = request.key or secrets.token_hex(16)
            request = structs.replace(request, key=key)
        shape = type(request)
        try:
            path = f"/spaces/{space}/{name_of(shape)}"
            return cast(T, self.exchange("POST", path, request, reply_of(shape)))
        except Unavailable as error:
            error.key = key
            raise

    def spaces(self) -> list[str]:
        return cast(list[str], self.exchange("GET", "/spaces", None, list[str]))

    def wait(self, after: Mapping[str, int], *, others: bool, seconds: float) -> bool:
        if len(after) > wire.NAMED_SPACES:
            self.sleep(min(seconds, _LONGEST_PAUSE_SECONDS))
            return True
        wait = wire.Wait(after=dict(after), others=others, seconds=min(seconds, wire.WAIT_SECONDS))
        return bool(self.exchange("POST", "/wait", wait, list[str]))

    def exchange(self, method: str, path: str, body: Any, reply: Any) -> Any:
        request = self.prepare(method, path, _encode(body), {"Content-Type": "application/json"})
        started, pause, in_doubt = time.monotonic(), _FIRST_PAUSE_SECONDS, False
        while True:
            least = 0.0
            try:
                response = self.send(request)
            except httpx.RequestError as cause:
                error: Error = self.unreachable(cause)
                in_doubt |= not isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
            else:
                if response.is_success:
                    return self.decode(response, reply)
                error = self.error_in(response)
                if in_doubt and response.status_code == httpx.codes.UNAUTHORIZED:
                    raise Unavailable(f"an earlier try may have been applied, and now {error}")
                if response.status_code not in _TRANSIENT:
                    raise error
                in_doubt |= response.is_server_error
                least = _retry_after(response)
            patience = self._patience
            if not (self._answered or in_doubt):
                patience = min(patience, _FIRST_CONTACT_SECONDS)
            if (left := started + patience - time.monotonic()) <= 0:
                raise error
            self.sleep(min(least + random.uniform(0, pause), left))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def prepare(
        self, method: str, path: str, content: Any, headers: dict[str, str]
    ) -> httpx.Request:
        url = f"{self.url}{wire.PREFIX}{path}"
        request = self._client.build_request(method, url, content=content, headers=headers)
        return cast(httpx.Request, request)

    def send(self, request: httpx.Request, *, stream: bool = False) -> httpx.Response:
        if self._closed:
            raise Invalid("this ledger is closed; open it again")
        response = self._send(request, stream=stream)
        self._answered = True
        return response

    def decode(self, response: httpx.Response, reply: Any) -> Any:
        try:
            return _decoder(reply).decode(response.content)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Unavailable(f"{self.url} did not answer as a gateway does ({error})") from None

    def error_in(self, response: httpx.Response) -> Error:
        try:
            return cast(Problem, _decoder(Problem).decode(response.content)).as_error()
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            said = f"{self.url} answered {response.status_code} {response.reason_phrase}"
        if response.is_server_error or response.status_code in _TRANSIENT:
            return Unavailable(f"{said}; retry with the same key")
        return Invalid(f"{said}, and not as a gateway does; check the URL and any proxy")

    def unreachable(self, cause: httpx.RequestError) -> Unavailable:
        return Unavailable(
            f"no answer from the gateway at {self.url} ({str(cause) or type(cause).__name__}); "
            "check that it runs, then retry with the same key"
        )

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def close(self) -> None:
        self._closed = True
        self._disconnect()

    def _connect(self, **options: Any) -> Any:
        return httpx.Client(**options)

    def _send(self, request: httpx.Request, *, stream: bool) -> httpx.Response:
        return cast(httpx.Response, self._client.send(request, stream=stream))

    def _disconnect(self) -> None:
        self._client.close()


@cache
def _decoder(shape: Any) -> "json.Decoder[Any]":
    return json.Decoder(shape)


def _encode(body: Any) -> bytes | None:
    try:
        data = None if body is None else json.encode(body)
    except UnicodeError:
        raise Invalid("some text holds a lone surrogate, which is not Unicode") from None
    if data and len(data) > wire.BODY_BYTES:
        raise Invalid(
            f"a request may take {wire.BODY_BYTES:,} bytes and this takes {len(data):,}; split it"
        )
    return data


def _parse(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise Invalid(f"that is not a gateway's URL: {error}") from None
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 0xFFFF:
        raise Invalid("a gateway's URL looks like http://HOST:PORT or https://HOST")
    if parsed.userinfo or parsed.query or parsed.fragment:
        raise Invalid("a gateway's URL has no password, query or fragment; pass `token=` instead")
    return parsed


def _is_local(url: httpx.URL) -> bool:
    try:
        return ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        return url.host == "localhost"


def _credentials(token: str | None) -> dict[str, str]:
    if token is None or token == "":
        return {}
    if not (isinstance(token, str) and token.isascii() and token.strip().isprintable()):
        raise Invalid("that is not a token; `rescind token create` makes one")
    return {"Authorization": f"Bearer {token.strip()}".strip()}


def _retry_after(response: httpx.Response) -> float:
    seconds = response.headers.get("retry-after", "")
    return float(seconds) if seconds.isascii() and seconds.isdigit() else 0.0
