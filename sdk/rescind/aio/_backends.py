"""Back ends that wait on the event loop. Their methods are called within `bridge.drive`."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar, cast

import httpcore
import httpx

from rescind._client.channel import Backend
from rescind._client.connections import Connections
from rescind._client.remote import Remote
from rescind.aio._bridge import drive, wait_for
from rescind_schema.api.changes import Deletion
from rescind_schema.api.requests import Request
from rescind_schema.errors import Invalid
from rescind_schema.forks import PerProcess

T = TypeVar("T")

#: Writers that wait together share one sync to disk, so more threads than cores still help.
_THREADS = 32
#: As often as the blocking SDK looks at a folder.
_POLL_SECONDS = 0.05


def awaiting(backend: Backend) -> Backend:
    if isinstance(backend, Remote):
        with closing(backend):
            return _AsyncRemote(*backend.arguments)
    return _Threaded(backend)


class _OnALoop:
    def for_another_thread(self, work: Callable[[], None]) -> Callable[[], None]:
        loop = asyncio.get_running_loop()
        return lambda: asyncio.run_coroutine_threadsafe(drive(work), loop).result()


class _AsyncRemote(_OnALoop, Remote):
    def sleep(self, seconds: float) -> None:
        wait_for(asyncio.sleep(seconds))

    def _connect(self, url: httpx.URL, headers: Mapping[str, str]) -> Connections:
        return _AsyncConnections(url, headers)


class _AsyncConnections(Connections):
    def _dial(self, **options: Any) -> Any:
        return httpcore.AsyncConnectionPool(**options)

    def _exchange(self, line: Any, **request: Any) -> httpcore.Response:
        return cast(httpcore.Response, wait_for(line.request(**request)))

    def _hang_up(self, line: Any) -> None:
        wait_for(line.aclose())


class _Threaded(_OnALoop):
    """It has threads of its own, so that slow tools cannot hold up the ledger."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._threads = PerProcess(lambda: ThreadPoolExecutor(_THREADS, "rescind"))
        self._closed = False

    def call(self, space: str, request: Request[T]) -> T:
        return self._run(lambda: self._backend.call(space, request))

    def spaces(self) -> list[str]:
        return self._run(self._backend.spaces)

    def deleted_spaces(self) -> list[str]:
        return self._run(self._backend.deleted_spaces)

    def delete_space(self, space: str) -> Deletion:
        return self._run(lambda: self._backend.delete_space(space))

    def wait(self, after: Mapping[str, int], *, others: bool, seconds: float) -> bool:
        return wait_for(asyncio.sleep(min(seconds, _POLL_SECONDS), True))

    def sleep(self, seconds: float) -> None:
        wait_for(asyncio.sleep(seconds))

    def close(self) -> None:
        if not self._closed:
            self._run(self._backend.close)
            self._closed = True
            self._threads.get().shutdown(wait=False)

    def _run(self, work: Callable[[], T]) -> T:
        if self._closed:
            raise Invalid("this ledger is closed; open it again")
        return wait_for(asyncio.get_running_loop().run_in_executor(self._threads.get(), work))
