"""The guarantees, put as questions to the real reads and the real gate in one state."""

from functools import cache, lru_cache

from rescind_schema.api import commands, queries
from rescind_schema.errors import Error
from rescind_schema.stored.vocabulary import LIVE, MEMORIES, STAGED, State
from rescind_streams.dispatch.decide import decide
from rescind_streams.rules.actor import identify
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.reads.visibility import View
from rescind_streams.state.tables import Tables
from tests.verification.bounded import moves
from tests.verification.bounded.ghost import bits
from tests.verification.bounded.moves import ELSEWHERE, HERE, SESSION
from tests.verification.bounded.snapshot import TIME

_CONTEXTS = {"here": HERE, "elsewhere": ELSEWHERE}
#: For each bond, an agent, a context and an owner that it shuts out.
_SHUT_OUT = {
    "readers": ("outsider", "here", "x"),
    "scope": ("writer", "elsewhere", "x"),
    "x": ("writer", "here", "y"),
    "y": ("writer", "here", "x"),
}
_RAW, _MATURE, _REVOKED = State.RAW, State.ACTION_SAFE, State.REVOKED
_TWINS_KEPT = 100_000


class Broken(AssertionError):
    """A guarantee does not hold."""


class Oracle:
    def __init__(self, memo, *, strict):
        self._memo, self._ask, self._strict = memo, memo.ask, strict
        self._play = lru_cache(_TWINS_KEPT)(self._play)

    def cascade(self, ghost, before, snapshot, cells):
        """G3, G6 and G8: what stays out is never served or committed, and the rest stands."""
        for record, cell in enumerate(cells):
            node, dead, to_erase = cell.value, ghost.dead >> record & 1, ghost.doomed >> record & 1
            if not (dead or to_erase):
                out = node.tainted or node.erased or node.state is _REVOKED
                touched, refused = ghost.touched >> record & 1, ghost.refused >> record & 1
                if out and not touched:
                    raise Broken(f"G3: unrelated record {record} was taken back")
                # The twin tells whether one that has a slot should hold it.
                misplaced = out or (not node.slot and node.live == bool(refused))
                if touched and misplaced and not snapshot.busy:
                    raise Broken(f"G8: record {record} is not as it was before the repair")
            elif snapshot.busy:
                if dead and self._ask(snapshot, _serves, node.id, "writer", "here", "x"):
                    raise Broken(f"G3: record {record} is served during the repair")
                earlier = before.cells.get(node.id)
                if dead and node.live and (earlier is None or earlier.value.state in STAGED):
                    raise Broken(f"G3: record {record} was committed during the repair")
            elif not node.tainted or node.state in LIVE or node.state is _RAW:
                raise Broken(f"G3: record {record} outlived the repair")
            elif not bool(to_erase) == node.erased == (cell.body is None):
                raise Broken(f"G6: record {record} is {'not ' * to_erase}erased")

    def widening(self, ghost, snapshot, cells):
        """G4: whoever is shut out of a record is shut out of all that came from it."""
        for record, cell in enumerate(cells):
            node = cell.value
            if node.authority > ghost.ceilings[record]:
                raise Broken(f"G4: record {record} has more authority than what it came from")
            if node.state is _MATURE and not (node.confirmed or node.authority >= 0.9):
                raise Broken(f"G4: record {record} is mature without authority or confirmation")
            for bond in ghost.bonds[record]:
                if self._ask(snapshot, _serves, node.id, *_SHUT_OUT[bond]):
                    raise Broken(f"G4: record {record} is served beyond its bond '{bond}'")

    def gate(self, ghost, snapshot, cells):
        """G2, with each record in turn as the basis. Returns how many the gate accepts."""
        ask, standing, accepted = self._ask, _standing(cells, snapshot), 0
        unsettled = ghost.still_open or snapshot.busy
        returning = enumerate(cells) if snapshot.healing else ()
        waiting = sum(cell.value.tainted << record for record, cell in returning)
        must, may, above = ghost.lineages(waiting, strict=self._strict)
        staged = sum((cell.value.state in STAGED) << record for record, cell in enumerate(cells))
        for record, cell in enumerate(cells):
            node = cell.value
            # What is not yet committed may still be taken back, so it counts through any link.
            lineage = must[record] | above[record] & staged
            suspect = (lineage | may[record]) & (ghost.dead | standing[0] | standing[1])
            contested = may[record] & standing[2]
            if ask(snapshot, _accepts, node.id, "here", "granted"):
                accepted += 1
                if suspect and (fault := _fault(ghost, record, lineage, may[record], standing)):
                    raise Broken(f"G2: the gate accepts record {record}, though {fault}")
                if node.state is not _MATURE and ask(snapshot, _accepts, node.id, "here", "other"):
                    raise Broken(f"G2: the gate accepts immature record {record} with no grant")
                scoped = "scope" in ghost.bonds[record]
                if scoped and ask(snapshot, _accepts, node.id, "elsewhere", "granted"):
                    raise Broken(f"G2: the gate accepts record {record} out of its scope")
            elif not (suspect or unsettled or node.tainted or ghost.bonds[record] or contested):
                # Without this, a gate that refused everything would pass.
                raise Broken(f"G2: the gate refuses record {record}, which is sound")
        return accepted

    def grounds(self, ghost, snapshot, cells):
        """G2: a record grounds a number only if it has that from an action-safe origin."""
        for record, cell in enumerate(cells):
            node = cell.value
            for origin, first in enumerate(cells):
                accepted = self._ask(snapshot, _grounds, node.id, moves.number_of(origin))
                echoed = ghost.uses[record] >> origin & 1 and origin not in ghost.parents[record]
                founded = (origin == record or echoed) and first.value.authority >= 0.9
                if accepted and not founded:
                    raise Broken(f"G2: record {record} grounds the number of record {origin}")
                sound = origin == record and self._ask(snapshot, _accepts, node.id, "here", "other")
                if sound and not accepted:
                    raise Broken(f"G2: sound record {record} does not ground its own number")

    def session(self, ghost, snapshot, cells):
        """G2 for the basis that a session has by default."""
        given = [record for place, record in ghost.given if place == SESSION]
        if not (given and self._ask(snapshot, _accepts, None, None, "granted")):
            return
        unsound, lapsed, slotted = _standing(cells, snapshot)
        knows = [*given, *(record for record, at in enumerate(ghost.places) if at == SESSION)]
        for record in given:
            successors = _successors(ghost, record, slotted) & ~lapsed
            corrected = lapsed >> record & 1 and any(successors >> known & 1 for known in knows)
            if (ghost.dead | (0 if corrected else unsound | lapsed)) >> record & 1:
                raise Broken(f"G2: the gate accepts a session that was given record {record}")

    def twin(self, ghost, cells):
        """The slot is as if what was taken back had never been written. False if it has no twin.

        It has none once the operator has confirmed a record that the twin lacks.
        """
        if any(cells[record].value.confirmed for record in bits(ghost.refused & ~ghost.dead)):
            return False
        if any(origin is not None for origin in ghost.origins):
            return False
        history, kept = ghost.twin_history()
        twin, records, _ = self._play(history)
        for record, number in zip(kept, records, strict=True):
            mine, theirs = _place_in_slot(cells[record]), _place_in_slot(twin.cells[number])
            if mine != theirs:
                raise Broken(f"twin: record {record} is {mine}, and in the twin {theirs}")
        return True

    def _play(self, history):
        if not history:
            return moves.beginning()[0], (), ()
        snapshot, records, transactions = self._play(history[:-1])
        move = history[-1]
        made = moves.make(self._memo, move, snapshot, records, transactions)
        written = made.answer.ids if move.shape else ()
        return snapshot.after(made.patch), records + written, transactions + made.begun


