"""Records, sessions and repairs as an operator's interface shows them."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta

from rescind_schema import limits
from rescind_schema.api.records import Heading, Page, Record, Repair, Reply, SessionInfo
from rescind_schema.api.requests import Query
from rescind_schema.fields import Count, Label, Limit, Ref
from rescind_schema.stored.vocabulary import Cause

__all__ = [
    "Card",
    "Describe",
    "DescribeRepair",
    "ListRepairs",
    "Quote",
    "Reading",
    "RepairCard",
    "Taint",
]


class Reading(Reply, frozen=True, kw_only=True):
    """A turn's message, read in the same way whatever its dialect.

    Attributes:
        role: `system`, `user`, `assistant` or `tool`. None if no dialect knows the message.
        said: Its words, without its thinking, calls and results.
        unsaid: Its thinking, and what the provider looked up.
        holds: `thinking`, `image`, `audio`, `video` or `file`, for each such part.
        calls: The `tool` and `arguments` of each call that it makes.
        results: The `content` of each result that it holds, and whether that is an `error`.
    """

    role: str | None
    said: str = ""
    unsaid: str = ""
    holds: list[str] = []
    calls: list[dict[str, Any]] = []
    results: list[dict[str, Any]] = []


class Quote(Reply, frozen=True, kw_only=True):
    """A value of a call, and the place in its ground that has it.

    Attributes:
        match: The value as the ground spells it. If that is not found, `before` is how it begins.
    """

    value: Any
    before: str = ""
    match: str = ""
    after: str = ""


class Taint(Reply, frozen=True, kw_only=True):
    """A repair: who took back what, when and why.

    Attributes:
        id: For `heal` and `undo`.
        roots: The first few of the records that it named.
        named: How many it named.
        correction: The record that took their place.
        reference: The caller's own id for an erasure.
        follows: The repair of an included space that it carries on here.
        space: That space's name.
        undone: It no longer holds what it named.
        undoable: `undo` would accept it.
    """

    id: str
    cause: Cause
    time: datetime
    roots: list[str]
    named: int
    correction: str | None = None
    note: str | None = None
    by: str | None = None
    reference: str | None = None
    follows: str | None = None
    space: str | None = None
    undone: bool = False
    undoable: bool = False


class Card(Reply, frozen=True, kw_only=True):
    """How one record or one session stands now.

    Attributes:
        version: For a command's `unchanged`.
        session: Without a `record`, the card is this session's. With one, it was written there.
        waits: The lists of `get_pending` that it is in.
        taints: The repairs that still reach it.
        sender: The session whose words it carries.
        made_by: If it is a correction, the repair that made it.
        to_correct: With `whole`: the record that `correct` would accept for it, if there is one.
            That of a model's call is the turn with its result.
        quotes: With `whole`: by path, the first 50 grounded values of a call.
        expired: Its validity has ended, by the ledger's clock.
        early: Its validity has not yet begun.
        rivals: The records that hold or challenge its slot, and say otherwise.
        turns: Of a session, with `whole`: the ids of its turns.
        turns_before: The same as they stood before its latest rebuild.
        turns_after: The same as that rebuild left them.
    """

    id: str
    version: str
    record: Record | None = None
    session: SessionInfo | None = None
    reading: Reading | None = None
    waits: list[Heading] = []
    taints: list[Taint] = []
    sender: SessionInfo | None = None
    made_by: Taint | None = None
    to_correct: str | None = None
    quotes: dict[str, Quote] = {}
    expired: bool = False
    early: bool = False
    rivals: list[str] = []
    turns: list[str] = []
    turns_before: list[str] = []
    turns_after: list[str] = []


class Describe(Query[list[Card]], frozen=True, kw_only=True):
    """How records and sessions stand, each with a version. What is not found is left out.

    Attributes:
        ids: A session may also be given by its name.
        whole: Give the content as its record holds it. Otherwise it is cut to a line or two.
    """

    ids: Annotated[list[Label], Meta(max_length=limits.PAGE_ITEMS)]
    whole: bool = False


class RepairCard(Reply, frozen=True, kw_only=True):
    """One repair.

    Attributes:
        reached: What it reached when it was made.
        in_doubt: The records that it holds in doubt now.
    """

    taint: Taint
    reached: Repair
    in_doubt: list[str]


class ListRepairs(Query[Page[Taint]], frozen=True, kw_only=True):
    """The revocations, corrections, quarantines and erasures that were asked for, newest first."""

    after: Count = 0
    limit: Limit = limits.PAGE_ITEMS


class DescribeRepair(Query[RepairCard], frozen=True, kw_only=True):
    """What a repair reached, and what it still holds in doubt."""

    id: Ref
