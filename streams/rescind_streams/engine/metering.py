"""Limits that whoever asks a query can put on it: on its reply, and on its turn at the space."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from rescind_schema.api.records import Record
from rescind_schema.stored.rows import Row
from rescind_streams.rules.draft import Draft
from rescind_streams.state.store import Key, Store

T = TypeVar("T")

#: Called each time that the work begins. What it returns is told of each record, and may raise.
METER: ContextVar[Callable[[], Callable[[Record], None]] | None] = ContextVar("meter", default=None)
#: How long a read may keep the other callers of its space waiting.
TURN_SECONDS: ContextVar[float | None] = ContextVar("turn_seconds", default=None)


class TurnOver(Exception):
    """A read ran past `TURN_SECONDS`, and was dropped."""


class _TimedStore:
    def __init__(self, store: Store, seconds: float) -> None:
        self._store, self._deadline = store, time.monotonic() + seconds

    def row(self, key: Key) -> Row | None:
        if time.monotonic() > self._deadline:
            raise TurnOver
        return self._store.row(key)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)


def timed(draft: Draft) -> Draft:
    """Every long read goes through many rows, so that is where the time is checked."""
    if (seconds := TURN_SECONDS.get()) is not None:
        draft.store = cast(Store, _TimedStore(draft.store, seconds))
    return draft


def metered(work: Callable[[Draft], T]) -> Callable[[Draft], T]:
    """The work takes its caller's meter along, since another thread may run it."""
    if (start := METER.get()) is None:
        return work

    def counted(draft: Draft) -> T:
        draft.on_shown = start()
        try:
            return work(draft)
        finally:
            draft.on_shown = None

    return counted
