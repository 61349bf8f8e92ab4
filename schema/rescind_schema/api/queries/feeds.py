"""Following the log."""

from typing import Annotated, Literal

from msgspec import Meta

from rescind_schema import limits
from rescind_schema.api.changes import Change
from rescind_schema.api.records import Event, Page, Revocation
from rescind_schema.api.requests import Query
from rescind_schema.fields import Count, Limit, Name

Topic = Literal["events", "revocations", "changes"]

#: How long the messages of a space wait for a member of a group that has died.
CLAIM_SECONDS = 15.0


class ListEvents(Query[Page[Event]], frozen=True, kw_only=True):
    """The events of the entries after a sequence number. The cursor is the last entry read."""

    after: Count = 0
    limit: Limit = limits.PAGE_ITEMS


class ListRevocations(Query[Page[Revocation]], frozen=True, kw_only=True):
    """As `ListEvents`, for finished repairs alone."""

    after: Count = 0
    limit: Limit = limits.PAGE_ITEMS


class ListChanges(Query[Page[Change]], frozen=True, kw_only=True):
    """As `ListEvents`, for all that was served, withheld, erased or given back."""

    after: Count = 0
    limit: Limit = limits.PAGE_ITEMS


class Claim(Query[bool], frozen=True, kw_only=True):
    """Take a space's messages for one member of a group. False if another member has them.

    Attributes:
        topic: The topic that the group follows.
        group: The group's name.
        member: Chosen at random by each member.
        seconds: How long the claim lasts. Claim again to keep it, and with 0 to give it up.
    """

    topic: Topic
    group: Name
    member: Name
    seconds: Annotated[float, Meta(ge=0, le=CLAIM_SECONDS)] = CLAIM_SECONDS


class Bookmark(Query[tuple[int, int]], frozen=True, kw_only=True):
    """The last `(seq, index)` that a group of subscribers dealt with. It only moves forward."""

    topic: Topic
    group: Name
    move_to: tuple[Count, Count] | None = None


#: The request that lists each topic.
TOPICS: dict[str, type[ListEvents | ListRevocations | ListChanges]] = {
    "events": ListEvents,
    "revocations": ListRevocations,
    "changes": ListChanges,
}
