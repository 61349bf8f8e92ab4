"""Opening a ledger, and following it."""

from collections.abc import AsyncIterator, Callable, Generator, Iterable
from functools import partial, wraps
from types import TracebackType
from typing import Any, Literal, ParamSpec, Self, overload

from rescind._handles import ledger, subscription
from rescind._handles.subscription import M
from rescind.aio._backends import awaiting
from rescind.aio._bridge import drive
from rescind.aio._handles import Space
from rescind.aio._mirror import Mirror, awaited, deferred
from rescind_schema.api.changes import Change
from rescind_schema.api.records import Event, Revocation

P = ParamSpec("P")


class Subscription(Mirror[subscription.Subscription[M]], AsyncIterator[M]):
    """A `rescind.Subscription` for `async for` and `async with`."""

    close = awaited(subscription.Subscription.close)

    async def poll(self, timeout: float | None = 0.0) -> M | None:
        """As `rescind.Subscription.poll`."""
        return await drive(partial(self._handle.poll, timeout))

    async def __anext__(self) -> M:
        if (message := await drive(lambda: next(self._handle, None))) is None:
            raise StopAsyncIteration
        return message

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        await drive(partial(self._handle.__exit__, kind, error, traceback))


class Ledger(Mirror[ledger.Ledger]):
    """A `rescind.Ledger` for `await` and `async with`. It belongs to one event loop."""

    space = deferred(ledger.Ledger.space, lambda find: Space(find()))
    spaces = awaited(ledger.Ledger.spaces)
    delete_space = awaited(ledger.Ledger.delete_space)
    close = awaited(ledger.Ledger.close)

    @overload
    def subscribe(
        self,
        topic: Literal["revocations"],
        *,
        group: str | None = None,
        spaces: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> Subscription[Revocation]: ...

    @overload
    def subscribe(
        self,
        topic: Literal["events"],
        *,
        group: str | None = None,
        spaces: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> Subscription[Event]: ...

    @overload
    def subscribe(
        self,
        topic: Literal["changes"],
        *,
        group: str | None = None,
        spaces: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> Subscription[Change]: ...

    def subscribe(
        self,
        topic: Any,
        *,
        group: str | None = None,
        spaces: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> Subscription[Any]:
        """As `rescind.Ledger.subscribe`, for `async for`."""
        begun = self._handle.subscribe(topic, group=group, spaces=spaces, timeout=timeout)
        return Subscription(begun)

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _for_tasks(open_blocking: Callable[P, ledger.Ledger]) -> Callable[P, Ledger]:
    @wraps(open_blocking)
    def open(*args: P.args, **kwargs: P.kwargs) -> Ledger:
        return Ledger(ledger.Ledger(awaiting(open_blocking(*args, **kwargs)._backend)))

    return open


open = _for_tasks(ledger.open)
