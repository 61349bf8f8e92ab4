"""Reading records by id, by slot and in log order."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, Literal

from msgspec.structs import replace

from rescind_schema import ids, limits
from rescind_schema.api import queries
from rescind_schema.api.records import Edge, Page, Record
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Isolation, Kind, State
from rescind_schema.values import micros
from rescind_streams.queries.words import Words
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.senders import show_to_caller
from rescind_streams.rules.context.timeline import give
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage.ancestry import valid, was_live
from rescind_streams.rules.lineage.descendants import children
from rescind_streams.rules.reads import views
from rescind_streams.rules.reads.candidates import Filters, candidates
from rescind_streams.rules.reads.visibility import View
from rescind_streams.rules.records import slots
from rescind_streams.rules.repair.selection import has_filters, matcher, takes
from rescind_streams.rules.sessions import results
from rescind_streams.state.tables import Tables, missing

#: Rows that one page of a search by words unseals, which bounds how long it holds up writers.
SEARCHED_ROWS = 2_000


def view_for(tables: Tables, actor: Actor, query: queries.Read[Any]) -> View:
    actor.check_open(tables.now)
    at = query.valid_at or (query.as_of if isinstance(query, queries.Belief) else None)
    return View(tables, actor, query, isolation=query.isolation, at=micros(at) if at else None)


def serve(draft: Draft, view: View, nodes: list[Node], *, whole: bool = False) -> list[Record]:
    """Hand records over. In a session or a transaction, that is recorded before it happens."""

    def shows(result: Node) -> bool:
        return view.actor.agent is None or view.permits(result, draft.body(result))

    if view.actor.tracked:
        give(draft, view.actor, results.with_holders(draft, nodes, shows))
    if view.actor.caller:
        show_to_caller(draft, view.actor, results.with_holders(draft, nodes, shows))
    records = [views.record(draft, node, shows=shows, whole=whole) for node in nodes]
    return [
        replace(record, evidence_only=True) if view.only_weighs(node) else record
        for node, record in zip(nodes, records, strict=True)
    ]


def get(draft: Draft, actor: Actor, query: queries.Get) -> Record:
    node = draft.resolve(Node, query.id)
    view = _view_of(draft, actor, query, node)
    if not _may_get(view, node):
        raise missing(query.id)
    return serve(draft, view, [node], whole=True)[0]


def get_many(draft: Draft, actor: Actor, query: queries.GetMany) -> list[Record]:
    found = (draft.find(Node, draft.number(public_id)) for public_id in query.ids)
    nodes = [node for node in found if node and _may_get(_view_of(draft, actor, query, node), node)]
    return serve(draft, view_for(draft, actor, query), nodes)


def _may_get(view: View, node: Node) -> bool:
    if (agent := view.actor.agent) is None:
        return True
    own_action = node.deed and node.agent == agent.name
    return view.permits(node, view.tables.body(node)) if own_action else view.serves(node)


def _view_of(tables: Tables, actor: Actor, query: queries.Read[Any], node: Node) -> View:
    """Outside a session an agent may name any owner, so naming a record's id names its owner."""
    view = view_for(tables, actor, query)
    if view.owner is None and actor.session is None:
        view.owner = tables.body(node).owner
    return view


def belief(draft: Draft, actor: Actor, query: queries.Belief) -> Record | None:
    view = view_for(draft, actor, query)
    if query.as_of is None:
        node = view.belief(query.subject, query.attribute)
    else:
        node = _held_at(view, query, micros(query.as_of))
    return next(iter(serve(draft, view, [node] if node else [])), None)


def _held_at(view: View, query: queries.Belief, time: int) -> Node | None:
    tables = view.tables
    for line in view.lines(query.subject, query.attribute):
        everyone = slots.members(tables, line)
        held = [node for node in everyone if was_live(node, time)]
        for node in view.best_first(held):
            if (
                valid(node, view.at)
                and _may_look_back(view, node)
                and not view.shadowed(node, tables.body(node), held)
            ):
                return node
    return None


def history(draft: Draft, actor: Actor, query: queries.History) -> list[Record]:
    view = view_for(draft, actor, query)
    lines = view.lines(query.subject, query.attribute)
    nodes = [node for line in lines for node in slots.members(draft, line)]
    nodes.sort(key=lambda node: node.id)
    return serve(draft, view, [node for node in nodes if _may_look_back(view, node)])


