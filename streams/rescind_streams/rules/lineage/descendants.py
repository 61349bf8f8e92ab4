"""What came from a record. A confirmed copy did not: only erasure follows that tie."""

from collections.abc import Iterator

from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import State, Voice
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables


def children(tables: Tables, node: Node) -> Iterator[Node]:
    for number in tables.members(Index.CHILDREN, node.id):
        if (child := tables.find(Node, number)) and child.origin != node.id:
            yield child


def descendants(tables: Tables, node: Node) -> Iterator[Node]:
    """Each once, nearest first."""
    seen, queue = {node.id}, [node]
    for parent in queue:
        for child in children(tables, parent):
            if child.id not in seen:
                seen.add(child.id)
                queue.append(child)
                yield child


def holder(tables: Tables, action: Node) -> Node | None:
    """The record that has an action's result, if the action does not."""
    if not action.session:
        return None
    for node in map(tables.node, tables.members(Index.COPIES, action.id)):
        if node.answers:
            return node
    found = None
    for child in children(tables, action) if action.deed and action.deed.turn else ():
        answers = child.voice is Voice.RESULT and action.id in child.parents
        if answers and (found is None or child.replays == found.id):  # The last edit counts.
            found = child
    return found


def latest(tables: Tables, node: Node) -> Node | None:
    """The record itself if it is not tainted, or else what stands for it.

    A replayed result shares its original's. For a correction that was undone, that is the record
    which it had corrected.
    """
    seen, stack = {node.id}, [node]
    while stack:
        if not (node := stack.pop()).tainted:
            return node
        if node.stands_for and not (node.parents or tables.node(node.stands_for).tainted):
            return tables.node(node.stands_for)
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
