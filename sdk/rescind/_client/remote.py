"""A ledger behind a gateway. A request is sent again, under one key, until its outcome is known."""

import math
import random
import secrets
import time
from collections.abc import Mapping
from functools import cache
from http import HTTPStatus
from http.client import responses
from typing import Any, TypeVar, cast

import httpx
import msgspec
from httpcore import Response
from msgspec import json, structs

from rescind._client import tracing
from rescind._client.connections import NO_ANSWER, NOT_CONNECTED, Connections, header, succeeded
from rescind_schema import limits
from rescind_schema.api import wire
from rescind_schema.api.changes import Deletion
from rescind_schema.api.requests import Command, Request, name_of, reply_of
from rescind_schema.api.wire import Problem
from rescind_schema.backoff import pauses
from rescind_schema.errors import Error, Invalid, Unavailable

T = TypeVar("T")

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 2.0
#: A gateway that has never answered is more likely a wrong URL than a restart.
_FIRST_CONTACT_SECONDS = 3.0
#: However short `timeout` is, a try gets this long. With 0, it gets as long as the gateway takes.
_SHORTEST_TRY_SECONDS = 1.0
#: Statuses, including a proxy's, after which a retry may succeed.
_TRANSIENT = frozenset({408, 429, 502, 503, 504})
_JSON = {"Content-Type": "application/json"}


class Remote:
    """Threads may share it. `rescind.aio` replaces the methods that wait, and no others."""

    def __init__(self, url: str, token: str | None, timeout: float | None = None) -> None:
        address = _parse(url)
        self.url = str(address).rstrip("/")
        self._patience = limits.DEADLINE_SECONDS if timeout is None else timeout
        if not (isinstance(self._patience, int | float) and self._patience >= 0):
            raise Invalid("`timeout` is a number of seconds")
        self.arguments = url, token, timeout
        self._answered = False
        self.connections = self._connect(address, _credentials(token))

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

    def deleted_spaces(self) -> list[str]:
        return cast(list[str], self.exchange("GET", "/deleted-spaces", None, list[str]))

    def delete_space(self, space: str) -> Deletion:
        return cast(Deletion, self.exchange("DELETE", f"/spaces/{space}", None, Deletion))

    def wait(self, after: Mapping[str, int], *, others: bool, seconds: float) -> bool:
        if len(after) > wire.NAMED_SPACES:
            self.sleep(min(seconds, _LONGEST_PAUSE_SECONDS))
            return True
        wait = wire.Wait(after=dict(after), others=others, seconds=min(seconds, wire.WAIT_SECONDS))
        return bool(self.exchange("POST", "/wait", wait, list[str]))

    def exchange(self, method: str, path: str, body: Any, reply: Any) -> Any:
        data, headers = _encode(body), _JSON | tracing.headers()
        started, in_doubt = time.monotonic(), False
        backoff = pauses(_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        while True:
            least, seconds = 0.0, math.inf
            if self.arguments[2]:
                seconds = max(started + self._patience - time.monotonic(), _SHORTEST_TRY_SECONDS)
                seconds += body.seconds if isinstance(body, wire.Wait) else 0
            try:
                response = self.connections.send(method, wire.PREFIX + path, headers, data, seconds)
            except NO_ANSWER as cause:
                error: Error = self.unreachable(cause)
                in_doubt |= not isinstance(cause, NOT_CONNECTED)
            else:
                self._answered = True
                if succeeded(response):
                    return self.decode(response, reply)
                error = self.error_in(response)
                if in_doubt and response.status == HTTPStatus.UNAUTHORIZED:
                    raise Unavailable(f"an earlier try may have been applied, and now {error}")
                if response.status not in _TRANSIENT:
                    raise error
                in_doubt |= response.status >= 500
                least = _retry_after(response)
            patience = self._patience
            if not (self._answered or in_doubt):
                patience = min(patience, _FIRST_CONTACT_SECONDS)
            if (left := started + patience - time.monotonic()) <= 0:
                raise error
            self.sleep(min(least + random.uniform(0, next(backoff)), left))

    def decode(self, response: Response, reply: Any) -> Any:
        try:
            return _decoder(reply).decode(response.content)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Unavailable(f"{self.url} did not answer as a gateway does ({error})") from None

    def error_in(self, response: Response) -> Error:
        try:
            return cast(Problem, _decoder(Problem).decode(response.content)).as_error()
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            said = f"{self.url} answered {response.status} {responses.get(response.status, '')}"
        if response.status >= 500 or response.status in _TRANSIENT:
            return Unavailable(f"{said}; retry with the same key")
        return Invalid(f"{said}, and not as a gateway does; check the URL and any proxy")

    def unreachable(self, cause: Exception) -> Unavailable:
        return Unavailable(
            f"no answer from the gateway at {self.url} ({str(cause) or type(cause).__name__}); "
            "check that it runs, then retry with the same key"
        )

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def close(self) -> None:
        self.connections.close()

    def _connect(self, url: httpx.URL, headers: Mapping[str, str]) -> Connections:
        return Connections(url, headers)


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


def _credentials(token: str | None) -> dict[str, str]:
    if token is None or token == "":
        return {}
    if not (isinstance(token, str) and token.isascii() and token.strip().isprintable()):
        raise Invalid("that is not a token; `rescind token create` makes one")
    return {"Authorization": f"Bearer {token.strip()}".strip()}


def _retry_after(response: Response) -> float:
    seconds = header(response, "Retry-After")
    return float(seconds) if seconds.isascii() and seconds.isdigit() else 0.0
