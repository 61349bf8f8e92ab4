"""Checking and decoding the body of a request."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec
from starlette.requests import Request

from rescind_schema.api.requests import explain
from rescind_schema.api.wire import Refusal
from rescind_schema.errors import Invalid

T = TypeVar("T")


def decode(body: bytes | bytearray, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.DecodeError as error:
        raise Invalid(explain(error)) from None
    except UnicodeError:
        raise Invalid("the body is not UTF-8") from None
    except RecursionError:
        raise Invalid("the body is nested too deep") from None


def check_media_type(request: Request, wanted: str) -> None:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != wanted:
        raise Refusal("unsupported-media-type", f"send 'Content-Type: {wanted}'")


def check_length(length: int, most: int) -> None:
    if length > most:
        raise Refusal("too-large", f"this request may take {most:,} bytes and no more")


@contextmanager
def in_time() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise Refusal("too-slow", "the body did not arrive in time; nothing was done") from None
