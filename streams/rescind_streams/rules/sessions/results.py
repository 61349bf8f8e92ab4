"""Where a tool's result is kept.

The result of a model's call is in the turn that answers it. Any other is stored with its action,
unless the tool read from the ledger. An action's edges are fixed before its tool runs, so such a
result gets a record of its own, with edges to what was read.
"""

from collections.abc import Callable
from typing import Any

from msgspec import msgpack

from rescind_schema.errors import Forbidden
from rescind_schema.stored import codec, rows
from rescind_schema.stored.contents import RESULT, Body
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Kind, State
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context import blobs, senders
from rescind_streams.rules.context.timeline import Timeline, give, result_in
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage.ancestry import Ancestry
from rescind_streams.rules.lineage.descendants import holder
from rescind_streams.rules.lineage.restrictions import inherit, may_read
from rescind_streams.rules.records.staging import record
from rescind_streams.state.tables import Tables


def keep(draft: Draft, action: Node, result: Any) -> None:
    assert action.deed is not None
    session = draft.find(rows.Session, action.session) if action.session else None
    read = Timeline(draft, session).read_since(action.id) if session else []
    learnt = senders.learnt_by(draft, action)
    read = senders.once([*read, *learnt])
    held = blobs.abridged(result)
    if not read:
        draft.attach(action.id, RESULT, codec.encode(held))
        if held is not result:
            blobs.keep(draft, action.id, result)
        return
    inherited, number = inherit(draft, [action, *read], None), draft.new_id()
    if len(inherited.owners) > 1:
        raise Forbidden("this result would mix the records of two owners; keep to one in each call")
    tool = action.deed.tool
    node = Node(
        number,
        Kind.OBSERVATION,
        State.RAW,
        action.agent,
        tool,
        draft.trust(tool),
        draft.now,
        evidence=number,
        dated=number,
        session=action.session,
        readers=inherited.readers,
        answers=action.id,
        sender=senders.answerer(action, learnt),
    )
    owner = next(iter(inherited.owners), None)
    body = Body(value=held, abridged=held is not result, owner=owner, scope=inherited.scope)
    if not record(draft, node, body, [action], read).erased and body.abridged:
        blobs.keep(draft, node.id, result)


def of(
    tables: Tables,
    action: Node,
    shows: Callable[[Node], bool] | None = None,
    *,
    whole: bool = False,
) -> Any:
    """An action's result. One that is kept apart may have fewer readers: `shows` decides.

    Without `whole`, a large one is abridged.
    """
    if stored := tables.part(action.id, RESULT):
        return (whole and blobs.whole(tables, action)) or msgpack.decode(stored)
    node = holder(tables, action)
    # A result that was taken back alone must not come back by way of its action.
    if node is None or node.tainted > action.tainted or (shows and not shows(node)):
        return None
    if node.answers:
        return (whole and blobs.whole(tables, node)) or tables.body(node).value
    result = result_in(tables, node, action, whole=whole)
    return result.content if result else None


def with_holders(tables: Tables, nodes: list[Node], shows: Callable[[Node], bool]) -> list[Node]:
    """All that a reader learns of when it is given these records."""
    holders = (holder(tables, node) for node in nodes if node.deed)
    return [*nodes, *(node for node in holders if node and shows(node))]


def shown_to(tables: Tables, agent: str, owner: str | None) -> Callable[[Node], bool]:
    """Whether an agent that works for `owner`, or for nobody in particular, may see a record."""
    reader, ancestry = tables.agent(agent), Ancestry(tables)
    return lambda node: (
        may_read(reader, node.readers)
        and not ancestry.tainted(node)
        and (owner is None or tables.body(node).owner in (None, owner))
    )


def give_settled(draft: Draft, actor: Actor, action: Node) -> None:
    """A session knows its action's outcome and result, so what it writes next is linked to them."""
    shows = shown_to(draft, actor.writer.name, actor.owner)
    if shows(action):
        give(draft, actor, known := with_holders(draft, [action], shows))
        senders.show_to_caller(draft, actor, known)


def give_again(draft: Draft, actor: Actor, action: Node) -> None:
    """A key that was spent elsewhere hands this session what was done there."""
    if action.session != actor.session_id:
        give_settled(draft, actor, action)
