"""The three things that the ledger has to know about a command."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from rescind_schema.requests import Command
from rescind_schema.rows import Answer
from rescind_streams.protocol.actor import Actor
from rescind_streams.protocol.draft import Draft
from rescind_streams.protocol.same import Same
from rescind_streams.state.tables import Tables

C = TypeVar("C", bound=Command[Any])


class Decided(NamedTuple):
    answer: Answer
    #: The command's key was known, so this is the answer of the first time.
    repeated: bool = False


@dataclass(frozen=True, slots=True)
class Handler(Generic[C]):
    command: type[C]
    #: Adds the command's events to the draft.
    rule: Callable[[Draft, Actor, C], Answer]
    #: What the caller gets, the first time and on a retry.
    reply: Callable[[Tables, C, Decided], Any]
    #: What makes a second request with the same key a retry.
    same: Same[C]
    #: Its reply describes a repair, and so waits for every cascade to end.
    reports: bool = False
