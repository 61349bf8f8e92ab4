"""Carrying an application's changes over to a session that was rebuilt since it read its history.

This is a three-way merge: `outdated` has its base, and `changes` what the application did. The
result is the application's history, with a rebuild's turns in place of those that were taken back.
Two changes taint the session again, so that the next rebuild puts them right: a summary of turns
among which one was taken back, and a return to a branch that no rebuild has seen.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from rescind_schema.messages import Message
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.rebuild.alignment import Stored, stored
from rescind_streams.rules.rebuild.changes import Changes, Exchange
from rescind_streams.rules.rebuild.edits import Edits
from rescind_streams.rules.rebuild.outdated import UNASKED, Base, is_gone, is_step, opens
from rescind_streams.rules.rebuild.relaying import newest
from rescind_streams.rules.rebuild.remains import Remains


class Merged(NamedTuple):
    """A message, with the turn that it is or edits. For a summary, the turns that it `retells`."""

    message: Message
    turn: Node | None = None
    retells: Sequence[Node] = ()
    is_context: bool = False


class Merge:
    """With `partial`, the history is one agent's part, whose gaps are not changes to the whole."""

    def __init__(self, base: Base, changes: Changes, *, partial: bool) -> None:
        self._base, self._changes, self._partial = base, changes, partial
        self._edits = Edits(base, changes, partial=partial)

    def result(self) -> list[Merged]:
        merged, used = [], set[int]()
        for each in self._whole_session() if self._partial else self._their_history():
            if not (each.turn and each.turn.id in used):
                merged.append(each)
                used.add(each.turn.id if each.turn else 0)
        return merged

    def _whole_session(self) -> Iterator[Merged]:
        base = self._base
        for prompt, run in base.current.items():
            opening = [] if prompt == UNASKED else [base.standing[prompt]]
            yield from (self._carried(each, prompt) for each in (*opening, *run))
        unanswered = takewhile(lambda each: not each.said, reversed(self._changes.exchanges))
        new = (each for each in reversed(list(unanswered)) if each.place is None)
        yield from (Merged(each.first) for each in new if each.first and not each.retells)

    def _their_history(self) -> Iterator[Merged]:
        base, exchanges = self._base, self._changes.exchanges
        # Replies that another message has come before are not also the prompt's.
        answered = {exchange.answers for exchange in exchanges if exchange.said}
        gone: set[int | None] = set()
        replies: list[Merged] = []
        for exchange in exchanges:
            opening = list(self._opening(exchange))
            yield from opening
            # A note may stand between a prompt and its replies, which do not go with it.
            place, prompt = exchange.place, exchange.answers
            if place is not None and not opening and (place == prompt or base[place].turn.summary):
                gone.add(place)
            # Nor do they go with one that followed a result, which is still to be made again.
            last = replies[-1].turn if replies else None
            goes_on = bool(last and last.tainted and last.voice is Voice.RESULT)
            is_note = place is not None and bool(base[place].turn.noted or base[place].turn.parents)
            is_open = gone.isdisjoint((place, prompt)) or (goes_on and is_note)
            if prompt is None and exchange.first and not exchange.retells:
                yield from map(Merged, takewhile(self._changes.may_add, exchange.said))
            elif prompt is not None and (exchange.said or prompt not in answered):
                yield from (replies := list(self._replies(exchange, prompt, is_open=is_open)))
                notices = (each for each in base.current.get(prompt, ()) if opens(each.turn))
                yield from (self._carried(each, prompt) for each in notices)

    def _opening(self, exchange: Exchange) -> Iterator[Merged]:
        base, place = self._base, exchange.place
        if place is None:
            if exchange.first:
                yield Merged(exchange.first, None, exchange.retells, exchange.is_context)
        elif place in base.standing:
            yield self._carried(base.standing[place], place)
        else:
            turn = newest(base.tables, base[place].turn)
            if base.may_return(turn) or Remains(base.tables, base.session).summarised(turn):
                yield self._carried(stored(base.tables, turn), place)

    def _replies(self, exchange: Exchange, prompt: int, *, is_open: bool) -> Iterator[Merged]:
        """Without `is_open`, their prompt was taken back."""
        base = self._base
        had = {place for place in exchange.sources if place is not None}
        has_gone = any(is_gone(base[place].turn) for place in base.replies_to(prompt))
        is_stale = None in exchange.sources or any(
            is_gone(base[place].turn) for place in had - base.standing.keys()
        )
        if is_open and (run := base.remade(prompt)) and (is_stale or not base.replies[prompt]):
            yield from self._remade(exchange, prompt, run)
            later = (base[place] for place in sorted(had) if base[place].turn.id > run[-1].turn.id)
            yield from (self._carried(e, prompt) for e in later if base.may_return(e.turn))
            return
        left = base.rebuilt.get(prompt)
        is_unseen = left is None or any(base.places.get(turn.id) not in had for turn, _ in left)
        for message, place in exchange.replies():
            if place is None:
                in_doubt = has_gone or exchange.in_doubt or self._changes.may_stray
                if not in_doubt and self._changes.may_add(message):
                    yield Merged(message)
            elif place in base.standing:
                yield self._carried(base.standing[place], prompt)
            elif base.may_return(turn := base[place].turn) or (
                turn.tainted and is_open and is_unseen
            ):
                yield self._carried(base[place], prompt)

    def _remade(self, exchange: Exchange, prompt: int, run: list[Stored]) -> Iterator[Merged]:
        """A rebuild's replies, less those of a kind that the application has taken out."""
        base = self._base
        old = [base[place] for place in base.replies[prompt]]
        kinds = {is_step(message) for turn, message in old if message}
        kinds |= {True for turn, _ in old if turn.voice is Voice.RESULT}
        kinds -= set(map(is_step, exchange.said))
        for each in run:
            if base.is_made(each.turn):
                stays = is_step(each.message) not in kinds
            else:
                stays = base.places[each.turn.id] in exchange.sources
            yield from [self._carried(each, prompt)] if stays else ()

    def _carried(self, each: Stored, prompt: int) -> Merged:
        return Merged(self._edits.carried(each, prompt), each.turn)
