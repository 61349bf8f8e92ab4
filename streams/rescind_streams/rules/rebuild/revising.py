"""Making a session's timeline follow what the application has made of its history.

An unchanged message keeps its turn; `editing` and `notes` write the others. A summary counts as the
model's word, and descends from all that was removed. Turns that leave the timeline keep their
lineage and can be erased, and no rebuild reads them again except to write a summary anew.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby, islice, takewhile

from rescind_schema import ids, messages
from rescind_schema.api import commands
from rescind_schema.messages import Message
from rescind_schema.messages.redactions import is_alike
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Answer, Given, Node
from rescind_schema.stored.vocabulary import Outcome, Voice
from rescind_streams.rules.actor import Actor, cite
from rescind_streams.rules.context.senders import once
from rescind_streams.rules.context.timeline import (
    PROMPTS,
    Item,
    Timeline,
    first_id,
    message_of,
)
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.handler import Decided
from rescind_streams.rules.rebuild import notes
from rescind_streams.rules.rebuild.alignment import Alignment, Stored, stored
from rescind_streams.rules.rebuild.branches import Left
from rescind_streams.rules.rebuild.changes import Changes
from rescind_streams.rules.rebuild.editing import Editor
from rescind_streams.rules.rebuild.merging import Merge, Merged
from rescind_streams.rules.rebuild.outdated import Base
from rescind_streams.rules.rebuild.retelling import Wording
from rescind_streams.rules.sessions.commands import add_turns
from rescind_streams.rules.sessions.turns import Scribe
from rescind_streams.state.tables import Tables

#: Notes that are kept for a person to decide on, in no timeline, each with what it may retell.
_Withheld = list[tuple[Message, Wording]]


def revise(draft: Draft, actor: Actor, command: commands.Revise) -> Answer:
    session = actor.need_session()
    actor.check_current()
    after = draft.resolve(Node, command.after).id if command.after else 0
    if after and command.version != draft.public(_version(session)):
        return Answer()
    merged: list[Merged] = []
    withheld: _Withheld = []
    if command.held and not command.check_only:
        held, theirs = ids.number(draft.prefix, command.held), [t.message for t in command.turns]
        changes = Changes(base := Base(draft, session, held, theirs))
        merged, after = Merge(base, changes, partial=command.partial).result(), 0
        withheld = [] if command.partial else [(note, base.wording) for note in changes.withheld()]
        # A taint that reached only a branch made no new version. Such a history now needs one.
        if session.rebuild <= held and not session.tainted_by and (turn := changes.tainted()):
            draft.emit(events.SessionTainted(session.id, turn.id))
        command = commands.Revise(turns=[commands.Turn(message=each.message) for each in merged])
    backwards = Timeline(draft, session).walk(reverse=True)
    tail = list(takewhile(lambda item: item.id != after, backwards))[::-1]
    revision = _Revision(draft, actor, command, tail, merged)
    if command.check_only:
        return Answer()
    turns = revision.write(withheld)
    return Answer((_version(draft.need(rows.Session, session.id)), *turns))


def revised(tables: Tables, command: commands.Revise, decided: Decided) -> commands.Revised | None:
    if not decided.answer.ids:
        return None
    version, *turns = map(tables.public, decided.answer.ids)
    return commands.Revised(version=version, turns=turns)


def _version(session: rows.Session) -> int:
    """Changes whenever the timeline does anything but grow."""
    return session.base or session.id


class _Revision:
    """What becomes of `tail`, the end of a timeline. A merge knows the turn of each message."""

    def __init__(
        self,
        draft: Draft,
        actor: Actor,
        command: commands.Revise,
        tail: list[Item],
        merged: Sequence[Merged] = (),
    ) -> None:
        self._draft, self._actor, self._command, self._tail = draft, actor, command, tail
        self._timeline = Timeline(draft, actor.need_session())
        self._old = [stored(draft, item) for item in tail if isinstance(item, Node)]
        self._standing = [each.turn.id for each in self._old]
        places = {number: at for at, number in enumerate(self._standing)}
        for turn in (each.turn for each in merged if each.turn and each.turn.id not in places):
            places[turn.id] = len(self._old)
            self._old.append(stored(draft, turn))
        known = [places[each.turn.id] if each.turn else None for each in merged]
        self._retold = {place: each.retells for place, each in enumerate(merged) if each.retells}
        self._new = [turn.message for turn in command.turns]
        self._alignment = Alignment(self._old, self._new, known)
        #: By the place of a message, the turn that it is or that it edits.
        self._known = {
            place: self._old[sources[0]].turn
            for place, sources in enumerate(self._alignment.sources)
            if sources
        }
        self._edited = set(filter(self._alignment.is_edit, self._known))
        self._removed = [each.turn for each in self._alignment.removed()]
        self._is_merged = bool(merged)
        self._may_retell = self._take_back_up()
        if command.summaries and not self._removed and (last := self._timeline.session.revision):
            self._removed = list(map(draft.node, draft.need(rows.Revision, last).emptied))
        contexts = {place for place, each in enumerate(merged) if each.is_context}
        self._summaries = {*self._find_summaries(), *self._retold} - contexts
        self._notes = set(self._find_notes())

    def write(self, withheld: _Withheld) -> list[int]:
        """Returns the id of each message's turn."""
        end = max([-1, *self._known, *self._summaries]) + 1
        # What stands in for a model's turns may retell them.
        if self._removed and end < len(self._new) and self._is_models(end):
            end += 1
        turns = [self._known[place].id for place in range(end) if place in self._known]
        if self._edited or withheld or len(turns) < end or turns != self._standing:
            turns = self._rewrite(end, withheld)
        command = self._command
        for are_notes, run in groupby(range(end, len(self._new)), self._notes.__contains__):
            if are_notes:
                turns += (self._insert(Scribe(self._draft, self._actor), at).id for at in run)
            else:
                new = [command.turns[place] for place in run]
                added = commands.AddTurns(turns=new, source=command.source, effects=command.effects)
                turns += add_turns(self._draft, self._actor, added).ids
        return turns

    @cached_property
    def _wording(self) -> Wording | None:
        """Of a session that is tainted. A merge has left out what may retell that."""
        if self._is_merged or not self._timeline.is_tainted():
            return None
        copies = {turn.id: self._new[place] for place, turn in self._known.items() if turn.erased}
        turns = (stored(self._draft, turn) for turn in self._timeline.turns())
        said = (Stored(turn, copies.get(turn.id, message)) for turn, message in turns)
        return Wording(self._draft, said, self._timeline.frontier())

    def _take_back_up(self) -> bool:
        """Give the messages that had left their turns. True if others may retell tainted ones.

        What looks like an edit may be such a message, unless a merge has said what it is.
        """
        known, edits = self._known, set() if self._is_merged else set(self._edited)
        same = {place: turn.id for place, turn in known.items() if place not in edits}
        placed = same.keys() | self._retold.keys()
        new = {place: said for place, said in enumerate(self._new) if place not in placed}
        left = Left(self._timeline, self._before(), same, new, edits, self._removed)
        if not self._is_merged:
            left.check_lengths()
        written = self._command.summaries if self._removed or edits else None
        returning, may_retell = (
            left.returning(written or ()),
            left.may_be_retold and not self._is_merged,
        )
        for place in sorted(edits):
            was = self._old[self._alignment.sources[place][0]].message
            if place in returning or (may_retell and not is_alike(new[place], was)):
                self._edited.remove(place)
                self._removed.append(known.pop(place))
        known |= returning
        for place, each in ({} if self._is_merged else left.edited(known)).items():
            self._alignment.sources[place], known[place] = [len(self._old)], each.turn
            self._old.append(each)
            self._edited.add(place)
        staying = {turn.id for turn in known.values()}
        back = staying.difference(self._standing)
        # Nothing stands for a summary whose turns are back.
        self._removed = [
            turn
            for turn in self._removed
            if turn.id not in staying and (not turn.summary or back.isdisjoint(turn.parents))
        ]
        return may_retell

    def _is_models(self, place: int) -> bool:
        return messages.voice(self._new[place]) is Voice.MODEL

    def _is_task(self, place: int) -> bool:
        """A helper's last message may be its new task, though it replaces all the others."""
        guessed = self._command.summaries is None and place == len(self._new) - 1
        helps = self._actor.told or self._actor.caller
        return bool(guessed and helps) and messages.role(self._new[place]) == "user"

    def _before(self) -> Iterator[Item]:
        """The items that stay as they are, from the last back."""
        return islice(self._timeline.walk(reverse=True), len(self._tail), None)

    def _find_summaries(self) -> Iterator[int]:
        """Unless the caller says which they are, a message that may be a summary is one."""
        new = [
            place
            for place, message in enumerate(self._new)
            if place not in self._known and not messages.results(message)
        ]
        if self._may_retell:
            replies = (p for p, said in enumerate(self._new) if messages.role(said) != "user")
            end = max([0, *self._known, *replies])
            yield from (p for p in new if p < end and not messages.is_instruction(self._new[p]))
        if self._command.summaries is not None:
            named = () if self._removed else self._command.notes
            yield from set(self._command.summaries).intersection(new).difference(named)
        elif self._removed:
            kept = (p for p in self._known if not messages.is_instruction(self._new[p]))
            last = max(kept, default=-1)
            yield from (place for place in new if place < last)
            first = next((place for place in new if place > last), None)
            if first is not None and first != self._alignment.forks_at:
                asked = sum(turn.voice in PROMPTS for turn in self._removed)
                roles = [messages.role(message) for message in self._new[first : first + 2]]
                # A user who goes back says something else, and then waits for the answer.
                tells = (asked and roles[0] != "user") or (asked > 1 and roles == ["user", "user"])
                if tells or (last < 0 and self._follows_only_instructions()):
                    yield first

    def _find_notes(self) -> Iterator[int]:
        """Those that the caller names, and a user's message that is put in before an old reply."""
        named = set(self._command.notes)
        last = max((p for p, turn in self._known.items() if turn.voice is Voice.MODEL), default=0)
        for place, message in enumerate(self._new):
            if place not in self._known and messages.voice(message) is Voice.INPUT:
                is_put_in = place < last and not messages.is_instruction(message)
                yield from [place] if is_put_in or place in named else ()

    def _follows_only_instructions(self) -> bool:
        turns = (item for item in self._before() if isinstance(item, Node))
        return all(messages.is_instruction(message_of(self._draft, turn)) for turn in turns)

    def _rewrite(self, end: int, withheld: _Withheld) -> list[int]:
        """Store a new end of the timeline, with the first `end` messages."""
        draft, made_from = self._draft, self._draft.last_id + 1
        items = _last_exchange(self._before())
        follows, kept, recent = self._timeline.without_last(len(items) + len(self._tail))
        for note, wording in withheld:
            notes.write(Scribe(draft, self._actor, aside=True), note, after=wording)
        scribe = Scribe(draft, self._actor, items=items, effects=self._command.effects)
        editor = Editor(self._command, self._old, self._removed, lambda: self._wording)
        reads, turns = self._reads(), []
        for place in range(end):
            if (known := self._known.get(place)) is None:
                turn = self._insert(scribe, place)
            else:
                items += reads.pop(known.id, ())
                if place in self._edited:
                    turn = editor.edit(scribe, place, self._alignment.sources[place])
                else:
                    items.append((turn := known).id)
            turns.append(turn.id)
        items += chain.from_iterable(reads.values())
        link_unseen(draft, self._timeline.session, items)
        emptied = () if end or self._command.after else tuple(turn.id for turn in self._removed)
        number, session = draft.new_id(), self._timeline.session
        revision = rows.Revision(
            number,
            session.id,
            follows,
            kept,
            (*recent, *items),
            made_from,
            emptied,
            previous=session.revision,
        )
        draft.emit(events.SessionRevised(revision))
        tainted = next((turn.id for turn in self._known.values() if turn.tainted), 0)
        if tainted and not draft.need(rows.Session, session.id).tainted_by:
            draft.emit(events.SessionTainted(session.id, tainted))
        return turns

    def _reads(self) -> dict[int, list[int]]:
        """The reads before each turn that stays, and under 0 the rest. The agent may hold them."""
        staying, reads = {turn.id for turn in self._known.values()}, {}
        waiting: list[int] = []
        for item in self._tail:
            if isinstance(item, Given):
                waiting.append(item.id)
            elif item.id in staying:
                reads[item.id], waiting = waiting, []
        return reads | {0: waiting}

    def _insert(self, scribe: Scribe, place: int) -> Node:
        turn, timeline = self._command.turns[place], scribe.timeline
        cited = cite(self._draft, self._actor, turn.parents)
        if place in self._summaries and place not in self._retold and self._is_task(place):
            return scribe.add(turn.message, [*self._removed, *cited])
        if place in self._summaries:
            # With nothing removed, it may still tell of any part of the session.
            seen = timeline.frontier() + ([] if self._removed else self._timeline.frontier())
            parents = [*self._retold.get(place, self._removed), *cited]
            return scribe.turn(turn.message, Voice.MODEL, parents, once(seen), summary=True)
        if self._is_models(place):
            return scribe.add(turn.message, [*cited, *self._removed], source=self._command.source)
        if place in self._notes:
            asked = notes.written_for(timeline) if place in self._command.notes else []
            return notes.write(scribe, turn.message, [*cited, *asked], after=self._wording)
        action = self._draft.resolve(Node, turn.action) if turn.action else None
        shadow = Outcome.WITHHELD if turn.withheld else None
        ours = action if action and action.session == timeline.session.id else None
        return scribe.add(turn.message, cited, shadow=shadow, action=ours)


def link_unseen(draft: Draft, session: rows.Session, items: list[int]) -> None:
    """End `items` with a read of what was put before the model's last turn after that was written.

    A new record links to that turn for all that came before it, and would miss these.
    """
    before = Timeline(draft, session, items).turns(reverse=True)
    if (last := next((turn for turn in before if turn.voice is Voice.MODEL), None)) is None:
        return
    written = first_id(draft, last)
    newer = list(filter(written.__lt__, items[: items.index(last.id)]))
    unseen: list[int] = []
    for item in Timeline(draft, session, newer).walk():
        unseen += item.records if isinstance(item, Given) else (item.id,)
    if records := tuple(sorted({n for n in unseen if not draft.node(n).tainted})):
        items.append(draft.new_id())
        draft.emit(events.Exposed(Given(items[-1], draft.now, records, session.id)))


def _last_exchange(backwards: Iterator[Item]) -> list[int]:
    """The model's last turn and all after it, which is as far back as a new turn has to look."""
    found, spoke = [], False
    for item in backwards:
        speaks = isinstance(item, Node) and item.voice is Voice.MODEL
        if spoke and not speaks:
            break
        found.append(item.id)
        spoke = speaks
    return found[::-1]
