"""Letting whoever asks a query count the records of its reply as they are built, and stop it."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

from rescind_schema.api.records import Record
from rescind_streams.rules.draft import Draft

T = TypeVar("T")

#: Called each time that the work begins. What it returns is told of each record, and may raise.
METER: ContextVar[Callable[[], Callable[[Record], None]] | None] = ContextVar("meter", default=None)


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
