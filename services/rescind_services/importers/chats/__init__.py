"""Readers of the files in which other programs keep conversations, one module each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from rescind_schema.api.requests import explain
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message
from rescind_services.importers.jsonfiles import Value

T = TypeVar("T")

#: A count of seconds this large is past the year 5000, so it counts milliseconds.
_MILLISECONDS_FROM = 10**11


class File(NamedTuple):
    """A file that was parsed.

    Attributes:
        path: Where it is.
        values: Its top-level values: one for JSON, and one a line for JSON Lines.
    """

    path: Path
    values: list[Value]

    def entries(self, *wrappers: str) -> Iterator[Value]:
        """Its objects: one a line, in a list, or in a list under one of the keys `wrappers`."""
        for value in self.values:
            yield from value.entries(wrappers)

    def has(self, field: str, *wrappers: str) -> bool:
        """Whether any entry has this field, so that a broken one is reported as that format's."""
        return any(isinstance(e.data, dict) and field in e.data for e in self.entries(*wrappers))

    def name(self, position: int, count: int) -> str:
        """The name of a conversation that has no id, from its position among the file's."""
        return self.path.stem if count == 1 else f"{self.path.stem}-{position}"


class Turn(NamedTuple):
    """One message of a conversation.

    Attributes:
        place: Where it is in its file, for errors.
        message: The message, in any dialect.
        time: When it was written, if the file says.
        speaker: The agent that wrote it, in a conversation of several.
    """

    place: str
    message: Message
    time: datetime | None = None
    speaker: str | None = None


class Conversation(NamedTuple):
    """What becomes one session.

    Attributes:
        place: Where it starts in its file, for errors.
        name: The session's name.
        turns: Its messages, in order.
        owner: Whose it is, if the file says.
    """

    place: str
    name: str
    turns: list[Turn]
    owner: str | None = None


class Reader(Protocol):
    """What each module that reads a format has."""

    def recognises(self, file: File) -> bool:
        """Whether the file is in this format."""

    def read(self, files: Sequence[File], left_out: Counter[str]) -> Iterator[Conversation]:
        """The conversations in some files. What is passed over is counted, by its description."""


def convert(value: Value, shape: type[T]) -> T:
    """A value as a typed structure, or an error that names its place and the field."""
    try:
        return msgspec.convert(value.data, shape, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"{value.place}: {explain(error)}") from None
    except RecursionError:
        raise Invalid(f"{value.place}: the JSON is nested too deeply") from None
    except UnicodeError:
        raise Invalid(f"{value.place}: a field's name or value is not Unicode") from None


def time_of(given: Any, place: str) -> datetime | None:
    """An ISO time, which is in UTC if it has no zone, or seconds or milliseconds since 1970."""
    if given is None or given == "":
        return None
    try:
        if isinstance(given, str):
            moment = datetime.fromisoformat(given)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        return datetime.fromtimestamp(given / (1 if given < _MILLISECONDS_FROM else 1000), UTC)
    except (TypeError, ValueError, OverflowError, OSError):
        raise Invalid(f"{place}: {given!r:.40} is not a time such as 2026-01-31T09:00Z") from None
