"""When two calls are the same deed, and which earlier deed stands in a call's way."""

from typing import Any

from msgspec.structs import replace

from rescind_schema.words import Reason
from rescind_streams.protocol.ancestry import Ancestry, Fault
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables


def deed_tag(tables: Tables, tool: str, arguments: Any) -> int:
    """A keyed hash that is the same for two calls if they are the same deed."""
    return tables.call_tag(tool, arguments)


def repeated(tables: Tables, tool: str, arguments: Any) -> Fault | None:
    ancestry, tag = Ancestry(tables), deed_tag(tables, tool, arguments)
    if not tables.open_cascade() and not next(tables.members(Index.PENDING), 0):
        return None
    for node in map(tables.node, tables.members(Index.NAMED, tag)):
        listed = ancestry.tainted(node) and replace(node, tainted=True).irreversible
        if listed and not node.acknowledged:
            return Fault(Reason.REPEATED, node.id)
    for number in tables.members(Index.DEEDS, tag):
        return Fault(Reason.REPEATED, number)
    return None
