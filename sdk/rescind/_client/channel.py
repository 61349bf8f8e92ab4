"""How a handle reaches its space, whether that is in a folder or behind a gateway."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from rescind._client import calls, quotes, tracing
from rescind_schema.api.changes import Deletion
from rescind_schema.api.records import Grant, Page, Record
from rescind_schema.api.requests import Command, Request, build
from rescind_schema.errors import Invalid, Unavailable

T = TypeVar("T")

Ref = Record | Grant | str
"""A record or a grant, or its id."""
_SPEAKER = frozenset({"agent", "session", "transaction", "read_at", "stamp", "during", "heard"})


class Backend(Protocol):
    def call(self, space: str, request: Request[T]) -> T: ...

    def spaces(self) -> list[str]: ...

    def deleted_spaces(self) -> list[str]: ...

    def delete_space(self, space: str) -> Deletion: ...

    def wait(self, after: Mapping[str, int], *, others: bool, seconds: float) -> bool:
        """Pause for `seconds` at most. False means that no space has passed its entry in `after`.

        With `others`, a space that `after` does not name counts too.
        """

    def sleep(self, seconds: float) -> None: ...

    def close(self) -> None: ...


@dataclass(slots=True)
class Reading:
    """The version of a session that a handle last read, shared with its transactions.

    A worker may rebuild the session while a model is still answering the old transcript.
    """

    at: str
    #: No command is carried out unless messages of that version may still be used.
    held: bool = False


@dataclass(frozen=True, slots=True)
class Channel:
    """A space, and who is speaking to it."""

    backend: Backend
    space: str
    agent: str | None = None
    session: str | None = None
    transaction: str | None = None
    reading: Reading | None = None

    def send(self, request: type[Request[T]], /, **fields: Any) -> T:
        speaker = {"agent": self.agent, "session": self.session, "transaction": self.transaction}
        if taken := _SPEAKER.intersection(fields):
            raise Invalid(f"`{min(taken)}` is not an argument of this call; the handle gives it")
        if self.reading and issubclass(request, Command):
            fields["if_current"] = self.reading.held or None
            speaker["read_at"] = self.reading.at
        try:
            fields |= speaker
            quotes.cite(self.space, fields, self.send)
            with tracing.span(request, self.space), calls.links(request, fields) as links:
                reply = self.backend.call(self.space, build(request, fields | links))
        except Unavailable as error:
            error.key = error.key or fields.get("key")
            raise
        calls.note_read(request, reply)
        quotes.note(self.space, request, fields, reply)
        return reply

    def pages(self, request: type[Request[Page[T]]], /, **fields: Any) -> Iterator[T]:
        """The first page is fetched at once, so that bad arguments fail where they were given."""

        def rest(page: Page[T]) -> Iterator[T]:
            yield from page.items
            while page.cursor is not None:
                page = self.send(request, **fields, after=page.cursor)
                yield from page.items

        return rest(self.send(request, **fields))

    def within(self, **speaker: Any) -> "Channel":
        return replace(self, **speaker)


def id_of(ref: Ref) -> str:
    if isinstance(ref, str):
        return ref
    if isinstance(ref, Record | Grant):
        return ref.id
    raise Invalid(f"expected a record or its id, not {type(ref).__name__}")


def ids_of(refs: Ref | Iterable[Ref]) -> list[str]:
    if isinstance(refs, str) or not isinstance(refs, Iterable):
        return [id_of(refs)]
    return [id_of(ref) for ref in refs]
