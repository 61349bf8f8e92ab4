"""Requests that read a space. In a session or a transaction, what they return is recorded."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from rescind_schema import limits
from rescind_schema.accounts import Explanation, Holdings
from rescind_schema.findings import Audit
from rescind_schema.records import (
    Edge,
    Event,
    Grant,
    Page,
    Pending,
    Reach,
    Record,
    Reply,
    Revocation,
    SessionInfo,
)
from rescind_schema.requests import Caller, Query, T
from rescind_schema.scope import Context
from rescind_schema.values import Count, Fraction, Label, Name, Ref, check_instant, check_json
from rescind_schema.words import Isolation, Kind, Risk, State

Limit = Annotated[int, Meta(ge=1, le=limits.PAGE_ITEMS)]
Topic = Literal["events", "revocations"]

#: The subject of the guard's lessons.
DISTRUSTED = "rescind/distrusted"


class Read(Query[T], frozen=True, kw_only=True):
    caller: ClassVar[Caller] = Caller.ANYONE
    owner: Label | None = None
    #: These two can make a read stricter, never looser.
    isolation: Isolation | None = None
    risk: Risk | None = None
    #: Outside a session only: a session has its own.
    context: Context | None = None
    valid_at: datetime | None = None

    def __post_init__(self) -> None:
        check_instant(self.valid_at, "valid_at")


class Get(Read[Record], frozen=True, kw_only=True):
    """One record. The operator gets it in any state."""

    id: Ref


class GetMany(Read[list[Record]], frozen=True, kw_only=True):
    """Records by id, in the order asked for. Those that `get` would not find are left out."""

    ids: Annotated[list[Ref], Meta(max_length=limits.PAGE_ITEMS)]


class Belief(Read[Record | None], frozen=True, kw_only=True):
    """What fills a slot, now or as the ledger held at `as_of`."""

    subject: Label
    attribute: Label
    as_of: datetime | None = None

    def __post_init__(self) -> None:
        Read.__post_init__(self)
        check_instant(self.as_of, "as_of")


class History(Read[list[Record]], frozen=True, kw_only=True):
    """What has filled a slot, oldest first."""

    subject: Label
    attribute: Label


class Recall(Read[list[Record]], frozen=True, kw_only=True):
    """The records that best match a query."""

    query: Annotated[str, Meta(max_length=limits.RECORD_BYTES)]
    limit: Limit = 10
    offset: Count = 0
    where: dict[str, Any] | None = None
    kinds: tuple[Kind, ...] | None = None
    subject_prefix: Label | None = None
    #: For the operator: also what is revoked, quarantined or superseded.
    any_state: bool = False
    #: Use the ledger's reranker, if it has one.
    rerank: bool = True
    #: With an embedder, the lowest cosine between a result and the query.
    min_similarity: Fraction | None = None

    def __post_init__(self) -> None:
        Read.__post_init__(self)
        check_json(self.where, "where")


class Witnesses(Read[list[list[int] | None]], frozen=True, kw_only=True):
    """For each record, a number for each source and agent that it rests on; None if not served."""

    ids: Annotated[tuple[Ref, ...], Meta(max_length=limits.WITNESSED_RECORDS)]


class Influenced(Query[list[Record]], frozen=True, kw_only=True):
    """The actions that descend from a record, oldest first."""

    id: Ref


class Explain(Query[Explanation], frozen=True, kw_only=True):
    """A record's six axes and, for an action, what its agent had been given."""

    id: Ref


class ListHoldings(Query[Holdings], frozen=True, kw_only=True):
    """What is held on one owner, oldest first."""

    owner: Label
    after: Count = 0


class RunAudit(Query[Audit], frozen=True, kw_only=True):
    """Check the log, the tables and the guarantees."""

    #: As an earlier audit reported it. The log must extend it.
    head: Label | None = None


class AuditScope(Query[list[Reach]], frozen=True, kw_only=True):
    """Where each standing preference and grant would still apply."""


