"""Where a request for approval stands, and who decided it."""

from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Approval
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: Marks the note that holds a decision. It is stored, so it may never change.
DECISION = "decision"


OPEN = (Approval.WAITING, Approval.APPROVED, Approval.DENIED)


def standing(request: Node, now: int) -> Approval | None:
    """Where a request stands, which the passing of time alone can change."""
    has_lapsed = request.approval in OPEN and (request.approval_ends or 0) <= now
    return Approval.EXPIRED if has_lapsed else request.approval


def decision_on(tables: Tables, request: int) -> tuple[str | None, str]:
    """Who made the latest decision on a request, and their note."""
    for number in tables.members(Index.NOTES, request, reverse=True):
        if (body := tables.body(tables.need(rows.Note, number))).name == DECISION:
            return body.by, body.text
    return None, ""
