"""The operator's recorded word on a record: the only way in which anything widens (G4)."""

from functools import partial

from msgspec.structs import replace

from rescind_schema.api import commands
from rescind_schema.errors import Invalid
from rescind_schema.stored import events
from rescind_schema.stored.rows import Answer, Cascade, Node, Readers
from rescind_schema.stored.scope import Scope
from rescind_schema.stored.vocabulary import MEMORIES, STAGED, Cause, Reason, State
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.gate.outcomes import acknowledge
from rescind_streams.rules.lineage import restrictions
from rescind_streams.rules.lineage.ancestry import Ancestry, displaced, expired
from rescind_streams.rules.lineage.descendants import descendants
from rescind_streams.rules.reads.staleness import Soundness
from rescind_streams.rules.records import slots
from rescind_streams.state.store import Index


def confirm(draft: Draft, actor: Actor, command: commands.Confirm) -> Answer:
    if _as_expected(draft, command).deed:
        seen = commands.Acknowledge(action=command.record, note=command.note, by=command.by)
        return acknowledge(draft, actor, seen)
    node = _amend(draft, command)
    if node.kind not in MEMORIES:
        raise Invalid(
            f"a record of kind '{node.kind}' never matures; remember what follows from it"
        )
    if node.state in STAGED:
        raise Invalid(f"{command.record} is still in an open transaction; wait for its commit")
    if expired(node, draft.now):
        raise Invalid(f"the validity of {command.record} has ended; remember it afresh")
    sources = [draft.node(number) for number in (*node.parents, *node.exposures)]
    if len(restrictions.inherit(draft, sources, draft.body(node).owner).owners) > 1:
        raise Invalid(f"{command.record} comes from another owner's records; revoke it")
    if _has_unsound_past(draft, node):
        node = _reissue(draft, node)
    slots.confirm(draft, node)
    return Answer((node.id,))


def declassify(draft: Draft, actor: Actor, command: commands.Declassify) -> Answer:
    if command.readers is None and command.scope is None:
        raise Invalid("give the new readers or the new scope")
    node = _amend(draft, command)
    body = draft.body(node)
    readers = node.readers if command.readers is None else restrictions.only(command.readers)
    scope = body.scope if command.scope is None else restrictions.meet_scopes(command.scope, None)
    if scope != body.scope:
        draft.attach_body(node.id, replace(body, scope=scope))
    draft.emit(events.Declassified(node.id, readers))
    pass_down(
        draft,
        node,
        () if restrictions.readers_cover(readers, node.readers) else readers,
        None if restrictions.scope_covers(scope, body.scope) else scope,
    )
    return Answer((node.id,))


def narrow(draft: Draft, actor: Actor, command: commands.Narrow) -> Answer:
    node = _amend(draft, command)
    _restrict(draft, node, (), command.scope)
    pass_down(draft, node, (), command.scope)
    return Answer((node.id,))


def suspend(draft: Draft, actor: Actor, command: commands.Suspend) -> Answer:
    node = _amend(draft, command)
    if node.kind not in MEMORIES:
        raise Invalid(f"only a memory can be suspended, not a record of kind '{node.kind}'")
    if node.suspended != command.suspended:
        draft.emit(events.Suspended(node.id, command.suspended))
    return Answer((node.id,))


def _as_expected(draft: Draft, command: commands.Amend) -> Node:
    node = draft.resolve(Node, command.record)
    # A repair that is on its way to a record has changed it, as far as the operator is concerned.
    overtaken = not node.tainted and Ancestry(draft).tainted(node)
    if command.expect and (overtaken or command.expect is not node.state):
        now = "being taken back" if overtaken else node.state
        raise Invalid(f"{command.record} is {now}, no longer {command.expect}; look at it again")
    return node


def _amend(draft: Draft, command: commands.Amend) -> Node:
    node = _as_expected(draft, command)
    if node.erased:
        raise Invalid(f"{command.record} was erased")
    # The erasure has passed it by now, and would miss a copy of it or a note on it.
    if node.doomed and any(map(partial(_erases, draft, node), draft.members(Index.OPEN_CASCADES))):
        raise Invalid(f"an erasure that has reached {command.record} is under way; wait for it")
    draft.note((node.id,), command.note, command.by)
    return node


def _erases(draft: Draft, node: Node, number: int) -> bool:
    cascade = draft.need(Cascade, number)
    return cascade.cause is Cause.ERASED and node.id not in cascade.keep


def _has_unsound_past(draft: Draft, node: Node) -> bool:
    def lapsed(above: Node) -> Reason | None:
        if above is node:
            return None
        return displaced(above) or (Reason.EXPIRED if expired(above, draft.now) else None)

    if node.orphaned or Ancestry(draft).tainted(node):
        return True
    return any(fault.culprit != node.id for fault in Soundness(draft, lapsed).faults([node]))


def _reissue(draft: Draft, old: Node) -> Node:
    """Edges are for ever, so a record is freed of its ancestors by copying it without them."""
    for number in draft.members(Index.CHILDREN, old.id):
        copy = draft.find(Node, number)
        if copy and copy.origin == old.id and not copy.tainted:
            return copy
    number = draft.new_id()
    new = Node(
        number,
        old.kind,
        State.TENTATIVE,
        old.agent,
        old.source,
        old.authority,
        draft.now,
        dated=number,
        confidence=old.confidence,
        slot=old.line,
        readers=old.readers,
        valid_from=old.valid_from,
        valid_until=old.valid_until,
        replaces=old.id,
        origin=old.id,
    )
    draft.attach_body(number, draft.body(old))
    draft.emit(events.Recorded(new))
    return new


def pass_down(draft: Draft, node: Node, readers: Readers, scope: Scope | None) -> None:
    """A new restriction binds all that came from the record, as if it had always been there."""
    if not readers and scope is None:
        return
    for below in list(descendants(draft, node)):
        _restrict(draft, below, readers, scope)


def _restrict(draft: Draft, node: Node, readers: Readers, scope: Scope | None) -> None:
    body = draft.body(node)
    narrower = body.scope if node.erased else restrictions.meet_scopes(body.scope, scope)
    fewer = restrictions.meet_readers(node.readers, readers)
    if narrower != body.scope:
        draft.attach_body(node.id, replace(body, scope=narrower))
    if narrower != body.scope or fewer != node.readers:
        draft.emit(events.Narrowed(node.id, fewer))
