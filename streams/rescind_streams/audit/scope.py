"""Readers, owner and scope never widen (G4), and no read goes beyond them."""

from rescind_schema.stored import events, rows
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Node, Readers
from rescind_schema.stored.vocabulary import LIVE, MEMORIES, State
from rescind_streams.audit import reach
from rescind_streams.audit.past import Past
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch


class Scopes(Watch):
    invariant = Invariant.SCOPE

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        #: These mix two owners. They are kept, as every refused record is, but may not be used.
        self._mixed: set[int] = set()
        self._newly_mixed: list[int] = []
        self._amended: list[int] = []

    def see(self, event: Event) -> None:
        match event:
            case events.Recorded(node):
                self._recorded(node)
            case events.Moved(number, state) if state in LIVE and number in self._mixed:
                self.expect(self.past.fact(number).confirmed, "{} changed owner", number)
            case events.Exposed(read) if not (read.action or self.past.in_rebuild(read.id)):
                self._served(read)
            case events.Narrowed(number, readers):
                narrower = reach.no_more_readers(readers, self.past.fact(number).readers)
                self.expect(narrower, "{} gained readers without a declassification", number)
                self._amended.append(number)
            case events.Declassified(number):
                self._amended.append(self.past.fact(number).id)

    def entry_ended(self, *, repairing: bool) -> None:
        facts = self.past.facts
        for number in self._newly_mixed:
            self.expect(facts[number].state is not State.RAW, "{} changed owner", number)
        for number in self._amended:
            for child in map(facts.__getitem__, facts[number].children):
                if not (child.declassified or child.erased):
                    self._within(child.id, child.readers, number)
        self._newly_mixed, self._amended = [], []

    def _recorded(self, node: Node) -> None:
        contents = self.past.contents
        sources = list(filter(None, (*node.parents, *node.exposures, node.origin, node.stands_for)))
        for source in sources:
            self._within(node.id, node.readers, source)
        if node.slot not in (0, node.id):
            self._blind(node)
        owners = {contents[row].owner for row in (*sources, node.session) if row in contents} - {
            None
        }
        if owners and node.id in contents:
            if owners == {contents[node.id].owner}:
                self.expect(True, "")
            else:
                self._mixed.add(node.id)
                self._newly_mixed.append(node.id)

    def _blind(self, node: Node) -> None:
        """A record whose fate turned on a value that its writer may not read would tell it."""
        past = self.past
        if past.format == 1 or node.origin or node.stands_for or past.rebuilt_from(node):
            return
        message = "{} was compared with {}, which its writer may not read"
        for readers, rivals in past.slots[node.slot].live.items():
            for rival in () if reach.may_read(past.agent(node.agent), readers) else rivals:
                self.expect(rival in node.unseen, message, node.id, rival)

    def _within(self, number: int, readers: Readers, source: int) -> None:
        if inherited := self.past.fact(source).readers:
            fewer = reach.no_more_readers(readers, inherited)
            self.expect(fewer, "{} has more readers than {}, which it came from", number, source)
        mine, theirs = self.past.contents.get(number), self.past.contents.get(source)
        if theirs is None or theirs.scope:
            narrower = reach.no_wider(mine.scope, theirs.scope) if mine and theirs else None
            self.expect(narrower, "{} applies more widely than {}", number, source)

    def _served(self, read: rows.Given) -> None:
        past, to = self.past, read.session or read.transaction
        listener, session = past.listener(to), past.contents.get(read.session)
        agents = [past.agent(name) for name in (listener.agent, *listener.guests)]
        for fact in map(past.fact, read.records):
            body = past.contents.get(fact.id)
            if read.session:
                mine = None
                if body and session:
                    mine = not session.owner or body.owner in (None, session.owner)
                self.expect(mine, "{} was given {}, which is another owner's", to, fact.id)
            # Writing an observation or settling an action counts as being given it.
            if fact.born.agent in (a.name for a in agents) and fact.born.kind not in MEMORIES:
                continue
            allowed = any(reach.may_read(agent, fact.readers) for agent in agents)
            self.expect(allowed, "{} was given {}, which its agent may not read", to, fact.id)
            if fact.id in self._mixed:
                self.expect(fact.confirmed, "{} was given {}, which mixes owners", to, fact.id)
            if session and body and body.scope:
                here = any(reach.applies(body.scope, session.context, a.risk) for a in agents)
                self.expect(here, "{} was given {}, which does not apply there", to, fact.id)
