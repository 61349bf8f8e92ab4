"""Keeping a space's search index, and its records' sealed vectors, up with the log."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from rescind_schema import limits
from rescind_schema.stored import rows
from rescind_schema.stored.contents import VECTOR
from rescind_streams.engine.loop import Engine
from rescind_streams.rules.draft import Draft
from rescind_streams.search.loader import EVERYONE, Loader, Whose
from rescind_streams.search.port import SearchIndex
from rescind_streams.search.vectors import VectorFeed
from rescind_streams.state.store import Index, Store
from rescind_streams.state.tables import Tables

if TYPE_CHECKING:
    from rescind_streams.search.embedding.embedder import Embedder

#: Segments taken in during one turn of the engine: about a tenth of a second, if both are built.
_STEPS_A_TURN = 2
#: Vectors in one entry. A transaction at its own limit leaves room for this much.
_VECTOR_BYTES = 256 * limits.KIB
#: When owners' parts add this much to the unowned one, they are dropped and loaded again as needed.
_OWNED_BYTES = 128 * limits.MIB


class Indexer:
    """The index holds the parts that have been searched, and changes only in an engine's turn."""

    def __init__(self, engine: Engine, embedder: Embedder | None) -> None:
        self.vectors = VectorFeed(embedder)
        self._engine, self._loader = engine, Loader(engine.storage, self.vectors)
        self._last_erasure = 0
        self._unowned_bytes = 0
        #: How often the index has been emptied.
        self.generation = 0

    @property
    def index(self) -> SearchIndex:
        return self._loader.index

    def drop_erased(self, store: Store) -> None:
        if not self._loader.parts:
            return
        tables = Tables(store)
        if erasures := list(tables.members(Index.ERASURES, 0, self._last_erasure)):
            self._loader.remove([n for one in erasures for n in tables.need(rows.Erasure, one).ids])
            self._last_erasure = erasures[-1]

    def catch_up(self, store: Store, whose: Whose, most: int | None = None) -> bool:
        """Index what a search for `whose` may rank, in `most` steps. False if more remains.

        It reads the store, as a draft may yet lose its race.
        """
        self.drop_erased(store)
        tables, loader, steps = Tables(store), self._loader, 0
        self._make_room(tables, whose)
        everyone = whose is EVERYONE or EVERYONE in loader.parts
        wanted: list[Whose] = [EVERYONE] if everyone else [None, whose]
        for part in wanted:
            while not loader.has_all(tables, part):
                if steps == most:
                    return False
                before = self.index.weight
                loader.step(tables, part)
                self._unowned_bytes += self.index.weight - before if part is None else 0
                steps += 1
        return True

    def prepare(self, whose: Whose, *, turns: bool) -> None:
        """Index those records a turn at a time, and embed and seal any that lack a vector."""
        while not self._engine.read(lambda draft: self.catch_up(draft.store, whose, _STEPS_A_TURN)):
            self.save()
        end = self._engine.storage.store.head.last_id
        while self.vectors.lacking(turns=turns):
            texts = self._engine.read(
                lambda draft: self.vectors.next_texts(draft, self.index, turns=turns, end=end)
            )
            if texts is None:
                return
            self.seal(zip(texts, self.vectors.parts_for(texts.values()), strict=True))

    def is_ready(self, store: Store, whose: Whose, *, turns: bool) -> bool:
        """Do one turn's work, and say whether that leaves nothing for `prepare`."""
        return self.catch_up(store, whose, _STEPS_A_TURN) and not self.vectors.lacking(turns=turns)

    def save(self) -> None:
        """Store the segments that have been built. Call it outside a turn of the engine."""
        self._loader.save()

    def attach(
        self, draft: Draft, vectors: Iterable[tuple[int, bytes]], room: int = _VECTOR_BYTES
    ) -> list[tuple[int, bytes]]:
        """Seal as many vectors with their records as there is room for. Returns the rest."""
        rest = []
        for number, part in vectors:
            if len(part) > room:
                rest.append((number, part))
            elif not draft.node(number).erased:
                draft.attach(number, VECTOR, part)
                room -= len(part)
                self.vectors.fill(self.index, number, part)
        return rest

    def seal(self, vectors: Iterable[tuple[int, bytes]]) -> None:
        rest = list(vectors)
        while rest:
            rest = self._engine.write(
                partial(self.attach, vectors=rest, room=max(_VECTOR_BYTES, len(rest[0][1])))
            )

    def _make_room(self, tables: Tables, whose: Whose) -> None:
        """Start again from nothing for a search of everyone's, or one owner too many."""
        parts = self._loader.parts
        if whose in parts or EVERYONE in parts:
            return
        full = self.index.weight > self._unowned_bytes + _OWNED_BYTES
        if not parts or whose is EVERYONE or full:
            self._last_erasure = next(tables.members(Index.ERASURES, reverse=True), 0)
            self._loader.clear(whose)
            self._unowned_bytes = 0
            self.generation += 1
