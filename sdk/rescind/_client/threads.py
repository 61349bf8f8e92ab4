"""Carrying a context variable into new threads and thread pools.

Python copies the context into a new task and not into a new thread. A sub-agent that a tool starts
in a thread would then take its task for a user's word. So the standard library's ways to hand
over work are wrapped, as tracing libraries do, once a tool has run or a stamp has been received.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context, ContextVar
from functools import cache, partial, wraps
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")
_OF_A_POOL = (
    "apply_async",
    "imap",
    "imap_unordered",
    "map",
    "map_async",
    "starmap",
    "starmap_async",
)


@cache
def carry(variable: ContextVar[Any]) -> None:
    """From now on, work that is handed to another thread sees the value that its giver saw."""
    from multiprocessing.pool import ThreadPool  # Here, so that `import rescind` does not load it.

    start = Thread.start
    submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit
    unset = Context().run(variable.get)

    def under(value: Any, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        token = variable.set(value)
        try:
            return work(*args, **kwargs)
        finally:
            variable.reset(token)

    @wraps(start)
    def starting(thread: Thread) -> None:
        if (value := variable.get()) is not unset:
            vars(thread)["run"] = partial(under, value, thread.run)
        start(thread)

    @wraps(submit)
    def submitting(
        pool: ThreadPoolExecutor, work: Any, /, *args: Any, **kwargs: Any
    ) -> Future[Any]:
        task = work if (value := variable.get()) is unset else partial(under, value, work)
        # The pool may start a thread now, and that one will serve other callers too.
        return under(unset, submit, pool, task, *args, **kwargs)

    def carrying(method: Callable[..., T]) -> Callable[..., T]:
        @wraps(method)
        def handing(pool: ThreadPool, func: Any, *args: Any, **kwargs: Any) -> T:
            return method(pool, partial(under, variable.get(), func), *args, **kwargs)

        return handing

    for name in _OF_A_POOL:
        setattr(ThreadPool, name, carrying(getattr(ThreadPool, name)))
    Thread.start = starting  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submitting  # type: ignore[method-assign, assignment]
