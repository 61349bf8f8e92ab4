"""Finding a session's erased turns in a history that an application has kept.

All that is left of such a turn is its place, its voice and its length. A length may be chance, so
it counts only within its exchange, and only if no other message there could be the turn.
"""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby, islice

from rescind_schema import messages
from rescind_schema.messages import Message, length
from rescind_schema.messages.redactions import is_alike, likeness
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.rebuild.alignment import Stored, gists

#: So many prompts that read alike, or are as long, are tried for one message.
_TRIED = 8
#: And so many in all for one exchange, which keeps the time linear.
_READINGS = 64
#: So many prompts after the last that was found may come next, since some are removed.
_DUE = 2
_Copies = dict[int, Message]


class Erased:
    """The erased turns among `turns`. Each argument is by place, as in `outdated`.

    Args:
        turns: The turns that the history can have.
        replies: For each prompt or summary, the places of its replies.
        lengths: For each erased turn, those of its versions.
    """

    def __init__(
        self,
        turns: Sequence[Stored],
        replies: Mapping[int, Sequence[int]],
        lengths: Mapping[int, Collection[int]],
    ) -> None:
        self._turns, self._replies, self._lengths = turns, replies, lengths
        self._prompts = sorted(place for place in replies if place >= 0)
        #: By a gist, or for the erased by a length: the prompts that have it.
        self._having: defaultdict[str | int, list[int]] = defaultdict(list)
        for place in self._prompts:
            turn, message = turns[place]
            for key in lengths.get(place, ()) if turn.erased else [messages.gist(message)]:
                self._having[key].append(place)
        self._taken: set[int] = set()
        self._last = -1

    def copies_in(self, history: Sequence[Message]) -> _Copies:
        """By place, the application's copy of each that it has not changed."""
        copies: _Copies = {}
        asks: list[Message] = []
        for is_input, run in groupby(history, lambda each: messages.voice(each) is Voice.INPUT):
            if is_input:
                asks = list(run)
            elif asks:
                own = self._exchange(asks, list(run))
                used = set(map(id, own.values()))
                copies |= own | self._unanswered([each for each in asks if id(each) not in used])
                asks = []
        return copies | self._unanswered(asks)

    def _exchange(self, asks: list[Message], said: list[Message]) -> _Copies:
        """A note may stand between a prompt and its replies, so each of `asks` is tried."""
        known = (self._having.get(messages.gist(message), []) for message in asks)
        unanswered = (each[0] for each in known if len(each) == 1 and not self._replies[each[0]])
        # One that has no replies shows where they are, unless it is a note that was put in later.
        due, self._last = self._next(self._prompts)[:_DUE], next(unanswered, self._last)
        due += self._next(self._prompts)[:_DUE]
        own = set(map(messages.gist, said))
        for message, place in islice(self._readings(asks), _READINGS):
            places = self._replies[place]
            copies = self._among(places, said)
            erased = [each for each in places if self._turns[each].turn.erased]
            if self._turns[place].turn.erased:
                # Its replies may have been redacted since, so its place in the order will also do.
                fits = bool(erased) and (erased[0] in copies or place in due)
                copies[place] = message
            else:
                fits = bool(copies) or not gists(self._turns[p] for p in places).isdisjoint(own)
            if fits:
                self._taken.add(place)
                self._last = place
                return copies
        return {}

    def _unanswered(self, asks: list[Message]) -> _Copies:
        """Summaries and notes."""
        copies: dict[int, tuple[int, Message]] = {}
        for message, place in self._as_long(self._unknown(asks)):
            if not self._replies[place]:
                self._taken.add(copies.setdefault(id(message), (place, message))[0])
        return dict(copies.values())

    def _readings(self, asks: list[Message]) -> Iterator[tuple[Message, int]]:
        """Each message with the prompts that it may be, the likeliest first."""
        for message in reversed(asks):
            same = self._having.get(messages.gist(message), [])
            yield from ((message, place) for place in self._next(same))
        for message in reversed(new := self._unknown(asks)):
            near = {place: self._turns[place].message for place in self._next(self._prompts)}
            alike = {p: likeness(message, was) for p, was in near.items() if is_alike(message, was)}
            yield from ((message, p) for p in sorted(alike, key=alike.__getitem__, reverse=True))
        yield from self._as_long(new)

    def _unknown(self, asks: list[Message]) -> list[Message]:
        return [message for message in asks if messages.gist(message) not in self._having]

    def _as_long(self, new: list[Message]) -> Iterator[tuple[Message, int]]:
        """Each message with the erased prompts of its length, unless another has that too."""
        counts = Counter(map(length, new))
        for message in (each for each in reversed(new) if counts[length(each)] == 1):
            yield from ((message, p) for p in self._next(self._having.get(length(message), [])))

    def _next(self, places: list[int]) -> list[int]:
        """Those after the last exchange that was found, and then those before it."""
        at = bisect(places, self._last)
        near = (*places[at : at + _TRIED], *reversed(places[max(at - _TRIED, 0) : at]))
        return [place for place in near if place not in self._taken]

    def _among(self, places: Sequence[int], said: list[Message]) -> _Copies:
        readable = gists(self._turns[place] for place in places)
        fitting: defaultdict[tuple[bool, int], list[Message]] = defaultdict(list)
        for message in (each for each in said if messages.gist(each) not in readable):
            fitting[bool(messages.results(message)), length(message)].append(message)
        wanting: defaultdict[tuple[bool, int], list[int]] = defaultdict(list)
        for place in places:
            is_result = self._turns[place].turn.voice is not Voice.MODEL
            keys = ((is_result, each) for each in self._lengths.get(place, ()))
            if key := next((key for key in keys if key in fitting), None):
                wanting[key].append(place)
        sure = (key for key, own in wanting.items() if len(fitting[key]) <= len(own))
        return {
            p: copy for key in sure for p, copy in zip(wanting[key], fitting[key], strict=False)
        }
