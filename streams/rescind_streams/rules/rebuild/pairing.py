"""Telling which prompt of a session each prompt of an outdated history is, or is an edit of.

Its neighbours may have been removed or erased, so an edit is known by its wording before its place.
"""

from collections.abc import Sequence

from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.messages.redactions import is_alike, words
from rescind_streams.rules.rebuild.alignment import Alignment, Stored

#: So many turns on either side are tried as the source of one edit, which keeps the time linear.
_NEARBY = 32


class Pairs:
    """Matches the prompts `new` with the turns `old`.

    Attributes:
        found: By the place of a new prompt, the place of its turn.
        gaps: For each other new prompt, and each that was only taken for an erased turn, the places
            of the old turns in whose stead it may stand.
    """

    def __init__(self, old: Sequence[Stored], new: Sequence[Message]) -> None:
        self._old, self._new = old, new
        self.found = {
            place: sources[0]
            for place, sources in enumerate(Alignment(old, new).sources)
            if sources and _is_same(new[place], old[sources[0]].message)
        }
        self.gaps: dict[int, list[int]] = {}
        taken, start, places = set(self.found.values()), 0, list[int]()
        for place in range(len(new) + 1):
            if place < len(new) and place not in self.found:
                places.append(place)
                continue
            end = self.found.get(place, len(old))
            self._pair(places, [at for at in range(start, end) if at not in taken])
            start, places = max(start, end), []

    def _pair(self, places: list[int], turns: list[int]) -> None:
        """The messages that look least like any turn are taken to be the erased ones."""
        erased = [at for at in turns if self._old[at].turn.erased]
        known = [at for at in turns if not self._old[at].turn.erased]
        scored = sorted(
            (-_likeness(self._new[place], self._old[at].message), place, at)
            for near, place in enumerate(places)
            for at in known[max(near - _NEARBY, 0) : near + _NEARBY]
            if is_alike(self._new[place], self._old[at].message)
        )
        left, free = dict.fromkeys(places), dict.fromkeys(known)
        for _, place, at in scored:
            if place in left and at in free and len(left) > len(erased):
                self.found[place] = at
                del left[place], free[at]
        if len(left) == len(erased) + len(free):
            erased = sorted([*erased, *free])
        for place, at in zip(list(left), erased, strict=False):
            message, (turn, was) = self._new[place], self._old[at]
            if turn.erased or messages.role(message) == messages.role(was):
                self.found[place] = at
                if not turn.erased:
                    del left[place]
        self.gaps |= dict.fromkeys(left, turns)


def has_same_id(message: Message, was: Message) -> bool:
    name = messages.id_of(message)
    return bool(name) and name == messages.id_of(was)


def _is_same(message: Message, was: Message) -> bool:
    return messages.gist(message) == messages.gist(was) or has_same_id(message, was)


def _likeness(message: Message, was: Message) -> float:
    own, theirs = words([message]), words([was])
    return len(own & theirs) / (len(own | theirs) or 1)
