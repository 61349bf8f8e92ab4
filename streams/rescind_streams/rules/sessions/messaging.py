"""Turns that carry another agent's words, and the stamps by which they find their sender."""

import re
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
from rescind_streams.rules.context.sources import text_of
from rescind_streams.rules.context.timeline import PROMPTS
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.lineage import stamps
from rescind_streams.rules.lineage.stamps import Point
from rescind_streams.rules.text.echoes import Text
from rescind_streams.rules.text.tokens import leaves
from rescind_streams.state.tables import Tables

#: A system prompt that has so many of a sender's words in a row was made from them.
_QUOTED_WORDS = 3
#: So was one that has their id, address or long number. A date may well be in both by itself.
_TELLING = re.compile(r"(?!(?:19|20)\d\d(?:\d{4})?$)(?=.{4}).*[\d@]").match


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
        return link_to(tables, actor, *filter(None, (told, caller)))
    if voice is Voice.INPUT:
        quoted = [point for point in (told, caller) if point and _quotes(tables, message, point)]
        return link_to(tables, actor, *quoted) if quoted else None
    # A helper that goes on with no new message, as after an approval, answers its caller too.
    return (
        link_to(tables, actor, caller) if caller and not senders.is_linked(tables, actor) else None
    )


def link_for_edit(
    tables: Tables, actor: Actor, old: Node, message: Message, *, last: bool
) -> Link | None:
    """A sender's word is behind an edit of the last prompt, or one that adds what it has said."""
    if old.voice not in PROMPTS or not (link := link_for(tables, actor, message, Voice.INPUT)):
        return None
    added = Text(messages.text(message)).vocabulary - text_of(tables.body(old)).vocabulary
    points = filter(None, (actor.told, actor.caller))
    sent = (text for point in points for text in _words_of(tables, point))
    return link if last or actor.abroad or any(added & text.vocabulary for text in sent) else None


def link_to(tables: Tables, actor: Actor, *points: Point) -> Link:
    """With two, the tool call comes last and is the one recorded, so that it gets the answer."""
    exposures = senders.once(node for point in points for node in senders.behind(tables, point))
    # Retention leaves no mark that would destroy the message, and has taken the sender's owner.
    if any(point.session.erased for point in points) and not any(n.doomed for n in exposures):
        raise NotFound("the session that sent this message has been erased")
    parents = senders.once(point.action for point in points if point.action)
    if parents and not actor.told:
        # An adapter reads the helper's history before it adds the task, which owes that nothing.
        own = (n for n in exposures if n.voice and n.session == actor.session_id)
        history = {turn.id for turn in own if turn.id < parents[-1].id}
        exposures = [node for node in exposures if node.id not in history]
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
    prompt = Text(messages.text(message))
    return any(
        (len(sent.words) >= _QUOTED_WORDS and prompt.has(" ".join(sent.words)))
        or any(map(_TELLING, sent.values & prompt.vocabulary))
        for sent in _words_of(tables, point)
    )


def _words_of(tables: Tables, point: Point) -> list[Text]:
    """What a sender may have passed on: the arguments of its call, or else its latest records."""
    if point.action and not point.time:
        arguments = tables.body(point.action).arguments
        return [*map(Text, leaves([*arguments.values()] if isinstance(arguments, dict) else []))]
    return [text_of(tables.body(node)) for node in senders.behind(tables, point)]
