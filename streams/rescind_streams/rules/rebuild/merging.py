"""Carrying an application's changes over to a session that was rebuilt since it read its history.

This is a three-way merge. Its base is the turns that the application can have: those of the version
that it holds, and those that were written since by anything but a rebuild. What its history lacks
of these it has removed, and where it differs it has made an edit.

The result is the session's own timeline with those changes, so what a rebuild left out stays out.
A turn that a rebuild made goes if its prompt was removed, and loses the words that edits took out.
Two changes taint the session again, so that the next rebuild puts them right: a summary of turns
among which one was taken back, and a return to a branch that the last rebuild never saw.
"""

from bisect import bisect_left
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from rescind_schema import messages
from rescind_schema.messages import Message, summaries
from rescind_schema.messages.redactions import (
    REMOVED,
    Copy,
    is_alike,
    masked,
    swapped,
    swaps,
    words,
)
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.context.blobs import whole_message
from rescind_streams.rules.context.timeline import PROMPTS, Timeline, versions
from rescind_streams.rules.rebuild.alignment import Alignment, Stored
from rescind_streams.rules.rebuild.pairing import Pairs, has_same_id
from rescind_streams.rules.rebuild.remains import Remains
from rescind_streams.rules.sessions.commands import is_rewind
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: Stands in the place of an erased turn.
_PLACEHOLDER: Message = {"role": "user", "content": ""}


class Merged(NamedTuple):
    """A message, with the turn that it is or edits. For a summary, the turns that it `retells`."""

    message: Message
    turn: Node | None = None
    retells: Sequence[Node] = ()