class ListRecords(Read[Page[Record]], frozen=True, kw_only=True):
    """Records in log order. The operator gets them in any state."""

    kind: Kind | None = None
    state: State | None = None
    in_session: Label | None = None
    source: Name | None = None
    subject_prefix: Label | None = None
    since: datetime | None = None
    until: datetime | None = None
    after: Count = 0
    limit: Limit = limits.PAGE_ITEMS

    def __post_init__(self) -> None:
        Read.__post_init__(self)
        check_instant(self.since, "since")
        check_instant(self.until, "until")


class Lineage(Read[list[Edge]], frozen=True, kw_only=True):
    """The edges above or below a record, nearest first."""

    id: Ref
    direction: Literal["up", "down"] = "up"
    depth: Count | None = None
    limit: Count | None = None


class ListTurns(Query[list[Record]], frozen=True, kw_only=True):
    """A session's turns, oldest first. Only the operator gets those of a tainted one."""

    caller: ClassVar[Caller] = Caller.ANYONE
    last: Count | None = None
    #: For the operator: the turns as they stood before the latest rebuild.
    before_rebuild: bool = False


class GetSession(Query[SessionInfo], frozen=True, kw_only=True):
    """A session, by its name or, failing that, its id."""

    caller: ClassVar[Caller] = Caller.ANYONE
    name: Label


class ListSessions(Query[Page[SessionInfo]], frozen=True, kw_only=True):
    """Sessions, oldest first."""

    after: Count = 0
    limit: Limit = limits.PAGE_ITEMS


class ListGrants(Query[list[Grant]], frozen=True, kw_only=True):
    """Grants, oldest first, spent and revoked ones too."""


class GetPending(Query[Pending], frozen=True, kw_only=True):
    """Everything that waits for an operator."""


class Outside(Reply, frozen=True, kw_only=True, tag="input"):
    """An outside input to keep; without a message, a read."""

    id: str
    message: dict[str, Any] | None = None


class Run(Reply, frozen=True, kw_only=True, tag="run"):
    """A stretch in which the model had the word."""

    #: How many turns it made, and how many of them were replies rather than tool calls.
    turns: int
    replies: int
    #: It had not yet replied after its last call, so the new run stops at the same length.
    unfinished: bool = False
    #: Its last call was still waiting for a result, and the new one's will be too.
    waiting: bool = False
    #: For the operator: what it said the first time.
    drafts: list[dict[str, Any]] = []


class Plan(Reply, frozen=True, kw_only=True):
    """How to rebuild a session."""

    version: str
    #: The messages before the first tainted turn.
    prefix: list[dict[str, Any]]
    #: The prefix's calls whose results were not kept: positions of the message and of the call.
    unanswered: list[tuple[int, int]]
    steps: list[Outside | Run]


class PlanRebuild(Query[Plan | None], frozen=True, kw_only=True):
    """How to rebuild a session. None if it is not tainted."""

    caller: ClassVar[Caller] = Caller.ANYONE


class Recording(Reply, frozen=True, kw_only=True):
    turn: str
    content: Any
    error: bool = False


class Shadow(Query[Recording | None], frozen=True, kw_only=True):
    """The result that a tainted session got for a call, if it may be replayed."""

    caller: ClassVar[Caller] = Caller.ANYONE
    tool: Name
    arguments: Any = None
    occurrence: Count = 0

    def __post_init__(self) -> None:
        check_json(self.arguments, "arguments")


class Recipe(Reply, frozen=True, kw_only=True):
    sources: list[str]
    #: What the sources say, for a model to summarise. Empty if no model is needed.
    notes: list[str]


class PlanMemory(Query[Recipe | None], frozen=True, kw_only=True):
    """How to rebuild a quarantined memory. None if it cannot be, or not yet."""

    record: Ref


class GetTool(Query[dict[str, Any]], frozen=True, kw_only=True):
    """A tool's declaration, or the default."""

    caller: ClassVar[Caller] = Caller.ANYONE
    name: Name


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
