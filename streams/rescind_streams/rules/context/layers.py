"""The inputs that came through one session, indexed, and kept from one call to the next."""

from bisect import bisect_right, insort
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Effect, Voice
from rescind_streams.rules.context import sources
from rescind_streams.rules.context.sources import Source
from rescind_streams.rules.context.timeline import actions_answered, tools_of
from rescind_streams.rules.text.echoes import Text
from rescind_streams.rules.text.exact import Exact
from rescind_streams.rules.text.tokens import leaves
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

T = TypeVar("T")

#: What is kept for a space is dropped when it has this many words, of about `WORD_BYTES` each.
_KEPT_WORDS, WORD_BYTES = 200_000, 240


class Postings(Generic[T]):
    """For each key, the items that have it, oldest first. Records are read when first needed."""

    def __init__(self, read: Callable[[Tables, int], Iterable[tuple[T, Iterable[str]]]]) -> None:
        self._read, self._done = read, 0
        self._lists: dict[str, list[tuple[int, T]]] = {}

    def of(self, tables: Tables, records: list[int], key: str) -> list[tuple[int, T]]:
        """`records` only ever grows. Each item comes with the id of its record."""
        while self._done < len(records):
            number = records[self._done]
            for item, keys in self._read(tables, number):
                for each in keys:
                    insort(self._lists.setdefault(each, []), (number, item), key=_first)
            self._done += 1
        return self._lists.get(key, [])


class Layer:
    """Inputs, each with the time from which its session had it.

    So a receiver can share its sender's layer up to the time of the message, and need not read the
    sender's session again.

    Attributes:
        seen: By id, that time. A negative id is an action that was only passed through.
        given_to: For a record that is no turn: the session through which it came.
        readable: The records that are sources of something.
        results: The results, by tool. One whose call is not known has the tool "".
        spoken: The words of models, which are no source of anything and are not indexed.
        told: The messages among those, by the agent that sent them.
        through: The latest item of its session's timeline that it has taken in.
    """

    def __init__(self) -> None:
        self.seen: dict[int, int] = {}
        self.given_to: dict[int, int] = {}
        self.readable: list[int] = []
        self.by_authority: dict[float, list[int]] = {}
        self.results: dict[str, list[int]] = {}
        self.spoken: list[int] = []
        self.told: dict[str, list[int]] = {}
        self.through = 0
        self.stems, self.keys, self.sent = Postings(_stems), Postings(_keys), Postings(_sent)
        #: For each layer that it shares: from which time of its own, and up to which of that one's.
        self._shares: dict[Layer, list[tuple[int, int]]] = {}

    def add(self, tables: Tables, node: Node) -> None:
        if node.is_spoken:
            self.spoken.append(node.id)
            if node.voice is Voice.MESSAGE and node.sender:
                self.told.setdefault(node.source, []).append(node.id)
            return
        self.readable.append(node.id)
        if node.deed or node.answers or node.voice is Voice.RESULT:
            for tool in tools_of(tables, node) or [""]:
                self.results.setdefault(tool, []).append(node.id)
        elif not node.voice:
            self.by_authority.setdefault(node.authority, []).append(node.id)

    def share(self, other: "Layer", until: int, since: int) -> None:
        for layer, limit in [*other.shared(until), (other, until)]:
            steps = self._shares.setdefault(layer, []) if layer is not self else []
            if not steps or steps[-1][1] < limit:
                steps.append((since, limit))

    def shared(self, time: int) -> list[tuple["Layer", int]]:
        """The layers that it shared at a time, each with its limit."""
        return [
            (layer, steps[place - 1][1])
            for layer, steps in self._shares.items()
            if (place := bisect_right(steps, time, key=_first))
        ]


class Kept:
    """What has been worked out from a space's committed records, until one of them is erased."""

    def __init__(self, erasure: int) -> None:
        self.erasure, self.words = erasure, 0
        self.sources: dict[int, list[Source]] = {}
        #: By session and its `base`.
        self.sessions: dict[tuple[int, int], Layer] = {}
        #: What the last step of an open repair has left for the next.
        self.verdicts: object = None

    @staticmethod
    def of(tables: Tables) -> "Kept":
        erasure = next(tables.members(Index.ERASURES, reverse=True), 0)
        kept = tables.cache.get(Kept)
        if not isinstance(kept, Kept) or kept.erasure != erasure:
            kept = tables.cache[Kept] = Kept(erasure)
        return kept

    def make_room(self, but: tuple[int, int] = (0, 0)) -> None:
        if self.words > _KEPT_WORDS:
            self.sessions = {but: self.sessions[but]} if but in self.sessions else {}
            self.sources, self.words = {}, 0

    def sources_in(self, tables: Tables, node: Node) -> list[Source]:
        if (found := self.sources.get(node.id)) is None:
            found = [] if node.erased else list(sources.read(tables, node))
            if node.id <= tables.store.head.last_id and not node.deed:
                self.sources[node.id] = found
                self.words += sum(len(source.text.words) + 1 for source in found)
        return found


def _sources(tables: Tables, number: int) -> list[Source]:
    kept: Kept = tables.cache.get(Kept) or Kept.of(tables)
    return kept.sources_in(tables, tables.node(number))


def _stems(tables: Tables, number: int) -> Iterator[tuple[Source, Iterable[str]]]:
    """Every source is under the empty word."""
    for source in _sources(tables, number):
        yield source, {"", *map(sources.stem, source.text.vocabulary)}


def _keys(tables: Tables, number: int) -> Iterator[tuple[Source, Iterable[str]]]:
    return ((source, source.exact.keys) for source in _sources(tables, number))


def _sent(tables: Tables, number: int) -> Iterator[tuple[int, Iterable[str]]]:
    """The actions behind a result that may have written something, by what they were handed."""
    node = tables.node(number)
    own = [tables.node(node.answers) if node.answers else node]
    for action in actions_answered(tables, node) if node.voice is Voice.RESULT else own:
        if action.deed and action.deed.effect is not Effect.READ:
            arguments = tables.body(action).arguments
            joined = ("".join(Text(leaf).pieces) for leaf in leaves(arguments))
            yield action.id, {*joined, *Text(arguments).vocabulary, *Exact(arguments).keys}


def _first(pair: tuple[int, object]) -> int:
    return pair[0]