class Merge:
    """The history `theirs`, read at `held` on the logical clock, against a session as it is now."""

    def __init__(
        self, tables: Tables, session: rows.Session, held: int, theirs: Sequence[Message]
    ) -> None:
        self._tables, self._session = tables, session
        #: The history began in an erased session of the same name.
        self._foreign, self._held = held < session.id, max(held, session.id)
        self._rebuilds = list(tables.members(Index.REBUILDS, session.id, self._held))
        rebuilds = [tables.need(rows.Rebuild, number) for number in self._rebuilds]
        self._starts = [each.made_from for each in rebuilds]
        self._rewound = max((each.id for each in rebuilds if is_rewind(each)), default=0)
        self._now = [self._stored(turn) for turn in Timeline(tables, session).turns()]
        self._gists = set(map(messages.gist, theirs))
        #: By the id of each version of a turn of the base, that turn's place there.
        self._places: dict[int, int] = {}
        self._base: list[Stored] = []
        remade = self._find_base()
        self._standing = {self._place_of(turn) for turn, _ in self._now}
        self._lost = words(each.message for each in (*self._base, *remade) if each.turn.tainted)
        self._lost -= words(each.message for each in self._now if not each.turn.tainted)
        self._in_doubt = self._foreign or any(turn.erased for turn, _ in self._base)
        only_remade = _gists(remade) - _gists(self._base)
        self._theirs = [m for m in theirs if messages.gist(m) not in only_remade]
        #: By its place in the base, what the application has for a turn.
        self._has: dict[int, Message] = {}
        #: The places that stay though it lacks them.
        self._spared: set[int] = set()
        #: The prompts of the exchanges in which it has no call or result.
        self._stepless: set[int] = set()
        #: Its new messages, by the place in the base that they follow.
        self._added: defaultdict[int, list[Merged]] = defaultdict(list)
        self._compare()

    def keep_only_edits(self) -> None:
        """For one agent's part of a history, whose gaps and own prompts are not changes to it."""
        self._added.clear()
        self._stepless.clear()
        self._spared.update(range(len(self._base)))
        self._has = {
            place: message
            for place, message in self._has.items()
            if _is_gone((was := self._base[place]).turn) or _is_edit(message, was.message)
        }

    def result(self) -> list[Merged]:
        merged: list[Merged] = []
        exchanges, (everywhere, within) = self._exchanges(), self._swaps()
        added = sorted(self._added, reverse=True)
        for (turn, message), place, prompt in self._placed():
            while added and place is not None and added[-1] < place:
                merged += self._added[added.pop()]
            if place is not None and not self._stays(place):
                continue
            if place is None and messages.gist(message) not in self._gists:
                # It goes if the application has none left of the turns that it was made for.
                kin = exchanges.get((prompt, _is_step(message))) or [prompt]
                stripped = _is_step(message) and prompt in self._stepless
                if stripped or (prompt >= 0 and not any(map(self._stays, kin))):
                    continue
            if turn.erased:
                message = _PLACEHOLDER
            elif turn.id in self._places:
                message = self._edit_of(self._places[turn.id], message)
            elif messages.gist(message) not in self._gists:
                message = swapped(message, ChainMap(within[prompt, turn.voice], everywhere))
            merged.append(Merged(message, turn))
        return merged + [new for place in added[::-1] for new in self._added[place]]

    def _stored(self, turn: Node) -> Stored:
        return Stored(turn, summaries.unmarked(whole_message(self._tables, turn)))

    def _find_base(self) -> list[Stored]:
        """Of each turn it takes the version that the application has, or else the latest.

        Returns the turns that rebuilds have made, and the edits of those.
        """
        tables, remade = self._tables, []
        start = tables.find(rows.Rebuild, self._held)
        later = tables.members(Index.TIMELINE, self._session.id, self._held)
        for number in dict.fromkeys((*(start.timeline if start else ()), *later)):
            if not (turn := tables.find(Node, number)) or not turn.voice:
                continue
            each = self._stored(turn)
            if any(map(self._is_remade, versions(tables, turn))):
                remade.append(each)
                continue
            place = self._places[turn.id] = self._places.get(turn.replays, len(self._base))
            if place == len(self._base):
                self._base.append(each)
            elif messages.gist(self._base[place].message) not in self._gists:
                self._base[place] = each
        return remade

    def _is_remade(self, turn: Node) -> bool:
        at = bisect_left(self._rebuilds, turn.id)
        return at < len(self._starts) and self._starts[at] <= turn.id

    def _place_of(self, turn: Node) -> int | None:
        """Where the base has a turn, or the prompt or summary that it was made again for."""
        while _opens(turn) and turn.id not in self._places and (turn.replays or turn.remakes):
            turn = self._tables.node(turn.replays or turn.remakes)
        return self._places.get(turn.id)

    def _compare(self) -> None:
        """Match the prompts first, so that a reply is only taken for one of its own exchange."""
        # What the application had removed before would only be mistaken for something else.
        replies: defaultdict[int, list[int]] = defaultdict(list)
        for place, prompt in self._prompts():
            turn, message = self._base[place]
            if _is_gone(turn) or place in self._standing or messages.gist(message) in self._gists:
                replies[prompt] += [place] if place != prompt else []
        places = [place for place in replies if place >= 0]
        prompts = [self._base[place] for place in places]
        exchanges = _split(self._theirs, _gists(prompts))
        pairs = Pairs(prompts, [exchange[0] for exchange in exchanges])
        self._has = {places[at]: exchanges[n][0] for n, at in pairs.found.items()}
        # An erased turn cannot be recognised, so any message that seems new may be one.
        hidden = self._foreign or any(
            self._base[place].turn.erased and place not in self._has for place in places
        )
        after = -1
        for n, (first, *said) in enumerate(exchanges):
            gap = [p for at in pairs.gaps.get(n, ()) for p in (places[at], *replies[places[at]])]
            own = places[pairs.found[n]] if n in pairs.found else None
            # A summary has no reply, which tells it from the erased prompt that it was taken for.
            if (own is None or not said) and self._summarises(first, gap):
                self._retell(first, gap, after)
            elif own is not None:
                self._compare_replies(own, replies[own], said)
                self._take_up(own, replies[own])
                after = max([own, *replies[own]])
            elif not (hidden or any(_is_gone(self._base[place].turn) for place in gap)):
                self._added[after] += map(Merged, takewhile(self._may_add, (first, *said)))

    def _retell(self, summary: Message, gap: list[int], after: int) -> None:
        """The summary takes the place of those turns, tainted as they were."""
        told = {place for place in gap if self._has.get(place, summary) is summary}
        for place in told:
            self._has.pop(place, None)
        gone = [turn for place in sorted(told) if _is_gone(turn := self._base[place].turn)]
        now = (each.turn for each, _, prompt in self._placed() if prompt in told)
        self._added[after].append(Merged(summary, retells=[*gone, *now]))

    def _take_up(self, prompt: int, replies: list[int]) -> None:
        """Put back the turns of a branch that had been left."""
        is_left = prompt not in self._standing and self._may_return(prompt)
        for place in (each for each in (prompt, *replies) if each in self._has):
            turn, was = self._base[place]
            if is_left and turn.tainted:
                self._added[place].append(Merged(was or _PLACEHOLDER, turn))
            elif place not in self._standing and self._may_return(place):
                is_remade = not is_left and turn.id < self._session.rebuild
                returned = [] if is_remade else [Merged(self._edit_of(place, was), turn)]
                self._added[place][:0] = returned

    def _may_return(self, place: int) -> bool:
        """What was rewound stays off the transcript."""
        turn = self._base[place].turn
        return not _is_gone(turn) and turn.id > self._rewound

    def _compare_replies(self, after: int, places: list[int], said: list[Message]) -> None:
        old = [self._base[place] for place in places]
        if any(each.turn.voice is Voice.RESULT for each in old) and not any(map(_is_step, said)):
            self._stepless.add(after)
        clean = not any(each.turn.tainted for each in (self._base[after], *old))
        for message, sources in zip(said, Alignment(old, said).sources, strict=True):
            for at in sources:
                self._has[after := places[at]] = message
            if not sources and clean and not self._in_doubt and self._may_add(message):
                self._added[after].append(Merged(message))

    def _summarises(self, message: Message, gap: list[int]) -> bool:
        """Whether it stands for several exchanges, of which something was taken back."""
        old = {p: self._base[p] for p in gap if self._has.get(p, message) is message}
        standing = (each.message for place, each in old.items() if place in self._standing)
        turns = [each.turn for each in old.values()]
        is_wide = sum(map(_opens, turns)) > 1 and any(turn.tainted for turn in turns)
        return is_wide and not words([message]).isdisjoint(words(standing))

    def _may_add(self, message: Message) -> bool:
        """Not if it has a word that only turns which were taken back had."""
        return not _is_step(message) and self._lost.isdisjoint(words([message]))

    def _stays(self, place: int) -> bool:
        if place in self._has or place in self._spared:
            return True
        # An application that keeps every message never sees the summaries of a processor.
        turn = self._base[place].turn
        return turn.summary and any(self._places.get(n) in self._has for n in turn.parents)

    def _edit_of(self, place: int, message: Message) -> Message:
        """The application's words for a turn that still stands, unless they may be another's."""
        theirs, (turn, was) = self._has.get(place, message), self._base[place]
        if theirs is message or turn.tainted or messages.gist(theirs) == messages.gist(was):
            return theirs
        doubted = self._in_doubt and not (messages.results(theirs) or is_alike(theirs, was))
        if doubted or not self._lost.isdisjoint(words([theirs]) - words([was])):
            out = dict.fromkeys(words([was]) - words([theirs]), REMOVED)
            return swapped(message, out)
        return theirs

    def _prompts(self) -> Iterator[tuple[int, int]]:
        """Each place in the base, with the place of the prompt that opens its exchange."""
        prompt = -1
        for place, (turn, _) in enumerate(self._base):
            yield place, (prompt := place if _opens(turn) else prompt)

    def _placed(self) -> Iterator[tuple[Stored, int | None, int]]:
        """Each turn of the session, with its own place in the base and that of its prompt."""
        prompt = -1
        for each in self._now:
            place = self._place_of(each.turn)
            prompt = place if place is not None and _opens(each.turn) else prompt
            yield each, place, prompt

    def _exchanges(self) -> dict[tuple[int, bool], list[int]]:
        """The places of the replies to each prompt, and apart from them its calls and results."""
        found = defaultdict(list)
        for place, prompt in self._prompts():
            if place != prompt and not (each := self._base[place]).turn.erased:
                found[prompt, _is_step(each.message)].append(place)
        return found

    def _swaps(self) -> tuple[dict[str, str], dict[tuple[int, Voice | None], dict[str, str]]]:
        """What stands for each word that edits took out: of the whole history, and of one turn."""
        everywhere: dict[str, str] = {}
        guessed: dict[str, str] = {}
        within: defaultdict[tuple[int, Voice | None], dict[str, str]] = defaultdict(dict)
        kept = words(self._theirs)
        remade: defaultdict[tuple[int, Voice | None], list[Message]] = defaultdict(list)
        for (turn, message), place, prompt in self._placed():
            remade[prompt, turn.voice] += [message] if place is None else []
        for place, prompt in self._prompts():
            turn, was = self._base[place]
            if place not in self._has or messages.text(self._has[place]) == messages.text(was):
                continue
            if turn.erased:
                guessed |= masked(remade[prompt, turn.voice], self._has[place])
                continue
            made = swaps(was, self._has[place], barred=self._lost)
            within[prompt, turn.voice] |= made
            everywhere |= {word: to for word, to in made.items() if word not in kept}
        guessed = {word: to for word, to in guessed.items() if word not in kept}
        return self._fetched_again() | guessed | everywhere, within

    def _fetched_again(self) -> dict[str, str]:
        """Swaps for what a rebuild has fetched in place of an erased result, beyond their copy."""
        remains, copy = Remains(self._tables, self._session), Copy(self._theirs)
        lost = {p for place, p in self._prompts() if remains.is_lost(self._base[place].turn)}
        found: dict[str, str] = {}
        calls: set[str] = set()
        for (_, message), place, prompt in self._placed():
            if place is None and prompt in lost:
                calls.update(call.id for call in messages.calls(message) if copy.has(call))
                if any(result.id in calls for result in messages.results(message)):
                    found |= copy.lacks(message)
        return found


def _opens(turn: Node) -> bool:
    return turn.voice in PROMPTS or turn.summary


def _is_gone(turn: Node) -> bool:
    """A turn that has reached its retention age is erased, and not tainted."""
    return turn.tainted or turn.erased


def _is_edit(message: Message, was: Message) -> bool:
    return is_alike(message, was) or has_same_id(message, was)


def _is_step(message: Message) -> bool:
    return bool(messages.calls(message) or messages.results(message))


def _split(history: Sequence[Message], prompts: set[str]) -> list[list[Message]]:
    """Its exchanges. `prompts` has the gists of known ones, since a summary may have any role."""
    exchanges: list[list[Message]] = []
    for message in history:
        if (
            not exchanges
            or messages.voice(message) is Voice.INPUT
            or messages.gist(message) in prompts
        ):
            exchanges.append([])
        exchanges[-1].append(message)
    return exchanges


def _gists(turns: Iterable[Stored]) -> set[str]:
    return {messages.gist(each.message) for each in turns}
