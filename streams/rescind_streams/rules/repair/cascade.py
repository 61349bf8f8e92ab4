"""Repair: a walk down the lineage in bounded steps, which any process can take up (G3).

A revocation may reach a million records, and must not hold up the space's other writers. So it is
a *cascade*: a breadth-first walk in which each step follows a bounded number of edges and is one
entry of the log. Each step records what it reached, so the queue and the cursor are in the log too,
and a cascade outlives the process that began it.

The queue is gone through once for each phase:

1. ROOTS   take back what was named
2. SPREAD  reach every descendant and repair it according to its kind
3. SLOTS   decide each touched slot again
4. KEYS    for an erasure, drop the content

Between steps, some descendants are not marked yet. They are still never served: while a cascade is
open, reads, commits and the gate walk up from a record to look for a revoked one (see `ancestry`).
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import chain, islice

from rescind_schema import limits
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Given, Node
from rescind_schema.stored.vocabulary import (
    MEMORIES,
    STAGED,
    TAINTING,
    Cause,
    Kind,
    Outcome,
    Reason,
    State,
)
from rescind_streams.rules.context.timeline import Timeline
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.gate.deeds import deed_tag
from rescind_streams.rules.lifecycle import TRANSCRIBED
from rescind_streams.rules.records import slots
from rescind_streams.rules.repair.report import announce, references
from rescind_streams.state.store import Index

#: Revoked when their declared grounds go. Other memories can be rebuilt, so they are held.
_FALL_WITH_PARENTS = (Kind.BELIEF, Kind.PREFERENCE, Kind.OBSERVATION)


class Phase(IntEnum):
    ROOTS = 0
    SPREAD = 1
    SLOTS = 2
    KEYS = 3


def advance(draft: Draft, *, after: int = 0, budget: int | None = None) -> None:
    """Work on the open cascades whose ids are above `after`, oldest first, within a budget."""
    left = limits.STEP_EDGES if budget is None else budget
    while left > 0 and (number := draft.open_cascade(after)):
        left = _Step(draft, draft.need(rows.Cascade, number), left).take()


class _Step:
    def __init__(self, draft: Draft, cascade: rows.Cascade, budget: int) -> None:
        progress = draft.need(rows.Progress, f"progress/{cascade.id}")
        self.draft, self.cascade, self.budget = draft, cascade, budget
        self.id = draft.new_id()
        self.phase = Phase(progress.phase)
        self.step, self.position, self.after = progress.step, progress.position, progress.after
        self.did: dict[str, list[int]] = {name: [] for name in rows.Step.__struct_fields__[2:]}
        self.timelines: dict[int, set[int]] = {}
        self.kept = frozenset(cascade.keep)
        self.erasing: set[int] = set()

    def take(self) -> int:
        """Go on from where the last step stopped. Returns what is left of the budget."""
        phases = [self._roots, self._spread, self._slots, self._keys]
        done = False
        while not done and phases[self.phase]():
            done = self.phase is Phase.KEYS
            self.phase = Phase(min(self.phase + 1, Phase.KEYS))
            self.step = self.position = self.after = 0
        draft, cascade = self.draft, self.cascade
        if self.did["erased"]:
            erasure = rows.Erasure(draft.new_id(), cascade.id, tuple(self.did["erased"]))
            draft.emit(events.Erased(erasure))
        lists = {name: tuple(numbers) for name, numbers in self.did.items()}
        draft.emit(
            events.CascadeStepped(rows.Step(self.id, cascade.id, **lists), references(draft, lists))
        )
        progress = rows.Progress(cascade.id, self.phase, self.step, self.position, self.after, done)
        draft.emit(events.CascadeAdvanced(progress))
        if done and cascade.cause in TAINTING:
            announce(draft, cascade)
        return self.budget

    def _spend(self) -> bool:
        self.budget -= 1
        return self.budget >= 0

    def _queue(self) -> Iterator[Node]:
        """The reached records from the cursor on. The cursor passes one once it is dealt with."""
        earlier = self.draft.members(Index.STEPS, self.cascade.id, max(self.step - 1, 0))
        stored = ((n, self.draft.need(rows.Step, n).reached) for n in list(earlier))
        for step, reached in chain(stored, [(self.id, self.did["reached"])]):
            if step != self.step:
                self.step, self.position = step, 0
            while self.position < len(reached):
                yield self.draft.node(reached[self.position])
                self.position, self.after = self.position + 1, 0

    def _roots(self) -> bool:
        cause = self.cascade.cause
        # Sessions go first, so that nothing more is written in them while the rest is found.
        for number in self.cascade.also if cause is Cause.ERASED and not self.position else ():
            self._erase(number)
        while self.position < len(self.cascade.roots):
            if not self._spend():
                return False
            node = self.draft.node(self.cascade.roots[self.position])
            if cause in TAINTING:
                self._strike(node, declared=cause is not Cause.QUARANTINED, source=0)
            else:
                self.did["reached"].append(node.id)
            self.position += 1
        return True

    def _spread(self) -> bool:
        for parent in self._queue():
            children = self.draft.members(Index.CHILDREN, parent.id, self.after)
            for number in list(islice(children, self.budget + 1)):
                if not self._spend():
                    return False
                self._reach(parent, self.draft.row(number))
                self.after = number
            # Only a leaf is charged for itself, so that every step gets somewhere.
            if not self.after and not self._spend():
                return False
        return True

    def _reach(self, parent: Node, child: rows.Row | None) -> None:
        cause = self.cascade.cause
        if isinstance(child, Given):
            if cause in TAINTING:
                self._taint(child.session, child.id)
            return
        assert isinstance(child, Node)
        if child.origin == parent.id and cause is not Cause.ERASED:
            return
        if self._spares(parent, child):
            return
        by_parent = parent.id in child.parents or child.origin == parent.id
        seen = child.cascade == self.cascade.id
        if cause in TAINTING:
            declared = by_parent and parent.declared
            # A record first reached through an exposure is visited again if parents lead to it.
            if not seen or (declared and not child.declared):
                self._strike(child, declared=declared, source=parent.id)
        elif by_parent and not seen and not child.tainted:
            (self._orphan if cause is Cause.SUPERSEDED else self._release)(child)

    def _spares(self, parent: Node, child: Node) -> bool:
        """Whether a healing has shown that a record owes nothing to what is being erased."""
        healed = self.cascade.spares
        cleared = healed in parent.taints and healed not in child.taints
        return bool(healed) and cleared and child.origin != parent.id

    def _strike(self, node: Node, *, declared: bool, source: int) -> None:
        """Taint a root, or with a `source` a descendant, and repair it."""
        draft, cause = self.draft, self.cascade.cause
        innocent = self.cascade.aged or self.cascade.blameless
        if innocent and node.outcome is Outcome.DONE and not node.tainted:
            # Nothing was wrong with its grounds, so there is nothing to undo or to review.
            draft.emit(events.ActionAcknowledged(node.id))
            # An erasure that somebody asked for still says what had reached the outside world.
            node = draft.node(node.id) if self.cascade.aged else node
        self._mark(node, declared=declared, tainted=True, doomed=cause is Cause.ERASED)
        state, reason = _fate(node, cause, declared=declared, root=not source)
        if (state, reason) != (node.state, node.reason):
            draft.move(node, state, reason, source)
        if state is State.REVOKED and node.state is not state:
            self.did["revoked"].append(node.id)
        elif state is State.QUARANTINED and not node.tainted and node.kind not in TRANSCRIBED:
            self.did["quarantined"].append(node.id)
        if node.kind is Kind.TURN:
            self._taint(node.session, node.id)
        elif node.deed and not node.acknowledged:
            action = draft.node(node.id)
            if action.irreversible or action.owed:
                self.did["compensations" if action.owed else "irreversible"].append(node.id)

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

    def _taint(self, number: int, item: int) -> None:
        session = self.draft.need(rows.Session, number)
        if session.tainted_by == self.cascade.id:
            return
        if item < (session.revision or session.rebuild):
            if number not in self.timelines:
                self.timelines[number] = set(Timeline(self.draft, session).ids())
            if item not in self.timelines[number]:
                return
        self.draft.emit(events.SessionTainted(number, self.cascade.id))
        self.did["sessions"].append(number)

    def _orphan(self, node: Node) -> None:
        root = self.draft.node(self.cascade.roots[0])
        if node.orphaned or node.line == root.line:
            return
        self._mark(node)
        if node.order:
            slots.orphan(self.draft, self.draft.node(node.id), root.id, self.cascade.id)

    def _release(self, node: Node) -> None:
        if node.kind not in MEMORIES or not (node.order or node.orphaned):
            self._mark(node)
        elif node.orphaned and not slots.lapsed_parent(self.draft, node):
            self.draft.move(node, node.state, node.reason, node.cause, orphaned=0)
            self.did["restored"] += slots.decide_again(self.draft, node.line, self.cascade.id)

    def _slots(self) -> bool:
        if self.cascade.cause not in TAINTING:
            return True
        decided: set[int] = set()
        for node in self._queue():
            if not self._spend():
                return False
            if node.order and not slots.is_alone(node) and node.line not in decided:
                decided.add(node.line)
                self.did["restored"] += slots.decide_again(
                    self.draft, node.line, self.cascade.id, restore=self.cascade.restore
                )
        return True

    def _keys(self) -> bool:
        if self.cascade.cause is not Cause.ERASED:
            return True
        for node in self._queue():
            if not self._spend():
                return False
            if node.deed and node.irreversible and not (node.acknowledged or node.erased):
                tag = deed_tag(self.draft, node.deed.tool, self.draft.body(node).arguments)
                self.draft.emit(events.DeedTagged(node.id, tag))
            self._erase(node.id)
        return True

    def _erase(self, number: int) -> None:
        if number in self.kept:
            return
        for each in (number, *self.draft.members(Index.NOTES, number)):
            row = self.draft.row(each)
            assert isinstance(row, rows.Erasable)
            if each not in self.erasing and not row.erased:
                self.erasing.add(each)
                self.did["erased"].append(each)


def _fate(node: Node, cause: Cause, *, declared: bool, root: bool) -> tuple[State, Reason | None]:
    """The state in which a cascade leaves a record."""
    if node.state is State.REVOKED or (root and cause is Cause.ABORTED):
        return node.state, node.reason
    if root and cause is not Cause.QUARANTINED:
        return State.REVOKED, Reason(cause.value)
    # A staged record is left for its commit to refuse.
    if declared and node.kind in _FALL_WITH_PARENTS and node.state not in STAGED:
        return State.REVOKED, Reason.BAD_PARENT
    state = State.SUPERSEDED if node.state is State.SUPERSEDED else State.QUARANTINED
    named = root or node.reason is Reason.QUARANTINED
    return state, Reason.QUARANTINED if named else Reason.BAD_PARENT
