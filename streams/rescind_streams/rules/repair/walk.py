"""The phases, the budget and the cursor that all cascades share. `cascade` has the theory."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import chain

from rescind_schema.errors import Corrupt
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import ANNOUNCED, Outcome, State
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.gate.deeds import deed_tag
from rescind_streams.rules.repair import old_formats
from rescind_streams.rules.repair.frontier import Frontier
from rescind_streams.rules.repair.report import announce, references
from rescind_streams.state.store import Index


class Phase(IntEnum):
    #: Take back what was named. `position` counts the roots.
    ROOTS = 0
    #: Walk. `step` is the record whose children are being queued, and `after` the last of them.
    SPREAD = 1
    #: Decide each touched slot again. `step` and `position` point into what the steps reached.
    SLOTS = 2
    #: For an erasure, drop the content. The cursor is that of `SLOTS`.
    KEYS = 3


class Walk:
    """One step of a cascade. Each cause has its own subclass."""

    def __init__(self, draft: Draft, cascade: rows.Cascade, budget: int) -> None:
        self.progress = progress = draft.need(rows.Progress, f"progress/{cascade.id}")
        if progress.done:
            raise Corrupt("the tables list a finished repair as open; run `rescind audit`")
        self.draft, self.cascade, self.budget = draft, cascade, budget
        self.id = draft.new_id()
        self.phase = Phase(progress.phase)
        self.step, self.position, self.after = progress.step, progress.position, progress.after
        self.decided, self.waiting = progress.decided, progress.waiting or ()
        self.did: dict[str, list[int]] = {name: [] for name in rows.Step.__struct_fields__[2:]}

    def take(self) -> int:
        """Go on from where the last step stopped. Returns what is left of the budget."""
        phases = [self._roots, self._spread, self._slots, self._keys]
        done = False
        while not done and phases[self.phase]():
            done = self.phase is Phase.KEYS
            self.phase = Phase(min(self.phase + 1, Phase.KEYS))
            self.step = self.position = self.after = 0
        draft, cascade = self.draft, self.cascade
        if erased := tuple(dict.fromkeys(self.did["erased"])):
            draft.emit(events.Erased(rows.Erasure(draft.new_id(), cascade.id, erased)))
        lists = {name: tuple(numbers) for name, numbers in self.did.items()} | {"erased": erased}
        draft.emit(
            events.CascadeStepped(rows.Step(self.id, cascade.id, **lists), references(draft, lists))
        )
        cursor = self.phase, self.step, self.position, self.after
        progress = rows.Progress(cascade.id, *cursor, done, self.waiting, self.decided)
        draft.emit(events.CascadeAdvanced(progress))
        if done and cascade.cause in ANNOUNCED:
            announce(draft, cascade)
        return self.budget

    def _root(self, node: Node) -> None:
        self.did["reached"].append(node.id)

    def _visit(self, row: rows.Row | None) -> bool:
        """Deal with what the walk has come to. True if it goes on from there."""
        raise NotImplementedError

    def _follows(self, parent: int, child: int) -> bool:
        return True

    def _late(self) -> list[int]:
        """What else the walk has to visit, in log order."""
        return []

    def _slots(self) -> bool:
        return True

    def _keys(self) -> bool:
        return True

    def _spend(self, cost: int = 1) -> bool:
        self.budget -= cost
        return self.budget >= 0

    def _roots(self) -> bool:
        while self.position < len(self.cascade.roots):
            if not self._spend():
                return False
            self._root(self.draft.node(self.cascade.roots[self.position]))
            self.position += 1
        return True

    def _spread(self) -> bool:
        draft, roots = self.draft, frozenset(self.cascade.roots)
        frontier = Frontier(draft, self.waiting, sorted(roots), self._late(), after=self.decided)
        if self.progress.phase == Phase.SPREAD and self.progress.waiting is None:
            self.step = self.after = 0
            old_formats.begin_again(draft, self.cascade, frontier)
        while self._queue_children(frontier) and frontier and self._spend():
            self.decided = frontier.pop()
            if self.decided in roots or self._visit(draft.row(self.decided)):
                self.step = self.decided
        self.did["queued"], self.waiting = frontier.save(self.id)
        return not (self.step or frontier)

    def _queue_children(self, frontier: Frontier) -> bool:
        children = self.draft.members(Index.CHILDREN, self.step, self.after) if self.step else ()
        for number in children:
            if not self._spend():
                return False
            if self._follows(self.step, number):
                frontier.add(number)
            self.after = number
        self.step = self.after = 0
        return True

    def _mark(
        self, node: Node, *, declared: bool = True, tainted: bool = False, doomed: bool = False
    ) -> None:
        doomed |= node.doomed
        counted = tainted and self.cascade.counted
        standing = None
        if counted and not node.tainted and node.state is not State.RAW:
            standing = rows.Standing(node.state, node.reason, node.cause)
        self.draft.emit(
            events.Reached(node.id, self.cascade.id, declared, tainted, doomed, counted, standing)
        )
        self.did["reached"].append(node.id)

    def _reached(self) -> Iterator[Node]:
        """The reached records from the cursor on. The cursor passes one once it is dealt with."""
        earlier = self.draft.members(Index.STEPS, self.cascade.id, max(self.step - 1, 0))
        stored = ((n, self.draft.need(rows.Step, n).reached) for n in list(earlier))
        for step, reached in chain(stored, [(self.id, self.did["reached"])]):
            if step != self.step:
                self.step, self.position = step, 0
            while self.position < len(reached):
                yield self.draft.node(reached[self.position])
                self.position += 1

    def _erase(self, number: int) -> None:
        """Drop a row's content and the notes on it, at the end of this step."""
        draft = self.draft
        node = draft.find(Node, number)
        if node and node.deed and _blocks_a_repeat(node) and not (node.acknowledged or node.erased):
            tag = deed_tag(draft, node.deed.tool, draft.body(node).arguments)
            draft.emit(events.DeedTagged(node.id, tag))
        for each in (number, *draft.members(Index.NOTES, number)):
            row = draft.row(each)
            assert isinstance(row, rows.Erasable)
            if not row.erased:
                self.did["erased"].append(each)


def _blocks_a_repeat(action: Node) -> bool:
    return action.irreversible or action.outcome is Outcome.IN_DOUBT
