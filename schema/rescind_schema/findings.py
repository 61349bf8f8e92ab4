"""What an audit reports."""

from datetime import datetime

from rescind_schema.records import Reply


class Check(Reply, frozen=True, kw_only=True):
    """One invariant. A ledger that stores nothing violates none, but meets no obligation either."""

    name: str
    #: The times that the invariant asked something of the ledger, and got it.
    met: int
    violated: int
    #: Obligations that only content could decide, where that content has been erased.
    undecided: int


class Violation(Reply, frozen=True, kw_only=True):
    check: str
    #: The entry at which it showed.
    seq: int
    #: It names ids, and never holds content.
    message: str


class Audit(Reply, frozen=True, kw_only=True):
    ok: bool
    space: str
    #: `SEQ:SHA256` of the last entry. Keep it elsewhere, and give it to a later audit.
    head: str
    #: When that entry was written.
    time: datetime | None
    events: int
    checks: list[Check]
    #: The first few of each check. `checks` counts them all.
    violations: list[Violation]

    def __bool__(self) -> bool:
        return self.ok
