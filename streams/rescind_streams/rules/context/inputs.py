"""All that a writer had before it, indexed by its words.

A record has edges to the model's last turn, which stands for everything before it. Its inputs are
found by opening such turns up. A session's inputs only grow, so they are kept from one call to the
next, and a call costs the same however long the session is.
"""

from bisect import insort
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from heapq import merge
from itertools import chain
from typing import Any, NamedTuple

from msgspec import msgpack

from rescind_schema import messages
from rescind_schema.stored import rows
from rescind_schema.stored.contents import RESULT, Body
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Kind, Voice
from rescind_streams.rules.context import blobs
from rescind_streams.rules.context.timeline import (
    Timeline,
    actions_answered,
    message_of,
    result_in,
    tools_of,
)
from rescind_streams.rules.text.echoes import Text
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: Words that start alike are taken for forms of one word, in any language.
_STEM = 5
#: What is kept for a space is dropped when it has this many words, of about `WORD_BYTES` each.
_KEPT_WORDS, WORD_BYTES = 200_000, 160


class Source(NamedTuple):
    """One input. A turn that answers several calls is one source for each."""

    id: int
    text: Text
    #: For a tool's result, the action that it answers and its tool. Else 0 and None.
    action: int = 0
    tool: str | None = None
    #: What it was handed, and so only passes on: its call's arguments, and what it read or cited.
    handed: tuple[Text, ...] = ()

    def gives(self, wording: str) -> bool:
        return self.text.has(wording) and not any(text.has(wording) for text in self.handed)


def stem(word: str) -> str:
    return word[:_STEM] if word.isalpha() else word


def trust_in(tables: Tables, source: Source) -> float:
    """A result has its tool's trust, as that stands now."""
    return tables.node(source.id).authority if source.tool is None else tables.trust(source.tool)


def text_of(body: Body) -> Text:
    """All that a record holds, in whichever field."""
    if body.message:
        return Text(messages.text(body.message))
    scope = body.scope and [*body.scope.allow.values(), *body.scope.exclude.values()]
    beside = body.subject, body.attribute, scope, list(_values(body.metadata))
    return Text(body.text, value=body.value, beside=beside)


def _values(metadata: Any) -> Iterator[Any]:
    """Keys are the application's own words, and the same in every record, unless they are data."""
    if isinstance(metadata, dict):
        for key, item in metadata.items():
            yield from () if key.isidentifier() and not any(map(str.isdigit, key)) else (key,)
            yield from _values(item)
    else:
        yield metadata


def readable(tables: Tables, node: Node) -> str:
    """What an input says, for a model to read."""
    body = tables.body(node)
    if stored := node.deed and tables.part(node.id, RESULT):
        return messages.plain(msgpack.decode(stored))
    if body.message:
        return messages.text(body.message)
    return body.text or messages.plain(body.value)


class Kept:
    """What has been worked out from a space's committed records, until one of them is erased."""

    def __init__(self, erasure: int) -> None:
        self.erasure, self.words = erasure, 0
        self.sources: dict[int, list[Source]] = {}
        self.sessions: dict[tuple[int, int], Inputs] = {}

    @staticmethod
    def of(tables: Tables) -> "Kept":
        erasure = next(tables.members(Index.ERASURES, reverse=True), 0)
        kept = tables.cache.get(Kept)
        if not isinstance(kept, Kept) or kept.erasure != erasure:
            kept = tables.cache[Kept] = Kept(erasure)
        return kept

    def make_room(self, but: tuple[int, int]) -> None:
        if self.words > _KEPT_WORDS:
            self.sessions = {but: self.sessions[but]} if but in self.sessions else {}
            self.sources, self.words = {}, 0

    def sources_in(self, tables: Tables, node: Node) -> list[Source]:
        if (found := self.sources.get(node.id)) is None:
            found = [] if node.erased else list(self._read(tables, node))
            if node.id <= tables.store.head.last_id and not node.deed:
                self.sources[node.id] = found
                self.words += sum(len(source.text.words) + 1 for source in found)
        return found

    def _read(self, tables: Tables, node: Node) -> Iterator[Source]:
        def result(content: Any, action: Node | None) -> Source:
            tool = action.deed.tool if action and action.deed else ""
            asked = [Text(tables.body(action).arguments)] if action else []
            drawn_on = () if node.deed else handed
            return Source(
                node.id, Text(content), action.id if action else 0, tool, (*asked, *drawn_on)
            )

        handed: list[Text] = []
        if node.answers or node.voice in (Voice.INPUT, Voice.RESULT):
            records = map(tables.node, (*node.parents, *node.exposures))
            handed = [text_of(tables.body(each)) for each in records if not each.deed]
        if node.deed:
            if stored := tables.part(node.id, RESULT):
                yield result(msgpack.decode(stored), node)
        elif node.answers:
            yield result(tables.body(node).value, tables.node(node.answers))
        elif node.voice is Voice.RESULT:
            actions = actions_answered(tables, node)
            for action in actions:
                if answer := result_in(tables, node, action):
                    yield result(messages.content_text(answer.content), action)
            if not actions:
                yield result(messages.text(message_of(tables, node)), None)
            elif said := messages.aside(message_of(tables, node)):
                yield Source(node.id, Text(messages.text(said)))
        else:
            yield Source(node.id, text_of(tables.body(node)), handed=tuple(handed))


