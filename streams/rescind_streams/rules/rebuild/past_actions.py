"""Telling a rebuilt session of the deeds that really happened and that it no longer makes.

Without that, its model would do them again. A notice names the tool and the values of its
`identity`, and nothing of the deed's grounds. It is an outside input: the twin never had it.
"""

from collections.abc import Iterable, Iterator

from rescind_schema import messages
from rescind_schema.errors import Invalid
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Given, Node
from rescind_schema.stored.vocabulary import Effect, Outcome, Voice
from rescind_streams.rules.context.inputs import Inputs
from rescind_streams.rules.context.timeline import actions_answered, message_of
from rescind_streams.rules.gate.arguments import values_at
from rescind_streams.rules.gate.deeds import deed_tag
from rescind_streams.rules.lineage.descendants import children
from rescind_streams.rules.sessions.turns import Scribe
from rescind_streams.rules.text.exact import Value
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

_NOTICE = "[System notice] `{tool}` {happened} earlier{values}. Do not do it again."
_HAPPENED = {Outcome.DONE: "was carried out", Outcome.IN_DOUBT: "may have been carried out"}


def tell(scribe: Scribe, still_answered: Iterable[Node], dialect: str) -> None:
    """`still_answered` has the results that the new timeline keeps or replays."""
    tables, session = scribe.draft, scribe.actor.need_session()
    if not (lost := list(_lost_deeds(tables, session))):
        return
    made = (action for turn in still_answered for action in actions_answered(tables, turn))
    tags = {_tag(tables, action) for action in made if action.outcome is not Outcome.WITHHELD}
    told = {messages.said(message_of(tables, turn)) for turn in scribe.timeline.turns()}
    inputs = Inputs(tables).take(scribe.timeline.frontier())
    for action in lost:
        text, sources = _word(tables, action, inputs)
        if _tag(tables, action) not in tags and text not in told:
            told.add(text)
            (message,) = messages.say(dialect, "user", text)
            scribe.add(message, sources)


def _lost_deeds(tables: Tables, session: rows.Session) -> Iterator[Node]:
    """Through every timeline that the session has had."""
    found: dict[int, Node] = {}
    for number in tables.members(Index.TIMELINE, session.id):
        if read := tables.find(Given, number):
            near = list(map(tables.node, read.records))
        else:
            turn = tables.node(number)
            near = (
                list(children(tables, turn))
                if turn.voice is Voice.MODEL
                else actions_answered(tables, turn)
            )
        found.update((n.id, n) for n in near if n.deed and n.session == session.id and n.tainted)
    for action in found.values():
        assert action.deed is not None
        counts = tables.tool(action.deed.tool).identity is not None
        if counts and action.deed.effect is not Effect.READ and action.outcome in _HAPPENED:
            yield action


def _tag(tables: Tables, action: Node) -> int:
    assert action.deed is not None
    return action.deed_tag or deed_tag(tables, action.deed.tool, tables.body(action).arguments)


def _word(tables: Tables, action: Node, inputs: Inputs) -> tuple[str, list[Node]]:
    """A value is named only if a clean input has it, and that input becomes the notice's parent."""
    assert action.deed is not None and action.outcome is not None
    try:
        values = values_at(
            tables.body(action).arguments, tables.tool(action.deed.tool).identity or ()
        )
    except Invalid:
        values = {}
    named, sources = [], {}
    for path, value in values.items():
        if source := next(inputs.holding(Value(value)), None):
            named.append(f"{path} {messages.plain(value)}")
            sources[source.id] = tables.node(source.id)
    text = _NOTICE.format(
        tool=action.deed.tool,
        happened=_HAPPENED[action.outcome],
        values=f" for {', '.join(named)}" if named else "",
    )
    return text, list(sources.values())
