"""Deletion propagates, and no further than it should (G3, G6)."""

from collections import defaultdict

from rescind_schema import events, rows
from rescind_schema.events import Event
from rescind_schema.rows import Node
from rescind_schema.words import LIVE, STAGED, TAINTING, Cause, Reason, State, Voice
from rescind_streams.audit.facts import Fact
from rescind_streams.audit.past import Past
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch

#: Stands for a cause that is no cascade, and that nothing lifts.
_FOR_GOOD = 0


class Deletion(Watch):
    """Also keeps `Fact.causes`, on which the other checks rely."""

    invariant = Invariant.DELETION

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        #: Whatever an erasure has to reach, and the part of it that is still to be checked.
        self._doomed: set[int] = set()
        self._to_erase: set[int] = set()
        self._to_repair: set[int] = set()
        self._touched: list[int] = []
        self._given_to: defaultdict[int, list[int]] = defaultdict(list)

    def see(self, event: Event) -> None:
        past = self.past
        match event:
            case events.CascadeBegan(cascade) if cascade.cause in TAINTING:
                self._taken_back(cascade)
            case events.Recorded(node):
                self._recorded(node)
            case events.Moved(number, state, reason):
                self._moved(past.fact(number), state, reason)
            case events.Reached(number, cascade_id, _, tainted):
                # A copy has no edge, so it is taken back only when the erasure comes to it.
                if number in self._doomed and past.erases(cascade_id):
                    self._kill((number,), cascade_id)
                if tainted:
                    self._touched.append(past.fact(number).id)
                elif past.fact(number).dead:
                    self._to_repair.add(number)
            case events.Exposed(read):
                for fact in map(past.fact, read.records):
                    self._given_to[fact.id].append(read.session)
                    self.expect(not fact.dead, "{} was served after it was taken back", fact.id)
            case events.SessionRebuilt(rebuild):
                for item in map(past.item, rebuild.timeline):
                    kept = item.records if isinstance(item, rows.Given) else (item.id,)
                    clean = not any(past.fact(number).dead for number in kept)
                    self.expect(clean, "the rebuild of {} kept {}", rebuild.session, item.id)
            case events.Erased(erasure):
                for number in past.facts.keys() & erasure.ids:
                    asked = number in self._doomed
                    self.expect(asked, "{} was erased, though no erasure led to it", number)

    def entry_ended(self, *, repairing: bool) -> None:
        facts = self.past.facts
        for number in self._touched:
            self.expect(facts[number].dead, "{} was taken back without a cause", number)
        self._touched = []
        if repairing:
            return
        sessions: set[int] = set()
        for fact in map(facts.__getitem__, self._to_repair):
            gone = fact.marked and not fact.live and fact.state is not State.RAW
            self.expect(gone, "{} comes from what was taken back, and still stands", fact.id)
            sessions.update(self._given_to.get(fact.id, ()), [fact.born.session])
        for number in sessions & self.past.listeners.keys():
            session = self.past.listeners[number]
            if any(facts[known].dead for known in session.knows):
                self.expect(session.marked, "session {} should be tainted, and is not", number)
        for number in self._to_erase:
            self.expect(facts[number].erased, "{} should have been erased, and was not", number)
        self._to_repair, self._to_erase = set(), set()

    def _taken_back(self, cascade: rows.Cascade) -> None:
        self._kill(cascade.roots, cascade.id)
        if cascade.cause is Cause.ERASED:
            below = self.past.closure(cascade.roots, lambda fact: (*fact.children, *fact.copies))
            self._doomed.update(fact.id for fact in below)
            self._to_erase.update({fact.id for fact in below}.difference(cascade.keep))

    def _kill(self, roots: tuple[int, ...], cause: int) -> None:
        alone = frozenset({cause})
        for fact in self.past.closure(roots, lambda f: () if cause in f.causes else f.children):
            fact.causes = fact.causes | alone if fact.causes else alone
            self._to_repair.add(fact.id)

    def _recorded(self, node: Node) -> None:
        sources = [self.past.fact(number) for number in (*node.parents, *node.exposures)]
        dead = any(source.dead for source in sources)
        if node.voice is Voice.MODEL:
            self.expect(not dead, "the model's turn {} saw what was taken back", node.id)
        if dead:
            self._to_repair.add(node.id)
        elif node.tainted:
            self._touched.append(node.id)
        # While an erasure is under way, it also has to reach a copy that was issued meanwhile.
        if node.origin in self._to_erase or any(source.id in self._doomed for source in sources):
            self._doomed.add(node.id)
            if not node.origin and (node.doomed or any(s.id in self._to_erase for s in sources)):
                self._to_erase.add(node.id)

    def _moved(self, fact: Fact, state: State, reason: Reason | None) -> None:
        if fact.state is State.REVOKED:
            self.expect(state is State.REVOKED, "{} came back from revocation", fact.id)
        elif state is State.REVOKED and reason is Reason.ABORTED and fact.state in STAGED:
            self._kill((fact.id,), _FOR_GOOD)
        elif state is State.REVOKED:
            self._touched.append(fact.id)
        elif state in LIVE and fact.state in STAGED:
            self.expect(not fact.dead, "{} was committed from what was taken back", fact.id)
        elif fact.dead:
            self._to_repair.add(fact.id)
