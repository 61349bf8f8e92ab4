"""What happens to an action after the gate, and the grants that let some through."""

from typing import Any

from rescind_schema import limits, messages
from rescind_schema.api import commands, records
from rescind_schema.api.records import Record
from rescind_schema.errors import (
    Forbidden,
    InDoubt,
    Invalid,
)
from rescind_schema.stored import events, rows
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import Approval, Outcome
from rescind_schema.values import micros
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.answers import only
from rescind_streams.rules.context.timeline import place_of
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.gate import approvals
from rescind_streams.rules.gate.conditions import is_filter
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.lineage.ancestry import Ancestry
from rescind_streams.rules.reads import decisions, views
from rescind_streams.rules.sessions import results
from rescind_streams.rules.sessions.turns import Scribe
from rescind_streams.rules.text.where import compile_where
from rescind_streams.state.tables import Tables, missing

#: What a tool can say of its own action.
_REPORTS = (Outcome.DONE, Outcome.FAILED)
#: What an action may be settled as. Settling a compensation as done says that it did not happen.
_SETTLES_AS = {
    Outcome.IN_DOUBT: (Outcome.DONE, Outcome.FAILED),
    Outcome.DONE: (Outcome.COMPENSATED,),
    Outcome.COMPENSATING: (Outcome.COMPENSATED, Outcome.DONE),
}


def settle(draft: Draft, actor: Actor, command: commands.Settle) -> Answer:
    action, outcome = _action(draft, actor, command.action), command.outcome
    assert action.outcome is not None
    if actor.agent and (command.note or command.by):
        raise Forbidden("only the operator may put a note or a name to a settlement")
    # A tool may report after a person, who took it for dead, has settled its action.
    late = actor.agent is not None and action.settled_by_hand and outcome in _REPORTS
    if outcome is action.outcome and not late:
        pass
    elif not late and outcome not in _SETTLES_AS.get(action.outcome, ()):
        raise Invalid(f"action {command.action} is {action.outcome} and cannot become {outcome}")
    elif actor.agent and not late and action.outcome is not Outcome.IN_DOUBT:
        raise Forbidden("only the operator may settle a compensation")
    elif not actor.agent and action.is_running(draft.now) and not action.paused:
        raise Invalid(f"the tool of {command.action} is still running; wait for its result")
    else:
        _record_outcome(draft, actor, action, command, late=late)
    if command.reply is None:
        return Answer((action.id,))
    return Answer((_reply(draft, actor, draft.node(action.id), command.reply).id,))


def _record_outcome(
    draft: Draft, actor: Actor, action: Node, command: commands.Settle, *, late: bool
) -> None:
    # The result of a model's call is kept once, in the turn that answers it, which has the edges
    # to whatever the tool read.
    stored = (late or action.outcome is Outcome.IN_DOUBT) and command.reply is None
    if stored and command.result is not None and not (action.doomed or action.erased):
        results.keep(draft, action, command.result)
    draft.note((action.id,), command.note, command.by)
    if late and (action.outcome is Outcome.FAILED) != (command.outcome is Outcome.FAILED):
        draft.emit(events.ActionFlagged(action.id, True))
    if not late or action.outcome in _REPORTS:  # A compensation is not undone by the news.
        draft.emit(events.ActionSettled(action.id, command.outcome, by_hand=not actor.agent))
    if stored and actor.tracked:
        results.give_settled(draft, actor, action)


def renew(draft: Draft, actor: Actor, command: commands.Renew) -> Answer:
    action = _action(draft, actor, command.action)
    if action.outcome is not Outcome.IN_DOUBT:
        return Answer()
    if command.state == "paused":
        draft.emit(events.ActionLeased(action.id, approvals.deadline(draft), paused=True))
    elif command.state == "lost":
        draft.emit(events.ActionLeased(action.id, None))
    elif action.runs_until is not None and not action.paused:  # It may have been overtaken.
        draft.emit(events.ActionLeased(action.id, lease_ends(draft, action.created)))
    return Answer()


def lease_ends(tables: Tables, began: int) -> int:
    return tables.now + round(1e6 * limits.running_seconds((tables.now - began) / 1e6))


