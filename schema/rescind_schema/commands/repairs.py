"""Taking records back."""

from typing import ClassVar

from rescind_schema.fields import Label, Ref, Remark
from rescind_schema.records import Receipt, Repair
from rescind_schema.requests import Caller, Command


class Revoke(Command[Repair], frozen=True, kw_only=True):
    """Take back records or grants, and repair all that came from them.

    Attributes:
        quarantine: Hold everything for an operator's review instead of revoking it.
    """

    caller: ClassVar[Caller] = Caller.ANYONE
    records: tuple[Ref, ...]
    note: Remark | None = None
    by: Label | None = None
    restore: bool = True
    quarantine: bool = False
    dry_run: bool = False


class Erase(Command[Receipt], frozen=True, kw_only=True):
    """Destroy the content of records and of all that came from them.

    It takes `records`, and also whatever matches all of `owner`, `subject` and `containing`.
    """

    records: tuple[Ref, ...] = ()
    owner: Label | None = None
    subject: Label | None = None
    containing: Label | None = None
    keep: tuple[Ref, ...] = ()
    dry_run: bool = False


class Sweep(Command[bool], frozen=True, kw_only=True):
    """Abort lapsed transactions and take one step of repair. True if more remains."""
