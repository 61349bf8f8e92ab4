"""Telling which prompt of a session each prompt of an outdated history is, or is an edit of.

Its neighbours may have been removed or erased, so an edit is known by its wording before its place.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.messages.redactions import is_alike, likeness
from rescind_streams.rules.rebuild.alignment import Alignment, Stored

#: So many turns on either side are tried as the source of one edit, which keeps the time linear.
_NEARBY = 32


class Stretch(NamedTuple):
    """The places of some new prompts, and of the old turns that are not recognised among them."""

    places: range
    lacked: list[int]


class Pairs:
    """Matches the prompts `new` with the turns `old`. Those at `answered` have replies.

    The turns at `removed` had left the session, and so are the last to be taken for an edit.
    `asked` has, for some new prompts, the turn that one of their replies belongs to.
    A message with no reply may have been put in long after its neighbours, so only the others show
    where in the session a part of the history lies.

    Attributes:
        found: By the place of a new prompt, the place of its turn.
        gaps: The history in stretches, each up to such a prompt that was recognised.
    """

    def __init__(
        self,
        old: Sequence[Stored],
        new: Sequence[Message],
        answered: Collection[int],
        removed: Collection[int],
        asked: Mapping[int, int],
    ) -> None:
        self._old, self._new, self._answered, self._removed = old, new, answered, removed
        self._asked = asked
        self.found = {
            place: sources[0]
            for place, sources in enumerate(Alignment(old, new).sources)
            if sources and _is_same(new[place], old[sources[0]].message)
        }
        self._find_repeated()
        self._find_by_replies()
        self.gaps = list(self._gaps())
        for places, turns in self.gaps:
            unknown = [place for place in places if place not in self.found]
            erased = (p for p in places if p not in self.found or old[self.found[p]].turn.erased)
            self._pair(unknown, turns, is_led=next(erased, None) not in answered)

    def _find_repeated(self) -> None:
        """An application may have written the same summary more than once."""
        taken = set(self.found.values())
        free = {
            messages.gist(message): at
            for at, (turn, message) in enumerate(self._old)
            if turn.summary and at not in taken
        }
        for place, message in enumerate(self._new) if free else ():
            if place not in self.found and (at := free.pop(messages.gist(message), -1)) >= 0:
                self.found[place] = at

    def _find_by_replies(self) -> None:
        """Replies may read alike, so the prompt must too, and be no copy of an erased one."""
        taken = set(self.found.values())
        erased = {each.turn.chars for each in self._old if each.is_blank}
        for place, at in self._asked.items():
            message, is_free = self._new[place], not (place in self.found or at in taken)
            may_be_erased = not erased.isdisjoint((0, messages.length(message)))
            if is_free and not may_be_erased and is_alike(message, self._old[at].message):
                self.found[place] = at
                taken.add(at)

    def _gaps(self) -> Iterator[Stretch]:
        taken = set(self.found.values())
        known = [
            (place, at)
            for place, at in sorted(self.found.items())
            if place in self._answered and not self._old[at].turn.summary
        ]
        if any(a > b for (_, a), (_, b) in pairwise(known)):
            known = []  # The application has moved them, so anything may be anywhere.
        ends = (-1, -1), *known, (len(self._new), len(self._old))
        for (first, start), (last, end) in pairwise(ends):
            lacked = [at for at in range(start + 1, end) if at not in taken]
            yield Stretch(range(first + 1, min(last + 1, len(self._new))), lacked)

    def _pair(self, places: list[int], turns: list[int], *, is_led: bool) -> None:
        """The messages that look least like any turn are taken to be the erased ones.

        With `is_led`, one with no reply comes first, and may be a summary of those.
        """
        old = self._old
        erased = [at for at in turns if old[at].is_blank and not old[at].turn.summary]
        known = [at for at in turns if not old[at].is_blank]
        scored = sorted(
            (-likeness(self._new[place], old[at].message), at in self._removed, place, at)
            for near, place in enumerate(places)
            for at in known[max(near - _NEARBY, 0) : near + _NEARBY]
            if not old[at].turn.summary and is_alike(self._new[place], old[at].message)
        )
        left, free = dict.fromkeys(places), dict.fromkeys(known)
        asked = {place: None for place in places if place in self._answered}
        for *_, place, at in scored:
            others = asked if place in asked else left
            is_told = place in asked and is_led and at > max([-1, *erased])
            if place in left and at in free and (len(others) > len(erased) or is_told):
                self.found[place] = at
                asked.pop(place, None)
                del left[place], free[at]
        rest = list(asked if len(asked) >= max(len(erased), 1) else left)
        prompts = [at for at in free if not (old[at].turn.summary or at in self._removed)]
        sources = sorted([*erased, *prompts]) if len(rest) == len(erased) + len(prompts) else erased
        for place, at in zip(rest, sources, strict=False):
            is_like = messages.role(self._new[place]) == messages.role(old[at].message)
            is_like &= place in self._answered and self._asked.get(place, at) == at
            if old[at].is_blank or is_like:
                self.found[place] = at


def has_same_id(message: Message, was: Message) -> bool:
    name = messages.id_of(message)
    return bool(name) and name == messages.id_of(was)


def _is_same(message: Message, was: Message) -> bool:
    return messages.gist(message) == messages.gist(was) or has_same_id(message, was)
