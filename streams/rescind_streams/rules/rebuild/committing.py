"""Storing the rebuild of a session as its new timeline."""

import re
from collections.abc import Sequence
from itertools import chain, filterfalse, islice, takewhile

from rescind_schema import messages
from rescind_schema.api import commands, records
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Answer, Given, Node
from rescind_schema.stored.vocabulary import Outcome, Voice
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.answers import only
from rescind_streams.rules.context.timeline import (
    Asked,
    action_for,
    actions_answered,
    place_of,
    result_in,
)
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.lineage.ancestry import TAKEN_BACK
from rescind_streams.rules.lineage.stamps import Point
from rescind_streams.rules.reads import views
from rescind_streams.rules.rebuild import notes, past_actions, relaying
from rescind_streams.rules.rebuild.revising import link_unseen
from rescind_streams.rules.rebuild.splitting import Split
from rescind_streams.rules.sessions.messaging import Link
from rescind_streams.rules.sessions.turns import Scribe
from rescind_streams.state.tables import Tables

_VERSION = re.compile(r"(?P<tail>[^/]*)/(?P<items>[0-9]{1,18})(?:/(?P<suffix>[0-9]{1,18}))?")


def commit_rebuild(draft: Draft, actor: Actor, command: commands.CommitRebuild) -> Answer:
    session = actor.need_session()
    if not (version := _VERSION.fullmatch(command.version)):
        return Answer()
    length = int(version["suffix"] or 0)
    split = Split(draft, session, (lambda _, place: place >= length) if length else None)
    if draft.open_cascade() or not session.tainted_by or version["tail"] != split.tail:
        return Answer()
    rebuild = _Rebuild(draft, actor, split, command)
    if not rebuild.is_current():
        return Answer()
    return Answer((rebuild.write(planned=int(version["items"])),))


def rebuilt(
    tables: Tables, command: commands.CommitRebuild, decided: Decided
) -> records.Rebuilt | None:
    return views.rebuilt(tables, only(decided.answer)) if decided.answer.ids else None


