"""Calls that wait for a person.

A request is recorded as an action that was withheld. So it has the edges of the call itself: a
revocation voids it, and an erasure takes its arguments.
"""

import json
from itertools import islice, takewhile
from typing import Any

from rescind_schema import events, rows
from rescind_schema.rows import Node
from rescind_schema.words import Approval
from rescind_streams.protocol.actor import Actor
from rescind_streams.protocol.ancestry import Ancestry
from rescind_streams.protocol.draft import Draft
from rescind_streams.protocol.gate.conditions import meets
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: Marks the note that holds a decision. It is stored, so it may never change.
DECISION = "decision"
_OPEN = (Approval.WAITING, Approval.APPROVED, Approval.DENIED)
#: Lapsed requests that each new one closes. More than one, so that they cannot pile up.
_CLOSED_AT_ONCE = 16


def is_needed(tool: rows.Tool, arguments: Any) -> bool:
    """A value that the condition cannot compare needs approval."""
    return (
        tool.approve_when is not None
        and meets(json.loads(tool.approve_when), arguments) is not False
    )


def standing(request: Node, now: int) -> Approval | None:
    """Where a request stands, which the passing of time alone can change."""
    has_lapsed = request.approval in _OPEN and (request.approval_ends or 0) <= now
    return Approval.EXPIRED if has_lapsed else request.approval


def find(tables: Tables, actor: Actor, tool: str, arguments: Any, owner: str | None) -> Node | None:
    """The open request for this call in this session, whatever id the model has given it now."""
    if not (oldest := next(tables.members(Index.APPROVALS), 0)):
        return None
    same_call = tables.members(
        Index.NAMED, tables.call_tag(tool, arguments), oldest - 1, reverse=True
    )
    for node in map(tables.node, same_call):
        if (
            standing(node, tables.now) in _OPEN
            and (node.agent, node.session) == (actor.writer.name, actor.session_id)
            and (node.session or tables.body(node).owner == owner)
            and not Ancestry(tables).tainted(node)
        ):
            return node
    return None


def deadline(tables: Tables) -> int:
    return tables.now + round(tables.policy.approval_seconds * 1e6)


def change(draft: Draft, request: Node, approval: Approval) -> None:
    ends = deadline(draft) if approval in _OPEN else min(request.approval_ends or 0, draft.now)
    draft.emit(events.ApprovalChanged(request.id, approval, ends))


def close_lapsed(draft: Draft) -> None:
    oldest = map(draft.node, list(islice(draft.members(Index.APPROVALS), _CLOSED_AT_ONCE)))
    for request in takewhile(lambda r: standing(r, draft.now) is Approval.EXPIRED, oldest):
        change(draft, request, Approval.EXPIRED)


def decision_on(tables: Tables, request: int) -> tuple[str | None, str]:
    """Who made the latest decision on a request, and their note."""
    for number in tables.members(Index.NOTES, request, reverse=True):
        if (body := tables.body(tables.need(rows.Note, number))).name == DECISION:
            return body.by, body.text
    return None, ""
