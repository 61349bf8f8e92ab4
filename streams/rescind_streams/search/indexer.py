"""Keeping a space's search index, and its records' sealed vectors, up with the log.

Models run between the engine's turns, never within one, so that a slow model holds up no writer.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from rescind_schema import commands, limits, messages, queries, rows
from rescind_schema.contents import VECTOR, Body
from rescind_schema.queries import wording
from rescind_schema.rows import Node
from rescind_schema.words import Kind
from rescind_streams.engine import Engine
from rescind_streams.protocol.draft import Draft
from rescind_streams.protocol.present import text_of
from rescind_streams.search.port import SearchIndex
from rescind_streams.state.store import Index, Store
from rescind_streams.state.tables import Tables

if TYPE_CHECKING:
    from rescind_streams.search.embedding.embedder import Embedder

#: Rows indexed in one turn of the engine: about a tenth of a second.
_ROWS_A_TURN = 1000
#: Texts embedded, and then sealed, at a time. An interrupted re-indexing loses no more than this.
_TEXTS_A_TURN = 128
#: Vectors in one entry. A transaction at its own limit leaves room for this much.
_VECTOR_BYTES = 256 * limits.KIB


class Indexer:
    """The index is built on the first search, and changes only in a turn of the engine."""

    def __init__(self, engine: Engine, index: SearchIndex, embedder: Embedder | None) -> None:
        self.index = index
        self._engine, self._embedder = engine, embedder
        self._indexed = 0
        self._last_erasure = 0
        #: Indexed, but with no vector from this embedder. The key says whether they are turns.
        self._unembedded: dict[bool, dict[int, None]] = {False: {}, True: {}}

    def drop_erased(self, store: Store) -> None:
        if not self._indexed:
            return
        tables = Tables(store)
        if erasures := list(tables.members(Index.ERASURES, 0, self._last_erasure)):
            self.index.remove(id for one in erasures for id in tables.need(rows.Erasure, one).ids)
            self._last_erasure = erasures[-1]

    def catch_up(self, store: Store, most: int | None = None) -> bool:
        """Index what is new in the store (a draft may yet lose its race). False if more remains."""
        self.drop_erased(store)
        tables = Tables(store)
        end = tables.last_id if most is None else min(tables.last_id, self._indexed + most)
        for number in range(self._indexed + 1, end + 1):
            node = tables.find(Node, number)
            if node and not node.erased:
                self._add(tables, node)
            self._indexed = number
        return end == tables.last_id

    def prepare(self, *, turns: bool) -> None:
        """Index every record so far, and embed and seal those that this embedder has not."""
        end = self._engine.read(lambda draft: draft.store.head.last_id)
        while self._indexed < end:
            self._engine.read(lambda draft: self.catch_up(draft.store, _ROWS_A_TURN))
        while self._embedder and self.lacks_vectors(turns=turns):
            texts = self._engine.read(lambda draft: self._next_texts(draft, turns, end))
            if texts is None:
                return
            self.seal(zip(texts, self._embedder.parts(list(texts.values())), strict=True))

    def is_near(self, store: Store) -> bool:
        """Whether one turn of the engine is enough to catch up."""
        return self._indexed > 0 and store.head.last_id - self._indexed <= _ROWS_A_TURN

    def lacks_vectors(self, *, turns: bool) -> bool:
        return bool(self._unembedded[False] or (turns and self._unembedded[True]))

    def vectors_for(self, command: object) -> list[bytes]:
        """One for each memory that a command writes. Turns wait until somebody searches them."""
        if self._embedder and isinstance(command, commands.Remember):
            memories = command.memories
        elif self._embedder and isinstance(command, commands.Observe):
            memories = [command.memory]
        else:
            return []
        return self._embedder.parts([memory.text or _words("", memory) for memory in memories])

    def attach(self, draft: Draft, vectors: Iterable[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
        """Seal as many vectors with their records as an entry has room for. Returns the rest."""
        room, rest = _VECTOR_BYTES, []
        for number, part in vectors:
            if room <= 0:
                rest.append((number, part))
            elif not draft.node(number).erased:
                draft.attach(number, VECTOR, part)
                room -= len(part)
                if number <= self._indexed:
                    self._fill(number, part)
        return rest

    def seal(self, vectors: Iterable[tuple[int, bytes]]) -> None:
        rest = list(vectors)
        while rest:
            rest = self._engine.write(partial(self.attach, vectors=rest))

    def _add(self, tables: Tables, node: Node) -> None:
        body, acted = tables.body(node), node.kind is Kind.ACTION
        turn = acted or node.kind is Kind.TURN
        text = text_of(node, body)
        # The slot of a memorized fact is named by ids, which nobody searches for.
        words = text if queries.is_memorized(body.subject) else _words(text, body)
        said = body.metadata.get(queries.SAID)
        vector = self._embedder.vector_in(tables.part(node.id, VECTOR)) if self._embedder else None
        self.index.add(
            node.id,
            f"{words} {said}" if isinstance(said, str) else words,
            session=0 if acted else node.session,
            owner=body.owner,
            turn=turn,
            vector=vector,
            time=node.created if node.valid_from is None else node.valid_from,
            same_as=f"{body.subject} {body.value}"
            if queries.is_memorized(body.subject)
            else wording(words),
        )
        if self._embedder and words and not (vector or acted):
            self._unembedded[turn][node.id] = None

    def _next_texts(self, tables: Tables, turns: bool, end: int) -> dict[int, str] | None:
        """Some records up to `end` to embed, or None when all have been."""
        waiting = self._unembedded[False]
        if next(iter(waiting), end + 1) > end:
            waiting = self._unembedded[turns]
        numbers = [number for number in islice(waiting, _TEXTS_A_TURN) if number <= end]
        texts = {}
        for node in map(tables.node, numbers):
            if node.erased:
                del waiting[node.id]
            # Another process may have sealed it since it was indexed.
            elif not self._fill(node.id, tables.part(node.id, VECTOR)):
                body = tables.body(node)
                texts[node.id] = text_of(node, body) or _words("", body)
        return texts if numbers else None

    def _fill(self, number: int, part: bytes | None) -> bool:
        """Give an indexed record the vector that it was waiting for, if `part` holds it."""
        for waiting in self._unembedded.values():
            if number in waiting and self._embedder and (vector := self._embedder.vector_in(part)):
                self.index.set_vector(number, vector)
                del waiting[number]
                return True
        return False


def _words(text: str, about: Body | commands.Memory) -> str:
    value = None if about.value is None else messages.plain(about.value)
    return " ".join(filter(None, (text, about.subject, about.attribute, value)))
