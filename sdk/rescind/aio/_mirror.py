"""Making an awaitable method of a blocking one, with the same arguments, types and docstring.

An editor takes the arguments and the docstring from the blocking method, through the `ParamSpec`
of `awaited` and its like. So use those wherever the types allow it.
"""

import inspect
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast, get_args, get_origin

from rescind._handles.judging import Entails
from rescind.aio._bridge import blocking, drive

P = ParamSpec("P")
T = TypeVar("T")
H = TypeVar("H")
B_co = TypeVar("B_co", covariant=True)


class Mirror(Generic[B_co]):
    """The awaitable form of one of the blocking SDK's handles."""

    def __init_subclass__(cls) -> None:
        """Add the blocking class's docstrings to those of the class and of its own members."""
        super().__init_subclass__()
        (named,) = get_args(vars(cls)["__orig_bases__"][0])
        if not inspect.isclass(original := get_origin(named) or named):
            return
        _add_help(cls, original)
        for name, member in vars(cls).items():
            mirrored = hasattr(member, "__wrapped__")
            if not (mirrored or name.startswith("_")) and hasattr(original, name):
                _add_help(member, getattr(original, name))

    def __init__(self, handle: B_co) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return repr(self._handle)


def _add_help(mirror: object, original: object) -> None:
    texts = (inspect.cleandoc(each.__doc__) for each in (mirror, original) if each.__doc__)
    mirror.__doc__ = "\n\n".join(texts)


class Same(Generic[T]):
    """An attribute that is read without `await`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, mirror: Mirror[Any] | None, owner: type) -> T:
        return cast(T, self if mirror is None else getattr(mirror._handle, self._name))


async def call(method: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Whatever the SDK is given to call, a tool or a model, may be a coroutine function."""
    for field in ("tools", "agents"):
        if isinstance(functions := kwargs.get(field), Mapping):
            kwargs[field] = {name: _bridged(each) for name, each in functions.items()}
    named = {name: _bridged(value) for name, value in kwargs.items()}
    return await drive(partial(method, *map(_bridged, args), **named))


def _bridged(value: Any) -> Any:
    if isinstance(value, Entails):
        return SimpleNamespace(entails=blocking(value.entails))
    if not callable(value):
        return value
    function = blocking(value)
    if structured := getattr(value, "structured", None):
        vars(function)["structured"] = blocking(structured)
    return function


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


def deferred(
    method: Callable[Concatenate[Any, P], T], face: Callable[[Callable[[], T]], H]
) -> Callable[Concatenate[Any, P], H]:
    """A plain method, in which `face` is handed the blocking call to make when it chooses."""

    @wraps(method)
    def mirrored(self: Mirror[Any], /, *args: P.args, **kwargs: P.kwargs) -> H:
        return face(partial(getattr(self._handle, method.__name__), *args, **kwargs))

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
