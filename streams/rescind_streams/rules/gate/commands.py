"""Asking the gate for an action and recording it, in one atomic step (G2)."""

from typing import Any

from msgspec.structs import replace

from rescind_schema import messages
from rescind_schema.api import commands
from rescind_schema.errors import Blocked, Error, Forbidden, Invalid, SessionTainted
from rescind_schema.stored import events, rows
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Answer, Deed, Node, Tool
from rescind_schema.stored.vocabulary import Approval, Outcome, Reason
from rescind_schema.values import canonical
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.answers import Acted
from rescind_streams.rules.context.senders import exposures
from rescind_streams.rules.context.timeline import Asked, action_for
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.gate import approvals, deeds
from rescind_streams.rules.gate.outcomes import lease_ends
from rescind_streams.rules.gate.ruling import Ruling, rule
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.lineage import stamps
from rescind_streams.rules.lineage.ancestry import Fault
from rescind_streams.rules.lineage.restrictions import may_read
from rescind_streams.rules.reads import decisions, views
from rescind_streams.rules.reads.visibility import View
from rescind_streams.rules.refusals import BLOCKED, DEAD_END
from rescind_streams.rules.sessions import results
from rescind_streams.rules.sessions.turns import Scribe, check_tool_name, derive
from rescind_streams.state.tables import Tables

#: A call whose action ended like this had no effect, and may be tried again.
_NO_EFFECT = (Outcome.FAILED, Outcome.WITHHELD)


def act(draft: Draft, actor: Actor, command: commands.Act) -> Answer:
    asked = _find_call(draft, actor, command.call) if command.call else None
    earlier = action_for(draft, asked) if asked else None
    if asked and earlier:
        if asked.answer:
            return Acted(earlier.id, asked.answer.id).answer()
        if earlier.outcome not in _NO_EFFECT and not earlier.paused:
            return Acted(earlier.id).answer()
    tool = draft.tool(asked.call.tool if asked else command.tool or "")
    arguments = command.runs_with(asked.call if asked else None)
    waiting = earlier if asked else deeds.paused(draft, actor.session_id, tool.name, arguments)
    if waiting and waiting.paused and _resume(draft, actor, command, waiting, arguments):
        return Acted(waiting.id).answer()
    view, ruling = _judge(draft, actor, command, tool, arguments)
    if waiting and waiting.paused and command.key and not ruling.fault:
        return Acted(waiting.id).answer()  # It has just failed, and a key runs only one action.
    if not (asked or ruling.gated):
        actor.check_current()
    turn, place = (asked.turn.id, asked.place) if asked else (0, 0)
    deed = Deed(
        tool.name,
        tool.effect,
        ruling.gated,
        view.risk,
        turn,
        place,
        reference=command.reference or "",
    )

    def record(deed: Deed, outcome: Outcome, **fields: Any) -> Node:
        body = Body(
            owner=view.owner,
            arguments=arguments,
            context=view.context or {},
            grounds=ruling.grounds,
            overrules=[*ruling.overruled] if "approval" in fields else None,
        )
        parents = (
            [asked.turn, *(n for n in ruling.basis if n.id != turn)] if asked else ruling.basis
        )
        exposed = [] if asked else exposures(draft, actor)
        return derive(
            draft,
            actor,
            body,
            parents,
            exposed,
            command.source,
            deed=deed,
            outcome=outcome,
            **fields,
        )

    if (fault := ruling.fault) and draft.policy.gate == "shadow":
        deed = replace(deed, objection=fault.reason, culprit=fault.culprit)
        if fault.reason is Reason.LAUNDERING:
            ruling.basis = []  # No record can come from two owners.
    elif fault:
        if fault.reason is Reason.NEEDS_APPROVAL and ruling.request is None:
            approvals.close_lapsed(draft)
            if ruling.outgrown:
                approvals.change(draft, ruling.outgrown, Approval.EXPIRED)
            ends = approvals.deadline(draft)
            request = record(deed, Outcome.WITHHELD, approval=Approval.WAITING, approval_ends=ends)
            fault = Fault(fault.reason, request.id)
        elif fault.reason is Reason.NEEDS_APPROVAL and (asked is None or earlier):
            # Whoever waits asks again and again, and that is no news.
            return Answer((), *fault)
        elif asked:
            # So that a result which tells the model of the refusal is not taken for the deed.
            Scribe(draft, actor).history(asked, Outcome.WITHHELD)
        draft.emit(events.ActionRefused(actor.writer.name, tool.name, *fault, actor.session_id))
        _warn(draft, actor, ruling.dead_ends)
        return Answer((), *fault, detail=_detail(ruling))

    if ruling.grant:
        draft.emit(events.GrantChanged(replace(ruling.grant, uses=ruling.grant.uses - 1)))
        deed = replace(deed, grant=ruling.grant.id)
    if ruling.request and not fault:
        approvals.change(draft, ruling.request, Approval.USED)
        deed = replace(deed, approval=ruling.request.id)
    lease = lease_ends(draft, draft.now) if command.leased else None
    action = record(replace(deed, attempt=command.attempt), Outcome.IN_DOUBT, runs_until=lease)
    return Acted(action.id).answer()


