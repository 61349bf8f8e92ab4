"""The gate's answer to one call. Nothing is written here."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rescind_schema.errors import Invalid
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import STAGED, Approval, Effect, Reason, State
from rescind_streams.rules.actor import Actor, cite
from rescind_streams.rules.context.inputs import Inputs
from rescind_streams.rules.context.timeline import Timeline
from rescind_streams.rules.gate import approvals
from rescind_streams.rules.gate.arguments import values_at
from rescind_streams.rules.gate.basis import dead_ends, default_basis, lapsed
from rescind_streams.rules.gate.deeds import repeated
from rescind_streams.rules.gate.grants import find_grant
from rescind_streams.rules.gate.grounds import Grounds, is_mature
from rescind_streams.rules.lineage.ancestry import Fault
from rescind_streams.rules.lineage.restrictions import inherit, may_read
from rescind_streams.rules.reads.staleness import Soundness
from rescind_streams.rules.reads.visibility import View
from rescind_streams.rules.records.commit import open_transactions
from rescind_streams.rules.text.echoes import Text
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables, missing

#: Arguments that one refusal names.
_NAMED = 5


@dataclass(slots=True)
class Ruling:
    """What a call rests on, and what speaks for it or against it.

    Attributes:
        gated: Its basis was checked.
        grounds: For the path of each grounded value, its ground or 0.
        detail: What the refusal says beside its reason.
        request: The request for approval that bears on it, if there is one yet.
        dead_ends: Records in its default basis that are out of date and have no successor.
    """

    gated: bool
    basis: list[Node]
    grounds: dict[str, int] = field(default_factory=dict)
    fault: Fault | None = None
    detail: str = ""
    grant: rows.Grant | None = None
    request: Node | None = None
    dead_ends: set[int] = field(default_factory=set)


def rule(view: View, tool: rows.Tool, arguments: Any, named: tuple[str, ...] | None) -> Ruling:
    tables, session = view.tables, view.actor.session
    gated = tool.effect is Effect.IRREVERSIBLE or tool.grounded is not None
    ruling = Ruling(gated, _named_basis(view, named or ()))
    wanting = None
    if gated:
        soundness = Soundness(tables, partial(lapsed, view))
        call = Text(list(values_at(arguments, ["*"]).values()))
        if tool.identity and tables.policy.gate != "shadow":
            values_at(arguments, tool.identity)  # A misspelt path must not pass in silence.
        by_default = session is not None and named is None and tool.grounded is None
        if session and (view.actor.outdated or Timeline(tables, session).is_tainted()):
            ruling.fault = Fault(Reason.TAINTED)
            return ruling
        if session and by_default:
            ruling.basis = default_basis(view, session, soundness, call)
        wanting = _immature(tables, tool, ruling.basis)
        if tool.grounded is not None:
            wanting = _ground(view, tool, arguments, ruling, soundness) or wanting
        faults = _faults(view, ruling.basis, soundness, call)
        if faults:
            ruling.fault = faults[0]
            ruling.dead_ends = dead_ends(view, faults) if by_default else set()
            return ruling
    owner = next(iter(inherit(tables, ruling.basis, view.owner).owners), None)
    if tool.effect is Effect.IRREVERSIBLE and (again := repeated(tables, tool, arguments, owner)):
        ruling.fault = again
    elif approvals.is_needed(tool, arguments):
        _ask_a_person(view, tool, arguments, owner, ruling)
    elif wanting := _needs_grant(view, tool, ruling) or wanting:
        ruling.grant = find_grant(view, tool, arguments, owner)
        ruling.fault = None if ruling.grant else wanting
    return ruling


def _named_basis(view: View, named: tuple[str, ...]) -> list[Node]:
    basis = cite(view.tables, view.actor, named)
    for node in basis:
        if view.owner and view.tables.body(node).owner not in (None, view.owner):
            raise missing(view.tables.public(node.id))
    return basis


def _immature(tables: Tables, tool: rows.Tool, basis: list[Node]) -> Fault | None:
    """A tool with grounded arguments may also rest on whatever could be a ground."""

    def could_ground(node: Node) -> bool:
        sources = Inputs(tables).sources_in(node.id) if tool.grounded is not None else []
        return bool(sources) and all(is_mature(tables, source) for source in sources)

    weak = (
        node for node in basis if node.state is not State.ACTION_SAFE and not could_ground(node)
    )
    return next((Fault(Reason.IMMATURE, node.id) for node in weak), None)


def _ground(
    view: View, tool: rows.Tool, arguments: Any, ruling: Ruling, soundness: Soundness
) -> Fault | None:
    """Add the ground of each value to the basis."""
    try:
        values = {path: Text(v) for path, v in values_at(arguments, tool.grounded or ()).items()}
    except Invalid:
        if view.tables.policy.gate == "shadow":
            return Fault(Reason.UNGROUNDED)
        raise
    grounds = Grounds(view, ruling.basis, soundness)
    ruling.grounds = {path: grounds.of(value) for path, value in values.items() if value.pieces}
    found = (view.tables.node(number) for number in ruling.grounds.values() if number)
    ruling.basis = list({node.id: node for node in (*ruling.basis, *found)}.values())
    lacking = [path for path, number in ruling.grounds.items() if not number]
    ruling.detail = "; ".join(f"`{p}`: {grounds.why_not(values[p])}" for p in lacking[:_NAMED])
    return Fault(Reason.UNGROUNDED) if lacking else None


def _faults(view: View, basis: list[Node], soundness: Soundness, call: Text) -> list[Fault]:
    """What no grant and no approval makes up for."""
    tables = view.tables
    if not view.actor.session and not basis:
        return [Fault(Reason.NO_BASIS)]
    if revoked := next(filter(view.ancestry.tainted, basis), None):
        return [Fault(Reason.REVOKED, revoked.id)]
    if faults := list(soundness.faults(basis, call)):
        return faults
    for node in basis:
        if not (view.in_scope(tables.body(node)) and may_read(view.actor.agent, node.readers)):
            return [Fault(Reason.OUT_OF_SCOPE, node.id)]
    if len(inherit(tables, basis, view.owner).owners) > 1:
        return [Fault(Reason.LAUNDERING)]
    return list(filter(None, [_in_flight(tables, view.actor, basis)]))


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


def _needs_grant(view: View, tool: rows.Tool, ruling: Ruling) -> Fault | None:
    only_preferences = ruling.gated and ruling.basis and all(map(view.only_weighs, ruling.basis))
    return Fault(Reason.NEEDS_GRANT) if tool.needs_grant or only_preferences else None


def _ask_a_person(
    view: View, tool: rows.Tool, arguments: Any, owner: str | None, ruling: Ruling
) -> None:
    """An approval covers whatever a grant would. A grant does not stand in for one."""
    request = ruling.request = approvals.find(view.tables, view.actor, tool.name, arguments, owner)
    if request is None or request.approval is not Approval.APPROVED:
        denied = request is not None and request.approval is Approval.DENIED
        reason = Reason.DENIED if denied else Reason.NEEDS_APPROVAL
        ruling.fault = Fault(reason, request.id if request else 0)
