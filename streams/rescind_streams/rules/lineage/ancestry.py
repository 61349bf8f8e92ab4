"""Whether a record comes from something taken back, as reads, commits and the gate all ask."""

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
        self._clean: set[int] = set()
        self._coming: dict[int, int] = {}
        self._quiet = not tables.open_cascade()

    def tainted(self, node: Node) -> bool:
        """Whether it descends from something taken back, even if repair has not reached it yet."""
        return node.tainted or (not self._quiet and bool(self.coming(node)))

    def coming(self, node: Node) -> int:
        """An open cascade that leads to a record, or 0.

        A finished cascade has marked all its descendants, so only an open one costs a walk. A
        tainted ancestor is not enough: a healing may have cleared the record in spite of it.
        """
        if not self._open_roots:
            return 0
        seen, stack = {node.id}, [node]
        while stack:
            current = stack.pop()
            if cascade := self._open_roots.get(current.id) or self._reached(current):
                self._coming[node.id] = cascade
                return cascade
            for source in (*current.parents, *current.exposures):
                # Ancestors are older than their descendants: none below the floor leads to a root.
                if source >= self.floor and source not in seen and source not in self._clean:
                    seen.add(source)
                    stack.append(self._tables.node(source))
        self._clean |= seen
        return 0

    def _reached(self, node: Node) -> int:
        return node.cascade if node.cascade in self._spreading else self._coming.get(node.id, 0)

    @cached_property
    def _open(self) -> list[rows.Cascade]:
        numbers = self._tables.members(Index.OPEN_CASCADES)
        cascades = (self._tables.need(rows.Cascade, number) for number in numbers)
        return [cascade for cascade in cascades if cascade.cause in TAINTING]

    @cached_property
    def _spreading(self) -> set[int]:
        return {cascade.id for cascade in self._open if not cascade.spares}

    @cached_property
    def _open_roots(self) -> dict[int, int]:
        """An erasure that follows a healing reaches nothing new from the roots that were healed."""
        return {
            root: cascade.id
            for cascade in self._open
            for root in cascade.roots
            if not (cascade.spares and cascade.spares in self._tables.node(root).taints)
        }

    @cached_property
    def floor(self) -> int:
        """The oldest record that an open cascade may still reach, or 0."""
        return min(self._open_roots, default=0)


def lines_of(tables: Tables, node: Node) -> frozenset[int]:
    """The slots whose present value makes up for this record having lapsed."""
    return frozenset({node.line, tables.node(node.cause).line if node.cause else node.line})


def displaced(node: Node) -> Reason | None:
    """Why a memory is not live, short of having been taken back."""
    if node.live or node.kind not in MEMORIES:
        return None
    return Reason.SUPERSEDED if node.state is State.SUPERSEDED or node.held else Reason.QUARANTINED


def expired(node: Node, now: int) -> bool:
    return node.valid_until is not None and node.valid_until <= now


def valid(node: Node, at: int) -> bool:
    return not expired(node, at) and (node.valid_from is None or node.valid_from <= at)


def was_live(node: Node, at: int) -> bool:
    return sum(time <= at for time in node.held) % 2 == 1
