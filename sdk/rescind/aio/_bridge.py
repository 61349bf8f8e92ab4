"""Running the blocking SDK's own code on an event loop, so that there is one copy of its logic.

`drive` runs a function in a greenlet. Where that would block, it calls `wait_for`, which hands
the awaitable to the task that called `drive`. So the task does all the awaiting: its context
variables reach tools, and cancelling it raises inside the SDK at the point of the wait.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from greenlet import getcurrent, greenlet

T = TypeVar("T")


async def drive(function: Callable[[], T]) -> T:
    child = greenlet(function)
    child.gr_context = getcurrent().gr_context
    step = child.switch()
    while not child.dead:
        try:
            value = await step
        except BaseException as error:  # noqa: BLE001 - raised again where the function waits
            step = child.throw(error)
        else:
            step = child.switch(value)
    return cast(T, step)


def wait_for(awaitable: Awaitable[T]) -> T:
    parent = getcurrent().parent
    assert parent is not None, "called outside `drive`"
    return cast(T, parent.switch(awaitable))


def blocking(function: Callable[..., Any]) -> Callable[..., Any]:
    """A user's tool or model, as the SDK can call it. One that blocks is given a thread."""

    async def called(*args: Any, **kwargs: Any) -> Any:
        if inspect.iscoroutinefunction(function):
            return await function(*args, **kwargs)
        result = await asyncio.to_thread(function, *args, **kwargs)
        return await result if inspect.isawaitable(result) else result

    def call(*args: Any, **kwargs: Any) -> Any:
        return wait_for(called(*args, **kwargs))

    # The SDK checks a tool's signature before it asks the gate.
    vars(call)["__wrapped__"] = function
    return call
