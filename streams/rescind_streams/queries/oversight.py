"""Sessions, grants, tools, and what waits for an operator."""

import json
from itertools import islice
from typing import Any

from msgspec import structs

from rescind_schema import queries, records, rows
from rescind_schema.errors import Forbidden
from rescind_schema.records import Page, Record, SessionInfo
from rescind_schema.rows import Node
from rescind_schema.values import micros
from rescind_schema.words import Outcome, Reason, Voice
from rescind_streams.protocol import present
from rescind_streams.protocol.actor import Actor
from rescind_streams.protocol.gate import approvals
from rescind_streams.protocol.timeline import Timeline, actions_answered
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables, missing

_EXAMPLES = 5


def list_turns(tables: Tables, actor: Actor, query: queries.ListTurns) -> list[Record]:
    timeline = Timeline(tables, actor.need_session())
    if query.before_rebuild:
        if actor.agent:
            raise Forbidden("only the operator may read a session as it was before a rebuild")
        timeline = _before_rebuild(tables, timeline.session)
    elif actor.agent:
        timeline.check_clean()
    turns = list(islice(timeline.turns(reverse=True), query.last))
    return [present.record(tables, turn) for turn in reversed(turns)]


def _before_rebuild(tables: Tables, session: rows.Session) -> Timeline:
    if not session.rebuild:
        return Timeline(tables, session, [])
    latest, *earlier = islice(tables.members(Index.REBUILDS, session.id, reverse=True), 2)
    then = Timeline(tables, structs.replace(session, rebuild=earlier[0] if earlier else 0))
    made_from = tables.need(rows.Rebuild, latest).made_from
    return Timeline(tables, session, [number for number in then.ids() if number < made_from])


def get_session(tables: Tables, actor: Actor, query: queries.GetSession) -> SessionInfo:
    row = tables.session_called(query.name)
    if row is None or row.erased or (actor.agent and actor.agent.name != row.agent):
        raise missing(query.name, "session")
    return structs.replace(present.session(tables, row), tainted=Timeline(tables, row).is_tainted())


def list_sessions(tables: Tables, actor: Actor, query: queries.ListSessions) -> Page[SessionInfo]:
    numbers = list(islice(tables.members(Index.SESSIONS, 0, query.after), query.limit))
    found = [tables.need(rows.Session, number) for number in numbers]
    cursor = numbers[-1] if len(numbers) == query.limit else None
    return Page([present.session(tables, row) for row in found if not row.erased], cursor)


def list_grants(tables: Tables, actor: Actor, query: queries.ListGrants) -> list[records.Grant]:
    return [present.grant(tables, tables.need(rows.Grant, n)) for n in tables.members(Index.GRANTS)]


def get_tool(tables: Tables, actor: Actor, query: queries.GetTool) -> dict[str, Any]:
    """A tool that was never declared has the effect under which the session's import knew it."""
    tool = tables.find(rows.Tool, f"tool/{query.name}")
    if tool is None and actor.session:
        answers = (t for t in Timeline(tables, actor.session).turns() if t.voice is Voice.RESULT)
        deeds = (action.deed for turn in answers for action in actions_answered(tables, turn))
        if deed := next((deed for deed in deeds if deed and deed.tool == query.name), None):
            tool = rows.Tool(deed.tool, deed.effect)
    declared = structs.asdict(tool or rows.Tool(query.name))
    return declared | {"approve_when": json.loads(declared["approve_when"] or "null")}


def get_pending(tables: Tables, actor: Actor, query: queries.GetPending) -> records.Pending:
    lists: dict[str, list[Any]] = {name: [] for name in records.Pending.__struct_fields__}
    for number in tables.members(Index.PENDING):
        if session := tables.find(rows.Session, number):
            lists["sessions"].append(present.session(tables, session))
        else:
            node = tables.node(number)
            for heading in _headings(node):
                lists[heading].append(present.record(tables, node))
    lists["approvals"] = [present.record(tables, node) for node in approvals.waiting(tables)]
    return records.Pending(**lists)


def list_objections(
    tables: Tables, actor: Actor, query: queries.ListObjections
) -> list[records.Objection]:
    found: dict[tuple[str, Reason], list[str]] = {}
    for node in map(tables.node, tables.members(Index.OBJECTIONS, reverse=True)):
        if query.since and node.created < micros(query.since):
            break
        assert node.deed is not None and node.deed.objection is not None
        found.setdefault((node.deed.tool, node.deed.objection), []).append(tables.public(node.id))
    return [
        records.Objection(tool=tool, reason=reason, count=len(ids), examples=ids[:_EXAMPLES])
        for (tool, reason), ids in sorted(found.items(), key=lambda item: -len(item[1]))
    ]


def _headings(node: Node) -> list[str]:
    if node.deed is None:
        return ["disputes" if node.challenging else "quarantined"]
    applies = {
        "in_doubt": node.outcome in (Outcome.IN_DOUBT, Outcome.COMPENSATING),
        "compensations": node.owed and not node.acknowledged,
        "irreversible": node.irreversible and not node.acknowledged,
    }
    return [heading for heading, true in applies.items() if true]
