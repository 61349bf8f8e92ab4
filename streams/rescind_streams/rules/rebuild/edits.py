"""Carrying the edits in a history from before a rebuild over to the turns that stand for them."""

from collections import ChainMap, defaultdict
from collections.abc import Iterator

from rescind_schema import messages
from rescind_schema.messages import Call, Message
from rescind_schema.messages.redactions import (
    Copy,
    adds_to,
    is_alike,
    masks,
    redacted_as,
    swapped,
    swaps,
    words,
)
from rescind_schema.stored.vocabulary import Outcome, Voice
from rescind_streams.rules.context.timeline import actions_answered
from rescind_streams.rules.rebuild.alignment import Stored
from rescind_streams.rules.rebuild.changes import Changes, Exchange
from rescind_streams.rules.rebuild.outdated import Base, is_gone
from rescind_streams.rules.rebuild.pairing import has_same_id
from rescind_streams.rules.rebuild.remains import Remains

#: Stands in the place of an erased turn.
PLACEHOLDER: Message = {"role": "user", "content": ""}
_Swaps = dict[str, str]


class Edits:
    """A turn that the application has gets its words. One that a rebuild made loses those that an
    edit took out of its exchange, or out of the whole history.

    With `partial`, the history has only one agent's part, so its own prompts are no edits.
    """

    def __init__(self, base: Base, changes: Changes, *, partial: bool) -> None:
        self._base, self._kept = base, words(base.theirs)
        #: By place, the application's message for a turn, and whether it may be an erased one's.
        self._has: dict[int, tuple[Message, bool]] = {}
        self._everywhere: _Swaps = {}
        self._within: defaultdict[tuple[int | None, Voice | None], _Swaps] = defaultdict(dict)
        self._copy = Copy(base.theirs)
        for exchange in changes.exchanges:
            own = [(exchange.first, exchange.place)] if exchange.first else []
            for message, place in (*own, *exchange.replies()):
                if place is None or not partial or self._is_edit(message, base[place]):
                    self._note(exchange, message, place)
            self._note_results(exchange)

    def carried(self, each: Stored, prompt: int | None) -> Message:
        """What a turn of that exchange is to say."""
        (turn, message), base = each, self._base
        if turn.erased:
            return PLACEHOLDER
        if not base.is_made(turn):
            return self._edit_of(base.places[turn.id], message)
        if messages.gist(message) in base.gists:
            return message
        return swapped(message, ChainMap(self._within[prompt, turn.voice], self._everywhere))

    def _edit_of(self, place: int, message: Message) -> Message:
        """The application's words, unless they may be another turn's."""
        (theirs, in_doubt), (turn, was) = self._has.get(place, (message, False)), self._base[place]
        if theirs is message or turn.tainted or messages.gist(theirs) == messages.gist(was):
            return theirs
        new = words([theirs]) - words([was])
        # Replies read alike, so an erased one may pass for an edit. A mask brings nothing in.
        retold = turn.voice is Voice.MODEL and adds_to(was, theirs)
        doubted = retold or not (messages.results(theirs) or is_alike(theirs, was))
        if (in_doubt and doubted) or any(map(self._base.wording.is_lost, new)):
            return redacted_as(message, was, theirs)
        return theirs

    def _is_edit(self, message: Message, each: Stored) -> bool:
        was = each.message
        return is_gone(each.turn) or is_alike(message, was) or has_same_id(message, was)

    def _note(self, exchange: Exchange, message: Message, place: int | None) -> None:
        base, is_first = self._base, message is exchange.first
        prompt = exchange.place if is_first else exchange.answers
        if place is not None:
            self._has[place] = message, exchange.may_hide if is_first else exchange.in_doubt
        if place is not None and not base[place].turn.erased:
            turn, was = base[place]
            if messages.text(message) != messages.text(was):
                self._add(prompt, turn.voice, swaps(was, message, base.wording.is_lost))
        elif prompt is not None:
            opening = [base.standing[prompt]] if prompt in base.standing else []
            for turn, made in opening if is_first else base.remade(prompt):
                if base.is_made(turn) and messages.role(made) == messages.role(message):
                    self._add(prompt, turn.voice, masks(made, message))

    def _note_results(self, exchange: Exchange) -> None:
        """For what a rebuild has fetched in place of an erased result, beyond the copy of that."""
        base, prompt = self._base, exchange.answers
        remains = Remains(base.tables, base.session)
        if prompt is not None and any(remains.is_lost(base[p].turn) for p in base.replies[prompt]):
            for call, result in self._fetched(base.remade(prompt)):
                self._add(prompt, Voice.RESULT, self._copy.redactions(call, result, exchange.first))

    def _fetched(self, run: list[Stored]) -> Iterator[tuple[Call, Message]]:
        calls = {call.id: call for _, message in run for call in messages.calls(message)}
        for turn, message in (each for each in run if self._base.is_made(each.turn)):
            actions = actions_answered(self._base.tables, turn)
            if not any(action.outcome is Outcome.WITHHELD for action in actions):
                answered = (calls.get(result.id) for result in messages.results(message))
                yield from ((call, message) for call in answered if call)

    def _add(self, prompt: int | None, voice: Voice | None, made: _Swaps) -> None:
        self._within[prompt, voice] |= made
        self._everywhere |= {word: to for word, to in made.items() if word not in self._kept}
