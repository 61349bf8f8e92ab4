"""The operator's decisions on one record."""

from rescind_schema.api.records import Record
from rescind_schema.api.requests import Command
from rescind_schema.fields import Label, Name, Ref, Remark
from rescind_schema.stored.scope import Scope
from rescind_schema.stored.vocabulary import State


class Amend(Command[Record], frozen=True, kw_only=True):
    """The operator's decision on one record.

    Attributes:
        expect: The state in which the operator saw it. If it has another now, nothing is done.
    """

    record: Ref
    note: Remark | None = None
    by: Label | None = None
    expect: State | None = None


class Confirm(Amend, frozen=True, kw_only=True):
    """Vouch for a memory."""


class Declassify(Amend, frozen=True, kw_only=True):
    """Set a record's readers or scope. What is left out stays; empty means no restriction."""

    readers: tuple[Name, ...] | None = None
    scope: Scope | None = None


class Narrow(Amend, frozen=True, kw_only=True):
    """Restrict a record's scope further, and that of all that came from it."""

    scope: Scope


class Suspend(Amend, frozen=True, kw_only=True):
    """Withhold a memory for now, or serve it again."""

    suspended: bool = True
