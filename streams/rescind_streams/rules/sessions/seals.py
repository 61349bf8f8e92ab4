"""Keys under which a session's state is sealed outside the ledger, as in a graph's checkpoints.

A key is recorded as an action that changed nothing, exposed to all that the state may hold. So a
revocation withholds it, healing gives it back and an erasure destroys it, by the rules for any
record, and it is never recalled or listed for review. It stands beside its session and not in it,
because a state that was loaded from before a taint does not hold all that the session has seen.

A key's metadata has the texts that are new in its state and are in no turn. That is how an erasure
of a text, and an export, reach a state that the ledger never sees.

Edges only lead back in time, and a framework stores a user's message before it can be added as a
turn. A key that is issued with `inputs` therefore also goes with each input that follows it before
the model's next turn.

What a caller *supplied* owes nothing to the rest of the state, and has keys of its own. Such a key
goes only with the recent reads that its texts echo, and with the next inputs that repeat them.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice, takewhile
from typing import Any, Literal

from msgspec import msgpack

from rescind_schema import ids
from rescind_schema.api import commands, queries
from rescind_schema.stored import codec, rows
from rescind_schema.stored.contents import RESULT, Body
from rescind_schema.stored.rows import Answer, Deed, Given, Node
from rescind_schema.stored.vocabulary import Effect, Outcome, Voice
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context import senders
from rescind_streams.rules.context.sources import text_of
from rescind_streams.rules.context.timeline import PROMPTS, Item, Timeline
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.lineage.ancestry import Ancestry
from rescind_streams.rules.lineage.descendants import children
from rescind_streams.rules.sessions.turns import derive
from rescind_streams.rules.text.echoes import Text, echoes
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables, missing

#: It is stored, so it may never change.
TOOL = "rescind.seal"
#: The action of a tool that merely has this name also has an attempt, or a turn that called it.
_DEED = Deed(TOOL, Effect.READ, False)
#: The turns and reads that a supplied value is compared with, which bounds the cost of a run.
_RECENT_ITEMS = 32

#: What a key's arguments store under `inputs`.
_Sort = bool | Literal["supplied"]


def is_key(row: rows.Row | None) -> bool:
    """Whether a row is such a key."""
    return isinstance(row, Node) and row.deed == _DEED


def held_texts(body: Body) -> list[str]:
    """All of a key that a search for text may find. The rest holds nobody's words."""
    return [text for texts in body.metadata.values() for text in texts]


def issue(draft: Draft, actor: Actor, command: commands.IssueSeal) -> Answer:
    """Record a key, unless the one in `after` still covers all that the state may hold."""
    after = (command.after,) if isinstance(command.after, str) else command.after or ()
    earlier = [own_key(draft, actor, public_id) for public_id in after]
    loaded = ids.number(draft.prefix, command.since) if command.since else 0
    given = _given_since(draft, actor, earlier, loaded)
    news = given or command.inputs or command.holds or command.supplied
    if len(earlier) == 1 and earlier[0].id >= loaded and not news:
        return Answer((earlier[0].id,))
    supplied = [_supplied_key(draft, actor, each) for each in command.supplied]
    exposed = [*earlier, *supplied, *given, *_told(draft, actor)]
    key = _key(draft, actor, command.secret, command.inputs, command.holds, exposed)
    return Answer(tuple(node.id for node in (key, *supplied)))


def ride(draft: Draft, actor: Actor, seal: commands.NewSeal) -> None:
    """Record a key right after the turns that it came with, which is how `key_named` finds it."""
    session = draft.need(rows.Session, actor.session_id)
    issued = commands.IssueSeal(secret=seal.secret, after=seal.after, holds=seal.holds)
    issue(draft, actor._replace(session=session), issued)


def issued(tables: Tables, command: commands.IssueSeal, decided: Decided) -> commands.Seal:
    """A withheld key is shown too, or healing would have no state to give back."""
    return shown(tables, *decided.answer.ids)


