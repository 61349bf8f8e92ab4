"""No irreversible action was authorised on an unsound basis (G2)."""

from collections.abc import Iterable
from functools import partial

from rescind_schema.stored import events
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Deed, Node
from rescind_schema.stored.vocabulary import MEMORIES, STAGED, Effect, Kind, Reason, Risk, State
from rescind_schema.values import canonical
from rescind_streams.audit import reach
from rescind_streams.audit.arguments import clauses_met, has_operators
from rescind_streams.audit.echoes import codes_in, digits_in, echoed, inputs_of
from rescind_streams.audit.facts import Content, Fact
from rescind_streams.audit.grounds import could_ground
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
        if deed.objection:
            shadow = past.policy.gate == "shadow"
            self.expect(shadow, "{} ran over the gate's objection, outside shadow mode", action.id)
            return
        if deed.grant:
            self.expect(self._covered(action, deed), "{} misused grant {}", action.id, deed.grant)
        allowed, grounded = bool(deed.grant or deed.approval), tool.grounded is not None
        if tool.needs_grant:
            self.expect(allowed, "{} needed a grant and had none", action.id)
        if tool.effect is not Effect.IRREVERSIBLE and not grounded:
            return
        if action.session:
            clean = not any(past.fact(n).dead for n in past.listener(action.session).knows)
            self.expect(clean, "{} was authorised in a tainted session", action.id)
        basis = [number for number in action.parents if number != deed.turn]
        for fact in map(past.fact, basis):
            mature = fact.state is State.ACTION_SAFE or (grounded and could_ground(past, fact))
            if fact.born.restates and fact.born.authority < past.policy.mature_authority:
                mature = fact.state is State.ACTION_SAFE or not deed.risk.above(Risk.MEDIUM)
            message = "{} rests on {}, immature and with no grant"
            self.expect(allowed or mature, message, action.id, fact.id)
            here = self._in_scope(fact, action, deed)
            self.expect(here, "{} rests on {}, which is out of scope", action.id, fact.id)
        lineage = past.closure(basis, self._sources)
        faults = ((fact, self._fault(fact, basis, lineage)) for fact in lineage)
        culprit, fault = next(((fact.id, fault) for fact, fault in faults if fault), (0, ""))
        self.expect(not fault, "{} rests on {}, which " + fault, action.id, culprit)
        if not self._follows_exposures():
            self._copied(action, lineage)

    def _follows_exposures(self) -> bool:
        return self.past.format == 1 or self.past.policy.strict

    def _sources(self, fact: Fact) -> list[int]:
        """A record that stands although an ancestor was taken back has been cleared of it.

        It has not been cleared of the other things that a dead turn had seen.
        """
        standing, waiting, met = [], [fact], set[int]()
        while waiting:
            for number in sorted(set(self._links(waiting.pop())) - met):
                met.add(number)
                if not (source := self.past.fact(number)).dead:
                    standing.append(number)
                elif source.born.kind is Kind.TURN:
                    waiting.append(source)
        return standing

    def _links(self, fact: Fact) -> Iterable[int]:
        """A result is evidence of its own, whatever its call rested on."""
        declared = () if fact.tool else fact.born.parents
        return fact.sources if self._follows_exposures() else declared

    def _copied(self, action: Node, lineage: list[Fact]) -> None:
        """The call must not carry a value that its basis copied from an unsound memory."""
        past = self.past
        call = past.contents.get(action.id)
        sent = set(codes_in(call.arguments)) if call else set()
        for fact in lineage if sent else ():
            content, node = past.contents.get(fact.id), fact.born
            traced = node.id > past.last_of_format_1 and not (node.voice or node.stands_for)
            for code in sent.intersection(content.codes) if content and traced else ():
                stale = partial(self._is_stale, copy=node, code=code)
                source = echoed(past, [code], inputs_of(past, fact.sources), stale)
                message = "{} has a value that {} copied from a memory which no longer held"
                self.expect(source is None, message, action.id, fact.id)

    def _is_stale(self, fact: Fact, copy: Node, code: str) -> bool:
        """What its slot says now is not stale, nor is it for a later value of that slot."""
        past = self.past
        if not fact.is_memory or fact.dead or fact.born.line == copy.line:
            return False
        lines = {fact.born.line, past.fact(fact.cause or fact.id).born.line}
        holders = (holder for line in lines for holder in past.holders(line) if holder != fact)
        said = (past.contents.get(holder.id) for holder in holders)
        still_true = any(not content or digits_in(code) in content.digits for content in said)
        return not still_true and (fact.disputed or fact.suspended or self._lapsed(fact))

    def _fault(self, fact: Fact, basis: list[int], lineage: list[Fact]) -> str:
        if fact.dead:
            return "was taken back"
        rivals = map(self.past.fact, self.past.slots[fact.born.line].challengers)
        contradicted = fact.live and any(rival.cause == fact.id for rival in rivals)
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
        stands = fact.live or fact.reason is Reason.AGED
        return early or late or (node.kind in MEMORIES and not stands)

    def _corrected(self, old: Fact, basis: list[int], lineage: list[Fact]) -> bool:
        """The basis rests on the slot's present value, and only through that on the old one."""
        slots = {old.born.line, self.past.fact(old.cause or old.id).born.line}
        present = {f for f in lineage if f.live and f.born.line in slots and not self._lapsed(f)}
        return bool(present) and old not in self.past.closure(
            basis, lambda fact: () if fact in present else fact.born.parents
        )

    def _in_scope(self, fact: Fact, action: Node, deed: Deed) -> bool | None:
        """It applies to the caller, or to an agent on whose word the caller acts."""
        past = self.past
        own = self._applies(fact, action.agent, past.contents.get(action.id), deed.risk)
        if own is not False or not action.session or past.format < 3:
            return own
        heard = inputs_of(past, [deed.turn] if deed.turn else action.exposures)
        others = {(f.born.agent, f.born.session) for f in heard if f.born.voice}
        others |= {(past.listener(n).agent, n) for f in heard if (n := f.born.sender)}
        found = {self._applies(fact, who, past.contents.get(n), deed.risk) for who, n in others}
        return True if True in found else None if None in found else False

    def _applies(self, fact: Fact, agent: str, where: Content | None, risk: Risk) -> bool | None:
        if not reach.may_read(self.past.agent(agent), fact.readers):
            return False
        if (body := self.past.contents.get(fact.id)) is None or where is None:
            return None
        return body.owner in (None, where.owner) and reach.applies(body.scope, where.context, risk)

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
        if not same and past.format > 1 and has_operators(terms.arguments):
            same = all(clauses_met(terms.arguments, call.arguments) or ())
        return same and terms.owner in (None, call.owner)
