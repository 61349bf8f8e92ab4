"""What only a ledger of an earlier format needs of a repair.

Format 1 kept only the fact that a record was tainted, and not by which cascades. A space's first
healing therefore reads it twice: once to mark the roots of those cascades, and once to pass the
marks down. Nothing has been cleared of them before then, so every descendant is still tainted.

Formats 1 and 2 walked breadth first, and format 2 erased only after a healing. A space may have
been closed in the middle of either.
"""

from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import TAINTING, Cause, Reason
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.repair.frontier import Frontier
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: Kept as a key's answer is. No key's digest, being hexadecimal, is spelt like it.
_DONE = "recounted"


def needs_recount(tables: Tables) -> bool:
    old = tables.need(rows.Identity, "identity").format < 2
    return old and not tables.find(Answer, f"answer/{_DONE}")


def mark_roots(draft: Draft, row: rows.Row) -> None:
    if isinstance(row, rows.Cascade) and row.cause in TAINTING and not row.counted:
        for root in map(draft.node, row.roots):
            _set(draft, root, {*root.taints, row.id})


def pass_down(draft: Draft, row: rows.Row) -> None:
    if isinstance(row, Node) and row.tainted:
        sources = map(draft.node, (*row.parents, *row.exposures))
        above = {cause for source in sources for cause in source.causes}
        # A later cascade has counted itself, and may have spared the record.
        old = {n for n in above if not (n and draft.need(rows.Cascade, n).counted)}
        taints = set(row.taints) - {0} | old
        _set(draft, row, taints | {0} if row.reason is Reason.ABORTED or not taints else taints)


def finish_recount(draft: Draft) -> None:
    draft.emit(events.Answered(Answer(digest=_DONE)))


def begin_again(draft: Draft, cascade: rows.Cascade, frontier: Frontier) -> None:
    """Walk in log order from all that a breadth-first walk had reached."""
    for step in draft.members(Index.STEPS, cascade.id):
        for number in draft.need(rows.Step, step).reached:
            frontier.add(number)


def erase_the_rest(draft: Draft, healing: rows.Healing) -> int:
    """Begin the erasure that was to follow a healing."""
    first = draft.need(rows.Cascade, healing.causes[0])
    since = (row for row in draft.scan(first.id) if isinstance(row, Node)) if first.also else ()
    late = [node.id for node in since if node.session in first.also]
    return draft.begin_cascade(
        Cause.ERASED,
        (*first.roots, *late),
        restore=False,
        keep=first.keep,
        also=first.also,
        aged=first.aged,
        blameless=first.blameless,
        spares=first.id,
    )


def erasure_of(tables: Tables, cascade: int) -> int:
    """The cascade that did the erasing. In format 2, the next id was that of a healing."""
    if not (cascade and tables.need(rows.Cascade, cascade).erasing):
        return cascade
    last = next(tables.members(Index.STEPS, cascade + 1, reverse=True))
    return tables.need(rows.HealingStep, last).erasure


def _set(draft: Draft, node: Node, taints: set[int]) -> None:
    if taints != set(node.taints):
        draft.emit(events.Recounted(node.id, tuple(sorted(taints))))
