"""Whether a new memory says no more than its owner did.

Such a memory has the standing of that turn: the gate takes it for the owner's word, and at equal
authority it wins its slot over an earlier one. So the test is strict about values, which are what
an action uses, and lenient about the wording around them.
"""

import re
from collections.abc import Iterator
from itertools import islice

from rescind_schema import messages
from rescind_schema.api.queries import is_memorized
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.context.inputs import Inputs
from rescind_streams.rules.context.timeline import message_of
from rescind_streams.rules.text.echoes import Text
from rescind_streams.rules.text.exact import Exact, Value
from rescind_streams.rules.text.tokens import leaves
from rescind_streams.state.tables import Tables

#: How many of the latest turns are looked at, for a memory that cites none.
_TURNS = 24
#: A shorter word says too little, and words that start with so many letters alike count as one.
_LETTERS = 4
#: Words by which a note names its subject.
_SUBJECTS = frozenset({"user", "customer", "client", "they"})
_IS_CODE = re.compile(r"\d|\w@").search


def restated_turn(tables: Tables, body: Body, parents: list[Node], exposed: list[Node]) -> int:
    """The id of the owner's turn that a memory restates, or 0."""
    if body.owner is None or not (parents or exposed):
        return 0
    # What the application's code has added to a turn is not its owner's word.
    parents = [tables.node(p.replays) if p.noted and p.replays else p for p in parents]
    if not all(_is_owners(tables, parent, body.owner) for parent in parents):
        return 0
    value = list(body.value.values()) if isinstance(body.value, dict) else body.value
    # The value of a memorized fact is an id, and only says which fact it is.
    given, note = Text(None if is_memorized(body.subject) else value), Text(body.text)
    own = _SUBJECTS | Text(body.owner).vocabulary | Text(_keys_of(body)).vocabulary
    named = (note.values | given.values) - own
    codes = [*map(Value, codes_in(body))]
    reader, earlier = Inputs(tables), islice(_latest_turns(tables, exposed), _TURNS)
    for turn in parents or (each for each in earlier if _is_owners(tables, each, body.owner)):
        for source in reader.sources_in(turn.id):
            has_all = named <= source.text.vocabulary and all(map(source.exact.gives, codes))
            if has_all and _says_most(source.text, given, note, own):
                return turn.id
    return 0


def codes_in(memory: Body) -> set[str]:
    """The numbers, ids and addresses that a memory has exactly as its owner gave them."""
    value = list(memory.value.values()) if isinstance(memory.value, dict) else memory.value
    said = Exact(memory.text, None if is_memorized(memory.subject) else value).keys
    return set(filter(_IS_CODE, said - Exact(memory.owner).keys))


def is_hearsay(tables: Tables, turn: Node) -> bool:
    """Whether only a distrusted agent's word shows that this was said."""
    return tables.trust(turn.agent) < tables.policy.default_trust


def _says_most(turn: Text, value: Text, note: Text, own: frozenset[str]) -> bool:
    """All of the memory's value or, if it has none, half of its longer words."""
    beginnings = {word[:_LETTERS] for word in turn.vocabulary}
    if value.words:
        return all(word[:_LETTERS] in beginnings for word in value.words)
    words = [word for word in note.words if word not in own]
    telling = [word for word in words if len(word) >= _LETTERS] or words
    return 2 * sum(word[:_LETTERS] in beginnings for word in telling) >= max(len(telling), 1)


def _keys_of(body: Body) -> list[str]:
    keys = body.value if isinstance(body.value, dict) else ()
    return [key for key in leaves([*keys, body.attribute]) if not any(map(str.isdigit, key))]


def _is_owners(tables: Tables, turn: Node, owner: str) -> bool:
    return (
        turn.voice is Voice.INPUT
        and not (turn.tainted or turn.parents or turn.noted or is_hearsay(tables, turn))
        and tables.body(turn).owner == owner
        and not messages.is_instruction(message_of(tables, turn))
    )


def _latest_turns(tables: Tables, exposed: list[Node]) -> Iterator[Node]:
    """Back from a writer's frontier, also into the sessions of its senders."""
    queue, seen = [node for node in reversed(exposed) if node.voice], set[int]()
    for turn in queue:
        yield turn
        for above in map(tables.node, reversed((*turn.parents, *turn.exposures))):
            if (above.voice or above.deed) and above.id not in seen:
                seen.add(above.id)
                queue.append(above)
