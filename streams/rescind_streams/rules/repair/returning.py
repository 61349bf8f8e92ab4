"""Putting a cleared record back as it stood, in a space that has moved on since."""

from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Node, Standing
from rescind_schema.stored.vocabulary import MEMORIES, STAGED, Cause, Grounds, Kind, Reason, State
from rescind_streams.rules.context.timeline import Timeline
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage.ancestry import TAKEN_BACK
from rescind_streams.rules.lineage.restrictions import inherit
from rescind_streams.rules.records import slots
from rescind_streams.state.tables import Tables

_WITHHELD = Standing(State.QUARANTINED, Reason.BAD_PARENT)
_AGED = Standing(State.REVOKED, Reason.AGED)


def is_clean(tables: Tables, session: rows.Session) -> bool:
    """One that was rebuilt in part has turns that never saw those before them."""
    halfway = session.rebuild and tables.need(rows.Rebuild, session.rebuild).whole is not None
    return not (halfway or any(node.tainted for node in Timeline(tables, session).frontier()))


class Returns:
    """Slots are decided again when that can wait no longer, so `finish` must be called."""

    def __init__(self, draft: Draft, by: int, *, restore: bool) -> None:
        """`by` is the healing or the cascade that gives records back."""
        self._draft, self._by, self._restore = draft, by, restore
        self._undecided: dict[int, None] = {}
        #: The memories that have lost their slots to those which came back.
        self.displaced: list[int] = []
        self._roots: dict[int, frozenset[int]] = {}

    def names(self, cascade: int, node: Node) -> bool:
        """Whether a record is among those that a cascade started from."""
        if cascade not in self._roots:
            roots = self._draft.need(rows.Cascade, cascade).roots if cascade else ()
            self._roots[cascade] = frozenset(roots)
        return node.id in self._roots[cascade]

    def lift(self, node: Node, lifted: set[int], grounds: Grounds, support: int = 0) -> Node:
        """Take some causes off a record and, if they were the last, give it back."""
        draft = self._draft
        left = tuple(cause for cause in node.taints if cause not in lifted)
        if not left and self._waits_for_a_slot(node):
            self.finish()
        draft.emit(events.Cleared(node.id, self._by, grounds, left, support))
        if left:
            self._soften(node, left)
        elif node.erased:
            lost = node.standing is not None and node.standing.state is State.SUPERSEDED
            self._move(node, node.standing if lost and node.standing else _AGED)
        elif node.kind in MEMORIES and node.order:
            self._enter_again(node)
        else:
            self._move(node, self._as_recorded(node))
        return draft.node(node.id)

    def finish(self) -> None:
        for line in self._undecided:
            before = slots.holders(self._draft, line)
            slots.decide_again(self._draft, line, self._by, restore=self._restore)
            self.displaced += (node.id for node in before if not self._draft.node(node.id).live)
        self._undecided.clear()

    def _waits_for_a_slot(self, node: Node) -> bool:
        """Whether a memory stands or falls with a parent whose slot may be undecided."""
        parents = map(self._draft.node, node.parents) if self._undecided and node.order else ()
        return any(
            parent.kind not in MEMORIES
            or (parent.line != node.line and parent.line in self._undecided)
            for parent in parents
        )

    def _soften(self, node: Node, left: tuple[int, ...]) -> None:
        """Leave a record as the remaining causes alone would have."""
        draft = self._draft
        naming = {draft.need(rows.Cascade, c).cause for c in left if self.names(c, node)}
        if node.erased or node.reason is Reason.ABORTED or naming - {Cause.QUARANTINED}:
            return
        falls = any(draft.node(parent).state is State.REVOKED for parent in node.parents)
        if node.state is State.REVOKED and falls:
            self._move(node, Standing(State.REVOKED, Reason.BAD_PARENT, node.cause))
        elif node.state is State.REVOKED or node.reason in TAKEN_BACK:
            lost = node.standing is not None and node.standing.state is State.SUPERSEDED
            state = State.SUPERSEDED if lost else State.QUARANTINED
            self._move(node, Standing(state, Reason.QUARANTINED if naming else Reason.BAD_PARENT))

    def _as_recorded(self, node: Node) -> Standing:
        """Of what is in no contest. One that was refused, or never got to commit, stays out."""
        if node.standing:
            return _WITHHELD if node.standing.state in STAGED else node.standing
        if node.kind is Kind.OBSERVATION:
            # Format 1 did not keep how it stood, and it may have been refused for mixing owners.
            sources = [self._draft.node(n) for n in (*node.parents, *node.exposures)]
            if len(inherit(self._draft, sources, self._draft.body(node).owner).owners) > 1:
                return _WITHHELD
        return _WITHHELD if node.kind in MEMORIES else Standing(State.RAW)

    def _enter_again(self, node: Node) -> None:
        draft, stood = self._draft, node.standing
        lost = stood is not None and stood.state is State.SUPERSEDED
        if lapsed := slots.lapsed_parent(draft, node):
            stale = stood if lost and stood else Standing(State.QUARANTINED, Reason.STALE, lapsed)
            self._move(node, stale, orphaned=node.orphaned or draft.new_id())
        elif slots.is_alone(node):
            mature = stood is not None and stood.state is State.ACTION_SAFE
            state = State.ACTION_SAFE if mature else slots.live_state(draft, node)
            self._move(node, Standing(state), orphaned=0)
        else:
            self._move(node, stood if lost and stood else _WITHHELD, orphaned=0)
        if not slots.is_alone(node):
            self._undecided[node.line] = None

    def _move(self, node: Node, to: Standing, *, orphaned: int | None = None) -> None:
        self._draft.move(node, to.state, to.reason, to.cause, orphaned=orphaned, returning=True)