def shown(tables: Tables, key: int, *supplied: int) -> commands.Seal:
    public = tuple(map(tables.public, supplied))
    return commands.Seal(id=tables.public(key), secret=_secret(tables, key), supplied=public)


def open_seals(tables: Tables, actor: Actor, query: queries.OpenSeals) -> queries.OpenedSeals:
    keys = {public_id: own_key(tables, actor, public_id) for public_id in query.ids}
    position = tables.public(tables.last_id)
    return queries.OpenedSeals(secrets=secrets_of(tables, keys), position=position)


def secrets_of(tables: Tables, keys: Mapping[str, Node]) -> dict[str, str]:
    """The secrets of those keys that nothing taken back has reached."""
    ancestry, found = Ancestry(tables), {}
    for public_id, key in keys.items():
        secret = None if ancestry.tainted(key) else _secret(tables, key.id)
        if secret and not _holds_tainted_input(tables, ancestry, key):
            found[public_id] = secret
    return found


def key_named(tables: Tables, public_id: str) -> Node:
    """The key with this id or, for a turn's, the one that was issued with it."""
    node = tables.resolve(Node, public_id)
    if node.voice:
        node = next(filter(is_key, children(tables, node)), None) or node
    if not is_key(node):
        raise missing(public_id)
    return node


def own_key(tables: Tables, actor: Actor, public_id: str) -> Node:
    """The agents that share a session share its keys."""
    key, name = key_named(tables, public_id), actor.writer.name
    if key.agent != name and not key.erased and not _session_of(tables, key).admits(name):
        raise missing(public_id)
    return key


def erased_with(tables: Tables, records: Collection[int], rows_erased: Iterable[int]) -> set[int]:
    """The keys that an erasure of these records and sessions takes, beyond what edges lead to."""
    whole = {number for number in rows_erased if tables.find(rows.Session, number)}
    sorts: tuple[_Sort, ...] = (True, False, "supplied")
    keys = {key for number in whole for sort in sorts for key in _keys(tables, number, sort)}
    nodes = list(map(tables.node, records))
    for session in {node.session for node in nodes if node.voice in PROMPTS} - whole:
        ahead = _inputs_sealed_ahead(tables, session)
        for turn in ahead.keys() & records:
            since = _keys(tables, session, True, after=ahead[turn] - 1)
            keys.update(takewhile(turn.__gt__, since))
        for key in map(tables.node, _keys(tables, session, "supplied")):
            turns = (turn for turn in _next_inputs(tables, session, key) if turn.id in records)
            keys.update(key.id for turn in turns if _repeats(tables, turn, key))
    for key in (node for node in nodes if is_key(node) and not node.erased):
        # A run's inputs are sealed under its first key, and their texts come with its second.
        before = filter(is_key, map(tables.node, key.exposures))
        keys.update(each.id for each in before if _sort_of(tables, each) is True)
    return keys


def _key(
    draft: Draft,
    actor: Actor,
    secret: str,
    sort: _Sort,
    holds: dict[str, list[str]],
    exposed: list[Node],
) -> Node:
    body = Body(arguments=_arguments(actor.session_id, sort), metadata=holds)
    beside, once = actor._replace(session=None), senders.once(exposed)
    key = derive(draft, beside, body, [], once, deed=_DEED, outcome=Outcome.DONE)
    if not key.erased:
        draft.attach(key.id, RESULT, codec.encode(secret))
    return key


def _given_since(tables: Tables, actor: Actor, earlier: Sequence[Node], loaded: int) -> list[Node]:
    """What a state may have gained since its keys were issued, or since it was loaded."""
    session = actor.need_session()
    covered = max((key.id for key in earlier), default=0)
    start = max(covered, loaded)
    held = {number for item in _items(tables, session.id, start) for number in _records(item)}
    timeline = Timeline(tables, session)
    if session.rebuild > start or (loaded > covered and not timeline.is_tainted()):
        held.update(node.id for node in timeline.frontier())
    return list(map(tables.node, sorted(held)))