def _resume(
    draft: Draft, actor: Actor, command: commands.Act, action: Node, arguments: Any
) -> bool:
    """Let a paused tool go on under its action, which keeps the helpers that it has linked.

    If the gate would no longer let it, the action ends and the call is judged as a new one.
    """
    assert action.deed is not None
    same = canonical(draft.body(action).arguments) == canonical(arguments)
    tool = draft.tool(action.deed.tool)
    if (
        not same
        or action.tainted
        or _judge(draft, actor, command, tool, arguments, action)[1].fault
    ):
        draft.emit(events.ActionSettled(action.id, Outcome.FAILED))
        return False
    draft.emit(
        events.ActionLeased(action.id, lease_ends(draft, draft.now), attempt=command.attempt)
    )
    return True


def request_approval(draft: Draft, actor: Actor, command: commands.RequestApproval) -> Answer:
    """Go on to `act` only where that would refuse the call until a person has decided."""
    tool = draft.tool(command.tool)
    if draft.policy.gate == "shadow" or not approvals.is_needed(tool, command.arguments):
        return Answer()
    call = commands.Act(tool=tool.name, arguments=command.arguments, attempt="")
    fault = _judge(draft, actor, call, tool, call.arguments)[1].fault
    if fault is None or fault.reason is not Reason.NEEDS_APPROVAL:
        return Answer()
    return Answer((act(draft, actor, call).culprit,))


def requested(tables: Tables, command: commands.RequestApproval, decided: Decided) -> str | None:
    return next(map(tables.public, decided.answer.ids), None)


def _judge(
    draft: Draft,
    actor: Actor,
    command: commands.Act,
    tool: Tool,
    arguments: Any,
    resumed: Node | None = None,
) -> tuple[View, Ruling]:
    view = View(draft, actor, command)
    view.risk = view.risk.at_least(tool.risk)
    return view, rule(view, tool, arguments, command.basis, resumed)


def _warn(draft: Draft, actor: Actor, dead_ends: set[int]) -> None:
    if actor.session and not dead_ends.issubset(actor.session.warned):
        warned = tuple(sorted({*actor.session.warned, *dead_ends}))
        draft.emit(events.SessionWarned(actor.session.id, warned, draft.last_id))


def _detail(ruling: Ruling) -> str:
    assert ruling.fault is not None
    if ruling.fault.culprit in ruling.dead_ends:
        return DEAD_END
    return ruling.detail if ruling.fault.reason is Reason.UNGROUNDED else ""


def _find_call(draft: Draft, actor: Actor, item: dict[str, Any]) -> Asked:
    """The turn that made a call. If the session lacks it, the call is added as one."""
    call = messages.as_call(item)
    assert call is not None
    if not isinstance(call.arguments, dict):
        raise Invalid(f"the arguments of the call to '{call.tool}' are not a JSON object")
    check_tool_name(call.tool)
    scribe = Scribe(draft, actor)
    nearest = None
    for asked in scribe.timeline.calls():
        if nearest and asked.turn.id != nearest.turn.id:
            break
        if asked.call[:3] == call[:3]:
            if asked.answer is None:
                return asked
            nearest = nearest or asked
    if nearest:
        return nearest
    return Asked(scribe.add(messages.asking(call, item)), 0, call, None)


def decision(tables: Tables, command: commands.Act, decided: Decided) -> commands.Decision | Error:
    answer = decided.answer
    if answer.refusal:
        culprit = f" ({tables.public(answer.culprit)})" if answer.culprit else ""
        why = BLOCKED[answer.refusal].format(of=culprit)
        detail = answer.detail
        if answer.refusal is Reason.DENIED:
            detail = decisions.decision_on(tables, answer.culprit)[1]
        said = f"the action was blocked ({answer.refusal}): {why}{f' ({detail})' if detail else ''}"
        if answer.refusal is Reason.TAINTED:
            return SessionTainted(said)
        waits = answer.refusal in (Reason.NEEDS_APPROVAL, Reason.DENIED)
        return Blocked(said, answer.refusal, tables.public(answer.culprit) if waits else None)
    nodes = [tables.node(number) for number in Acted.of(answer) if number]
    action = nodes[0]
    assert action.deed is not None
    owner = tables.body(action).owner
    here = tables.resolve(rows.Session, command.session) if command.session else None
    asking_for = tables.body(here).owner if here else command.owner
    # An action may have inherited, from another agent's message, readers that leave out its own.
    readable = may_read(tables.agent(command.agent or ""), action.readers)
    own = here is not None and action.session == here.id
    if not (readable or own) or (owner and asking_for not in (None, owner)):
        return Forbidden(
            "this key was used for an action that you may not read; it was not run again"
        )
    run = action.outcome is Outcome.IN_DOUBT and action.deed.attempt == command.attempt
    shows = results.shown_to(tables, command.agent or "", asking_for)
    shown = [views.record(tables, n, withhold=not shows(n), shows=shows) for n in nodes]
    stamp = stamps.write(tables, action, 0) if run and own else None
    return commands.Decision(shown[0], run, shown[1] if shown[1:] else None, stamp)
