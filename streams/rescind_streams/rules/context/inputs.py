"""All that a writer had before it, indexed by its words.

A record has edges to the model's last turn, which stands for everything before it. Its inputs are
found by opening such turns up. Another agent's message is opened too, so the inputs of a sender are
among those of its receiver, at any depth.

A session's inputs only grow, so they are kept from one call to the next, and a call costs the same
however long the session is, or that of its sender.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from heapq import merge
from itertools import takewhile
from typing import TypeVar

from rescind_schema.stored import rows
from rescind_schema.stored.rows import Given, Node
from rescind_schema.stored.vocabulary import Kind
from rescind_streams.rules.context import blobs
from rescind_streams.rules.context.layers import Kept, Layer, Postings
from rescind_streams.rules.context.sources import Source, stem
from rescind_streams.rules.context.timeline import Timeline
from rescind_streams.rules.text.echoes import Text
from rescind_streams.rules.text.exact import Value
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

T = TypeVar("T")

_ALWAYS = 2**63
#: Each shared layer is one more look-up for every word. Further senders are read again.
_SHARED_LAYERS = 16


class Inputs:
    """Its own inputs on top of those of `base`. Nothing is read until its words are asked for."""

    def __init__(self, tables: Tables, base: "Inputs | None" = None) -> None:
        self.tables = tables
        self._kept: Kept = base._kept if base else Kept.of(tables)
        self._own = Layer()
        #: Each with the time up to which it counts.
        self._layers: list[tuple[Layer, int]] = [*(base._layers if base else ())]
        self._layers.append((self._own, _ALWAYS))

    @classmethod
    def of(cls, tables: Tables, node: Node) -> "Inputs":
        """What a record's writer had before it then."""
        return cls(tables).take(map(tables.node, (*node.parents, *node.exposures)))

    @classmethod
    def of_session(cls, tables: Tables, session: rows.Session) -> "Inputs":
        """What a session has been given so far. What is then added to it is not kept."""
        inputs, committed = cls(tables), tables.store.head.last_id
        frontier = Timeline(tables, session).frontier()
        if max(session.id, session.base) <= committed:
            inputs._kept.make_room(but=(session.id, session.base))
            try:
                layers = _with_shared(inputs._kept_layer(session, committed, 0))
                # A recap is in no timeline. Unless it is kept, each call opens all earlier ones.
                for recap in (n for n in frontier if n.is_recap and n.id <= committed):
                    inputs._take(layers, [recap], recap.id)
                inputs._layers[:0] = layers
            except BaseException:
                inputs._kept.sessions.clear()  # A layer that is half made would hide inputs.
                raise
        return inputs.take(frontier)

    def take(self, nodes: Iterable[Node]) -> "Inputs":
        """Add these records, and all that the turns among them stand for."""
        self._take(self._layers, nodes, 0)
        return self

    def take_session(self, session: int, before: int) -> "Inputs":
        """Add all that a session was given before a time, also what has left its timeline."""
        tables, own = self.tables, self._own
        items = tables.members(Index.TIMELINE, session, own.through)
        for own.through in list(takewhile(before.__gt__, items)):
            read = tables.find(Given, own.through)
            self.take(map(tables.node, read.records if read else (own.through,)))
        return self

    def records(self) -> Iterator[int]:
        """The memories and observations."""
        return self._listed(lambda layer: layer.by_authority.values())

    def spoken(self) -> Iterator[int]:
        """The turns of models, and the messages of agents."""
        return self._listed(lambda layer: [layer.spoken])

    def newly_spoken(self, known: int) -> list[int]:
        """Those that it has taken on top of its base, less the first `known`."""
        return self._own.spoken[known:]

    def distrusted(self) -> list[int]:
        """The records, results and messages whose authority is below that of an unrated source."""
        trust, floor = self.tables.trust, self.tables.policy.default_trust

        def groups(layer: Layer) -> Iterator[list[int]]:
            yield from (ids for level, ids in layer.by_authority.items() if level < floor)
            for by_name in (layer.results, layer.told):
                yield from (ids for name, ids in by_name.items() if trust(name) < floor)

        return sorted(set(self._listed(groups)))

    def readers_of(self, node: Node) -> set[int]:
        """The sessions through which a record came, which may be other agents'."""
        having = any(node.id in each.seen and each.seen[node.id] <= at for each, at in self._layers)
        found = {layer.given_to.get(node.id, 0) for layer, _ in self._layers}
        own = node.session if node.voice or node.answers else 0
        return (found | {own}) - {0} if having else set()

    def sources_in(self, number: int) -> list[Source]:
        return self._kept.sources_in(self.tables, self.tables.node(number))

    def count(self) -> int:
        return self.count_with("")

    def abridged(self) -> list[Source]:
        """The sources of which only a short copy was read."""
        return [source for source in self.with_stem("") if blobs.pieces(self.tables, source.id)]

    def count_with(self, word: str) -> int:
        return self._count(lambda layer: layer.stems, stem(word))

    def with_stem(self, word: str, *, oldest_first: bool = False) -> Iterator[Source]:
        """The sources that have some form of a word, newest first."""
        return self._posted(lambda layer: layer.stems, stem(word), oldest_first=oldest_first)

    def giving(self, wording: str) -> Iterator[Source]:
        """The sources that give a word or a phrase, newest first."""
        rarest = min(wording.split(" "), key=self.count_with) if " " in wording else wording
        return (source for source in self.with_stem(rarest) if source.gives(wording))

    def given_by(self, accepts: Callable[[Source], bool]) -> Callable[[str], bool]:
        """For `echoes`: whether one of the sources that `accepts` takes gives some wording."""
        return cache(lambda wording: any(map(accepts, self.giving(wording))))

    def holding(self, value: Value) -> Iterator[Source]:
        """The sources that give exactly a value, oldest first."""
        rarest = {min(keys, key=lambda key: self._count(_keys, key)) for keys in value.keys}
        runs = (self._posted(_keys, key, oldest_first=True) for key in sorted(rarest))
        return (s for s in merge(*runs, key=lambda source: source.id) if s.exact.gives(value))

    def sending(self, value: Value, before: int) -> Iterator[Node]:
        """The actions with an effect that may have been handed a value, answered before a time."""
        loose = Text(value.raw)
        for key in {"".join(loose.pieces), max(loose.words, key=len, default=""), *value.words}:
            for layer, until in self._layers:
                found = layer.sent.of(self.tables, layer.readable, key)
                for result, action in takewhile(lambda pair: pair[0] < before, found):
                    if layer.seen[result] <= until:
                        yield self.tables.node(action)

    def _listed(self, groups: Callable[[Layer], Iterable[list[int]]]) -> Iterator[int]:
        for layer, until in self._layers:
            for group in groups(layer):
                yield from (number for number in group if layer.seen[number] <= until)

    def _count(self, postings: Callable[[Layer], Postings[T]], key: str) -> int:
        """It may count what a sender was given only later."""
        return sum(
            len(postings(each).of(self.tables, each.readable, key)) for each, _ in self._layers
        )

    def _posted(
        self, postings: Callable[[Layer], Postings[Source]], key: str, *, oldest_first: bool
    ) -> Iterator[Source]:
        def run(layer: Layer, until: int, found: list[tuple[int, Source]]) -> Iterator[Source]:
            ordered = found if oldest_first else reversed(found)
            return (source for number, source in ordered if layer.seen[number] <= until)

        runs = [
            run(layer, until, found)
            for layer, until in self._layers
            if (found := postings(layer).of(self.tables, layer.readable, key))
        ]
        if len(runs) == 1:
            return runs[0]
        return merge(*runs, key=lambda source: source.id, reverse=not oldest_first)

    def _take(self, layers: list[tuple[Layer, int]], nodes: Iterable[Node], time: int) -> None:
        """Add to the last of the layers what none of them has."""
        tables, (own, _) = self.tables, layers[-1]
        stack = [(node, True, 0) for node in nodes]
        while stack:
            node, given, through = stack.pop()
            # An action is passed through on the way up from its result, and may be given later.
            mark = node.id if given else -node.id
            if any(mark in layer.seen and layer.seen[mark] <= until for layer, until in layers):
                continue
            own.seen[mark] = time
            if given and not node.is_recap:
                own.add(tables, node)
                if through and not node.voice:
                    own.given_to[node.id] = through
            if node.kind is Kind.TURN or node.answers or not given:
                # An action's basis was before its caller, and need not have been before the model.
                asked = [node.deed.turn] if node.deed and node.deed.turn else []
                via = node.sender or node.session
                seen = () if node.noted else node.exposures
                edges = (*(asked if node.deed else node.parents), *seen)
                for above in map(tables.node, edges):
                    stack.append((above, not (above.deed and above.id in node.parents), via))

    def _kept_layer(self, session: rows.Session, until: int, depth: int) -> Layer:
        """A session's layer, brought up to a time that is not before its `base`."""
        tables, key = self.tables, (session.id, session.base)
        layer = self._kept.sessions.get(key) or self._kept.sessions.setdefault(key, Layer())
        if layer.through >= until:
            return layer
        later = tables.members(Index.TIMELINE, session.id, layer.through)
        items = later if layer.through else Timeline(tables, session).ids()
        before = len(layer.seen)
        for number in list(takewhile(until.__ge__, items)):
            layer.through = time = max(number, session.base)
            if read := tables.find(Given, number):
                self._take(_with_shared(layer), map(tables.node, read.records), time)
                layer.given_to.update(dict.fromkeys(read.records, session.id))
            else:
                self._share(layer, turn := tables.node(number), depth)
                self._take(_with_shared(layer), [turn], time)
        self._kept.words += 1 + len(layer.seen) - before
        return layer

    def _share(self, layer: Layer, turn: Node, depth: int) -> None:
        """Let a receiver's layer share its sender's, as that was when the words were sent."""
        if not (turn.sender and turn.is_spoken) or depth >= _SHARED_LAYERS:
            return
        sender, until = self.tables.need(rows.Session, turn.sender), turn.sent
        for action in map(self.tables.node, turn.parents):
            if action.deed and action.session == sender.id:
                until = action.deed.turn if action.deed.turn in action.parents else action.id
        shared = dict(layer.shared(_ALWAYS))
        known = self._kept.sessions.get((sender.id, sender.base)) in shared
        if until > sender.base and (known or len(shared) < _SHARED_LAYERS):
            layer.share(self._kept_layer(sender, until, depth + 1), until, layer.through)


def _with_shared(layer: Layer) -> list[tuple[Layer, int]]:
    return [*layer.shared(_ALWAYS), (layer, _ALWAYS)]


def _keys(layer: Layer) -> Postings[Source]:
    return layer.keys
