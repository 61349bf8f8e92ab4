"""What one caller may be served, at one moment and in one context."""

from collections.abc import Iterable
from typing import Protocol

from rescind_schema.errors import Forbidden, Invalid
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Node
from rescind_schema.stored.scope import Context
from rescind_schema.stored.vocabulary import LIVE, STAGED, Isolation, Kind, Reason, Risk, State
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.timeline import edits_of
from rescind_streams.rules.lineage.ancestry import Ancestry, displaced, expired, valid
from rescind_streams.rules.lineage.restrictions import may_read
from rescind_streams.rules.reads.staleness import Soundness
from rescind_streams.rules.records import slots
from rescind_streams.rules.records.contest import Claim, overrides
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

ISOLATION_FOR_RISK = {
    Risk.LOW: Isolation.COMMITTED,
    Risk.MEDIUM: Isolation.COMMITTED,
    Risk.HIGH: Isolation.CAUSALLY_STABLE,
    Risk.EXTERNAL: Isolation.ACTION_SAFE,
}

SEES = {
    Isolation.RAW: LIVE | STAGED | {State.RAW},
    Isolation.VERIFIED: LIVE | {State.VALIDATED},
    Isolation.COMMITTED: LIVE,
    Isolation.CAUSALLY_STABLE: LIVE,
    Isolation.ACTION_SAFE: frozenset({State.ACTION_SAFE}),
}
_STABLE = (Isolation.CAUSALLY_STABLE, Isolation.ACTION_SAFE)


class Viewpoint(Protocol):
    """What a request may say about its view."""

    @property
    def owner(self) -> str | None: ...
    @property
    def risk(self) -> Risk | None: ...
    @property
    def context(self) -> Context | None: ...


class View:
    def __init__(
        self,
        tables: Tables,
        actor: Actor,
        asked: Viewpoint,
        *,
        isolation: Isolation | None = None,
        at: int | None = None,
    ) -> None:
        if actor.owner and asked.owner not in (None, actor.owner):
            raise Forbidden("this session has another owner; open one session for each owner")
        if actor.session and asked.context is not None:
            raise Invalid("a session has its own context; leave `context` out")
        agent = actor.agent
        self.tables, self.actor = tables, actor
        self.ancestry = Ancestry(tables)
        self._rivals_of: dict[int, slots.Rivals] = {}
        self.at = tables.now if at is None else at
        self.owner = actor.owner or asked.owner
        #: The operator sees across owners and scopes until it names one.
        self.everyone = agent is None and self.owner is None
        self.context = actor.context if actor.session else asked.context
        self.anywhere = agent is None and self.context is None and asked.risk is None
        self.risk = (agent.risk if agent else Risk.LOW).at_least(asked.risk)
        self.isolation = (
            (agent.isolation or ISOLATION_FOR_RISK[agent.risk] if agent else Isolation.RAW)
            .at_least(ISOLATION_FOR_RISK[asked.risk] if asked.risk else None)
            .at_least(isolation)
        )

    def serves(self, node: Node) -> bool:
        """Whether this record is, for this caller, true here and now."""
        if node.kind is Kind.ACTION or not (self.sees(node) and valid(node, self.at)):
            return False
        if node.voice and self.actor.agent and edits_of(self.tables, node):
            return False
        body = self.tables.body(node)
        return self.permits(node, body) and self.stable(node) and not self.shadowed(node, body)

    def sees(self, node: Node) -> bool:
        own = node.state in STAGED and node.transaction == self.actor.transaction_id
        # One that its commit is bound to refuse may mix two owners.
        refused = node.state in STAGED and node.reason is not None
        return own or (node.state in SEES[self.isolation] and not refused)

    def permits(self, node: Node, body: Body) -> bool:
        """The conditions that hold for the past as well as the present."""
        return (
            not node.suspended
            and self.may_know(node, body)
            and self.in_scope(body)
            and not self.ancestry.tainted(node)
        )

    def may_know(self, node: Node, body: Body) -> bool:
        owned = self.everyone or body.owner in (None, self.owner)
        return owned and may_read(self.actor.agent, node.readers)

    def in_scope(self, body: Body) -> bool:
        return self.anywhere or not body.scope or body.scope.admits(self.context or {}, self.risk)

    def only_weighs(self, node: Node) -> bool:
        """At high risk a preference is evidence: it is served, and carries no action by itself."""
        return node.kind is Kind.PREFERENCE and self.risk.above(Risk.MEDIUM)

    def stable(self, node: Node) -> bool:
        if self.isolation not in _STABLE or node.state in STAGED:
            return True

        def lapsed(above: Node) -> Reason | None:
            # A past value is read as it was held, whatever has become of its sources since.
            replaced = displaced(above) if node.live else None
            return replaced or (Reason.EXPIRED if expired(above, self.at) else None)

        return next(Soundness(self.tables, lapsed).faults([node]), None) is None

    def shadowed(self, node: Node, body: Body, among: Iterable[Node] | None = None) -> bool:
        """Whether a later winner, which did not cover it, applies to this caller here and now."""
        mine = Claim(node, body)
        if among is None:
            if not node.live or slots.is_alone(node):
                return False
            if node.line not in self._rivals_of:
                self._rivals_of[node.line] = slots.Rivals(self.tables, node.line, self.at)
            among = self._rivals_of[node.line].of(mine)
        for holder in among:
            if overrides(holder, node) and valid(holder, self.at):
                rival = slots.claim(self.tables, holder)
                scope = rival.body.scope
                if (
                    rival.conflicts(mine)
                    and may_read(self.actor.agent, holder.readers)
                    and (not scope or scope.admits(self.context or {}, self.risk))
                ):
                    return True
        return False

    def belief(self, subject: str, attribute: str, *, but: int = 0) -> Node | None:
        """What fills a slot: the owner's own value before the one that holds for everybody.

        The records of transaction `but` are passed over.
        """
        staged = self._staged() if self.actor.transaction or self._sees_staged else []
        for line in self.lines(subject, attribute):
            nodes = slots.samples(self.tables, line, self.serves, newest=True)
            nodes += [node for node in staged if node.slot == line and node.transaction != but]
            if served := next(filter(self.serves, self.best_first(nodes)), None):
                return served
        return None

    @property
    def _sees_staged(self) -> bool:
        return self.actor.agent is not None and State.VALIDATED in SEES[self.isolation]

    def _staged(self) -> list[Node]:
        tables = self.tables
        own = [self.actor.transaction_id]
        transactions = tables.members(Index.OPEN_TRANSACTIONS) if self._sees_staged else own
        return [tables.node(n) for tx in transactions for n in tables.members(Index.STAGED, tx)]

    def lines(self, subject: str, attribute: str) -> list[int]:
        owners = dict.fromkeys((self.owner, None))
        return [line for owner in owners if (line := self.tables.slot(owner, subject, attribute))]

    def best_first(self, nodes: list[Node]) -> list[Node]:
        def merit(node: Node) -> tuple[int, bool, bool, bool, float, int]:
            own = node.state in STAGED and node.transaction == self.actor.transaction_id
            began = node.created if node.valid_from is None else node.valid_from
            return (
                node.id if own else 0,
                node.state not in STAGED,
                began <= self.at,
                node.state is State.ACTION_SAFE,
                node.authority,
                max(node.order, node.confirmed, node.id),
            )

        return sorted(nodes, key=merit, reverse=True)
