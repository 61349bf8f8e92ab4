"""What now stands for a tainted record: its correction, or the memory that it was rebuilt as."""

from rescind_schema.rows import Node
from rescind_schema.words import State
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables


def latest(tables: Tables, node: Node) -> Node | None:
    """The record itself if it is not tainted. A replayed result shares its original's."""
    seen, stack = {node.id}, [node]
    while stack:
        if not (node := stack.pop()).tainted:
            return node
        following = [node.replays, *tables.members(Index.COPIES, node.id)]
        for each in (tables.node(n) for n in following if n and n not in seen):
            if each.stands_for == node.id or (each.tainted and not each.answers):
                seen.add(each.id)
                stack.append(each)
    return None


def or_replacement(tables: Tables, node: Node) -> Node | None:
    """As `latest`, or else the record that a writer or `confirm` put in its place."""
    while not (found := latest(tables, node)) and node.state is State.SUPERSEDED and node.cause:
        if (successor := tables.node(node.cause)).replaces != node.id:
            return None
        node = successor
    return found
