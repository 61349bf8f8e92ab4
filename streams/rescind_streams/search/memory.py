"""One space's search index, as it is held in memory."""

from __future__ import annotations

import functools
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from rescind_schema.api.queries import Order
from rescind_schema.extras import require
from rescind_streams.search.copies import distinct_first
from rescind_streams.search.entries import Entry
from rescind_streams.search.keywords import (
    COUNT_BITS,
    Keywords,
    Match,
    Wanted,
    scores_of,
    wanted_by,
)
from rescind_streams.search.neighbours import lifted
from rescind_streams.search.postings import pack_postings
from rescind_streams.search.rows import NO_ROW, Owners, Rows
from rescind_streams.search.scales import Census, Scale
from rescind_streams.search.segments import Segment

if TYPE_CHECKING:
    from rescind_streams.search.hybrid import Vectors

_FLOAT_BYTES = 4
#: Of a term's postings, a census looks at so many.
_SAMPLE = 64
_ROW_BYTES = 140
# About 10 ms in plain Python. Past it, numpy is worth importing if it is installed.
_MANY_POSTINGS = 20_000


def pack(entries: Iterable[Entry]) -> Segment:
    """These records in the form that is stored. It holds one record's text at a time."""
    keywords, segment = Keywords(array("i")), Segment([], [], [], [], [], [], pack_postings({}))
    for entry in entries:
        wording = entry.wording
        if entry.passages:
            segment.shares[entry.id] = entry.share
        for length in _append(keywords, entry):
            segment.ids.append(entry.id)
            segment.lengths.append(length)
            segment.wordings.append(wording)
            segment.sessions.append(entry.session)
            segment.owners.append(entry.owner)
            segment.turns.append(entry.turn)
    segment.postings = keywords.packed()
    return segment


def _append(keywords: Keywords, entry: Entry) -> Iterator[int]:
    """Index a record and then its passages, and give the length of each."""
    yield keywords.append(entry.text, entry.time, pairs=bool(entry.passages))
    yield from (keywords.append(passage, entry.time) for passage in entry.passages)


