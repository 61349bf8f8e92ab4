"""An inverted index over rows, scored by BM25."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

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

    def _drop(self, postings: Postings, lost: Collection[int]) -> None:
        if len(lost) == len(postings.rows):
            del self._postings[postings.term]
            return
        kept = [at for at, row in enumerate(postings.rows) if row not in lost]
        postings.rows[:] = array("i", map(postings.rows.__getitem__, kept))
        postings.counts[:] = array("i", map(postings.counts.__getitem__, kept))
