"""What a message may be that an outdated history has in place of some of a session's turns."""

from collections.abc import Container, Sequence
from functools import cached_property

from rescind_schema.messages import Message
from rescind_schema.messages.redactions import is_alike
from rescind_schema.stored.rows import Node
from rescind_streams.rules.rebuild.alignment import Stored, telling
from rescind_streams.rules.rebuild.outdated import Base, is_gone


class Gap:
    """A stretch of the base, between two exchanges that the history is known to have.

    Args:
        base: The base.
        lacked: Its exchanges that were not recognised in the history.
        held: Those that messages of the history have been taken for, so far.
    """

    def __init__(self, base: Base, lacked: Sequence[int], held: Container[int | None]) -> None:
        self._base, self._held = base, held
        self._lacked = [place for place in lacked if not base.was_removed(place)]
        #: A summary stands for all of it, so no other message does.
        self._is_told = False
        self.is_erased = base.is_foreign or any(each.is_blank for each in self._old(lacked))

    def has_gone(self) -> bool:
        """Whether something was taken back that no message has been taken for."""
        return self._base.is_foreign or bool(self._gone(self._unheld()))

    def may_hide(self, message: Message) -> bool:
        """Whether a message that seems new may be an erased one, or a summary of one.

        That holds though another has been taken for it, which is only a guess.
        """
        base = self._base
        return base.is_foreign or any(base.may_pass_for(p, message) for p in self._lacked)

    def old_summary(self, summary: Message) -> int | None:
        """One that was taken back and may be this, if it stood for all that still stands here."""
        base = self._base
        for place in () if self._is_told else reversed(self._unheld()):
            (turn, was), span = base[place], base.spans[place]
            may_be = base.may_pass_for(place, summary) or (turn.tainted and is_alike(summary, was))
            if may_be and place not in span and not any(each in self._held for each in span):
                self._is_told = True
                return place
            if place in base.standing and not turn.summary:
                break
        return None

    def retold(self, summary: Message) -> list[Node]:
        """The turns that it stands for, if it is a summary of some that were taken back."""
        if self._is_told or self._words.isdisjoint(telling([summary])):
            return []
        gone = self._gone(prompts := self._unheld())
        self._is_told = len(prompts) > 1 and any(turn.tainted for turn in gone)
        return [*gone, *(each.turn for each in self._now(prompts))] if self._is_told else []

    @cached_property
    def _words(self) -> set[str]:
        return telling(said for turn, said in self._now(self._lacked) if not turn.tainted)

    def _unheld(self) -> list[int]:
        return [place for place in self._lacked if place not in self._held]

    def _gone(self, prompts: Sequence[int]) -> list[Node]:
        return [turn for turn, _ in self._old(prompts) if is_gone(turn)]

    def _old(self, prompts: Sequence[int]) -> list[Stored]:
        base = self._base
        return [base[place] for each in prompts for place in (each, *base.replies[each])]

    def _now(self, prompts: Sequence[int]) -> list[Stored]:
        base = self._base
        standing = (each for each in prompts if each in base.standing)
        return [turn for each in standing for turn in (base.standing[each], *base.current[each])]
