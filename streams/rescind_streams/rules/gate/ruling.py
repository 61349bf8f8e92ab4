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
from rescind_streams.rules.context.senders import exposures
from rescind_streams.rules.context.timeline import Timeline
from rescind_streams.rules.gate import approvals
from rescind_streams.rules.gate.arguments import values_at
from rescind_streams.rules.gate.basis import (
    dead_ends,
    default_basis,
    is_bystander,
    lapsed,
    unvouched,
)
from rescind_streams.rules.gate.deeds import repeated
from rescind_streams.rules.gate.grants import find_grant
from rescind_streams.rules.gate.grounds import Grounds, is_mature, speaks_for_owner
from rescind_streams.rules.gate.relays import Relays
from rescind_streams.rules.lineage.ancestry import Fault
from rescind_streams.rules.lineage.restrictions import inherit, may_read
from rescind_streams.rules.reads.staleness import Soundness
from rescind_streams.rules.reads.visibility import View
from rescind_streams.rules.records.commit import open_transactions
from rescind_streams.rules.text.echoes import Text
from rescind_streams.rules.text.exact import Value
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
        overruled: The refusals that an approval would overrule.
        outgrown: An earlier request that did not show all of those, and so no longer counts.
        dead_ends: Records in its default basis that are out of date and have no successor.
    """

    gated: bool
    basis: list[Node]
    grounds: dict[str, int] = field(default_factory=dict)
    fault: Fault | None = None
    detail: str = ""
    grant: rows.Grant | None = None
    request: Node | None = None
    overruled: list[Reason] = field(default_factory=list)
    outgrown: Node | None = None
    dead_ends: set[int] = field(default_factory=set)


def rule(
    view: View,
    tool: rows.Tool,
    arguments: Any,
    named: tuple[str, ...] | None,
    resumed: Node | None = None,
) -> Ruling:
    """`resumed` is the call's own action, if its tool was paused and is to go on."""
    tables = view.tables
    gated = tool.effect is Effect.IRREVERSIBLE or tool.grounded is not None
    ruling = Ruling(gated, _named_basis(view, named or ()))
    wanting = _weigh(view, tool, arguments, ruling, by_default=named is None) if gated else []
    if ruling.fault:
        return ruling
    wanting = [*filter(None, [_needs_grant(view, tool, ruling)]), *wanting]
    owner = next(iter(inherit(tables, ruling.basis, view.owner).owners), None)
    if resumed and resumed.deed:
        allowed = resumed.deed.grant or resumed.deed.approval
        ruling.fault = None if allowed else next(iter(wanting), None)
    elif tool.effect is Effect.IRREVERSIBLE and (
        again := repeated(tables, view.actor, tool, arguments, owner)
    ):
        ruling.fault = again
    elif approvals.is_needed(tool, arguments):
        ruling.overruled = [fault.reason for fault in wanting]
        _ask_a_person(view, tool, arguments, owner, ruling)
    elif wanting:
        ruling.grant = find_grant(view, tool, arguments, owner)
        ruling.fault = None if ruling.grant else wanting[0]
    return ruling


def _weigh(
    view: View, tool: rows.Tool, arguments: Any, ruling: Ruling, *, by_default: bool
) -> list[Fault]:
    """Work out the basis and its fault. Returns the refusals that a person could overrule."""
    tables, session = view.tables, view.actor.session
    soundness, relays = Soundness(tables, partial(lapsed, view)), Relays(view)
    values = list(values_at(arguments, ["*"]).values())
    call = Text(values)
    if tool.identity and tables.policy.gate != "shadow":
        values_at(arguments, tool.identity)  # A misspelt path must not pass in silence.
    if _is_tainted(view):
        ruling.fault = Fault(Reason.TAINTED)
        return []
    by_default = by_default and session is not None and tool.grounded is None
    if session and by_default:
        ruling.basis = default_basis(view, session, relays.inputs, soundness, call)
    wanting = [] if by_default else [_immature(view, tool, ruling.basis)]
    if tool.grounded is not None:
        wanting.insert(0, _ground(relays, tool, arguments, ruling, soundness))
    if faults := _faults(relays, ruling.basis, soundness, call):
        ruling.fault = faults[0]
        ruling.dead_ends = dead_ends(view, faults) if by_default else set()
    elif by_default:
        # Whatever is wrong with a memory counts. That it is only immature counts if it is used.
        texts = unvouched(tables, ruling.basis, values)
        ruling.basis = [n for n in ruling.basis if not is_bystander(view, relays.inputs, n, texts)]
        weak = [node for node in ruling.basis if not speaks_for_owner(view, node)]
        wanting.append(_immature(view, tool, weak))
    return [fault for fault in wanting if fault]


