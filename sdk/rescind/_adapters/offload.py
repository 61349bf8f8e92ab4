"""One copy of an adapter's logic, for a framework's blocking and awaited entry points.

The logic is written as coroutines that make each blocking call through an `Offload`. On an event
loop that is `asyncio.to_thread`. A blocking entry point passes `inline` instead, with which a
coroutine never pauses, and runs it with `finish`.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from rescind._handles.acting import Tool

P = ParamSpec("P")


T = TypeVar("T")


class Offload(Protocol):
    """Makes a blocking call for a coroutine."""

    def __call__(
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Awaitable[T]: ...


async def inline(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a function in this thread."""
    return function(*args, **kwargs)


def awaitable(function: Callable[P, T]) -> Callable[P, Awaitable[T]]:
    """A framework's blocking function in the shape of its twin that is awaited."""
    return lambda *args, **kwargs: inline(function, *args, **kwargs)


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that never pauses. It needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as ended:
        return cast(T, ended.value)
    raise AssertionError("a blocking call paused")


def on_this_loop(tool: Callable[..., Coroutine[Any, Any, Any]]) -> Tool:
    """A coroutine function as a tool that an offloaded rebuild can call."""
    loop = asyncio.get_running_loop()
    return lambda **arguments: asyncio.run_coroutine_threadsafe(tool(**arguments), loop).result()
