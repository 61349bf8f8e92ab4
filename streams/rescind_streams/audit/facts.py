"""What the auditor keeps of each record, session and transaction."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node, Readers
from rescind_schema.stored.scope import Context, Scope
from rescind_schema.stored.vocabulary import LIVE, MEMORIES, Outcome, Reason, State, Voice


@dataclass(slots=True, frozen=True)
class Content:
    """What the checks need of a row's content. A long log has more text than fits in memory.

    Attributes:
        outputs: A hash of each tool's result in it.
        codes: See `echoes`, also for `digits`.
        said: It has a user's words beside its results.
        grounds: Of an action: the ground that the ledger names for each path.
    """

    owner: str | None
    scope: Scope | None
    arguments: Any
    context: Context
    outputs: tuple[int, ...]
    codes: tuple[str, ...]
    digits: str
    said: bool
    grounds: dict[str, int] | None


@dataclass(slots=True, eq=False)
class Fact:
    """A record: as it was born, and as it stands.

    Attributes:
        marked: The ledger calls it tainted. The auditor checks this mark and does not go by it.
        causes: The cascades that took back it or an ancestor, and that have not been lifted from
            it. The auditor works these out from the edges.
        doubts: Those that hold it only in doubt, as the ledger has recorded.
        entered: It is in the running for its slot.
    """

    born: Node
    state: State
    readers: Readers
    outcome: Outcome | None
    reason: Reason | None
    cause: int
    marked: bool
    erased: bool
    causes: frozenset[int] = frozenset()
    doubts: tuple[int, ...] = ()
    entered: bool = False
    confirmed: bool = False
    declassified: bool = False
    disputed: bool = False
    suspended: bool = False
    acknowledged: bool = False
    children: list[int] = field(default_factory=list)
    copies: tuple[int, ...] = ()
    #: Of an action: its outcome is a person's word.
    by_hand: bool = False

    @property
    def id(self) -> int:
        return self.born.id

    @property
    def sources(self) -> tuple[int, ...]:
        return self.born.parents + self.born.exposures

    @property
    def tool(self) -> str | None:
        return self.born.deed.tool if self.born.deed else None

    @property
    def dead(self) -> bool:
        return bool(self.causes)

    def used_by(self, causes: Iterable[int]) -> bool:
        return any(cause in self.causes and cause not in self.doubts for cause in causes)

    @property
    def named(self) -> bool:
        """It was itself taken back, as opposed to coming from something that was."""
        return self.dead and self.reason in (Reason.REVOKED, Reason.ERASED, Reason.QUARANTINED)

    @property
    def is_memory(self) -> bool:
        return self.born.kind in MEMORIES

    @property
    def live(self) -> bool:
        return self.state in LIVE

    @property
    def challenges(self) -> bool:
        return self.entered and self.state is State.QUARANTINED and self.reason is Reason.DISPUTED


@dataclass(slots=True, eq=False)
class Slot:
    """A slot's records: how many there are, the live ones by their readers, and the challengers."""

    size: int = 0
    live: dict[Readers, set[int]] = field(default_factory=dict)
    challengers: set[int] = field(default_factory=set)

    def add(self, fact: Fact) -> None:
        if fact.live:
            self.live.setdefault(fact.readers, set()).add(fact.id)
        elif fact.challenges:
            self.challengers.add(fact.id)

    def discard(self, fact: Fact) -> None:
        self.live.get(fact.readers, set()).discard(fact.id)
        self.challengers.discard(fact.id)


@dataclass(slots=True, eq=False)
class Listener:
    """A session or a transaction.

    Attributes:
        knows: The records that stand for all that it has been given.
        marked: The ledger calls it tainted.
        whole: No rebuild has stopped part of the way through it.
        guests: The other agents that may write in it.
    """

    agent: str
    knows: set[int] = field(default_factory=set)
    marked: bool = False
    whole: bool = True
    erased: bool = False
    guests: tuple[str, ...] = ()

    def hear(self, item: Node | rows.Given) -> None:
        if isinstance(item, rows.Given):
            self.knows.update(item.records)
        elif item.voice is Voice.MODEL or item.is_recap:
            self.knows = {item.id}
        elif item.voice:
            self.knows.add(item.id)
