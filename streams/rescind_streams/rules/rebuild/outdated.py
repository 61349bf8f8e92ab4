"""The base of a merge: the turns that a history from before a rebuild can have.

Those are the turns of the version that it holds, those that were written since by anything but a
rebuild, and those of a rebuild's that it is seen to have. Each has a *place*, which its edits and
copies share. An *exchange* is a prompt or a summary with the replies to it, and is known by the
place of that opening.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_streams.rules.context.timeline import PROMPTS, Timeline, versions
from rescind_streams.rules.rebuild.alignment import Stored, gists, stored
from rescind_streams.rules.rebuild.recognising import Erased
from rescind_streams.rules.rebuild.retelling import Wording, is_source
from rescind_streams.rules.sessions.commands import is_rewind
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: The exchange of the turns that come before any prompt.
UNASKED = -1


class Base:
    """For the history `theirs`, read at `held` on the logical clock.

    Attributes:
        turns: By place, the version of each turn that the application has, or else the latest.
        places: By the id of each version of such a turn, its place.
        replies: By exchange, the places of its replies.
        spans: By exchange, the first and the last that it is a summary of, or else itself twice.
        now: The session's turns as they are.
        standing: By place, those of them that have one.
        current: By exchange, its replies among them.
        rebuilt: By exchange, its replies as the last rebuild to see it left them.
        gists: Those of the history.
        suspected: The messages that are taken for erased prompts, though not recognised as such.
        is_foreign: The history began in an erased session of the same name.
    """

    def __init__(
        self, tables: Tables, session: rows.Session, held: int, theirs: Sequence[Message]
    ) -> None:
        self.tables, self.session = tables, session
        self.is_foreign, held = held < session.id, max(held, session.id)
        self._ends = list(tables.members(Index.REBUILDS, session.id, held))
        self._rebuilds = [tables.need(rows.Rebuild, number) for number in self._ends]
        self._rewound = max((each.id for each in self._rebuilds if is_rewind(each)), default=0)
        start = tables.find(rows.Rebuild, held)
        later = tables.members(Index.TIMELINE, session.id, held)
        nodes = (tables.find(Node, n) for n in (*(start.timeline if start else ()), *later))
        self._every = {turn.id: stored(tables, turn) for turn in nodes if turn and turn.voice}
        turns = list(Timeline(tables, session).turns())
        # The application may have gone back to a branch that it had left before.
        back = (turn for turn in turns if turn.id not in self._every and opens(turn))
        self._every |= {turn.id: stored(tables, turn) for turn in back}
        readable = [message for turn, message in self._every.values() if not turn.erased]
        self.theirs = list(_renamed(theirs, readable))
        self.gists = set(map(messages.gist, self.theirs))
        self.places: dict[int, int] = {}
        self.turns: list[Stored] = []
        #: By place, the id of its first turn.
        self._written: list[int] = []
        self.replies: dict[int, list[int]] = {UNASKED: []}
        self.spans: dict[int, tuple[int, int]] = {}
        remade = self._place_written()
        edited = {each.turn.id: own[-1] for own in remade.values() for each in own}
        self.rebuilt: dict[int, list[Stored]] = {}
        for rebuild in (each for each in self._rebuilds if each.whole is None):
            timeline = list(filter(None, map(self._every.get, rebuild.timeline)))
            self._place_remade(timeline, remade)
            self.rebuilt |= self._exchanges(edited.get(each.turn.id, each) for each in timeline)
        self.now = [self._every.get(turn.id) or stored(tables, turn) for turn in turns]
        self.current = self._exchanges(self.now)
        placed = ((self._place_of(each.turn), each) for each in self.now)
        self.standing = {place: each for place, each in placed if place is not None}
        self.suspected: list[Stored] = []
        self._recognise()

    @cached_property
    def wording(self) -> Wording:
        """What its turns said, as far as the ledger or the history still has that."""
        known = self._every | {
            each.turn.id: each for each in (*self.now, *self.turns, *self.suspected)
        }
        return Wording(self.tables, known.values())

    def __getitem__(self, place: int) -> Stored:
        return self.turns[place]

    def may_pass_for(self, place: int, message: Message) -> bool:
        """Whether a message may be an erased prompt or summary, or retell it in words unknown.

        The words are known if the history has what brought the taint in, or a summary of the turn.
        """
        if not self[place].is_blank:
            return False
        is_summarised = any(first <= place <= last for first, last in self._summarised)
        is_known = is_summarised or self._has_sources
        return not is_known or self[place].turn.chars in (0, messages.length(message))

    def was_removed(self, place: int) -> bool:
        """Whether the application had taken it out, and does not have it back as it was."""
        turn, message = self[place]
        return not (place in self.standing or is_gone(turn) or messages.gist(message) in self.gists)

    def may_return(self, turn: Node) -> bool:
        """Whether a turn has merely been left. What was rewound stays off."""
        return not (turn.id <= self._rewound or is_gone(turn))

    def is_made(self, turn: Node) -> bool:
        """Whether a rebuild wrote it, and the application is not known to have it."""
        return turn.id not in self.places

    def prompts(self) -> list[int]:
        """The exchanges, with each summary after the last that it stands for."""
        return sorted(self.spans, key=lambda place: (self.spans[place][1], place))

    def replies_to(self, prompt: int) -> list[int]:
        """Also those that have come to stand after it, as they may after a summary."""
        own = (self.places.get(turn.id) for turn, _ in self.current.get(prompt, ()))
        every = {*self.replies[prompt], *(place for place in own if place is not None)}
        return sorted(every, key=self._written.__getitem__)

    def remade(self, prompt: int) -> list[Stored]:
        """Its replies, if a rebuild has made any that the application is not known to have."""
        now, left = self.current.get(prompt, []), self.rebuilt.get(prompt, [])
        for run in (now, left) if all(self.may_return(turn) for turn, _ in left) else (now,):
            if any(self.is_made(turn) and not opens(turn) for turn, _ in run):
                return run
        return []

    @cached_property
    def _summarised(self) -> list[tuple[int, int]]:
        """The spans of the summaries that the history is known to have."""
        summaries = (place for place, span in self.spans.items() if place not in span)
        return [self.spans[p] for p in summaries if messages.gist(self[p].message) in self.gists]

    @cached_property
    def _has_sources(self) -> bool:
        blank = (each.turn for each in self.turns if each.is_blank)
        return not any(is_source(self.tables, turn) or not turn.tainted for turn in blank)

    def _recognise(self) -> None:
        """Give erased turns the application's copies of them."""
        lengths: defaultdict[int, set[int]] = defaultdict(set)
        for number, place in self.places.items():
            if (turn := self._every[number].turn).chars and self[place].is_blank:
                lengths[place].add(turn.chars)
        if lengths:
            copies = Erased(self.turns, self.replies, lengths).copies_in(self.theirs)
            for place, copy in copies.items():
                self.turns[place] = Stored(self[place].turn, copy)

    def _place_written(self) -> dict[int, list[Stored]]:
        """Returns the other turns: by the id of each that a rebuild made, itself and its edits."""
        remade: defaultdict[int, list[Stored]] = defaultdict(list)
        prompt = UNASKED
        for each in self._every.values():
            turn = each.turn
            if made := next(filter(self._is_remade, versions(self.tables, turn)), None):
                remade[made.id].append(each)
            elif self._place(each, self.places.get(turn.replays)):
                place = self.places[turn.id]
                # A summary of earlier turns may be written between a prompt and its replies, and so
                # may a note on that prompt.
                told = map(self.places.get, turn.parents)
                is_aside = prompt != UNASKED and (prompt in told) != turn.summary
                self._file(place, prompt)
                prompt = place if opens(turn) and not is_aside else prompt
        return remade

    def _place_remade(self, timeline: list[Stored], remade: dict[int, list[Stored]]) -> None:
        """A history that bears no marks may have what a rebuild made."""
        prompt = UNASKED
        for turn, _ in timeline:
            own = remade.pop(turn.id, [])
            had = gists(own) & self.gists
            if had and not had <= gists(self[place] for place in self.replies[prompt]):
                if self._place(own[0], self._place_of(turn)):
                    self._file(self.places[turn.id], prompt)
                for edit in own[1:]:
                    self._place(edit, self.places[turn.id])
            if (place := self._place_of(turn)) in self.replies:
                prompt = place

    def _place(self, each: Stored, place: int | None) -> bool:
        """Give it that place, or else a new one. True for a new one."""
        self.places[each.turn.id] = len(self.turns) if place is None else place
        if place is None:
            self.turns.append(each)
            self._written.append(each.turn.id)
        elif messages.gist(self.turns[place].message) not in self.gists:
            self.turns[place] = each
        return place is None

    def _file(self, place: int, prompt: int) -> None:
        if opens(turn := self[place].turn):
            told = map(self._place_of, map(self.tables.node, turn.parents if turn.summary else ()))
            spans = [self.spans[each] for each in told if each in self.spans] or [(place, place)]
            self.spans[place] = min(first for first, _ in spans), max(last for _, last in spans)
            self.replies[place] = []
        else:
            self.replies[prompt].append(place)

    def _exchanges(self, timeline: Iterable[Stored]) -> dict[int, list[Stored]]:
        """A notice that a rebuild wrote opens none, since it has no place."""
        run: list[Stored] = []
        runs = {UNASKED: run}
        for each in timeline:
            if (place := self._place_of(each.turn)) in self.replies:
                runs[place] = run = []
            else:
                run.append(each)
        return runs

    def _is_remade(self, turn: Node) -> bool:
        at = bisect_left(self._ends, turn.id)
        return at < len(self._ends) and self._rebuilds[at].made_from <= turn.id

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
