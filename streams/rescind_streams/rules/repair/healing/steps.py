"""Beginning a healing, and taking one bounded step of it."""

from collections.abc import Callable, Collection, Mapping
from enum import IntEnum
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from rescind_schema import limits
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Healing, Node
from rescind_schema.stored.vocabulary import MEMORIES, Cause, Clear, Grounds, Hold, Kind, State
from rescind_streams.rules.context.inputs import Inputs
from rescind_streams.rules.context.timeline import Timeline
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lifecycle import TRANSCRIBED
from rescind_streams.rules.repair import rederive
from rescind_streams.rules.repair.healing import recount
from rescind_streams.rules.repair.healing.check import check
from rescind_streams.rules.repair.healing.returning import Returns
from rescind_streams.rules.repair.report import references
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: Cases that one step hands to a model,
_CASES = 16
#: and how long, in microseconds, the healing then waits for their answers.
_LEASE = 600_000_000
#: Checking a memory's words takes about as long as following this many edges.
_CHECK_COST = 4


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
    if not recount.is_needed(draft):
        healing = replace(healing, phase=Phase.RECORDS, after=_floor(draft, healing))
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
    returns = Returns(draft, healing)
    node = returns.lift(node, _causes(draft, healing, node), Grounds.EXACT)
    returns.finish()
    step = rows.HealingStep(draft.new_id(), healing.id, cleared=() if node.tainted else (node.id,))
    draft.emit(events.HealingStepped(step))


def _causes(tables: Tables, healing: Healing, node: Node) -> set[int]:
    """Those of a record's taints that a healing answers."""
    if healing.causes:
        return set(node.taints).intersection(healing.causes)
    # An erasure that is being healed has asked for a level of its own.
    earlier = (tables.need(rows.Cascade, n) for n in node.taints if 0 < n < healing.id)
    return {cascade.id for cascade in earlier if not cascade.erasing}


def _floor(tables: Tables, healing: Healing) -> int:
    """Nothing that its causes reach is older than their roots."""
    roots = (root for cause in healing.causes for root in tables.need(rows.Cascade, cause).roots)
    return min(roots, default=1) - 1


def _is_clean(tables: Tables, session: rows.Session) -> bool:
    """One that was rebuilt in part has turns that never saw those before them."""
    halfway = session.rebuild and tables.need(rows.Rebuild, session.rebuild).whole is not None
    return not (halfway or any(node.tainted for node in Timeline(tables, session).frontier()))


