"""Writing a session's turns, and the actions that tool results answer."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from rescind_schema import limits, messages
from rescind_schema.errors import Forbidden, Invalid
from rescind_schema.messages import Message, summaries
from rescind_schema.stored import events, rows
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Deed, Node
from rescind_schema.stored.vocabulary import Effect, Kind, Outcome, State, Voice
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context import blobs, senders
from rescind_streams.rules.context.timeline import Asked, Timeline, action_for
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage.restrictions import inherit
from rescind_streams.rules.records.staging import authority, check_source, record
from rescind_streams.rules.sessions.messaging import Link, link_for
from rescind_streams.state.tables import Tables


class Scribe:
    """Writes a session's turns and actions, each with its edges."""

    def __init__(
        self,
        draft: Draft,
        actor: Actor,
        *,
        items: list[int] | None = None,
        effects: Mapping[str, Effect] | None = None,
        failed_prefix: str | None = None,
        occurred: int | None = None,
        shown: int | None = None,
        aside: bool = False,
    ) -> None:
        """What is written `aside` will be left out of the timeline, and so does not taint it."""
        self.shown, self.aside = shown, aside
        self.draft, self.actor, self.occurred = draft, actor, occurred
        self.items, self.effects, self.failed_prefix = items, effects or {}, failed_prefix

    @property
    def timeline(self) -> Timeline:
        session = self.draft.need(rows.Session, self.actor.need_session().id)
        return Timeline(self.draft, session, self.items)

    def add(
        self,
        message: Message,
        parents: Sequence[Node] = (),
        *,
        shadow: Outcome | None = None,
        since: int | None = None,
        replays: int = 0,
        action: Node | None = None,
        source: str | None = None,
        peer: bool = False,
        remakes: int = 0,
    ) -> Node:
        """`action` is what a result answers, if the gate was asked before its call was added.

        `source` labels a model's turn with the one of several agents that was speaking. With
        `peer`, a user's message is another agent's, and so is a model's turn.
        """
        voice = (
            Voice.MODEL if peer and messages.role(message) == "user" else messages.voice(message)
        )
        if action and (asking := self._pair_with(action, message)):
            exposed = [asking, *self.timeline.read_since(action.id)]
            return self._result(message, [self.draft.node(action.id), *parents], exposed)
        if voice is Voice.RESULT:
            parents = [*self._pair(message, shadow), *parents]
            return self.answer(message, parents, since=since)
        link = link_for(self.draft, self.actor, message, voice)
        if voice is Voice.INPUT and link:
            self.check_owner(link)
            # Most of a system turn is the application's own, so the gate weighs it value by value.
            voice = voice if messages.is_instruction(message) else Voice.MESSAGE
            return self.turn(message, voice, list(parents), [], replays, link=link)
        if voice is Voice.INPUT:
            return self.turn(message, voice, list(parents), [], replays)
        if self.items is None:
            self.timeline.check_clean()
            self.actor.check_current()
        frontier = self.timeline.frontier()
        turn = self.turn(
            message, voice, list(parents), frontier, source=source, link=link, remakes=remakes
        )
        # The provider has made these calls already. Their places follow those of the others.
        for place, (call, result) in enumerate(messages.hosted(message)):
            asked = Asked(turn, len(messages.calls(message)) + place, call, None)
            self.history(asked, self._outcome(result) if result else Outcome.IN_DOUBT)
        return turn

    def answer(self, message: Message, parents: list[Node], *, since: int | None = None) -> Node:
        """Add a tool's result. It is exposed to what the session read while the tool ran.

        That is all since the action `since` began or, if that is not known, since the last turn.
        """
        return self._result(message, parents, self.timeline.read_since(since))

    def history(
        self, asked: Asked, outcome: Outcome, basis: Sequence[Node] = (), **fields: Any
    ) -> Node:
        """Record an action that did not go through the gate. `basis` is what it rested on."""
        tool = asked.call.tool
        check_tool_name(tool)
        declared = self.draft.find(rows.Tool, f"tool/{tool}")
        effect = declared.effect if declared else self.effects.get(tool, Effect.IRREVERSIBLE)
        deed = Deed(tool, effect, False, turn=asked.turn.id, call=asked.place)
        body = Body(arguments=asked.call.arguments)
        speaker = asked.turn.source if asked.turn.agent == self.actor.writer.name else None
        fields |= {"deed": deed, "outcome": outcome, "occurred": asked.turn.occurred}
        return derive(self.draft, self.actor, body, [asked.turn], list(basis), speaker, **fields)

    def _pair(self, message: Message, shadow: Outcome | None) -> list[Node]:
        """The action of the nearest unanswered call for each result. Call ids are not unique."""
        actions: dict[tuple[int, int], Node] = {}
        for result in messages.results(message):
            open_calls = (
                asked
                for asked in self.timeline.calls()
                if asked.call.id == result.id
                and asked.answer is None
                and (asked.turn.id, asked.place) not in actions
            )
            if (asked := next(open_calls, None)) is None:
                continue
            action = None if shadow else action_for(self.draft, asked)
            if action is None:
                action = self.history(asked, shadow or self._outcome(result))
            elif action.outcome is Outcome.IN_DOUBT and action.deed and not action.deed.attempt:
                self.draft.emit(events.ActionSettled(action.id, self._outcome(result)))
            actions[asked.turn.id, asked.place] = action
        return list(actions.values())

    def _pair_with(self, action: Node, message: Message) -> Node | None:
        """Tie an action to the open call that a result answers, and return that call's turn."""
        answered = [result.id for result in messages.results(message)]
        for asked in self.timeline.calls() if action.deed and not action.deed.turn else ():
            if asked.call.id in answered and asked.answer is None:
                self.draft.emit(events.ActionPaired(action.id, asked.turn.id, asked.place))
                return asked.turn
        return None

    def _outcome(self, result: messages.Result) -> Outcome:
        prefix = self.failed_prefix
        failed = prefix is not None and messages.content_text(result.content).startswith(prefix)
        return Outcome.FAILED if failed or result.error else Outcome.DONE

    def _result(self, message: Message, parents: list[Node], exposed: list[Node]) -> Node:
        """It also descends from all that its tools learnt from other agents."""
        sender = 0
        for action in (node for node in parents if node.deed and node.deed.attempt):
            learnt = senders.learnt_by(self.draft, action)
            exposed, sender = [*exposed, *learnt], senders.answerer(action, learnt) or sender
        return self.turn(message, Voice.RESULT, parents, exposed, sender=sender)

    def check_owner(self, link: Link) -> None:
        """Refused now, the message leaves the session fit for the owner whom it already serves."""
        known = [*self.timeline.frontier(), *link.parents, *link.exposures]
        if link.point and link.point.action:  # Its result is to descend from this session too.
            known += senders.learnt_by(self.draft, link.point.action)
        owners = {self.actor.owner, _owner_of(self.draft, link)}
        if len(owners.union(inherit(self.draft, known, None).owners) - {None}) > 1:
            raise Forbidden("this would mix two owners; keep to one in each session and tool call")

    def turn(
        self,
        message: Message,
        voice: Voice,
        parents: list[Node],
        exposed: list[Node],
        replays: int = 0,
        source: str | None = None,
        *,
        link: Link | None = None,
        **fields: Any,
    ) -> Node:
        """Add a turn with exactly these edges."""
        held = blobs.abridged_message(message)
        body = Body(message=held, abridged=held is not message)
        if voice is Voice.MODEL and self.shown is not None:
            body = replace(body, metadata={summaries.SHOWN: self.shown})
        fields |= {"voice": voice, "replays": replays, "occurred": self.occurred}
        fields["chars"] = messages.length(message)
        if link:
            parents, exposed = senders.once([*parents, *link.parents]), [*exposed, *link.exposures]
            body = replace(body, owner=_owner_of(self.draft, link))
            if link.point:
                fields.update(sender=link.point.session.id, sent=link.point.time)
        turn = derive(
            self.draft, self.actor, body, parents, senders.once(exposed), source, **fields
        )
        if body.abridged and not turn.erased:
            blobs.keep(self.draft, turn.id, message)
        timeline = self.timeline
        timeline.added(turn.id)
        if turn.tainted and not (self.aside or timeline.session.tainted_by):
            self.draft.emit(events.SessionTainted(turn.session, turn.id))
        return turn


