"""Healing a repair, undoing one, and correcting a record."""

from collections.abc import Iterable

from msgspec.structs import replace

from rescind_schema import ids
from rescind_schema.api import commands
from rescind_schema.api.healing import HealingProgress, Rewrite
from rescind_schema.api.records import Healing
from rescind_schema.errors import Invalid
from rescind_schema.stored import events, rows
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import MEMORIES, STAGED, Cause, Kind, Reason, State
from rescind_schema.values import canonical
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.answers import TakenBack, only
from rescind_streams.rules.context.timeline import tools_of
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.lineage import descendants
from rescind_streams.rules.repair import receipts, rederive
from rescind_streams.rules.repair.cascade import take_back
from rescind_streams.rules.repair.healing import report, steps
from rescind_streams.rules.repair.report import listed
from rescind_streams.rules.repair.selection import repair_named, with_copies
from rescind_streams.rules.text.echoes import Text
from rescind_streams.state.tables import Tables


def heal(draft: Draft, actor: Actor, command: commands.Heal) -> Answer:
    if command.resume:
        healing = draft.resolve(rows.Healing, command.resume)
    else:
        causes = (repair_named(draft, command.repair).id,) if command.repair else ()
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
    repair, remark = repair_named(draft, command.repair), (command.note, command.by)
    if command.in_doubt:
        note = draft.note(_unerased(draft, listed(draft, repair.id, "in_doubt")), *remark)
        return Answer((steps.begin(draft, (repair.id,), None, note=note, releases=True).id,))
    check_undoable(draft, repair)
    note, lost = draft.note(_unerased(draft, repair.roots), *remark), []
    if repair.correction and not draft.node(repair.correction).tainted:
        lost.append(take_back(draft, Cause.REVOKED, (repair.correction,)))
    return Answer((steps.begin(draft, (repair.id,), None, note=note).id, *lost))


def check_undoable(tables: Tables, repair: rows.Cascade) -> None:
    name, erased = tables.public(repair.id), all(tables.node(n).doomed for n in repair.roots)
    if repair.cause is Cause.ERASED or repair.erasing or erased:
        raise Invalid(f"what {name} took back was erased, and that cannot be undone")
    if repair.cause is Cause.ABORTED:
        raise Invalid(f"{name} is an aborted transaction; write its records again")


def _unerased(tables: Tables, numbers: Iterable[int]) -> tuple[int, ...]:
    return tuple(number for number in numbers if not tables.node(number).erased)


def undone(tables: Tables, command: commands.Undo, decided: Decided) -> Healing:
    """The answer has the healing, and then the cascade that revoked a correction, if any did."""
    number, *lost = decided.answer.ids
    healed = report.healed(tables, tables.need(rows.Healing, number), dry_run=command.dry_run)
    if not lost:
        return healed
    repair = receipts.repair(tables, TakenBack(lost[0]).answer(), dry_run=command.dry_run)
    return replace(healed, repair=repair)


def check_correctable(tables: Tables, old: Node) -> None:
    name = tables.public(old.id)
    if old.doomed or old.state in STAGED:
        raise Invalid(f"{name} is {'erased' if old.doomed else 'not yet committed'}")
    if (
        old.is_recap
        or (old.voice and len(tools_of(tables, old)) != 1)
        or (old.deed and old.deed.turn)
    ):
        raise Invalid(
            f"{name} is not a memory, an observation or the result of one call; revoke it"
        )
    if old.kind in MEMORIES and not (old.order or old.held):
        raise Invalid(f"{name} never committed, so it has no place to take; remember anew")
    if standing := old.tainted and descendants.latest(tables, old):
        raise Invalid(f"{tables.public(standing.id)} stands for {name}; correct that one")


def _check_correction(was: Body, command: commands.Correct) -> None:
    """Nothing of the wrong value may be carried over unnoticed."""
    if not command.text.strip() and command.value is None:
        raise Invalid("a correction needs its text; to leave nothing in its place, revoke it")
    if was.value is None:
        return
    old = Text(was.value)
    if canonical(command.value) == canonical(was.value):
        if Text(was.text).holds(old) and not Text(command.text).holds(old):
            raise Invalid("the text no longer says the old value; give the new `value` too")
    elif command.metadata is None and canonical(was.value) in map(canonical, was.metadata.values()):
        raise Invalid("its metadata has the old value too; give the right `metadata`")


def correct(draft: Draft, actor: Actor, command: commands.Correct) -> Answer:
    """The correction is the operator's word. It has no edges, so no taint reaches it."""
    old = draft.resolve(Node, command.record)
    check_correctable(draft, old)
    _check_correction(draft.body(old), command)
    tools = tools_of(draft, old)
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
