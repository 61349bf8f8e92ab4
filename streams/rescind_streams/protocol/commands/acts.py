"""Asking the gate for an action and recording it, in one atomic step (G2)."""

from typing import Any

from msgspec.structs import replace

from rescind_schema import commands, events, messages
from rescind_schema.contents import Body
from rescind_schema.errors import Invalid
from rescind_schema.rows import Answer, Deed, Node, Tool
from rescind_schema.words import Approval, Outcome, Reason
from rescind_streams.protocol.actor import Actor
from rescind_streams.protocol.ancestry import Fault
from rescind_streams.protocol.answers import Acted
from rescind_streams.protocol.commands.handler import Decided
from rescind_streams.protocol.commands.refusals import DEAD_END
from rescind_streams.protocol.draft import Draft
from rescind_streams.protocol.gate import approvals
from rescind_streams.protocol.gate.ruling import Ruling, rule
from rescind_streams.protocol.timeline import Asked, action_for, exposures
from rescind_streams.protocol.turns import Scribe, check_tool_name, derive
from rescind_streams.protocol.visibility import View
from rescind_streams.state.tables import Tables

#: A call whose action ended like this had no effect, and may be tried again.
_NO_EFFECT = (Outcome.FAILED, Outcome.WITHHELD)


def act(draft: Draft, actor: Actor, command: commands.Act) -> Answer:
    asked = _find_call(draft, actor, command.call) if command.call else None
    earlier = action_for(draft, asked) if asked else None
    if asked and earlier:
        if asked.answer:
            return Acted(earlier.id, asked.answer.id).answer()
        if earlier.outcome not in _NO_EFFECT:
            return Acted(earlier.id).answer()
    tool = draft.tool(asked.call.tool if asked else command.tool or "")
    arguments = asked.call.arguments if asked else command.arguments
    view, ruling = _judge(draft, actor, command, tool, arguments)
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
    return Acted(record(replace(deed, attempt=command.attempt), Outcome.IN_DOUBT).id).answer()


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
    draft: Draft, actor: Actor, command: commands.Act, tool: Tool, arguments: Any
) -> tuple[View, Ruling]:
    view = View(draft, actor, command)
    view.risk = view.risk.at_least(tool.risk)
    return view, rule(view, tool, arguments, command.basis)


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
