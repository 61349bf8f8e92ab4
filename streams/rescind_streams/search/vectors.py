"""Giving indexed records their vectors, and making those that they lack.

Models run between the engine's turns, never within one, so that a slow model holds up no writer.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, islice
from typing import TYPE_CHECKING

from rescind_schema.api import commands
from rescind_schema.stored.contents import VECTOR
from rescind_streams.rules.reads.views import text_of
from rescind_streams.search.entries import words_of
from rescind_streams.search.passages import passages_of
from rescind_streams.search.port import SearchIndex
from rescind_streams.search.segments import VectorParts
from rescind_streams.state.tables import Tables

if TYPE_CHECKING:
    from rescind_streams.search.embedding.embedder import Embedder

#: Texts embedded, and then sealed, at a time. An interrupted re-indexing loses no more than this.
_TEXTS_A_TURN = 128


class VectorFeed:
    """Knows which indexed records have no vector from this embedder."""

    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder = embedder
        self.wanted = embedder is not None
        #: By whether they are turns: the records, and how many vectors each needs.
        self._waiting: dict[bool, dict[int, int]] = {False: {}, True: {}}

    def clear(self) -> None:
        self._waiting = {False: {}, True: {}}

    def lacking(self, *, turns: bool) -> bool:
        return bool(self._waiting[False] or (turns and self._waiting[True]))

    def suffice(self, parts: VectorParts) -> bool:
        """Whether every memory has its vector here. Turns wait until somebody searches them."""
        return all(turn or self._vectors_in(part, count) for turn, count, part in parts.values())

    def offer(self, index: SearchIndex, parts: VectorParts) -> None:
        """Take what is stored for records that have just been indexed."""
        for number, (turn, count, part) in parts.items():
            if vectors := self._vectors_in(part, count):
                index.set_vectors(number, vectors)
            else:
                self._waiting[turn][number] = count

    def fill(self, index: SearchIndex, number: int, part: bytes | None) -> bool:
        """Give an indexed record the vector that it was waiting for, if `part` holds it."""
        for waiting in self._waiting.values():
            if number in waiting and (vectors := self._vectors_in(part, waiting[number])):
                index.set_vectors(number, vectors)
                del waiting[number]
                return True
        return False

    def next_texts(
        self, tables: Tables, index: SearchIndex, *, turns: bool, end: int
    ) -> dict[int, str] | None:
        """Some records up to `end` to embed, or None when all have been."""
        waiting = chain(self._waiting[False], self._waiting[True] if turns else ())
        numbers = list(islice((number for number in waiting if number <= end), _TEXTS_A_TURN))
        texts = {}
        for node in map(tables.node, numbers):
            if node.erased:
                for each in self._waiting.values():
                    each.pop(node.id, None)
            # Another process may have sealed it since it was indexed.
            elif not self.fill(index, node.id, tables.part(node.id, VECTOR)):
                body = tables.body(node)
                texts[node.id] = text_of(node, body) or words_of("", body)
        return texts if numbers else None

    def parts_for(self, texts: Iterable[str]) -> list[bytes]:
        return self._embedder.parts(list(map(passages_of, texts))) if self._embedder else []

    def parts_written_by(self, command: object) -> list[bytes]:
        """One for each memory that a command writes."""
        if self.wanted and isinstance(command, commands.Remember):
            memories = command.memories
        elif self.wanted and isinstance(command, commands.Observe):
            memories = [command.memory]
        else:
            return []
        return self.parts_for(memory.text or words_of("", memory) for memory in memories)

    def _vectors_in(self, part: bytes | None, count: int) -> list[bytes]:
        """Empty unless there is one for each passage. Formats 1 and 2 have one for a record."""
        vectors = self._embedder.vectors_in(part) if self._embedder else []
        return vectors if len(vectors) == count else []
