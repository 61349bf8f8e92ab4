"""Writing the turn for a message that an application has edited.

It gets the voice and the edges of the old turn, and is tied to that, so that taking back either
takes back both. What the application's own code has added to an input is a note on what it left of
that, so a rebuild can keep the input without the addition.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rescind_schema import messages
from rescind_schema.api import commands
from rescind_schema.messages import Message
from rescind_schema.messages.redactions import adds_to, redacted_as
from rescind_schema.stored import events
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.actor import cite
from rescind_streams.rules.context.senders import once
from rescind_streams.rules.context.timeline import (
    Asked,
    action_for,
    actions_answered,
    message_of,
    place_of,
)
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.rebuild import notes
from rescind_streams.rules.rebuild.alignment import Stored
from rescind_streams.rules.rebuild.retelling import Wording
from rescind_streams.rules.sessions.messaging import link_for_edit
from rescind_streams.rules.sessions.turns import Scribe
from rescind_streams.state.tables import Tables


@dataclass
class Editor:
    """For one revision.

    Attributes:
        old: The turns that it revises.
        removed: Those that the history no longer has.
        wording: What the session says, if it is tainted.
    """

    command: commands.Revise
    old: Sequence[Stored]
    removed: Sequence[Node]
    wording: Callable[[], Wording | None]

    def edit(self, scribe: Scribe, place: int, sources: Sequence[int]) -> Node:
        """`place` is the message's, and `sources` those of the old turns that it edits."""
        draft, actor, turn = scribe.draft, scribe.actor, self.command.turns[place]
        (old, was), earlier = self.old[sources[0]], [self.old[at].turn for at in sources]
        is_added_to = place in self.command.notes and adds_to(was, turn.message)
        if not (old.noted or (is_added_to and old.voice is Voice.INPUT)):
            return self._version(scribe, place, earlier, turn.message)
        if not old.noted and (left := redacted_as(was, was, turn.message)) != was:
            old = self._version(Scribe(draft, actor, items=[]), place, earlier, left)
        parents = [*map(draft.node, old.parents), *cite(draft, actor, turn.parents)]
        parents += self.removed if messages.is_instruction(turn.message) else ()
        return notes.write(scribe, turn.message, parents, old.id, [old], after=self.wording())

    def _version(self, scribe: Scribe, place: int, earlier: list[Node], message: Message) -> Node:
        draft, actor, turns = scribe.draft, scribe.actor, self.command.turns
        old, writer = earlier[0], actor.writer
        parents = [draft.node(number) for turn in earlier for number in turn.parents]
        parents = [parent for parent in parents if _still_from(draft, parent, message)]
        parents += cite(draft, actor, turns[place].parents)
        # A summary may grow by what is removed, and some applications keep theirs in a system turn.
        if old.summary or messages.is_instruction(message):
            parents += self.removed
        seen = [*earlier, *(draft.node(number) for turn in earlier for number in turn.exposures)]
        # Another agent's edit stays the first one's turn, and has no more than the editor's trust.
        weaker = draft.trust(writer.name) < draft.trust(old.agent)
        source = writer.name if weaker else old.source if old.voice is Voice.MODEL else None
        author = actor._replace(agent=draft.agent(old.agent))
        assert old.voice is not None
        link = link_for_edit(draft, actor, old, message, last=place == len(turns) - 1)
        new = Scribe(draft, author, items=scribe.items).turn(
            message,
            Voice.MESSAGE if link and not messages.is_instruction(message) else old.voice,
            once(parents),
            once(seen),
            source=source,
            link=link,
            replays=old.id,
            summary=old.summary,
            sender=old.sender,
            sent=old.sent,
        )
        self._move_actions(draft, old, new, message)
        return new

    def _move_actions(self, draft: Draft, old: Node, new: Node, message: Message) -> None:
        """A call that was made stays made, so that the edited turn cannot make it again."""
        if not (places := {call.id: at for at, call in enumerate(messages.calls(message))}):
            return
        results = (each.turn for each in self.old if each.turn.voice is Voice.RESULT)
        answers = {place_of(a): turn for turn in results for a in actions_answered(draft, turn)}
        for at, call in enumerate(messages.calls(message_of(draft, old))):
            asked = Asked(old, at, call, answers.get((old.id, at)))
            if call.id in places and (action := action_for(draft, asked)):
                draft.emit(events.ActionPaired(action.id, new.id, places[call.id]))


def _still_from(tables: Tables, parent: Node, message: Message) -> bool:
    """False for the action of a result that has been moved to another message."""
    if not (parent.deed and parent.deed.turn and (results := messages.results(message))):
        return True
    asking, place = place_of(parent)
    calls = messages.calls(message_of(tables, tables.node(asking)))[place : place + 1]
    return all(call.id in {result.id for result in results} for call in calls)
