"""How records and sessions stand, with all that an operator needs to decide on them."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from msgspec.structs import replace

from rescind_schema import messages
from rescind_schema.api import queries
from rescind_schema.api.queries import Card, Taint
from rescind_schema.api.records import Record
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.queries import readings
from rescind_streams.queries.oversight import before_rebuild
from rescind_streams.queries.past_repairs import passes, taint_of
from rescind_streams.queries.pending import headings
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.timeline import Timeline
from rescind_streams.rules.lineage.ancestry import expired, valid
from rescind_streams.rules.lineage.descendants import children
from rescind_streams.rules.reads import versions, views
from rescind_streams.rules.repair.healing.commands import check_correctable
from rescind_streams.rules.sessions import results
from rescind_streams.state.tables import Tables

#: A record may hold a megabyte, and a list shows a line or two of it.
_EXCERPT_CHARS = 300

Taints = Callable[[int], Taint | None]


def describe(tables: Tables, actor: Actor, query: queries.Describe) -> list[Card]:
    taint, cards = cache(partial(_taint, tables)), []
    for name in query.ids:
        row = tables.row(tables.number(name)) or tables.session_named(name)
        if isinstance(row, Node):
            cards.append(_of_record(tables, row, taint, whole=query.whole))
        elif isinstance(row, rows.Session):
            cards.append(_of_session(tables, row, taint, whole=query.whole))
    return cards


def _of_record(tables: Tables, node: Node, taint: Taints, *, whole: bool) -> Card:
    record = views.record(tables, node, whole=False)
    session, sender = (
        views.session(tables, tables.need(rows.Session, number)) if number else None
        for number in (node.session, node.sender)
    )
    ended = expired(node, tables.now)
    return Card(
        id=record.id,
        version=versions.of(tables, node),
        record=record if whole else _excerpt(record),
        session=session,
        reading=readings.reading(record.message, whole=whole) if record.message else None,
        waits=headings(tables, node),
        taints=list(filter(None, map(taint, node.taints))),
        sender=sender,
        made_by=_made_by(tables, node, taint),
        to_correct=_to_correct(tables, node) if whole else None,
        quotes=readings.quotes(tables, node) if whole and node.deed else {},
        expired=ended,
        early=not (ended or valid(node, tables.now)),
        rivals=list(map(tables.public, versions.rivals(tables, node))),
    )


def _of_session(tables: Tables, row: rows.Session, taint: Taints, *, whole: bool) -> Card:
    timeline = Timeline(tables, row)
    # One that was tainted by a turn of its own names that turn, and no repair.
    causes = {n for node in timeline.frontier() for n in node.taints} if row.tainted_by else ()

    rebuilt = tables.need(rows.Rebuild, row.rebuild).timeline if row.rebuild else ()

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
        turns_after=turns(Timeline(tables, row, list(rebuilt))),
    )


def _taint(tables: Tables, number: int) -> Taint | None:
    cascade = tables.find(rows.Cascade, number) if number else None
    return taint_of(tables, cascade) if cascade else None


def _made_by(tables: Tables, node: Node, taint: Taints) -> Taint | None:
    repairs = map(taint, tables.node(node.stands_for).taints if node.stands_for else ())
    return next((r for r in repairs if r and r.correction == tables.public(node.id)), None)


def _to_correct(tables: Tables, node: Node) -> str | None:
    holders = [node]
    if node.deed and node.deed.turn:
        answers = (child for child in children(tables, node) if child.voice is Voice.RESULT)
        holders = [turn for turn in answers if node.id in turn.parents]
    elif node.deed and results.of(tables, node) is None:
        return None
    fit = (each for each in holders if not each.link and passes(check_correctable, tables, each))
    return next((tables.public(each.id) for each in fit), None)


def _excerpt(record: Record) -> Record:
    return replace(
        record,
        text=_cut(record.text),
        value=_cut(record.value),
        arguments=_cut(record.arguments),
        result=_cut(readings.as_text(record.result)),
        message=None,
        metadata={},
        parents=(),
        exposures=(),
    )


def _cut(value: Any) -> Any:
    if value is None or len(text := messages.plain(value)) <= _EXCERPT_CHARS:
        return value
    return f"{text[:_EXCERPT_CHARS]}…"