def _may_look_back(view: View, node: Node) -> bool:
    """The operator sees all of the past; an agent, what it could have been served and still may."""
    if view.actor.agent is None:
        return True
    was_mature = slots.live_state(view.tables, node) is State.ACTION_SAFE
    return (
        bool(node.held)
        and node.state is not State.QUARANTINED
        and (was_mature or view.isolation is not Isolation.ACTION_SAFE)
        and view.permits(node, view.tables.body(node))
        and view.stable(node)
    )


def list_records(draft: Draft, actor: Actor, query: queries.ListRecords) -> Page[Record]:
    view = view_for(draft, actor, query)
    matches, found, cursor, room = _filter(draft, query), [], None, limits.PAGE_BYTES
    for looked_at, number in enumerate(_candidates(draft, query), 1):
        node = draft.find(Node, number)
        if node and matches(node) and (actor.agent is None or view.serves(node)):
            found.append(node)
            room -= views.page_bytes(draft, node)
        if len(found) == query.limit or room <= 0 or looked_at == limits.PAGE_SCAN:
            cursor = number if number < draft.last_id else None
            break
    return Page(serve(draft, view, found), cursor)


def find_records(draft: Draft, actor: Actor, query: queries.FindRecords) -> Page[str]:
    as_revoke = has_filters(query) and query.kind is not Kind.ACTION
    matches = _filter(draft, query, takes if as_revoke else matcher)
    words = Words(draft, query.containing)
    if named := draft.find(Node, ids.number(draft.prefix, (query.containing or "").strip())):
        theirs = not query.owner or draft.body(named).owner == query.owner
        return Page([draft.public(named.id)] if theirs and matches(named) else [])
    numbers = list(islice(_candidates(draft, query, reverse=True), SEARCHED_ROWS))
    nodes = filter(None, (draft.find(Node, number) for number in numbers))
    found = [draft.public(node.id) for node in nodes if matches(node) and words.in_record(node)]
    return Page(found, numbers[-1] if len(numbers) == SEARCHED_ROWS else None)


def _candidates(
    tables: Tables, query: queries.Filtered[Any], *, reverse: bool = False
) -> Iterable[int]:
    """The rows past the cursor that may match."""
    return candidates(
        tables,
        query,
        owner=query.owner,
        subject_prefix=query.subject_prefix,
        after=0 if reverse else query.after,
        before=query.after if reverse else 0,
        reverse=reverse,
    )


def _filter(
    tables: Tables,
    query: queries.Filtered[Any],
    select: Callable[[Tables, Filters], Callable[[Node], bool]] = matcher,
) -> Callable[[Node], bool]:
    matches, prefix = select(tables, query), query.subject_prefix
    return lambda node: (
        query.kind in (None, node.kind)
        and query.state in (None, node.state)
        and matches(node)
        and (not prefix or (tables.body(node).subject or "").startswith(prefix))
    )


def lineage(draft: Draft, actor: Actor, query: queries.Lineage) -> list[Edge]:
    """An agent gets ids alone, and only of records that it may know of and that still stand."""
    start = draft.resolve(Node, query.id)
    view = _view_of(draft, actor, query, start)

    def known(node: Node) -> bool:
        if actor.agent is None:
            return True
        return view.may_know(node, draft.body(node)) and not view.ancestry.tainted(node)

    if not known(start):
        raise missing(query.id)
    up = query.direction == "up"
    edges: list[Edge] = []
    seen, queue = {start.id}, [(start, 0)]
    for node, depth in queue:
        if depth == query.depth or (query.limit is not None and len(edges) >= query.limit):
            break
        for other in filter(known, _neighbours(draft, node, up=up)):
            parent, child = (other, node) if up else (node, other)
            pair = draft.public(parent.id), draft.public(child.id)
            edges.append(Edge(*pair, _kind_of_edge(parent, child)))
            if other.id not in seen:
                seen.add(other.id)
                queue.append((other, depth + 1))
    return edges[: query.limit]


def _kind_of_edge(parent: Node, child: Node) -> Literal["parent", "exposure", "message"]:
    if child.sender and parent.session == child.sender and (parent.voice or parent.deed):
        return "message"
    return "parent" if parent.id in child.parents else "exposure"


def _neighbours(tables: Tables, node: Node, *, up: bool) -> list[Node]:
    if up:
        return [tables.node(number) for number in (*node.parents, *node.exposures)]
    return list(children(tables, node))
