"""What still stands of a tainted session's turns and reads."""

from functools import cached_property
from itertools import pairwise

from rescind_schema import messages
from rescind_schema.messages import Message, summaries
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Outcome, Voice
from rescind_streams.rules.context.blobs import whole_message
from rescind_streams.rules.context.timeline import (
    actions_answered,
    message_of,
    place_of,
    sources_of,
    tools_of,
    versions,
)
from rescind_streams.rules.lineage import descendants
from rescind_streams.rules.lineage.ancestry import TAKEN_BACK
from rescind_streams.rules.lineage.restrictions import may_read
from rescind_streams.rules.rebuild.prompts import requote
from rescind_streams.rules.rebuild.relaying import is_taken_back
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables


class Remains:
    def __init__(self, tables: Tables, session: rows.Session) -> None:
        self.tables, self.session = tables, session

    def message(self, turn: Node) -> Message:
        return whole_message(self.tables, turn)

    def clean(self, numbers: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(number for number in numbers if not self.tables.node(number).tainted)

    def standing(self, numbers: tuple[int, ...]) -> tuple[int, ...]:
        """What a read gives now: the clean records, and whatever stands for the others."""
        found = (self._successor(self.tables.node(number)) for number in numbers)
        return tuple(dict.fromkeys(node.id for node in found if node))

    def read_by(self, result: Node) -> tuple[int, ...]:
        """What a tool's result drew on, beside the call that it answers."""
        own = {n for a in actions_answered(self.tables, result) for n in (a.id, place_of(a)[0])}
        others = (self.tables.node(n) for n in (*result.parents, *result.exposures) if n not in own)
        return tuple(node.id for node in others if not self._is_revised(node, own))

    def basis_of(self, result: Node) -> list[Node]:
        """The clean records that a result's action rested on. A copy is bound by them too."""
        actions = actions_answered(self.tables, result)
        above = (source for action in actions for source in sources_of(self.tables, action))
        return [
            node for node in dict.fromkeys(above) if not (node.tainted or node.voice is Voice.MODEL)
        ]

    def is_lost(self, turn: Node) -> bool:
        """Whether it is a result that was erased, with no fault in itself or in what it read."""
        if not (turn.erased and turn.voice is Voice.RESULT) or is_taken_back(self.tables, turn):
            return False
        return self.clean(drawn_on := self.read_by(turn)) == drawn_on

    def withheld_for(self, run: list[Node]) -> list[Node]:
        """The lost results in whose place an earlier rebuild may have left these calls unrun."""
        actions = (action for turn in run for action in actions_answered(self.tables, turn))
        unrun = {a.deed.tool for a in actions if a.deed and a.outcome is Outcome.WITHHELD}
        lost = self._lost if unrun else ()
        return [turn for turn in lost if not unrun.isdisjoint(tools_of(self.tables, turn))]

    def was_redacted(self, turn: Node) -> bool:
        """Whether the application edited it late. An edit before it was shown is a filter's."""
        pairs = pairwise(versions(self.tables, turn))
        return any(old.id in new.exposures and self._was_shown(old) for new, old in pairs)

    def correction_of(self, result: Node) -> Node | None:
        new = self._successor(result) if result.tainted else None
        return new if new and new.stands_for else None

    def kept_input(self, turn: Node) -> Message | None:
        """The part of a turn that came from outside and still stands."""
        if (turn.voice is Voice.MESSAGE or turn.summary) and not turn.tainted:
            return self.message(turn)
        if turn.voice is Voice.INPUT:
            if not turn.tainted:
                return self.message(turn)
            return self._without_its_note(turn) or self._requoted(turn)
        if turn.is_spoken or not (said := messages.aside(self.message(turn))):
            return None
        drawn_on = self.read_by(turn)
        stands = not is_taken_back(self.tables, turn) and self.clean(drawn_on) == drawn_on
        return said if stands else None

    def summarised(self, summary: Node) -> list[Node]:
        """The clean turns that a summary stood for, through any earlier summaries among them.

        One that no model was shown is left out: the application may have been about to redact it.
        """
        tables, found = self.tables, {}
        stack = [summary] if summary.summary and summary.reason not in TAKEN_BACK else []
        while stack:
            turn = stack.pop()
            if turn.tainted and turn.summary and turn.reason not in TAKEN_BACK:
                stack += map(tables.node, reversed(turn.parents))
            elif turn.voice and not (turn.tainted or turn.erased) and self._was_shown(turn):
                found[turn.id] = turn
        return list(found.values())

    def role_of(self, summary: Node) -> str:
        role = messages.role(message_of(self.tables, summary))
        return role if role in ("system", "assistant") else "user"

    def speaker(self, run: list[Node]) -> tuple[str, str | None]:
        """The agent whose model made these turns, and their label if they had one."""
        turn = next((turn for turn in run if turn.voice is Voice.MODEL), None)
        if turn is None or not self.session.admits(turn.agent):
            return self.session.agent, None
        tables = self.tables
        allowed = turn.source in tables.agent(turn.agent).sources
        allowed |= tables.trust(turn.source) <= tables.trust(turn.agent)
        return turn.agent, turn.source if allowed and turn.source != turn.agent else None

    def shown(self, turns: list[Node]) -> int | None:
        """The fewest messages that the model was limited to in making one of these."""
        limits = (self.tables.body(turn).metadata.get(summaries.SHOWN) for turn in turns)
        return min((limit for limit in limits if limit is not None), default=None)

    @cached_property
    def _lost(self) -> list[Node]:
        every = self.tables.members(Index.TIMELINE, self.session.id)
        return [t for number in every if (t := self.tables.find(Node, number)) and self.is_lost(t)]

    def _was_shown(self, turn: Node) -> bool:
        later = descendants.children(self.tables, turn)
        return turn.voice is Voice.MODEL or any(
            child.voice is Voice.MODEL and not child.summary for child in later
        )

    def _is_revised(self, node: Node, actions: set[int]) -> bool:
        """Whether a result links to this turn because of a revision, and not by reading it."""
        if node.session != self.session.id or not node.voice or node.reason in TAKEN_BACK:
            return False
        edited = any(self.tables.members(Index.COPIES, node.id))
        return bool(node.summary or node.replays or edited or actions.intersection(node.parents))

    def _successor(self, node: Node) -> Node | None:
        if not node.tainted or (new := descendants.latest(self.tables, node)) is None:
            return None if node.tainted else node
        owner = self.tables.body(self.session).owner
        ours = owner is None or self.tables.body(new).owner in (None, owner)
        return (
            new if ours and may_read(self.tables.agent(self.session.agent), new.readers) else None
        )

    def _without_its_note(self, turn: Node) -> Message | None:
        """An input as it was before the application's code added to it."""
        was = self.tables.node(turn.replays) if turn.noted and turn.replays else turn
        is_sound = not (was.noted or was.tainted or was.erased)
        return self.message(was) if is_sound and self.clean(turn.parents) == turn.parents else None

    def _requoted(self, turn: Node) -> Message | None:
        """A prompt that quoted records which have been corrected, with their new words."""
        old = [node for node in map(self.tables.node, turn.parents) if node.tainted]
        changes = [(node, self._successor(node)) for node in old]
        if turn.erased or is_taken_back(self.tables, turn) or not any(new for _, new in changes):
            return None
        # A note may also retell what another repair took back.
        if turn.noted and not {c for node in old for c in node.causes}.issuperset(turn.causes):
            return None
        return requote(self.tables, turn, self.message(turn), changes)
