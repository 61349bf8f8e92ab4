"""Beginning a healing, and taking one bounded step of it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from enum import IntEnum
from heapq import merge
from itertools import groupby, islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from rescind_schema import limits
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Healing, Node
from rescind_schema.stored.vocabulary import MEMORIES, Cause, Clear, Grounds, Hold, Kind, State
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.repair import old_formats, rederive, verdicts
from rescind_streams.rules.repair.check import nearest
from rescind_streams.rules.repair.report import listed, references
from rescind_streams.rules.repair.returning import Returns, is_clean
from rescind_streams.rules.repair.verdicts import Verdict, Verdicts
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: Cases that one step hands to a model,
_CASES = 16
#: and how long, in microseconds, the healing then waits for their answers.
_LEASE = 600_000_000
#: No judge is asked about a memory that is held for one of these.
_BEYOND_A_JUDGE = (Hold.DERIVED, Hold.ECHO, Hold.UNPROVEN)


class Phase(IntEnum):
    MARK_ROOTS = 0
    PASS_DOWN = 1
    RECORDS = 2
    SESSIONS = 3


class Answers(NamedTuple):
    """What a healing's models have made of its cases.

    Attributes:
        verdicts: For each memory that was judged, whether it may be cleared.
        tried: The memories that could not be rebuilt.
        gone: No more answers will come, so each open case is held.
        assumed: For a dry run: open cases are listed, and go as the check would have them.
    """

    verdicts: Mapping[int, bool] = {}
    tried: Collection[int] = ()
    gone: bool = False
    assumed: bool = False


def begin(draft: Draft, causes: tuple[int, ...], clear: Clear | None, **details: Any) -> Healing:
    healing = Healing(draft.new_id(), draft.now, causes, clear, **details)
    if healing.judged or healing.rebuilds:
        healing = replace(healing, lease=draft.now + _LEASE)
    if not old_formats.needs_recount(draft):
        healing = replace(healing, phase=Phase.RECORDS)
    draft.emit(events.HealingChanged(healing))
    return healing


def due(tables: Tables) -> Healing | None:
    """The oldest healing that waits for no model."""
    for number in tables.members(Index.OPEN_HEALINGS):
        healing = tables.need(Healing, number)
        if not (healing.lease and tables.now < healing.lease <= tables.now + 2 * _LEASE):
            return healing
    return None


def advance(draft: Draft, healing: Healing, answers: Answers) -> None:
    """Take one step, unless a cascade is open: until that ends, nobody knows what is tainted."""
    if not (healing.done or draft.open_cascade()):
        _Step(draft, healing, answers).take()


def clear_as_rebuilt(draft: Draft, healing: Healing, node: Node) -> None:
    """Clear a memory that a model has just written again with the same content."""
    returns = _returns(draft, healing)
    node = returns.lift(node, _causes(draft, healing, node), Grounds.EXACT)
    returns.finish()
    step = rows.HealingStep(draft.new_id(), healing.id, cleared=() if node.tainted else (node.id,))
    draft.emit(events.HealingStepped(step))


def _causes(tables: Tables, healing: Healing, node: Node) -> set[int]:
    """Those of a record's taints that a healing answers."""
    if healing.causes:
        return set(node.taints).intersection(healing.causes)
    # What an erasure holds comes back only if that erasure is named.
    earlier = (tables.need(rows.Cascade, n) for n in node.taints if 0 < n < healing.id)
    return {cascade.id for cascade in earlier if not _is_erasure(cascade)}


def _is_erasure(cascade: rows.Cascade) -> bool:
    return cascade.erasing or cascade.cause is Cause.ERASED


def _returns(draft: Draft, healing: Healing) -> Returns:
    causes = (draft.need(rows.Cascade, number) for number in healing.causes)
    restore = healing.clear is None or all(cascade.restore for cascade in causes)
    return Returns(draft, healing.id, restore=restore)


