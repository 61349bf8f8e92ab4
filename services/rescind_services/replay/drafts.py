"""Guesses a turn's next tokens from the turn that it replaces, or else from its prompt."""

from collections import defaultdict
from collections.abc import Sequence

# A longer guess wastes more when it fails than it saves when it holds.
MAX_GUESS = 16
# A match this long is taken as certain, which also bounds the search.
_MAX_MATCH = 8
# Only this many places are compared for one token, so a long prompt costs no more than a short.
_MAX_PLACES = 64
# Stands before a turn's first token.
_OPENING = -1


class Drafter:
    """Finds where the text so far ends in a source, and offers what followed it there.

    The old turn is found again after every word that changed, so a turn that differs only in a
    revoked fact is still mostly checked in bulk.
    """

    def __init__(self, old_turn: Sequence[int], prompt: Sequence[int]) -> None:
        self._source = [*prompt, _OPENING, *old_turn]
        self._old_turn_at = len(prompt)
        self._places: dict[int, list[int]] = defaultdict(list)
        for place, token in enumerate(self._source[:-1]):
            self._places[token].append(place)

    def guess(self, produced: Sequence[int], limit: int) -> list[int]:
        tail = [_OPENING, *produced][-_MAX_MATCH:]
        places = self._places.get(tail[-1], [])[-_MAX_PLACES:]
        if not places:
            return []
        matched, in_old_turn, _, place = max(
            (self._matched(tail, place), place >= self._old_turn_at, -place, place)
            for place in places
        )
        # The longer the match, the likelier it goes on; more so in the old turn than elsewhere.
        length = 2 * matched + 2 if in_old_turn else 2 * matched - 1
        guess = self._source[place + 1 : place + 1 + min(length, MAX_GUESS, limit)]
        return guess[: guess.index(_OPENING)] if _OPENING in guess else guess

    def _matched(self, tail: list[int], place: int) -> int:
        count = 0
        while count < min(len(tail), place + 1) and tail[-1 - count] == self._source[place - count]:
            count += 1
        return count
