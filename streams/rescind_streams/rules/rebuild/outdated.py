"""The base of a merge: the turns that a history from before a rebuild can have.

Those are the turns of the version that it holds, and those that were written since by anything but
a rebuild. Each has a *place*, which its edits and copies share.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.messages.redactions import (
    words,
)
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_streams.rules.context.timeline import PROMPTS, Timeline, versions
from rescind_streams.rules.rebuild.alignment import Stored, stored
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
        self.now = [stored(tables, turn) for turn in Timeline(tables, session).turns()]
        start = tables.find(rows.Rebuild, held)
        later = tables.members(Index.TIMELINE, session.id, held)
        numbers = dict.fromkeys((*(start.timeline if start else ()), *later))
        nodes = (tables.find(Node, number) for number in numbers)
        written: list[Stored] = []
        remade: list[Stored] = []
        for turn in (turn for turn in nodes if turn and turn.voice):
            is_remade = any(map(self._is_remade, versions(tables, turn)))
            (remade if is_remade else written).append(stored(tables, turn))
        theirs = list(_renamed(theirs, [each.message for each in written if not each.turn.erased]))
        self.gists = set(map(messages.gist, theirs))
        self.places: dict[int, int] = {}
        self.turns: list[Stored] = []
        for each in written:
            self._place(each)
        self.standing = {self._place_of(turn) for turn, _ in self.now}
        self.lost = words(each.message for each in (*self.turns, *remade) if each.turn.tainted)
        self.lost -= words(each.message for each in self.now if not each.turn.tainted)
        self.in_doubt = self.is_foreign or any(turn.erased for turn, _ in self.turns)
        only_remade = gists(remade) - gists(self.turns)
        self.theirs = [m for m in theirs if messages.gist(m) not in only_remade]

    def __getitem__(self, place: int) -> Stored:
        return self.turns[place]

    def prompts(self) -> Iterator[tuple[int, int]]:
        """Each place, with the place of the prompt that opens its exchange."""
        prompt = -1
        for place, (turn, _) in enumerate(self.turns):
            # A summary of earlier turns may be written between a prompt and its replies.
            told = map(self.places.get, turn.parents)
            is_aside = turn.summary and prompt >= 0 and prompt not in told
            prompt = place if opens(turn) and not is_aside else prompt
            yield place, place if is_aside else prompt

    def placed(self) -> Iterator[tuple[Stored, int | None, int]]:
        """Each turn of the session, with its own place and that of its prompt."""
        prompt = -1
        for each in self.now:
            place = self._place_of(each.turn)
            prompt = place if place is not None and opens(each.turn) else prompt
            yield each, place, prompt

    def may_return(self, place: int) -> bool:
        """Whether a turn has merely been left. What was rewound stays off."""
        turn = self.turns[place].turn
        return not (place in self.standing or turn.id <= self._rewound or is_gone(turn))

    def under(self, summary: Node) -> set[int]:
        """The places of the turns that it stands for, also through earlier summaries."""
        seen: set[int] = set()
        stack = [summary]
        while stack:
            new = set(stack.pop().parents) - seen
            seen |= new
            stack += (turn for turn in map(self.tables.node, new) if turn.summary)
        return {self.places[number] for number in seen & self.places.keys()}

    def _place(self, each: Stored) -> None:
        place = self.places[each.turn.id] = self.places.get(each.turn.replays, len(self.turns))
        if place == len(self.turns):
            self.turns.append(each)
        elif messages.gist(self.turns[place].message) not in self.gists:
            self.turns[place] = each

    def _is_remade(self, turn: Node) -> bool:
        at = bisect_left(self._rebuilds, turn.id)
        return at < len(self._starts) and self._starts[at] <= turn.id

    def _place_of(self, turn: Node) -> int | None:
        """That of a turn, or of the prompt or summary that it was made again for."""
        while opens(turn) and turn.id not in self.places and (turn.replays or turn.remakes):
            turn = self.tables.node(turn.replays or turn.remakes)
        return self.places.get(turn.id)


def opens(turn: Node) -> bool:
    return turn.voice in PROMPTS or turn.summary


def is_gone(turn: Node) -> bool:
    """A turn that has reached its retention age is erased, and not tainted."""
    return turn.tainted or turn.erased


def is_step(message: Message) -> bool:
    return bool(messages.calls(message) or messages.results(message))


def gists(turns: Iterable[Stored]) -> set[str]:
    return {messages.gist(each.message) for each in turns}


def _renamed(history: Sequence[Message], written: list[Message]) -> Iterator[Message]:
    """An application may give its messages new ids each time. They get their turns' back."""
    known = set(map(messages.id_of, written))
    taken = set(map(messages.id_of, history))
    alike: defaultdict[str, deque[Message]] = defaultdict(deque)
    for message in written if taken - known - {""} else ():
        if messages.id_of(message) not in taken:
            alike[messages.gist(message, named=False)].append(message)
    for message in history:
        is_new = alike and messages.id_of(message) not in known
        same = alike.get(messages.gist(message, named=False)) if is_new else None
        yield same.popleft() if same else message
