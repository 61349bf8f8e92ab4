"""Observing and remembering, alone or in a transaction."""

from datetime import datetime
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from rescind_schema import limits
from rescind_schema.api.records import Record
from rescind_schema.api.requests import Caller, Command, Input, Linked
from rescind_schema.errors import Invalid
from rescind_schema.fields import Fraction, Label, Lease, Name, Ref
from rescind_schema.stored.scope import Context, Scope
from rescind_schema.stored.vocabulary import MEMORIES, Isolation, Kind, Risk
from rescind_schema.values import check_instant, check_json


class Memory(Input, frozen=True, kw_only=True):
    """A record as its writer describes it.

    Attributes:
        readers: None inherits; an empty list asks for the whole space.
    """

    text: str
    kind: Kind = Kind.BELIEF
    subject: Label | None = None
    attribute: Label | None = None
    value: Any = None
    owner: Label | None = None
    source: Name | None = None
    confidence: Fraction = 1.0
    parents: tuple[Ref, ...] = ()
    readers: tuple[Name, ...] | None = None
    scope: Scope | None = None
    valid_from: datetime | None = None
    valid_until: datetime | None = None
    metadata: dict[str, Any] = {}
    replaces: Ref | None = None

    def __post_init__(self) -> None:
        if self.value is not None or self.metadata:
            check_json(self.value, "value")
            check_json(self.metadata, "metadata")
        if self.valid_from or self.valid_until:
            check_instant(self.valid_from, "valid_from")
            check_instant(self.valid_until, "valid_until")
        if self.valid_from and self.valid_until and self.valid_from >= self.valid_until:
            raise Invalid("valid_from must come before valid_until")
        if self.attribute and not self.subject:
            raise Invalid("an attribute needs a subject")


class Observe(Linked[Record], frozen=True, kw_only=True):
    """Record something seen, without believing it."""

    caller: ClassVar[Caller] = Caller.AGENT
    memory: Memory

    def __post_init__(self) -> None:
        if self.memory.replaces:
            raise Invalid("an observation replaces nothing; revoke the old one instead")
        if self.memory.kind not in (Kind.BELIEF, Kind.OBSERVATION):
            raise Invalid(f"an observation has no `kind`; use remember for a {self.memory.kind}")


class Remember(Linked[list[Record]], frozen=True, kw_only=True):
    """Commit memories, all or none. In a transaction, stage them."""

    caller: ClassVar[Caller] = Caller.AGENT
    memories: Annotated[list[Memory], Meta(max_length=limits.TRANSACTION_RECORDS)]
    partial: bool = False

    def __post_init__(self) -> None:
        for memory in self.memories:
            if memory.kind not in MEMORIES:
                raise Invalid(f"kind '{memory.kind}' is not a memory; use observe, add or act")
            if memory.kind is Kind.PASSAGE:
                raise Invalid("a passage is part of a document; store that with sync")


class Begin(Command[str], frozen=True, kw_only=True):
    """Open a transaction, and return its id."""

    caller: ClassVar[Caller] = Caller.AGENT
    lease: Lease | None = None


class SlotRead(Input, frozen=True, kw_only=True):
    """What a transaction found in a slot. Its client keeps this, as the log may hold no names."""

    subject: Label
    attribute: Label
    owner: Label | None = None
    valid_at: datetime | None = None
    isolation: Isolation | None = None
    risk: Risk | None = None
    context: Context | None = None
    found: Ref | None = None

    def __post_init__(self) -> None:
        check_instant(self.valid_at, "valid_at")


class Validate(Command[list[Record]], frozen=True, kw_only=True):
    """Run a transaction's checks without committing it."""

    caller: ClassVar[Caller] = Caller.AGENT
    slots: tuple[SlotRead, ...] = ()


class Commit(Command[list[Record]], frozen=True, kw_only=True):
    """Commit a transaction."""

    caller: ClassVar[Caller] = Caller.AGENT
    slots: tuple[SlotRead, ...] = ()
    partial: bool = False


class Abort(Command[None], frozen=True, kw_only=True):
    """Take back all that a transaction staged."""

    caller: ClassVar[Caller] = Caller.AGENT
