"""What an audit reports."""

from datetime import datetime

from rescind_schema.api.records import Reply


class Check(Reply, frozen=True, kw_only=True):
    """The counts for one invariant. An empty ledger violates none, and also meets none."""

    name: str
    """The name of the check, such as `gate`."""
    met: int
    """How often the invariant applied and held."""
    violated: int
    """How often it applied and did not hold."""
    undecided: int
    """How often only content could tell, and that content has been erased."""


class Violation(Reply, frozen=True, kw_only=True):
    """One time that an invariant did not hold."""

    check: str
    """The name of the check that found it."""
    seq: int
    """The entry at which it showed."""
    message: str
    """It names ids, and never holds content."""


class Audit(Reply, frozen=True, kw_only=True):
    """What an audit found."""

    ok: bool
    """No check found a violation."""
    space: str
    """The name of the space."""
    head: str
    """`SEQ:SHA256` of the last entry. Keep it elsewhere, and give it to a later audit."""
    time: datetime | None
    """When that entry was written."""
    events: int
    """How many events were read."""
    checks: list[Check]
    """The counts of each check."""
    violations: list[Violation]
    """The first few of each check. `checks` counts them all."""
    warnings: list[Violation] = []
    """The first few leaks that are still there from entries of an earlier format. The rules of
    their day allowed them, so they leave `ok` as it is."""

    def __bool__(self) -> bool:
        return self.ok
