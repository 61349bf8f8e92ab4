"""Filling an index with the records that searches ask for, from stored segments where it can."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum

from rescind_schema.errors import Unavailable
from rescind_schema.stored.contents import VECTOR
from rescind_streams.ports import Storage
from rescind_streams.search import segments
from rescind_streams.search.entries import Entry, entry_of
from rescind_streams.search.memory import MemoryIndex, pack
from rescind_streams.search.port import SearchIndex
from rescind_streams.search.segments import Segment, VectorParts
from rescind_streams.search.vectors import VectorFeed
from rescind_streams.state.tables import Tables

#: Fewer records than this are read one by one: a segment for them would save nothing.
_WORTH_STORING = 32


class Everyone(Enum):
    """Stands in place of an owner, for the operator's search across them all."""

    EVERYONE = 0


EVERYONE = Everyone.EVERYONE
#: A part of a space: one owner's records, the unowned ones, or all.
Whose = str | None | Everyone


@dataclass(slots=True)
class _Part:
    """How far the index has got with one part.

    Attributes:
        through: It has all of the part's records up to this id.
        unfinished: Those of them that come after the last whole segment.
    """

    through: int = 0
    unfinished: list[int] = field(default_factory=list)


class Loader:
    """Only `save` may be called outside a turn of the engine.

    A turn may be cut short at any read of the tables, so a step reads before it changes anything.
    """

    def __init__(self, storage: Storage, vectors: VectorFeed) -> None:
        self._storage, self._vectors = storage, vectors
        self.index: SearchIndex = MemoryIndex()
        self.parts: dict[Whose, _Part] = {}
        self._unsaved: deque[tuple[int, bytes]] = deque()

    def clear(self, first: Whose) -> None:
        self.index, self.parts = MemoryIndex(by_owner=first is not EVERYONE), {}
        self._vectors.clear()

    def remove(self, ids: list[int]) -> None:
        """Forget these records, and the name of any owner who is left with none."""
        self.index.remove(ids)
        for whose in list(self.parts):
            if isinstance(whose, str) and not self.index.has_owner(whose):
                del self.parts[whose]

    def has_all(self, tables: Tables, whose: Whose) -> bool:
        return whose in self.parts and self.parts[whose].through >= tables.last_id

    def step(self, tables: Tables, whose: Whose) -> None:
        """Take in up to one segment's records."""
        part = self.parts.setdefault(whose, _Part())
        ids, known = list(part.unfinished), len(part.unfinished)
        whole = segments.fill(ids, _members(tables, whose, part.through))
        if not known and len(ids) >= _WORTH_STORING:
            known = self._take_segment(tables, whose, ids, whole=whole)
            part.through, part.unfinished = ids[known - 1], ids[:known]
        elif whole and len(ids) >= _WORTH_STORING:
            self._build(tables, whose, ids)  # The index has some of it, so this is for others.
        for number in ids[known:]:
            if entry := entry_of(tables, number):
                parts = self._vector_parts(tables, entry)
                self.index.add(entry)
                self._vectors.offer(self.index, parts)
            part.through = number
            part.unfinished.append(number)
        if whole:
            part.unfinished = []
        else:
            part.through = tables.last_id

    def save(self) -> None:
        """Store the segments that were built. They only save time, so a failure loses nothing."""
        with suppress(IndexError, Unavailable):
            while self._unsaved:
                self._storage.segments.put(*self._unsaved.popleft())

    def _take_segment(self, tables: Tables, whose: Whose, ids: list[int], *, whole: bool) -> int:
        """Load the segment that begins with these ids, and return how many of them it covers."""
        name = _name(whose, ids)
        stored = self._storage.segments.get(name)
        covered = ids[: bisect_right(ids, segments.last_in(stored or b""))]
        fresh = covered and len(ids) - len(covered) < (1 if whole else _WORTH_STORING)
        found = self._open(name, covered, stored) if stored and fresh else None
        segment, parts = found or self._build(tables, whose, ids)
        self.index.load(segment)
        self._vectors.offer(self.index, parts)
        return len(covered if found else ids)

    def _open(self, name: int, ids: list[int], stored: bytes) -> tuple[Segment, VectorParts] | None:
        keys = self._storage.vault.keys(ids)
        if (words := segments.unseal(name, keys, stored)) is None:
            return None
        parts: VectorParts = {}
        if self._vectors.wanted:
            sealed = self._storage.segments.get(name + 1)
            if not (vectors := sealed and segments.unseal(name + 1, keys, sealed)):
                return None
            if not self._vectors.suffice(parts := segments.decode_vectors(vectors)):
                return None
        return segments.decode_segment(words), parts

    def _build(self, tables: Tables, whose: Whose, ids: list[int]) -> tuple[Segment, VectorParts]:
        parts: VectorParts = {}

        def entries() -> Iterator[Entry]:
            for number in ids:
                if entry := entry_of(tables, number):
                    parts.update(self._vector_parts(tables, entry))
                    yield entry

        segment, keys = pack(entries()), self._storage.vault.keys(ids)
        # A record whose key is not in the segment's would outlive its erasure there.
        if segment.ids and all(number in keys for number in segment.ids):
            contents: list[Segment | VectorParts] = [segment]
            contents += [parts] if self._vectors.wanted else []
            for name, content in enumerate(contents, _name(whose, ids)):
                if len(data := segments.seal(name, ids[-1], keys, content)) <= segments.MOST_BYTES:
                    self._unsaved.append((name, data))
        return segment, parts

    def _vector_parts(self, tables: Tables, entry: Entry) -> VectorParts:
        if not (entry.embedded and self._vectors.wanted):
            return {}
        return {entry.id: (entry.turn, len(entry.passages) or 1, tables.part(entry.id, VECTOR))}


def _members(tables: Tables, whose: Whose, after: int) -> Iterator[int]:
    if whose is EVERYONE:
        return iter(range(after + 1, tables.last_id + 1))
    return tables.owned(whose, after)


def _name(whose: Whose, ids: list[int]) -> int:
    """Where a segment's words are stored. Its vectors, which not all need, are at the next name."""
    return 4 * ids[0] + (2 if whose is EVERYONE else 0)
