"""A repair that spares gives a verdict on each child of what it holds, and on nothing else.

So no descendant is served unless the log says why it is clean, or why all its inputs are (G3), and
the walk goes no further than use does (G8).
"""

from rescind_schema.stored import events, rows
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Cause, Grounds
from rescind_streams.audit.facts import Fact
from rescind_streams.audit.past import Past
from rescind_streams.audit.sparing import Sparing
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch


class Verdicts(Watch):
    """Also keeps `Past.undecided`, and `Fact.causes` for these cascades."""

    invariant = Invariant.DELETION

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        self._sparing = Sparing(past)
        #: By open cascade: the records that were born below its undecided part.
        self._born_below: dict[int, list[int]] = {}

    def see(self, event: Event) -> None:
        past = self.past
        match event:
            case events.CascadeBegan(cascade) if cascade.clear:
                past.undecided[cascade.id], self._born_below[cascade.id] = set(), []
                for root in map(past.fact, sorted(cascade.roots, reverse=True)):
                    self._hold(root, cascade)
            case events.Reached(number, cause, _, True) if cause in past.undecided:
                if not self._sparing.is_named(fact := past.fact(number), cause):
                    self._reached(fact, past.cascades[cause])
            case events.Spared(number, cause, grounds):
                self._spared(past.fact(number), cause, grounds)
            case events.Recorded(node):
                self._recorded(node)
            case events.Cleared(number, cause) if cause in past.undecided:
                fact = past.fact(number)
                free = not (self._reaching(fact, cause) or self._sparing.is_named(fact, cause))
                self.expect(free, "{} was cleared, and one of its inputs is tainted", number)
                fact.causes -= {cause}
            case events.CascadeAdvanced(progress) if progress.done:
                self._ended(progress.cascade)

    def _hold(self, fact: Fact, cascade: rows.Cascade) -> None:
        fact.causes |= {cascade.id}
        copies = fact.copies if cascade.cause is Cause.ERASED else ()
        below = map(self.past.fact, (*fact.children, *copies))
        self.past.undecided[cascade.id].update(f.id for f in below if cascade.id not in f.causes)

    def _reaching(self, fact: Fact, cause: int) -> list[Fact]:
        copied = [fact.born.origin] if fact.born.origin and self.past.erases(cause) else []
        return [f for f in map(self.past.fact, (*copied, *fact.sources)) if cause in f.causes]

    def _reached(self, fact: Fact, cascade: rows.Cascade) -> None:
        node, reaching = fact.born, self._reaching(fact, cascade.id)
        self.past.undecided[cascade.id].discard(fact.id)
        if not self.expect(
            bool(reaching), "{} was taken back, though its inputs are clean", fact.id
        ):
            return
        self._hold(fact, cascade)
        used = {source.id for source in reaching if source.used_by([cascade.id])}
        unchecked = node.is_transcribed or node.answers or node.origin
        if cascade.id in fact.doubts:
            proven = bool(used) if unchecked else not used.isdisjoint(node.parents)
            self.expect(not proven, "{} comes from what was used, and is only in doubt", fact.id)
        else:
            self.expect(bool(used), "{} counts as used, and saw only what is in doubt", fact.id)

    def _spared(self, fact: Fact, cause: int, grounds: Grounds) -> None:
        undecided = self.past.undecided.get(cause, set())
        if not self.expect(fact.id in undecided, "{} was spared out of turn", fact.id):
            return
        undecided.remove(fact.id)
        level = self.past.cascades[cause].clear
        assert level is not None
        flaw = self._sparing.flaw(fact, grounds, [cause], level, judged=False)
        self.expect(not flaw, f"{{}} was spared as '{grounds}', but {flaw}", fact.id)

    def _recorded(self, node: Node) -> None:
        if self.past.awaits_a_verdict((*node.parents, *node.exposures)):
            self.expect(node.tainted, "{} comes from what a repair had yet to decide", node.id)
        for cause in self._born_below.keys() & set(node.taints):
            self._born_below[cause].append(node.id)

    def _ended(self, cause: int) -> None:
        for number in self.past.undecided.pop(cause, ()):
            self.expect(False, "{} comes from what was taken back, and got no verdict", number)
        for fact in map(self.past.fact, self._born_below.pop(cause, ())):
            needless = cause in fact.causes and not (fact.erased or self._reaching(fact, cause))
            message = "{} has no tainted input, and was not cleared"
            self.tally.expect(Invariant.HEALING, not needless, message, fact.id)
