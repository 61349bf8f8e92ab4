"""Authority never grows (G4)."""

from rescind_schema import events
from rescind_schema.events import Event
from rescind_schema.rows import Node
from rescind_schema.words import LIVE, MEMORIES, State
from rescind_streams.audit.tally import Invariant
from rescind_streams.audit.watch import Watch


class Authority(Watch):
    invariant = Invariant.AUTHORITY

    def see(self, event: Event) -> None:
        match event:
            case events.Recorded(node):
                self._recorded(node)
            case events.Moved(number, state) if state in LIVE:
                self._believed(number, state)

    def _recorded(self, node: Node) -> None:
        past = self.past
        self.expect(node.state not in LIVE, "{} was believed without a commit", node.id)
        if node.answers:
            tool = past.fact(node.answers).tool or ""
            self.expect(node.authority <= past.trust(tool), "{} outranks its tool", node.id)
            return
        for above in map(past.fact, filter(None, (*node.parents, node.origin))):
            self.expect(
                node.authority <= above.born.authority,
                "{} has more authority than {}, which it came from",
                node.id,
                above.id,
            )
        if not node.origin:
            best = max(map(past.trust, (node.agent, *past.agent(node.agent).sources)))
            if old := past.rebuilt_from(node):
                best = max(best, old.born.authority)
            self.expect(
                node.authority <= best,
                "{} has more authority than any source that its writer may name",
                node.id,
            )

    def _believed(self, number: int, state: State) -> None:
        fact, policy = self.past.fact(number), self.past.policy
        node = fact.born
        self.expect(node.kind in MEMORIES, "{} was only recorded, and yet it matured", number)
        if node.origin:
            self.expect(fact.confirmed, "{} was freed of its ancestors unconfirmed", number)
        if state is State.ACTION_SAFE and fact.state is not state:
            self.expect(
                fact.confirmed or node.authority >= policy.mature_authority,
                "{} became action-safe with neither the authority nor a confirmation",
                number,
            )
