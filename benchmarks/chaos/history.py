"""What clients saw, and what the ledger held at the end. Times are seconds on one clock."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct


class Operation(Struct, kw_only=True, omit_defaults=True):
    """One try at one call. A retry is another operation with the same `key`."""

    kind: Literal["remember", "read", "act", "revoke", "erase"]
    space: str
    key: str
    #: The record that it reads or takes back, a new record's parent, or an action's basis.
    target: str | None = None
    #: How many records a `remember` writes. Their texts are given by `texts`.
    count: int = 1
    start: float = 0.0
    end: float = 0.0
    #: An unknown outcome may take effect at any time after `start`, even after `end`, or never.
    outcome: Literal["ok", "refused", "unknown", "error"] = "unknown"
    #: The records written, the action, or the repair.
    ids: list[str] = []
    error: str | None = None

    @property
    def texts(self) -> list[str]:
        return [f"{self.key}/{number}" for number in range(self.count)]


class Effect(Struct):
    """A tool ran."""

    key: str
    time: float


class Delivery(Struct):
    """A subscriber of the published topic got a revocation."""

    space: str
    position: tuple[int, int]
    id: str
    roots: list[str]
    time: float


class Fault(Struct):
    target: str
    way: str
    start: float
    #: When it was resumed or started again, and when it was fit for the next fault.
    lifted: float
    healed: float


class Fact(Struct, omit_defaults=True):
    """A record at the end. An action's `text` is its key; an erased record has none."""

    id: str
    text: str | None
    parent: str | None = None
    live: bool = True
    action: bool = False
    #: Of an action: it is on the operator's list of what could not be taken back.
    listed: bool = False


class Episode(Struct, omit_defaults=True):
    """One story of several calls, played to its end."""

    kind: Literal["heal", "undo", "approve", "deny", "delegate", "include"]
    space: str
    key: str
    #: The ids of its records by their names, and the names that were served at each stage.
    records: dict[str, str] = {}
    served: dict[str, list[str]] = {}
    #: How often the tool ran at each try: one before the person's decision, and two after. For
    #: a delegation: how often it ran, and how often the repair lists it.
    runs: list[int] = []
    error: str | None = None


class History(Struct):
    operations: list[Operation] = []
    effects: list[Effect] = []
    deliveries: list[Delivery] = []
    episodes: list[Episode] = []
    faults: list[Fault] = []
    facts: list[Fact] = []
    #: For each space: the audit's violations, and how its views differ from its log.
    audits: dict[str, list[str]] = {}
    views: dict[str, list[str]] = {}

    def new_writes(self) -> Iterator[Operation]:
        """For each key, the first acknowledgement of its records. A repeat proves no write."""
        seen: set[str] = set()
        for op in self.operations:
            if op.kind == "remember" and op.outcome == "ok" and op.key not in seen:
                seen.add(op.key)
                yield op
