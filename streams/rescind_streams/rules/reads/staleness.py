"""Whether records rest on something that is out of date, disputed or suspended.

Such a fault travels along parents and echoes, and not along other exposures: after a few weeks,
nearly everything has seen something that has changed since. It stops at an action, because a
result is evidence of its own, whatever its call rested on. Under a strict policy it travels along
every edge.
"""

from collections.abc import Callable, Iterable, Iterator

from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import STAGED, Kind, Reason
from rescind_streams.rules.context.inputs import Inputs
from rescind_streams.rules.context.sources import Source
from rescind_streams.rules.lineage.ancestry import Fault, lines_of
from rescind_streams.rules.records import slots
from rescind_streams.rules.text.echoes import Text, echoes
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: How often echoes and parents may alternate on the way up. Copies of copies take only one echo.
_ECHOES_DEEP = 3


class Soundness:
    """`lapsed` says why a record's value no longer holds. Make a new one after a change."""

    def __init__(self, tables: Tables, lapsed: Callable[[Node], Reason | None]) -> None:
        self._tables, self._lapsed = tables, lapsed
        self._own: dict[tuple[int, int], Fault | None] = {}

    def faults(self, basis: list[Node], call: Text | None = None) -> Iterator[Fault]:
        """What is unsound in these records or above them. `call` has an action's arguments."""
        if self._tables.policy.strict:
            yield from self._among(basis, self._climb(basis, _every_source))
            return
        lineage = self._climb(basis, _declared)
        yield from self._among(basis, lineage)
        yield from self._dirty_reads(basis)
        yield from self._copied(lineage, lineage, call, _ECHOES_DEEP)

    def _among(self, basis: list[Node], lineage: list[Node]) -> Iterator[Fault]:
        """An ancestor that has lapsed is forgiven when the basis also rests on its slot's present
        value, and nothing in it was declared to derive from the old one by another way: whoever
        corrects a value has usually just read it.
        """
        out_of_date = {node.id: reason for node in lineage if (reason := self._lapsed(node))}
        present = [node for node in lineage if node.live and node.id not in out_of_date]
        declared: dict[frozenset[int], set[int] | None] = {}
        for node in lineage:
            if reason := _unsound(node):
                yield Fault(reason, node.id)
            elif reason := out_of_date.get(node.id):
                lines = lines_of(self._tables, node)
                if lines not in declared:
                    declared[lines] = self._declared_short_of(basis, present, lines)
                derived = declared[lines]
                if derived is None or node.id in derived:
                    yield Fault(reason, node.id)

    def _declared_short_of(
        self, basis: list[Node], present: list[Node], lines: frozenset[int]
    ) -> set[int] | None:
        """The basis and its declared ancestors up to the slots' present values, if it has any."""
        successors = {node.id for node in present if node.line in lines}
        if not successors:
            return None
        found = self._climb(basis, lambda node: () if node.id in successors else node.parents)
        return {node.id for node in found}

    def _dirty_reads(self, basis: list[Node]) -> Iterator[Fault]:
        """What is not yet committed may still be taken back, and that counts through any link."""
        if oldest := next(self._tables.members(Index.OPEN_TRANSACTIONS), 0):
            above = self._climb(basis, lambda node: filter(oldest.__lt__, _every_source(node)))
            yield from (Fault(Reason.IN_FLIGHT, n.id) for n in above if n.state in STAGED)

    def _copied(
        self, nodes: list[Node], lineage: list[Node], call: Text | None, depth: int
    ) -> Iterator[Fault]:
        """A copy of an old value is forgiven if the present one is known, and the call lacks it."""
        for node in nodes:
            for source in map(self._tables.node, node.echoes):
                if source.line == node.line or not (fault := self._fault_of(source, depth)):
                    continue
                present = self._present(fault)
                if not (marks := self._stale_marks(node, source, present, depth)):
                    continue
                rests_on = {n for each in lineage for n in (each.id, *each.echoes)}
                knows = any(holder.id in rests_on for holder in present)
                if not knows or (call is not None and any(map(call.has, marks))):
                    yield fault

    def _fault_of(self, node: Node, depth: int) -> Fault | None:
        """Of a record that was echoed. Its own echoes are left out: whoever copied it has them."""
        if node.tainted:
            return None  # A healing has answered for that.
        if (node.id, depth) not in self._own:
            lineage = self._climb([node], _declared)
            found = next(self._among([node], lineage), None)
            if found is None and depth > 1:
                found = next(self._copied(lineage[1:], lineage, None, depth - 1), None)
            self._own[node.id, depth] = found
        return self._own[node.id, depth]

    def _present(self, fault: Fault) -> list[Node]:
        tables = self._tables
        lines = sorted(lines_of(tables, tables.node(fault.culprit)))
        holders = (holder for line in lines for holder in slots.holders(tables, line))
        return [holder for holder in holders if not (_unsound(holder) or self._lapsed(holder))]

    def _stale_marks(self, node: Node, source: Node, present: list[Node], depth: int) -> set[str]:
        """What a record has from an unsound source, and from nothing that still holds."""
        tables = self._tables
        reader = Inputs(tables)

        def texts(number: int) -> list[Text]:
            return [each.text for each in reader.sources_in(number)]

        def is_sound(giver: Source, mark: str) -> bool:
            given = tables.node(giver.id)
            copied = (n for n in given.echoes if any(text.has(mark) for text in texts(n)))
            return not any(self._fault_of(tables.node(n), depth) for n in (giver.id, *copied))

        still_true = [text for holder in present for text in texts(holder.id)]
        marks = {
            mark
            for own in texts(node.id)
            for text in texts(source.id)
            for mark in echoes(own, text, lambda mark: any(t.has(mark) for t in still_true))
        }
        inputs = Inputs.of(tables, node) if marks else reader
        return {m for m in marks if not any(is_sound(giver, m) for giver in inputs.giving(m))}

    def _climb(self, start: list[Node], sources: Callable[[Node], Iterable[int]]) -> list[Node]:
        """What is sound in spite of a tainted ancestor was cleared by a healing, so that ancestor
        is left out. If it is a turn, it still stands for the clean records that it had seen.
        """
        found = list(start)
        seen = {node.id for node in start}
        for node in found:
            for source in (queue := list(sources(node))):
                if source not in seen:
                    seen.add(source)
                    if not (above := self._tables.node(source)).tainted or node.tainted:
                        found.append(above)
                    elif above.kind is Kind.TURN:
                        queue += sources(above)
        return found


def _every_source(node: Node) -> tuple[int, ...]:
    return (*node.parents, *node.exposures)


def _declared(node: Node) -> tuple[int, ...]:
    return () if node.deed else node.parents


def _unsound(node: Node) -> Reason | None:
    if node.tainted:
        return Reason.REVOKED
    if node.disputed or node.challenging:
        return Reason.DISPUTED
    if node.suspended:
        return Reason.SUSPENDED
    return Reason.IN_FLIGHT if node.state in STAGED else None
