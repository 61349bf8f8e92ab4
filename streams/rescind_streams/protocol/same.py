"""What makes a second request with a key a retry of the first."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from msgspec import structs

from rescind_schema.requests import Command
from rescind_schema.rows import Answer
from rescind_streams.state.tables import Tables

C = TypeVar("C", bound=Command[Any])


def everything(command: Command[Any]) -> Any:
    return structs.replace(command, key=None, read_at=None)


@dataclass(frozen=True, slots=True)
class Same(Generic[C]):
    """How to compare a request with the first one that had its key.

    Attributes:
        hashed: The part of a request that must hash as the first one's did.
        stored: Whether the rest is what the first one stored, as far as that is still known. It
            is all there is to go by for a key of format 1, which has no hash.
    """

    hashed: Callable[[C], Any] = everything
    stored: Callable[[Tables, C, Answer], bool] = lambda tables, command, answer: True
