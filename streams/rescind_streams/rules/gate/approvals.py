"""Calls that wait for a person.

A request is recorded as an action that was withheld. So it has the edges of the call itself: a
revocation voids it, and an erasure takes its arguments.
"""

import json
from itertools import islice, takewhile
from typing import Any

from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Approval
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.gate.conditions import meets
from rescind_streams.rules.lineage.ancestry import Ancestry
from rescind_streams.rules.reads.decisions import OPEN, standing
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: Lapsed requests that each new one closes. More than one, so that they cannot pile up.
_CLOSED_AT_ONCE = 16


def is_needed(tool: rows.Tool, arguments: Any) -> bool:
    """A value that the condition cannot compare needs approval."""
    return (
        tool.approve_when is not None
        and meets(json.loads(tool.approve_when), arguments) is not False
    )


def find(tables: Tables, actor: Actor, tool: str, arguments: Any, owner: str | None) -> Node | None:
    """The open request for this call in this session, whatever id the model has given it now."""
    if not (oldest := next(tables.members(Index.APPROVALS), 0)):
        return None
    same_call = tables.members(
        Index.NAMED, tables.call_tag(tool, arguments), oldest - 1, reverse=True
    )
    for node in map(tables.node, same_call):
        if (
            standing(node, tables.now) in OPEN
            and (node.agent, node.session) == (actor.writer.name, actor.session_id)
            and (node.session or tables.body(node).owner == owner)
            and not Ancestry(tables).tainted(node)
        ):
            return node
    return None


def deadline(tables: Tables) -> int:
    return tables.now + round(tables.policy.approval_seconds * 1e6)


def change(draft: Draft, request: Node, approval: Approval) -> None:
    ends = deadline(draft) if approval in OPEN else min(request.approval_ends or 0, draft.now)
    draft.emit(events.ApprovalChanged(request.id, approval, ends))


def close_lapsed(draft: Draft) -> None:
    oldest = map(draft.node, list(islice(draft.members(Index.APPROVALS), _CLOSED_AT_ONCE)))
    for request in takewhile(lambda r: standing(r, draft.now) is Approval.EXPIRED, oldest):
        change(draft, request, Approval.EXPIRED)
