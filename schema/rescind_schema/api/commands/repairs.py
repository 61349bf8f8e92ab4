"""Taking records back."""

from datetime import datetime
from typing import Any, ClassVar, Literal

from rescind_schema.api.healing import HealingProgress
from rescind_schema.api.records import Healing, Receipt, Repair
from rescind_schema.api.requests import Caller, Command
from rescind_schema.errors import Invalid
from rescind_schema.fields import Label, Name, Ref, Reference, Remark
from rescind_schema.stored.vocabulary import Clear
from rescind_schema.values import check_instant, check_json


class Revoke(Command[Repair], frozen=True, kw_only=True):
    """Take back records or grants, and repair all that came from them.

    Attributes:
        quarantine: Hold everything for an operator's review instead of revoking it.
        source: For the operator: also every record that matches all of the filters from here on.
        tool: The results of this tool.
        written_by: The agent that wrote them.
        in_session: A session's name or id.
        since: From this instant on.
        until: Before this instant.
        document: The passages of all versions of this document.
        outdated: With `document`: only those that are out of date.
    """

    caller: ClassVar[Caller] = Caller.ANYONE
    records: tuple[Ref, ...] = ()
    note: Remark | None = None
    by: Label | None = None
    restore: bool = True
    quarantine: bool = False
    dry_run: bool = False
    source: Name | None = None
    tool: Name | None = None
    written_by: Name | None = None
    in_session: Label | None = None
    since: datetime | None = None
    until: datetime | None = None
    document: Label | None = None
    outdated: bool = False

    def __post_init__(self) -> None:
        if self.outdated and not self.document:
            raise Invalid("`outdated` needs a `document`")
        check_instant(self.since, "since")
        check_instant(self.until, "until")


class Erase(Command[Receipt], frozen=True, kw_only=True):
    """Destroy the content of records and of all that came from them.

    It takes `records`, and also whatever matches all of `owner`, `subject` and `containing`.

    Attributes:
        heal: The test by which a memory that only saw them is spared. "off" destroys every
            descendant. By default, as the policy says.
        in_doubt: In place of all that: an earlier erasure, to destroy what it left in doubt.
        reference: The caller's own id for it, which its receipt carries. It is never erased.
    """

    records: tuple[Ref, ...] = ()
    owner: Label | None = None
    subject: Label | None = None
    containing: Label | None = None
    keep: tuple[Ref, ...] = ()
    dry_run: bool = False
    heal: Literal["off", "exact", "supported", "unrelated"] | None = None
    in_doubt: Ref | None = None
    reference: Reference | None = None


class Correct(Command[Repair], frozen=True, kw_only=True):
    """Revoke a memory, an observation or a tool's result, and put the right one in its place.

    Attributes:
        metadata: None keeps the old record's.
    """

    record: Ref
    text: str
    value: Any = None
    metadata: dict[str, Any] | None = None
    note: Remark | None = None
    by: Label | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        check_json(self.value, "value")
        check_json(self.metadata, "metadata")


class Heal(Command[HealingProgress], frozen=True, kw_only=True):
    """Give back the records that saw a revoked fact and did not use it.

    Attributes:
        repair: The repair to heal. By default, all of them.
        judged: The caller has a judge, and will answer the cases that the replies list.
        rebuilds: The caller has a model, and will rebuild the memories that the replies list.
        resume: A healing to carry on with, in place of a new one.
        verdicts: For each case, whether it may be cleared. Repeat those of the reply before.
        tried: The memories that could not be rebuilt. Repeat these too.
        give_up: End it without the caller's models. Whatever needed them is held.
    """

    repair: Ref | None = None
    clear: Clear = Clear.SUPPORTED
    judged: bool = False
    rebuilds: bool = False
    dry_run: bool = False
    resume: Ref | None = None
    verdicts: dict[Ref, bool] = {}
    tried: tuple[Ref, ...] = ()
    give_up: bool = False


class Undo(Command[Healing], frozen=True, kw_only=True):
    """Take back a revocation, a quarantine or a correction. Other repairs stay in force.

    Attributes:
        in_doubt: Give back only what the repair holds in doubt. It may then be an erasure.
    """

    repair: Ref
    note: Remark | None = None
    by: Label | None = None
    dry_run: bool = False
    in_doubt: bool = False


class Sweep(Command[bool], frozen=True, kw_only=True):
    """Abort lapsed transactions and take one step of repair. True if more remains."""
