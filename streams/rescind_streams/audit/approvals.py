"""A person's approval is there when a tool asks for it, and is good for one run of one call."""

import json

from rescind_schema.stored import events
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Deed, Node
from rescind_schema.stored.vocabulary import Approval
from rescind_schema.values import canonical
from rescind_streams.audit.arguments import clauses_met
from rescind_streams.audit.facts import Fact
from rescind_streams.audit.past import Past
from rescind_streams.audit.spill import Table
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch


class Approvals(Watch):
    invariant = Invariant.GATE

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        #: The requests that are approved and that no action has used, each with its deadline.
        self._approved: dict[int, int] = {}
        self._used: Table[int, bool] = past.spill.table()

    def see(self, event: Event) -> None:
        match event:
            case events.ApprovalChanged(number, Approval.APPROVED, ends):
                self.expect(number not in self._used, "{} was approved after its use", number)
                self._approved[number] = ends
            case events.ApprovalChanged(number, Approval.DENIED | Approval.EXPIRED):
                self._approved.pop(number, None)
            case events.Recorded(node) if node.deed and node.deed.attempt:
                if node.deed.approval:
                    self._uses(node, node.deed, self.past.fact(node.deed.approval))
                elif not node.deed.objection:
                    self._goes_without(node, node.deed)

    def _uses(self, action: Node, deed: Deed, request: Fact) -> None:
        self._used[request.id] = True
        good = self.past.now < self._approved.pop(request.id, 0) and not request.dead
        self.expect(good, "{} ran on {}, which was not approved then", action.id, request.id)
        asked, same = request.born, None
        if (request.tool, asked.agent, asked.session) != (deed.tool, action.agent, action.session):
            same = False
        elif request.id in self.past.contents and action.id in self.past.contents:
            first, second = (self.past.contents[row.id].arguments for row in (asked, action))
            same = canonical(first) == canonical(second)
        self.expect(same, "{} is not the call that {} asked for", action.id, request.id)

    def _goes_without(self, action: Node, deed: Deed) -> None:
        if (condition := self.past.tool(deed.tool).approve_when) is None:
            return
        if (call := self.past.contents.get(action.id)) is None:
            self.expect(None, "")
        elif (met := clauses_met(json.loads(condition), call.arguments)) is not None:
            self.expect(False in met, "{} needed an approval and had none", action.id)
