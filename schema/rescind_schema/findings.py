"""What an audit reports."""

from datetime import datetime

from rescind_schema.records import Reply


class Check(Reply, frozen=True, kw_only=True):
    """One invariant. A ledger that stores nothing violates none, but meets no obligation either.

    Attributes:
        met: The times that the invariant asked something of the ledger, and got it.
        undecided: Obligations that only content could decide, where that content has been erased.
    """

    name: str
    met: int
    violated: int
    undecided: int


class Violation(Reply, frozen=True, kw_only=True):
    """One time that an invariant did not hold.

    Attributes:
        seq: The entry at which it showed.
        message: It names ids, and never holds content.
    """

    check: str
    seq: int
    message: str


class Audit(Reply, frozen=True, kw_only=True):
    """What an audit found.

    Attributes:
        head: `SEQ:SHA256` of the last entry. Keep it elsewhere, and give it to a later audit.
        time: When that entry was written.
        violations: The first few of each check. `checks` counts them all.
    """

    ok: bool
    space: str
    head: str
    time: datetime | None
    events: int
    checks: list[Check]
    violations: list[Violation]

    def __bool__(self) -> bool:
        return self.ok
