"""The rows that some filters may match, found without reading the others.

Each index here gives too many rows and never too few, so the filters still have to be applied.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import datetime
from heapq import merge
from itertools import groupby
from typing import Protocol

from rescind_schema.stored.rows import Node
from rescind_schema.values import micros
from rescind_streams.state.indexes import BLOCK, IMPORTED, block_of, stems_of
from rescind_streams.state.store import Index, tool_key
from rescind_streams.state.tables import Tables


class Filters(Protocol):
    """What `records` lists by and `revoke` selects by, so that one previews the other."""

    @property
    def source(self) -> str | None: ...
    @property
    def tool(self) -> str | None: ...
    @property
    def written_by(self) -> str | None: ...
    @property
    def in_session(self) -> str | None: ...
    @property
    def since(self) -> datetime | None: ...
    @property
    def until(self) -> datetime | None: ...


def candidates(
    tables: Tables,
    filters: Filters,
    *,
    owner: str | None = None,
    subject_prefix: str | None = None,
    after: int = 0,
    before: int = 0,
    reverse: bool = False,
) -> Iterator[int]:
    """Their ids, between `after` and `before`, in log order or its reverse."""
    if filters.in_session:
        # A session is older than its records.
        session = tables.session_called(filters.in_session)
        after = max(after, session.id if session else tables.last_id)
    wanted = range(after + 1, min(before or 2**62, tables.last_id + 1))
    numbers: Iterable[int] | None
    if owner:
        numbers = tables.members(Index.OWNED, tables.owner_tag(owner), after, reverse=reverse)
    elif (numbers := under(tables, subject_prefix or "", after, reverse=reverse)) is None:
        places = range(BLOCK)[:: -1 if reverse else 1]
        numbers = (first + n for first in _blocks(tables, filters, wanted, reverse) for n in places)
    return filter(wanted.__contains__, numbers)


def under(
    tables: Tables, prefix: str, after: int = 0, *, reverse: bool = False
) -> Iterator[int] | None:
    """The records whose subject may begin so. None if the prefix is too short to be looked up."""
    if not (stems := stems_of(prefix)):
        return None
    return tables.members(Index.SUBJECTS, tables.stem_tag(stems[-1]), after, reverse=reverse)


def _blocks(tables: Tables, filters: Filters, wanted: range, reverse: bool) -> Iterator[int]:
    def marked(key: int) -> Iterator[int]:
        found = tables.members(Index.WRITERS, key, block_of(wanted.start) - 1, reverse=reverse)
        return (first for first in found if first < wanted.stop)

    def covering(ids: range) -> range:
        first, stop = max(ids.start, wanted.start), min(ids.stop, wanted.stop)
        return range(block_of(first), stop if first < stop else 0, BLOCK)[:: -1 if reverse else 1]

    dated = bool(filters.since or filters.until)
    spans = [covering(ids) for ids in (_periods(tables, filters) if dated else [wanted])]
    # An imported record is filtered by when it first happened, which its id says nothing of.
    imported = marked(IMPORTED) if dated else iter(())
    if name := filters.tool or filters.source or filters.written_by:
        others = set(imported)
        return (b for b in marked(tool_key(name)) if b in others or any(b in s for s in spans))
    return (first for first, _ in groupby(merge(imported, *spans, reverse=reverse)))


def _periods(tables: Tables, filters: Filters) -> list[range]:
    """The ids that may have been given out in a period. Time ascends since the last setback."""
    ordered = range(tables.last_setback + 1, tables.last_id + 1)

    def time_at(number: int) -> int:
        later = (row for row in tables.scan(number - 1) if isinstance(row, Node))
        return next((node.created for node in later), 2**63)

    start, stop = (
        bisect_left(ordered, micros(moment), key=time_at) if moment else None
        for moment in (filters.since, filters.until)
    )
    return [range(1, ordered.start), ordered[start:stop]]