class Inputs:
    """Its own inputs on top of those of `base`. Nothing is read until its words are asked for.

    Attributes:
        results: The results, by tool. One whose call is not known has the tool "".
        spoken: The model's own turns, which are no source of anything and are not indexed.
    """

    def __init__(self, tables: Tables, base: "Inputs | None" = None) -> None:
        self.tables, self._base = tables, base
        self._kept: Kept = base._kept if base else Kept.of(tables)
        self._by_authority: dict[float, list[int]] = {}
        self.results: dict[str, list[int]] = {}
        self.spoken: list[int] = []
        self._seen: set[int] = set()
        self._unread: list[int] = []
        self._postings: dict[str, list[Source]] = {}
        self._count = 0
        self._abridged: list[Source] = []

    @classmethod
    def of(cls, tables: Tables, node: Node) -> "Inputs":
        """What a record's writer had before it then."""
        return cls(tables).take(map(tables.node, (*node.parents, *node.exposures)))

    @classmethod
    def of_session(cls, tables: Tables, session: rows.Session) -> "Inputs":
        """What a session has been given so far. What is then added to it is not kept."""
        kept, key = Kept.of(tables), (session.id, session.rebuild)
        frontier, committed = Timeline(tables, session).frontier(), tables.store.head.last_id
        if max(key) > committed:
            return cls(tables).take(frontier)
        kept.make_room(but=key)
        if key not in kept.sessions:
            kept.sessions[key] = cls(tables)
        base = kept.sessions[key]
        base.tables, before = tables, len(base._seen)
        base.take(node for node in frontier if node.id <= committed)
        kept.words += 1 + len(base._seen) - before
        return cls(tables, base).take(frontier)

    def take(self, nodes: Iterable[Node]) -> "Inputs":
        """Add these records, and all that the turns among them stand for."""
        tables, stack = self.tables, [(node, True) for node in nodes]
        while stack:
            node, given = stack.pop()
            # An action is passed through on the way up from its result, and may be given later.
            mark = node.id if given else -node.id
            if mark in self._seen or (self._base and mark in self._base._seen):
                continue
            self._seen.add(mark)
            if given and not node.is_recap:
                self._add(node)
            if node.kind is Kind.TURN or node.answers or not given:
                # An action's basis was before its caller, and need not have been before the model.
                asked = [node.deed.turn] if node.deed and node.deed.turn else []
                for above in map(
                    tables.node, (*(asked if node.deed else node.parents), *node.exposures)
                ):
                    stack.append((above, not (above.deed and above.id in node.parents)))
        return self

    def layers(self) -> list["Inputs"]:
        return [self._base, self] if self._base else [self]

    def records(self) -> Iterator[int]:
        """The memories and observations."""
        groups = (group for layer in self.layers() for group in layer._by_authority.values())
        return chain.from_iterable(groups)

    def distrusted(self) -> list[int]:
        """The records and results whose authority is below that of a source that is not rated."""
        floor = self.tables.policy.default_trust
        found: set[int] = set()
        for layer in self.layers():
            found.update(*(ids for level, ids in layer._by_authority.items() if level < floor))
            found.update(*(ids for t, ids in layer.results.items() if self.tables.trust(t) < floor))
        return sorted(found)

    def sources_in(self, number: int) -> list[Source]:
        return self._kept.sources_in(self.tables, self.tables.node(number))

    def count(self) -> int:
        return sum(layer._read_all()._count for layer in self.layers())

    def abridged(self) -> list[Source]:
        """The sources of which only a short copy was read."""
        return [source for layer in self.layers() for source in layer._read_all()._abridged]

    def count_with(self, word: str) -> int:
        return sum(len(layer._read_all()._postings.get(stem(word), ())) for layer in self.layers())

    def with_stem(self, word: str, *, oldest_first: bool = False) -> Iterator[Source]:
        """The sources that have some form of a word, newest first."""
        found = [layer._read_all()._postings.get(stem(word), ()) for layer in self.layers()]
        runs = [iter(run) if oldest_first else reversed(run) for run in found if run]
        return runs[0] if len(runs) == 1 else merge(*runs, key=_id, reverse=not oldest_first)

    def giving(self, wording: str) -> Iterator[Source]:
        """The sources that give a word or a phrase, newest first."""
        rarest = min(wording.split(" "), key=self.count_with) if " " in wording else wording
        return (source for source in self.with_stem(rarest) if source.gives(wording))

    def given_by(self, accepts: Callable[[Source], bool]) -> Callable[[str], bool]:
        """For `echoes`: whether one of the sources that `accepts` takes gives some wording."""
        return cache(lambda wording: any(map(accepts, self.giving(wording))))

    def holding(self, value: Text) -> Iterator[Source]:
        """The sources that hold a whole value, oldest first. Those that space it alike lead."""
        seen: set[int] = set()
        for word in (min(value.words, key=self.count_with, default=""), ""):
            for source in self.with_stem(word, oldest_first=True):
                if id(source) not in seen and source.text.holds(value):
                    seen.add(id(source))
                    yield source

    def _add(self, node: Node) -> None:
        if node.voice is Voice.MODEL:
            self.spoken.append(node.id)
            return
        self._unread.append(node.id)
        if node.deed or node.answers or node.voice is Voice.RESULT:
            for tool in tools_of(self.tables, node) or [""]:
                self.results.setdefault(tool, []).append(node.id)
        elif not node.voice:
            self._by_authority.setdefault(node.authority, []).append(node.id)

    def _read_all(self) -> "Inputs":
        while self._unread:
            for source in self.sources_in(self._unread.pop()):
                self._count += 1
                if blobs.pieces(self.tables, source.id):
                    self._abridged.append(source)
                # Every source is under the empty word.
                for key in {"", *map(stem, source.text.vocabulary)}:
                    insort(self._postings.setdefault(key, []), source, key=_id)
        return self


def _id(source: Source) -> int:
    return source.id
