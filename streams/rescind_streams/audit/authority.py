"""Authority never grows (G4)."""

from rescind_schema.stored import events
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import LIVE, MEMORIES, State
from rescind_streams.audit.echoes import echoed, inputs_of
from rescind_streams.audit.facts import Fact
from rescind_streams.audit.past import Past
from rescind_streams.audit.spill import Table
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch


class Authority(Watch):
    invariant = Invariant.AUTHORITY

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        #: A record that has been action-safe may return to that under a stricter policy.
        self._matured: Table[int, bool] = past.spill.table()
        #: The codes that distrusted records hold. Most records share none, which saves a walk.
        self._distrusted: Table[str, bool] = past.spill.table()

    def see(self, event: Event) -> None:
        match event:
            case events.Recorded(node):
                self._recorded(node)
                content = self.past.contents.get(node.id)
                if content and node.authority < self.past.policy.default_trust:
                    for code in content.codes:
                        self._distrusted[code] = True
            case events.Moved(number, state) if state in LIVE:
                self._believed(number, state)

    def _recorded(self, node: Node) -> None:
        past = self.past
        self.expect(node.state not in LIVE, "{} was believed without a commit", node.id)
        if node.link:
            return  # Its authority is that of its original, which is audited in its own space.
        corrected = past.corrected_by(node)
        calls = past.calls_behind(corrected) if corrected else past.answered(node)
        if calls and past.format > 1:
            self._from_tools(node, calls)
            return
        if not (node.voice or node.deed or node.stands_for) and past.format > 1:
            self._retold(node)
        for above in map(past.fact, filter(None, (*node.parents, node.origin, node.stands_for))):
            self.expect(
                node.authority <= above.born.authority,
                "{} has more authority than {}, which it came from",
                node.id,
                above.id,
            )
        if not (node.origin or corrected):
            best = max(map(past.trust, (node.agent, *past.agent(node.agent).sources)))
            if old := past.rebuilt_from(node):
                best = max(best, old.born.authority)
            self.expect(
                node.authority <= best,
                "{} has more authority than any source that its writer may name",
                node.id,
            )

    def _from_tools(self, result: Node, actions: list[Fact]) -> None:
        trust = min(self.past.trust(action.tool or "") for action in actions)
        self.expect(result.authority <= trust, "{} has more authority than its tool", result.id)

    def _retold(self, node: Node) -> None:
        past, floor = self.past, self.past.policy.default_trust
        content = past.contents.get(node.id)
        if not (codes := [c for c in (content.codes if content else ()) if c in self._distrusted]):
            return

        def distrusted(fact: Fact) -> bool:
            if calls := past.calls_behind(fact):
                return all(past.trust(call.tool or "") < floor for call in calls)
            return not fact.born.voice and fact.born.authority < floor

        source = echoed(past, codes, inputs_of(past, node.parents + node.exposures), distrusted)
        if source and not past.contents[source.id].said:
            message = "{} repeats {}, which is distrusted, and has more authority"
            self.expect(node.authority < floor, message, node.id, source.id)

    def _believed(self, number: int, state: State) -> None:
        fact, policy = self.past.fact(number), self.past.policy
        node = fact.born
        self.expect(node.kind in MEMORIES, "{} was only recorded, and yet it matured", number)
        if node.origin:
            self.expect(fact.confirmed, "{} was freed of its ancestors unconfirmed", number)
        if state is State.ACTION_SAFE and number not in self._matured:
            self._matured[number] = True
            self.expect(
                fact.confirmed or node.authority >= policy.mature_authority,
                "{} became action-safe with neither the authority nor a confirmation",
                number,
            )
