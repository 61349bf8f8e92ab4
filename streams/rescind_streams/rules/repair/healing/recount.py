"""Finding out which cascades reach the records that were tainted in format 1.

That format kept only the fact. A space's first healing therefore reads it twice: once to mark the
roots of each cascade, and once to pass the marks down. Nothing has been cleared before then, so
every descendant of a root is still tainted.
"""

from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Answer, Node
from rescind_schema.stored.vocabulary import TAINTING, Reason
from rescind_streams.rules.draft import Draft
from rescind_streams.state.tables import Tables

#: Kept as a key's answer is. No key's digest, being hexadecimal, is spelt like it.
_DONE = "recounted"


def is_needed(tables: Tables) -> bool:
    old = tables.need(rows.Identity, "identity").format < 2
    return old and not tables.find(Answer, f"answer/{_DONE}")


def mark_roots(draft: Draft, row: rows.Row) -> None:
    if isinstance(row, rows.Cascade) and row.cause in TAINTING and not row.counted:
        for root in map(draft.node, row.roots):
            _set(draft, root, {*root.taints, row.id})


def pass_down(draft: Draft, row: rows.Row) -> None:
    if isinstance(row, Node) and row.tainted:
        sources = map(draft.node, (*row.parents, *row.exposures))
        taints = (set(row.taints) - {0}).union(*(source.causes for source in sources))
        _set(draft, row, taints | {0} if row.reason is Reason.ABORTED or not taints else taints)


def finish(draft: Draft) -> None:
    draft.emit(events.Answered(Answer(digest=_DONE)))


def _set(draft: Draft, node: Node, taints: set[int]) -> None:
    if taints != set(node.taints):
        draft.emit(events.Recounted(node.id, tuple(sorted(taints))))
