"""Turning an index into pages."""

from collections.abc import Callable, Iterable
from itertools import dropwhile
from typing import TypeVar

from rescind_schema import limits
from rescind_schema.api.records import Page
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

T = TypeVar("T")


def newest_first(tables: Tables, index: Index, cursor: int) -> Iterable[int]:
    return dropwhile(lambda number: 0 < cursor <= number, tables.members(index, reverse=True))


def page_of(numbers: Iterable[int], item: Callable[[int], T | None], limit: int) -> Page[T]:
    """The rows for which `item` gives something. It looks one ahead, so no last page is empty."""
    found: list[T] = []
    last = None
    for looked_at, number in enumerate(numbers):
        if looked_at == limits.PAGE_SCAN:
            return Page(found, last)
        if (shown := item(number)) is not None:
            if len(found) == limit:
                return Page(found, last)
            found.append(shown)
        last = number
    return Page(found)
