"""Repair: one walk down the lineage in bounded steps, which any process can take up (G3, G8).

A revocation may reach a million records, and must not hold up the space's other writers. So it is
a *cascade*: each step follows a bounded number of edges and is one entry of the log. The cursor is
in the log too, so a cascade outlives the process that began it.

The walk goes in log order, so a record is met once, after all of its sources. It gets its verdict
then (see `verdicts`), and the walk does not go on from one that is clean. Its cost therefore
follows what saw the fact at first hand or used it.

Between steps, some descendants are undecided. They are still never served: while a cascade is
open, reads, commits and the gate walk up from a record to look for a tainted one (see `ancestry`).
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from rescind_schema import limits
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Given, Node
from rescind_schema.stored.vocabulary import (
    MEMORIES,
    STAGED,
    Cause,
    Clear,
    Grounds,
    Hold,
    Kind,
    Outcome,
    Reason,
    State,
)
from rescind_streams.rules.context.timeline import Timeline
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage.ancestry import has_aged, is_held_by
from rescind_streams.rules.records import slots
from rescind_streams.rules.repair import verdicts
from rescind_streams.rules.repair.retention import Ageing
from rescind_streams.rules.repair.returning import Returns, is_clean
from rescind_streams.rules.repair.verdicts import Verdict, Verdicts
from rescind_streams.rules.repair.walk import Walk
from rescind_streams.state.store import Index

#: Revoked when their declared grounds go. Other memories can be rebuilt, so they are held.
_FALL_WITH_PARENTS = (Kind.BELIEF, Kind.PREFERENCE, Kind.OBSERVATION)
_USED = Verdict(used=True)


def take_back(
    draft: Draft, cause: Cause, roots: tuple[int, ...], heal: str | None = None, **details: Any
) -> int:
    """Begin a repair at the level that the caller or else the policy asks for."""
    level = draft.policy.clear if heal is None else None if heal == "off" else Clear(heal)
    unread = any(map(has_aged, map(draft.node, roots)))
    return draft.begin_cascade(cause, roots, clear=level, unread=unread, **details)


def advance(draft: Draft, *, after: int = 0, budget: int | None = None) -> None:
    """Work on the open cascades whose ids are above `after`, oldest first, within a budget."""
    left = limits.STEP_EDGES if budget is None else budget
    while left > 0 and (number := draft.open_cascade(after)):
        cascade = draft.need(rows.Cascade, number)
        left = _WALKS.get(cascade.cause, _Repair)(draft, cascade, left).take()


class _Repair(Walk):
    """Takes records back: a revocation, a quarantine, an abort or an erasure."""

    def __init__(self, draft: Draft, cascade: rows.Cascade, budget: int) -> None:
        super().__init__(draft, cascade, budget)
        self._erases = cascade.cause is Cause.ERASED
        self._verdicts = cascade.clear and Verdicts(draft, cascade.clear)
        self._timelines: dict[int, set[int]] = {}

    def _spread(self) -> bool:
        if self._verdicts:
            self._verdicts.take_over(self.cascade.id, self.decided)
        if not (ended := super()._spread()) and self._verdicts:
            self._verdicts.hand_on(self.cascade.id)
        return ended

    def _roots(self) -> bool:
        # Sessions go first, so that nothing more is written in them while the rest is found.
        for number in self.cascade.also if self._erases and not self.position else ():
            self._erase(number)
        return super()._roots()

    def _root(self, node: Node) -> None:
        self._strike(node, _USED, declared=self.cascade.cause is not Cause.QUARANTINED, source=0)

    def _late(self) -> list[int]:
        """What is written below the undecided part is born tainted, perhaps for nothing."""
        after = max(self.cascade.id, self.decided)
        return list(islice(self.draft.members(Index.TAINTED, 0, after), max(self.budget, 0) + 1))

    def _visit(self, row: rows.Row | None) -> bool:
        if isinstance(row, Given):
            self._taint(row.session, row.id)
            return False
        assert isinstance(row, Node)
        found = self._reaching(row)
        if not (reached := list(found if self._verdicts else islice(found, 1))):
            self._acquit(row)
            return False
        verdict = self._verdict(row, reached)
        if verdict.grounds:
            self.draft.emit(
                events.Spared(row.id, self.cascade.id, verdict.grounds, verdict.support)
            )
            self.did["spared"].append(row.id)
            return False
        above = map(self.draft.node, filter(None, (*row.parents, row.origin)))
        declared = verdict.used and any(p.declared and is_held_by(self.cascade, p) for p in above)
        self._strike(row, verdict, declared=declared, source=reached[0].id)
        return True

    def _reaching(self, node: Node) -> Iterator[Node]:
        """The sources by which this cascade comes to a record."""
        cascade = self.cascade
        copied = [node.origin] if node.origin and self._erases and not self._vouched(node) else []
        for source in map(self.draft.node, (*copied, *node.parents, *node.exposures)):
            spared = cascade.spares in source.taints and cascade.spares not in node.taints
            if is_held_by(cascade, source) and (copied or not (cascade.spares and spared)):
                yield source

    def _vouched(self, copy: Node) -> bool:
        """Whether an operator confirmed it while an erasure held its original in doubt."""
        first = self.cascade.spares and self.draft.need(rows.Cascade, self.cascade.spares)
        return bool(first and first.cause is Cause.ERASED and first.id < copy.id)

    def _verdict(self, node: Node, reached: list[Node]) -> Verdict:
        if not self._verdicts:
            return _USED
        verdict = self._verdicts.on(node, [self.cascade.id], reached)
        if verdicts.is_checked(node):
            self._spend(verdicts.CHECK_COST)
            if self._destroys is not None and verdict.hold is not Hold.DERIVED:
                verdict = _as_it_went(verdict, destroyed=node.id in self._destroys)
        # Its commit has to refuse it, or its writer has been told that it was refused.
        unfinished = node.state in STAGED or self.cascade.id in node.taints
        return Verdict(hold=Hold.UNPROVEN) if verdict.grounds and unfinished else verdict

    @cached_property
    def _destroys(self) -> frozenset[int] | None:
        return None if self.cascade.destroys is None else frozenset(self.cascade.destroys)

    def _acquit(self, node: Node) -> None:
        """Take this cascade off a record that was born below what has turned out to be clean."""
        draft, number = self.draft, self.cascade.id
        if number not in node.taints or node.doomed:
            return
        returns = Returns(draft, number, restore=self.cascade.restore)
        returns.lift(node, {number}, Grounds.INPUTS_CLEARED)
        returns.finish()
        session = draft.find(rows.Session, node.session) if node.session else None
        if session and session.tainted_by and is_clean(draft, session):
            draft.emit(events.SessionCleared(session.id, number))

    def _strike(self, node: Node, verdict: Verdict, *, declared: bool, source: int) -> None:
        """Taint a root, or with a `source` a descendant, and repair it."""
        draft, cascade = self.draft, self.cascade
        innocent = cascade.aged or cascade.blameless
        if innocent and node.outcome is Outcome.DONE and not node.tainted:
            # Nothing was wrong with its grounds, so there is nothing to undo or to review.
            draft.emit(events.ActionAcknowledged(node.id))
            # An erasure that somebody asked for still says what had reached the outside world.
            node = draft.node(node.id) if cascade.aged else node
        if cascade.clear:
            verdicts.record(draft, node, verdict, [cascade.id])
        self._mark(node, declared=declared, tainted=True, doomed=self._erases and verdict.used)
        state, reason = _fate(node, cascade.cause, declared=declared, root=not source)
        if (state, reason) != (node.state, node.reason):
            draft.move(node, state, reason, source)
        listed = not node.is_transcribed
        if state is State.REVOKED and node.state is not state:
            self.did["revoked"].append(node.id)
        elif state is State.QUARANTINED and not node.tainted and listed:
            self.did["quarantined"].append(node.id)
        if listed and not (verdict.used or node.erased):
            self.did["in_doubt"].append(node.id)
        if node.kind is Kind.TURN:
            self._taint(node.session, node.id)
        elif node.deed and not node.acknowledged:
            action = draft.node(node.id)
            if action.irreversible or action.owed:
                self.did["compensations" if action.owed else "irreversible"].append(node.id)

    def _taint(self, number: int, item: int) -> None:
        session = self.draft.need(rows.Session, number)
        if session.tainted_by == self.cascade.id:
            return
        if item < session.base:
            if number not in self._timelines:
                self._timelines[number] = set(Timeline(self.draft, session).ids())
            if item not in self._timelines[number]:
                return
        self.draft.emit(events.SessionTainted(number, self.cascade.id))
        self.did["sessions"].append(number)

    def _slots(self) -> bool:
        decided: set[int] = set()
        for node in self._reached():
            if not self._spend():
                return False
            if node.order and not slots.is_alone(node) and node.line not in decided:
                decided.add(node.line)
                self.did["restored"] += slots.decide_again(
                    self.draft, node.line, self.cascade.id, restore=self.cascade.restore
                )
        return True

    def _keys(self) -> bool:
        kept = frozenset(self.cascade.keep)
        for node in self._reached() if self._erases else ():
            if not self._spend():
                return False
            if node.id not in kept and self.cascade.id not in node.doubts:
                self._erase(node.id)
        return True


class _Following(Walk):
    """Has what was declared to derive from a value follow it out of its slot, or back in."""

    def _follows(self, parent: int, child: int) -> bool:
        node = self.draft.find(Node, child)
        return node is not None and parent in node.parents

    def _visit(self, row: rows.Row | None) -> bool:
        assert isinstance(row, Node)
        if not row.tainted and row.cascade != self.cascade.id:
            (self._orphan if self.cascade.cause is Cause.SUPERSEDED else self._release)(row)
        return self.draft.node(row.id).cascade == self.cascade.id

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


_WALKS: dict[Cause, type[Walk]] = {
    Cause.SUPERSEDED: _Following,
    Cause.RESTORED: _Following,
    Cause.AGED: Ageing,
}


def _as_it_went(verdict: Verdict, *, destroyed: bool) -> Verdict:
    """A restored space may lack an input, or a revocation, that decided the first erasure."""
    if destroyed:
        return Verdict(used=True, hold=verdict.hold or Hold.RELATED)
    return verdict._replace(used=False)


def _fate(node: Node, cause: Cause, *, declared: bool, root: bool) -> tuple[State, Reason | None]:
    """The state in which a cascade leaves a record."""
    revoked = node.state is State.REVOKED and not (root and node.reason is Reason.AGED)
    if revoked or (root and cause is Cause.ABORTED):
        return node.state, node.reason
    if root and (cause is not Cause.QUARANTINED or node.state is State.REVOKED):
        return State.REVOKED, Reason(cause.value)
    # A staged record is left for its commit to refuse.
    if declared and node.kind in _FALL_WITH_PARENTS and node.state not in STAGED:
        return State.REVOKED, Reason.BAD_PARENT
    state = State.SUPERSEDED if node.state is State.SUPERSEDED else State.QUARANTINED
    named = root or node.reason is Reason.QUARANTINED
    return state, Reason.QUARANTINED if named else Reason.BAD_PARENT
