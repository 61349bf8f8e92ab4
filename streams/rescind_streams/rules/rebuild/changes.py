"""What an application has changed in a history from before a rebuild.

What the history lacks of the base it has removed, and where it differs it has made an edit. Two
changes taint the session again, so that the next rebuild puts them right: a summary of turns among
which one was taken back, and a return to a branch that no rebuild has seen.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.messages.redactions import (
    REMOVED,
    is_alike,
    swapped,
    words,
)
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.rebuild.alignment import Alignment, stored
from rescind_streams.rules.rebuild.outdated import Base, gists, is_gone, is_step, opens
from rescind_streams.rules.rebuild.pairing import Pairs, has_same_id
from rescind_streams.rules.rebuild.relaying import newest

#: Stands in the place of an erased turn.
PLACEHOLDER: Message = {"role": "user", "content": ""}


class Merged(NamedTuple):
    """A message, with the turn that it is or edits. For a summary, the turns that it `retells`."""

    message: Message
    turn: Node | None = None
    retells: Sequence[Node] = ()


class Changes:
    """It matches the prompts first, so that a reply is only taken for one of its own exchange.

    Attributes:
        has: By place, what the application has for a turn.
        stepless: The prompts of the exchanges from which it has taken the calls and results.
        added: What it has put in or back, by the place that this follows.
    """

    def __init__(self, base: Base) -> None:
        self._base, self._keeps_all = base, False
        self.has: dict[int, Message] = {}
        self.stepless: set[int] = set()
        self.added: defaultdict[int, list[Merged]] = defaultdict(list)
        #: The summaries that stay though it seems to lack them.
        self._summaries: set[int] = set()
        self._compare()

    def keep_only_edits(self) -> None:
        """For one agent's part of a history, whose gaps and own prompts are not changes to it."""
        self._keeps_all = True
        self.added.clear()
        self.stepless.clear()
        self.has = {
            place: message
            for place, message in self.has.items()
            if is_gone((was := self._base[place]).turn) or _is_edit(message, was.message)
        }

    def tainted(self) -> Node | None:
        """A tainted turn that the application still has."""
        return next((turn for place in self.has if (turn := self._base[place].turn).tainted), None)

    def keeps(self, place: int) -> bool:
        return place in self.has or place in self._summaries or self._keeps_all

    def edit_of(self, place: int, message: Message) -> Message:
        """The application's words for a turn that still stands, unless they may be another's."""
        base = self._base
        theirs, (turn, was) = self.has.get(place, message), base[place]
        if theirs is message or turn.tainted or messages.gist(theirs) == messages.gist(was):
            return theirs
        new = words([theirs]) - words([was])
        # Replies read alike, so an erased one may pass for an edit. A mask brings nothing in.
        retold = turn.voice is Voice.MODEL and not all(word.startswith("[") for word in new)
        doubted = retold or not (messages.results(theirs) or is_alike(theirs, was))
        if (base.in_doubt and doubted) or not base.lost.isdisjoint(new):
            out = dict.fromkeys(words([was]) - words([theirs]), REMOVED)
            return swapped(message, out)
        return theirs

    def _compare(self) -> None:
        base = self._base
        # What the application had removed before would only be mistaken for something else.
        replies: defaultdict[int, list[int]] = defaultdict(list)
        for place, prompt in base.prompts():
            turn, message = base[place]
            if is_gone(turn) or place in base.standing or messages.gist(message) in base.gists:
                replies[prompt] += [place] if place != prompt else []
        places = [place for place in replies if place >= 0]
        prompts = [base[place] for place in places]
        exchanges = _split(base.theirs, gists(prompts))
        pairs = Pairs(prompts, [exchange[0] for exchange in exchanges])
        self.has = {places[at]: exchanges[n][0] for n, at in pairs.found.items()}
        # An erased turn cannot be recognised, so any message that seems new may be one.
        hidden = base.is_foreign or any(base[p].turn.erased and p not in self.has for p in places)
        self._find_erased_summaries()
        after = -1
        for n, (first, *said) in enumerate(exchanges):
            gap = [p for at in pairs.gaps.get(n, ()) for p in (places[at], *replies[places[at]])]
            own = places[pairs.found[n]] if n in pairs.found else None
            # A summary has no reply, which tells it from the erased prompt that it was taken for.
            if (own is None or not said) and self._summarises(first, gap):
                self._retell(first, gap, after)
            elif own is not None:
                self._compare_replies(own, replies[own], said)
                self._take_up(own, [place for place in replies[own] if place in self.has])
                after = max([own, *replies[own]])
            elif not (hidden or any(is_gone(base[place].turn) for place in gap)):
                self.added[after] += map(Merged, takewhile(self._may_add, (first, *said)))

    def _find_erased_summaries(self) -> None:
        """The application's copy of one cannot be recognised, and was taken for a turn under it."""
        base = self._base
        for place in base.standing - self.has.keys():
            if place is not None and base[place].turn.summary:
                had = base.under(base[place].turn) & self.has.keys()
                if had and all(is_gone(base[each].turn) for each in had):
                    self._summaries.add(place)

    def _compare_replies(self, after: int, places: list[int], said: list[Message]) -> None:
        old = [self._base[place] for place in places]
        if any(each.turn.voice is Voice.RESULT for each in old) and not any(map(is_step, said)):
            self.stepless.add(after)
        clean = not any(each.turn.tainted for each in (self._base[after], *old))
        for message, sources in zip(said, Alignment(old, said).sources, strict=True):
            for at in sources:
                self.has[after := places[at]] = message
            if not sources and clean and not self._base.in_doubt and self._may_add(message):
                self.added[after].append(Merged(message))

    def _may_add(self, message: Message) -> bool:
        """Not if it has a word that only turns which were taken back had."""
        return not is_step(message) and self._base.lost.isdisjoint(words([message]))

    def _summarises(self, message: Message, gap: list[int]) -> bool:
        """Whether it stands for several exchanges, of which something was taken back."""
        old = {p: self._base[p] for p in gap if self.has.get(p, message) is message}
        # If only summaries still stand, it has been written again already.
        standing = [e for p, e in old.items() if p in self._base.standing and not e.turn.summary]
        turns = [each.turn for each in old.values()]
        is_wide = sum(map(opens, turns)) > 1 and any(turn.tainted for turn in turns)
        return is_wide and not words([message]).isdisjoint(words(e.message for e in standing))

    def _retell(self, summary: Message, gap: list[int], after: int) -> None:
        """The summary takes the place of those turns, tainted as they were."""
        told = {place for place in gap if self.has.get(place, summary) is summary}
        for place in told:
            self.has.pop(place, None)
            self._summaries.discard(place)
        gone = [turn for place in sorted(told) if is_gone(turn := self._base[place].turn)]
        now = (each.turn for each, _, prompt in self._base.placed() if prompt in told)
        self.added[after].append(Merged(summary, retells=[*gone, *now]))

    def _take_up(self, prompt: int, replies: list[int]) -> None:
        """Put back the turns of a branch that had been left."""
        base, is_left = self._base, self._base.may_return(prompt)
        answer = newest(base.tables, base[replies[-1]].turn) if is_left and replies else None
        if answer and not answer.tainted and answer.id not in base.places:
            # A rebuild has answered it before. Asked again, it would be at every later turn.
            self.added[replies[-1]].append(Merged(stored(base.tables, answer).message, answer))
            replies = []
        for place in (prompt, *replies):
            turn, was = base[place]
            if is_left and turn.tainted:
                self.added[place].append(Merged(was or PLACEHOLDER, turn))
            elif base.may_return(place) and (is_left or turn.id > base.session.rebuild):
                self.added[place].insert(0, Merged(self.edit_of(place, was), turn))


def _is_edit(message: Message, was: Message) -> bool:
    return is_alike(message, was) or has_same_id(message, was)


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