class _Step:
    def __init__(self, draft: Draft, healing: Healing, answers: Answers) -> None:
        self.draft, self.healing, self.answers = draft, healing, answers
        self.phase, self.after = Phase(healing.phase), healing.after
        self.budget = limits.STEP_EDGES
        self.returns = _returns(draft, healing)
        self.verdicts = healing.clear and Verdicts(draft, healing.clear)
        self.did: dict[str, list[Any]] = {
            name: [] for name in ("cleared", "held", "sessions", "to_judge", "to_rebuild")
        }
        self.open: set[int] = set()

    def take(self) -> None:
        draft, done = self.draft, False
        phases = [self._mark_roots, self._pass_down, self._records, self._sessions]
        while not done and phases[self.phase]():
            done = self.phase is Phase.SESSIONS
            self.phase, self.after = Phase(min(self.phase + 1, Phase.SESSIONS)), 0
        self.returns.finish()
        self.did["displaced"] = self.returns.displaced
        erases = done and self.healing.erases
        erasure = old_formats.erase_the_rest(draft, self.healing) if erases else 0
        lists = {name: tuple(numbers) for name, numbers in self.did.items()}
        step = rows.HealingStep(draft.new_id(), self.healing.id, erasure=erasure, **lists)
        draft.emit(events.HealingStepped(step, references(draft, lists)))
        lease = draft.now + _LEASE if self.healing.lease and not self.answers.gone else None
        healing = replace(self.healing, phase=self.phase, after=self.after, lease=lease, done=done)
        draft.emit(events.HealingChanged(healing))

    def _mark_roots(self) -> bool:
        return self._scan(old_formats.mark_roots)

    def _pass_down(self) -> bool:
        if finished := self._scan(old_formats.pass_down):
            old_formats.finish_recount(self.draft)
        return finished

    def _scan(self, visit: Callable[[Draft, rows.Row], None]) -> bool:
        """Another healing may have recounted meanwhile, and gone on to clear."""
        if not old_formats.needs_recount(self.draft):
            return True
        for row in self.draft.scan(self.after):
            if not self._spend():
                return False
            visit(self.draft, row)
            self.after = int(row.id)
        return True

    def _next(self, index: Index, heading: str) -> list[int]:
        """The next members of an index that may be this healing's concern, for one step.

        Those are what its cause listed, and whatever has been written since.
        """
        draft, causes = self.draft, self.healing.causes
        found: Iterator[int] = draft.members(index, 0, max((self.after, *causes)))
        if causes:
            earlier = sorted(n for n in listed(draft, causes[0], heading) if n > self.after)
            found = (number for number, _ in groupby(merge(earlier, found)))
        return list(islice(found, self.budget + 2))

    def _records(self) -> bool:
        # A model's answers come out of order, so with one each step reads its evidence anew.
        verdicts = None if self.healing.lease else self.verdicts
        if verdicts:
            verdicts.take_over(self.healing.id, self.after)
        if not (ended := self._visit_next()) and verdicts:
            verdicts.hand_on(self.healing.id)
        return ended

    def _visit_next(self) -> bool:
        for node in map(self.draft.node, self._next(Index.TAINTED, "reached")):
            waits = not self.open.isdisjoint((*node.parents, *node.exposures))
            if waits or len(self.open) == _CASES or not self._spend():
                return False
            if not node.doomed:
                self._visit(node)
            if not self.open:
                self.after = node.id
        return not self.open

    def _sessions(self) -> bool:
        for number in self._next(Index.PENDING, "sessions"):
            if not self._spend():
                return False
            self._clear_session(number)
            self.after = number
        return True

    def _clear_session(self, number: int) -> None:
        draft = self.draft
        session = draft.find(rows.Session, number)
        if session and session.tainted_by and not session.erased and is_clean(draft, session):
            draft.emit(events.SessionCleared(number, self.healing.id))
            self.did["sessions"].append(number)

    def _spend(self, cost: int = 1) -> bool:
        self.budget = max(self.budget - cost, -1)
        return self.budget >= 0

    def _visit(self, node: Node) -> None:
        if not (causes := _causes(self.draft, self.healing, node)):
            return
        if self.healing.clear is None and not self.healing.releases:
            self._lift(node, causes, Grounds.UNDONE)
            return
        named = {cause for cause in causes if self.returns.names(cause, node)}
        sources = map(self.draft.node, (*node.parents, *node.exposures))
        reached = [source for source in sources if not causes.isdisjoint(source.taints)]
        reaching = causes & {cause for source in reached for cause in source.taints}
        if self.healing.releases and causes <= set(node.doubts):
            self._lift(node, causes, Grounds.RELEASED)
            return
        # An erasure also holds a confirmed copy, which has no inputs.
        if not node.origin and (free := causes - reaching - named):
            node = self._lift(node, free, Grounds.INPUTS_CLEARED)
        committed = node.held or node.order or node.kind not in MEMORIES
        if self.verdicts and reaching and not named and committed:
            self._weigh(node, reaching, self._verdict(self.verdicts, node, reaching, reached))

    def _verdict(
        self, check: Verdicts, node: Node, causes: set[int], reached: list[Node]
    ) -> Verdict | None:
        """None if it has to wait for a judge."""
        verdict, answers = check.on(node, causes, reached), self.answers
        if not verdicts.is_checked(node):
            return verdict
        self._spend(verdicts.CHECK_COST)
        erased = any(self.draft.need(rows.Cascade, n).cause is Cause.ERASED for n in causes)
        if erased and verdict.grounds is not Grounds.EXACT:
            # What it was compared with is gone, so its words alone can no longer clear it.
            verdict = Verdict(hold=node.hold if node.hold in _BEYOND_A_JUDGE else Hold.RELATED)
        exact = self.healing.clear is Clear.EXACT
        if not self.healing.judged or exact or verdict.hold in _BEYOND_A_JUDGE or node.erased:
            return verdict
        if node.id not in answers.verdicts and not answers.gone:
            case = rows.Case(node.id, verdict.hold, *nearest(node, check.evidence(node, causes)))
            return None if self._ask("to_judge", node, case) else verdict
        if answers.verdicts.get(node.id):
            return Verdict(verdict.grounds or Grounds.JUDGED, support=verdict.support)
        hold = Hold.JUDGED if node.id in answers.verdicts else Hold.UNJUDGED
        return verdict if verdict.hold else Verdict(hold=hold)

    def _weigh(self, node: Node, causes: set[int], verdict: Verdict | None) -> None:
        draft, answers = self.draft, self.answers
        if verdict is None:
            return
        if verdict.grounds:
            self._lift(node, causes, verdict.grounds, verdict.support)
            return
        verdicts.record(draft, node, verdict, causes)
        asks = self.healing.rebuilds and not (answers.gone or node.id in answers.tried)
        if asks and rederive.is_rebuildable(draft, node) and self._ask("to_rebuild", node, node.id):
            return
        if verdict.hold and node.state is State.QUARANTINED:
            self.did["held"].append(rows.Held(node.id, verdict.hold))

    def _ask(self, heading: str, node: Node, case: object) -> bool:
        """List a case for a model. True if the step has to wait for the answer."""
        self.did[heading].append(case)
        if not self.answers.assumed:
            self.open.add(node.id)
        return not self.answers.assumed

    def _lift(self, node: Node, causes: set[int], grounds: Grounds, support: int = 0) -> Node:
        node = self.returns.lift(node, causes, grounds, support)
        if not (node.tainted or node.is_recap or node.erased):
            self.did["cleared"].append(node.id)
        elif node.state is State.QUARANTINED and not node.is_transcribed:
            self.did["held"].append(rows.Held(node.id, Hold.OTHER_REPAIR))
        if node.kind is Kind.TURN and not node.tainted and node.id > min(causes):
            # It was born tainted, so no cascade has listed its session.
            self._clear_session(node.session)
        return node
