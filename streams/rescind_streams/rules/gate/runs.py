"""What belongs together in a run of an agent, decided together so that it takes one request.

A set-up comes with the model's turn that was made under it, a turn that calls tools comes with the
gate's first question about them, and an action's outcome comes with its result. So does the key
of a checkpoint with the turns that it holds.
"""

import json
from itertools import islice

from msgspec import structs

from rescind_schema import messages
from rescind_schema.api import commands
from rescind_schema.messages import summaries
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Answer
from rescind_schema.stored.vocabulary import Outcome
from rescind_streams.rules.actor import Actor, is_outdated
from rescind_streams.rules.answers import only
from rescind_streams.rules.context.blobs import whole_message
from rescind_streams.rules.context.timeline import Timeline, actions_answered
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.gate import commands as gate
from rescind_streams.rules.gate import outcomes
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.reads import views
from rescind_streams.rules.sessions import commands as sessions
from rescind_streams.rules.sessions import seals, setups
from rescind_streams.state.tables import Tables


def resume(draft: Draft, actor: Actor, command: commands.Resume) -> Answer:
    if actor.session:
        return Answer((actor.session.id,))
    opening = commands.OpenSession(name=command.name, owner=command.owner)
    return sessions.open_session(draft, actor, opening)


def resumed(tables: Tables, command: commands.Resume, decided: Decided) -> commands.Resumed:
    session = tables.need(rows.Session, only(decided.answer))
    timeline = Timeline(tables, session)
    turns = reversed(list(islice(timeline.turns(reverse=True), command.last)))
    said = (summaries.unmarked(whole_message(tables, turn)) for turn in turns)
    declared = filter(None, (tables.find(rows.Tool, f"tool/{name}") for name in command.tools))
    return commands.Resumed(
        session=views.session(tables, session),
        messages=None if timeline.is_tainted() else list(said),
        outdated=is_outdated(tables, session, command.held or tables.public(session.id)),
        just_rebuilt=next(timeline.turns(reverse=True), session).id < session.rebuild,
        tools={
            tool.name: structs.asdict(tool)
            | {"approve_when": json.loads(tool.approve_when or "null")}
            for tool in declared
        },
    )


def add_turns(draft: Draft, actor: Actor, command: commands.AddTurns) -> Answer:
    if command.setup:
        setups.record_setup(draft, actor, commands.RecordSetup(setup=command.setup))
    added = sessions.add_turns(draft, actor, command)
    for turn, number in zip(command.turns, added.ids, strict=False) if command.outcomes else ():
        for result in messages.results(turn.message)[:1]:
            if outcome := command.outcomes.get(result.id):
                _settle(draft, actor, draft.node(number), outcome)
    if command.seal and added.ids:
        seals.ride(draft, actor, command.seal)
    return added


def act(draft: Draft, actor: Actor, command: commands.Act) -> Answer:
    if command.said:
        turns = [commands.Turn(message=message) for message in command.said]
        adding = commands.AddTurns(turns=turns, setup=command.setup, seal=command.seal)
        add_turns(draft, actor, adding)
    return gate.act(draft, actor, command)


def _settle(draft: Draft, actor: Actor, result: rows.Node, outcome: Outcome) -> None:
    for action in actions_answered(draft, result):
        # Settled within the session, it would count as read by the tools that run beside it.
        named, alone = draft.public(action.id), Actor(actor.agent)
        if outcome is Outcome.IN_DOUBT:
            outcomes.renew(draft, alone, commands.Renew(action=named, state="lost"))
        elif action.outcome is Outcome.IN_DOUBT or action.settled_by_hand:
            outcomes.settle(draft, alone, commands.Settle(action=named, outcome=outcome))
