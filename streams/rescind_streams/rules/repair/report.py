"""What a cascade came to, gathered from its steps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from rescind_schema import limits
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Node
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.records import slots
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

LISTS = (
    "revoked",
    "quarantined",
    "restored",
    "sessions",
    "compensations",
    "irreversible",
    "erased",
    "in_doubt",
)


def gather(tables: Tables, cascade: int) -> dict[str, list[int]]:
    """The ids under each of a step's headings, in log order."""
    found: dict[str, set[int]] = {name: set() for name in (*LISTS, "reached", "spared")}
    cascades = [cascade]
    for number in cascades:
        cascades += tables.members(Index.WITHIN, number)
        for step in tables.members(Index.STEPS, number):
            row = tables.need(rows.Step, step)
            for name in found if number == cascade else ("restored",):
                found[name].update(getattr(row, name))
    found["quarantined"] -= found["revoked"]
    return {name: sorted(numbers) for name, numbers in found.items()}


def listed(tables: Tables, cascade: int, heading: str) -> Iterator[int]:
    """The ids under one heading, in no order and perhaps twice."""
    for step in tables.members(Index.STEPS, cascade):
        yield from getattr(tables.need(rows.Step, step), heading)


def served_instead(tables: Tables, nodes: Iterable[Node]) -> dict[str, list[str]]:
    """For each of these that held a slot and does not now: the values that hold it, if any."""
    holders = cache(lambda line: slots.samples(tables, line, lambda node: True, newest=True))
    return {
        tables.public(node.id): [tables.public(holder.id) for holder in holders(node.line)]
        for node in nodes
        if node.held and not node.live and (node.slot or node.shared)
    }


def announce(draft: Draft, cascade: rows.Cascade) -> None:
    found = gather(draft, cascade.id)
    whole = [cascade.roots, *(found[name] for name in LISTS)]
    roots, *lists = (tuple(numbers[: limits.NOTICE_IDS]) for numbers in whole)
    truncated = any(len(numbers) > limits.NOTICE_IDS for numbers in whole)
    named = dict(zip(LISTS, lists, strict=True))
    known = references(draft, named)
    truncated |= len(known) > limits.NOTICE_IDS
    draft.emit(
        events.Repaired(
            cascade.id,
            cascade.cause,
            roots,
            truncated=truncated,
            references=known[: limits.NOTICE_IDS],
            **named,
        )
    )


def references(tables: Tables, lists: Mapping[str, Sequence[int]]) -> tuple[rows.Reference, ...]:
    """What the application calls the sessions and actions that a step or a repair lists."""
    headings = ("irreversible", "compensations", "sessions", "erased", "cleared")
    found = []
    for number in dict.fromkeys(n for heading in headings for n in lists.get(heading, ())):
        row = tables.row(number)
        holder = row.deed if isinstance(row, rows.Node) else row
        if isinstance(holder, rows.Deed | rows.Session) and holder.reference:
            found.append(rows.Reference(number, holder.reference))
    return tuple(found)
