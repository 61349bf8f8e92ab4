"""An inverted index over rows, scored by BM25."""

import functools
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from rescind_streams.state.search.rows import Pool, Rows
from rescind_streams.state.search.terms import query_terms, record_terms

# Anserini's defaults. They punish length less than the textbook's 1.2 and 0.75, which suits
# passages: a memory that is twice as long usually says twice as much.
K1 = 0.9
B = 0.4


class Postings(NamedTuple):
    """The rows that hold a term, ascending, and how often each does."""

    term: str
    rows: "array[int]"
    counts: "array[int]"


def rarity(holders: int, size: int) -> float:
    """The inverse document frequency of a term that `holders` of `size` records have."""
    return math.log(1 + (size - holders + 0.5) / (holders + 0.5))


def saturation(count: Any, relative_length: Any) -> Any:
    """How much `count` uses of a term say about a record. Takes numbers or numpy arrays."""
    return count * (K1 + 1) / (count + K1 * (1 - B) + K1 * B * relative_length)


class Keywords:
    def __init__(self) -> None:
        self.lengths = array("i")
        self._postings: dict[str, Postings] = {}
        self._held: list[tuple[Postings, ...]] = []

    def append(self, text: str) -> int:
        """Index the next row, and return its length in terms."""
        row = len(self.lengths)
        terms = record_terms(text)
        held = []
        for term, count in Counter(terms).items():
            postings = self._postings.get(term)
            if postings is None:
                postings = self._postings[term] = Postings(term, array("i"), array("i"))
            postings.rows.append(row)
            postings.counts.append(count)
            held.append(postings)
        self._held.append(tuple(held))
        self.lengths.append(len(terms))
        return len(terms)

    def remove(self, rows: Iterable[int]) -> None:
        losses: defaultdict[str, set[int]] = defaultdict(set)
        for row in rows:
            for postings in self._held[row]:
                losses[postings.term].add(row)
            self._held[row] = ()
            self.lengths[row] = 0
        for term, lost in losses.items():
            self._drop(self._postings[term], lost)

    def matching(self, query: str) -> Iterator[Postings]:
        return (self._postings[term] for term in query_terms(query) if term in self._postings)

    def scores(self, query: str, rows: Rows, pool: Pool) -> dict[int, float]:
        """BM25 by row, for each row of the pool that has a term of the query."""
        scores: dict[int, float] = {}
        # Few pairs of count and length occur, and a look-up is cheaper than the arithmetic.
        gain = functools.cache(lambda count, length: saturation(count, length / pool.mean_length))
        groups, lengths = rows.groups, self.lengths
        for postings in self.matching(query):
            pairs = zip(postings.rows, postings.counts, strict=True)
            held = {row: count for row, count in pairs if groups[row] in pool.groups}
            weight = rarity(len(held), pool.size)
            for row, count in held.items():
                scores[row] = scores.get(row, 0.0) + weight * gain(count, lengths[row])
        return scores

    def _drop(self, postings: Postings, lost: Collection[int]) -> None:
        if len(lost) == len(postings.rows):
            del self._postings[postings.term]
            return
        kept = [at for at, row in enumerate(postings.rows) if row not in lost]
        postings.rows[:] = array("i", map(postings.rows.__getitem__, kept))
        postings.counts[:] = array("i", map(postings.counts.__getitem__, kept))
