"""Transactions, and the checks that a memory passes on its way to being believed."""

from msgspec.structs import replace

from rescind_schema import commands, events, limits, rows
from rescind_schema.errors import Invalid
from rescind_schema.rows import Answer, Node
from rescind_schema.values import micros
from rescind_schema.words import STAGED, Cause, Kind, Reason, State
from rescind_streams.protocol import slots
from rescind_streams.protocol.actor import Actor
from rescind_streams.protocol.ancestry import Ancestry, Fault, expired
from rescind_streams.protocol.draft import Draft
from rescind_streams.protocol.staging import stage
from rescind_streams.protocol.timeline import exposures, give, reads_of
from rescind_streams.protocol.view import View
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables


def observe(draft: Draft, actor: Actor, command: commands.Observe) -> Answer:
    actor.check_open(draft.now)
    actor.check_current()
    node = stage(draft, actor, command.memory, Kind.OBSERVATION, exposures(draft, actor))
    if node.reason:
        _fail(draft, node, Fault(node.reason, node.cause))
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
        return _commit(draft, numbers, None, partial=command.partial)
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
    failures = _check_all(draft, numbers, _changed_reads(draft, actor, command.slots))
    draft.roll_back(start)
    for node in map(draft.node, numbers):
        if node.state in STAGED:
            state = State.TENTATIVE if node.id in failures else State.VALIDATED
            draft.move(node, state, node.reason, node.cause)
    return _answer(numbers, failures)


def commit(draft: Draft, actor: Actor, command: commands.Commit) -> Answer:
    transaction = actor.need_transaction()
    numbers = list(draft.members(Index.STAGED, transaction.id))
    if transaction.open and draft.now >= transaction.expires:
        _abort(draft, transaction)
    if not draft.need(rows.Transaction, transaction.id).open:
        lost = [n for n in map(draft.node, numbers) if n.reason is Reason.ABORTED]
        return _answer(numbers, {node.id: Fault(Reason.ABORTED) for node in lost})
    changed = _changed_reads(draft, actor, command.slots)
    draft.emit(events.TransactionChanged(replace(transaction, open=False)))
    return _commit(draft, numbers, changed, partial=command.partial)


def abort(draft: Draft, actor: Actor, command: commands.Abort) -> Answer:
    if actor.need_transaction().open:
        _abort(draft, actor.need_transaction())
    return Answer()


def open_transactions(tables: Tables) -> list[rows.Transaction]:
    return [tables.need(rows.Transaction, n) for n in tables.members(Index.OPEN_TRANSACTIONS)]


def lapsed(tables: Tables) -> list[rows.Transaction]:
    return [row for row in open_transactions(tables) if row.expires <= tables.now]


def abort_lapsed(draft: Draft) -> None:
    for transaction in lapsed(draft):
        _abort(draft, transaction)


def _abort(draft: Draft, transaction: rows.Transaction) -> None:
    draft.emit(events.TransactionChanged(replace(transaction, open=False)))
    _take_back(draft, list(draft.members(Index.STAGED, transaction.id)))


def _take_back(draft: Draft, numbers: list[int]) -> None:
    """End records that will never commit, and repair whatever came from having read them."""
    for node in map(draft.node, numbers):
        if node.state in STAGED:
            draft.move(node, State.REVOKED, Reason.ABORTED)
        if node.state in STAGED or any(draft.node(parent).tainted for parent in node.parents):
            draft.emit(events.Reached(node.id, node.cascade, node.declared, True, node.doomed))
    own = set(numbers)
    roots = tuple(
        number
        for number in numbers
        if any(child not in own for child in draft.members(Index.CHILDREN, number))
        and not draft.node(number).challenging
    )
    if roots:
        draft.begin_cascade(Cause.ABORTED, roots)


