"""Choosing which recalled memories to compare, so that copies cannot crowd out the rest."""

from collections.abc import Iterable
from typing import NamedTuple

from rescind.guard._consensus import Claim, independent
from rescind_schema.api.queries import wording
from rescind_schema.api.records import Record


class Statement(NamedTuple):
    """Records that say the same, word for word. Whoever wrote them, they count once.

    What passes between agents outside the ledger leaves no edge, but it leaves the same words.
    """

    records: list[Record]
    claim: Claim


def statements(recalled: Iterable[tuple[Record, list[int]]]) -> list[Statement]:
    """Takes records with their witnesses, best first, and keeps that order."""
    groups: dict[str, list[tuple[Record, list[int]]]] = {}
    for record, witnesses in recalled:
        groups.setdefault(wording(record.text), []).append((record, witnesses))
    found = []
    for copies in groups.values():
        # The oldest of equals stands for them, so that copying a statement gains nothing.
        copies.sort(key=lambda copy: (-copy[0].authority, copy[0].created_at))
        original, witnesses = copies[0]
        claim = Claim(frozenset(witnesses), original.authority)
        found.append(Statement([record for record, _ in copies], claim))
    return found


def choose(candidates: list[Statement], size: int) -> list[Statement]:
    """The best `size`, and then the best of further lineages until there are that many lineages."""
    chosen = candidates[:size]
    for candidate in candidates[size:]:
        if lineages(chosen) >= size:
            break
        if lineages([*chosen, candidate]) > lineages(chosen):
            chosen.append(candidate)
    return chosen


def lineages(chosen: list[Statement]) -> int:
    return len(independent(statement.claim for statement in chosen))
