"""What the ledger has to know about each kind of request."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import structs

from rescind_schema.api.requests import Command, Request
from rescind_schema.stored.rows import Answer
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.draft import Draft
from rescind_streams.state.tables import Tables

C = TypeVar("C", bound=Command[Any])
Q = TypeVar("Q", bound=Request[Any])


class Way(Enum):
    """Which part of a space's service runs a request."""

    WRITE = auto()
    #: A write that returns only once the erased bytes have left the files.
    ERASE = auto()
    #: A series of writes, between which the ledger's embedder may judge.
    HEAL = auto()
    #: A write that is itself the step of upkeep which others take first.
    SWEEP = auto()
    #: A series of writes, between which documents are cut and embedded.
    SYNC = auto()
    #: It works on the spaces that this one includes, or that include it.
    INCLUDE = auto()
    READ = auto()
    #: A read whose reply also says what the storage keeps of erased content.
    RECEIPT = auto()
    #: A read that needs the search index, and perhaps models.
    SEARCH = auto()
    #: It reads the log and writes nothing, not even to recover.
    AUDIT = auto()
    #: It reads the log, and also works on a space that was deleted.
    FOLLOW = auto()


class Decided(NamedTuple):
    answer: Answer
    #: The command's key was known, so this is the answer of the first time.
    repeated: bool = False


def everything(command: Command[Any]) -> Any:
    return structs.replace(command, key=None, read_at=None)


@dataclass(frozen=True, slots=True)
class Same(Generic[C]):
    """How to compare a request with the first one that had its key.

    Attributes:
        hashed: The part of a request that must hash as the first one's did.
        stored: Whether the rest is what the first one stored, as far as that is still known. It
            is all there is to go by for a key of format 1, which has no hash.
        spends: Whether an answer uses up the key, given whether the command wrote anything.
        again: What a retry has to record, since its caller is handed the first answer anew.
    """

    hashed: Callable[[C], Any] = everything
    stored: Callable[[Tables, C, Answer], bool] = lambda tables, command, answer: True
    spends: Callable[[Answer, bool], bool] = lambda answer, wrote: wrote
    again: Callable[[Draft, Actor, Answer], None] = lambda draft, actor, answer: None


@dataclass(frozen=True, slots=True)
class Handler(Generic[C]):
    """How a command is decided and answered."""

    request: type[C]
    #: Adds the command's events to the draft.
    rule: Callable[[Draft, Actor, C], Answer]
    #: What the caller gets, the first time and on a retry.
    reply: Callable[[Tables, C, Decided], Any]
    #: What makes a second request with the same key a retry.
    same: Same[C]
    way: Way = Way.WRITE
    #: What it records is linked to all that its session has been given.
    exposed: bool = False
    #: Its reply describes a repair, and so waits for every cascade to end.
    reports: bool = False
    #: It would act on a half-true picture while a repair is under way, so that is finished first.
    after_repairs: bool = False


@dataclass(frozen=True, slots=True)
class Reader(Generic[Q]):
    """How a query is answered."""

    request: type[Q]
    #: None if its `way` answers it with more than the tables.
    answer: Callable[[Draft, Actor, Q], Any] | None = None
    way: Way = Way.READ
    after_repairs: bool = False
