"""An erasure destroys what it names and what used that, and nothing else (G6)."""

from collections.abc import Iterable

from rescind_schema.stored import events, rows
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Cause, Kind
from rescind_streams.audit.facts import Fact
from rescind_streams.audit.past import Past
from rescind_streams.audit.spill import Table
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch


class Erasure(Watch):
    invariant = Invariant.DELETION

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        self._doomed = past.doomed
        #: What retention has taken.
        self._aged: Table[int, bool] = past.spill.table()
        #: The part of both that is still to be checked.
        self._to_erase: set[int] = set()
        #: The revocations that are to be healed and then erased.
        self._to_follow: set[int] = set()
        self._notes: Table[int, list[int]] = past.spill.table(list)
        self._kept_notes: Table[int, bool] = past.spill.table()

    def see(self, event: Event) -> None:
        match event:
            case events.CascadeBegan(cascade) if cascade.erasing:
                self._to_follow.add(cascade.id)
            case events.CascadeBegan(cascade) if cascade.cause is Cause.ERASED:
                self._began(cascade)
            case events.CascadeBegan(cascade) if cascade.cause is Cause.AGED:
                self._ages(cascade)
            case events.Reached(number, cause) if cause in self.past.undecided:
                if self.past.erases(cause) and self.past.fact(number).used_by([cause]):
                    self._doom([number], self.past.cascades[cause])
            case events.HealingChanged(healing) if healing.done:
                for cause in self._to_follow.intersection(healing.causes):
                    self.expect(False, "repair {} was healed, and no erasure followed", cause)
            case events.Recorded(node):
                self._recorded(node)
            case events.Noted(note):
                self._kept_notes[note.id] = True
                for number in note.about:
                    self._notes[number].append(note.id)
            case events.Erased(erasure):
                self._erased(erasure)

    def entry_ended(self, *, repairing: bool) -> None:
        if not repairing:
            for fact in map(self.past.fact, self._to_erase):
                self.expect(fact.erased, "{} should have been erased, and was not", fact.id)
            self._to_erase.clear()

    def _began(self, cascade: rows.Cascade) -> None:
        past = self.past
        self._to_follow.discard(cascade.spares)
        # A copy that was confirmed while an erasure held its original in doubt stays.
        last = cascade.spares if past.erases(cascade.spares) else cascade.id

        def below(fact: Fact) -> Iterable[int]:
            copies = (copy for copy in fact.copies if copy < last)
            return () if cascade.clear else (*past.reached(fact, cascade), *copies)

        self._doom([fact.id for fact in past.closure(cascade.roots, below)], cascade)

    def _doom(self, numbers: list[int], cascade: rows.Cascade) -> None:
        for number in numbers:
            self._doomed[number] = True
        self._to_erase.update(set(numbers).difference(cascade.keep))

    def _ages(self, cascade: rows.Cascade) -> None:
        policy = self.past.policy
        for node in (self.past.fact(root).born for root in cascade.roots):
            self._aged[node.id] = True
            self._to_erase.add(node.id)
            # The keys of sealed checkpoints are actions that go with the turns.
            kinds = (node.kind, Kind.TURN) if node.deed else (node.kind,)
            ages = filter(None, (policy.age_of(kind, node.source) for kind in kinds))
            due = any(node.created <= cascade.time - age * 1e6 for age in ages)
            repeated = cascade.destroys is not None
            self.expect(due or repeated, "{} was erased before its age", node.id)

    def _recorded(self, node: Node) -> None:
        sources = (*node.parents, *node.exposures)
        # While an erasure is under way, it also has to reach a copy that was issued meanwhile.
        copied = node.origin in self._to_erase and node.origin in self._doomed
        awaits = not (node.doomed or self.past.undecided.keys().isdisjoint(node.taints))
        if (copied or any(source in self._doomed for source in sources)) and not awaits:
            self._doomed[node.id] = True
            if not node.origin and (node.doomed or not self._to_erase.isdisjoint(sources)):
                self._to_erase.add(node.id)

    def _erased(self, erasure: rows.Erasure) -> None:
        for number in erasure.ids:
            self._kept_notes.pop(number)
        for number in erasure.ids:
            if number in self.past.facts:
                asked = number in self._doomed or number in self._aged
                self.expect(asked, "{} was erased, though no erasure led to it", number)
            for note in self._notes.pop(number) or ():
                self.expect(note not in self._kept_notes, "note {} outlived {}", note, number)
