"""The checks that a memory passes on its way to being believed, and how a transaction ends."""

from msgspec.structs import replace

from rescind_schema import limits
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import STAGED, Cause, Reason, State
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage.ancestry import Ancestry, Fault, expired
from rescind_streams.rules.records import slots
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables


def open_transactions(tables: Tables) -> list[rows.Transaction]:
    return [tables.need(rows.Transaction, n) for n in tables.members(Index.OPEN_TRANSACTIONS)]


def lapsed(tables: Tables) -> list[rows.Transaction]:
    """A lease that ends later than any may was taken under a clock that ran fast."""
    if not next(tables.members(Index.OPEN_TRANSACTIONS), 0):
        return []
    latest = tables.now + 2 * limits.LEASE_SECONDS * 1e6
    return [row for row in open_transactions(tables) if not tables.now < row.expires <= latest]


def abort_lapsed(draft: Draft) -> None:
    for transaction in lapsed(draft):
        abort(draft, transaction)


def abort(draft: Draft, transaction: rows.Transaction) -> None:
    draft.emit(events.TransactionChanged(replace(transaction, open=False)))
    _take_back(draft, list(draft.members(Index.STAGED, transaction.id)))


def _take_back(draft: Draft, numbers: list[int]) -> None:
    """End records that will never commit, and repair whatever came from having read them."""
    for node in map(draft.node, numbers):
        if node.state in STAGED:
            draft.move(node, State.REVOKED, Reason.ABORTED)
        sources = [draft.node(number) for number in (*node.parents, *node.exposures)]
        if node.state in STAGED or any(source.tainted for source in sources):
            draft.emit(events.Reached(node.id, node.cascade, node.declared, True, node.doomed))
        aborted = node.state in STAGED or any(0 in source.causes for source in sources)
        if node.taints and aborted and 0 not in node.taints:
            # Undoing the revocation that had reached it must not undo its abort.
            draft.emit(events.Recounted(node.id, (0, *node.taints)))
    own = set(numbers)
    roots = tuple(
        number
        for number in numbers
        if any(child not in own for child in draft.members(Index.CHILDREN, number))
        and not draft.node(number).challenging
    )
    if roots:
        draft.begin_cascade(Cause.ABORTED, roots)


def commit_all(draft: Draft, numbers: list[int], changed: Fault | None, *, partial: bool) -> Answer:
    start = draft.mark()
    failures = check_all(draft, numbers, changed)
    if failures and not partial and len(numbers) > 1:
        draft.roll_back(start)
        for number, fault in failures.items():
            node = draft.node(number)
            # A dispute has to reach the gate even so. Other losers stay out of the running, or a
            # later revocation could commit one record of a transaction without the rest.
            if fault.reason is Reason.DISPUTED and _would_dispute(draft, node, numbers):
                slots.enter(draft, node)
            else:
                fail(draft, node, fault)
        _take_back(draft, numbers)
    elif failures:
        _take_back_dirty_reads(draft, numbers, list(failures))
    return answer_of(numbers, failures)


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


def check_all(draft: Draft, numbers: list[int], changed: Fault | None) -> dict[int, Fault]:
    """Commit each record that passes, in order, so that each sees those before it."""
    failures = {}
    for number in numbers:
        node = draft.node(number)
        if fault := _check(draft, node, changed):
            fail(draft, node, fault)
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
    if node.erased:
        return Fault(Reason.EXPIRED)
    parents = list(map(tables.node, node.parents)) if node.parents else ()
    for parent in parents:
        if parent.state is State.QUARANTINED:
            return Fault(Reason.BAD_PARENT, parent.id)
    for parent in parents:
        # One that retention has destroyed can no longer pass on its owner and its scope.
        if parent.state is State.SUPERSEDED or parent.erased:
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
    # A record that says when it began, as well as when it ended, is kept as history.
    late = node.valid_from is None and expired(node, tables.now)
    return Fault(Reason.EXPIRED) if late else None


def _replaced_already(tables: Tables, node: Node) -> bool:
    old = tables.node(node.replaces)
    if old.erased or old.state in (State.SUPERSEDED, State.REVOKED):
        return True
    # One that replaces another is in no group of repeats.
    single = slots.contenders(tables, node.line, skip=lambda group: True)
    rivals = [h for h in single if h.live and h.replaces == old.id]
    return any(slots.claim(tables, node).conflicts(slots.claim(tables, h)) for h in rivals)


def fail(draft: Draft, node: Node, fault: Fault) -> None:
    if node.state is not State.REVOKED:
        draft.move(node, State.QUARANTINED, fault.reason, fault.culprit)


def answer_of(numbers: list[int], failures: dict[int, Fault]) -> Answer:
    for number, fault in failures.items():
        return Answer(tuple(numbers), fault.reason, number)
    return Answer(tuple(numbers))
