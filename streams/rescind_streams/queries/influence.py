"""Whose word a record rests on, and what was done because of it."""

from rescind_schema.api import queries
from rescind_schema.api.records import Record
from rescind_schema.stored.rows import Node
from rescind_streams.queries.memory import view_for
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage.descendants import descendants
from rescind_streams.rules.reads import views
from rescind_streams.state.tables import Tables

#: Ancestors walked for one record. With more, it is taken to depend on every witness.
_MOST_ANCESTORS = 10_000


def influenced(draft: Draft, actor: Actor, query: queries.Influenced) -> list[Record]:
    actions = [node for node in descendants(draft, draft.resolve(Node, query.id)) if node.deed]
    return [views.record(draft, node) for node in sorted(actions, key=lambda node: node.id)]


def witnesses(draft: Draft, actor: Actor, query: queries.Witnesses) -> list[list[int] | None]:
    """Witnesses are numbered, since the caller may not be a reader of the ancestors."""
    view = view_for(draft, actor, query)
    nodes = [draft.resolve(Node, public_id) for public_id in query.ids]
    named = {node.id: _witnesses_of(draft, node) for node in nodes if view.serves(node)}
    everyone = {name for names in named.values() for name in names or ()}
    everyone |= {node.agent for node in nodes if named.get(node.id, ()) is None}
    numbers = {name: number for number, name in enumerate(sorted(everyone))}
    return [
        sorted(numbers[name] for name in named[node.id] or everyone) if node.id in named else None
        for node in nodes
    ]


def _witnesses_of(tables: Tables, start: Node) -> set[str] | None:
    names, seen, queue = set(), {start.id}, [start]
    for node in queue:
        if len(queue) > _MOST_ANCESTORS:
            return None
        if not (node.parents or node.is_recap):
            # Any agent can make up names of sources, so only those that the operator gave it count.
            vouched = node.source in tables.agent(node.agent).sources
            names.add(node.source if vouched else node.agent)
        elif any(tables.node(parent).agent != node.agent for parent in node.parents):
            # Citing three witnesses, one at a time, must not turn one writer into three.
            names.add(node.agent)
        for number in (*node.parents, *node.exposures, node.origin):
            if number and number not in seen:
                seen.add(number)
                queue.append(tables.node(number))
    return names
