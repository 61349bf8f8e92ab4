"""A link stands in one space for a record of another, and follows what happens to that.

Following goes by how the two stand, and not by what happened in between, so it can be repeated,
and can skip any number of changes. `includes` has the theory.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from rescind_schema import ids
from rescind_schema.api import commands, queries
from rescind_schema.api.requests import Command
from rescind_schema.errors import Invalid
from rescind_schema.stored import codec, events, rows
from rescind_schema.stored.contents import BODY, Body
from rescind_schema.stored.rows import Include, Node
from rescind_schema.stored.scope import Scope
from rescind_schema.stored.vocabulary import MEMORIES, Cause, Kind, Reason, State
from rescind_streams.rules import amendments
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage import restrictions
from rescind_streams.rules.lineage.ancestry import Ancestry, displaced, expired, has_aged
from rescind_streams.rules.reads.staleness import Soundness
from rescind_streams.rules.reads.visibility import View
from rescind_streams.rules.records import slots
from rescind_streams.rules.repair.healing import steps
from rescind_streams.state.store import ALL_LINKS, DEPENDENT_LINKS, Index, tool_key
from rescind_streams.state.tables import Tables

#: Of a slot's records, so many of the latest are looked through for one that has a link.
_RELATIVES = 32


class Original(NamedTuple):
    """How a record stands in its own space."""

    node: Node
    scope: Scope | None
    #: The source's last entry when this was read.
    seq: int
    #: It has been taken back, or a repair is on its way to it.
    withdrawn: bool
    #: It holds its slot, and no later value applies in its place.
    holds: bool
    #: It is disputed, or rests on something that is disputed, suspended or out of date.
    unsound: bool
    #: The repairs that reach it. None stands for a cause that cannot be lifted.
    repairs: dict[int, rows.Cascade | None]
    #: The other records of its slot.
    relatives: tuple[int, ...]


def original(source: Tables, number: int) -> Original | None:
    """None unless it is a memory with no owner that has been believed."""
    node = source.find(Node, number)
    if node is None or node.kind not in MEMORIES or node.link or not node.held:
        return None
    if (body := source.body(node)).owner is not None:
        return None
    alone, holds, unsound = slots.is_alone(node), node.live, node.disputed
    dependent = node.kind is not Kind.PASSAGE and bool(node.parents or node.echoes or not alone)
    if holds and dependent:

        def lapsed(above: Node) -> Reason | None:
            late = above.id != node.id and expired(above, source.now)
            return displaced(above) or (Reason.EXPIRED if late else None)

        holds = not View(source, Actor(None), queries.Recall(query="")).shadowed(node, body)
        unsound |= any(f.culprit != node.id for f in Soundness(source, lapsed).faults([node]))
    latest = (
        () if alone else islice(source.members(Index.SLOT, node.line, reverse=True), _RELATIVES)
    )
    repairs = {cause: source.find(rows.Cascade, cause) for cause in node.causes}
    relatives = () if alone else (*latest, node.line)
    seq, withdrawn = source.store.head.seq, node.erased or Ancestry(source).tainted(node)
    return Original(node, body.scope, seq, withdrawn, holds, unsound, repairs, relatives)


def of(tables: Tables, include: Include, numbers: Iterable[int] | None = None) -> list[Node]:
    """The links that a change to these records of a source may bear on; by default, all.

    Any memory but a passage may stand or fall with others. So may the links that one cascade took
    back, since it is undone whole.
    """
    key = ALL_LINKS if numbers is None else DEPENDENT_LINKS
    found = {node.id: node for node in map(tables.node, tables.members(Index.LINKS, key))}
    found |= {node.id: node for node in to(tables, include, numbers or ())}
    cascades = {c.id: c for node in found.values() for c in _cascades(tables, node) if c.follows}
    found |= {root: tables.node(root) for cascade in cascades.values() for root in cascade.roots}
    return [node for _, node in sorted(found.items()) if number_of(include, node)]


def to(tables: Tables, include: Include, numbers: Iterable[int]) -> Iterator[Node]:
    return filter(None, (tables.link_to(ids.public(include.prefix, n)) for n in numbers))


def number_of(include: Include, link: Node) -> int:
    """Its original's, or 0 if it links to another space."""
    return ids.number(include.prefix, link.link)


def note(draft: Draft, include: Include, **changes: Any) -> None:
    """Whoever writes to a link calls this, so that other processes know to look again."""
    held = {each.prefix: each for each in draft.includes}
    include = held.get(include.prefix, include)
    held[include.prefix] = replace(include, revision=include.revision + 1, **changes)
    draft.emit(events.Included(rows.Includes(tuple(held.values()))))


