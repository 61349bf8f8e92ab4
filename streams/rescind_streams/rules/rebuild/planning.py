"""Rebuilding a tainted session: what is kept, and what may be replayed (G5)."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from rescind_schema import messages
from rescind_schema.api import queries
from rescind_schema.api.evidence import render
from rescind_schema.messages import Message
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Given, Node
from rescind_schema.stored.vocabulary import MEMORIES, Outcome, Voice
from rescind_schema.values import canonical
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.blobs import whole_message
from rescind_streams.rules.context.timeline import (
    Item,
    Timeline,
    actions_answered,
    message_of,
    place_of,
    result_in,
    sources_of,
)
from rescind_streams.rules.lineage import descendants
from rescind_streams.rules.lineage.ancestry import TAKEN_BACK
from rescind_streams.rules.lineage.restrictions import may_read
from rescind_streams.rules.rebuild.prompts import requote
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables


class Split:
    """A session's timeline, cut before its first tainted item."""

    def __init__(self, tables: Tables, session: rows.Session, until: int = 0) -> None:
        """With `until`, the suffix ends with the exchange in which that record was written."""
        self.tables, self.session = tables, session
        self.items = list(Timeline(tables, session).walk())
        whole = tables.need(rows.Rebuild, session.rebuild).whole if session.rebuild else None
        self.prefix = list(takewhile(self._is_clean, self.items[:whole]))
        self._drop_preamble()
        self.suffix = self.items[len(self.prefix) :]
        #: What comes after the suffix, and is left as it is.
        self.rest = self._from_next_exchange(until) if until else []
        del self.suffix[len(self.suffix) - len(self.rest) :]

    @property
    def tail(self) -> str:
        """Changes with each new turn, rebuild, or cascade that reaches the session."""
        turns = sum(isinstance(item, Node) for item in self.items)
        return f"{self.session.revision or self.session.rebuild}.{self.session.tainted_by}.{turns}"

    @property
    def dialect(self) -> str:
        turns = (item for item in self.items if isinstance(item, Node))
        return messages.dialect_of([message_of(self.tables, turn) for turn in turns])

    def message(self, turn: Node) -> Message:
        return whole_message(self.tables, turn)

    def clean(self, numbers: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(number for number in numbers if not self.tables.node(number).tainted)

    def standing(self, numbers: tuple[int, ...]) -> tuple[int, ...]:
        """What a read gives now: the clean records, and whatever stands for the others."""
        found = (self._successor(self.tables.node(number)) for number in numbers)
        return tuple(dict.fromkeys(node.id for node in found if node))

    def read_by(self, result: Node) -> tuple[int, ...]:
        """What a tool's result drew on, beside the call that it answers."""
        own = {n for a in actions_answered(self.tables, result) for n in (a.id, place_of(a)[0])}
        others = (self.tables.node(n) for n in (*result.parents, *result.exposures) if n not in own)
        return tuple(node.id for node in others if not self._is_revised(node, own))

    def basis_of(self, result: Node) -> list[Node]:
        """The clean records that a result's action rested on. A copy is bound by them too."""
        actions = actions_answered(self.tables, result)
        above = (source for action in actions for source in sources_of(self.tables, action))
        return [
            node for node in dict.fromkeys(above) if not (node.tainted or node.voice is Voice.MODEL)
        ]

    def correction_of(self, result: Node) -> Node | None:
        new = self._successor(result) if result.tainted else None
        return new if new and new.stands_for else None

    def results(self) -> Iterator[tuple[Node, Node]]:
        """Each action that the suffix answers, and the turn that answers it."""
        for item in self.suffix:
            if isinstance(item, Node) and item.voice is Voice.RESULT:
                yield from ((action, item) for action in actions_answered(self.tables, item))

    def kept_input(self, turn: Node) -> Message | None:
        """The part of a turn that came from outside and still stands."""
        if turn.voice is Voice.INPUT:
            return self._requoted(turn) if turn.tainted else self.message(turn)
        drawn_on = self.read_by(turn)
        if (
            turn.voice is Voice.MODEL
            or turn.reason in TAKEN_BACK
            or self.clean(drawn_on) != drawn_on
        ):
            return None
        return messages.aside(self.message(turn))

    def _is_revised(self, node: Node, actions: set[int]) -> bool:
        """Whether a result links to this turn because of a revision, and not by reading it."""
        if node.session != self.session.id or not node.voice or node.reason in TAKEN_BACK:
            return False
        edited = any(self.tables.members(Index.COPIES, node.id))
        return bool(node.summary or node.replays or edited or actions.intersection(node.parents))

    def _successor(self, node: Node) -> Node | None:
        if not node.tainted or (new := descendants.latest(self.tables, node)) is None:
            return None if node.tainted else node
        owner = self.tables.body(self.session).owner
        ours = owner is None or self.tables.body(new).owner in (None, owner)
        return (
            new if ours and may_read(self.tables.agent(self.session.agent), new.readers) else None
        )

    def _requoted(self, turn: Node) -> Message | None:
        """A prompt that quoted records which have been corrected, with their new words."""
        old = [node for node in map(self.tables.node, turn.parents) if node.tainted]
        changes = [(node, self._successor(node)) for node in old]
        if turn.erased or turn.reason in TAKEN_BACK or not any(new for _, new in changes):
            return None
        return requote(self.tables, self.message(turn), changes)

    def _from_next_exchange(self, until: int) -> list[Item]:
        in_a_call = False
        for place, item in enumerate(self.suffix):
            opens = item.voice is Voice.INPUT if isinstance(item, Node) else not in_a_call
            if opens and item.id > until and place:
                return self.suffix[place:]
            if isinstance(item, Node):
                in_a_call = item.voice is not Voice.INPUT and not messages.is_reply(
                    message_of(self.tables, item)
                )
        return []

    def _drop_preamble(self) -> None:
        """Reasoning is valid only before the item that it led to, and so goes with that."""
        for place, item in reversed(list(enumerate(self.prefix))):
            if isinstance(item, Node):
                if not messages.is_preamble(message_of(self.tables, item)):
                    return
                del self.prefix[place:]

    def _is_clean(self, item: Item) -> bool:
        if isinstance(item, Given):
            return self.clean(item.records) == item.records
        return not item.tainted


def plan(tables: Tables, actor: Actor, query: queries.PlanRebuild) -> queries.Plan | None:
    session = actor.need_session()
    if not session.tainted_by:
        return None
    until = tables.resolve(Node, query.until).id if query.until else 0
    split = Split(tables, session, until)
    kept = [item for item in split.prefix if isinstance(item, Node)]
    position = {turn.id: place for place, turn in enumerate(kept)}
    answered = (place_of(action) for action, _ in split.results())
    return queries.Plan(
        version=f"{split.tail}/{len(split.items)}" + (f"/{until}" if until else ""),
        prefix=[split.message(turn) for turn in kept],
        unanswered=[(position[turn], call) for turn, call in answered if turn in position],
        steps=list(_steps(split, kept, drafts=actor.agent is None)),
        dialect=split.dialect,
    )


def _steps(
    split: Split, kept: list[Node], *, drafts: bool
) -> Iterator[queries.Outside | queries.Run]:
    """The suffix as outside inputs to keep and stretches for the model to make again.

    A stretch is left out when all that prompted it was taken back: the twin was never asked.
    """
    tables = split.tables
    since_reply = takewhile(lambda turn: turn.voice is not Voice.MODEL, reversed(kept))
    prompted = any(not messages.is_instruction(split.message(turn)) for turn in since_reply)
    lost_prompt = False
    run: list[Node] = []
    for place, item in enumerate([*split.suffix, None]):
        if isinstance(item, Given):
            if split.standing(item.records) and not _read_by_tool(split, place):
                yield queries.Outside(id=tables.public(item.id))
            continue
        said = split.kept_input(item) if item else None
        if item and item.voice is not Voice.INPUT:
            run.append(item)
            if said is None:
                continue
        if run:
            step = _run(split, run, last=item is None and not split.rest, drafts=drafts)
            if step.turns and (prompted or not lost_prompt):
                yield step
            prompted, lost_prompt, run = run[-1].voice is Voice.RESULT, False, []
        if item and said is not None:
            prompted |= not messages.is_instruction(said)
            yield queries.Outside(id=tables.public(item.id), message=said)
        else:
            lost_prompt = True


def _read_by_tool(split: Split, place: int) -> bool:
    """Such a read belongs to its call, and comes back only if the call is made again."""
    read = split.suffix[place]
    following = next((item for item in split.suffix[place:] if isinstance(item, Node)), None)
    return (
        isinstance(read, Given)
        and following is not None
        and following.voice is Voice.RESULT
        and set(read.records) <= set(following.exposures)
    )


def _run(split: Split, run: list[Node], *, last: bool, drafts: bool) -> queries.Run:
    turns, replies = [], []
    for turn, following in zip(run, [*run[1:], None], strict=True):
        # Of the items that make up one turn of the model, the last stands for all.
        if following and messages.continues(split.message(turn), split.message(following)):
            continue
        if turn.voice is Voice.MODEL and turn.reason not in TAKEN_BACK:
            turns.append(turn)
            answered = following is not None and following.voice is Voice.RESULT
            if not answered if turn.erased else messages.is_reply(split.message(turn)):
                replies.append(turn)
    return queries.Run(
        turns=len(turns),
        replies=len(replies),
        unfinished=run[-1] not in replies,
        waiting=last and run[-1] in turns and run[-1] not in replies,
        drafts=[split.message(turn) for turn in turns] if drafts else [],
    )


def shadow(tables: Tables, actor: Actor, query: queries.Shadow) -> queries.Recording | None:
    """Matching happens here, so that an agent gets a tainted result only by making its call."""
    split, wanted = Split(tables, actor.need_session()), canonical(query.arguments)
    matches = [
        (action, turn)
        for action, turn in split.results()
        if action.deed
        and action.deed.tool == query.tool
        and canonical(tables.body(action).arguments) == wanted
    ]
    if query.occurrence >= len(matches):
        return None
    action, turn = matches[query.occurrence]
    result = result_in(tables, turn, action, whole=True)
    taken_back = turn.reason in TAKEN_BACK or action.reason in TAKEN_BACK
    if taken_back and (correction := split.correction_of(turn)):
        body = tables.body(correction)
        return queries.Recording(
            turn=tables.public(turn.id), content=body.text or messages.plain(body.value)
        )
    if result is None or taken_back or action.outcome is Outcome.WITHHELD:
        return None
    content: Any = result.content
    drawn_on = split.read_by(turn)
    if split.clean(drawn_on) != drawn_on:
        nodes = [
            node for node in map(tables.node, split.standing(drawn_on)) if node.kind in MEMORIES
        ]
        content = render(map(tables.body, nodes))
    return queries.Recording(turn=tables.public(turn.id), content=content, error=result.error)
