"""Following the log."""

from typing import Literal

from rescind_schema import limits
from rescind_schema.fields import Count, Limit, Name
from rescind_schema.records import (
    Event,
    Page,
    Revocation,
)
from rescind_schema.requests import Query

Topic = Literal["events", "revocations"]


class ListEvents(Query[Page[Event]], frozen=True, kw_only=True):
    """The events of the entries after a sequence number. The cursor is the last entry read."""

    after: Count = 0
    limit: Limit = limits.PAGE_ITEMS


class ListRevocations(Query[Page[Revocation]], frozen=True, kw_only=True):
    """As `ListEvents`, for finished repairs alone."""

    after: Count = 0
    limit: Limit = limits.PAGE_ITEMS


class Bookmark(Query[tuple[int, int]], frozen=True, kw_only=True):
    """The last `(seq, index)` that a group of subscribers dealt with. It only moves forward."""

    topic: Topic
    group: Name
    move_to: tuple[Count, Count] | None = None
