"""Accounting for a record, for an action, and for all that is held on an owner."""

from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush
from itertools import islice
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from rescind_schema import limits
from rescind_schema.api import commands, queries
from rescind_schema.api.accounts import Explanation, Ground, Holdings, Note
from rescind_schema.api.records import Record
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import MEMORIES, Kind, State
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.gate.ruling import rule
from rescind_streams.rules.lifecycle import MOVES
from rescind_streams.rules.lineage.ancestry import was_live
from rescind_streams.rules.lineage.descendants import descendants
from rescind_streams.rules.lineage.restrictions import context_within
from rescind_streams.rules.reads import views
from rescind_streams.rules.reads.visibility import View
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: No tool has this name, so it is irreversible and no grant covers it.
_ANY_TOOL = "\0any"


def explain(draft: Draft, actor: Actor, query: queries.Explain) -> Explanation:
    node = draft.resolve(Node, query.id)
    record = views.record(draft, node)
    why = list(islice(_why(draft, node), limits.PAGE_ITEMS + 1)) if node.deed else []
    grant = draft.need(rows.Grant, node.deed.grant) if node.deed and node.deed.grant else None
    axes = {
        "authority": _fields(record, "authority", "source", "confidence", "confirmed")
        | {"source_trusted_now": draft.trust(node.source)},
        "scope": _fields(record, "owner", "readers", "scope", "valid_from", "valid_until"),
        "mutability": _fields(record, "state", "reason", "cause", "replaces", "suspended")
        | {"may_become": _next_states(node)},
        "provenance": _fields(
            record, "agent", "session", "sender", "created_at", "parents", "exposures", "echoes"
        )
        | {"copied_from": draft.public(node.origin) if node.origin else None},
        "recoverability": _recoverability(draft, node),
        "actionability": _fields(
            record, "tool", "effect", "gated", "outcome", "grounds", "objection", "decided_by"
        )
        if node.deed
        else _actionability(draft, node),
    }
    return Explanation(
        record=record,
        axes=to_builtins(axes),
        notes=_notes(draft, draft.members(Index.NOTES, node.id)),
        why=why[: limits.PAGE_ITEMS],
        why_truncated=len(why) > limits.PAGE_ITEMS,
        grant=views.grant(draft, grant) if grant else None,
    )


def holdings(tables: Tables, actor: Actor, query: queries.ListHoldings) -> Holdings:
    """What `erase(owner=...)` would start from, and the notes on it."""
    records, sessions, grants = [], [], []
    notes: set[int] = set()
    cursor, room = None, limits.PAGE_BYTES
    for found_so_far, number in enumerate(tables.owned(query.owner, query.after), 1):
        notes.update(tables.members(Index.NOTES, number))
        match tables.row(number):
            case Node() as node if not (node.erased or node.is_recap):
                records.append(views.record(tables, node))
                room -= views.page_bytes(tables, node)
            case rows.Session() as session if not session.erased:
                sessions.append(views.session(tables, session))
            case rows.Grant() as grant if not grant.erased:
                grants.append(views.grant(tables, grant))
        if found_so_far == limits.PAGE_ITEMS or room <= 0:
            cursor = number
            break
    found = _notes(tables, sorted(notes))
    return Holdings(records=records, sessions=sessions, grants=grants, notes=found, cursor=cursor)


def _fields(record: Record, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _next_states(node: Node) -> list[State]:
    hopeless = node.tainted or node.kind not in MEMORIES
    out_of_reach = {State.COMMITTED, State.ACTION_SAFE} if hopeless else set()
    return [state for state in State if state in MOVES[node.state] - out_of_reach]


def _recoverability(tables: Tables, node: Node) -> dict[str, Any]:
    """How far taking it back would have to go, and how much of that is beyond repair."""
    below = list(islice(descendants(tables, node), limits.PAGE_SCAN))
    actions = [each for each in (node, *below) if each.deed]
    struck = [(tables.public(action.id), replace(action, tainted=True)) for action in actions]
    return {
        "taken_back": node.tainted,
        "erased": node.erased,
        "descendants": len(below),
        "counted_all": len(below) < limits.PAGE_SCAN,
        "compensable": [name for name, action in struck if action.owed],
        "irreversible": [name for name, action in struck if action.irreversible],
    }


def _actionability(draft: Draft, node: Node) -> dict[str, Any]:
    """The real gate's answer to its writer, in a context where it applies. Nothing is recorded."""
    inside = context_within(draft.body(node).scope)
    trial = commands.Act(
        tool=_ANY_TOOL, basis=(draft.public(node.id),), attempt="", context=inside or None
    )
    # As one of its readers, which its writer need not be.
    reader = rows.Agent(node.agent, tuple(name for clause in node.readers for name in clause))
    fault = rule(View(draft, Actor(reader), trial), rows.Tool(_ANY_TOOL), {}, trial.basis).fault
    return {
        "gate": fault.reason if fault else "open",
        "because_of": draft.public(fault.culprit) if fault and fault.culprit else None,
    }


def _why(tables: Tables, action: Node) -> Iterator[Ground]:
    """Followed along the edges, which a later rebuild of the session does not change."""
    assert action.deed is not None
    asked = action.deed.turn

    def ground(role: Any, node: Node) -> Ground:
        held = was_live(node, action.created)
        record = views.record(tables, node)
        return Ground(role=role, record=record, held_then=held if node.kind in MEMORIES else None)

    yield from (ground("basis", tables.node(n)) for n in action.parents if n != asked)
    if asked:
        yield ground("asked", tables.node(asked))
    seen = {action.id, *action.parents}
    above = (action, *([tables.node(asked)] if asked else []))
    latest_first = [-n for node in above for n in (*node.parents, *node.exposures)]
    heapify(latest_first)
    while latest_first:
        if (number := -heappop(latest_first)) not in seen:
            seen.add(number)
            if not (node := tables.node(number)).is_recap:
                yield ground("given", node)
            ours = node.kind not in MEMORIES and node.session == action.session
            if node.session and (ours or node.kind is Kind.TURN):  # A sender's turns count too.
                for source in (*node.parents, *node.exposures):
                    heappush(latest_first, -source)


def _notes(tables: Tables, numbers: Iterable[int]) -> list[Note]:
    notes = [tables.need(rows.Note, number) for number in numbers]
    return [
        Note(
            id=tables.public(note.id),
            about=[tables.public(number) for number in note.about],
            text=(body := tables.body(note)).text,
            by=body.by,
        )
        for note in notes
        if not (note.erased or note.piece)
    ]
