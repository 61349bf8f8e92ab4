"""Nothing comes back without grounds that hold (G3), and nothing stays away needlessly (G8)."""

from rescind_schema.stored import events, rows
from rescind_schema.stored.events import Event
from rescind_schema.stored.vocabulary import (
    LIVE,
    MEMORIES,
    TAINTING,
    Cause,
    Clear,
    Grounds,
    Kind,
    State,
)
from rescind_streams.audit.echoes import echoed, inputs_of
from rescind_streams.audit.facts import Fact
from rescind_streams.audit.past import Past
from rescind_streams.audit.spill import Table
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch

#: The grounds that a check of a record's words can give.
_CHECKED = (Grounds.SUPPORTED, Grounds.UNRELATED, Grounds.JUDGED)


class Healing(Watch):
    """Also takes causes off `Fact.causes`."""

    invariant = Invariant.HEALING

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        self._healings: dict[int, rows.Healing] = {}
        self._open: set[int] = set()
        self._ended: list[rows.Healing] = []
        #: By cascade, once a healing has asked: its roots, and the codes in them.
        self._roots: dict[int, tuple[frozenset[int], frozenset[str]]] = {}
        #: The state of each tainted record before a repair came to it.
        self._stood: Table[int, State] = past.spill.table()
        self._returned: dict[int, State] = {}
        self._tainted_sessions: set[int] = set()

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
            case events.Cleared():
                self._cleared(event, past.fact(event.id))
            case events.SessionTainted(number):
                self._tainted_sessions.add(number)
            case events.SessionRebuilt(rebuild):
                self._tainted_sessions.discard(rebuild.session)
            case events.SessionCleared(number):
                self._tainted_sessions.discard(number)
                self.expect(self._is_clean(number), "session {} was cleared too soon", number)

    def entry_ended(self, *, repairing: bool) -> None:
        if repairing or self._open or not self._ended:
            return
        for healing in self._ended:
            self._nothing_is_left(healing)
        for number, stood in self._returned.items():
            self._as_it_was(self.past.fact(number), stood)
        for number in self._tainted_sessions:
            message = "session {} has seen nothing that is still tainted, and was not cleared"
            self.expect(not self._is_clean(number), message, number)
        self._ended, self._returned = [], {}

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
        if not fact.dead and (stood := self._stood.pop(fact.id)):
            self._returned[fact.id] = stood

    def _answers(self, healing: rows.Healing, cause: int) -> bool:
        cascade = self.past.cascades.get(cause)
        if cascade is None or cascade.cause not in TAINTING or cascade.cause is Cause.ERASED:
            return False
        if healing.clear is None and (cascade.erasing or cascade.cause is Cause.ABORTED):
            return False
        if healing.causes:
            return cause in healing.causes
        return cause < healing.id and not cascade.erasing

    def _flaw(
        self, grounds: Grounds, fact: Fact, lifted: frozenset[int], healing: rows.Healing
    ) -> str:
        """What is wrong with the recorded grounds, if anything."""
        past = self.past
        if self._doomed(fact):
            return "an erasure had reached it"
        if (grounds is Grounds.UNDONE) != (healing.clear is None):
            return "that is not what was asked for"
        if grounds is Grounds.UNDONE:
            return ""
        if any(fact.id in self._named(cause)[0] for cause in lifted):
            return "it was itself taken back"
        if grounds is Grounds.INPUTS_CLEARED:
            reached = any(past.fact(source).causes & lifted for source in fact.sources)
            return "one of its inputs is still tainted" if reached else ""
        if fact.born.kind in (Kind.TURN, Kind.ACTION):
            return "no check can clear a turn or an action"
        return self._flaw_in_check(grounds, fact, lifted, healing) if grounds in _CHECKED else ""

    def _flaw_in_check(
        self, grounds: Grounds, fact: Fact, lifted: frozenset[int], healing: rows.Healing
    ) -> str:
        # An observation is its own source, so no level asks that other inputs say it.
        wanted = healing.clear if fact.born.kind in MEMORIES else Clear.UNRELATED
        met = healing.judged if grounds is Grounds.JUDGED else grounds.value == wanted
        if healing.clear is Clear.EXACT or not met:
            return "that is not what was asked for"
        if any(self.past.fact(parent).dead for parent in fact.born.parents):
            return "it was declared to derive from what is still tainted"
        content = self.past.contents.get(fact.id)
        own = content.codes if content else ()
        codes = {code for cause in lifted for code in self._named(cause)[1].intersection(own)}
        if codes and echoed(self.past, codes, inputs_of(self.past, fact.sources), self._carries):
            return "it repeats what was taken back"
        return ""

    def _carries(self, fact: Fact) -> bool:
        """A tool's answer comes from outside, even if a tainted turn asked for it."""
        if fact.born.deed or self.past.answered(fact.born):
            return not fact.born.deed and fact.named
        return fact.dead

    def _named(self, cause: int) -> tuple[frozenset[int], frozenset[str]]:
        if cause not in self._roots:
            roots, contents = self.past.cascades[cause].roots, self.past.contents
            codes = (code for root in roots if root in contents for code in contents[root].codes)
            self._roots[cause] = frozenset(roots), frozenset(codes)
        return self._roots[cause]

    def _nothing_is_left(self, healing: rows.Healing) -> None:
        past = self.past
        causes = {n for n in healing.causes or past.cascades if self._answers(healing, n)}
        roots = [root for cause in causes for root in past.cascades[cause].roots]
        for fact in past.closure(roots, lambda fact: fact.children):
            left = set() if self._doomed(fact) else fact.causes & causes
            if healing.clear is not None:
                reaching = frozenset().union(*(past.facts[n].causes for n in fact.sources))
                left = {n for n in left - reaching if fact.id not in self._named(n)[0]}
            self.expect(not left, "{} has no tainted input left, and was not cleared", fact.id)

    def _as_it_was(self, fact: Fact, stood: State) -> None:
        if fact.dead:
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
        return session.whole and not any(self.past.fact(known).dead for known in session.knows)

    def _doomed(self, fact: Fact) -> bool:
        return fact.erased or any(map(self.past.erases, fact.causes))