@cache
def _place_in_slot(cell):
    node = cell.value
    if node.live:
        return f"{node.state}{', disputed' * node.disputed}"
    return "challenging" if node.challenging else "staged" if node.state in STAGED else "out"


@cache
def _traits(cell, now):
    node = cell.value
    lapsed = (not node.live and node.kind in MEMORIES) or (node.valid_until or now + 1) <= now
    challenges = node.cause if node.challenging else 0
    return node.state in STAGED or node.challenging, lapsed, bool(node.slot), challenges


def _standing(cells, snapshot):
    """The records that are unsound whatever else holds, that have lapsed, and that have a slot."""
    unsound = lapsed = slotted = 0
    now = snapshot.cells[TIME].value
    for record, cell in enumerate(cells):
        traits = _traits(cell, now)
        unsound |= traits[0] << record
        lapsed |= traits[1] << record
        slotted |= traits[2] << record
        if traits[3]:
            holders = (c.value.id == traits[3] and c.value.live for c in cells)
            unsound |= sum(held << place for place, held in enumerate(holders))
    return unsound, lapsed, slotted


def _successors(ghost, old, slotted):
    """The slot's value also makes up for a record that fell with the slot's earlier value."""
    copies = sum(1 << record for record, origin in enumerate(ghost.origins) if origin == old)
    declared = [old]
    for record in declared:
        declared += ghost.parents[record]
    return copies | (slotted if any(slotted >> record & 1 for record in declared) else 0)


def _fault(ghost, basis, lineage, known, standing):
    unsound, lapsed, slotted = standing
    if ghost.dead >> basis & 1:
        return "it comes from what was taken back"
    if lineage & unsound:
        return "it or an ancestor is disputed or tentative"
    for old in bits(lineage & lapsed):
        # Whoever corrects a value has usually just read it.
        present = known & _successors(ghost, old, slotted) & ~lapsed
        declared = [basis]
        for record in declared:
            declared += () if present >> record & 1 else ghost.parents[record]
        if not present or old in declared:
            return f"record {old} has lapsed"
    return None


def _accepts(store, number, context, tool):
    asked = {"agent": "writer", "tool": tool, "attempt": "0" * 16}
    if number is None:
        act = commands.Act(session=f"v-{moves.beginning()[1]}", **asked)
    else:
        act = commands.Act(basis=(f"v-{number}",), context=_CONTEXTS[context], **asked)
    return _passes(store, act)


def _grounds(store, basis, value):
    asked = {"agent": "writer", "tool": "grounded", "attempt": "0" * 16, "context": HERE}
    return _passes(store, commands.Act(basis=(f"v-{basis}",), arguments={"number": value}, **asked))


def _passes(store, act):
    try:
        return not decide(Draft(store, 0), act).answer.refusal
    except Error:
        return False


def _serves(store, number, agent, context, owner):
    tables = Tables(store)
    query = queries.Get(id=f"v-{number}", agent=agent, context=_CONTEXTS[context], owner=owner)
    return View(tables, identify(tables, query), query).serves(tables.node(number))
