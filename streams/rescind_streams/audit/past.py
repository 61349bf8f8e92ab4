"""What the log has said so far, kept in the auditor's own way."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from rescind_schema.stored import events, rows
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Cause, Voice
from rescind_streams.audit.facts import Content, Fact, Listener, Slot
from rescind_streams.audit.spill import Spill, Table


class Dangling(Exception):
    """An event names a row that the log has not recorded."""

    def __init__(self, row: int) -> None:
        self.row = row


class Past:
    def __init__(self) -> None:
        #: The time and the format of the entry that is being read, and the rows that it gives a
        #: result to.
        self.now = self.format = 0
        self.results: set[int] = set()
        #: The highest id that was given out in format 1.
        self.last_of_format_1 = 0
        #: The key of the space's hashes of names.
        self.secret = b""
        #: For whatever grows with the records.
        self.spill = spill = Spill()
        self.facts: Table[int, Fact] = spill.table()
        self.reads: Table[int, rows.Given] = spill.table()
        self.listeners: Table[int, Listener] = spill.table()
        self.cascades: dict[int, rows.Cascade] = {}
        #: By open cascade that spares: the children of what it holds that have no verdict yet.
        self.undecided: dict[int, set[int]] = {}
        #: Whatever an erasure has to reach.
        self.doomed: Table[int, bool] = spill.table()
        #: By record, the sessions that have read it.
        self.given_to: Table[int, set[int]] = spill.table(set)
        self.grants: dict[int, rows.Grant] = {}
        #: What can still be read of each row's content.
        self.contents: Table[int, Content] = spill.table()
        self.policy = rows.Policy()
        self.trusts: dict[str, float] = {}
        self.tools: dict[str, rows.Tool] = {}
        self.agents: dict[str, rows.Agent] = {}
        self.slots: Table[int, Slot] = spill.table(Slot)
        #: The ids that the rebuilds of this entry gave out. They belong to a timeline yet to come.
        self.rebuilding: list[range] = []

    def fact(self, number: int) -> Fact:
        if (fact := self.facts.get(number)) is None:
            raise Dangling(number)
        return fact

    def holders(self, line: int) -> list[Fact]:
        return [self.facts[n] for numbers in self.slots[line].live.values() for n in numbers]

    def listener(self, number: int) -> Listener:
        if number not in self.listeners:
            raise Dangling(number)
        return self.listeners[number]

    def agent(self, name: str) -> rows.Agent:
        return self.agents.get(name) or rows.Agent(name)

    def tool(self, name: str) -> rows.Tool:
        return self.tools.get(name) or rows.Tool(name)

    def trust(self, source: str) -> float:
        return self.trusts.get(source, self.policy.default_trust)

    def erases(self, cascade: int) -> bool:
        return cascade in self.cascades and self.cascades[cascade].cause is Cause.ERASED

    def reached(self, fact: Fact, cascade: rows.Cascade) -> list[int]:
        """The children that a cascade goes on to. An erasure spares those that `spares` did."""
        if cascade.spares and cascade.spares in fact.causes:
            return [n for n in fact.children if cascade.spares in self.facts[n].causes]
        return fact.children

    def awaits_a_verdict(self, numbers: Iterable[int]) -> bool:
        """Whether an open cascade may still come to one of these records."""
        if not any(self.undecided.values()):
            return False
        undecided = set[int]().union(*self.undecided.values())
        first = min(undecided)
        above = self.closure(numbers, lambda fact: (n for n in fact.sources if n >= first))
        return any(fact.id in undecided for fact in above)

    def in_rebuild(self, number: int) -> bool:
        return any(number in ids for ids in self.rebuilding)

    def rebuilt_from(self, node: Node) -> Fact | None:
        """The quarantined memory that the operator had made anew as this one, if that is so."""
        old = self.facts.get(node.replaces)
        kept = old and (old.born.agent, old.born.session, old.born.dated)
        same = kept == (node.agent, node.session, node.dated)
        return old if old and old.dead and same and node.parents and not node.exposures else None

    def corrected_by(self, node: Node) -> Fact | None:
        """The record whose place the operator gave to this one, if that is so."""
        return self.fact(node.stands_for) if node.stands_for and not node.parents else None

    def answered(self, node: Node) -> list[Fact]:
        """The actions whose results a record holds."""
        if node.voice is not Voice.RESULT:
            return [self.fact(node.answers)] if node.answers else []
        return [f for f in map(self.fact, node.parents) if f.born.deed and f.born.deed.turn]

    def calls_behind(self, fact: Fact) -> list[Fact]:
        """As `answered`, but an action may also hold its own result."""
        return [fact] if fact.tool else self.answered(fact.born)

    def item(self, number: int) -> Node | rows.Given:
        return self.reads.get(number) or self.fact(number).born

    def closure(self, start: Iterable[int], step: Callable[[Fact], Iterable[int]]) -> list[Fact]:
        seen = dict.fromkeys(start)
        found = [self.fact(number) for number in seen]
        for fact in found:
            for number in step(fact):
                if number not in seen:
                    seen[number] = None
                    found.append(self.fact(number))
        return found

    def learn(self, event: Event) -> None:
        match event:
            case events.Recorded(node):
                self._record(node)
            case events.Moved(number, state, reason, cause, order):
                slot = self._leave_slot(fact := self.fact(number))
                fact.entered = bool(order)
                fact.state, fact.reason, fact.cause = state, reason, cause
                slot.add(fact)
            case events.Reached(number, _, _, tainted):
                self.fact(number).marked = tainted
            case events.Cleared(number, _, _, ()):
                fact = self.fact(number)
                fact.marked = fact.acknowledged = False
            case events.Weighed(number, _, doubts):
                self.fact(number).doubts = doubts
            case events.Exposed(read):
                self.reads[read.id] = read
                for number in read.records:
                    self.given_to[number].add(read.session)
                self._tell(read, read.session, read.transaction)
            case events.SessionOpened(rows.Session(number, agent)):
                self.listeners[number] = Listener(agent)
            case events.TransactionChanged(rows.Transaction(number, agent)):
                self.listeners.setdefault(number, Listener(agent))
            case events.SessionTainted(number):
                self.listener(number).marked = True
            case events.SessionCleared(number):
                self.listener(number).marked = False
            case events.SessionRebuilt(rebuild) | events.SessionTrimmed(rebuild):
                old = self.listener(rebuild.session)
                session = Listener(old.agent, whole=rebuild.whole is None, guests=old.guests)
                session.marked = old.marked and isinstance(event, events.SessionTrimmed)
                for number in rebuild.timeline:
                    session.hear(self.item(number))
                self.listeners[rebuild.session] = session
            case events.SessionRevised(revision):
                session = self.listener(revision.session)
                session.knows = set()
                for number in revision.items:
                    session.hear(self.item(number))
            case events.CascadeBegan(cascade):
                self.cascades[cascade.id] = cascade
            case events.Configured(row):
                self._configure(row)
            case events.GrantChanged(grant):
                self.grants[grant.id] = grant
            case events.Erased(erasure):
                for number in erasure.ids:
                    self.contents.pop(number)
                    self.grants.pop(number, None)
                    if number in self.facts:
                        self.facts[number].erased = True
                    elif number in self.listeners:
                        self.listeners[number].erased = True
            case _:
                self._amend(event)

    def _amend(self, event: Event) -> None:
        match event:
            case events.Disputed(number, disputed):
                self.fact(number).disputed = disputed
            case events.Confirmed(number):
                self.fact(number).confirmed = True
            case events.Declassified(number, readers) | events.Narrowed(number, readers):
                slot = self._leave_slot(fact := self.fact(number))
                fact.readers = readers
                fact.declassified |= isinstance(event, events.Declassified)
                slot.add(fact)
            case events.Suspended(number, suspended):
                self.fact(number).suspended = suspended
            case events.ActionSettled(number, outcome, by_hand):
                fact = self.fact(number)
                fact.outcome, fact.by_hand = outcome, by_hand
            case events.SessionShared(number, guests):
                self.listener(number).guests = guests
            case events.ActionPaired(number, turn, call):
                fact = self.fact(number)
                if deed := fact.born.deed:
                    fact.born = replace(fact.born, deed=replace(deed, turn=turn, call=call))
            case events.ActionAcknowledged(number):
                self.fact(number).acknowledged = True

    def _record(self, node: Node) -> None:
        fact = Fact(
            node,
            node.state,
            node.readers,
            node.outcome,
            node.reason,
            node.cause,
            marked=node.tainted,
            erased=node.erased,
        )
        if corrected := self.corrected_by(node):
            fact.entered, fact.confirmed = corrected.entered, corrected.confirmed
            fact.suspended = corrected.suspended
        for source in [self.fact(number) for number in fact.sources]:
            source.children.append(node.id)
            if source.causes:
                fact.causes = fact.causes | source.causes if fact.causes else source.causes
        if below := self.undecided.keys() & set(node.taints):
            fact.causes |= below
        if node.origin:
            self.fact(node.origin).copies += (node.id,)
        self.facts[node.id] = fact
        if node.slot:
            self.slots[node.slot].size += 1
            self.slots[node.slot].add(fact)
        self._tell(node, node.session)

    def _leave_slot(self, fact: Fact) -> Slot:
        slot = self.slots[fact.born.slot] if fact.born.slot else Slot()
        slot.discard(fact)
        return slot

    def _tell(self, item: Node | rows.Given, *listeners: int) -> None:
        if not self.in_rebuild(item.id):
            for number in filter(None, listeners):
                self.listener(number).hear(item)

    def _configure(self, row: rows.Policy | rows.Trust | rows.Tool | rows.Agent) -> None:
        match row:
            case rows.Policy():
                self.policy = row
            case rows.Trust(source, authority):
                self.trusts[source] = authority
            case rows.Tool():
                self.tools[row.name] = row
            case rows.Agent():
                self.agents[row.name] = row