def _told(tables: Tables, actor: Actor) -> list[Node]:
    """A state that is made on another agent's word holds that agent's message from its start."""
    points = filter(None, (actor.told, actor.caller))
    return [node for point in points for node in senders.behind(tables, point)]


def _supplied_key(draft: Draft, actor: Actor, supplied: commands.Supplied) -> Node:
    recent = islice(Timeline(draft, actor.need_session()).walk(reverse=True), _RECENT_ITEMS)
    learnt = (item for item in recent if isinstance(item, Given) or item.voice is Voice.RESULT)
    ancestry, text = Ancestry(draft), Text("\n".join(held_texts(Body(metadata=supplied.holds))))
    echoed = [
        node
        for node in senders.once(draft.node(n) for item in learnt for n in _records(item))
        if not ancestry.tainted(node) and echoes(text, text_of(draft.body(node)), lambda _: False)
    ]
    sort: _Sort = True if supplied.inputs else "supplied"
    before = [own_key(draft, actor, supplied.after)] if supplied.after else []
    exposed = [*before, *echoed, *_told(draft, actor)]
    return _key(draft, actor, supplied.secret, sort, supplied.holds, exposed)


def _holds_tainted_input(tables: Tables, ancestry: Ancestry, key: Node) -> bool:
    session = _session_of(tables, key)
    if not (session.tainted_by or session.rebuild or tables.open_cascade()):
        return False
    tainted = list(filter(ancestry.tainted, _next_inputs(tables, session.id, key)))
    if _sort_of(tables, key) == "supplied":
        return any(_repeats(tables, turn, key) for turn in tainted)
    ahead = _inputs_sealed_ahead(tables, session.id) if tainted else {}
    return any(ahead[turn.id] <= key.id for turn in tainted if turn.id in ahead)


def _next_inputs(tables: Tables, session: int, key: Node) -> Iterator[Node]:
    """The inputs that follow a key, before the model's next turn."""
    later = (item for item in _items(tables, session, key.id) if isinstance(item, Node))
    before_model = takewhile(lambda turn: turn.voice is not Voice.MODEL, later)
    return (turn for turn in before_model if turn.voice in PROMPTS)


def _repeats(tables: Tables, turn: Node, key: Node) -> bool:
    supplied = Text("\n".join(held_texts(tables.body(key))))
    return bool(echoes(text_of(tables.body(turn)), supplied, lambda _: False))


def _inputs_sealed_ahead(tables: Tables, session: int) -> dict[int, int]:
    """For each input turn, the first key that may have sealed it before it was added."""
    keys, found = _keys(tables, session, True), {}
    key = next(keys, 0)
    for item in _items(tables, session, 0):
        if not key:
            break
        if isinstance(item, Node) and item.voice in PROMPTS and key < item.id:
            found[item.id] = key
        while isinstance(item, Node) and item.voice is Voice.MODEL and 0 < key < item.id:
            key = next(keys, 0)
    return found


def _keys(tables: Tables, session: int, sort: _Sort, after: int = 0) -> Iterator[int]:
    return tables.members(Index.NAMED, tables.call_tag(TOOL, _arguments(session, sort)), after)


def _arguments(session: int, sort: _Sort) -> dict[str, Any]:
    return {"session": session, "inputs": sort}


def _session_of(tables: Tables, key: Node) -> rows.Session:
    return tables.need(rows.Session, tables.body(key).arguments["session"])


def _sort_of(tables: Tables, key: Node) -> _Sort | None:
    return None if key.erased else tables.body(key).arguments["inputs"]


def _secret(tables: Tables, key: int) -> str | None:
    stored = tables.part(key, RESULT)
    return msgpack.decode(stored, type=str) if stored else None


def _items(tables: Tables, session: int, after: int) -> Iterator[Item]:
    """A session's turns and reads in the order of their ids, those that a rebuild dropped too."""
    for number in tables.members(Index.TIMELINE, session, after):
        yield tables.find(Given, number) or tables.node(number)


def _records(item: Item) -> tuple[int, ...]:
    return item.records if isinstance(item, Given) else (item.id,)
