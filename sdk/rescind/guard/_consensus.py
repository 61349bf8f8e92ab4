"""Which side of a conflict has the weight. Pure: it sees lineages and authorities, never text."""

import math
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from rescind.guard._methods import Conflicts


class Claim(NamedTuple):
    #: Who it rests on. Two claims that share a witness are one lineage.
    witnesses: frozenset[int]
    authority: float


class Standing(StrEnum):
    """How a memory fares against those that contradict it."""

    KEPT = "kept"
    """Nothing contradicts it with as much weight."""
    OUTWEIGHED = "outweighed"
    """What contradicts it has more weight."""
    CONTESTED = "contested"
    """What contradicts it has the same weight, so nobody knows which side is wrong."""


def independent(claims: Iterable[Claim]) -> list[Claim]:
    """One claim for each lineage, the most authoritative.

    Lineages are not merged through a claim that cites them all: anyone can write such a summary.
    """
    heard: set[int] = set()
    counted = []
    for claim in sorted(claims, key=lambda claim: (-claim.authority, len(claim.witnesses))):
        if heard.isdisjoint(claim.witnesses):
            heard |= claim.witnesses
            counted.append(claim)
    return counted


def weight(claims: Iterable[Claim]) -> float:
    """The chance that some lineage is right, if authority is the chance that each one is.

    Unlike a sum, it does not let two sources of 0.5 outvote one of 0.95.
    """
    return 1 - math.prod(1 - claim.authority for claim in independent(claims))


def opponents(position: int, conflicts: Conflicts) -> set[int]:
    return {a if b == position else b for a, b in conflicts if position in (a, b)}


def sides(position: int, conflicts: Conflicts) -> tuple[set[int], set[int]]:
    """A claim with its allies, and its opponents. An ally contradicts one of those, and not it."""
    foes = opponents(position, conflicts)
    return set().union(*(opponents(foe, conflicts) for foe in foes)) - foes, foes


def standings(claims: Sequence[Claim], conflicts: Conflicts) -> list[Standing]:
    def standing(allies: set[int], foes: set[int]) -> Standing:
        if not foes:
            return Standing.KEPT
        ours, theirs = (weight(claims[at] for at in sorted(side)) for side in (allies, foes))
        if math.isclose(ours, theirs):
            return Standing.CONTESTED
        return Standing.KEPT if ours > theirs else Standing.OUTWEIGHED

    return [standing(*sides(position, conflicts)) for position in range(len(claims))]
