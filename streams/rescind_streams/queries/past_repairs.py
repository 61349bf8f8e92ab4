"""The repairs that have been made in a space, for an operator to look at again."""

from collections.abc import Callable
from typing import TypeVar

from rescind_schema.api import queries
from rescind_schema.api.queries import RepairCard, Taint
from rescind_schema.api.records import Page
from rescind_schema.errors import Invalid
from rescind_schema.stored import rows
from rescind_schema.stored.vocabulary import Cause
from rescind_schema.values import instant
from rescind_streams.queries import pages
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.answers import TakenBack
from rescind_streams.rules.repair import receipts
from rescind_streams.rules.repair.healing.commands import check_undoable
from rescind_streams.rules.repair.report import listed
from rescind_streams.rules.repair.selection import repair_named
from rescind_streams.state.store import Index
from rescind_streams.state.tables import NO_BODY, Tables

T = TypeVar("T")

_ROOTS_NAMED = 5
_ASKED_FOR = (Cause.REVOKED, Cause.QUARANTINED, Cause.ERASED)


def list_repairs(tables: Tables, actor: Actor, query: queries.ListRepairs) -> Page[Taint]:
    """The index holds steps, so a repair is listed at its first."""

    def shown(step: int) -> Taint | None:
        cascade = tables.need(rows.Cascade, tables.need(rows.Step, step).cascade)
        wanted = cascade.cause in _ASKED_FOR and not cascade.aged
        first = wanted and step == next(tables.members(Index.STEPS, cascade.id))
        return taint_of(tables, cascade) if first else None

    return pages.page_of(pages.newest_first(tables, Index.REPAIRS, query.after), shown, query.limit)


def describe_repair(tables: Tables, actor: Actor, query: queries.DescribeRepair) -> RepairCard:
    cascade = repair_named(tables, query.id)
    doubted = map(tables.node, sorted(set(listed(tables, cascade.id, "in_doubt"))))
    return RepairCard(
        taint=taint_of(tables, cascade),
        reached=receipts.repair(tables, TakenBack(cascade.id).answer(), dry_run=False),
        in_doubt=[tables.public(n.id) for n in doubted if cascade.id in n.doubts and not n.erased],
    )


def taint_of(tables: Tables, cascade: rows.Cascade) -> Taint:
    note = tables.body(tables.need(rows.Note, cascade.note)) if cascade.note else NO_BODY
    roots = cascade.roots[:_ROOTS_NAMED]
    held = (cascade.id in root.taints or root.doomed for root in map(tables.node, roots))
    undone = bool(roots) and cascade.counted and not any(held)
    return Taint(
        id=tables.public(cascade.id),
        cause=Cause.ERASED if cascade.erasing else cascade.cause,
        time=instant(cascade.time),
        roots=list(map(tables.public, roots)),
        named=len(cascade.roots),
        correction=tables.public(cascade.correction) if cascade.correction else None,
        note=note.text or None,
        by=note.by or cascade.agent,
        reference=cascade.reference,
        follows=cascade.follows or None,
        space=tables.node(roots[0]).agent if cascade.follows else None,
        undone=undone,
        undoable=not (undone or cascade.follows) and passes(check_undoable, tables, cascade),
    )


def passes(check: Callable[[Tables, T], object], tables: Tables, row: T) -> bool:
    """Whether a command's own check accepts a row, so that nothing is offered that must fail."""
    try:
        check(tables, row)
    except Invalid:
        return False
    return True