class MemoryIndex:
    """A `SearchIndex`.

    With `by_owner`, each owner's postings are kept apart, so that a search costs the same however
    many others are loaded. A segment then has to be one owner's.
    """

    def __init__(self, *, by_owner: bool = True) -> None:
        self._rows, self._lengths, self._by_owner = Rows(), array("i"), by_owner
        self._keywords: dict[str | None, Keywords] = {}
        self._keyword_bytes = 0
        self._vectors_by_size: dict[int, Vectors] = {}

    @property
    def weight(self) -> int:
        a_row = _ROW_BYTES + sum(list(self._vectors_by_size))
        return self._keyword_bytes + len(self._rows.ids) * a_row

    def add(self, entry: Entry) -> None:
        wording, rows = entry.wording, self._rows
        with self._keywords_of(entry.owner) as keywords:
            for length in _append(keywords, entry):
                rows.append(entry, length, wording)

    def load(self, segment: Segment) -> None:
        if segment.ids:
            with self._keywords_of(segment.owners[0]) as keywords:
                keywords.extend(segment.lengths, segment.postings)
            self._rows.extend(segment)

    def has_owner(self, owner: str) -> bool:
        return self._rows.has_owner(owner)

    def newest(self, owner: str | None) -> Iterator[int]:
        return (self._rows.ids[row] for row in self._rows.newest(owner))

    def set_vectors(self, id: int, vectors: list[bytes]) -> None:
        if (row := self._rows.find(id)) != NO_ROW:
            self._vectors(len(vectors[0])).put(row, vectors)

    def similarity(self, id: int, vector: bytes) -> float:
        if (row := self._rows.find(id)) == NO_ROW:
            return 0.0
        vectors = self._vectors(len(vector))
        return max(vectors.cosine(each, vector) for each in self._rows.passages_of(row) or [row])

    def remove(self, ids: Iterable[int]) -> None:
        records = {self._rows.find(id) for id in ids} - {NO_ROW}
        if not records:
            return
        rows = records.union(*map(self._rows.passages_of, records))
        owners = self._rows.owners_of(records) if self._by_owner else {None}
        self._rows.remove({row: self._lengths[row] for row in records})
        for owner in owners:
            with self._keywords_of(owner) as keywords:
                keywords.remove(rows)
            if owner is not None and not self._rows.has_owner(owner):
                self._keyword_bytes -= self._keywords.pop(owner).weight
        for row in rows:
            self._lengths[row] = 0
            for vectors in self._vectors_by_size.values():
                vectors.drop(row)

    def census(self, query: str, *, owners: Owners, turns: bool, now: int) -> Census:
        pool, groups, holders = self._rows.pool(owners, turns), self._rows.groups, {}
        terms = wanted_by(query, now, pairs=bool(self._rows.passages))
        for wanted, postings in (matching := self._matching(terms, owners)):
            sample = postings[:: 1 + len(postings) // _SAMPLE]
            share = sum(groups[one >> COUNT_BITS] in pool.groups for one in sample) / len(sample)
            holders[wanted.term] = min(round(share * len(postings)), pool.size)
        return Census(pool.size, holders, matching, self._rows, len(self._rows.ids))

    def rank(
        self,
        query: str,
        vector: bytes | None,
        *,
        owners: Owners,
        turns: bool,
        admit: Callable[[int], bool],
        order: Order = "distinct",
        now: int = 0,
        scale: Scale | None = None,
    ) -> Iterator[tuple[int, float]]:
        rows, lengths = self._rows, self._lengths
        pool = rows.pool(owners, turns)
        admit_row = functools.cache(lambda row: admit(rows.ids[row]))
        score_of: Callable[[int], float | None]
        vectors = self._vectors_by_size.get(len(vector or b""))
        meaning = (vectors, vector) if vectors and vector else None
        if meaning and order == "cosine":
            from rescind_streams.search.hybrid import nearest

            return (
                (rows.ids[row], c) for row, c in nearest(*meaning, rows, pool) if admit_row(row)
            )
        scale = scale or Scale()
        terms = wanted_by(query, now, pairs=bool(rows.passages))
        matching = scale.weighed(scale.matching_in(rows) or self._matching(terms, owners))
        postings = sum(len(postings) for _, postings in matching)
        if meaning or (postings > _MANY_POSTINGS and find_spec("numpy")):
            from rescind_streams.search.hybrid import dense_scores

            best, score_of = dense_scores(matching, meaning, lengths, rows, pool, admit_row, scale)
        else:
            scores = scores_of(matching, lengths, rows, pool)
            newest_first = sorted(scores, key=rows.ids.__getitem__, reverse=True)
            best = iter(sorted(newest_first, key=scores.__getitem__, reverse=True))
            score_of = scores.get
        rank = distinct_first if order == "distinct" else lifted
        return ((rows.ids[row], score) for row, score in rank(best, score_of, rows, admit_row))

    def _matching(self, wanted: list[Wanted], owners: Owners) -> list[Match]:
        found = [(one, array("i")) for one in wanted]
        for owner in self._keywords if owners is None or not self._by_owner else owners:
            if owner in self._keywords:
                with self._keywords_of(owner) as keywords:
                    for one, postings in found:
                        postings.extend(keywords.postings_of(one.term))
        return [match for match in found if match[1]]

    @contextmanager
    def _keywords_of(self, owner: str | None) -> Iterator[Keywords]:
        """Even a search changes their weight, by unpacking what it asks for."""
        if (key := owner if self._by_owner else None) not in self._keywords:
            self._keywords[key] = Keywords(self._lengths)
        before = (keywords := self._keywords[key]).weight
        yield keywords
        self._keyword_bytes += keywords.weight - before

    def _vectors(self, size: int) -> Vectors:
        if size not in self._vectors_by_size:
            require("semantic", "numpy")
            from rescind_streams.search.hybrid import Vectors

            self._vectors_by_size[size] = Vectors(size // _FLOAT_BYTES)
        return self._vectors_by_size[size]
