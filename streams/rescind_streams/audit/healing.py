"""Nothing comes back without grounds that hold (G3), and nothing stays away needlessly (G8)."""

from rescind_schema.stored import events, rows
from rescind_schema.stored.events import Event
from rescind_schema.stored.vocabulary import LIVE, TAINTING, Cause, Grounds, State
from rescind_streams.audit.facts import Fact
from rescind_streams.audit.past import Past
from rescind_streams.audit.sparing import Sparing
from rescind_streams.audit.spill import Table
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch


class Healing(Watch):
    """Also takes causes off `Fact.causes`."""

    invariant = Invariant.HEALING

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        self._healings: dict[int, rows.Healing] = {}
        self._open: set[int] = set()
        self._ended: list[rows.Healing] = []
        self._sparing = Sparing(past)
        #: The state of each tainted record before a repair came to it.
        self._stood: Table[int, State] = past.spill.table()
        self._returned: dict[int, State] = {}
        #: What the open healings have taken a cause off.
        self._lifted: set[int] = set()

    def see(self, event: Event) -> None:
        past = self.past
        match event:
            case events.HealingChanged(healing):
                self._healings.setdefault(healing.id, healing)
                self._open.add(healing.id)
                if healing.done:
                    self._open.remove(healing.id)
                    self._ended.append(self._healings[healing.id])
            case events.Reached(number, _, _, True) if not past.fact(number).marked:
                fact = past.fact(number)
                stood = self._returned.pop(number, fact.state)
                if past.format > 1:
                    self._stood[number] = stood
            case events.Cleared(_, by) if by not in past.undecided:
                self._cleared(event, past.fact(event.id))
            case events.Versioned(version):
                for number in filter(self._stood.__contains__, version.retired):
                    self._stood[number] = State.SUPERSEDED
            case events.SessionCleared(number):
                self.expect(self._is_clean(number), "session {} was cleared too soon", number)

    def entry_ended(self, *, repairing: bool) -> None:
        if repairing or self._open or not self._ended:
            return
        for healing in self._ended:
            self._nothing_is_left(healing)
        for number, stood in self._returned.items():
            self._as_it_was(self.past.fact(number), stood)
        facts = [self.past.fact(number) for number in self._lifted]
        sessions = {fact.born.session for fact in facts if fact.born.voice}
        sessions.update(*(self.past.given_to.get(fact.id) or () for fact in facts))
        for number in (n for n in sessions if n and self.past.listener(n).marked):
            message = "session {} has seen nothing that is still tainted, and was not cleared"
            self.expect(not self._is_clean(number), message, number)
        self._ended, self._returned, self._lifted = [], {}, set()

    def _cleared(self, event: events.Cleared, fact: Fact) -> None:
        healing = self._healings.get(event.healing)
        lifted = fact.causes.difference(event.taints)
        if 0 in event.taints:
            # That is the ledger's name for every cause that is no cascade.
            lifted = lifted.intersection(self.past.cascades)
        asked = healing and all(self._answers(healing, cause) for cause in lifted)
        self.expect(bool(asked), "{} was freed of a repair that nobody asked to lift", fact.id)
        if healing and asked:
            flaw = self._flaw(event.grounds, fact, lifted, healing)
            self.expect(not flaw, f"{{}} came back as '{event.grounds}', but {flaw}", fact.id)
        fact.causes -= lifted
        self._lifted.add(fact.id)
        if not fact.dead and (stood := self._stood.pop(fact.id)):
            self._returned[fact.id] = stood

    def _answers(self, healing: rows.Healing, cause: int) -> bool:
        cascade = self.past.cascades.get(cause)
        if cascade is None or cascade.cause not in TAINTING:
            return False
        undoes = healing.clear is None and not healing.releases
        erasure = cascade.erasing or cascade.cause is Cause.ERASED
        if undoes and (erasure or cascade.cause is Cause.ABORTED):
            return False
        return cause in healing.causes if healing.causes else cause < healing.id and not erasure

    def _flaw(
        self, grounds: Grounds, fact: Fact, lifted: frozenset[int], healing: rows.Healing
    ) -> str:
        """What is wrong with the recorded grounds, if anything."""
        if fact.id in self.past.doomed:
            return "an erasure had reached it"
        if (grounds is Grounds.UNDONE) != (healing.clear is None and not healing.releases):
            return "that is not what was asked for"
        if grounds is Grounds.UNDONE:
            return ""
        if any(self._sparing.is_named(fact, cause) for cause in lifted):
            return "it was itself taken back"
        if grounds is Grounds.INPUTS_CLEARED:
            reached = any(self.past.fact(source).causes & lifted for source in fact.sources)
            return "one of its inputs is still tainted" if reached else ""
        if healing.clear is None:
            released = grounds is Grounds.RELEASED and not fact.used_by(lifted)
            return "" if released else "it was not in doubt"
        return self._sparing.flaw(fact, grounds, lifted, healing.clear, judged=healing.judged)

    def _nothing_is_left(self, healing: rows.Healing) -> None:
        past = self.past
        causes = {n for n in healing.causes or past.cascades if self._answers(healing, n)}
        roots = [root for cause in causes for root in past.cascades[cause].roots]

        def below(fact: Fact) -> list[int]:
            return fact.children if fact.causes & causes or fact.id in self._lifted else []

        for fact in past.closure(roots, below):
            left = set() if fact.id in past.doomed else fact.causes & causes
            if healing.clear or healing.releases:
                reaching = frozenset().union(*(past.facts[n].causes for n in fact.sources))
                left = {n for n in left - reaching if not self._sparing.is_named(fact, n)}
            self.expect(not left, "{} has no tainted input left, and was not cleared", fact.id)

    def _as_it_was(self, fact: Fact, stood: State) -> None:
        if fact.dead or fact.erased:
            return
        if stood in LIVE and self._has_moved_on(fact):
            back = fact.state is not State.REVOKED
        elif stood in LIVE:
            back = fact.state in (stood, State.ACTION_SAFE)
        else:
            back = (fact.state is State.RAW) == (stood is State.RAW)
        self.expect(back, "{} was cleared, and is not as it was before", fact.id)

    def _has_moved_on(self, fact: Fact) -> bool:
        """Whether its slot, or that of a memory which it derives from, may have another holder."""
        past = self.past
        if past.slots[fact.born.line].size > bool(fact.born.slot):
            return True
        above = past.closure(fact.born.parents, lambda f: () if f.is_memory else f.born.parents)
        return any(parent.is_memory and not (parent.live or parent.dead) for parent in above)

    def _is_clean(self, number: int) -> bool:
        session = self.past.listener(number)
        tainted = any(self.past.fact(known).dead for known in session.knows)
        return session.whole and not (tainted or session.erased)
