"""Where each value of a call came from.

A *ground* is something that the session was given, or that the caller names, and that holds the
value: a user's or system turn, a result or an observation from a mature source, or an action-safe
memory. Passing a value on does not make it true. So the model's words are never a ground, nor is a
result that repeats what its tool was told, nor a record that had the value from something that is
no ground.
"""

from collections.abc import Iterator

from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import MEMORIES, Effect, Outcome, State, Voice
from rescind_streams.rules.context.inputs import Inputs, Source, trust_in
from rescind_streams.rules.context.timeline import actions_answered
from rescind_streams.rules.reads.staleness import Soundness
from rescind_streams.rules.reads.visibility import View
from rescind_streams.rules.records import slots
from rescind_streams.rules.text.echoes import Text
from rescind_streams.state.tables import Tables

#: A source, and the inputs among which it was found.
_Found = tuple[Source, Inputs]


class Grounds:
    def __init__(self, view: View, named: list[Node], soundness: Soundness) -> None:
        tables, session = view.tables, view.actor.session
        self._view, self._tables, self._soundness = view, tables, soundness
        inputs = Inputs.of_session(tables, session) if session else Inputs(tables)
        self._inputs = inputs.take(named)

    def of(self, value: Text) -> int:
        """The oldest ground of a value, or 0."""
        for source in self._inputs.holding(value):
            if self._is_founded(source, value) and self._is_current(source, value):
                return source.id
        return 0

    def why_not(self, value: Text) -> str:
        """For a refusal: what was wrong with the places in which the value was found."""
        for source in self._inputs.holding(value):
            if self._is_founded(source, value):
                return "its source is out of date or does not apply here"
        if next(self._inputs.holding(value), None):
            return "it comes only from a source that is not trusted enough, or was only passed on"
        return "nothing that this session was given has it"

    def _is_current(self, source: Source, value: Text) -> bool:
        node = self._tables.node(source.id)
        applies = self._view.permits(node, self._tables.body(node))
        return applies and next(self._soundness.faults([node], value), None) is None

    def _is_founded(self, first: Source, value: Text) -> bool:
        """Whether a value leads back, through mature records alone, to one that brought it in."""
        tables, seen = self._tables, set()
        trail: list[Iterator[_Found]] = [iter([(first, self._inputs)])]
        while trail:
            if (found := next(trail[-1], None)) is None:
                trail.pop()
                continue
            source, among = found
            node = tables.node(source.id)
            if (source.id, source.action) in seen or node.tainted or not is_mature(tables, source):
                continue
            seen.add((source.id, source.action))
            if source.tool is not None:
                if not self._repeats_a_call(source, value, among):
                    return True
            elif (
                node.confirmed
                or node.voice is Voice.RESULT
                or (givers := self._givers(node, value)) is None
            ):
                return True
            else:
                trail.append(givers)
        return False

    def _givers(self, node: Node, value: Text) -> Iterator[_Found] | None:
        """The inputs from which a record may have had a value. None if it brought it in itself."""
        tables, nowhere = self._tables, Inputs(self._tables)
        # Its echoes name the origins too, which saves following a long row of copies.
        echoed = [s for n in node.echoes for s in nowhere.sources_in(n) if s.text.holds(value)]

        def all_givers() -> Iterator[_Found]:
            yield from ((source, nowhere) for source in echoed if source.tool is None)
            among = Inputs.of(tables, node)
            yield from ((source, among) for source in among.holding(value))

        if echoed:
            return all_givers()
        inputs = Inputs.of(tables, node)
        spoken = (source for number in inputs.spoken for source in inputs.sources_in(number))
        given = next(inputs.holding(value), None) or any(s.text.holds(value) for s in spoken)
        return ((source, inputs) for source in inputs.holding(value)) if given else None

    def _repeats_a_call(self, result: Source, value: Text, among: Inputs) -> bool:
        """Whether its tool was handed the value, or an earlier call may have stored it there."""
        tables = self._tables
        if any(text.holds(value) for text in result.handed):
            return True
        for layer in among.layers():
            for tool, numbers in layer.results.items():
                if tables.tool(tool).effect is Effect.READ:
                    continue
                for node in map(tables.node, filter(result.id.__gt__, numbers)):
                    if any(_has_sent(tables, action, value) for action in _actions(tables, node)):
                        return True
        return False


def is_mature(tables: Tables, source: Source) -> bool:
    """Whether a source's word is good for an action, if it is its own word and still holds."""
    node = tables.node(source.id)
    if node.kind in MEMORIES:
        return bool(node.held) and slots.live_state(tables, node) is State.ACTION_SAFE
    if source.tool is None and node.voice:
        return node.voice is not Voice.MODEL
    return trust_in(tables, source) >= tables.policy.mature_authority


def _actions(tables: Tables, result: Node) -> list[Node]:
    if result.voice:
        return actions_answered(tables, result)
    return [tables.node(result.answers) if result.answers else result]


def _has_sent(tables: Tables, action: Node, value: Text) -> bool:
    had_effect = action.outcome not in (Outcome.FAILED, Outcome.WITHHELD)
    wrote = action.deed is not None and action.deed.effect is not Effect.READ
    return had_effect and wrote and Text(tables.body(action).arguments).holds(value)
