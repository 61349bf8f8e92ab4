"""How records and sessions stand, with all that an operator needs to decide on them."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from msgspec.structs import replace

from rescind_schema import ids, messages
from rescind_schema.api import queries
from rescind_schema.api.queries import Card, Reading, Taint
from rescind_schema.api.records import Record
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Cause
from rescind_schema.values import instant
from rescind_streams.queries.oversight import before_rebuild
from rescind_streams.queries.pending import headings
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.timeline import Timeline
from rescind_streams.rules.lineage.ancestry import expired, valid
from rescind_streams.rules.reads import versions, views
from rescind_streams.state.tables import NO_BODY, Tables

#: A record may hold a megabyte, and a list shows a line or two of it.
_EXCERPT_CHARS = 300
_ROOTS_NAMED = 5

Taints = Callable[[int], Taint | None]


def describe(tables: Tables, actor: Actor, query: queries.Describe) -> list[Card]:
    taint, cards = cache(partial(_taint, tables)), []
    for name in query.ids:
        row = tables.row(ids.number(tables.prefix, name)) or tables.session_named(name)
        if isinstance(row, Node):
            cards.append(_of_record(tables, row, taint, whole=query.whole))
        elif isinstance(row, rows.Session):
            cards.append(_of_session(tables, row, taint, whole=query.whole))
    return cards


def _of_record(tables: Tables, node: Node, taint: Taints, *, whole: bool) -> Card:
    record = views.record(tables, node, whole=False)
    session = tables.find(rows.Session, node.session) if node.session else None
    ended = expired(node, tables.now)
    return Card(
        id=record.id,
        version=versions.of(tables, node),
        record=record if whole else _excerpt(record),
        session=views.session(tables, session) if session else None,
        reading=_reading(record.message, whole=whole) if record.message else None,
        waits=headings(tables, node),
        taints=list(filter(None, map(taint, node.taints))),
        expired=ended,
        early=not (ended or valid(node, tables.now)),
        rivals=list(map(tables.public, versions.rivals(tables, node))),
    )


def _of_session(tables: Tables, row: rows.Session, taint: Taints, *, whole: bool) -> Card:
    timeline = Timeline(tables, row)
    # One that was tainted by a turn of its own names that turn, and no repair.
    causes = {n for node in timeline.frontier() for n in node.taints} if row.tainted_by else ()

    def turns(of: Timeline) -> list[str]:
        return [tables.public(turn.id) for turn in of.turns()] if whole else []

    return Card(
        id=tables.public(row.id),
        version=versions.of(tables, row),
        session=views.session(tables, row),
        waits=headings(tables, row),
        taints=list(filter(None, map(taint, sorted(causes)))),
        turns=turns(timeline),
        turns_before=turns(before_rebuild(tables, row)) if whole else [],
    )


def _taint(tables: Tables, number: int) -> Taint | None:
    if not number or (cascade := tables.find(rows.Cascade, number)) is None:
        return None
    note = tables.body(tables.need(rows.Note, cascade.note)) if cascade.note else NO_BODY
    return Taint(
        id=tables.public(number),
        cause=Cause.ERASED if cascade.erasing else cascade.cause,
        time=instant(cascade.time),
        roots=list(map(tables.public, cascade.roots[:_ROOTS_NAMED])),
        named=len(cascade.roots),
        correction=tables.public(cascade.correction) if cascade.correction else None,
        note=note.text or None,
        by=note.by or cascade.agent,
    )


def _reading(message: messages.Message, *, whole: bool) -> Reading:
    if not whole:
        return Reading(role=messages.role(message))
    hosted = messages.hosted(message)
    calls = [*messages.calls(message), *(call for call, _ in hosted)]
    results = [*messages.results(message), *(result for _, result in hosted if result)]
    return Reading(
        role=messages.role(message),
        said=messages.said(message),
        calls=[{"tool": call.tool, "arguments": call.arguments} for call in calls],
        results=[{"content": _readable(r.content), "error": r.error} for r in results],
    )


def _readable(content: Any) -> Any:
    return messages.content_text(content) if messages.is_blocks(content) else content


def _excerpt(record: Record) -> Record:
    return replace(
        record,
        text=_cut(record.text),
        value=_cut(record.value),
        arguments=_cut(record.arguments),
        result=_cut(_readable(record.result)),
        message=None,
        metadata={},
        parents=(),
        exposures=(),
    )


def _cut(value: Any) -> Any:
    if value is None or len(text := messages.plain(value)) <= _EXCERPT_CHARS:
        return value
    return f"{text[:_EXCERPT_CHARS]}…"
