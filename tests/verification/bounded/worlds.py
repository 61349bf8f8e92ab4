"""The alphabets and bounds of the search. One alphabet for every rule at once would never end."""

from dataclasses import dataclass
from typing import NamedTuple

from rescind_schema.stored.vocabulary import Kind

#: One distrusted source, two of equal authority, and one that is trusted enough to be action-safe.
TRUST = {"page": 0.0, "ann": 0.5, "bob": 0.5, "bank": 0.95, "writer": 0.95}


class Shape(NamedTuple):
    """What a write may look like, apart from its edges."""

    kind: Kind = Kind.BELIEF
    source: str | None = None
    #: With a value, it contests the one slot.
    value: int | None = None
    #: "readers" or "scope" restricts it, "all readers" or "all scopes" asks for no restriction,
    #: and anything else names an owner.
    asks: str | None = None
    expires: bool = False
    may_cite: bool = True


@dataclass(frozen=True)
class World:
    name: str
    shapes: tuple[Shape, ...]
    records: int = 4
    transactions: int = 3
    #: Writes outside any transaction, which commit at once.
    bare: bool = True
    #: The most edges that a write may have.
    parents: int = 1
    #: A writer may also have read the records that it does not cite, and may repeat what they say.
    exposures: bool = False
    replaces: bool = False
    #: In all; they are made by transactions or the session, and may be dirty.
    reads: int = 0
    session: bool = False
    #: The ways in which a transaction may go on or end.
    endings: tuple[str, ...] = ("commit",)
    #: The operator's moves, and how many of them may be made in all.
    operator: tuple[str, ...] = ("revoke",)
    operations: int = 1
    #: Edges that a repair follows before other moves get their turn.
    step: int = 2_000
    #: Compare the slot with that of a ledger in which the revoked records were never written.
    twin: bool = False
    #: The policy by which what is out of date counts through every exposure.
    strict: bool = False
    #: The policy by which a repair spares. No input says what a record does, so none is supported.
    heal: str = "off"


BELIEF, SUMMARY, EXPIRING = Shape(), Shape(Kind.SUMMARY), Shape(expires=True, may_cite=False)
ANN, ANN_AGAIN, BOB, BANK_AGREES, BANK = (
    Shape(source=source, value=value, may_cite=False)
    for source, value in [("ann", 1), ("ann", 2), ("bob", 2), ("bank", 1), ("bank", 3)]
)
RESTRICTED = (
    BELIEF,
    *(Shape(asks=asks) for asks in ("readers", "scope", "all readers", "all scopes", "x", "y")),
    Shape(source="ann", may_cite=False),
)
FEES = (BELIEF, EXPIRING, *(Shape(source="bank", value=fee, may_cite=False) for fee in (4, 5)))
HEARSAY = (BELIEF, *(Shape(source=source, may_cite=False) for source in ("page", "ann")))
LINKED = {"records": 3, "transactions": 0, "parents": 2, "exposures": True}
AMENDMENTS = ("declassify", "narrow", "confirm")

WORLDS = (
    World(
        "replacing",
        (ANN, ANN_AGAIN, BOB, BANK_AGREES, BANK),
        records=3,
        transactions=0,
        replaces=True,
        operator=("revoke", "confirm"),
        operations=2,
        twin=True,
    ),
    World("contest", (ANN, BOB, BANK), bare=False, twin=True),
    World(
        "repairs",
        (BELIEF, SUMMARY),
        transactions=0,
        parents=2,
        operator=("revoke", "erase", "confirm"),
        operations=2,
        step=2,
        heal="supported",
    ),
    World("amending", RESTRICTED, transactions=0, operator=AMENDMENTS),
    World("laundering", RESTRICTED, records=3, transactions=1, reads=1, operator=AMENDMENTS),
    World("lineage", (BELIEF,), bare=False, heal="supported"),
    World(
        "correcting",
        (BELIEF, *(Shape(source="ann", value=value) for value in (4, 5)), EXPIRING),
        records=3,
        transactions=0,
        session=True,
        reads=2,
        operator=("revoke", "confirm", "tick"),
    ),
    World("dirty reads", (BELIEF,), bare=False, reads=1, endings=("commit", "abort"), operations=0),
    World("healing", (BELIEF,), **LINKED, operator=("revoke", "heal", "undo"), operations=4),
    World(
        "healing in steps",
        (BELIEF,),
        records=3,
        transactions=0,
        exposures=True,
        operator=("revoke", "heal", "undo", "erase healed"),
        operations=2,
        step=2,
    ),
    World(
        "undoing",
        (ANN, ANN_AGAIN, BOB, BANK),
        records=3,
        transactions=0,
        operator=("revoke", "undo"),
        operations=3,
        twin=True,
    ),
    World(
        "sparing",
        (BELIEF,),
        **LINKED,
        operator=("revoke", "erase", "release", "erase in doubt", "undo"),
        operations=3,
        heal="supported",
    ),
    World(
        "sparing in steps",
        (BELIEF,),
        transactions=0,
        exposures=True,
        operator=("revoke", "erase"),
        step=2,
        heal="supported",
    ),
    World("echoing", FEES, **LINKED, operator=("tick",)),
    World("strict", FEES, **LINKED, operator=("tick",), strict=True),
    World("grounding", HEARSAY, **LINKED, operations=0),
)
