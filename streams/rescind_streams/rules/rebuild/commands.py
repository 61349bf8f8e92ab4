"""Committing the rebuild of a memory, and recording why that of a session failed."""

from msgspec.structs import replace

from rescind_schema.api import commands
from rescind_schema.errors import Invalid
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import Reason, State
from rescind_schema.values import canonical
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage import restrictions
from rescind_streams.rules.records import slots
from rescind_streams.rules.records.staging import record
from rescind_streams.rules.repair.healing import steps
from rescind_streams.rules.repair.rederive import carried_over, recipe_for


def fail_rebuild(draft: Draft, actor: Actor, command: commands.FailRebuild) -> Answer:
    session = actor.need_session()
    known = draft.body(draft.need(rows.Note, session.failure)).text if session.failure else None
    if session.tainted_by and command.cause != known:
        draft.emit(events.RebuildFailed(session.id, draft.note((session.id,), command.cause)))
    return Answer()


def rebuild_memory(draft: Draft, actor: Actor, command: commands.RebuildMemory) -> Answer:
    old = draft.resolve(Node, command.record)
    recipe = recipe_for(draft, old, healing=bool(command.healing))
    if recipe is None or command.sources != tuple(draft.public(n.id) for n in recipe.sources):
        return Answer()
    if not (text := recipe.text or command.text):
        raise Invalid(f"{command.record} has to be written anew, and no text was given")
    if (kept := carried_over(draft, old, recipe.sources)) is None:
        return Answer()
    body = draft.body(old)
    healing = draft.resolve(rows.Healing, command.healing) if command.healing else None
    # No model writes a memory's metadata again, so nothing shows that it would be the same.
    same = (text, canonical(recipe.value), {}) == (body.text, canonical(body.value), body.metadata)
    if healing and same and kept == body:
        steps.clear_as_rebuilt(draft, healing, old)
        return Answer((old.id,))
    inherited = restrictions.inherit(draft, [old, *recipe.sources], None)
    if inherited.owners != tuple(filter(None, [body.owner])):
        return Answer()
    node = Node(
        draft.new_id(),
        old.kind,
        State.TENTATIVE,
        old.agent,
        old.source,
        min(old.authority, *(source.authority for source in recipe.sources)),
        draft.now,
        evidence=max(source.evidence for source in recipe.sources),
        # Being rebuilt must not make old news fresh.
        dated=old.dated,
        confidence=old.confidence,
        session=old.session,
        slot=old.line,
        readers=inherited.readers,
        valid_from=old.valid_from,
        valid_until=old.valid_until,
        replaces=old.id,
        held=old.held if healing else (),
        stands_for=old.id,
    )
    body = replace(kept, text=text, value=recipe.value, metadata={}, scope=inherited.scope)
    node = record(draft, node, body, recipe.sources, [])
    if healing:
        # It takes the old one's turn in the contest, so what came later still supersedes it.
        draft.move(node, State.QUARANTINED, Reason.STALE, order=old.order)
        slots.decide_again(draft, old.line, 0)
        draft.emit(
            events.HealingStepped(rows.HealingStep(draft.new_id(), healing.id, rebuilt=(node.id,)))
        )
    else:
        slots.enter(draft, node)
    if draft.node(old.id).state is State.QUARANTINED:
        # The new record lost its slot to a later one, which settles the old one's case too.
        draft.move(old, State.SUPERSEDED, Reason.SUPERSEDED, node.id)
    return Answer((node.id,))
