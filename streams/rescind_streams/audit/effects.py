"""Every outside effect can be traced: it happens once, and a repair that reaches it says so."""

from rescind_schema.stored import events
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Deed, Node
from rescind_schema.stored.vocabulary import Effect, Outcome
from rescind_streams.audit.facts import Fact
from rescind_streams.audit.past import Past
from rescind_streams.audit.spill import Table
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch

_MAY_FOLLOW = {
    (Outcome.IN_DOUBT, Outcome.DONE),
    (Outcome.IN_DOUBT, Outcome.FAILED),
    (Outcome.DONE, Outcome.COMPENSATING),
    (Outcome.DONE, Outcome.COMPENSATED),
    (Outcome.COMPENSATING, Outcome.COMPENSATED),
    (Outcome.COMPENSATING, Outcome.DONE),
}
#: A tool that reports late has the last word over a person.
_REPORTED = (Outcome.DONE, Outcome.FAILED)
_TO_BE_LISTED = {
    (Effect.IRREVERSIBLE, Outcome.DONE),
    (Effect.IRREVERSIBLE, Outcome.IN_DOUBT),
    (Effect.REVERSIBLE, Outcome.DONE),
}


class Effects(Watch):
    invariant = Invariant.EFFECTS

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        self._by_key: Table[str, int] = past.spill.table()
        self._by_call: Table[tuple[int, int], int] = past.spill.table()
        self._unlisted: set[int] = set()

    def see(self, event: Event) -> None:
        past = self.past
        match event:
            case events.Recorded(node) if node.deed:
                self._recorded(node, node.deed)
            case events.ActionSettled(number, outcome):
                before = past.fact(number)
                late = before.by_hand and not event.by_hand and before.outcome in _REPORTED
                legal = (before.outcome, outcome) in _MAY_FOLLOW or (late and outcome in _REPORTED)
                self.expect(legal, "the outcome of {} was rewritten", number)
            case events.Answered(answer) if answer.ids and answer.ids[0] in past.facts:
                # The cursor of the retention policy is kept as an answer too.
                if past.facts[action := answer.ids[0]].born.deed and answer.digest != "retention":
                    first = self._by_key.setdefault(answer.digest, action)
                    self.expect(first == action, "one key ran both {} and {}", first, action)
            case events.Reached(number, _, _, True) if _left_its_mark(past.fact(number)):
                self._unlisted.add(number)
            case events.CascadeStepped(step):
                for number in self._unlisted & {*step.irreversible, *step.compensations}:
                    self._unlisted.remove(number)
                    self.expect(True, "")

    def entry_ended(self, *, repairing: bool) -> None:
        if not repairing:
            for number in self._unlisted:
                self.expect(False, "a repair reached action {} and did not list it", number)
            self._unlisted.clear()

    def _recorded(self, node: Node, deed: Deed) -> None:
        grounded = bool(node.parents or node.session or deed.objection or not deed.gated)
        self.expect(grounded, "action {} has neither a basis nor a session", node.id)
        if deed.attempt:
            unsettled = node.outcome is Outcome.IN_DOUBT
            self.expect(unsettled, "action {} was settled before it was run", node.id)
        if not deed.turn:
            return
        if deed.attempt and (earlier := self._by_call.get((deed.turn, deed.call))):
            harmless = self.past.fact(earlier).outcome in (Outcome.FAILED, Outcome.WITHHELD)
            self.expect(harmless, "one call ran both {} and {}", earlier, node.id)
        self._by_call[deed.turn, deed.call] = node.id


def _left_its_mark(fact: Fact) -> bool:
    deed = fact.born.deed
    return bool(deed and (deed.effect, fact.outcome) in _TO_BE_LISTED and not fact.acknowledged)
