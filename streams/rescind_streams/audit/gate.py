"""No irreversible action was authorised on an unsound basis (G2)."""

from rescind_schema import events
from rescind_schema.events import Event
from rescind_schema.rows import Deed, Node
from rescind_schema.values import canonical
from rescind_schema.words import MEMORIES, STAGED, Effect, State
from rescind_streams.audit import reach
from rescind_streams.audit.facts import Fact
from rescind_streams.audit.past import Past
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch


class Gate(Watch):
    invariant = Invariant.GATE

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        self._uses_left: dict[int, int] = {}

    def see(self, event: Event) -> None:
        match event:
            case events.GrantChanged(grant):
                self._uses_left.setdefault(grant.id, grant.uses)
            # An action with no attempt is history: it was imported, or shadowed in a rebuild.
            case events.Recorded(node) if node.deed and node.deed.attempt:
                self._authorised(node, node.deed)

    def _authorised(self, action: Node, deed: Deed) -> None:
        past = self.past
        tool = past.tool(deed.tool)
        self.expect(deed.effect is tool.effect, "{} misstates its tool's effect", action.id)
        if deed.grant:
            self.expect(self._covered(action, deed), "{} misused grant {}", action.id, deed.grant)
        if tool.needs_grant:
            self.expect(bool(deed.grant), "{} needed a grant and had none", action.id)
        if tool.effect is not Effect.IRREVERSIBLE:
            return
        if action.session:
            clean = not any(past.fact(n).dead for n in past.listener(action.session).knows)
            self.expect(clean, "{} was authorised in a tainted session", action.id)
        basis = [number for number in action.parents if number != deed.turn]
        for fact in map(past.fact, basis):
            mature = bool(deed.grant) or fact.state is State.ACTION_SAFE
            self.expect(mature, "{} rests on {}, immature and with no grant", action.id, fact.id)
            here = self._in_scope(fact, action, deed)
            self.expect(here, "{} rests on {}, which is out of scope", action.id, fact.id)
        lineage = past.closure(basis, self._sources)
        faults = ((fact, self._fault(fact, basis, lineage)) for fact in lineage)
        culprit, fault = next(((fact.id, fault) for fact, fault in faults if fault), (0, ""))
        self.expect(not fault, "{} rests on {}, which " + fault, action.id, culprit)

    def _sources(self, fact: Fact) -> list[int]:
        """A record that stands although an ancestor was taken back has been cleared of it."""
        return [number for number in fact.sources if not self.past.fact(number).dead]

    def _fault(self, fact: Fact, basis: list[int], lineage: list[Fact]) -> str:
        if fact.dead:
            return "was taken back"
        rivals = self.past.slots.get(fact.born.line, ())
        contradicted = fact.live and any(r.challenges and r.cause == fact.id for r in rivals)
        if fact.disputed or fact.challenges or contradicted:
            return "was disputed"
        if fact.suspended or fact.state in STAGED:
            return "was suspended or not yet committed"
        if self._lapsed(fact) and not self._corrected(fact, basis, lineage):
            return "was superseded, quarantined or expired"
        return ""

    def _lapsed(self, fact: Fact) -> bool:
        node, now = fact.born, self.past.now
        early = node.valid_from is not None and now < node.valid_from
        late = node.valid_until is not None and node.valid_until <= now
        return early or late or (node.kind in MEMORIES and not fact.live)

    def _corrected(self, old: Fact, basis: list[int], lineage: list[Fact]) -> bool:
        """The basis rests on the slot's present value, and only through that on the old one."""
        slots = {old.born.line, self.past.fact(old.cause or old.id).born.line}
        present = {f for f in lineage if f.live and f.born.line in slots and not self._lapsed(f)}
        return bool(present) and old not in self.past.closure(
            basis, lambda fact: () if fact in present else fact.born.parents
        )

    def _in_scope(self, fact: Fact, action: Node, deed: Deed) -> bool | None:
        if not reach.may_read(self.past.agent(action.agent), fact.readers):
            return False
        body, call = self.past.contents.get(fact.id), self.past.contents.get(action.id)
        if body is None or call is None:
            return None
        return body.owner in (None, call.owner) and reach.applies(
            body.scope, call.context, deed.risk
        )

    def _covered(self, action: Node, deed: Deed) -> bool | None:
        past = self.past
        grant = past.grants.get(deed.grant)
        if grant is None or grant.revoked or grant.tool != deed.tool:
            return False
        self._uses_left[grant.id] -= 1
        if (
            self._uses_left[grant.id] < 0
            or grant.agent not in (None, action.agent)
            or (grant.expires is not None and grant.expires <= past.now)
            or (grant.max_risk and deed.risk.above(grant.max_risk))
        ):
            return False
        terms, call = past.contents.get(grant.id), past.contents.get(action.id)
        if terms is None or call is None:
            return None
        same = terms.arguments is None or canonical(terms.arguments) == canonical(call.arguments)
        return same and terms.owner in (None, call.owner)
