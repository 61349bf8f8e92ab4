"""Telling which of a session's turns each message of a revised history comes from.

This is Heckel's diff, which takes linear time: a message that occurs once on each side is the same
turn, and so are the equal neighbours of any two that are. What is left is matched by its id, by the
call that it answers, and last by its place and its wording.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, takewhile
from typing import NamedTuple

from rescind_schema import messages
from rescind_schema.messages import Message, summaries
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.context.blobs import whole_message
from rescind_streams.state.tables import Tables

#: A shorter word says nothing of where a text came from, unless it is a number.
_TELLING_CHARS = 4


class Stored(NamedTuple):
    """A turn and its message, which is empty once the turn is erased.

    In a merge, an erased turn may have the application's copy. That is never stored.
    """

    turn: Node
    message: Message

    @property
    def is_blank(self) -> bool:
        return self.turn.erased and not self.message


def stored(tables: Tables, turn: Node) -> Stored:
    return Stored(turn, summaries.unmarked(whole_message(tables, turn)))


def gists(turns: Iterable[Stored]) -> set[str]:
    return {messages.gist(each.message) for each in turns}


class Alignment:
    """Matches the messages `new` with the turns `old`, unless `known` gives the turn of each.

    Attributes:
        sources: For each new message, the places of the old turns that it is, or is an edit of.
            Only a message with several tools' results has more than one.
        forks_at: The place of a user's message that starts a new branch in place of one like it.
    """

    def __init__(
        self, old: Sequence[Stored], new: Sequence[Message], known: Sequence[int | None] = ()
    ) -> None:
        self._old, self._new = old, new
        self._was = [messages.gist(each.message) for each in old]
        self._now = [messages.gist(message) for message in new]
        self.sources: list[list[int]] = [[] for _ in new]
        self.forks_at: int | None = None
        self._taken: set[int] = set()
        if known:
            for place, at in enumerate(known):
                if at is not None:
                    self._match(place, at)
            return
        self._extend(-1, -1, 1)
        self._match_unique()
        self._match_ids()
        for places, turns in list(self._gaps()):
            self._match_erased(places, turns)
        self._match_results()
        for places, turns in list(self._gaps()):
            self._match_in_place(places, turns)
        for places, turns in list(self._gaps()):
            self._match_from_end(places, turns)

    def removed(self) -> list[Stored]:
        return [each for at, each in enumerate(self._old) if at not in self._taken]

    def is_edit(self, place: int) -> bool:
        """An erased turn is never edited, or what it said would be stored again."""
        sources = self.sources[place]
        erased = any(self._old[at].turn.erased for at in sources)
        return bool(sources) and not erased and self._now[place] != self._was[sources[0]]

    def _match(self, place: int, at: int) -> None:
        self.sources[place].append(at)
        self._taken.add(at)

    def _are_free(self, place: int, at: int) -> bool:
        exist = 0 <= place < len(self._new) and 0 <= at < len(self._old)
        return exist and not self.sources[place] and at not in self._taken

    def _extend(self, place: int, at: int, step: int) -> None:
        while self._are_free(place := place + step, at := at + step):
            if self._now[place] != self._was[at]:
                return
            self._match(place, at)

    def _match_unique(self) -> None:
        was = {key: at for at, key in enumerate(self._was) if at not in self._taken}
        counts = Counter(key for at, key in enumerate(self._was) if at not in self._taken)
        counts.update(key for place, key in enumerate(self._now) if not self.sources[place])
        furthest = -1
        for place, key in enumerate(self._now):
            if counts[key] == 2 and self._are_free(place, at := was.get(key, -1)):
                # A model that says "Noted." again has not moved an old turn.
                said_again = at < furthest and self._old[at].turn.voice is not Voice.INPUT
                if not said_again or messages.id_of(self._new[place]):
                    self._match(place, at)
                    self._extend(place, at, -1)
                    self._extend(place, at, 1)
            furthest = max([furthest, *self.sources[place]])

    def _match_ids(self) -> None:
        named = {messages.id_of(each.message): at for at, each in enumerate(self._old)}
        uses = Counter(messages.id_of(each.message) for each in self._old)
        for place, message in enumerate(self._new):
            at = named[name] if (name := messages.id_of(message)) and uses[name] == 1 else -1
            if self._are_free(place, at):
                turn, was = self._old[at]
                retold = turn.voice is Voice.MODEL and not messages.results(message)
                if retold or messages.voice(was) is messages.voice(message):
                    self._match(place, at)

    def _match_erased(self, places: list[int], turns: list[int]) -> None:
        """Nothing shows what an erased turn said, so it stands for the next message like it."""
        erased: defaultdict[Voice | None, deque[int]] = defaultdict(deque)
        for at in turns:
            if self._old[at].is_blank:
                turn = self._old[at].turn
                written = turn.voice if turn.voice in (Voice.MODEL, Voice.RESULT) else Voice.INPUT
                erased[None if turn.summary else written].append(at)
        # An edit of a turn before the erased one must not take its place, and leave it as new.
        ahead = deque(turns)
        for place in places:
            message = self._new[place]
            if ahead and not (first := self._old[ahead.popleft()]).is_blank:
                same_role = messages.role(message) == messages.role(first.message)
                if len(places) == len(turns) and same_role:
                    continue
            if waiting := erased[None] or erased[messages.voice(message)]:
                self._match(place, waiting.popleft())

    def _match_results(self) -> None:
        answers: defaultdict[str, deque[int]] = defaultdict(deque)
        for at, each in enumerate(self._old):
            for result in messages.results(each.message) if at not in self._taken else ():
                answers[result.id].append(at)
        reached, asked_anew = -1, set[str]()
        for place, message in enumerate(self._new):
            if self.sources[place]:
                reached, asked_anew = self.sources[place][0], set()
                continue
            # Ids are reused, so a result belongs to an old turn only if its call does.
            asked_anew.update(call.id for call in messages.calls(message))
            for result in messages.results(message):
                waiting = answers[result.id]
                while waiting and waiting[0] < reached:
                    waiting.popleft()
                if waiting and result.id not in asked_anew:
                    self._match(place, waiting.popleft())

    def _match_in_place(self, places: list[int], turns: list[int]) -> None:
        ends_history = places[-1] == len(self._new) - 1
        around = self._words_of(turns)
        for place, at in zip(places, turns, strict=False):
            message, (turn, was) = self._new[place], self._old[at]
            if messages.role(message) != messages.role(was):
                return
            alone = len(places) == len(turns) == 1 and not ends_history
            if not (alone or messages.is_instruction(was) or _resembles(message, was, around)):
                return
            # The user has gone back and said something else. It owes the old turn nothing.
            goes_back = len(turns) > 1 or messages.id_of(message) != messages.id_of(was)
            plain = turn.voice is Voice.INPUT and not turn.parents
            differs = self._now[place] != self._was[at] and not messages.is_instruction(was)
            if ends_history and goes_back and plain and differs:
                self.forks_at = place
                return
            self._match(place, at)

    def _match_from_end(self, places: list[int], turns: list[int]) -> None:
        """The turns before an edited one may have been trimmed or summarised."""
        if not turns or self.sources[places[-1] + 1 : places[-1] + 2] != [[turns[-1] + 1]]:
            return
        around = self._words_of(turns)
        for place, at in zip(reversed(places), reversed(turns), strict=False):
            message, was = self._new[place], self._old[at].message
            if messages.role(message) != messages.role(was) or not _resembles(message, was, around):
                return
            self._match(place, at)

    def _words_of(self, turns: list[int]) -> Counter[str]:
        return Counter(word for at in turns for word in _words(self._old[at].message))

    def _gaps(self) -> Iterator[tuple[list[int], list[int]]]:
        """Each run of new messages that are not matched, with the old turns in its place."""
        runs = groupby(range(len(self._new)), lambda place: bool(self.sources[place]))
        for places in (list(run) for matched, run in runs if not matched):
            start = self.sources[places[0] - 1][-1] + 1 if places[0] else 0
            free = takewhile(lambda at: at not in self._taken, range(start, len(self._old)))
            yield places, list(free)


def telling(said: Iterable[Message]) -> set[str]:
    """The words of these messages that show where a text came from."""
    own = (word for message in said for word in _words(message))
    return {word for word in own if len(word) >= _TELLING_CHARS or word.isdigit()}


def _resembles(message: Message, was: Message, around: Counter[str]) -> bool:
    """Whether it is mostly the old message, and has taken nothing from the turns beside that."""
    words = _words(message)
    added = words - _words(was)
    return 2 * len(added) <= len(words) and not any(around[w] for w in added & telling([message]))


def _words(message: Message) -> set[str]:
    return set(re.findall(r"\w+", messages.text(message).casefold()))
