"""Keeping the edges few in a session that has no model turns, such as a tool server's.

A record links to the model's last turn and to all that came after it. Without such turns that is
all that the session was ever given, and each write would cost more than the one before. So the
ledger then records a *recap*: a turn with no voice and no message, which links to those records and
from then on stands for them. It is in no timeline and no listing. Taint, erasure and restrictions
pass through it as through a model's turn, and whatever asks what a writer had seen opens it up.
"""

from itertools import islice

from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Kind, State
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.timeline import Timeline
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage.restrictions import inherit
from rescind_streams.rules.records.staging import record

#: A recap is due after so many reads and turns with no turn of the model among them.
ITEMS = 32


def record_if_due(draft: Draft, actor: Actor) -> None:
    if actor.session is None or actor.agent is None:
        return
    timeline = Timeline(draft, actor.session)
    if next(islice(timeline.latest(), ITEMS, None), None) is not None:
        write(draft, actor, timeline.frontier())


def write(draft: Draft, actor: Actor, seen: list[Node]) -> None:
    """`seen` has to stand for all that the session was given."""
    assert actor.session is not None and actor.agent is not None
    timeline = Timeline(draft, actor.session)
    inherited = inherit(draft, seen, actor.owner)
    if len(inherited.owners) > 1:
        return  # No record can come from two owners.
    recap = Node(
        draft.new_id(),
        Kind.TURN,
        State.RAW,
        actor.agent.name,
        actor.agent.name,
        0.0,
        draft.now,
        dated=timeline.latest_input(),
        session=actor.session.id,
        readers=inherited.readers,
    )
    body = Body(owner=next(iter(inherited.owners), None), scope=inherited.scope)
    record(draft, recap, body, [], seen)
