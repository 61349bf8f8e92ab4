"""Running a slot's contest on the tables, and recording how it came out.

Memories that agree all stay holders, and one fact may be remembered thousands of times. So those
with the same value, readers and authority form a *group of repeats*, and one of a group answers for
the rest wherever only those three matter.
"""

from collections.abc import Callable, Iterator
from itertools import islice

from rescind_schema.stored import events
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import MEMORIES, Cause, Reason, State
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lifecycle import ACTION_SAFE, COMMITTED
from rescind_streams.rules.lineage.ancestry import displaced, has_aged, valid
from rescind_streams.rules.records.contest import Claim, Contest, is_beside
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: Most values have no children but their successor. Looking at a few saves starting a cascade.
_CHILDREN_LOOKED_AT = 8


def members(tables: Tables, line: int) -> list[Node]:
    """The records of a slot, oldest first."""
    return _listed(tables, line, Index.SLOT)


def contenders(
    tables: Tables, line: int, skip: Callable[[Node], bool] = lambda node: False
) -> list[Node]:
    """Its holders and their challengers, oldest first, less the groups that `skip` is true of."""
    nodes, groups = _single_and_grouped(tables, line)
    for group in groups:
        if not skip(next(_repeats(tables, group))):
            nodes += _repeats(tables, group)
    return sorted(nodes, key=lambda node: node.id) if groups else nodes


def latest_rivals(tables: Tables, node: Node, most: int) -> list[Node]:
    """The holders and challengers that conflict with a record, newest first."""
    nodes, groups = _single_and_grouped(tables, node.line)
    for group in groups:
        nodes += islice(_repeats(tables, group, reverse=True), most)
    own = claim(tables, node)
    others = (n for n in nodes if n.id != node.id and (n.live or n.challenging))
    rivals = (other for other in others if own.conflicts(claim(tables, other)))
    return sorted(rivals, key=lambda rival: -rival.id)[:most]


def holders(tables: Tables, line: int) -> list[Node]:
    return [node for node in contenders(tables, line) if node.live]


class Rivals:
    """The holders of a slot that are valid at one time, for many records to be compared with."""

    def __init__(self, tables: Tables, line: int, at: int) -> None:
        self._tables, self._at = tables, at
        single, groups = _single_and_grouped(tables, line)
        # The latest value of a history overrides all the others, so it is tried first.
        self._single = sorted((n for n in single if n.live and valid(n, at)), key=_latest_first)
        latest = (next(_repeats(tables, group, reverse=True)) for group in groups)
        self._groups = [claim(tables, node) for node in sorted(latest, key=_latest_first)]

    def of(self, mine: Claim) -> Iterator[Node]:
        """Less the groups of repeats that simply agree with it. There may be thousands in one."""
        yield from self._single
        for group in self._groups:
            if mine.agreement is None or group.agreement != mine.agreement:
                repeats = _repeats(self._tables, group.node.repeats, reverse=True)
                yield from (node for node in repeats if valid(node, self._at))


def _latest_first(node: Node) -> tuple[int, int]:
    return -(node.created if node.valid_from is None else node.valid_from), -node.order


def samples(
    tables: Tables, line: int, accept: Callable[[Node], bool], *, newest: bool
) -> list[Node]:
    """Its holders, but of each group only the newest or the oldest that `accept` takes."""
    nodes, groups = _single_and_grouped(tables, line)
    best = (next(filter(accept, _repeats(tables, g, reverse=newest)), None) for g in groups)
    return [node for node in (*nodes, *best) if node and node.live]


def group_for(tables: Tables, new: Claim) -> int:
    """The group of repeats that a record joins as it is staged, or starts; or else 0."""
    node = new.node
    if new.agreement is None:
        return 0
    _, groups = _single_and_grouped(tables, node.slot)
    latest = [next(_repeats(tables, group, reverse=True)) for group in groups]
    # The record before it may be staged too, and so in no index of what is live.
    latest += map(tables.node, islice(tables.members(Index.SLOT, node.slot, reverse=True), 1))
    for other in latest:
        if (
            (other.readers, other.authority) == (node.readers, node.authority)
            and (other.state is live_state(tables, node) or not other.live)
            and _agrees(tables, other, new)
        ):
            return other.repeats or node.id
    return 0


