"""Sessions, grants and tools, and the accounts that an operator asks for."""

from datetime import datetime
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from rescind_schema import limits
from rescind_schema.api.accounts import Explanation, Holdings
from rescind_schema.api.records import (
    Grant,
    Heading,
    Objection,
    Page,
    Pending,
    Reach,
    Receipt,
    Record,
    SessionInfo,
)
from rescind_schema.api.requests import Caller, Query
from rescind_schema.fields import Count, Label, Limit, Name, Ref, Stamp
from rescind_schema.values import check_instant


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


class GetReceipt(Query[Receipt], frozen=True, kw_only=True):
    """The receipt for an earlier erasure."""

    id: Ref


class AuditScope(Query[list[Reach]], frozen=True, kw_only=True):
    """Where each standing preference and grant would still apply."""


class ListTurns(Query[list[Record]], frozen=True, kw_only=True):
    """A session's turns, oldest first. Only the operator gets those of a tainted one.

    Attributes:
        before_rebuild: For the operator: the turns as they stood before the latest rebuild.
        during: The stamp of the tool call that reads. The tool's result then descends from them.
    """

    caller: ClassVar[Caller] = Caller.ANYONE
    last: Count | None = None
    before_rebuild: bool = False
    during: Stamp | None = None


class GetSession(Query[SessionInfo], frozen=True, kw_only=True):
    """A session, by its name or, failing that, its id."""

    caller: ClassVar[Caller] = Caller.ANYONE
    name: Label


class ListSessions(Query[Page[SessionInfo]], frozen=True, kw_only=True):
    """Sessions, oldest first unless `newest_first` is set.

    Attributes:
        written_by: An agent that may write in it.
        containing: Its id; or whole words, each of which must be in its name, reference, agent,
            owner or last failure.
    """

    after: Count = 0
    limit: Limit = limits.PAGE_ITEMS
    newest_first: bool = False
    written_by: Name | None = None
    owner: Label | None = None
    tainted: bool | None = None
    containing: Label | None = None


class ListGrants(Query[list[Grant]], frozen=True, kw_only=True):
    """Grants, oldest first, spent and revoked ones too."""


class GetPending(Query[Pending], frozen=True, kw_only=True):
    """What waits for an operator, oldest first: everything, or with `limit` a page and counts.

    Attributes:
        limit: How many records and sessions to return at most. 0 gives the counts alone.
        only: List this heading alone. The others are still counted.
        written_by: The agent whose record or session it is, or that of either side of a dispute.
        containing: Words, as for `find_records` and `list_sessions`. They may also be in a record's
            source, agent or owner, the note of a repair that holds it, or the other side of its
            dispute.
        in_doubt: Only the records that a repair holds in doubt, or with False all the others.
    """

    limit: Annotated[int, Meta(ge=0, le=limits.PAGE_ITEMS)] | None = None
    after: Count = 0
    only: Heading | None = None
    written_by: Name | None = None
    owner: Label | None = None
    containing: Label | None = None
    in_doubt: bool | None = None


class GetTool(Query[dict[str, Any]], frozen=True, kw_only=True):
    """A tool's declaration, or the default."""

    caller: ClassVar[Caller] = Caller.ANYONE
    name: Name


class ListObjections(Query[list[Objection]], frozen=True, kw_only=True):
    """What the gate would have refused in shadow mode, by tool and reason, most frequent first."""

    since: datetime | None = None

    def __post_init__(self) -> None:
        check_instant(self.since, "since")
