"""Counting obligations met apart from violations."""

from collections import Counter
from enum import StrEnum

from rescind_schema import ids
from rescind_schema.findings import Check, Violation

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
    GATE = "gate"


class Tally:
    def __init__(self) -> None:
        self.seq = 0
        self.prefix = "?"
        self.violations: list[Violation] = []
        self._counts: Counter[tuple[Invariant, bool | None]] = Counter()

    def expect(self, invariant: Invariant, holds: bool | None, otherwise: str, *rows: int) -> bool:
        """Count one obligation; None if it cannot be decided. Each `{}` is one of the `rows`."""
        self._counts[invariant, holds] += 1
        if holds is False and self._counts[invariant, False] <= _VIOLATIONS_KEPT:
            named = [ids.public(self.prefix, row) for row in rows]
            message = otherwise.format(*named) if rows else otherwise
            self.violations.append(Violation(check=invariant.value, seq=self.seq, message=message))
        return holds is not False

    def checks(self) -> list[Check]:
        count = self._counts
        return [
            Check(
                name=i.value, met=count[i, True], violated=count[i, False], undecided=count[i, None]
            )
            for i in Invariant
        ]
