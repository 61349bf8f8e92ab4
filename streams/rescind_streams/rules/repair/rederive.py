"""Rebuilding a quarantined memory from what is left of its sources.

No word of the old text is carried over unless a clean turn says it too. A memory comes back if:

- it repeated a turn, or an argument of a tool call: it repeats what now stands in that place;
- it is a summary or a profile: a model writes it anew from its clean sources.

Any other was worded by code that cannot be run again here, and waits for an operator.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from rescind_schema import messages
from rescind_schema.api import queries
from rescind_schema.stored import rows
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import MEMORIES, Cause, Hold, Kind, Reason, State, Voice
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.inputs import Inputs
from rescind_streams.rules.context.timeline import (
    PROMPTS,
    Timeline,
    actions_answered,
    message_of,
    place_of,
    sources_of,
)
from rescind_streams.rules.lineage import descendants
from rescind_streams.rules.lineage.ancestry import TAKEN_BACK, Ancestry, expired
from rescind_streams.rules.text.echoes import Text, echoes
from rescind_streams.state.tables import Tables

_WRITTEN_BY_MODEL = (Kind.SUMMARY, Kind.PROFILE)


class Recipe(NamedTuple):
    sources: list[Node]
    #: None if a model has to write it.
    text: str | None = None
    value: Any = None


def plan(tables: Tables, actor: Actor, query: queries.PlanMemory) -> queries.Recipe | None:
    if (
        recipe := recipe_for(tables, tables.resolve(Node, query.record), healing=query.healing)
    ) is None:
        return None
    return queries.Recipe(
        sources=[tables.public(source.id) for source in recipe.sources],
        notes=[_note(tables, source) for source in recipe.sources if recipe.text is None],
    )


def recipe_for(tables: Tables, old: Node, *, healing: bool = False) -> Recipe | None:
    """A healing also rebuilds values that have been superseded, since sessions had read them."""
    if not _waits(tables, old) or not (healing or old.state is State.QUARANTINED):
        return None
    sessions = (tables.need(rows.Session, number) for number in _sessions(tables, old))
    if (
        sessions_in_the_way(tables, old)
        if healing
        else any(Timeline(tables, s).is_tainted() for s in sessions)
    ):
        return None
    parents = [tables.node(number) for number in old.parents]
    sources = [now for parent in parents if (now := _standing(tables, parent))]
    body = tables.body(old)
    if queries.is_memorized(body.subject) and any(s.voice is Voice.INPUT for s in sources):
        # Its value only says which fact it is.
        recipe: Recipe | None = Recipe(list(_transcript(tables, old, parents)), value=body.value)
    elif (recipe := _repeated(tables, old)) is None and old.kind in _WRITTEN_BY_MODEL:
        recipe = Recipe(list(_transcript(tables, old, parents)))
    if recipe is None:
        return None
    distinct = {s.id: s for s in (*sources, *recipe.sources) if not s.tainted}
    return recipe._replace(sources=list(distinct.values())) if distinct else None


def is_rebuildable(tables: Tables, old: Node) -> bool:
    """Whether it is worth rebuilding its sessions to find out if it has a recipe."""
    if not _waits(tables, old):
        return False
    body = tables.body(old)
    worded = old.kind in _WRITTEN_BY_MODEL or queries.is_memorized(body.subject)
    return worded or next(_repeated_turns(tables, old), None) is not None


def comes_out_the_same(tables: Tables, old: Node) -> bool:
    """Whether it repeats a clean turn word for word, which proves it with no model."""
    plain = _waits(tables, old) and not tables.body(old).metadata
    return plain and any(
        call is None and not turn.tainted for turn, call in _repeated_turns(tables, old)
    )


def carried_over(tables: Tables, old: Node, sources: list[Node]) -> Body | None:
    """The fields that a rebuilt memory keeps, less a name that repeats what was taken back.

    None if its scope does that, since leaving the scope out would widen it.
    """
    body, inputs = tables.body(old), Inputs.of(tables, old)
    tainted = [source.text for source in inputs.with_stem("") if tables.node(source.id).tainted]
    sound = Inputs(tables).take(sources).given_by(lambda source: True)
    # What an erasure has destroyed cannot be compared, but the erasure did compare it.
    causes = (tables.need(rows.Cascade, number) for number in old.taints if number)
    unread = old.hold is Hold.ECHO and any(cause.cause is Cause.ERASED for cause in causes)

    def repeats(*fields: Any) -> bool:
        text = Text(*fields)
        unsourced = unread and not all(map(sound, text.values))
        return unsourced or any(echoes(text, each, sound) for each in tainted)

    # The values of its session's context did not come from any input.
    context = tables.body(tables.need(rows.Session, old.session)).context if old.session else {}
    scope = [*body.scope.allow.items(), *body.scope.exclude.items()] if body.scope else []
    if repeats([value for key, values in scope for value in values if value != context.get(key)]):
        return None
    named = not repeats(body.subject, body.attribute)
    return body if named else replace(body, subject=None, attribute=None)


def sessions_in_the_way(tables: Tables, old: Node) -> list[int]:
    """Those of its sessions that have a tainted turn from before it was written."""
    return [
        number
        for number in _sessions(tables, old)
        if any(turn.tainted and turn.id < old.id for turn in _turns(tables, number))
    ]


def _sessions(tables: Tables, old: Node) -> list[int]:
    parents = map(tables.node, old.parents)
    return sorted({old.session, *(parent.session for parent in parents if parent.voice)} - {0})


def _waits(tables: Tables, old: Node) -> bool:
    """Whether it is a memory that once committed, and that is out only for what it came from."""
    if not (old.tainted and old.reason is Reason.BAD_PARENT and old.kind in MEMORIES and old.held):
        return False
    gone = old.state is State.REVOKED or old.erased or old.doomed or old.suspended
    return not (gone or expired(old, tables.now) or descendants.or_replacement(tables, old))


def _standing(tables: Tables, source: Node) -> Node | None:
    """A source if it is still sound, or the record that stands for it."""
    if (node := descendants.or_replacement(tables, source)) is None:
        return None
    gone = node.erased or node.suspended or expired(node, tables.now)
    unsound = gone or Ancestry(tables).tainted(node)
    return None if unsound or (node.kind in MEMORIES and not node.live) else node


def _repeated_turns(tables: Tables, old: Node) -> Iterator[tuple[Node, messages.Call | None]]:
    """The turns whose words a memory is, or with the call whose argument it is."""
    body = tables.body(old)
    for turn in sources_of(tables, old):
        if not turn.voice or turn.reason in TAKEN_BACK:
            continue
        said = message_of(tables, turn)
        if body.value is None and messages.text(said).strip() == body.text.strip():
            yield turn, None
        for call in messages.calls(said):
            given = list(call.arguments.values()) if isinstance(call.arguments, dict) else []
            if body.text in given and (body.value is None or body.value in given):
                yield turn, call


def _repeated(tables: Tables, old: Node) -> Recipe | None:
    body = tables.body(old)
    turn, call = next(_repeated_turns(tables, old), (None, None))
    if turn is None:
        return None
    if call:
        again = _same_call(tables, turn, call)
        return Recipe([again], body.text, body.value) if again else None
    if not Ancestry(tables).tainted(turn):
        return Recipe([turn], body.text)
    replies = [t for t in _exchange(tables, turn) if messages.is_reply(message_of(tables, t))]
    text = messages.text(message_of(tables, replies[-1])).strip() if replies else ""
    return (
        Recipe(replies[-1:], text) if text and messages.is_reply(message_of(tables, turn)) else None
    )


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
            # A prompt that a rebuild has quoted anew stands where its original did.
            if turn.voice in PROMPTS and turn.id > old.id and not (turn.replays or turn.remakes):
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
        elif within and each.voice not in PROMPTS:
            found.append(each)
    return found


def _prompt_of(tables: Tables, turn: Node) -> int:
    """A user's turn keeps its id through every rebuild, so it marks a place in all of them."""
    while True:
        if turn.voice is Voice.RESULT:
            before = [tables.node(place_of(a)[0]) for a in actions_answered(tables, turn)]
        else:
            sources = sources_of(tables, turn)
            before = [each for each in sources if each.voice and each.session == turn.session]
        if prompts := [each for each in before if _is_prompt(tables, each)]:
            return max((each.id for each in prompts if not each.tainted), default=0)
        if not (earlier := [each for each in before if each.voice is Voice.MODEL]):
            return 0
        turn = max(earlier, key=lambda each: each.id)


def _is_prompt(tables: Tables, turn: Node) -> bool:
    return turn.voice in PROMPTS and not messages.is_instruction(message_of(tables, turn))


def _turns(tables: Tables, session: int) -> Iterator[Node]:
    row = tables.need(rows.Session, session)
    return iter(()) if row.erased else Timeline(tables, row).turns()


def _note(tables: Tables, source: Node) -> str:
    body = tables.body(source)
    if body.message:
        return f"{messages.role(body.message) or 'assistant'}: {messages.text(body.message)}"
    if source.deed:
        return f"{source.deed.tool}({messages.plain(body.arguments)})"
    return body.text or messages.plain(body.value)
