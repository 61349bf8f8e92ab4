"""What passes between agents descends from all that its sender had been given (G3, G4, G6).

The checks of taint, erasure and restrictions all go by edges. So they hold across agents if the
edges are there, and that is what this one asks.
"""

from rescind_schema.stored import events
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.audit.past import Past
from rescind_streams.audit.spill import Table
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch


class Messages(Watch):
    invariant = Invariant.PROVENANCE

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        #: By session: its turns, reads and rebuilds in order. A rebuild is a negative id.
        self._items: Table[int, list[int]] = past.spill.table(list)
        #: By action: the sessions that took turns while its tool ran, and the records that it read.
        self._helpers: Table[int, list[int]] = past.spill.table(list)
        self._read: Table[int, list[int]] = past.spill.table(list)

    def see(self, event: Event) -> None:
        match event:
            case events.Exposed(read) if read.action:
                self._read[read.action] += read.records
            case events.Exposed(read) if read.session:
                self._items[read.session].append(read.id)
            case events.SessionRebuilt(rebuild):
                self._items[rebuild.session].append(-rebuild.id)
            case events.Recorded(node):
                if node.restates:
                    self._restated(node)
                if node.voice:
                    self._items[node.session].append(node.id)
                if node.sender and node.is_spoken and not self.past.in_rebuild(node.id):
                    self._sent(node)
                # An edit descends from its earlier version, which was checked.
                for action in () if node.replays in node.exposures else self.past.answered(node):
                    self._answered(node, action.id)

    def _sent(self, turn: Node) -> None:
        past, edges = self.past, {*turn.parents, *turn.exposures}
        calls = [
            f for f in map(past.fact, turn.parents) if f.tool and f.born.session == turn.sender
        ]
        if calls and not turn.sent:
            self._helpers[calls[-1].id].append(turn.session)
        self.expect(bool(calls or turn.sent), "{} names a sender and no call or time", turn.id)
        if calls:
            return  # The call has its own edges, which `Provenance` checks.
        recapped = past.closure(edges, lambda fact: fact.sources if fact.born.is_recap else ())
        edges.update(fact.id for fact in recapped)
        for number in self._known(turn.sender, turn.sent):
            self.expect(
                number in edges, "{} has no edge to {}, which its sender had", turn.id, number
            )

    def _known(self, session: int, time: int) -> list[int]:
        """What a session had at a time, back to the model's last turn or to a rebuild."""
        found: list[int] = []
        for number in reversed(self._items.get(session) or []):
            if abs(number) > time:
                continue
            if number < 0:
                break
            item = self.past.item(number)
            found += [item.id] if isinstance(item, Node) else item.records
            if isinstance(item, Node) and item.voice is Voice.MODEL:
                break
        return found

    def _answered(self, result: Node, action: int) -> None:
        past, edges = self.past, {*result.parents, *result.exposures}
        helpers = (past.listener(number).knows for number in self._helpers.get(action) or ())
        for number in set(self._read.get(action) or ()).union(*helpers):
            message = "result {} has no edge to {}, which its tool had from another agent"
            self.expect(number in edges, message, result.id, number)

    def _restated(self, memory: Node) -> None:
        contents = self.past.contents
        said = self.past.fact(memory.restates).born.voice is Voice.INPUT
        mine, theirs = contents.get(memory.id), contents.get(memory.restates)
        if said and mine and theirs:
            said = mine.owner is not None and mine.owner == theirs.owner
        message = "{} has the standing of {}, which is not its owner's turn"
        self.expect(said, message, memory.id, memory.restates)
