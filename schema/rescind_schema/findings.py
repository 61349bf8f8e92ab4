"""What an audit reports."""

from datetime import datetime

from rescind_schema.records import Reply


class Check(Reply, frozen=True, kw_only=True):
    """One invariant. A ledger that stores nothing violates none, but meets no obligation either.

    Attributes:
        name: The name of the check, such as `gate`.
        met: The times that the invariant asked something of the ledger, and got it.
        violated: The times that it did not get it.
        undecided: Obligations that only content could decide, where that content has been erased.
    """

    name: str
    met: int
    violated: int
    undecided: int


class Violation(Reply, frozen=True, kw_only=True):
    """One time that an invariant did not hold.

    Attributes:
        check: The name of the check that found it.
        seq: The entry at which it showed.
        message: It names ids, and never holds content.
    """

    check: str
    seq: int
    message: str


class Audit(Reply, frozen=True, kw_only=True):
    """What an audit found.

    Attributes:
        ok: No check found a violation.
        space: The name of the space.
        head: `SEQ:SHA256` of the last entry. Keep it elsewhere, and give it to a later audit.
        time: When that entry was written.
        events: How many events were read.
        checks: The counts of each check.
        violations: The first few of each check. `checks` counts them all.
        warnings: The first few leaks that are still there from entries of an earlier format. The
            rules of their day allowed them, so they leave `ok` as it is.
    """

    ok: bool
    space: str
    head: str
    time: datetime | None
    events: int
    checks: list[Check]
    violations: list[Violation]
    warnings: list[Violation] = []

    def __bool__(self) -> bool:
        return self.ok
