"""Provenance is kept: a record says who wrote it, and links to all that its writer had seen."""

from rescind_schema.stored import events, rows
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.audit.facts import Fact, Listener
from rescind_streams.audit.past import Past
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch


class Provenance(Watch):
    invariant = Invariant.PROVENANCE

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        #: These have no edges, so the same entry has to revoke what they correct.
        self._corrections: set[int] = set()

    def see(self, event: Event) -> None:
        match event:
            case events.Recorded(node):
                self._recorded(node)
            case events.SessionRebuilt(rebuild):
                self._rebuilt(rebuild)
            case events.CascadeBegan(cascade) if cascade.correction:
                if self.past.fact(cascade.correction).born.stands_for in cascade.roots:
                    self._corrections.discard(cascade.correction)

    def entry_ended(self, *, repairing: bool) -> None:
        for number in self._corrections:
            self.expect(False, "{} took the place of a record that was not revoked", number)
        self._corrections.clear()

    def _recorded(self, node: Node) -> None:
        past = self.past
        self.expect(node.id not in past.facts, "{} was recorded a second time", node.id)
        self.expect(bool(node.agent and node.source), "{} names no writer or source", node.id)
        listeners = [past.listener(n) for n in (node.session, node.transaction) if n]
        # An imported group chat has the turns of several agents, and deeds that were not gated.
        imported = node.occurred is not None and (node.voice or (node.deed and not node.deed.gated))
        for listener in () if imported else listeners:
            member = node.agent in (listener.agent, *listener.guests)
            self.expect(member, "{} is in another agent's name", node.id)
        if past.corrected_by(node):
            self._corrections.add(node.id)
        if node.deed and node.deed.turn:
            asked = node.deed.turn in node.parents
            self.expect(asked, "{} has no edge to the turn that asked for it", node.id)
        elif node.noted:
            self._noted(node, past.listener(node.session))
        elif node.voice in (None, Voice.MODEL) and not (
            past.in_rebuild(node.id) or past.rebuilt_from(node) or node.answers
        ):
            for listener in listeners:
                self._linked(node, listener)

    def _rebuilt(self, rebuild: rows.Rebuild) -> None:
        session = Listener("")
        for item in map(self.past.item, rebuild.timeline[: rebuild.whole]):
            if (
                isinstance(item, Node)
                and item.voice is Voice.MODEL
                and item.id >= rebuild.made_from
            ):
                self._linked(item, session)
            session.hear(item)

    def _noted(self, note: Node, writer: Listener) -> None:
        """It descends from all that is clean, and by way of no other note, which may be spared."""
        past, oldest = self.past, min(writer.knows, default=0)

        def above(fact: Fact) -> tuple[int, ...]:
            if fact.born.noted:
                return tuple(filter(None, [fact.born.replays]))
            return () if fact.id < oldest else fact.sources

        behind = {fact.id for fact in past.closure((*note.parents, *note.exposures), above)}
        for fact in map(past.fact, writer.knows - behind):
            is_out = fact.dead or fact.born.is_recap or past.awaits_a_verdict([fact.id])
            self.expect(is_out, "{} has no edge to {}, which it had seen", note.id, fact.id)

    def _linked(self, node: Node, writer: Listener) -> None:
        edges = {*node.parents, *node.exposures}
        if not edges >= writer.knows:
            behind = self.past.closure(node.exposures, _recapped)
            edges.update(fact.id for fact in behind)
        for known in writer.knows:
            self.expect(known in edges, "{} has no edge to {}, which it had seen", node.id, known)


def _recapped(fact: Fact) -> tuple[int, ...]:
    return fact.sources if fact.born.is_recap else ()
