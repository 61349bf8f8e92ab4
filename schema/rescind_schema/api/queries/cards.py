"""Records and sessions as an operator's interface shows them."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta

from rescind_schema import limits
from rescind_schema.api.records import Heading, Record, Reply, SessionInfo
from rescind_schema.api.requests import Query
from rescind_schema.fields import Label
from rescind_schema.stored.vocabulary import Cause

__all__ = ["Card", "Describe", "Reading", "Taint"]


class Reading(Reply, frozen=True, kw_only=True):
    """A turn's message, read in the same way whatever its dialect.

    Attributes:
        role: `system`, `user`, `assistant` or `tool`. None if no dialect knows the message.
        said: Its words, without its thinking, calls and results.
        calls: The `tool` and `arguments` of each call that it makes.
        results: The `content` of each result that it holds, and whether that is an `error`.
    """

    role: str | None
    said: str = ""
    calls: list[dict[str, Any]] = []
    results: list[dict[str, Any]] = []


class Taint(Reply, frozen=True, kw_only=True):
    """A repair that still reaches a record or a session.

    Attributes:
        id: For `heal` and `undo`.
        roots: The first few of the records that it named.
        named: How many it named.
        correction: The record that took their place.
    """

    id: str
    cause: Cause
    time: datetime
    roots: list[str]
    named: int
    correction: str | None = None
    note: str | None = None
    by: str | None = None


class Card(Reply, frozen=True, kw_only=True):
    """How one record or one session stands now.

    Attributes:
        version: For a command's `unchanged`.
        session: Without a `record`, the card is this session's. With one, it was written there.
        waits: The lists of `get_pending` that it is in.
        expired: Its validity has ended, by the ledger's clock.
        early: Its validity has not yet begun.
        rivals: The records that hold or challenge its slot, and say otherwise.
        turns: Of a session, with `whole`: the ids of its turns.
        turns_before: The same as they stood before its latest rebuild.
    """

    id: str
    version: str
    record: Record | None = None
    session: SessionInfo | None = None
    reading: Reading | None = None
    waits: list[Heading] = []
    taints: list[Taint] = []
    expired: bool = False
    early: bool = False
    rivals: list[str] = []
    turns: list[str] = []
    turns_before: list[str] = []


class Describe(Query[list[Card]], frozen=True, kw_only=True):
    """How records and sessions stand, each with a version. What is not found is left out.

    Attributes:
        ids: A session may also be given by its name.
        whole: Give the content as its record holds it. Otherwise it is cut to a line or two.
    """

    ids: Annotated[list[Label], Meta(max_length=limits.PAGE_ITEMS)]
    whole: bool = False
