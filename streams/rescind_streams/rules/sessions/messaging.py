"""Turns that carry another agent's words, and the stamps by which they find their sender."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rescind_schema import messages
from rescind_schema.api import commands
from rescind_schema.errors import NotFound
from rescind_schema.messages import Message
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context import senders
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.lineage import stamps
from rescind_streams.rules.lineage.stamps import Point
from rescind_streams.rules.text.tokens import leaves
from rescind_streams.state.tables import Tables

#: An argument of this length that a system prompt repeats was put there by the tool.
_QUOTED_CHARS = 8


class Link(NamedTuple):
    """What ties a turn to the agent on whose word it is taken."""

    parents: Sequence[Node] = ()
    exposures: Sequence[Node] = ()
    #: None if the sender is in another space.
    point: Point | None = None


def link_for(tables: Tables, actor: Actor, message: Message, voice: Voice) -> Link | None:
    """None for a turn that is the session's own, or its user's."""
    told, caller = actor.told, actor.caller
    if not (told or caller or actor.abroad) or voice is Voice.RESULT:
        return None
    if voice is Voice.INPUT and not messages.is_instruction(message):
        return link_to(tables, *filter(None, (told, caller)))
    if voice is Voice.INPUT:
        quoted = [point for point in (told, caller) if point and _quotes(tables, message, point)]
        return link_to(tables, *quoted) if quoted else None
    # A helper that goes on with no new message, as after an approval, answers its caller too.
    return link_to(tables, caller) if caller and not senders.is_linked(tables, actor) else None


def link_to(tables: Tables, *points: Point) -> Link:
    """With two, the tool call comes last and is the one recorded, so that it gets the answer."""
    exposures = senders.once(node for point in points for node in senders.behind(tables, point))
    if not exposures and any(point.session.erased for point in points):
        raise NotFound("the session that sent this message has been erased")
    parents = senders.once(point.action for point in points if point.action)
    return Link(parents, exposures, points[-1] if points else None)


def take_stamp(draft: Draft, actor: Actor, command: commands.TakeStamp) -> Answer:
    """Words that were written before a rebuild must not pass for those of the rebuilt session."""
    session = actor.need_session()
    actor.check_current()
    own_call = actor.during.action if actor.during and not actor.caller else None
    return Answer(((own_call or session).id, draft.last_id))


def stamp(tables: Tables, command: commands.TakeStamp, decided: Decided) -> str:
    number, time = decided.answer.ids
    row: Any = tables.row(number)
    return stamps.write(tables, row, time)


def _quotes(tables: Tables, message: Message, point: Point) -> bool:
    arguments = tables.body(point.action).arguments if point.action else None
    values = list(arguments.values()) if isinstance(arguments, dict) else []
    said = messages.text(message)
    return any(len(value) >= _QUOTED_CHARS and value in said for value in leaves(values))
