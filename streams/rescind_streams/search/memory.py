"""One space's search index, as it is held in memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

from rescind_schema.api.queries import Order
from rescind_schema.extras import require
from rescind_streams.search.copies import distinct_first
from rescind_streams.search.entries import Entry
from rescind_streams.search.keywords import Keywords
from rescind_streams.search.neighbours import lifted
from rescind_streams.search.rows import NO_ROW, Owners, Rows
from rescind_streams.search.segments import Segment

if TYPE_CHECKING:
    from rescind_streams.search.hybrid import Vectors

_FLOAT_BYTES = 4
_ROW_BYTES = 130
# About 10 ms in plain Python. Past it, numpy is worth importing if it is installed.
_MANY_POSTINGS = 20_000


def pack(entries: list[Entry]) -> Segment:
    """These records in the form that is stored, and that `MemoryIndex.load` takes."""
    keywords = Keywords()
    return Segment(
        ids=[entry.id for entry in entries],
        lengths=[keywords.append(entry.text, entry.time) for entry in entries],
        wordings=[entry.wording for entry in entries],
        sessions=[entry.session for entry in entries],
        owners=[entry.owner for entry in entries],
        turns=[entry.turn for entry in entries],
        postings=keywords.packed(),
    )


class MemoryIndex:
    """A `SearchIndex`."""

    def __init__(self) -> None:
        self._rows = Rows()
        self._keywords = Keywords()
        self._vectors_by_size: dict[int, Vectors] = {}

    @property
    def weight(self) -> int:
        a_row = _ROW_BYTES + sum(list(self._vectors_by_size))
        return self._keywords.weight + len(self._rows.ids) * a_row

    def add(self, entry: Entry) -> None:
        length = self._keywords.append(entry.text, entry.time)
        self._rows.append(entry.id, length, entry.wording, entry.session, entry.owner, entry.turn)

    def load(self, segment: Segment) -> None:
        self._keywords.extend(segment.lengths, segment.postings)
        self._rows.extend(segment)

    def has_owner(self, owner: str) -> bool:
        return self._rows.has_owner(owner)

    def newest(self, owner: str | None) -> Iterator[int]:
        return (self._rows.ids[row] for row in self._rows.newest(owner))

    def set_vector(self, id: int, vector: bytes) -> None:
        if (row := self._rows.find(id)) != NO_ROW:
            self._vectors(len(vector)).put(row, vector)

    def similarity(self, id: int, vector: bytes) -> float:
        row = self._rows.find(id)
        return 0.0 if row == NO_ROW else self._vectors(len(vector)).cosine(row, vector)

    def remove(self, ids: Iterable[int]) -> None:
        rows = {self._rows.find(id) for id in ids} - {NO_ROW}
        if not rows:
            return
        self._rows.remove({row: self._keywords.lengths[row] for row in rows})
        self._keywords.remove(rows)
        for vectors in self._vectors_by_size.values():
            for row in rows:
                vectors.drop(row)

    def rank(
        self,
        query: str,
        vector: bytes | None,
        *,
        owners: Owners,
        turns: bool,
        admit: Callable[[int], bool],
        order: Order = "distinct",
    ) -> Iterator[tuple[int, float]]:
        rows, keywords = self._rows, self._keywords
        pool = rows.pool(owners, turns)
        admit_row = functools.cache(lambda row: admit(rows.ids[row]))
        score_of: Callable[[int], float | None]
        matching = keywords.matching(query)
        vectors = self._vectors_by_size.get(len(vector or b""))
        meaning = (vectors, vector) if vectors and vector else None
        if meaning and order == "cosine":
            from rescind_streams.search.hybrid import nearest

            return (
                (rows.ids[row], c) for row, c in nearest(*meaning, rows, pool) if admit_row(row)
            )
        postings = sum(len(match.postings) for match in matching)
        if meaning or (postings > _MANY_POSTINGS and find_spec("numpy")):
            from rescind_streams.search.hybrid import dense_scores

            best, score_of = dense_scores(matching, meaning, keywords, rows, pool, admit_row)
        else:
            scores = keywords.scores(matching, rows, pool)
            newest_first = sorted(scores, key=rows.ids.__getitem__, reverse=True)
            best = iter(sorted(newest_first, key=scores.__getitem__, reverse=True))
            score_of = scores.get
        rank = distinct_first if order == "distinct" else lifted
        return ((rows.ids[row], score) for row, score in rank(best, score_of, rows, admit_row))

    def _vectors(self, size: int) -> Vectors:
        if size not in self._vectors_by_size:
            require("semantic", "numpy")
            from rescind_streams.search.hybrid import Vectors

            self._vectors_by_size[size] = Vectors(size // _FLOAT_BYTES)
        return self._vectors_by_size[size]
