"""The lineage of a note: a message that an application has written, having seen its history."""

from functools import cached_property
from itertools import islice, takewhile

from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.context.timeline import Timeline, message_of
from rescind_streams.rules.rebuild.alignment import stored
from rescind_streams.rules.rebuild.retelling import Wording
from rescind_streams.state.store import Index

#: So many of the last turns are searched for a note that a new one repeats.
_RECENT = 16


class Sources:
    """What notes descend from, in a session as it was before them."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._tables = timeline, timeline.tables

    def of(self, note: Message) -> list[Node]:
        """A hook may write the same note at every step, which then needs no search."""
        tables, text = self._tables, messages.text(note)
        for turn in islice(self._timeline.turns(reverse=True), _RECENT):
            if turn.voice is Voice.INPUT and messages.text(message_of(tables, turn)) == text:
                return list(map(tables.node, turn.parents)) if _is_for_a_prompt(turn) else [turn]
        if tables.policy.clear is None:
            return self._timeline.frontier()
        return self._wording.drawn_on(text)

    @cached_property
    def _wording(self) -> Wording:
        """The application may still have the turns that have left. Tainted ones explain nothing."""
        tables, standing = self._tables, {turn.id for turn in self._timeline.turns()}
        every = tables.members(Index.TIMELINE, self._timeline.session.id)
        turns = (turn for number in every if (turn := tables.find(Node, number)) and turn.voice)
        sound = (turn for turn in turns if turn.id in standing or not turn.tainted)
        return Wording(tables, (stored(tables, turn) for turn in sound))


def written_for(timeline: Timeline) -> list[Node]:
    """The prompt that a hook's note follows, if it does. Without that, there would be no note."""
    asked = takewhile(lambda turn: turn.voice is Voice.INPUT, timeline.turns(reverse=True))
    return list(islice((turn for turn in asked if not _is_for_a_prompt(turn)), 1))


def _is_for_a_prompt(turn: Node) -> bool:
    return bool(turn.exposures and not turn.replays)
