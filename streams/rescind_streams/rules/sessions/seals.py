"""Keys under which a session's state is sealed outside the ledger, as in a graph's checkpoints.

A key is recorded as an action that changed nothing, exposed to all that the state may hold. So a
revocation withholds it, healing gives it back and an erasure destroys it, by the rules for any
record, and it is never recalled or listed for review. It stands beside its session and not in it,
because a state that was loaded from before a taint does not hold all that the session has seen.

Edges only lead back in time, and a framework stores a user's message before it can be added as a
turn. A key that is issued with `inputs` therefore also goes with each input that follows it before
the model's next turn.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile
from typing import Any

from msgspec import msgpack

from rescind_schema import ids
from rescind_schema.api import commands, queries
from rescind_schema.stored import codec, rows
from rescind_schema.stored.contents import RESULT, Body
from rescind_schema.stored.rows import Answer, Deed, Given, Node
from rescind_schema.stored.vocabulary import Effect, Outcome, Voice
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.timeline import Item, Timeline
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.lineage.ancestry import Ancestry
from rescind_streams.rules.sessions.turns import derive
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables, missing

#: It is stored, so it may never change.
TOOL = "rescind.seal"
#: The action of a tool that merely has this name also has an attempt, or a turn that called it.
_DEED = Deed(TOOL, Effect.READ, False)


def is_key(row: rows.Row) -> bool:
    """Whether a row is such a key. It holds nobody's words, so no search for text may find it."""
    return isinstance(row, Node) and row.deed == _DEED


def issue(draft: Draft, actor: Actor, command: commands.IssueSeal) -> Answer:
    """Record a key, unless the one in `after` still covers all that the session was given."""
    session = actor.need_session()
    earlier = [_own_key(draft, actor, command.after)] if command.after else []
    covered = earlier[0].id if earlier else 0
    loaded = ids.number(draft.prefix, command.since) if command.since else 0
    start = max(covered, loaded)
    held = {number for item in _items(draft, session.id, start) for number in _records(item)}
    timeline = Timeline(draft, session)
    if session.rebuild > start or (loaded > covered and not timeline.is_tainted()):
        held.update(node.id for node in timeline.frontier())
    if earlier and covered >= loaded and not held and not command.inputs:
        return Answer((covered,))
    key = derive(
        draft,
        actor._replace(session=None),
        Body(arguments=_arguments(session.id, inputs=command.inputs)),
        [],
        [*earlier, *map(draft.node, sorted(held))],
        deed=_DEED,
        outcome=Outcome.DONE,
    )
    if not key.erased:
        draft.attach(key.id, RESULT, codec.encode(command.secret))
    return Answer((key.id,))


def issued(tables: Tables, command: commands.IssueSeal, decided: Decided) -> commands.Seal:
    """A withheld key is shown too, or healing would have no state to give back."""
    (key,) = decided.answer.ids
    return commands.Seal(id=tables.public(key), secret=_secret(tables, key))


def open_seals(tables: Tables, actor: Actor, query: queries.OpenSeals) -> queries.OpenedSeals:
    """The secrets of those keys that nothing taken back has reached."""
    ancestry, found = Ancestry(tables), {}
    for public_id in query.ids:
        key = _own_key(tables, actor, public_id)
        secret = None if ancestry.tainted(key) else _secret(tables, key.id)
        if secret and not _holds_tainted_input(tables, ancestry, key):
            found[public_id] = secret
    return queries.OpenedSeals(secrets=found, position=tables.public(tables.last_id))


def erased_with(tables: Tables, records: Collection[int], rows_erased: Iterable[int]) -> set[int]:
    """The keys that an erasure of these records and sessions takes, beyond what edges lead to."""
    turns = (node for node in map(tables.node, records) if node.voice is Voice.INPUT)
    keys = {
        key
        for session in {turn.session for turn in turns}
        for turn, key in _inputs_sealed_ahead(tables, session).items()
        if turn in records
    }
    for number in rows_erased:
        if tables.find(rows.Session, number):
            keys.update(*(_keys(tables, number, inputs=inputs) for inputs in (True, False)))
    return keys


def _holds_tainted_input(tables: Tables, ancestry: Ancestry, key: Node) -> bool:
    number = tables.body(key).arguments["session"]
    session = tables.need(rows.Session, number)
    if not (session.tainted_by or session.rebuild or tables.open_cascade()):
        return False
    later = (item for item in _items(tables, number, key.id) if isinstance(item, Node))
    inputs = takewhile(lambda turn: turn.voice is not Voice.MODEL, later)
    tainted = [turn.id for turn in inputs if ancestry.tainted(turn)]
    ahead = _inputs_sealed_ahead(tables, number) if tainted else {}
    return any(ahead[turn] <= key.id for turn in tainted if turn in ahead)


def _inputs_sealed_ahead(tables: Tables, session: int) -> dict[int, int]:
    """For each input turn, the first key that may have sealed it before it was added."""
    keys, found = _keys(tables, session, inputs=True), {}
    key = next(keys, 0)
    for item in _items(tables, session, 0):
        if not key:
            break
        if isinstance(item, Node) and item.voice is Voice.INPUT and key < item.id:
            found[item.id] = key
        while isinstance(item, Node) and item.voice is Voice.MODEL and 0 < key < item.id:
            key = next(keys, 0)
    return found


def _own_key(tables: Tables, actor: Actor, public_id: str) -> Node:
    node = tables.resolve(Node, public_id)
    if not is_key(node) or node.agent != actor.writer.name:
        raise missing(public_id)
    return node


def _keys(tables: Tables, session: int, *, inputs: bool) -> Iterator[int]:
    return tables.members(Index.NAMED, tables.call_tag(TOOL, _arguments(session, inputs=inputs)))


def _arguments(session: int, *, inputs: bool) -> dict[str, Any]:
    return {"session": session, "inputs": inputs}


def _secret(tables: Tables, key: int) -> str | None:
    stored = tables.part(key, RESULT)
    return msgpack.decode(stored, type=str) if stored else None


def _items(tables: Tables, session: int, after: int) -> Iterator[Item]:
    """A session's turns and reads in the order of their ids, those that a rebuild dropped too."""
    for number in tables.members(Index.TIMELINE, session, after):
        yield tables.find(Given, number) or tables.node(number)


def _records(item: Item) -> tuple[int, ...]:
    return item.records if isinstance(item, Given) else (item.id,)
