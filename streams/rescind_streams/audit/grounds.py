"""Each value that a tool wants grounded came from a ground, or a person allowed the call (G2)."""

from typing import Any

from rescind_schema.stored import events
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Deed, Node
from rescind_schema.stored.vocabulary import Kind, State, Voice
from rescind_streams.audit.arguments import named_by
from rescind_streams.audit.echoes import codes_in, digits_in, echoed, inputs_of
from rescind_streams.audit.facts import Fact
from rescind_streams.audit.past import Past
from rescind_streams.audit.tally import Invariant
from rescind_streams.audit.watch import Watch


class Grounds(Watch):
    invariant = Invariant.GATE

    def see(self, event: Event) -> None:
        match event:
            case events.Recorded(Node(deed=Deed(objection=None) as deed) as node) if deed.attempt:
                if paths := self.past.tool(deed.tool).grounded:
                    self._authorised(node, paths, allowed=bool(deed.grant or deed.approval))

    def _authorised(self, action: Node, paths: tuple[str, ...], *, allowed: bool) -> None:
        if (call := self.past.contents.get(action.id)) is None:
            self.expect(None, "")
            return
        for path, value in named_by(paths, call.arguments).items():
            if number := (call.grounds or {}).get(path):
                flaw = self._flaw(self.past.fact(number), value, action)
                self.expect(not flaw, "{} has the ground {}, which " + flaw, action.id, number)
            elif any(map(str.isalnum, str(value))):
                self.expect(allowed, "{} has a value with no ground", action.id)

    def _flaw(self, ground: Fact, value: Any, action: Node) -> str:
        past, codes = self.past, set(codes_in(value)) & {str(value).lower()}
        if ground.id not in action.parents:
            return "is not in its basis"
        if not could_ground(past, ground):
            return "is the model's own word or is not trusted enough"
        if (content := past.contents.get(ground.id)) is None:
            return ""
        if digits_in(value) not in content.digits:
            return "does not hold the value"
        if calls := past.calls_behind(ground):
            sent = (past.contents.get(call.id) for call in calls)
            repeats = all(call and codes.intersection(codes_in(call.arguments)) for call in sent)
            return "only repeats what its tool was told" if repeats and not content.said else ""
        if codes and not (ground.confirmed or ground.born.voice):
            inputs = inputs_of(past, ground.sources)
            if echoed(past, codes, inputs, lambda fact: not could_ground(past, fact)):
                return "had the value from something that is no ground"
        return ""


def could_ground(past: Past, fact: Fact) -> bool:
    """Whether its word is good for an action, if it is its own word and still holds."""
    node, enough = fact.born, past.policy.mature_authority
    if fact.is_memory:
        vouched_for = fact.state is State.ACTION_SAFE or fact.confirmed or node.authority >= enough
        return vouched_for or bool(node.restates)
    content = past.contents.get(fact.id)
    if node.voice is Voice.INPUT or (node.voice is Voice.RESULT and (not content or content.said)):
        return True
    if node.sender:
        return False
    if calls := past.calls_behind(fact):
        return max(past.trust(call.tool or "") for call in calls) >= enough
    return node.kind is Kind.OBSERVATION and node.authority >= enough
