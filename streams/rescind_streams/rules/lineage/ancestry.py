"""Whether a record comes from something taken back, as reads, commits and the gate all ask."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import MEMORIES, TAINTING, Reason, State
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: The reasons of a record that was itself taken back, as opposed to coming from one that was.
TAKEN_BACK = (Reason.REVOKED, Reason.ERASED, Reason.QUARANTINED)


class Fault(NamedTuple):
    reason: Reason
    culprit: int = 0


class Ancestry:
    """Answers hold for the tables as they are, so make a new one after a change."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._quiet = not tables.open_cascade()

    def tainted(self, node: Node) -> bool:
        """Whether it descends from something taken back, even if repair has not reached it yet."""
        return node.tainted or (not self._quiet and bool(self.coming(node)))

    def coming(self, node: Node) -> int:
        """An open cascade that may yet reach a record, or 0. Only an open one costs a walk."""
        return next((each.cascade.id for each in self._open if each.leads_to(node)), 0)

    @cached_property
    def _open(self) -> list["_Undecided"]:
        numbers = self._tables.members(Index.OPEN_CASCADES)
        cascades = (self._tables.need(rows.Cascade, number) for number in numbers)
        return [_Undecided(self._tables, c) for c in cascades if c.cause in TAINTING and c.roots]

    @cached_property
    def floor(self) -> int:
        """The oldest record that an open cascade may still reach, or 0."""
        return min((each.floor for each in self._open), default=0)


class _Undecided:
    """The part of the lineage that an open cascade has yet to walk."""

    def __init__(self, tables: Tables, cascade: rows.Cascade) -> None:
        self._tables, self.cascade = tables, cascade
        self._roots, self.floor = frozenset(cascade.roots), min(cascade.roots)
        self._decided = tables.need(rows.Progress, f"progress/{cascade.id}").decided
        self._clean: set[int] = set()
        self._below: set[int] = set()

    def leads_to(self, node: Node) -> bool:
        seen, stack = {node.id}, [node]
        while stack:
            current = stack.pop()
            if current.id in self._below or self._goes_on_from(current):
                self._below.add(node.id)
                return True
            # The walk has left this one alone, and so does not come through it.
            sources = (*current.parents, *current.exposures) if current.id > self._decided else ()
            for source in sources:
                # Ancestors are older than their descendants: none below the floor leads to a root.
                if source >= self.floor and source not in seen and source not in self._clean:
                    seen.add(source)
                    stack.append(self._tables.node(source))
        self._clean |= seen
        return False

    def _goes_on_from(self, node: Node) -> bool:
        """An erasure of what another cascade holds finds nothing new below those records."""
        if self.cascade.spares and self.cascade.spares in node.taints:
            return False
        return node.id in self._roots or is_held_by(self.cascade, node)


def is_held_by(cascade: rows.Cascade, node: Node) -> bool:
    """A cascade of format 1 does not leave its id on what it taints."""
    return cascade.id in node.taints if cascade.counted else node.tainted


def is_used(node: Node, causes: Collection[int]) -> bool:
    """Whether one of these cascades holds a record, and for more than a doubt."""
    return any(cause in node.taints and cause not in node.doubts for cause in causes)


def has_aged(node: Node) -> bool:
    """Whether it lost its content to retention, and not to an erasure that somebody asked for."""
    return node.erased and not node.doomed


def lines_of(tables: Tables, node: Node) -> frozenset[int]:
    """The slots whose present value makes up for this record having lapsed."""
    return frozenset({node.line, tables.node(node.cause).line if node.cause else node.line})


def displaced(node: Node) -> Reason | None:
    """Why a memory is not live, short of having been taken back. Age is no reason."""
    if node.live or node.kind not in MEMORIES or node.reason is Reason.AGED:
        return None
    return Reason.SUPERSEDED if node.state is State.SUPERSEDED or node.held else Reason.QUARANTINED


def expired(node: Node, now: int) -> bool:
    return node.valid_until is not None and node.valid_until <= now


def valid(node: Node, at: int) -> bool:
    return not expired(node, at) and (node.valid_from is None or node.valid_from <= at)


def was_live(node: Node, at: int) -> bool:
    return sum(time <= at for time in node.held) % 2 == 1
