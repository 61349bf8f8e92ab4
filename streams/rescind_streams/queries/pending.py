"""What waits for an operator, whole or a page at a time."""

from collections.abc import Iterator
from heapq import merge
from itertools import groupby
from typing import Any, get_args

from rescind_schema.api import queries
from rescind_schema.api.records import Heading, Pending
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Approval, Outcome
from rescind_streams.queries.words import row_filter
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.reads import decisions, views
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

_QUEUES = (Index.PENDING, Index.APPROVALS, Index.SUSPENDED)
#: These wait for nobody, and are listed only when asked for.
_AT_REST = {"suspended", "approved"}


def get_pending(tables: Tables, actor: Actor, query: queries.GetPending) -> Pending:
    """Only what is listed is unsealed, unless a filter asks about content."""
    counts: dict[str, int] = dict.fromkeys(get_args(Heading), 0)
    wanted: set[Heading] = {query.only} if query.only else {*get_args(Heading)} - _AT_REST
    lists: dict[str, Any] = {heading: [] for heading in wanted}
    listed, last, cursor = 0, query.after, None
    for row in filter(row_filter(tables, query), _queue(tables)):
        under = headings(tables, row)
        for heading in under:
            counts[heading] += 1
        if row.id <= query.after or wanted.isdisjoint(under):
            continue
        if listed == query.limit:
            cursor = last
            continue
        listed, last = listed + 1, row.id
        shown = views.record(tables, row) if isinstance(row, Node) else views.session(tables, row)
        for heading in wanted.intersection(under):
            lists[heading].append(shown)
    return Pending(**lists, counts={} if query.limit is None else counts, cursor=cursor)


def headings(tables: Tables, row: Node | rows.Session) -> list[Heading]:
    """The lists of `Pending` that a record or a session is in."""
    if isinstance(row, rows.Session):
        return ["sessions"] if row.tainted_by else []
    applies: dict[Heading, bool]
    if row.deed:
        approval = None if row.tainted else decisions.standing(row, tables.now)
        applies = {
            "in_doubt": row.outcome in (Outcome.IN_DOUBT, Outcome.COMPENSATING)
            and not row.is_running(tables.now),
            "contradicted": row.contradicted,
            "compensations": row.owed and not row.acknowledged,
            "irreversible": row.irreversible and not row.acknowledged,
            "approvals": approval is Approval.WAITING,
            "approved": approval is Approval.APPROVED,
        }
    else:
        applies = {
            "disputes": row.is_held and row.challenging,
            "quarantined": row.is_held and not row.challenging,
            "suspended": row.suspended and row.live,
        }
    return [heading for heading, true in applies.items() if true]


def _queue(tables: Tables) -> Iterator[Node | rows.Session]:
    for number, _ in groupby(merge(*map(tables.members, _QUEUES))):
        yield tables.find(rows.Session, number) or tables.node(number)
