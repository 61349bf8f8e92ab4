"""Recognising, among a history's new messages, the turns that have left its session's timeline.

An application may go back to a branch, or send again what a processor has trimmed. Such a message
has to get its turn back: as a new one, it would lose its lineage, and with that its taint.
"""

from bisect import bisect
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise, takewhile, tee

from rescind_schema import messages
from rescind_schema.errors import SessionTainted
from rescind_schema.messages import Message
from rescind_schema.messages.redactions import is_alike
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.context.timeline import PROMPTS, Item, Timeline, first_id
from rescind_streams.rules.lineage.ancestry import Ancestry
from rescind_streams.rules.rebuild.alignment import Stored, stored
from rescind_streams.state.store import Index

_TAKEN_BACK = "this history has a message that was taken back; read it again with chat.messages()"


class Left:
    """The turns that have left, as far as a revised history may have them.

    Args:
        timeline: The session's.
        before: The items before the part that is revised, from the last back.
        same: By place, the turns that the history is known to keep.
        new: By place, its other messages.
        edits: The places of those that look like edits.
        removed: The turns that it no longer has.

    Attributes:
        may_be_retold: The session is tainted, and a message that is not recognised may be a tainted
            turn that had left.
    """

    def __init__(
        self,
        timeline: Timeline,
        before: Iterable[Item],
        same: Mapping[int, int],
        new: Mapping[int, Message],
        edits: Collection[int],
        removed: Sequence[Node],
    ) -> None:
        self._timeline, self._same, self._new, self._edits = timeline, same, new, edits
        self._last, self._replaces = max(same, default=0), bool(removed or edits)
        before, staying = tee(before)
        kept = chain(map(timeline.tables.node, reversed(list(same.values()))), before)
        turns = (item for item in kept if isinstance(item, Node) and not item.summary)
        last = next((turn for turn in turns if turn.voice not in PROMPTS), None)
        #: When the last reply that is kept was written. A prompt may have been put in later.
        self._fork = first_id(timeline.tables, last) if last else 0
        found = self._find(set(same.values()), removed) if new and timeline.session.base else ()
        left = {turn.id: turn for turn in found}
        for item in takewhile(lambda _: left, staying):
            left.pop(item.id, None)
        self._left = [stored(timeline.tables, turn) for turn in left.values()]
        is_tainted = Ancestry(timeline.tables).tainted
        self._tainted = {turn.id for turn, _ in self._left if is_tainted(turn)}
        self.may_be_retold = bool(self._tainted) and timeline.is_tainted()

    def returning(self, written: Collection[int]) -> dict[int, Node]:
        """By place. Raises `SessionTainted` for one that was taken back.

        The summaries at `written` are new, even if one that was taken back said the same.
        """
        alike: dict[str, list[Node]] = {}
        for turn, message in sorted(self._left, key=lambda each: self._rank(each.turn)):
            for key in _keys(message) if not turn.erased else ():
                alike.setdefault(key, []).append(turn)
        self._check_ids()
        self._check_words(written)
        found: dict[int, Node] = {}
        used: set[int] = set()
        is_astray, last = False, max([self._last, *self._new])
        for place, message in self._new.items():
            # An application may give new ids each time. Its last message is new if its id is.
            keys = _keys(message)[: 1 + (place != last)]
            turns = next(filter(None, (_unused(alike.get(key, []), used) for key in keys)), [])
            is_put_in = place < self._last
            # After a new message, one that reads like an old turn has merely been said again.
            is_astray |= not (turns or is_put_in)
            if not turns or (is_astray and not turns[-1].summary):
                continue
            is_rewritten = place in written and turns[-1].summary and not self._may_have(place)
            if is_rewritten and turns[-1].id in self._tainted:
                continue
            before = found[place - 1].id if place - 1 in found else self._same.get(place - 1)
            used.add((turn := turns.pop(self._next(turns, before, used))).id)
            if turn.id not in self._tainted or self._may_have(place):
                found[place] = turn
            elif turn.voice not in PROMPTS or is_put_in:  # A user may say it again, at the end.
                raise SessionTainted(_TAKEN_BACK)
        return found

    def check_lengths(self) -> None:
        """Raises `SessionTainted` for an exchange that is put in, and may be an erased one.

        Its prompt is as long as an erased one, or has left and has a reply that is.
        """
        erased = (turn for turn, _ in self._left if turn.erased and turn.id in self._tainted)
        if self.may_be_retold or not (lengths := {(turn.voice, turn.chars) for turn in erased}):
            return
        readable = {_keys(said)[-1] for turn, said in self._left if not turn.erased}
        for place, reply in self._new.items():
            prompt, is_put_in = self._new.get(place - 1), place < self._last
            if prompt and is_put_in and messages.voice(reply) is Voice.MODEL:
                said = reply if _keys(prompt)[-1] in readable else prompt
                is_known = place in self._edits or _keys(said)[-1] in readable
                if not is_known and (messages.voice(said), messages.length(said)) in lengths:
                    raise SessionTainted(_TAKEN_BACK)

    def edited(self, known: Mapping[int, Node]) -> dict[int, Stored]:
        """By place, the turns that come back edited, between two messages that have their turns.

        There must be one like each of them, or a summary could pass for an edit.
        """
        tables, found = self._timeline.tables, dict[int, Stored]()
        latest = {first_id(tables, each.turn): each for each in self._left if not each.turn.summary}
        firsts = {
            place: first_id(tables, turn) for place, turn in known.items() if not turn.summary
        }
        free = sorted(latest.keys() - firsts.values())
        for start, end in pairwise([-1, *sorted(firsts)] if free else ()):
            places = [place for place in range(start + 1, end) if place not in known]
            between = slice(bisect(free, firsts.get(start, 0)), bisect(free, firsts[end]))
            if places and len(places) == between.stop - between.start:
                pairs = dict(zip(places, map(latest.__getitem__, free[between]), strict=True))
                if all(is_alike(self._new[place], was) for place, (_, was) in pairs.items()):
                    found |= pairs
        if not self.may_be_retold and any(turn.id in self._tainted for turn, _ in found.values()):
            raise SessionTainted(_TAKEN_BACK)
        return found

    def _rank(self, turn: Node) -> tuple[bool, int]:
        """Of turns that read alike, a message is taken for the one that ranks last."""
        return turn.id not in self._tainted, turn.id

    def _next(self, turns: list[Node], before: int | None, used: set[int]) -> int:
        """But a model may say the same in many places, so first for the next after `before`."""
        if before is None:
            return -1
        written = first_id(tables := self._timeline.tables, tables.node(before))
        at = bisect(turns, (self._rank(turns[-1])[0], written), key=self._rank)
        return at if at < len(turns) and turns[at].id not in used else -1

    def _may_have(self, place: int) -> bool:
        """Until it is rebuilt, a session may have back what it had, and is none the worse."""
        return self.may_be_retold and place < self._last

    def _check_ids(self) -> None:
        ids = [(messages.id_of(said), turn.id in self._tainted) for turn, said in self._left]
        # Some models give every message the same id.
        gone = {name for name, bad in ids if bad} - {name for name, bad in ids if not bad} - {""}
        for place, message in self._new.items():
            is_known = place in self._edits or self._may_have(place)
            if not is_known and messages.id_of(message) in gone:
                raise SessionTainted(_TAKEN_BACK)

    def _check_words(self, written: Collection[int]) -> None:
        """Under another id too, a tainted summary is refused, and so is a tainted branch.

        Whole exchanges in place of others are an old branch, which may be erased by now.
        """
        tainted = [each for each in self._left if each.turn.id in self._tainted]
        gone = {_keys(message)[-1]: turn for turn, message in tainted}
        clean = {_keys(said)[-1] for turn, said in self._left if turn.id not in self._tainted}
        is_erased = any(turn.erased and turn.id > self._fork for turn, _ in tainted)
        is_asked = False
        for place, message in self._new.items() if tainted else ():
            voice = messages.voice(message) if place >= self._last else None
            is_asked |= voice is Voice.INPUT and self._replaces
            if _keys(message)[-1] in clean or self._may_have(place):
                continue
            turn = gone.get(_keys(message)[-1])
            if turn and turn.summary and place in written:
                continue
            is_old = turn or (is_erased and place not in self._edits)
            if (turn and turn.summary) or (is_asked and voice is Voice.MODEL and is_old):
                raise SessionTainted(_TAKEN_BACK)

    def _find(self, kept: set[int], removed: Sequence[Node]) -> Iterator[Node]:
        """Those after the last turn that is kept, and those that a lost summary had.

        Only a message that is put in, or that may be a summary, calls for a search of them all.
        """
        tables, session = self._timeline.tables, self._timeline.session
        added = [place for place in self._new if place not in self._edits]
        users = [place for place in added if messages.role(self._new[place]) == "user"]
        in_a_row = session.rebuild and any(b == a + 1 for a, b in pairwise(users))
        start = 0 if in_a_row or any(place < self._last for place in added) else self._fork
        summarised = (number for turn in removed if turn.summary for number in turn.parents)
        for number in sorted({*summarised, *tables.members(Index.TIMELINE, session.id, start)}):
            turn = tables.find(Node, number)
            if turn and turn.voice and turn.session == session.id and number not in kept:
                yield turn


def _keys(message: Message) -> list[str]:
    return list(dict.fromkeys([messages.gist(message), messages.gist(message, named=False)]))


def _unused(turns: list[Node], used: set[int]) -> list[Node]:
    while turns and turns[-1].id in used:
        turns.pop()
    return turns
