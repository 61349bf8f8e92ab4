"""Observing and remembering, alone or in a transaction."""

from msgspec.structs import replace

from rescind_schema import limits
from rescind_schema.api import commands
from rescind_schema.errors import Invalid
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Answer
from rescind_schema.stored.vocabulary import STAGED, Kind, Reason, State
from rescind_schema.values import micros
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.answers import only
from rescind_streams.rules.context.senders import exposures
from rescind_streams.rules.context.timeline import give, reads_of
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.lineage.ancestry import Fault
from rescind_streams.rules.reads.visibility import View
from rescind_streams.rules.records import commit as checks
from rescind_streams.rules.records.staging import stage
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables


def observe(draft: Draft, actor: Actor, command: commands.Observe) -> Answer:
    actor.check_open(draft.now)
    actor.check_current()
    node = stage(draft, actor, command.memory, Kind.OBSERVATION, exposures(draft, actor))
    if node.reason:
        checks.fail(draft, node, Fault(node.reason, node.cause))
        return Answer((node.id,), node.reason, node.id)
    if actor.tracked:
        give(draft, actor, [node])
    return Answer((node.id,))


def remember(draft: Draft, actor: Actor, command: commands.Remember) -> Answer:
    actor.check_open(draft.now)
    actor.check_current()
    start = draft.mark()
    exposed = exposures(draft, actor)
    numbers = [stage(draft, actor, m, m.kind, exposed).id for m in command.memories]
    count, size = len(numbers), draft.content_since(start)
    if actor.transaction is None:
        _check_size(count, size)
        return checks.commit_all(draft, numbers, None, partial=command.partial)
    count, size = count + actor.transaction.records, size + actor.transaction.size
    _check_size(count, size)
    draft.emit(events.TransactionChanged(replace(actor.transaction, records=count, size=size)))
    return Answer(tuple(numbers))


def begin(draft: Draft, actor: Actor, command: commands.Begin) -> Answer:
    expires = draft.now + round((command.lease or draft.policy.lease_seconds) * 1e6)
    row = rows.Transaction(draft.new_id(), actor.writer.name, actor.session_id, expires)
    draft.emit(events.TransactionChanged(row))
    return Answer((row.id,))


def validate(draft: Draft, actor: Actor, command: commands.Validate) -> Answer:
    transaction = actor.need_transaction()
    actor.check_open(draft.now)
    numbers = list(draft.members(Index.STAGED, transaction.id))
    start = draft.mark()
    failures = checks.check_all(draft, numbers, _changed_reads(draft, actor, command.slots))
    draft.roll_back(start)
    for node in map(draft.node, numbers):
        if node.state in STAGED:
            state = State.TENTATIVE if node.id in failures else State.VALIDATED
            draft.move(node, state, node.reason, node.cause)
    return checks.answer_of(numbers, failures)


def commit(draft: Draft, actor: Actor, command: commands.Commit) -> Answer:
    transaction = actor.need_transaction()
    numbers = list(draft.members(Index.STAGED, transaction.id))
    if transaction.open and draft.now >= transaction.expires:
        checks.abort(draft, transaction)
    if not draft.need(rows.Transaction, transaction.id).open:
        lost = [n for n in map(draft.node, numbers) if n.reason is Reason.ABORTED]
        return checks.answer_of(numbers, {node.id: Fault(Reason.ABORTED) for node in lost})
    changed = _changed_reads(draft, actor, command.slots)
    draft.emit(events.TransactionChanged(replace(transaction, open=False)))
    return checks.commit_all(draft, numbers, changed, partial=command.partial)


def abort(draft: Draft, actor: Actor, command: commands.Abort) -> Answer:
    if actor.need_transaction().open:
        checks.abort(draft, actor.need_transaction())
    return Answer()


def _changed_reads(
    tables: Tables, actor: Actor, slots_read: tuple[commands.SlotRead, ...]
) -> Fault | None:
    for read in reads_of(tables, actor.need_transaction()):
        for node in map(tables.node, read.records):
            if node.tainted or (node.held and not node.live and node.held[-1] >= read.time):
                return Fault(Reason.STALE, node.id)
    outside = actor._replace(transaction=None)
    for slot in slots_read:
        at = micros(slot.valid_at) if slot.valid_at else None
        view = View(tables, outside, slot, isolation=slot.isolation, at=at)
        found = view.belief(slot.subject, slot.attribute, but=actor.transaction_id)
        if (tables.public(found.id) if found else None) != slot.found:
            return Fault(Reason.STALE, found.id if found else 0)
    return None


def _check_size(count: int, size: int) -> None:
    if count > limits.TRANSACTION_RECORDS or size > limits.TRANSACTION_BYTES:
        raise Invalid(
            f"a transaction may hold {limits.TRANSACTION_RECORDS:,} records and "
            f"{limits.TRANSACTION_BYTES:,} bytes, and this one would have {count:,} and "
            f"{size:,}; split it"
        )


def begun(tables: Tables, command: commands.Begin, decided: Decided) -> str:
    return tables.public(only(decided.answer))