def _owner_of(tables: Tables, link: Link) -> str | None:
    return tables.body(link.point.session).owner if link.point else None


def check_tool_name(tool: str) -> None:
    """A name that comes from a model's message has not been through a request's own checks."""
    if len(tool) > limits.NAME_CHARS:
        raise Invalid(f"a tool's name may have {limits.NAME_CHARS} characters")


def derive(
    draft: Draft,
    actor: Actor,
    body: Body,
    parents: list[Node],
    exposed: list[Node],
    source: str | None = None,
    ceiling: float = 1.0,
    **fields: Any,
) -> Node:
    """Record a turn or an action, with every restriction of what it came from."""
    inherited = inherit(draft, [*parents, *exposed], actor.owner or body.owner)
    if len(inherited.owners) > 1:
        raise Forbidden("this would mix the records of two owners; keep to one in each session")
    writer, number = actor.writer, draft.new_id()
    check_source(draft, writer, source)
    trust = min(authority(draft, writer, None, parents), ceiling)
    answered = [p.deed.tool for p in parents if p.deed and p.deed.turn]
    if fields.get("voice") is Voice.RESULT and answered:
        # A result is its tool's word. Of several in one message, the least trusted counts.
        source = min(answered, key=draft.trust)
        trust = draft.trust(source)
    elif fields.get("voice") is Voice.MESSAGE and fields.get("sender"):
        # A message is its sender's word, and gains no authority by being received.
        asked = [parent.agent for parent in parents if parent.session == fields["sender"]]
        source = asked[0] if asked else draft.need(rows.Session, fields["sender"]).agent
        trust = min(trust, draft.trust(source))
    is_turn = "voice" in fields
    evidence = number if is_turn else max((parent.evidence for parent in parents), default=0)
    node = Node(
        number,
        Kind.TURN if is_turn else Kind.ACTION,
        State.RAW,
        writer.name,
        source or writer.name,
        trust,
        draft.now,
        evidence=evidence,
        dated=evidence or number,
        session=actor.session_id,
        readers=inherited.readers,
        **fields,
    )
    body = replace(body, owner=next(iter(inherited.owners), None), scope=inherited.scope)
    return record(draft, node, body, parents, exposed)
