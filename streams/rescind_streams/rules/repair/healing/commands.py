"""Healing a repair, undoing one, and correcting a record."""

from rescind_schema import ids
from rescind_schema.api import commands
from rescind_schema.api.healing import HealingProgress, Rewrite
from rescind_schema.api.records import Healing
from rescind_schema.errors import Invalid
from rescind_schema.stored import events, rows
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import MEMORIES, STAGED, TAINTING, Cause, Kind, Reason, State
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.answers import TakenBack, only
from rescind_streams.rules.context.timeline import tools_of
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.lineage import descendants
from rescind_streams.rules.repair import cascade, rederive
from rescind_streams.rules.repair.healing import report, steps
from rescind_streams.rules.repair.selection import with_copies
from rescind_streams.rules.repair.starting import take_back
from rescind_streams.state.tables import Tables, missing


def heal(draft: Draft, actor: Actor, command: commands.Heal) -> Answer:
    if command.resume:
        healing = draft.resolve(rows.Healing, command.resume)
    else:
        causes = (_repair(draft, command.repair).id,) if command.repair else ()
        rebuilds = command.rebuilds and not command.dry_run
        healing = steps.begin(
            draft, causes, command.clear, judged=command.judged, rebuilds=rebuilds
        )
    answers = steps.Answers(
        {ids.number(draft.prefix, name): clear for name, clear in command.verdicts.items()},
        {ids.number(draft.prefix, name) for name in command.tried},
        gone=command.give_up or not healing.lease,
        assumed=command.dry_run,
    )
    steps.advance(draft, healing, answers)
    while command.dry_run and not (healing := draft.need(rows.Healing, healing.id)).done:
        cascade.advance(draft)
        steps.advance(draft, healing, answers)
    return Answer((healing.id,))


def progress(tables: Tables, command: commands.Heal, decided: Decided) -> HealingProgress:
    healing = tables.need(rows.Healing, only(decided.answer))
    if command.dry_run:
        cases = [
            c for step in report.steps_of(tables, healing.id) for c in report.cases(tables, step)
        ]
        result = None if cases else report.healed(tables, healing, dry_run=True)
        return HealingProgress(id=None, to_judge=cases, result=result)
    name = tables.public(healing.id)
    if healing.done:
        return HealingProgress(id=name, result=report.healed(tables, healing, dry_run=False))
    last = next(report.steps_of(tables, healing.id, reverse=True), rows.HealingStep(0, 0))
    rewrites = [
        Rewrite(
            id=tables.public(node.id),
            sessions=[tables.public(n) for n in rederive.sessions_in_the_way(tables, node)],
        )
        for node in map(tables.node, last.to_rebuild)
    ]
    return HealingProgress(id=name, to_judge=report.cases(tables, last), to_rebuild=rewrites)


def undo(draft: Draft, actor: Actor, command: commands.Undo) -> Answer:
    repair = _repair(draft, command.repair)
    erased = all(draft.node(root).doomed for root in repair.roots)
    if repair.cause is Cause.ERASED or repair.erasing or erased:
        raise Invalid(f"what {command.repair} took back was erased, and that cannot be undone")
    if repair.cause is Cause.ABORTED:
        raise Invalid(f"{command.repair} is an aborted transaction; write its records again")
    note = draft.note(
        tuple(n for n in repair.roots if not draft.node(n).erased), command.note, command.by
    )
    if repair.correction and not draft.node(repair.correction).tainted:
        take_back(draft, Cause.REVOKED, (repair.correction,))
    return Answer((steps.begin(draft, (repair.id,), None, note=note).id,))


def undone(tables: Tables, command: commands.Undo, decided: Decided) -> Healing:
    healing = tables.need(rows.Healing, only(decided.answer))
    return report.healed(tables, healing, dry_run=command.dry_run)


def correct(draft: Draft, actor: Actor, command: commands.Correct) -> Answer:
    """The correction is the operator's word. It has no edges, so no taint reaches it."""
    old = draft.resolve(Node, command.record)
    tools = tools_of(draft, old)
    if old.doomed or old.state in STAGED:
        raise Invalid(f"{command.record} is {'erased' if old.doomed else 'not yet committed'}")
    if old.is_recap or (old.voice and len(tools) != 1) or (old.deed and old.deed.turn):
        raise Invalid(
            f"{command.record} is not a memory, an observation or the result of one call; revoke it"
        )
    if old.kind in MEMORIES and not (old.order or old.held):
        raise Invalid(
            f"{command.record} never committed, so it has no place to take; remember anew"
        )
    if standing := old.tainted and descendants.latest(draft, old):
        raise Invalid(f"{draft.public(standing.id)} stands for {command.record}; correct that one")
    was, number = draft.body(old), draft.new_id()
    new = Node(
        number,
        old.kind if old.kind in MEMORIES else Kind.OBSERVATION,
        State.QUARANTINED if old.kind in MEMORIES else State.RAW,
        old.agent,
        tools[0] if tools else old.source,
        draft.trust(tools[0]) if tools else old.authority,
        draft.now,
        evidence=old.evidence if old.kind in MEMORIES else number,
        dated=old.dated,
        confidence=old.confidence,
        slot=old.line if old.kind in MEMORIES else 0,
        readers=old.readers,
        valid_from=old.valid_from,
        valid_until=old.valid_until,
        replaces=old.id,
        order=old.order,
        confirmed=old.confirmed,
        held=(*old.held, draft.now) if old.live else old.held,
        suspended=old.suspended,
        stands_for=old.id,
    )
    metadata = was.metadata if command.metadata is None else command.metadata
    body = Body(
        command.text, was.owner, was.subject, was.attribute, command.value, metadata, was.scope
    )
    draft.attach_body(number, body)
    draft.emit(events.Recorded(new))
    if old.kind in MEMORIES and not old.order:
        # The old one had been put out of the running for good.
        draft.move(new, State.SUPERSEDED, Reason.SUPERSEDED, old.cause)
    note = draft.note((old.id, number), command.note, command.by)
    roots = with_copies(draft, [old.id])
    return TakenBack(take_back(draft, Cause.REVOKED, roots, note=note, correction=number)).answer()


def _repair(tables: Tables, public_id: str) -> rows.Cascade:
    found = tables.find(rows.Cascade, ids.number(tables.prefix, public_id))
    if found is None or found.cause not in TAINTING:
        raise missing(public_id, "repair")
    return found