class _Step:
    def __init__(self, draft: Draft, healing: Healing, answers: Answers) -> None:
        self.draft, self.healing, self.answers = draft, healing, answers
        self.phase, self.after = Phase(healing.phase), healing.after
        self.budget = limits.STEP_EDGES
        self.returns = Returns(draft, healing)
        self.did: dict[str, list[Any]] = {
            name: [] for name in ("cleared", "held", "sessions", "to_judge", "to_rebuild")
        }
        self.open: set[int] = set()
        self.inputs: dict[tuple[int, int], Inputs] = {}

    def take(self) -> None:
        draft, done = self.draft, False
        phases = [self._mark_roots, self._pass_down, self._records, self._sessions]
        while not done and phases[self.phase]():
            done = self.phase is Phase.SESSIONS
            self.phase = Phase(min(self.phase + 1, Phase.SESSIONS))
            self.after = _floor(draft, self.healing) if self.phase is Phase.RECORDS else 0
        self.returns.finish()
        erasure = self._erase_the_rest() if done and self.healing.erases else 0
        lists = {name: tuple(numbers) for name, numbers in self.did.items()}
        step = rows.HealingStep(draft.new_id(), self.healing.id, erasure=erasure, **lists)
        draft.emit(events.HealingStepped(step, references(draft, lists)))
        lease = draft.now + _LEASE if self.healing.lease and not self.answers.gone else None
        healing = replace(self.healing, phase=self.phase, after=self.after, lease=lease, done=done)
        draft.emit(events.HealingChanged(healing))

    def _mark_roots(self) -> bool:
        return self._scan(recount.mark_roots)

    def _pass_down(self) -> bool:
        if finished := self._scan(recount.pass_down):
            recount.finish(self.draft)
        return finished

    def _scan(self, visit: Callable[[Draft, rows.Row], None]) -> bool:
        """Another healing may have recounted meanwhile, and gone on to clear."""
        if not recount.is_needed(self.draft):
            return True
        for row in self.draft.scan(self.after):
            if not self._spend():
                return False
            visit(self.draft, row)
            self.after = int(row.id)
        return True

    def _records(self) -> bool:
        for number in list(
            islice(self.draft.members(Index.TAINTED, 0, self.after), self.budget + 1)
        ):
            node = self.draft.node(number)
            waits = not self.open.isdisjoint((*node.parents, *node.exposures))
            if waits or len(self.open) == _CASES or not self._spend():
                return False
            self._visit(node)
            if not self.open:
                self.after = number
        return not self.open

    def _sessions(self) -> bool:
        draft = self.draft
        for number in list(islice(draft.members(Index.PENDING, 0, self.after), self.budget + 1)):
            if not self._spend():
                return False
            session = draft.find(rows.Session, number)
            if session and _is_clean(draft, session):
                draft.emit(events.SessionCleared(number, self.healing.id))
                self.did["sessions"].append(number)
            self.after = number
        return True

    def _spend(self, cost: int = 1) -> bool:
        self.budget = max(self.budget - cost, -1)
        return self.budget >= 0

    def _visit(self, node: Node) -> None:
        level, causes = self.healing.clear, _causes(self.draft, self.healing, node)
        if not causes:
            return
        if level is None:
            self._lift(node, causes, Grounds.UNDONE)
            return
        named = {cause for cause in causes if self.returns.names(cause, node)}
        sources = map(self.draft.node, (*node.parents, *node.exposures))
        reaching = causes & set().union(*(source.causes for source in sources))
        if free := causes - reaching - named:
            node = self._lift(node, free, Grounds.INPUTS_CLEARED)
        committed = node.held or node.order
        if reaching and not named and (committed or node.kind is Kind.OBSERVATION):
            self._judge(node, reaching, level)

    def _judge(self, node: Node, causes: set[int], level: Clear) -> None:
        draft, answers = self.draft, self.answers
        if level is Clear.EXACT and rederive.comes_out_the_same(draft, node):
            self._lift(node, causes, Grounds.EXACT)
            return
        hold = Hold.DERIVED if any(draft.node(n).tainted for n in node.parents) else Hold.UNPROVEN
        if hold is Hold.UNPROVEN and level is not Clear.EXACT:
            self._spend(_CHECK_COST)
            # An observation is its own source, so no other input has to say it.
            asked = level if node.kind in MEMORIES else Clear.UNRELATED
            finding = check(node, self._inputs_of(node), asked, judged=self.healing.judged)
            found, grounds = finding.hold, Grounds(asked.value)
            if self.healing.judged and finding.is_open:
                if node.id in answers.verdicts:
                    grounds = Grounds.JUDGED if found else grounds
                    found = None if answers.verdicts[node.id] else found or Hold.JUDGED
                elif answers.gone:
                    found = found or Hold.UNJUDGED
                elif self._ask(
                    "to_judge", node, rows.Case(node.id, found, finding.clean, finding.tainted)
                ):
                    return
            if found is None:
                self._lift(node, causes, grounds, next(iter(finding.clean), 0))
                return
            hold = found
        asks = self.healing.rebuilds and not (answers.gone or node.id in answers.tried)
        if asks and rederive.is_rebuildable(draft, node) and self._ask("to_rebuild", node, node.id):
            return
        if node.state is State.QUARANTINED:
            self.did["held"].append(rows.Held(node.id, hold))

    def _ask(self, heading: str, node: Node, case: object) -> bool:
        """List a case for a model. True if the step has to wait for the answer."""
        self.did[heading].append(case)
        if not self.answers.assumed:
            self.open.add(node.id)
        return not self.answers.assumed

    def _lift(self, node: Node, causes: set[int], grounds: Grounds, support: int = 0) -> Node:
        node = self.returns.lift(node, causes, grounds, support)
        if not (node.tainted or node.is_recap):
            self.did["cleared"].append(node.id)
        elif node.state is State.QUARANTINED and node.kind not in TRANSCRIBED:
            self.did["held"].append(rows.Held(node.id, Hold.OTHER_REPAIR))
        return node

    def _inputs_of(self, node: Node) -> Inputs:
        """Between two rebuilds, each memory of a session has the inputs of the one before."""
        draft = self.draft
        if not node.session or node.transaction:
            return Inputs.of(draft, node)
        rebuilds = draft.members(Index.REBUILDS, node.session, reverse=True)
        key = node.session, next((number for number in rebuilds if number < node.id), 0)
        if key not in self.inputs:
            self.inputs[key] = Inputs(draft)
        base = self.inputs[key].take(map(draft.node, node.exposures))
        return Inputs(draft, base).take(map(draft.node, node.parents))

    def _erase_the_rest(self) -> int:
        draft = self.draft
        first = draft.need(rows.Cascade, self.healing.causes[0])
        since = (row for row in draft.scan(first.id) if isinstance(row, Node)) if first.also else ()
        late = [node.id for node in since if node.session in first.also]
        return draft.begin_cascade(
            Cause.ERASED,
            (*first.roots, *late),
            restore=False,
            keep=first.keep,
            also=first.also,
            aged=first.aged,
            blameless=first.blameless,
            spares=first.id,
        )
