"""Deciding on what one saw: a command may name versions, and is refused if one is out of date.

A version covers how a record or a session stands, and the other records that a decision on it
would displace. It leaves out what came from the record, or a busy agent would keep an operator
from ever revoking it.
"""

from typing import Any

from rescind_schema.api import commands
from rescind_schema.api.requests import Command
from rescind_schema.errors import Invalid
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import MEMORIES
from rescind_streams.rules.context.timeline import Timeline
from rescind_streams.rules.lineage.ancestry import Ancestry
from rescind_streams.rules.reads import decisions
from rescind_streams.rules.records import slots
from rescind_streams.state.tables import Tables

#: One fact may have been remembered thousands of times. The latest rivals stand for the rest.
_MOST_RIVALS = 20


def of(tables: Tables, row: Node | rows.Session) -> str:
    standing: tuple[object, ...]
    if isinstance(row, rows.Session):
        last_turn = next(Timeline(tables, row).turns(reverse=True), row).id
        standing = row.tainted_by, row.revision or row.rebuild, last_turn
    else:
        standing = (
            (row.state, row.reason, row.cause, row.confirmed, row.disputed, row.suspended),
            (row.outcome, row.acknowledged, decisions.standing(row, tables.now)),
            (row.taints, Ancestry(tables).tainted(row), rivals(tables, row)),
        )
    return tables.digest("version", row.id, row.erased, standing)[:8].hex()


def rivals(tables: Tables, node: Node) -> list[int]:
    """The holders and challengers of its slot that say otherwise, newest first."""
    if node.kind not in MEMORIES or node.erased or slots.is_alone(node):
        return []
    return [rival.id for rival in slots.latest_rivals(tables, node, _MOST_RIVALS)]


def check(tables: Tables, command: Command[Any]) -> None:
    if isinstance(command, commands.Heal) and command.resume:
        return  # Its own earlier steps have changed them.
    for public_id, seen in (command.unchanged or {}).items():
        row = tables.row(tables.number(public_id))
        if not isinstance(row, Node | rows.Session) or of(tables, row) != seen:
            raise Invalid(f"{public_id} has changed since you saw it; look at it again")