def make(
    draft: Draft, include: Include, found: Original, *, corrects: int = 0, seen: int = 0
) -> Node:
    """`seen` is the source's entry with which all other links are known to be level."""
    theirs, relative = found.node, next(to(draft, include, found.relatives), None)
    rated = (draft.find(rows.Trust, f"trust/{name}") for name in (include.space, theirs.source))
    ceilings = [trust.authority for trust in rated if trust]
    ceilings += [draft.node(corrects).authority] if corrects else []
    link = Node(
        number := draft.new_id(),
        theirs.kind,
        State.TENTATIVE,
        include.space,
        theirs.source,
        min([theirs.authority, *ceilings]),
        draft.now,
        dated=number,
        confidence=theirs.confidence,
        slot=relative.line if relative else 0,
        readers=theirs.readers,
        valid_from=theirs.valid_from,
        valid_until=theirs.valid_until,
        stands_for=corrects,
        occurred=theirs.created,
        link=ids.public(include.prefix, theirs.id),
    )
    draft.attach_body(number, Body(scope=found.scope))
    draft.emit(events.Recorded(link))
    # A link is in no contest: its source decides its slot.
    draft.move(link, slots.live_state(draft, link))
    _follow_standing(draft, include, draft.node(number), found)
    now = next(each for each in draft.includes if each.prefix == include.prefix)
    note(draft, include, links=now.links + 1, seen=max(now.seen, seen))
    return draft.node(number)


def follow(
    draft: Draft,
    include: Include,
    pairs: list[tuple[Node, Original | None]],
    corrections: dict[int, Original],
) -> bool:
    """Take the next steps to bring links level with their originals. False if none is needed.

    The repairs that it begins have to end before it is called again. `corrections` has, by id, the
    originals that took the place of these.
    """
    start = draft.mark()
    known = [(link, found) for link, found in pairs if found]
    _follow_repairs(draft, include, known, corrections)
    for link, found in pairs if draft.mark() == start else ():
        _follow_standing(draft, include, link, found)
    return draft.mark() != start


def erase(draft: Draft, links: list[Node], *, spare: bool, **details: Any) -> None:
    roots = tuple(link.id for link in links)
    level = draft.policy.clear if spare else None
    draft.begin_cascade(Cause.ERASED, roots, restore=False, clear=level, **details)


def is_erased(tables: Tables, link: Node, *, spare: bool) -> bool:
    """Whether an erasure has reached it that spares no more than this one would."""
    cascades = _cascades(tables, link)
    return any(each.cause is Cause.ERASED and (spare or not each.clear) for each in cascades)


def following(tables: Tables, repair: str) -> list[rows.Cascade]:
    """The cascades by which a repair of a source was followed here."""
    numbers = tables.members(Index.FOLLOWING, tool_key(repair))
    cascades = (tables.need(rows.Cascade, number) for number in numbers)
    return [cascade for cascade in cascades if cascade.follows == repair]


def check(draft: Draft, command: Command[Any]) -> None:
    """A space may revoke or erase a link, which holds for itself. The rest is for the source."""
    named: list[str | None] = []
    if isinstance(command, commands.Amend | commands.Correct):
        named = [command.record]
    elif isinstance(command, commands.Remember):
        named = [memory.replaces for memory in command.memories]
    for public_id in filter(None, named):
        node = draft.find(Node, draft.number(public_id))
        if node and node.link:
            raise Invalid(f"{public_id} is included from '{node.agent}'; change it in that space")
    if isinstance(command, commands.Undo):
        repair = draft.find(rows.Cascade, ids.number(draft.prefix, command.repair))
        if repair and repair.follows and not command.in_doubt:
            raise Invalid(f"{command.repair} follows {repair.follows}; undo that in its own space")
        # A link comes back as it stood, and its original may have moved on.
        roots = [draft.node(number) for number in repair.roots] if repair else []
        for include in draft.includes:
            if any(number_of(include, root) for root in roots):
                note(draft, include, recheck=True)


def _cascades(tables: Tables, link: Node) -> list[rows.Cascade]:
    return [tables.need(rows.Cascade, number) for number in link.taints if number]


