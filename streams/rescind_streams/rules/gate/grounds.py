"""Where each value of a call came from.

A *ground* is something that the session was given, or that the caller names, and that gives exactly
the value: a user's or system turn, a result or an observation from a mature source, an action-safe
memory, or a memory that restates its owner's turn. What a sender had been given counts too.

Passing a value on does not make it true. So the words of a model or of another agent are never a
ground, nor is a result that repeats what its tool was told, nor a record that had the value from
something that is no ground. A ground is found by the exact matcher, and is ruled out by either.
"""

from collections.abc import Iterator
from itertools import chain

from rescind_schema import messages
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import MEMORIES, Effect, Outcome, Risk, State, Voice
from rescind_streams.rules.context.inputs import Inputs
from rescind_streams.rules.context.sources import Source, trust_in
from rescind_streams.rules.context.timeline import message_of
from rescind_streams.rules.gate.relays import Relays
from rescind_streams.rules.lineage.ancestry import has_aged
from rescind_streams.rules.reads.staleness import Soundness
from rescind_streams.rules.reads.visibility import View
from rescind_streams.rules.records import slots
from rescind_streams.rules.records.restating import codes_in, is_hearsay
from rescind_streams.rules.text.echoes import Text
from rescind_streams.rules.text.exact import Exact, Value
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: A source, and the inputs among which it was found.
_Found = tuple[Source, Inputs]


class Grounds:
    def __init__(self, relays: Relays, named: list[Node], soundness: Soundness) -> None:
        self._relays, self._view, self._tables = relays, relays.view, relays.view.tables
        self._soundness, self._inputs = soundness, Inputs(self._tables, relays.inputs).take(named)

    def of(self, value: Value) -> int:
        """The oldest ground of a value, or 0."""
        for source in self._inputs.holding(value):
            if self._is_founded(source, value) and self._is_current(source, value):
                return source.id
        return 0

    def why_not(self, value: Value) -> str:
        """For a refusal: what was wrong with the places in which the value was found."""
        for source in self._inputs.holding(value):
            if self._is_founded(source, value):
                return "its source is out of date or does not apply here"
        if next(self._inputs.holding(value), None):
            return "it comes only from a source that is not trusted enough, or was only passed on"
        return "nothing that this session was given has it"

    def _is_current(self, source: Source, value: Value) -> bool:
        node = self._tables.node(source.id)
        body = self._tables.body(node)
        applies = any(view.permits(node, body) for view in self._relays.views_of(node))
        return applies and next(self._soundness.faults([node], Text(value.raw)), None) is None

    def _is_founded(self, first: Source, value: Value) -> bool:
        """Whether a value leads back, through mature records alone, to one that brought it in."""
        tables, seen = self._tables, set()
        trail: list[Iterator[_Found]] = [iter([(first, self._inputs)])]
        while trail:
            if (found := next(trail[-1], None)) is None:
                trail.pop()
                continue
            source, among = found
            node, key = tables.node(source.id), (source.id, source.action)
            if key in seen or node.tainted or not is_mature(self._view, source):
                continue
            seen.add(key)
            if source.tool is not None:
                if not self._repeats_a_call(source, value, among):
                    return True
            elif node.confirmed or node.voice is Voice.RESULT or _was_said(tables, node, value):
                return True
            elif givers := self._givers(node, value) or _handed_down(tables, node, value, among):
                trail.append(givers)
            elif not node.restates or is_vouched_for(tables, node):
                return True
        return False

    def _givers(self, node: Node, value: Value) -> Iterator[_Found] | None:
        """The inputs from which a record may have had a value. None if it brought it in itself."""
        tables, nowhere, loose = self._tables, Inputs(self._tables), Text(value.raw)
        # Its echoes name the origins too, which saves following a long row of copies.
        near = (s for n in (node.restates, *node.echoes) if n for s in nowhere.sources_in(n))
        echoed = [source for source in near if source.exact.gives(value)]

        def all_givers() -> Iterator[_Found]:
            plain = (s for s in echoed if s.tool is None and not _instructs(tables, s.id))
            yield from ((source, nowhere) for source in plain)
            among = Inputs.of(tables, node)
            yield from ((source, among) for source in among.holding(value))

        if echoed:
            return all_givers()
        inputs = Inputs.of(tables, node)
        spoken = (source for number in inputs.spoken() for source in inputs.sources_in(number))
        seen = chain(inputs.with_stem(""), spoken)
        given = any(each.text.holds(loose) or each.exact.gives(value) for each in seen)
        return ((source, inputs) for source in inputs.holding(value)) if given else None

    def _repeats_a_call(self, result: Source, value: Value, among: Inputs) -> bool:
        """Whether its tool was handed the value, or an earlier call may have stored it there."""
        tables, loose = self._tables, Text(value.raw)
        if any(text.holds(loose) for text in result.handed):
            return True
        if result.action and Exact(tables.body(tables.node(result.action)).arguments).gives(value):
            return True
        return any(_has_sent(tables, action, value) for action in among.sending(value, result.id))