def _reply(draft: Draft, actor: Actor, action: Node, content: str | list[dict[str, Any]]) -> Node:
    scribe = Scribe(draft, actor)
    for asked in scribe.timeline.calls():
        if (asked.turn.id, asked.place) == place_of(action):
            fitted = messages.fitted(asked.call, content)
            message = messages.answer(asked.call, fitted, error=action.outcome is Outcome.FAILED)
            return asked.answer or scribe.answer(message, [action], since=action.id)
    # Its turn was erased or rebuilt away while the tool ran. The outcome is recorded all the same.
    return action


def compensate(draft: Draft, actor: Actor, command: commands.Compensate) -> Answer:
    action = _action(draft, actor, command.action)
    if action.outcome is Outcome.COMPENSATED:
        return Answer((action.id,))
    if action.outcome is Outcome.COMPENSATING:
        raise InDoubt(
            f"the compensation of {command.action} was started and never settled; find out what "
            "happened, then settle the action as 'compensated' or 'done'",
            command.action,
        )
    if not (action.owed or (action.irreversible and action.outcome is Outcome.DONE)):
        raise Invalid(f"no compensation is owed for {command.action}; see space.pending()")
    if action.erased:
        raise Invalid(f"{command.action} was erased with its arguments; settle it by hand")
    draft.emit(events.ActionSettled(action.id, Outcome.COMPENSATING))
    return Answer((action.id,))


def acknowledge(draft: Draft, actor: Actor, command: commands.Acknowledge) -> Answer:
    action = _action(draft, actor, command.action)
    listed = (action.irreversible or action.owed) and not action.acknowledged
    if listed or action.contradicted:
        draft.note((action.id,), command.note, command.by)
    elif not action.acknowledged:
        raise Invalid(f"no repair has listed {command.action}; see space.pending()")
    if listed:
        draft.emit(events.ActionAcknowledged(action.id))
    if action.contradicted:
        draft.emit(events.ActionFlagged(action.id, False))
    return Answer((action.id,))


def decide(draft: Draft, actor: Actor, command: commands.Decide) -> Answer:
    request = _action(draft, actor, command.request)
    wanted = Approval.APPROVED if isinstance(command, commands.Approve) else Approval.DENIED
    if (now := decisions.standing(request, draft.now)) is None:
        raise Invalid(f"{command.request} is no request for approval; see space.pending()")
    if Ancestry(draft).tainted(request):
        raise Invalid(f"{command.request} rests on something that was taken back, and is void")
    if now is not wanted:
        if now not in (Approval.WAITING, Approval.APPROVED):
            raise Invalid(f"{command.request} is {now}, and can no longer be {wanted}")
        draft.note((request.id,), command.note, command.by, name=decisions.DECISION)
        approvals.change(draft, request, wanted)
    return Answer((request.id,))


def grant(draft: Draft, actor: Actor, command: commands.GrantTool) -> Answer:
    if command.arguments and is_filter(command.arguments):
        compile_where(command.arguments)
    expires = micros(command.expires) if command.expires else None
    if command.seconds is not None:
        expires = draft.now + round(command.seconds * 1e6)
    if expires is not None and expires <= draft.now:
        raise Invalid("the grant would already have expired")
    row = rows.Grant(
        draft.new_id(), command.tool, draft.now, command.uses, command.max_risk, expires, command.to
    )
    draft.attach_body(row.id, Body(owner=command.owner, arguments=command.arguments, by=command.by))
    draft.emit(events.GrantChanged(row))
    return Answer((row.id,))


def _action(tables: Tables, actor: Actor, public_id: str) -> Node:
    node = tables.resolve(Node, public_id)
    if actor.agent and node.agent != actor.agent.name:
        raise missing(public_id)
    if actor.owner and tables.body(node).owner not in (None, actor.owner):
        raise missing(public_id)
    if node.deed is None:
        raise Invalid(f"{public_id} is of kind '{node.kind}', not an action")
    return node


def settled(tables: Tables, command: commands.Settle, decided: Decided) -> Record:
    node = tables.node(only(decided.answer))
    withhold = bool(command.agent) and Ancestry(tables).tainted(node)
    shows = results.shown_to(tables, command.agent, None) if command.agent else None
    return views.record(tables, node, withhold=withhold, shows=shows)


def claimed(tables: Tables, command: commands.Compensate, decided: Decided) -> commands.Decision:
    action = tables.node(only(decided.answer))
    return commands.Decision(views.record(tables, action), action.outcome is Outcome.COMPENSATING)


def granted(tables: Tables, command: commands.GrantTool, decided: Decided) -> records.Grant:
    return views.grant(tables, tables.need(rows.Grant, only(decided.answer)))