def _agrees(tables: Tables, node: Node, other: Claim | None) -> bool:
    if other is None or other.agreement is None or node.erased:
        return False
    return claim(tables, node).agreement == other.agreement


def _listed(tables: Tables, line: int, index: Index) -> list[Node]:
    first = tables.node(line)
    if not first.shared:
        return [first]
    nodes = [tables.node(number) for number in tables.members(index, line)]
    return nodes if first.slot else [first, *nodes]


def _single_and_grouped(tables: Tables, line: int) -> tuple[list[Node], list[int]]:
    """The contenders that are in no group, and the groups that have a live record."""
    nodes = _listed(tables, line, Index.HOLDERS)
    single = [n for n in nodes if not n.repeated or n.challenging or (n.live and not n.repeats)]
    return single, [node.id for node in nodes if node.repeated]


def _repeats(tables: Tables, group: int, *, reverse: bool = False) -> Iterator[Node]:
    return map(tables.node, tables.members(Index.REPEATS, group, reverse=reverse))


def is_alone(node: Node) -> bool:
    return node.slot in (0, node.id) and not node.shared


def lapsed_parent(tables: Tables, node: Node) -> int:
    """A memory that it was declared to derive from, and that has lost its slot; or else 0.

    Its own forerunner does not count, nor a tainted one: a healing has answered for that.
    """
    seen, stack = set(node.parents), list(node.parents)
    while stack:
        if (parent := tables.node(stack.pop())).tainted:
            continue
        if parent.kind not in MEMORIES:
            stack += set(parent.parents) - seen
            seen.update(parent.parents)
        elif displaced(parent) and parent.line != node.line:
            return parent.id
    return 0


def claim(tables: Tables, node: Node) -> Claim:
    return Claim(node, tables.body(node))


def enter(draft: Draft, node: Node) -> None:
    """Put a record that passed its own checks up against the holders of its slot."""
    order = draft.new_id() if node.transaction else node.id
    if node.line == node.id and not node.transaction:
        draft.move(node, live_state(draft, node), order=order)
        return
    entrant = claim(draft, node)
    # A history may have thousands of steps, and the next need not read them.
    others = contenders(draft, node.line) if node.valid_from is not None else ()
    is_next = others and all(
        is_beside(n, node) and not n.challenging for n in others if n.id != node.id
    )
    contest = Contest() if is_next else _as_it_stands(draft, entrant)
    contest.enter(entrant)
    _record(draft, contest, entrant=(node.id, order))
    _close_replaced(draft, draft.node(node.id))


def confirm(draft: Draft, node: Node) -> None:
    draft.emit(events.Confirmed(node.id, draft.new_id()))
    node = draft.node(node.id)
    confirmed = claim(draft, node)
    contest = _as_it_stands(draft, confirmed)
    contest.confirm(confirmed)
    _record(draft, contest, entrant=(node.id, node.order or node.confirmed))
    _close_replaced(draft, draft.node(node.id))


def orphan(draft: Draft, node: Node, cause: int, within: int) -> None:
    """Take a record out of its slot because what it derives from is no longer live."""
    if not (node.live or node.challenging):
        draft.move(node, node.state, node.reason, node.cause, orphaned=draft.new_id())
        return
    contest = _as_it_stands(draft, claim(draft, node))
    draft.move(node, State.QUARANTINED, Reason.STALE, cause, orphaned=draft.new_id())
    _flag(draft, node.id, False)
    contest.leave(node.id)
    _record(draft, contest, within=within)


def leave(draft: Draft, node: Node, state: State, reason: Reason | None, *, within: int) -> None:
    """Take a record out of the running for good. Only a challenger gets in for that."""
    in_dispute = node.disputed or node.challenging
    contest = _as_it_stands(draft, claim(draft, node)) if in_dispute else Contest()
    draft.move(node, state, reason, node.cause, order=0)
    _flag(draft, node.id, False)
    contest.leave(node.id)
    _record(draft, contest, within=within)


