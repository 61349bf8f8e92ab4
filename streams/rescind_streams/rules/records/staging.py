"""Turning what a writer describes into a record: its edges, authority and restrictions."""

from msgspec.structs import replace

from rescind_schema.api.commands import Memory
from rescind_schema.errors import Forbidden, Invalid
from rescind_schema.stored import events
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Agent, Node, Session, Standing
from rescind_schema.stored.scope import Context, Scope
from rescind_schema.stored.vocabulary import MEMORIES, STAGED, Kind, Reason, State
from rescind_schema.values import micros
from rescind_streams.rules.actor import Actor, cite
from rescind_streams.rules.context.timeline import Timeline
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lifecycle import RAW, TENTATIVE
from rescind_streams.rules.lineage import restrictions
from rescind_streams.rules.lineage.ancestry import Ancestry
from rescind_streams.rules.lineage.descendants import holder
from rescind_streams.rules.lineage.restrictions import Inheritance, inherit
from rescind_streams.rules.records import slots
from rescind_streams.rules.records.contest import Claim
from rescind_streams.rules.records.copying import trace
from rescind_streams.rules.records.restating import restated_turn
from rescind_streams.state.tables import Tables, missing


def stage(draft: Draft, actor: Actor, memory: Memory, kind: Kind, exposed: list[Node]) -> Node:
    """Record a memory as tentative, or an observation as raw.

    It gets the restrictions that it inherits whatever it asks for. Having asked for less is noted
    as its `reason`, for the commit to refuse.
    """
    writer = actor.writer
    parents = cite(draft, actor, memory.parents) if memory.parents else []
    # An action shows its result, which another record may hold.
    held = [node for parent in parents if parent.deed and (node := holder(draft, parent))]
    exposed = [*exposed, *(node for node in held if node not in exposed)] if held else exposed
    inherited = inherit(draft, parents + exposed, actor.owner)
    scope, too_wide = _scope(draft, actor, memory, kind, parents, inherited)
    owner = inherited.owners[0] if inherited.owners else memory.owner
    laundering = (
        len(inherited.owners) > 1
        or memory.owner not in (None, owner)
        or (
            memory.readers is not None
            and restrictions.asks_more_readers(draft, memory.readers, inherited.readers)
        )
    )
    body = Body(
        memory.text, owner, memory.subject, memory.attribute, memory.value, memory.metadata, scope
    )
    replaced = next(iter(cite(draft, actor, (memory.replaces,))), None) if memory.replaces else None
    number = draft.new_id()
    slot = 0
    if replaced and (placed := _in_place_of(draft, actor, body, replaced)):
        body, slot = placed, replaced.line
    elif kind in MEMORIES and body.subject and body.attribute and not inherited.doomed:
        slot = draft.slot(body.owner, body.subject, body.attribute) or number
    readers = inherited.readers
    if memory.readers:
        readers = restrictions.meet_readers(readers, restrictions.only(memory.readers))
    believed = kind in MEMORIES
    retold = trace(draft, actor, body, parents, exposed)
    evidence = 0 if believed else number
    for parent in parents:
        evidence = max(evidence, parent.evidence)
    node = Node(
        number,
        kind,
        TENTATIVE if believed else RAW,
        writer.name,
        memory.source or writer.name,
        min(authority(draft, writer, memory.source, parents), retold.ceiling),
        draft.now,
        evidence=evidence,
        dated=evidence or _undated(draft, actor) or number,
        confidence=memory.confidence,
        session=actor.session_id,
        transaction=actor.transaction_id if believed else 0,
        slot=slot,
        readers=readers,
        reason=_refusal(parents, laundering=laundering, too_wide=too_wide),
        valid_from=micros(memory.valid_from) if memory.valid_from else None,
        valid_until=micros(memory.valid_until) if memory.valid_until else None,
        replaces=replaced.id if replaced else 0,
        echoes=retold.echoes,
    )
    unsourced = owner is not None and believed and memory.source is None
    if unsourced and (turn := restated_turn(draft, body, parents, exposed)):
        node = replace(node, restates=turn)
    if slot not in (0, number):
        node = replace(node, unseen=_unseen(draft, writer, slot))
        node = replace(node, repeats=slots.group_for(draft, Claim(node, body)))
    return record(draft, node, body, parents, exposed)


