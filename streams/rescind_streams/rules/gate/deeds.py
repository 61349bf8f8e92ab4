"""When two calls are the same deed, and which earlier deed stands in a call's way."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from msgspec.structs import replace

from rescind_schema.errors import Invalid
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Outcome, Reason
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.senders import enclosing
from rescind_streams.rules.gate.arguments import values_at
from rescind_streams.rules.lineage.ancestry import Ancestry, Fault
from rescind_streams.rules.text.echoes import Text
from rescind_streams.state.store import Index, tool_key
from rescind_streams.state.tables import Tables

#: With more earlier calls of the same arguments, it is quicker to look among the pending ones.
_FEW = 32


def deed_tag(tables: Tables, tool: str, arguments: Any) -> int:
    """A keyed hash that two calls share if they are the same deed. 17 is "17" here."""
    if (identity := tables.tool(tool).identity) is not None:
        # A call from before the declaration may lack one of the paths.
        with suppress(Invalid):
            values = values_at(arguments, identity).items()
            arguments = [(path, "".join(Text(value).pieces)) for path, value in sorted(values)]
    return tables.call_tag(tool, arguments)


def repeated(
    tables: Tables, actor: Actor, tool: rows.Tool, arguments: Any, owner: str | None
) -> Fault | None:
    """The same deed, if a repair has listed it or nobody knows whether it was done.

    A task that is handed down unchanged is no repeat of the calls that hand it down.
    """
    ancestry = Ancestry(tables)
    for node in _alike(tables, tool, arguments):
        listed = ancestry.tainted(node) and replace(node, tainted=True).irreversible
        unknown = _in_doubt(tables, node, owner) and node.id not in enclosing(tables, actor)
        if (listed and not node.acknowledged) or unknown:
            return Fault(Reason.REPEATED, node.id)
    return None


def paused(tables: Tables, session: int, tool: str, arguments: Any) -> Node | None:
    """The session's own action for this very call, if its tool waits to be entered again."""
    if not session or not next(tables.members(Index.PENDING_DEEDS, tool_key(tool)), 0):
        return None
    same_call = tables.members(Index.NAMED, tables.call_tag(tool, arguments), session, reverse=True)
    nodes = map(tables.node, islice(same_call, _FEW))
    return next((node for node in nodes if node.paused and node.session == session), None)


def _in_doubt(tables: Tables, node: Node, owner: str | None) -> bool:
    """An imported call that was never answered is history, and another owner's is another deed."""
    if not (node.outcome is Outcome.IN_DOUBT and node.deed and node.deed.attempt):
        return False
    return owner is None or tables.body(node).owner in (None, owner)


def _alike(tables: Tables, tool: rows.Tool, arguments: Any) -> Iterator[Node]:
    """The earlier actions that are the same deed, less some that are certainly not pending."""
    pending = tables.members(Index.PENDING_DEEDS, tool_key(tool.name))
    if not (first := list(islice(pending, 1))) and not tables.open_cascade():
        return
    exact, tag = tables.call_tag(tool.name, arguments), deed_tag(tables, tool.name, arguments)
    for each in {exact, tag}:
        yield from map(tables.node, tables.members(Index.DEEDS, each))
    same_call = list(islice(tables.members(Index.NAMED, exact), _FEW + 1))
    if tool.identity is None and len(same_call) <= _FEW:
        yield from map(tables.node, same_call)
        return
    # An open cascade may be about to list any action that is younger than its roots.
    floor = Ancestry(tables).floor
    coming = (row for row in tables.scan(floor - 1) if isinstance(row, Node)) if floor else ()
    for node in chain(map(tables.node, chain(first, pending)), coming):
        ours = node.deed and node.deed.tool == tool.name and not node.erased
        if ours and deed_tag(tables, tool.name, tables.body(node).arguments) == tag:
            yield node