def decide_again(draft: Draft, line: int, within: int, *, restore: bool = True) -> list[int]:
    """Replay a slot's contest without what was taken back. Returns what came back to life."""
    everyone = members(draft, line)
    for node in everyone:
        if node.tainted and node.disputed:
            _flag(draft, node.id, False)
    _retire(draft, everyone, [n.id for n in everyone if has_aged(n) or (n.tainted and not restore)])
    moments: list[tuple[int, int, Claim]] = []
    for node in map(draft.node, (node.id for node in everyone)):
        if node.order and not node.tainted:
            entrant = claim(draft, node)
            entered = 0 if node.order == node.confirmed else node.order
            times = (entered, node.confirmed, node.orphaned)
            moments += [(time, what, entrant) for what, time in enumerate(times) if time]
    contest = Contest({node.id for node in everyone if node.tainted})
    for _, what, entrant in sorted(moments, key=lambda moment: moment[:2]):
        if what == 0:
            contest.enter(entrant)
        elif what == 1:
            contest.confirm(entrant)
        else:
            contest.leave(entrant.node.id)
    return _record(draft, contest, within=within)


def live_state(tables: Tables, node: Node) -> State:
    mature = node.confirmed or node.authority >= tables.policy.mature_authority
    return ACTION_SAFE if mature or node.state is ACTION_SAFE else COMMITTED


def _as_it_stands(tables: Tables, moving: Claim) -> Contest:
    """For a claim that comes or goes. Its repeats have no part in that, unless in a dispute."""
    line = moving.node.line
    nodes = contenders(tables, line, lambda node: _agrees(tables, node, moving))
    if any(node.challenging for node in nodes):
        nodes = contenders(tables, line)
    contest = Contest()
    # In the order of entry, as a replay of the contest would have them.
    for node in sorted(nodes, key=lambda node: node.order):
        if node.live:
            contest.holders.add(claim(tables, node))
        elif node.challenging:
            contest.challengers[node.id] = claim(tables, node)
    return contest


def _close_replaced(draft: Draft, node: Node) -> None:
    """A record in quarantine no longer waits for an operator once a live one replaces it."""
    if node.replaces and node.live:
        old = draft.node(node.replaces)
        if old.state is State.QUARANTINED and not old.challenging:
            draft.move(old, State.SUPERSEDED, Reason.SUPERSEDED, node.id)


def _retire(draft: Draft, everyone: list[Node], gone: list[int]) -> None:
    """Take out of the running whatever had lost, directly or not, to the records in `gone`."""
    lost_to: dict[int, list[Node]] = {}
    for node in everyone:
        if node.order and not (node.tainted or node.live or node.challenging):
            lost_to.setdefault(node.cause, []).append(node)
    while gone:
        for node in lost_to.pop(gone.pop(), ()):
            draft.move(node, node.state, node.reason, node.cause, order=0)
            gone.append(node.id)


def _record(
    draft: Draft, contest: Contest, *, entrant: tuple[int, int] = (0, 0), within: int = 0
) -> list[int]:
    revived = []
    for number, loss in contest.results.items():
        node = draft.node(number)
        order = entrant[1] if number == entrant[0] else node.order
        if node.orphaned:
            continue
        if loss is None:
            state, reason, cause = live_state(draft, node), None, 0
        else:
            state = State.SUPERSEDED if loss.reason is Reason.SUPERSEDED else State.QUARANTINED
            reason, cause = loss
        if (state, reason, cause, order) == (node.state, node.reason, node.cause, node.order):
            continue
        draft.move(node, state, reason, cause, order=order)
        if node.live and loss:
            _flag(draft, number, False)
            _follow(draft, Cause.SUPERSEDED, node, within)
        elif not node.live and not loss and number != entrant[0]:
            revived.append(number)
        if node.held and not node.live and not loss:
            _follow(draft, Cause.RESTORED, node, within)
    for holder in contest.holders:
        _flag(draft, holder.node.id, contest.disputed(holder))
    return revived


def _flag(draft: Draft, number: int, disputed: bool) -> None:
    if draft.node(number).disputed != disputed:
        draft.emit(events.Disputed(number, disputed))


def _follow(draft: Draft, cause: Cause, node: Node, within: int) -> None:
    """Have what was declared to derive from a record follow it out of its slot, or back in."""
    children = list(islice(draft.members(Index.CHILDREN, node.id), _CHILDREN_LOOKED_AT + 1))
    if len(children) > _CHILDREN_LOOKED_AT or any(
        child and node.id in child.parents and child.line != node.line
        for child in (draft.find(Node, number) for number in children)
    ):
        draft.begin_cascade(cause, (node.id,), within=within)