def _follow_repairs(
    draft: Draft,
    include: Include,
    pairs: list[tuple[Node, Original]],
    corrections: dict[int, Original],
) -> None:
    """A cascade here is undone whole, so if some of its roots stay, another takes those over."""
    lifted = {
        cascade.id
        for link, found in pairs
        for cascade in _cascades(draft, link)
        if cascade.follows and cascade.cause is Cause.REVOKED and not link.doomed
        if ids.number(include.prefix, cascade.follows) not in found.repairs
    }
    due: dict[tuple[int, bool], list[tuple[Node, Original]]] = {}
    for link, found in pairs:
        followed = {each.follows for each in _cascades(draft, link) if each.id not in lifted}
        for cause, repair in found.repairs.items():
            destroys = found.node.erased and found.node.doomed and _erases(repair)
            if destroys and not is_erased(draft, link, spare=_spares(repair)):
                due.setdefault((cause, True), []).append((link, found))
            elif not (destroys or link.doomed or ids.public(include.prefix, cause) in followed):
                due.setdefault((cause, False), []).append((link, found))
    for (cause, destroys), reached in due.items():
        repair, links = reached[0][1].repairs[cause], [link for link, _ in reached]
        details: dict[str, Any] = {"follows": ids.public(include.prefix, cause)}
        if destroys:
            erase(draft, links, spare=_spares(repair), **details)
            continue
        if repair and (new := corrections.get(repair.correction)):
            details["correction"] = _correct(draft, include, links, new)
        level = draft.policy.clear if _spares(repair) else None
        draft.begin_cascade(Cause.REVOKED, tuple(link.id for link in links), clear=level, **details)
    for number in sorted(lifted):
        steps.begin(draft, (number,), None)


def _erases(repair: rows.Cascade | None) -> bool:
    return repair is None or repair.cause is Cause.ERASED


def _spares(repair: rows.Cascade | None) -> bool:
    """A repair that spared nothing in its own space, such as that of a secret, spares nothing."""
    return repair is None or bool(repair.clear or repair.spares)


def _correct(draft: Draft, include: Include, links: list[Node], new: Original) -> int:
    """Link to a correction, so that a rebuild can show it in place of what was wrong."""
    old = next((link for link in links if number_of(include, link) == new.node.stands_for), None)
    if old is None or include.ended or new.withdrawn or any(to(draft, include, [new.node.id])):
        return 0
    same = (old.readers, _scope(draft, old)) == (new.node.readers, new.scope)
    return make(draft, include, new, corrects=old.id).id if same else 0


def _scope(tables: Tables, link: Node) -> Scope | None:
    return codec.decode_body(tables.part(link.id, BODY) or codec.encode(Body())).scope


def _follow_standing(draft: Draft, include: Include, link: Node, found: Original | None) -> None:
    if link.tainted:
        return
    if found is None or not found.holds or include.ended:
        aged = found is not None and has_aged(found.node) and not include.ended
        reason = Reason.AGED if aged and link.reason in (None, Reason.AGED) else Reason.SUPERSEDED
        if (link.state, link.reason) != (State.SUPERSEDED, reason):
            draft.move(link, State.SUPERSEDED, reason)
            if reason is Reason.SUPERSEDED:
                _tell_children(draft, Cause.SUPERSEDED, link)
    else:
        # An operator's word there counts here, unless this space trusts the source less.
        if found.node.confirmed and not link.confirmed and link.authority == found.node.authority:
            draft.emit(events.Confirmed(link.id, draft.new_id()))
            draft.move(link := draft.node(link.id), State.ACTION_SAFE if link.live else link.state)
        if not link.live:
            draft.move(link, slots.live_state(draft, link))
            _tell_children(draft, Cause.RESTORED, link)
    if found and not found.node.erased:
        _follow_restrictions(draft, draft.node(link.id), found)


def _follow_restrictions(draft: Draft, link: Node, found: Original) -> None:
    if link.disputed != found.unsound:
        draft.emit(events.Disputed(link.id, found.unsound))
    if link.suspended != found.node.suspended:
        draft.emit(events.Suspended(link.id, found.node.suspended))
    readers, scope = found.node.readers, _scope(draft, link)
    if (link.readers, scope) == (readers, found.scope):
        return
    if scope != found.scope:
        draft.attach_body(link.id, Body(scope=found.scope))
    draft.emit(events.Declassified(link.id, readers))
    amendments.pass_down(
        draft,
        link,
        () if restrictions.readers_cover(readers, link.readers) else readers,
        None if restrictions.scope_covers(found.scope, scope) else found.scope,
    )


def _tell_children(draft: Draft, cause: Cause, link: Node) -> None:
    if next(draft.members(Index.CHILDREN, link.id), 0):
        draft.begin_cascade(cause, (link.id,))