class _Rebuild:
    def __init__(
        self, draft: Draft, actor: Actor, split: Split, command: commands.CommitRebuild
    ) -> None:
        self._draft, self._actor, self._split, self._command = draft, actor, split, command
        self._timeline = split.ids[: split.done]
        self._old = {draft.public(item.id): item for item in split.suffix}
        self._answers = {
            draft.public(action.id): (action, turn) for action, turn in split.results()
        }
        #: The old items that the new timeline has others for, and those that it keeps.
        self._replaced: set[int] = set()
        self._kept: set[int] = set()
        #: The old results that it replays.
        self._answered: list[Node] = []

    def is_current(self) -> bool:
        """Whether the model was shown nothing from outside the session that is tainted by now."""
        draft = self._draft
        for new in self._command.suffix:
            if isinstance(new, commands.Shadowed) and any(n.tainted for n in self._handed(new)):
                return False
            if isinstance(new, commands.Summarised):
                named, found = new.sources, self._split.summarised(self._turn(new.id))
            elif isinstance(new, commands.Kept | commands.Shadowed) and new.origins:
                named, found = new.origins, list(self._relayed(new).origins)
            else:
                continue
            if named != [draft.public(node.id) for node in found]:
                return False
        return True

    def write(self, *, planned: int) -> int:
        """`planned` is how many items the timeline had when the plan was made."""
        draft, split, suffix = self._draft, self._split, self._command.suffix
        made_from, whole = draft.last_id + 1, not (split.rest or self._command.stop)
        link_unseen(draft, split.session, self._timeline)
        # What the session read while it was being rebuilt may have shaped any of the new turns.
        for late in split.walk(split.ids[max(planned, split.done) :]):
            if isinstance(late, Given):
                self._read(late.records)
        ends = {new.run: new for new in suffix if isinstance(new, commands.Generated)}
        last_word, told = _last_word(suffix) if whole else len(suffix), False
        for place, new in enumerate(suffix):
            told |= place == last_word and self._tell_of_lost_deeds()
            match new:
                case commands.Generated():
                    ended = ends[new.run] is new and new.run != self._command.stop
                    self._generate(new, ends_run=ended, unbound=told)
                case commands.Shadowed():
                    self._answer_again(new)
                case commands.Delegated():
                    old, _ = self._answer_to(new.action)
                    self._action(self._open_call(new.call), Outcome.REPLAYED, old)
                case commands.Summarised():
                    self._summarise(new)
                case commands.Kept():
                    self._keep(new)
        if whole and last_word == len(suffix):
            self._tell_of_lost_deeds()
        return self._store(made_from, [] if whole else self._rest())

    def _store(self, made_from: int, rest: list[int]) -> int:
        draft, session, suffix = self._draft, self._split.session, self._command.suffix
        outcomes = [new.outcome for new in suffix if isinstance(new, commands.Shadowed)]
        generated = sum(isinstance(new, commands.Generated) for new in suffix)
        replayed, withheld = outcomes.count(Outcome.REPLAYED), outcomes.count(Outcome.WITHHELD)
        kept = self._split.kept()
        # A rebuild that waited for another agent is counted together with its earlier parts.
        if (begun := draft.find(rows.Rebuild, session.rebuild)) and begun.whole is not None:
            generated += begun.generated
            replayed, withheld = replayed + begun.replayed, withheld + begun.withheld
            first = begun.first_tainted
            first = first if self._split.is_continued else len(list(islice(kept, first)))
        else:
            first = len(list(kept))
        partly = bool(self._split.rest or self._command.stop)
        rebuild = rows.Rebuild(
            draft.new_id(),
            session.id,
            draft.now,
            (*self._timeline, *rest),
            made_from,
            first,
            generated,
            replayed,
            withheld,
            self._command.certificate,
            whole=len(self._timeline) if partly else None,
            revision=session.revision,
        )
        draft.emit(events.SessionRebuilt(rebuild))
        if partly:
            draft.emit(events.SessionTainted(session.id, session.tainted_by))
        return rebuild.id

    def _rest(self) -> list[int]:
        split, stop = self._split, self._command.stop
        start = split.suffix.index(self._turn(stop)) if stop else len(split.suffix)
        done = self._replaced | self._kept
        return list(filterfalse(done.__contains__, split.ids[split.done + start :]))

    def _scribe(self, agent: str, shown: int | None = None) -> Scribe:
        session = self._split.session
        writer = self._draft.agent(agent if session.admits(agent) else session.agent)
        actor = self._actor._replace(agent=writer)
        return Scribe(self._draft, actor, items=self._timeline, shown=shown)

    def _turn(self, public_id: str) -> Node:
        turn = self._old.get(public_id)
        # A call may be answered with the result of one in the rest.
        if turn is None and (later := self._draft.resolve(Node, public_id)).id in self._split.rest:
            turn = later if later.voice is Voice.RESULT else None
        if not isinstance(turn, Node):
            raise Invalid(f"{public_id} is not a turn that this rebuild replaces")
        return turn

    def _answer_to(self, action: str | None) -> tuple[Node, Node]:
        if action not in self._answers:
            raise Invalid(f"{action} is not an action that this rebuild replaces")
        return self._answers[action]

    def _relayed(self, new: commands.Kept | commands.Shadowed) -> relaying.Relayed:
        if isinstance(new, commands.Kept):
            return relaying.message(self._draft, self._turn(new.id))
        return relaying.answer(self._draft, *self._answer_to(new.action))

    def _handed(self, new: commands.Shadowed) -> list[Node]:
        """A tool may also have read in another space, to which nothing here can link."""
        draft = self._draft
        ours = (each for each in new.read if each.startswith(f"{draft.prefix}-"))
        return [draft.resolve(Node, each) for each in dict.fromkeys(ours)]

    def _read(self, numbers: tuple[int, ...]) -> None:
        draft = self._draft
        if clean := self._split.standing(numbers):
            self._timeline.append(number := draft.new_id())
            draft.emit(events.Exposed(Given(number, draft.now, clean, self._split.session.id)))

    def _generate(self, new: commands.Generated, *, ends_run: bool, unbound: bool) -> None:
        """With `unbound`, something now stands before the turn that its model did not see."""
        run = self._split.runs.get(self._turn(new.run).id, []) if new.run else []
        spoken = [turn for turn in run if turn.voice is Voice.MODEL]
        agent, source = self._split.speaker(run)
        scribe = self._scribe(agent, self._split.shown(run))
        last = spoken[-1] if ends_run and spoken and spoken[-1].reason not in TAKEN_BACK else None
        message = _in_voice(new.message, Voice.MODEL)
        for each in messages.unbound(message) if unbound else [message]:
            scribe.add(each, source=source, remakes=last.id if last else 0)

    def _open_call(self, call_id: str) -> Asked:
        calls = self._scribe(self._split.session.agent).timeline.calls()
        if asked := next((a for a in calls if a.call.id == call_id and a.answer is None), None):
            return asked
        raise Invalid(f"the rebuilt turns have no open call {call_id!r}")

    def _action(
        self, asked: Asked, outcome: Outcome, old: Node | None, basis: Sequence[Node] = ()
    ) -> Node:
        """`old` is the delegation whose place it takes. An earlier commit may have made it."""
        if old:
            self._replaced.add(place_of(old)[0])
            if (made := action_for(self._draft, asked)) and made.remakes and not made.tainted:
                return made
        scribe = self._scribe(asked.turn.agent)
        return scribe.history(asked, outcome, basis, remakes=old.id if old else 0)

    def _answer_again(self, new: commands.Shadowed) -> None:
        draft, split = self._draft, self._split
        results = messages.results(_in_voice(new.message, Voice.RESULT))
        if new.outcome not in (Outcome.REPLAYED, Outcome.WITHHELD) or len(results) != 1:
            raise Invalid("a shadowed call has one result, and is either replayed or withheld")
        old, source = self._answer_to(new.action) if new.action else (None, None)
        source = source or (self._turn(new.replays) if new.replays else None)
        origins = list(self._relayed(new).origins) if new.origins else []
        replays, sender, basis = 0, origins[-1].session if origins else 0, []
        if source:
            self._replaced.update(
                (source.id, *(place_of(a)[0] for a in actions_answered(draft, source)))
            )
            self._answered.append(source)
            basis = split.basis_of(source)
            # A corrected result is no copy, so it outlives the erasure of the wrong one.
            correction = split.correction_of(source)
            said = result_in(draft, source, old, whole=True) if old else None
            copied = not correction and (
                not old or bool(said and said.content == results[0].content)
            )
            replays = source.id if copied else 0
            if correction or (copied and not origins) or not source.sender:
                self._read((correction.id,) if correction else split.read_by(source))
        self._read(tuple(node.id for node in self._handed(new)))
        asked = self._open_call(results[0].id)
        action = self._action(asked, new.outcome, old, basis)
        scribe = self._scribe(asked.turn.agent)
        exposed = [*scribe.timeline.read_since(None), *origins]
        sender = sender or (source.sender if source and replays else 0)
        scribe.turn(new.message, Voice.RESULT, [action], exposed, replays, sender=sender)

    def _summarise(self, new: commands.Summarised) -> None:
        old, split = self._turn(new.id), self._split
        if not (sources := split.summarised(old)):
            raise Invalid(f"{new.id} is not a summary that this rebuild may write anew")
        (message,) = messages.say(split.dialect, split.role_of(old), new.text)
        scribe = self._scribe(old.agent)
        seen = scribe.timeline.frontier()
        scribe.turn(message, Voice.MODEL, sources, seen, summary=True, remakes=old.id)

    def _keep(self, new: commands.Kept) -> None:
        draft, split, item = self._draft, self._split, self._old.get(new.id)
        if item is None or item.id in self._kept:
            raise Invalid(f"{new.id} is not an input that this rebuild may keep")
        self._kept.add(item.id)
        if isinstance(item, Given):
            self._read(item.records)
        elif item.voice is Voice.MESSAGE and item.tainted:
            self._relay(item, self._relayed(new) if new.origins else relaying.withdrawn(item))
        elif (said := split.kept_input(item)) is None:
            raise Invalid(f"{new.id} is not an input that this rebuild may keep")
        elif item.voice is Voice.RESULT:
            self._scribe(item.agent).add(said, replays=item.id)
        elif item.tainted:
            parents = [draft.node(number) for number in split.standing(item.parents)]
            if item.noted and parents != list(map(draft.node, item.parents)):
                notes.write(self._scribe(item.agent), said, parents, item.id)
            else:
                self._scribe(item.agent).add(said, parents, replays=item.id)
        else:
            self._timeline.append(item.id)
            if item.summary:
                link_unseen(draft, split.session, self._timeline)

    def _relay(self, old: Node, relayed: relaying.Relayed) -> None:
        draft, scribe = self._draft, self._scribe(old.agent)
        (message,) = messages.say(self._split.dialect, "user", relayed.text)
        if not relayed.origins:
            scribe.turn(message, Voice.INPUT, [], [], remakes=old.id)
            return
        calls = [origin for origin in relayed.origins if origin.deed]
        spoken = [draft.node(place_of(o)[0]) if o.deed else o for o in relayed.origins]
        sender = draft.need(rows.Session, relayed.origins[-1].session)
        link = Link(calls, spoken, Point(sender, next(iter(calls), None), draft.last_id))
        scribe.turn(message, Voice.MESSAGE, [], [], link=link, remakes=old.id)

    def _tell_of_lost_deeds(self) -> bool:
        before, scribe = len(self._timeline), self._scribe(self._split.session.agent)
        kept = (turn for turn in self._split.kept() if turn.voice is Voice.RESULT)
        past_actions.tell(scribe, chain(kept, self._answered), self._split.dialect)
        return len(self._timeline) > before


def _last_word(suffix: Sequence[object]) -> int:
    """Where the last turn of the model begins, if its calls still wait: nothing may follow it."""
    ending = list(takewhile(lambda new: isinstance(new, commands.Generated), reversed(suffix)))
    waits = any(
        isinstance(new, commands.Generated) and messages.calls(new.message) for new in ending
    )
    return len(suffix) - len(ending) * waits


def _in_voice(message: Message, voice: Voice) -> Message:
    if messages.voice(message) is not voice:
        raise Invalid(
            f"a rebuild needs a {voice} message here, not one of role {messages.role(message)!r}"
        )
    return message
