"""Rebuilding sessions and memories."""

from typing import Any, ClassVar

from rescind_schema import messages
from rescind_schema.api.records import Rebuilt, Record
from rescind_schema.api.requests import Caller, Command, Input
from rescind_schema.fields import Label, Ref, Remark
from rescind_schema.stored.rows import Certificate
from rescind_schema.stored.vocabulary import Outcome


class Kept(Input, frozen=True, kw_only=True, tag="kept"):
    """An outside input or a read from the old timeline."""

    id: Ref


class Generated(Input, frozen=True, kw_only=True, tag="generated"):
    message: dict[str, Any]

    def __post_init__(self) -> None:
        messages.check(self.message)


class Shadowed(Generated, frozen=True, kw_only=True, tag="shadowed"):
    """The answer to a call that was not really run.

    Attributes:
        replays: The old turn whose result this repeats.
    """

    outcome: Outcome = Outcome.WITHHELD
    replays: Ref | None = None


class CommitRebuild(Command[Rebuilt | None], frozen=True, kw_only=True):
    """Put a new suffix on a session's clean prefix. None means that the plan is out of date."""

    caller: ClassVar[Caller] = Caller.ANYONE
    version: Label
    suffix: list[Kept | Generated | Shadowed]
    certificate: Certificate = Certificate()


class RebuildMemory(Command[Record | None], frozen=True, kw_only=True):
    """Replace a quarantined memory by one from clean sources. None if those have changed.

    Attributes:
        healing: The healing that asked for it. If the memory comes out the same, that clears it.
    """

    record: Ref
    sources: tuple[Ref, ...]
    text: str | None = None
    healing: Ref | None = None


class FailRebuild(Command[None], frozen=True, kw_only=True):
    """Record why a session could not be rebuilt."""

    cause: Remark