def _is_tainted(view: View) -> bool:
    tables, actor = view.tables, view.actor
    if actor.session and (actor.outdated or Timeline(tables, actor.session).is_tainted()):
        return True
    told = exposures(tables, actor) if actor.told or actor.caller else ()
    return any(map(view.ancestry.tainted, told))


def _named_basis(view: View, named: tuple[str, ...]) -> list[Node]:
    basis = cite(view.tables, view.actor, named)
    for node in basis:
        if view.owner and view.tables.body(node).owner not in (None, view.owner):
            raise missing(view.tables.public(node.id))
    return basis


def _immature(view: View, tool: rows.Tool, basis: list[Node]) -> Fault | None:
    """A tool with grounded arguments may also rest on whatever could be a ground."""

    def could_ground(node: Node) -> bool:
        sources = Inputs(view.tables).sources_in(node.id) if tool.grounded is not None else []
        return bool(sources) and all(is_mature(view, source) for source in sources)

    weak = (
        node for node in basis if node.state is not State.ACTION_SAFE and not could_ground(node)
    )
    return next((Fault(Reason.IMMATURE, node.id) for node in weak), None)


def _ground(
    relays: Relays, tool: rows.Tool, arguments: Any, ruling: Ruling, soundness: Soundness
) -> Fault | None:
    """Add the ground of each value to the basis."""
    view = relays.view
    try:
        values = {path: Value(v) for path, v in values_at(arguments, tool.grounded or ()).items()}
    except Invalid:
        if view.tables.policy.gate == "shadow":
            return Fault(Reason.UNGROUNDED)
        raise
    grounds = Grounds(relays, ruling.basis, soundness)
    ruling.grounds = {path: grounds.of(value) for path, value in values.items() if value.tokens}
    found = (view.tables.node(number) for number in ruling.grounds.values() if number)
    ruling.basis = list({node.id: node for node in (*ruling.basis, *found)}.values())
    lacking = [path for path, number in ruling.grounds.items() if not number]
    ruling.detail = "; ".join(f"`{p}`: {grounds.why_not(values[p])}" for p in lacking[:_NAMED])
    return Fault(Reason.UNGROUNDED) if lacking else None


def _faults(relays: Relays, basis: list[Node], soundness: Soundness, call: Text) -> list[Fault]:
    """What no grant and no approval makes up for."""
    view, tables = relays.view, relays.view.tables
    if not view.actor.session and not basis:
        return [Fault(Reason.NO_BASIS)]
    if revoked := next(filter(view.ancestry.tainted, basis), None):
        return [Fault(Reason.REVOKED, revoked.id)]
    if faults := list(soundness.faults(basis, call)):
        return faults
    for node in basis:
        body, views = tables.body(node), relays.views_of(node)
        if not any(v.in_scope(body) and may_read(v.actor.agent, node.readers) for v in views):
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
    request = approvals.find(view.tables, view.actor, tool.name, arguments, owner)
    if request and request.approval is not Approval.DENIED:
        shown = view.tables.body(request).overrules
        if shown is not None and not set(ruling.overruled) <= set(shown):
            ruling.outgrown, request = request, None
    ruling.request = request
    if request is None or request.approval is not Approval.APPROVED:
        denied = request is not None and request.approval is Approval.DENIED
        reason = Reason.DENIED if denied else Reason.NEEDS_APPROVAL
        ruling.fault = Fault(reason, request.id if request else 0)