def record(draft: Draft, node: Node, body: Body, parents: list[Node], exposed: list[Node]) -> Node:
    """Put any new record in the lineage. One that comes from a tainted record is born tainted."""
    if parents or exposed:
        sources = [*parents, *exposed]
        declared = tuple(parent.id for parent in parents)
        others = tuple(source.id for source in exposed if source.id not in declared)
        node = replace(node, parents=declared, exposures=others)
        ancestry = Ancestry(draft)
        if tainted := [source for source in sources if ancestry.tainted(source)]:
            taints = {c for source in tainted for c in source.causes or (ancestry.coming(source),)}
            refused = Standing(State.QUARANTINED, Reason.BAD_PARENT)
            doomed = any(source.doomed for source in sources)
            node = replace(
                node,
                state=node.state if node.kind in MEMORIES else State.QUARANTINED,
                reason=Reason.BAD_PARENT,
                cause=tainted[0].id,
                tainted=True,
                taints=tuple(sorted(taints)),
                # Its writer is told that it was refused, so no healing may serve it.
                standing=None if node.is_transcribed or node.noted or node.answers else refused,
                doomed=doomed,
                erased=doomed,
            )
    if not node.erased:
        draft.attach_body(node.id, body)
    draft.emit(events.Recorded(node))
    return node


def authority(tables: Tables, writer: Agent, source: str | None, parents: list[Node]) -> float:
    check_source(tables, writer, source)
    named = tables.trust(source or writer.name)
    if not parents:
        return named
    ceiling = max([named, *map(tables.trust, writer.sources)]) if source is None else named
    return min(ceiling, *(parent.authority for parent in parents))


def check_source(tables: Tables, writer: Agent, source: str | None) -> None:
    if source and source not in writer.sources and tables.trust(source) > tables.trust(writer.name):
        raise Forbidden(
            f"'{writer.name}' may not write as '{source}', which is trusted above it; "
            "the operator can add that to the agent's sources"
        )


def _refusal(parents: list[Node], *, laundering: bool, too_wide: bool) -> Reason | None:
    """A parent that mixes two owners shows only one, so its refusal has to pass down at once."""
    for parent in parents:
        if parent.state is State.QUARANTINED or (parent.state in STAGED and parent.reason):
            return Reason.BAD_PARENT
    return Reason.LAUNDERING if laundering else Reason.OVERGENERALIZED if too_wide else None


def _undated(tables: Tables, actor: Actor) -> int:
    """The age of a record that cites no observation or turn."""
    heard = Timeline(tables, actor.session).latest_input() if actor.session else 0
    return heard or actor.transaction_id


def _scope(
    tables: Tables,
    actor: Actor,
    memory: Memory,
    kind: Kind,
    parents: list[Node],
    inherited: Inheritance,
) -> tuple[Scope | None, bool]:
    """A record's scope, and whether it asked for a wider one."""
    bound, here, moved = inherited.scope, _only_in(actor.context), False
    if kind is Kind.PREFERENCE:
        # It was formed where it was said, even if it is written down elsewhere.
        for number in sorted({parent.session for parent in parents if parent.kind is Kind.TURN}):
            there = _only_in(tables.body(tables.need(Session, number)).context)
            moved |= not restrictions.scopes_overlap(here, there)
            here = restrictions.meet_scopes(here, there)
        bound = restrictions.meet_scopes(bound, here)
    if memory.scope is None:
        return bound, moved
    too_wide = restrictions.asks_wider_scope(
        memory.scope, restrictions.meet_scopes(inherited.scope, here)
    )
    return restrictions.meet_scopes(bound, memory.scope), moved or too_wide


def _only_in(context: Context | None) -> Scope | None:
    return Scope({key: (value,) for key, value in context.items()}) if context else None


def _in_place_of(tables: Tables, actor: Actor, body: Body, replaced: Node) -> Body | None:
    """A replacement goes in the slot of what it replaces, and need not name that again.

    None if that is gone for good, so that the commit's refusal tells nothing of it. What the
    writer may not be served lends it no name either, unless it wrote that itself.
    """
    old = tables.body(replaced)
    if replaced.kind not in MEMORIES:
        raise Invalid(f"`replaces` names a record of kind '{replaced.kind}', which holds no slot")
    if replaced.erased or replaced.state is State.REVOKED:
        return None
    owner = body.owner if actor.tracked else body.owner or old.owner
    named = replace(
        body,
        owner=owner,
        subject=body.subject or old.subject,
        attribute=body.attribute or old.attribute,
    )
    withheld = replaced.agent != actor.writer.name and (
        replaced.suspended or Ancestry(tables).tainted(replaced)
    )
    new = body if withheld else named
    if (new.owner, new.subject, new.attribute) == (old.owner, old.subject, old.attribute):
        return new
    if withheld or (actor.tracked and old.owner not in (None, owner)):
        raise missing(tables.public(replaced.id))
    raise Invalid("`replaces` names a record with another owner, subject or attribute")


def _unseen(tables: Tables, writer: Agent, slot: int) -> tuple[int, ...]:
    rivals = slots.contenders(tables, slot, skip=lambda n: restrictions.may_read(writer, n.readers))
    return tuple(node.id for node in rivals if not restrictions.may_read(writer, node.readers))
