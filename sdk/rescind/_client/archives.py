"""Moving a space's archive to or from a gateway. Neither is tried again by itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, cast

from httpcore import Response

from rescind._client.connections import NO_ANSWER, succeeded
from rescind._client.remote import Remote
from rescind_schema import limits
from rescind_schema.api import wire
from rescind_schema.errors import Unavailable


def download(remote: Remote, space: str, key: bytes) -> Iterator[bytes]:
    with _transfer(remote, "GET", space, key, None) as response:
        yield from response.iter_stream()


def upload(remote: Remote, space: str, key: bytes, file: IO[bytes]) -> wire.Moved:
    file.seek(0)
    chunks = iter(partial(file.read, limits.MIB), b"")
    with _transfer(remote, "PUT", space, key, chunks) as response:
        response.read()
        return cast(wire.Moved, remote.decode(response, wire.Moved))


@contextmanager
def _transfer(
    remote: Remote, method: str, space: str, key: bytes, chunks: Iterator[bytes] | None
) -> Iterator[Response]:
    headers = {wire.ARCHIVE_KEY_HEADER: key.hex(), "Content-Type": wire.ARCHIVE}
    path = f"{wire.PREFIX}/spaces/{space}/archive"
    try:
        # The gateway reads a whole log before it answers, and that takes as long as it takes.
        with remote.connections.stream(method, path, headers, chunks) as response:
            if not succeeded(response):
                response.read()
                raise remote.error_in(response)
            yield response
    except NO_ANSWER as cause:
        raise Unavailable(
            f"the transfer with {remote.url} broke off ({cause}); it is safe to run it again"
        ) from None
