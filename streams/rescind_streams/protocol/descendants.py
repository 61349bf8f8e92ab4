"""What came from a record. A confirmed copy did not: only erasure follows that tie."""

from collections.abc import Iterator

from rescind_schema.rows import Node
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
