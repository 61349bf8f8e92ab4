"""A depth-first search of every state that a world's moves can reach."""

from unittest import mock

from rescind_schema import limits
from tests.verification.bounded import moves
from tests.verification.bounded.ghost import Ghost
from tests.verification.bounded.memo import Memo
from tests.verification.bounded.oracle import Oracle

_REPORT_EVERY = 250_000


class Search:
    def __init__(self, report=lambda search: None, *, memoise=True):
        #: Of all worlds together, so that a state which two of them reach counts once.
        self.states = set()
        self.transitions = self.twins = self.bases = self.accepted = self.calls = 0
        self._report, self._memoise = report, memoise

    def explore(self, world):
        """Raises `Broken`, with the moves that lead there."""
        self._world, self._visited, self._memo = world, set(), Memo(enabled=self._memoise)
        self._oracle = Oracle(self._memo, strict=world.strict)
        with mock.patch.object(limits, "STEP_EDGES", world.step):
            self._from(moves.beginning(world.strict, world.heal)[0], Ghost(world.heal))
        self.calls += self._memo.calls
        return self

    def _from(self, snapshot, ghost):
        for move in moves.open_moves(
            self._world,
            len(ghost.records),
            len(ghost.transactions),
            ghost.still_open,
            ghost.slotted,
            len(ghost.given),
            ghost.operations,
            len(ghost.repairs),
            "healing" if snapshot.healing else snapshot.repairing and "repair",
        ):
            try:
                reached = self._step(move, snapshot, ghost)
            except Exception as error:
                error.add_note("\n".join(map(str, (*ghost.history, move))))
                raise
            if reached:
                self._from(*reached)

    def _step(self, move, before, ghost):
        numbers = ghost.records, ghost.transactions, ghost.repairs
        made = moves.make(self._memo, move, before, *numbers, worded=self._world.exposures)
        if made is None:
            return None
        self.transitions += 1
        oracle, snapshot = self._oracle, before.after(made.patch)
        ghost = ghost.after(move, made, snapshot)
        cells = [snapshot.cells[number] for number in ghost.records]
        # These two depend on the way that led here, so they are made on every arrival.
        oracle.cascade(ghost, before, snapshot, cells)
        if self._world.twin and ghost.touched and not snapshot.busy:
            self.twins += oracle.twin(ghost, cells)

        state = snapshot.fingerprint(cells)
        # The same tables may be reached with more of the operator's moves to spare.
        if (visit := state + ghost.operations) in self._visited:
            return None
        self._visited.add(visit)
        self.states.add(state)
        if not len(self._visited) % _REPORT_EVERY:
            self._report(self)

        oracle.widening(ghost, snapshot, cells)
        self.accepted += oracle.gate(ghost, snapshot, cells)
        self.bases += len(cells)
        if self._world.exposures and not ghost.touched:
            oracle.grounds(ghost, snapshot, cells)
        if self._world.session:
            oracle.session(ghost, snapshot, cells)
        return snapshot, ghost
