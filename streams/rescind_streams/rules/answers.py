"""What the positions in `Answer.ids` mean, where they are not all alike. They are stored."""

from typing import NamedTuple, Self

from rescind_schema.stored.rows import Answer


class Acted(NamedTuple):
    action: int
    #: The turn that already answers the action's call, or 0.
    turn: int = 0

    @classmethod
    def of(cls, answer: Answer) -> Self:
        return cls(*answer.ids)

    def answer(self) -> Answer:
        return Answer(tuple(filter(None, self)))


class TakenBack(NamedTuple):
    """The answer to a revocation or an erasure."""

    #: 0 if no record was named.
    cascade: int
    grants: tuple[int, ...] = ()

    @classmethod
    def of(cls, answer: Answer) -> Self:
        return cls(answer.ids[0], answer.ids[1:])

    def answer(self) -> Answer:
        return Answer((self.cascade, *self.grants))


class Transcript(NamedTuple):
    """What has been imported under one name."""

    session: int
    turns: tuple[int, ...]

    @classmethod
    def of(cls, answer: Answer) -> Self:
        return cls(answer.ids[0], answer.ids[1:])

    def answer(self, digest: str) -> Answer:
        return Answer((self.session, *self.turns), digest=digest)


def only(answer: Answer) -> int:
    """The one row that most commands are about."""
    (number,) = answer.ids
    return number
