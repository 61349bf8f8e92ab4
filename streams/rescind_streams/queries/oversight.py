"""Sessions, grants, tools, and the objections of a gate in shadow mode."""

import json
from itertools import islice
from typing import Any

from msgspec import structs

from rescind_schema.api import queries, records
from rescind_schema.api.records import Page, Record, SessionInfo
from rescind_schema.errors import Forbidden
from rescind_schema.stored import rows
from rescind_schema.stored.vocabulary import Reason, Voice
from rescind_schema.values import micros
from rescind_streams.queries import pages
from rescind_streams.queries.words import row_filter
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.senders import show_to_caller
from rescind_streams.rules.context.timeline import Timeline, actions_answered
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.reads import views
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables, missing

_EXAMPLES = 5


def list_turns(tables: Draft, actor: Actor, query: queries.ListTurns) -> list[Record]:
    timeline = Timeline(tables, actor.need_session())
    if query.before_rebuild:
        if actor.agent:
            raise Forbidden("only the operator may read a session as it was before a rebuild")
        timeline = before_rebuild(tables, timeline.session)
    elif actor.agent:
        timeline.check_clean()
    turns = list(islice(timeline.turns(reverse=True), query.last))
    show_to_caller(tables, actor, timeline.frontier() if turns and actor.caller else [])
    return [views.record(tables, turn) for turn in reversed(turns)]


def before_rebuild(tables: Tables, session: rows.Session) -> Timeline:
    if not session.rebuild:
        return Timeline(tables, session, [])
    latest, *earlier = islice(tables.members(Index.REBUILDS, session.id, reverse=True), 2)
    rebuild = tables.need(rows.Rebuild, latest)
    then = structs.replace(session, rebuild=earlier[0] if earlier else 0, revision=rebuild.revision)
    items = [number for number in Timeline(tables, then).ids() if number < rebuild.made_from]
    return Timeline(tables, session, items)


def get_session(tables: Tables, actor: Actor, query: queries.GetSession) -> SessionInfo:
    row = tables.session_called(query.name)
    if row is None or row.erased or not row.admits(query.agent):
        raise missing(query.name, "session")
    return structs.replace(views.session(tables, row), tainted=Timeline(tables, row).is_tainted())


def list_sessions(tables: Tables, actor: Actor, query: queries.ListSessions) -> Page[SessionInfo]:
    if query.newest_first:
        numbers = pages.newest_first(tables, Index.SESSIONS, query.after)
    else:
        numbers = tables.members(Index.SESSIONS, 0, query.after)
    matches = row_filter(tables, query)

    def shown(number: int) -> SessionInfo | None:
        row = tables.need(rows.Session, number)
        wanted = not row.erased and query.tainted in (None, bool(row.tainted_by)) and matches(row)
        return views.session(tables, row) if wanted else None

    return pages.page_of(numbers, shown, query.limit)


def list_grants(tables: Tables, actor: Actor, query: queries.ListGrants) -> list[records.Grant]:
    return [views.grant(tables, tables.need(rows.Grant, n)) for n in tables.members(Index.GRANTS)]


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
