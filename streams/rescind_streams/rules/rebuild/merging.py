"""Carrying an application's changes over to a session that was rebuilt since it read its history.

This is a three-way merge. Its base is the turns that the application can have: those of the version
that it holds, and those that were written since by anything but a rebuild. What its history lacks
of these it has removed, and where it differs it has made an edit.

The result is the session's own timeline with those changes, so what a rebuild left out stays out.
A turn that a rebuild made goes if its prompt was removed, and loses the words that edits took out.
"""

from bisect import bisect_left
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from rescind_schema import messages
from rescind_schema.messages import Message, summaries
from rescind_schema.messages.redactions import REMOVED, is_alike, swapped, swaps, words
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.context.blobs import whole_message
from rescind_streams.rules.context.timeline import PROMPTS, Timeline, versions
from rescind_streams.rules.rebuild.alignment import Alignment, Stored
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: So many turns are tried as the source of an edit that the alignment could not place.
_NEARBY = 32


class Merge:
    """The history `theirs`, read at `held` on the logical clock, against a session as it is now."""

    def __init__(
        self, tables: Tables, session: rows.Session, held: int, theirs: Sequence[Message]
    ) -> None:
        self._tables, self._session = tables, session
        #: The history began in an erased session of the same name.
        self._foreign, self._held = held < session.id, max(held, session.id)
        self._rebuilds = list(tables.members(Index.REBUILDS, session.id, self._held))
        self._starts = [tables.need(rows.Rebuild, n).made_from for n in self._rebuilds]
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
        #: The places that its own summary stands for, which cannot be used.
        self._summarised: set[int] = set()
        #: Its new messages, by the place in the base that they follow.
        self._added: defaultdict[int, list[Message]] = defaultdict(list)
        self._compare()

    def result(self) -> list[tuple[Message, int | None]]:
        """The merged messages, each with the place among the session's turns that it takes."""
        merged: list[tuple[Message, int | None]] = []
        exchanges, (everywhere, within) = self._exchanges(), self._swaps()
        added = sorted(self._added, reverse=True)
        prompt = -1
        for at, (turn, message) in enumerate(self._now):
            place = self._place_of(turn)
            while added and place is not None and added[-1] < place:
                merged += [(new, None) for new in self._added[added.pop()]]
            prompt = place if place is not None and _opens(turn) else prompt
            if place is not None and not self._stays(place):
                continue
            if place is None and messages.gist(message) not in self._gists:
                # It goes if the application has none left of the turns that it was made for.
                kin = exchanges.get((prompt, _is_step(message))) or [prompt]
                if prompt >= 0 and not any(map(self._stays, kin)):
                    continue
            if turn.erased:
                message = {"role": "user", "content": ""}  # It only holds the place.
            elif turn.id in self._places:
                message = self._edit_of(self._places[turn.id], message)
            elif messages.gist(message) not in self._gists:
                message = swapped(message, ChainMap(within[prompt, turn.voice], everywhere))
            merged.append((message, at))
        return merged + [(new, None) for place in added[::-1] for new in self._added[place]]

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
        # What the application had removed before would only be mistaken for something else.
        places = [
            place
            for place, (turn, message) in enumerate(self._base)
            if turn.tainted or place in self._standing or messages.gist(message) in self._gists
        ]
        sources = Alignment([self._base[place] for place in places], self._theirs).sources
        self._has = {
            places[at]: m for m, of in zip(self._theirs, sources, strict=True) for at in of
        }
        # An erased turn cannot be recognised, so any message that seems new may be one.
        hidden = any(
            turn.erased and _opens(turn) and place not in self._has
            for place, (turn, _) in enumerate(self._base)
        )
        last = -1
        for matched, run in groupby(range(len(sources)), lambda at: bool(sources[at])):
            found = list(run)
            if matched:
                last = max(last, *(at for each in found for at in sources[each]))
                continue
            end = sources[found[-1] + 1][0] if found[-1] + 1 < len(sources) else len(places)
            gap = [place for place in places[last + 1 : end] if place not in self._has]
            beside = [self._base[places[at]] for at in (last, end) if 0 <= at < len(places)]
            placed = not (hidden or (self._in_doubt and not _gists(beside) <= self._gists))
            unmatched = [self._theirs[at] for at in found]
            self._fill(places[last] if last >= 0 else -1, gap, unmatched, may_add=placed)
        for place, message in self._has.items():
            turn, was = self._base[place]
            left = place not in self._standing and not turn.tainted
            if left and turn.id > self._session.rebuild and message is self._edit_of(place, was):
                self._added[place].insert(0, message)  # A branch that is taken up again.

    def _fill(self, after: int, gap: list[int], unmatched: list[Message], *, may_add: bool) -> None:
        """Messages that stand in the place of the turns `gap` are edits of them, or new."""
        may_add &= not (self._foreign or any(self._base[place].turn.tainted for place in gap))
        for message in unmatched:
            alike = (p for p in gap[:_NEARBY] if is_alike(message, self._base[p].message))
            if (place := next(alike, None)) is not None:
                self._has[after := place], gap = message, gap[gap.index(place) + 1 :]
            elif may_add and not (_is_step(message) or self._retells(message)):
                self._added[after].append(message)
            elif not self._summarised.issuperset(gap) and self._may_summarise(message, gap):
                self._summarised.update(gap)

    def _may_summarise(self, message: Message, gap: list[int]) -> bool:
        prompts = sum(_opens(self._base[place].turn) for place in gap)
        told = words([message]) & words(self._base[place].message for place in gap)
        return prompts > 1 and bool(told)

    def _retells(self, message: Message) -> bool:
        """Whether it has a word that only turns which were taken back had."""
        return not self._lost.isdisjoint(words([message]))

    def _stays(self, place: int) -> bool:
        if place in self._has or place in self._summarised:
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
        within: defaultdict[tuple[int, Voice | None], dict[str, str]] = defaultdict(dict)
        kept = words(self._theirs)
        for place, prompt in self._prompts():
            turn, was = self._base[place]
            if place not in self._has or messages.text(self._has[place]) == messages.text(was):
                continue
            made = swaps(was, self._has[place], barred=self._lost)
            within[prompt, turn.voice] |= made
            everywhere |= {word: to for word, to in made.items() if word not in kept}
        return everywhere, within


def _opens(turn: Node) -> bool:
    return turn.voice in PROMPTS or turn.summary


def _is_step(message: Message) -> bool:
    return bool(messages.calls(message) or messages.results(message))


def _gists(turns: Iterable[Stored]) -> set[str]:
    return {messages.gist(each.message) for each in turns}
