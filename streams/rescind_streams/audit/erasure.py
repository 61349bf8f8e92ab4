"""An erasure destroys all that came from what it names, and nothing else (G6)."""

from rescind_schema.stored import events, rows
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Cause
from rescind_streams.audit.past import Past
from rescind_streams.audit.spill import Table
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch


class Erasure(Watch):
    invariant = Invariant.DELETION

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        #: Whatever an erasure has to reach, and the part of it that is still to be checked.
        self._doomed: Table[int, bool] = past.spill.table()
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
        below = past.closure(cascade.roots, lambda f: (*past.reached(f, cascade), *f.copies))
        for fact in below:
            self._doomed[fact.id] = True
        self._to_erase.update({fact.id for fact in below}.difference(cascade.keep))

    def _recorded(self, node: Node) -> None:
        sources = (*node.parents, *node.exposures)
        # While an erasure is under way, it also has to reach a copy that was issued meanwhile.
        if node.origin in self._to_erase or any(source in self._doomed for source in sources):
            self._doomed[node.id] = True
            if not node.origin and (node.doomed or not self._to_erase.isdisjoint(sources)):
                self._to_erase.add(node.id)

    def _erased(self, erasure: rows.Erasure) -> None:
        for number in erasure.ids:
            self._kept_notes.pop(number)
        for number in erasure.ids:
            if number in self.past.facts:
                asked = number in self._doomed
                self.expect(asked, "{} was erased, though no erasure led to it", number)
            for note in self._notes.pop(number) or ():
                self.expect(note not in self._kept_notes, "note {} outlived {}", note, number)
