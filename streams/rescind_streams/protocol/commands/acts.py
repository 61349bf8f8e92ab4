"""Asking the gate for an action and recording it, in one atomic step (G2)."""

from typing import Any

from msgspec.structs import replace

from rescind_schema import commands, events, messages
from rescind_schema.contents import Body
from rescind_schema.errors import Invalid
from rescind_schema.rows import Answer, Deed
from rescind_schema.words import Effect, Outcome, Reason, State
from rescind_streams.protocol import gate
from rescind_streams.protocol.actor import Actor
from rescind_streams.protocol.ancestry import Fault
from rescind_streams.protocol.answers import Acted
from rescind_streams.protocol.draft import Draft
from rescind_streams.protocol.timeline import Asked, action_for, exposures
from rescind_streams.protocol.turns import Scribe, check_tool_name, derive
from rescind_streams.protocol.visibility import View

#: A call whose action ended like this had no effect, and may be tried again.
_NO_EFFECT = (Outcome.FAILED, Outcome.WITHHELD)


def act(draft: Draft, actor: Actor, command: commands.Act) -> Answer:
    asked = _find_call(draft, actor, command.call) if command.call else None
    if asked and (earlier := action_for(draft, asked)):
        if asked.answer:
            return Acted(earlier.id, asked.answer.id).answer()
        if earlier.outcome not in _NO_EFFECT:
            return Acted(earlier.id).answer()
    tool = draft.tool(asked.call.tool if asked else command.tool or "")
    arguments = asked.call.arguments if asked else command.arguments
    view = View(draft, actor, command)
    view.risk = view.risk.at_least(tool.risk)
    gated = tool.effect is Effect.IRREVERSIBLE
    basis = gate.basis_of(view, command.basis, gated=gated)
    exposed = [] if asked else exposures(draft, actor)

    fault = gate.check(view, tool, arguments, basis) if gated else None
    needs_yes = tool.needs_grant or bool(gated and basis and all(map(view.only_weighs, basis)))
    needs_grant = needs_yes or (gated and any(n.state != State.ACTION_SAFE for n in basis))
    grant = gate.find_grant(view, tool, arguments, basis) if needs_grant and not fault else None
    if needs_grant and not fault and not grant:
        immature = [node.id for node in basis if node.state is not State.ACTION_SAFE]
        fault = Fault(Reason.NEEDS_GRANT) if needs_yes else Fault(Reason.IMMATURE, immature[0])
    if fault:
        name = actor.writer.name
        draft.emit(events.ActionRefused(name, tool.name, *fault, actor.session_id))
        if asked:
            # So that a result which tells the model of the refusal is not taken for the deed.
            Scribe(draft, actor).history(asked, Outcome.WITHHELD)
        return Answer((), *fault)

    if grant:
        draft.emit(events.GrantChanged(replace(grant, uses=grant.uses - 1)))
    turn, place = (asked.turn.id, asked.place) if asked else (0, 0)
    granted = grant.id if grant else 0
    deed = Deed(
        tool.name,
        tool.effect,
        gated,
        view.risk,
        turn,
        place,
        granted,
        command.attempt,
        command.reference or "",
    )
    body = Body(owner=view.owner, arguments=arguments, context=view.context or {})
    parents = [asked.turn, *(n for n in basis if n.id != turn)] if asked else basis
    action = derive(
        draft, actor, body, parents, exposed, command.source, deed=deed, outcome=Outcome.IN_DOUBT
    )
    return Acted(action.id).answer()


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
