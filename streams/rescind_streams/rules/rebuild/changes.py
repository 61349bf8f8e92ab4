"""What each message of a history from before a rebuild is: a turn, an edit of one, or new.

The prompts are matched first, so that a reply is only taken for one of its own exchange. An erased
turn that `recognising` has not found may have been edited, so what may be one is left out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.rebuild.alignment import Alignment, Stored, gists, telling
from rescind_streams.rules.rebuild.gaps import Gap
from rescind_streams.rules.rebuild.outdated import UNASKED, Base, is_step, opens
from rescind_streams.rules.rebuild.pairing import Pairs

#: A running summary has at least this share of its words from the request before it.
_RETOLD_SHARE = 0.2


@dataclass
class Exchange:
    """A part of the history.

    Attributes:
        first: Its prompt or summary. None if it has none, or one that may not be used.
        said: The replies.
        place: That of the turn which `first` is or edits.
        retells: The turns that `first` is a new summary of, if any of them was taken back.
        answers: The exchange of the base that the replies belong to, unless they are new.
        sources: For each reply, the place of the turn that it is or edits.
        is_context: `first` is no summary, though it has taken the place of every turn.
        in_doubt: A reply that seems new or edited may be an erased one.
        may_hide: So may `first`.
        withheld: It stood in the place of `first`, and is left out.
    """

    first: Message | None
    said: list[Message] = field(default_factory=list)
    place: int | None = None
    retells: Sequence[Node] = ()
    answers: int | None = None
    sources: list[int | None] = field(default_factory=list)
    is_context: bool = False
    in_doubt: bool = False
    may_hide: bool = False
    withheld: Message | None = None

    def replies(self) -> list[tuple[Message, int | None]]:
        return list(zip(self.said, self.sources, strict=True))


class Changes:
    """The history as `exchanges`. What it lacks of the base, the application has removed.

    Attributes:
        may_stray: An erased reply is not in its place. It may have moved, as in a store that
            upserts, so any reply that seems new may be it.
    """

    def __init__(self, base: Base) -> None:
        self._base = base
        #: The last exchange so far that had replies, if none has come since.
        self._waiting: int | None = None
        places = base.prompts()
        prompts = [base[place] for place in places]
        previous, *rest = self.exchanges = self._split(gists(prompts))
        answered = {n for n, exchange in enumerate(rest) if exchange.said}
        removed = {at for at, place in enumerate(places) if base.was_removed(place)}
        firsts = [exchange.first or {} for exchange in rest]
        pairs = Pairs(prompts, firsts, answered, removed, self._asked(rest, places))
        for n, at in pairs.found.items():
            rest[n].place = places[at]
            if prompts[at].is_blank and n in answered:
                base.suspected.append(Stored(prompts[at].turn, firsts[n]))
        self._held = {each.place for each in rest if not self._is_open(each)}
        self._answered = {rest[n].place for n in answered}
        self._align(previous, UNASKED if base.replies[UNASKED] else self._asked_by(previous))
        #: The erased openings with no reply, which may have been put in anywhere before them.
        self._asides = [p for p in places if base[p].is_blank and not base.replies[p]]
        known = (n for n, at in pairs.found.items() if not prompts[at].is_blank)
        last, after = max([-1, *answered, *known]), UNASKED
        for numbers, lacked in pairs.gaps:
            gap = Gap(base, [places[at] for at in lacked], self._held)
            previous.in_doubt |= gap.is_erased
            for n in numbers:
                if self._is_open(exchange := rest[n]):
                    self._decide(exchange, gap, after, is_last=n > last)
                self._align(exchange, self._answers(exchange, previous))
                exchange.in_doubt |= gap.is_erased
                exchange.may_hide = gap.is_erased and self._may_hide(exchange, gap)
                previous = exchange
            after = previous.place or 0
        self.may_stray = self._lacks_erased_reply()
        for each in self.exchanges if self.may_stray else ():
            if {each.place, *each.sources} == {None} and each.said and not each.retells:
                each.first = None

    def tainted(self) -> Node | None:
        """A tainted turn that the application still has."""
        return next((turn for at in self._had() if (turn := self._base[at].turn).tainted), None)

    def withheld(self) -> list[Message]:
        """The notes that are left out, for a person to decide on.

        There are none if a turn is erased, since storing one could undo the erasure.
        """
        if self._base.is_foreign or any(each.turn.erased for each in self._base.turns):
            return []
        found = (each.withheld for each in self.exchanges if each.withheld)
        return [e for e in found if messages.voice(e) is Voice.INPUT and not self.may_add(e)]

    def may_add(self, message: Message) -> bool:
        """Not if it may retell what was taken back."""
        return not (is_step(message) or self._base.wording.check(message).hold)

    def _had(self) -> Iterator[int]:
        places = (place for each in self.exchanges for place in (each.place, *each.sources))
        return (place for place in places if place is not None)

    def _lacks_erased_reply(self) -> bool:
        had = set(self._had())
        lacked = (each for place, each in enumerate(self._base.turns) if place not in had)
        return any(each.is_blank and not opens(each.turn) for each in lacked)

    def _split(self, prompts: set[str]) -> list[Exchange]:
        """`prompts` has the gists of known ones, since a summary may have any role."""
        base, exchanges = self._base, [Exchange(None)]
        for at, message in enumerate(base.theirs):
            gist = messages.gist(message)
            is_reply = at or is_step(message) or base.replies[UNASKED] or gist in self._prompt_of
            if messages.voice(message) is Voice.INPUT or gist in prompts or not is_reply:
                exchanges.append(Exchange(message))
            else:
                exchanges[-1].said.append(message)
        return exchanges

    def _is_open(self, exchange: Exchange) -> bool:
        """With no reply, what was taken for an erased prompt may as well be a summary."""
        place = exchange.place
        return place is None or (self._base[place].is_blank and not exchange.said)

    def _decide(self, exchange: Exchange, gap: Gap, after: int, *, is_last: bool) -> None:
        """For a first message that was not recognised. With `is_last`, no old turn follows it."""
        first, guess = exchange.first or {}, exchange.place
        exchange.place = None
        exchange.is_context = self._is_context(first)
        if exchange.is_context:
            return
        if (old := gap.old_summary(first)) is not None:
            exchange.place = old
            self._held.add(old)
        elif retold := gap.retold(first):
            exchange.retells = retold
        elif guess is not None and self._base.may_pass_for(guess, first):
            exchange.place = guess
            self._held.add(guess if is_last else None)
        elif (exchange.said and gap.is_erased) or not self._is_new(
            first, gap, after, is_last=is_last
        ):
            exchange.first, exchange.withheld = None, first

    def _may_hide(self, exchange: Exchange, gap: Gap) -> bool:
        first, place = exchange.first or {}, exchange.place
        is_edited = place is not None and first != self._base[place].message
        return is_edited and gap.may_hide(first)

    def _is_new(self, message: Message, gap: Gap, after: int, *, is_last: bool) -> bool:
        """At the end, a user may say anything again."""
        if is_last and not gap.has_gone():
            return True
        unheld = (p for p in self._asides if p in self._base.spans[p] or p not in self._held)
        is_among_older = not is_last and any(
            place > after and self._base.may_pass_for(place, message) for place in unheld
        )
        return self.may_add(message) and not (gap.may_hide(message) or is_among_older)

    def _is_context(self, message: Message) -> bool:
        """Whether it comes with a question, from an application that never sends a reply back.

        Such a one may also keep a running summary there, and only the wording tells them apart.
        """
        runs = [run for prompt, run in self._base.current.items() if prompt != UNASKED]
        if self._answered or sum(map(bool, runs)) > 1 or all(runs):
            return False
        own = telling([message])
        shared = own & telling(each.message for each in self._base.now)
        return len(shared) < _RETOLD_SHARE * len(own) and self.may_add(message)

    def _answers(self, exchange: Exchange, previous: Exchange) -> int | None:
        """A summary or a note may stand before the replies to another prompt."""
        base, place = self._base, exchange.place
        if place is not None and (base.replies[place] or base.current.get(place)):
            return place
        if not exchange.said or (place is None and exchange.first and not exchange.retells):
            return place if previous.said or not exchange.said else previous.place
        waiting = None if place is not None and base[place].turn.summary else self._waiting
        had = gists(map(base.__getitem__, () if waiting is None else base.replies[waiting]))
        asked = self._asked_by(exchange)
        if had and (asked is None or not had.isdisjoint(map(messages.gist, exchange.said))):
            return waiting
        return place if asked is None else asked

    def _asked(self, exchanges: list[Exchange], places: list[int]) -> dict[int, int]:
        """For each exchange whose last reply is known, which of `places` had that."""
        at = {place: number for number, place in enumerate(places)}
        last = ((n, messages.gist(each.said[-1])) for n, each in enumerate(exchanges) if each.said)
        found = ((n, self._prompt_of.get(gist)) for n, gist in last)
        return {n: at[place] for n, place in found if place in at}

    def _asked_by(self, exchange: Exchange) -> int | None:
        found = (self._prompt_of.get(messages.gist(message)) for message in exchange.said)
        return next((p for p in found if p is not None and p not in self._answered), None)

    @cached_property
    def _prompt_of(self) -> dict[str, int]:
        """By the gist of a reply, the last exchange that has it."""
        base = self._base
        return {messages.gist(base[p].message): n for n, own in base.replies.items() for p in own}

    def _align(self, exchange: Exchange, answers: int | None) -> None:
        """What the application had removed before is tried last, or it would be mistaken."""
        base = self._base
        every = [] if answers is None else base.replies_to(answers)
        if exchange.said or every:
            self._waiting = None if exchange.said else answers
        exchange.answers, exchange.in_doubt = answers, any(base[p].is_blank for p in every)
        likely = [place for place in every if not base.was_removed(place)]
        exchange.sources = self._sources(likely, exchange.said)
        if None in exchange.sources and likely != every:
            others = self._sources(every, exchange.said)
            exchange.sources = min(exchange.sources, others, key=lambda found: found.count(None))

    def _sources(self, places: list[int], said: list[Message]) -> list[int | None]:
        found = Alignment([self._base[place] for place in places], said).sources if said else ()
        return [places[sources[0]] if sources else None for sources in found]
