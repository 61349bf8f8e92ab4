"""Rebuilding a quarantined memory from what is left of its sources.

No word of the old text is carried over unless a clean turn says it too. A memory comes back if:

- it repeated a turn, or an argument of a tool call: it repeats what now stands in that place;
- it is a summary or a profile: a model writes it anew from its clean sources.

Any other was worded by code that cannot be run again here, and waits for an operator.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from rescind_schema import messages, queries, rows
from rescind_schema.rows import Node
from rescind_schema.words import MEMORIES, Kind, Reason, State, Voice
from rescind_streams.protocol.actor import Actor
from rescind_streams.protocol.ancestry import TAKEN_BACK, Ancestry, expired
from rescind_streams.protocol.timeline import Timeline, actions_answered, message_of, place_of
from rescind_streams.state.tables import Tables

_WRITTEN_BY_MODEL = (Kind.SUMMARY, Kind.PROFILE)


class Recipe(NamedTuple):
    sources: list[Node]
    #: None if a model has to write it.
    text: str | None = None
    value: Any = None


def plan(tables: Tables, actor: Actor, query: queries.PlanMemory) -> queries.Recipe | None:
    if (recipe := recipe_for(tables, tables.resolve(Node, query.record))) is None:
        return None
    return queries.Recipe(
        sources=[tables.public(source.id) for source in recipe.sources],
        notes=[_note(tables, source) for source in recipe.sources if recipe.text is None],
    )


def recipe_for(tables: Tables, old: Node) -> Recipe | None:
    waits = old.state is State.QUARANTINED and old.reason is Reason.BAD_PARENT and old.tainted
    if not (waits and old.kind in MEMORIES and old.held):
        return None
    if old.erased or old.doomed or old.suspended or expired(old, tables.now):
        return None
    parents = [tables.node(number) for number in old.parents]
    sessions = {old.session, *(parent.session for parent in parents if parent.voice)} - {0}
    if any(Timeline(tables, tables.need(rows.Session, n)).is_tainted() for n in sessions):
        return None
    sources = [now for parent in parents if (now := _standing(tables, parent))]
    recipe = _repeated(tables, old)
    if recipe is None and old.kind in _WRITTEN_BY_MODEL:
        recipe = Recipe(list(_transcript(tables, old, parents)))
    if recipe is None:
        return None
    distinct = {source.id: source for source in (*sources, *recipe.sources)}
    return recipe._replace(sources=list(distinct.values())) if distinct else None


def _standing(tables: Tables, node: Node) -> Node | None:
    """A source if it is still sound, or the record that it was rebuilt as."""
    while node.tainted and node.state is State.SUPERSEDED and node.cause:
        if (successor := tables.node(node.cause)).replaces != node.id:
            return None
        node = successor
    unsound = node.suspended or expired(node, tables.now) or Ancestry(tables).tainted(node)
    return None if unsound or (node.kind in MEMORIES and not node.live) else node


def _repeated(tables: Tables, old: Node) -> Recipe | None:
    body = tables.body(old)
    for turn in map(tables.node, (*old.parents, *old.exposures)):
        if not turn.voice or turn.reason in TAKEN_BACK:
            continue
        said = message_of(tables, turn)
        if body.value is None and messages.text(said).strip() == body.text.strip():
            if _standing(tables, turn):
                return Recipe([turn], body.text)
            replies = [
                t for t in _exchange(tables, turn) if messages.is_reply(message_of(tables, t))
            ]
            text = messages.text(message_of(tables, replies[-1])).strip() if replies else ""
            return Recipe(replies[-1:], text) if text and messages.is_reply(said) else None
        for call in messages.calls(said):
            given = list(call.arguments.values()) if isinstance(call.arguments, dict) else []
            if body.text in given and (body.value is None or body.value in given):
                again = _same_call(tables, turn, call)
                return Recipe([again], body.text, body.value) if again else None
    return None


def _same_call(tables: Tables, turn: Node, call: messages.Call) -> Node | None:
    for new in _exchange(tables, turn):
        made = messages.calls(message_of(tables, new))
        if any((c.tool, c.arguments) == (call.tool, call.arguments) for c in made):
            return new
    return None


def _transcript(tables: Tables, old: Node, parents: list[Node]) -> Iterator[Node]:
    """The turns that now stand for those it cited or, if it cited nothing, for all before it."""
    for parent in parents:
        if parent.tainted and parent.voice in (Voice.MODEL, Voice.RESULT):
            yield from _exchange(tables, parent)
    if old.session and not parents:
        for turn in _turns(tables, old.session):
            if turn.voice is Voice.INPUT and turn.id > old.id:
                return
            if not messages.is_instruction(message_of(tables, turn)):
                yield turn


def _exchange(tables: Tables, turn: Node) -> list[Node]:
    """What the model and its tools now answer to the user's turn that led to `turn`."""
    prompt = _prompt_of(tables, turn)
    found: list[Node] = []
    within = False
    for each in _turns(tables, turn.session):
        if _is_prompt(tables, each):
            within = each.id == prompt
        elif within and each.voice is not Voice.INPUT:
            found.append(each)
    return found


def _prompt_of(tables: Tables, turn: Node) -> int:
    """A user's turn keeps its id through every rebuild, so it marks a place in all of them."""
    while True:
        if turn.voice is Voice.RESULT:
            before = [tables.node(place_of(a)[0]) for a in actions_answered(tables, turn)]
        else:
            sources = map(tables.node, (*turn.parents, *turn.exposures))
            before = [each for each in sources if each.voice and each.session == turn.session]
        if prompts := [each for each in before if _is_prompt(tables, each)]:
            return max((each.id for each in prompts if not each.tainted), default=0)
        if not (earlier := [each for each in before if each.voice is Voice.MODEL]):
            return 0
        turn = max(earlier, key=lambda each: each.id)


def _is_prompt(tables: Tables, turn: Node) -> bool:
    return turn.voice is Voice.INPUT and not messages.is_instruction(message_of(tables, turn))


def _turns(tables: Tables, session: int) -> Iterator[Node]:
    row = tables.need(rows.Session, session)
    return iter(()) if row.erased else Timeline(tables, row).turns()


def _note(tables: Tables, source: Node) -> str:
    body = tables.body(source)
    if body.message:
        return f"{body.message.get('role', 'assistant')}: {messages.text(body.message)}"
    if source.deed:
        return f"{source.deed.tool}({messages.plain(body.arguments)})"
    return body.text