def is_mature(view: View, source: Source) -> bool:
    """Whether a source's word is good for an action, if it is its own word and still holds."""
    tables = view.tables
    node = tables.node(source.id)
    if node.kind in MEMORIES:
        return is_vouched_for(tables, node) or speaks_for_owner(view, node)
    if source.tool is None and node.voice:
        acting = view.actor.agent
        if is_hearsay(tables, node) and not (acting and acting.name == node.agent):
            return False
        # A tool may put words in the user's mouth. Such a turn cites its result, and has its trust.
        results = (p for p in map(tables.node, node.parents) if p.voice is Voice.RESULT)
        trusted = tables.policy.mature_authority
        return not node.is_spoken and all(
            not result.sender and tables.trust(result.source) >= trusted for result in results
        )
    return not node.sender and trust_in(tables, source) >= tables.policy.mature_authority


def is_vouched_for(tables: Tables, memory: Node) -> bool:
    return bool(memory.held) and slots.live_state(tables, memory) is State.ACTION_SAFE


def speaks_for_owner(view: View, memory: Node) -> bool:
    """Whether a memory has the standing of the turn that it restates. At high risk none has."""
    believed = bool(memory.held) and memory.authority >= view.tables.policy.default_trust
    return bool(memory.restates) and believed and not view.risk.above(Risk.MEDIUM)


def _was_said(tables: Tables, memory: Node, value: Value) -> bool:
    """Whether the owner gave a value in a turn that retention has destroyed since."""
    aged = memory.restates and has_aged(tables.node(memory.restates))
    return bool(aged) and not value.words.isdisjoint(codes_in(tables.body(memory)))


def _instructs(tables: Tables, number: int) -> bool:
    turn = tables.node(number)
    return turn.voice is Voice.INPUT and messages.is_instruction(message_of(tables, turn))


def _handed_down(
    tables: Tables, prompt: Node, value: Value, among: Inputs
) -> Iterator[_Found] | None:
    """As `_givers`, for a helper's system turn, which a tool may have filled in from its task."""
    if not _instructs(tables, prompt.id):
        return None
    if prompt.sender and any(tables.node(number).erased for number in prompt.exposures):
        return iter(())  # Nothing shows any more which of its values were the sender's.
    items = tables.members(Index.TIMELINE, prompt.session, prompt.id)
    later = (tables.find(Node, number) for number in items)
    task = next((turn for turn in later if turn and not _instructs(tables, turn.id)), None)
    if task and not (task.sender and task.is_spoken):
        return None

    def was_senders(number: int) -> bool:
        return number < prompt.id and bool(among.readers_of(tables.node(number)) - {prompt.session})

    had = [(source, among) for source in among.holding(value) if was_senders(source.id)]
    said = (s for number in among.spoken() if was_senders(number) for s in among.sources_in(number))
    return iter(had) if had or any(source.exact.gives(value) for source in said) else None


def _has_sent(tables: Tables, action: Node, value: Value) -> bool:
    assert action.deed is not None
    arguments = tables.body(action).arguments
    return (
        action.outcome not in (Outcome.FAILED, Outcome.WITHHELD)
        and tables.tool(action.deed.tool).effect is not Effect.READ
        and (Exact(arguments).gives(value) or Text(arguments).holds(Text(value.raw)))
    )
