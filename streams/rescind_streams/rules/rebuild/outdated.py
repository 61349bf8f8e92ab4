"""The base of a merge: the turns that a history from before a rebuild can have.

Those are the turns of the version that it holds, and those that were written since by anything but
a rebuild. Each has a *place*, which its edits and copies share.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence

from rescind_schema import messages
from rescind_schema.messages import Message, summaries
from rescind_schema.messages.redactions import (
    words,
)
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_streams.rules.context.blobs import whole_message
from rescind_streams.rules.context.timeline import PROMPTS, Timeline, versions
from rescind_streams.rules.rebuild.alignment import Stored
from rescind_streams.rules.sessions.commands import is_rewind
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables


class Base:
    """For the history `theirs`, read at `held` on the logical clock.

    Attributes:
        turns: By place, the version of each turn that the application has, or else the latest.
        places: By the id of each version of such a turn, its place.
        now: The session's turns as they are.
        standing: The places that those have.
        theirs: The history, less what only a rebuild has written.
        gists: Those of the whole history.
        lost: The words that only turns which were taken back had.
        is_foreign: The history began in an erased session of the same name.
        in_doubt: Something is erased, so a message that seems new may not be.
    """

    def __init__(
        self, tables: Tables, session: rows.Session, held: int, theirs: Sequence[Message]
    ) -> None:
        self.tables, self.session = tables, session
        self.is_foreign, held = held < session.id, max(held, session.id)
        self._rebuilds = list(tables.members(Index.REBUILDS, session.id, held))
        rebuilds = [tables.need(rows.Rebuild, number) for number in self._rebuilds]
        self._starts = [each.made_from for each in rebuilds]
        self._rewound = max((each.id for each in rebuilds if is_rewind(each)), default=0)
        self.now = [self.stored(turn) for turn in Timeline(tables, session).turns()]
        self.gists = set(map(messages.gist, theirs))
        self.places: dict[int, int] = {}
        self.turns: list[Stored] = []
        remade = self._find(held)
        self.standing = {self._place_of(turn) for turn, _ in self.now}
        self._summarised = self._under_summaries()
        self.lost = words(each.message for each in (*self.turns, *remade) if each.turn.tainted)
        self.lost -= words(each.message for each in self.now if not each.turn.tainted)
        self.in_doubt = self.is_foreign or any(turn.erased for turn, _ in self.turns)
        only_remade = gists(remade) - gists(self.turns)
        self.theirs = [m for m in theirs if messages.gist(m) not in only_remade]

    def __getitem__(self, place: int) -> Stored:
        return self.turns[place]

    def stored(self, turn: Node) -> Stored:
        return Stored(turn, summaries.unmarked(whole_message(self.tables, turn)))

    def prompts(self) -> Iterator[tuple[int, int]]:
        """Each place, with the place of the prompt that opens its exchange."""
        prompt = -1
        for place, (turn, _) in enumerate(self.turns):
            yield place, (prompt := place if opens(turn) else prompt)

    def placed(self) -> Iterator[tuple[Stored, int | None, int]]:
        """Each turn of the session, with its own place and that of its prompt."""
        prompt = -1
        for each in self.now:
            place = self._place_of(each.turn)
            prompt = place if place is not None and opens(each.turn) else prompt
            yield each, place, prompt

    def may_return(self, place: int) -> bool:
        """Whether a turn has merely been left. What was rewound or summarised stays off."""
        turn = self.turns[place].turn
        is_off = place in self.standing or place in self._summarised or turn.id <= self._rewound
        return not (is_off or is_gone(turn))

    def _find(self, held: int) -> list[Stored]:
        """Returns the turns that rebuilds have made, and the edits of those."""
        tables, remade = self.tables, []
        start = tables.find(rows.Rebuild, held)
        later = tables.members(Index.TIMELINE, self.session.id, held)
        for number in dict.fromkeys((*(start.timeline if start else ()), *later)):
            if not (turn := tables.find(Node, number)) or not turn.voice:
                continue
            each = self.stored(turn)
            if any(map(self._is_remade, versions(tables, turn))):
                remade.append(each)
                continue
            place = self.places[turn.id] = self.places.get(turn.replays, len(self.turns))
            if place == len(self.turns):
                self.turns.append(each)
            elif messages.gist(self.turns[place].message) not in self.gists:
                self.turns[place] = each
        return remade

    def _is_remade(self, turn: Node) -> bool:
        at = bisect_left(self._rebuilds, turn.id)
        return at < len(self._starts) and self._starts[at] <= turn.id

    def _place_of(self, turn: Node) -> int | None:
        """That of a turn, or of the prompt or summary that it was made again for."""
        while opens(turn) and turn.id not in self.places and (turn.replays or turn.remakes):
            turn = self.tables.node(turn.replays or turn.remakes)
        return self.places.get(turn.id)

    def _under_summaries(self) -> set[int]:
        seen: set[int] = set()
        stack = [turn for turn, _ in self.now if turn.summary]
        while stack:
            new = set(stack.pop().parents) - seen
            seen |= new
            stack += (turn for turn in map(self.tables.node, new) if turn.summary)
        return {self.places[number] for number in seen & self.places.keys()}


def opens(turn: Node) -> bool:
    return turn.voice in PROMPTS or turn.summary


def is_gone(turn: Node) -> bool:
    """A turn that has reached its retention age is erased, and not tainted."""
    return turn.tainted or turn.erased


def is_step(message: Message) -> bool:
    return bool(messages.calls(message) or messages.results(message))


def gists(turns: Iterable[Stored]) -> set[str]:
    return {messages.gist(each.message) for each in turns}
