"""Counting obligations met apart from violations."""

from collections import Counter
from enum import StrEnum

from rescind_schema import ids
from rescind_schema.api.findings import Check, Violation

#: One fault can repeat in every record, and a report has to stay readable.
_VIOLATIONS_KEPT = 20


class Invariant(StrEnum):
    CHAIN = "chain"
    STATE = "state"
    AUTHORITY = "authority"
    SCOPE = "scope"
    DELETION = "deletion"
    PROVENANCE = "provenance"
    EFFECTS = "effects"
    HEALING = "healing"
    GATE = "gate"


class Tally:
    def __init__(self) -> None:
        self.seq = 0
        self.prefix = "?"
        self.violations: list[Violation] = []
        self.warnings: list[Violation] = []
        self._counts: Counter[tuple[Invariant, bool | None]] = Counter()

    def expect(self, invariant: Invariant, holds: bool | None, otherwise: str, *rows: int) -> bool:
        """Count one obligation; None if it cannot be decided. Each `{}` is one of the `rows`."""
        self._counts[invariant, holds] += 1
        if holds is False and self._counts[invariant, False] <= _VIOLATIONS_KEPT:
            self.violations.append(self._finding(invariant, self.seq, otherwise, rows))
        return holds is not False

    def warn(self, invariant: Invariant, seq: int, message: str, *rows: int) -> None:
        """Report a leak that entry `seq` made within the rules of its day."""
        if len(self.warnings) < _VIOLATIONS_KEPT:
            self.warnings.append(self._finding(invariant, seq, message, rows))

    def checks(self) -> list[Check]:
        count = self._counts
        return [
            Check(
                name=i.value, met=count[i, True], violated=count[i, False], undecided=count[i, None]
            )
            for i in Invariant
        ]

    def _finding(self, check: Invariant, seq: int, text: str, rows: tuple[int, ...]) -> Violation:
        named = [ids.public(self.prefix, row) for row in rows]
        return Violation(check=check.value, seq=seq, message=text.format(*named) if rows else text)
