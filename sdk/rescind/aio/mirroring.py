"""Making an awaitable method of a blocking one, with the same arguments, types and docstring."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

from rescind.aio.bridge import blocking, drive

P = ParamSpec("P")
T = TypeVar("T")
H = TypeVar("H")
B_co = TypeVar("B_co", covariant=True)


class Mirror(Generic[B_co]):
    """The awaitable face of one of the blocking SDK's handles."""

    def __init__(self, handle: B_co) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return repr(self._handle)


class Same(Generic[T]):
    """An attribute that takes no waiting, and so is the handle's own."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, mirror: Mirror[Any] | None, owner: type) -> T:
        return cast(T, self if mirror is None else getattr(mirror._handle, self._name))


async def call(method: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Whatever the SDK is given to call, a tool or a model, may be a coroutine function."""

    def bridged(value: Any) -> Any:
        return blocking(value) if callable(value) else value

    if isinstance(tools := kwargs.get("tools"), Mapping):
        kwargs["tools"] = {name: bridged(tool) for name, tool in tools.items()}
    named = {name: bridged(value) for name, value in kwargs.items()}
    return await drive(partial(method, *map(bridged, args), **named))


def awaited(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    return awaited_as(method, lambda result: result)


def awaited_as(
    method: Callable[Concatenate[Any, P], T], face: Callable[[T], H]
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, H]]:
    @wraps(method)
    async def mirrored(self: Mirror[Any], /, *args: P.args, **kwargs: P.kwargs) -> H:
        return face(await call(getattr(self._handle, method.__name__), *args, **kwargs))

    return mirrored


def iterated(
    method: Callable[Concatenate[Any, P], Iterator[T]],
) -> Callable[Concatenate[Any, P], AsyncIterator[T]]:
    @wraps(method)
    async def mirrored(self: Mirror[Any], /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        items = await call(getattr(self._handle, method.__name__), *args, **kwargs)
        while (item := await drive(partial(next, items, None))) is not None:
            yield item

    return mirrored
