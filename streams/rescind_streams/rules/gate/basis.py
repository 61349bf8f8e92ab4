"""What an action rests on when its tool names no grounded arguments and its caller no basis."""

from typing import Any

from rescind_schema.stored import rows
from rescind_schema.stored.rows import Given, Node
from rescind_schema.stored.vocabulary import MEMORIES, Kind, Reason, Risk, State, Voice
from rescind_streams.rules.context.inputs import Inputs
from rescind_streams.rules.context.sources import text_of
from rescind_streams.rules.context.timeline import Timeline
from rescind_streams.rules.lineage.ancestry import Fault, displaced, lines_of, valid
from rescind_streams.rules.reads.staleness import Soundness
from rescind_streams.rules.reads.visibility import View
from rescind_streams.rules.records import slots
from rescind_streams.rules.text.echoes import Text, echoes
from rescind_streams.rules.text.exact import Exact, Value
from rescind_streams.state.tables import Tables

_OUT_OF_DATE = (Reason.EXPIRED, Reason.SUPERSEDED, Reason.QUARANTINED)


def lapsed(view: View, node: Node) -> Reason | None:
    """Why a record's value does not hold for this caller now."""
    if reason := displaced(node):
        return reason
    if not valid(node, view.at):
        return Reason.EXPIRED
    if node.live and view.shadowed(node, view.tables.body(node)):
        return Reason.SUPERSEDED
    return None


def default_basis(
    view: View, session: rows.Session, inputs: Inputs, soundness: Soundness, call: Text
) -> list[Node]:
    """The memories that a session was given, and all that it has from distrusted sources.

    A memory that is out of date gives way to its successor, if the session knows that too.
    """
    tables = view.tables
    given = {n.id: n for n in map(tables.node, sorted(inputs.records())) if n.kind in MEMORIES}
    for node in [node for node in given.values() if lapsed(view, node)]:
        known = [
            holder
            for holder in _successors(view, node)
            if holder.id in given or holder.session == session.id
        ]
        if known:
            del given[node.id]
            given |= {holder.id: holder for holder in known}
    memories = list(given.values())
    if session.warned and _has_moved_on(view, session):
        memories = [n for n in memories if not _is_excused(n, session, soundness, inputs, call)]
    distrusted = (tables.node(number) for number in inputs.distrusted())
    return [*memories, *(node for node in distrusted if node.kind not in MEMORIES)]


def unvouched(tables: Tables, basis: list[Node], values: list[Any]) -> list[Text]:
    """The values of a call that an immature memory may have supplied.

    A price is shared by every note that mentions it. So a value is left out if an action-safe
    memory of the basis has it as its own `value`, or a document states it.
    """
    safe = [node for node in basis if node.state is State.ACTION_SAFE]
    if len(safe) == len(basis):
        return []
    bodies = ((node.kind, tables.body(node)) for node in safe)
    stated = [Exact(body.text if kind is Kind.PASSAGE else body.value) for kind, body in bodies]
    return [Text(v.raw) for v in map(Value, values) if not any(each.gives(v) for each in stated)]


def is_bystander(view: View, inputs: Inputs, node: Node, arguments: list[Text]) -> bool:
    """Whether an immature memory of the default basis shares no value with the call.

    A distrusted one may have steered the call without lending it a value, and at high risk any may.
    """
    if (
        node.kind not in MEMORIES
        or node.state is State.ACTION_SAFE
        or node.authority < view.tables.policy.default_trust
        or view.risk.above(Risk.MEDIUM)
    ):
        return False
    # Whom a memory is about says nothing of what it claims, and most calls name their owner.
    owner = Text(view.tables.body(node).owner).vocabulary
    return not any(
        source.text.holds(value) or (source.text.values & value.vocabulary) - owner
        for source in inputs.sources_in(node.id)
        for value in arguments
        if value.vocabulary - owner
    )


def dead_ends(view: View, faults: list[Fault]) -> set[int]:
    """The culprits that are out of date with nothing that the caller could read in their place."""
    stale = (view.tables.node(fault.culprit) for fault in faults if fault.reason in _OUT_OF_DATE)
    return {node.id for node in stale if not any(map(view.serves, _successors(view, node)))}


def _successors(view: View, node: Node) -> list[Node]:
    lines = sorted(lines_of(view.tables, node))
    holders = (holder for line in lines for holder in slots.holders(view.tables, line))
    return [holder for holder in holders if not lapsed(view, holder)]


def _has_moved_on(view: View, session: rows.Session) -> bool:
    """Whether it has read again, or heard from its user, since the gate last warned it."""
    for item in Timeline(view.tables, session).walk(reverse=True):
        if item.id <= session.warned_at:
            break
        if isinstance(item, Given) or item.voice is Voice.INPUT:
            return True
    return False


def _is_excused(
    node: Node, session: rows.Session, soundness: Soundness, inputs: Inputs, call: Text
) -> bool:
    """Whether the session knows all that is wrong with a record, and the call does not use it."""
    culprits = {fault.culprit for fault in soundness.faults([node], call)}
    if not culprits or not culprits.issubset(session.warned):
        return False
    tables, stale = inputs.tables, {node.id, *culprits}
    sound = inputs.given_by(lambda source: source.id not in stale)
    return not any(echoes(call, text_of(tables.body(tables.node(n))), sound) for n in stale)
