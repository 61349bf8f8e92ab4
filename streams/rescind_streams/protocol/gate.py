"""What an action rests on, and whether that allows it (G2)."""

from typing import Any

from rescind_schema import rows
from rescind_schema.rows import Node
from rescind_schema.values import canonical
from rescind_schema.words import MEMORIES, STAGED, Reason, Risk
from rescind_streams.protocol import slots
from rescind_streams.protocol.actor import Actor, cite
from rescind_streams.protocol.ancestry import Fault, displaced, lines_of, valid
from rescind_streams.protocol.commit import open_transactions
from rescind_streams.protocol.deeds import repeated
from rescind_streams.protocol.restrictions import inherit, may_read
from rescind_streams.protocol.timeline import Timeline
from rescind_streams.protocol.visibility import View
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables, missing


def basis_of(view: View, named: tuple[str, ...] | None, *, gated: bool) -> list[Node]:
    tables, actor = view.tables, view.actor
    if named is None:
        return _default_basis(view, actor.session) if gated and actor.session else []
    basis = cite(tables, actor, named)
    for node in basis:
        if view.owner and tables.body(node).owner not in (None, view.owner):
            raise missing(tables.public(node.id))
    return basis


def _default_basis(view: View, session: rows.Session) -> list[Node]:
    """The memories that a session was given, less those whose successor it knows too."""
    tables = view.tables
    given = {n.id: n for n in Timeline(tables, session).given() if n.kind in MEMORIES}
    out_of_date = [node for node in given.values() if _lapsed(view, node)]
    for node in out_of_date:
        successors = [
            holder
            for line in lines_of(tables, node)
            for holder in slots.holders(tables, line)
            if (holder.id in given or holder.session == session.id) and not _lapsed(view, holder)
        ]
        if successors:
            del given[node.id]
            given |= {holder.id: holder for holder in successors}
    return list(given.values())


def _lapsed(view: View, node: Node) -> Reason | None:
    if reason := displaced(node):
        return reason
    if not valid(node, view.at):
        return Reason.EXPIRED
    if node.live and view.shadowed(node, view.tables.body(node)):
        return Reason.SUPERSEDED
    return None


def check(view: View, tool: rows.Tool, arguments: Any, basis: list[Node]) -> Fault | None:
    tables, session = view.tables, view.actor.session
    if session and (view.actor.outdated or Timeline(tables, session).is_tainted()):
        return Fault(Reason.TAINTED)
    if not session and not basis:
        return Fault(Reason.NO_BASIS)
    if revoked := next(filter(view.ancestry.tainted, basis), None):
        return Fault(Reason.REVOKED, revoked.id)
    if fault := next(view.ancestry.faults(basis, lambda node: _lapsed(view, node)), None):
        return fault
    for node in basis:
        if not (view.in_scope(tables.body(node)) and may_read(view.actor.agent, node.readers)):
            return Fault(Reason.OUT_OF_SCOPE, node.id)
    if len(inherit(tables, basis, view.owner).owners) > 1:
        return Fault(Reason.LAUNDERING)
    return _in_flight(tables, view.actor, basis) or repeated(tables, tool.name, arguments)


def _in_flight(tables: Tables, actor: Actor, basis: list[Node]) -> Fault | None:
    subjects = None
    for transaction in open_transactions(tables):
        if transaction.expires <= tables.now:
            continue
        anything = tables.policy.strict or (
            actor.session and transaction.session == actor.session_id
        )
        subjects = subjects or {tables.body(node).subject for node in basis} - {None}
        for node in map(tables.node, tables.members(Index.STAGED, transaction.id)):
            if node.state in STAGED and (anything or tables.body(node).subject in subjects):
                return Fault(Reason.IN_FLIGHT, node.id)
    return None


def find_grant(view: View, tool: rows.Tool, arguments: Any, basis: list[Node]) -> rows.Grant | None:
    """A grant that covers the action. One made for these very arguments is used first."""
    tables = view.tables
    owner = next(iter(inherit(tables, basis, view.owner).owners), None)
    general = None
    for number in tables.members(Index.UNSPENT_GRANTS):
        grant = tables.need(rows.Grant, number)
        if covers(tables, grant, tool.name, view.actor.writer.name, owner, view.risk, arguments):
            if tables.body(grant).arguments is not None:
                return grant
            general = general or grant
    return general


def covers(
    tables: Tables,
    grant: rows.Grant,
    tool: str,
    agent: str,
    owner: str | None,
    risk: Risk,
    arguments: Any,
) -> bool:
    return (
        grant.tool == tool
        and grant.uses > 0
        and not (grant.revoked or grant.erased)
        and grant.agent in (None, agent)
        and (grant.expires is None or tables.now < grant.expires)
        and not (grant.max_risk and risk.above(grant.max_risk))
        and (terms := tables.body(grant)).owner in (None, owner)
        and (terms.arguments is None or canonical(terms.arguments) == canonical(arguments))
    )
