"""Reading records by id, by slot and in log order."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from rescind_schema import limits
from rescind_schema.api.records import Edge, Page, Record
from rescind_schema.api.requests import Caller, Query, T
from rescind_schema.fields import Count, Label, Limit, Name, Ref, Stamp
from rescind_schema.stored.scope import Context
from rescind_schema.stored.vocabulary import Isolation, Kind, Risk, State
from rescind_schema.values import check_instant


class Read(Query[T], frozen=True, kw_only=True):
    """A query that hands records to its caller.

    Attributes:
        isolation: These two can make a read stricter, never looser.
        context: Outside a session only: a session has its own.
        during: The stamp of the tool call that reads. The tool's result then descends from what is
            read.
    """

    caller: ClassVar[Caller] = Caller.ANYONE
    during: Stamp | None = None
    owner: Label | None = None
    isolation: Isolation | None = None
    risk: Risk | None = None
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


class Witnesses(Read[list[list[int] | None]], frozen=True, kw_only=True):
    """For each record, a number for each source and agent that it rests on; None if not served."""

    ids: Annotated[tuple[Ref, ...], Meta(max_length=limits.WITNESSED_RECORDS)]


class Filtered(Read[T], frozen=True, kw_only=True):
    """A query for the records that match every filter that is given.

    Attributes:
        in_session: A session's name or id.
        written_by: The agent that wrote them.
        tool: The actions of this tool, and their results.
    """

    kind: Kind | None = None
    state: State | None = None
    in_session: Label | None = None
    source: Name | None = None
    subject_prefix: Label | None = None
    since: datetime | None = None
    until: datetime | None = None
    after: Count = 0
    written_by: Name | None = None
    tool: Name | None = None

    def __post_init__(self) -> None:
        Read.__post_init__(self)
        check_instant(self.since, "since")
        check_instant(self.until, "until")


class ListRecords(Filtered[Page[Record]], frozen=True, kw_only=True):
    """Records in log order. The operator gets them in any state."""

    limit: Limit = limits.PAGE_ITEMS


class FindRecords(Filtered[Page[str]], frozen=True, kw_only=True):
    """The ids of the records that match, newest first. A page has those among 2,000 rows.

    The filters that `revoke` also has select what it would take: of a tool, what it said. With the
    kind `action`, they select every call.

    Attributes:
        containing: A record's id; or whole words and quoted phrases, in any case. Each must be in
            its text, slot, value, result or reference, or be its session's whole name.
    """

    caller: ClassVar[Caller] = Caller.OPERATOR
    containing: Label | None = None


class Lineage(Read[list[Edge]], frozen=True, kw_only=True):
    """The edges above or below a record, nearest first."""

    id: Ref
    direction: Literal["up", "down"] = "up"
    depth: Count | None = None
    limit: Count | None = None