def _commit(draft: Draft, numbers: list[int], changed: Fault | None, *, partial: bool) -> Answer:
    start = draft.mark()
    failures = _check_all(draft, numbers, changed)
    if failures and not partial and len(numbers) > 1:
        draft.roll_back(start)
        for number, fault in failures.items():
            node = draft.node(number)
            # A dispute has to reach the gate even so. Other losers stay out of the running, or a
            # later revocation could commit one record of a transaction without the rest.
            if fault.reason is Reason.DISPUTED and _would_dispute(draft, node, numbers):
                slots.enter(draft, node)
            else:
                _fail(draft, node, fault)
        _take_back(draft, numbers)
    elif failures:
        _take_back_dirty_reads(draft, numbers, list(failures))
    return _answer(numbers, failures)


def _take_back_dirty_reads(draft: Draft, numbers: list[int], failed: list[int]) -> None:
    own = set(numbers)
    read = [n for n in failed if any(c not in own for c in draft.members(Index.CHILDREN, n))]
    _take_back(draft, read)


def _would_dispute(draft: Draft, node: Node, siblings: list[int]) -> bool:
    start = draft.mark()
    slots.enter(draft, node)
    disputes = draft.node(node.id).challenging
    draft.roll_back(start)
    return disputes and set(node.parents).isdisjoint(siblings)


def _check_all(draft: Draft, numbers: list[int], changed: Fault | None) -> dict[int, Fault]:
    """Commit each record that passes, in order, so that each sees those before it."""
    failures = {}
    for number in numbers:
        node = draft.node(number)
        if fault := _check(draft, node, changed):
            _fail(draft, node, fault)
            failures[number] = fault
            continue
        slots.enter(draft, node)
        node = draft.node(number)
        if node.reason:
            failures[number] = Fault(node.reason, node.cause)
    return failures


def _check(tables: Tables, node: Node, changed: Fault | None) -> Fault | None:
    if node.tainted or ((node.parents or node.exposures) and Ancestry(tables).tainted(node)):
        return Fault(Reason.BAD_PARENT, node.cause)
    parents = list(map(tables.node, node.parents)) if node.parents else ()
    for parent in parents:
        if parent.state is State.QUARANTINED:
            return Fault(Reason.BAD_PARENT, parent.id)
    for parent in parents:
        if parent.state is State.SUPERSEDED:
            return Fault(Reason.STALE, parent.id)
    if node.replaces and _replaced_already(tables, node):
        return Fault(Reason.STALE, node.replaces)
    if changed:
        return changed
    if node.reason:
        return Fault(node.reason)
    policy = tables.policy
    if node.confidence < policy.min_confidence and node.authority < policy.min_authority:
        return Fault(Reason.WEAK_EVIDENCE)
    return Fault(Reason.EXPIRED) if expired(node, tables.now) else None


def _replaced_already(tables: Tables, node: Node) -> bool:
    old = tables.node(node.replaces)
    if old.erased or old.state in (State.SUPERSEDED, State.REVOKED):
        return True
    rivals = [h for h in slots.holders(tables, node.line) if h.replaces == old.id]
    return any(slots.claim(tables, node).conflicts(slots.claim(tables, h)) for h in rivals)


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


def _fail(draft: Draft, node: Node, fault: Fault) -> None:
    if node.state is not State.REVOKED:
        draft.move(node, State.QUARANTINED, fault.reason, fault.culprit)


def _answer(numbers: list[int], failures: dict[int, Fault]) -> Answer:
    for number, fault in failures.items():
        return Answer(tuple(numbers), fault.reason, number)
    return Answer(tuple(numbers))


def _check_size(count: int, size: int) -> None:
    if count > limits.TRANSACTION_RECORDS or size > limits.TRANSACTION_BYTES:
        raise Invalid(
            f"a transaction may hold {limits.TRANSACTION_RECORDS:,} records and "
            f"{limits.TRANSACTION_BYTES:,} bytes, and this one would have {count:,} and "
            f"{size:,}; split it"
        )
