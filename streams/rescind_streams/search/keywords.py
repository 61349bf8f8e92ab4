"""An inverted index over rows, scored by BM25."""

import functools
import math
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Set
from typing import Any, NamedTuple

from rescind_streams.search.dates import DATE_WEIGHT, query_dates, record_dates
from rescind_streams.search.postings import Packed, pack_postings
from rescind_streams.search.rows import Pool, Rows
from rescind_streams.search.segments import Postings
from rescind_streams.search.terms import further_terms, query_terms, record_terms

# Anserini's defaults. They punish length less than the textbook's 1.2 and 0.75, which suits
# passages: a memory that is twice as long usually says twice as much.
K1 = 0.9
B = 0.4

# A posting is four bytes: a row, and in the low bits how often it has the term. BM25 has all but
# stopped growing by the largest count that they hold.
COUNT_BITS = 3
MAX_COUNT = (1 << COUNT_BITS) - 1
# Looking for one row by bisection costs about as much as reading this many postings.
_BISECTION_COST = 8
# What CPython spends on a term that one row has, and on one with an array of postings.
_RARE_BYTES, _COMMON_BYTES = 120, 200
# Each packed segment is looked into for each new term, so a small one is unpacked at once.
_FEWEST_PACKED_ROWS = 64
# So is all of an index up to this size, once it has been asked for so many terms.
_MOST_UNPACKED_ROWS, _TERMS_BEFORE_UNPACKING = 20_000, 32


def rarity(holders: int, size: int) -> float:
    """The inverse document frequency of a term that `holders` of `size` records have."""
    return math.log(1 + (size - holders + 0.5) / (holders + 0.5))


def saturation(count: Any, relative_length: Any) -> Any:
    """How much `count` uses of a term say about a record. Takes numbers or numpy arrays."""
    return count * (K1 + 1) / (count + K1 * (1 - B) + K1 * B * relative_length)


class Match(NamedTuple):
    """One term of a query."""

    #: In ascending order.
    postings: "array[int]"
    weight: float
    #: A date adds to the score of a row that has a word of the query, and finds none by itself.
    is_date: bool = False


class Keywords:
    def __init__(self) -> None:
        self.lengths = array("i")
        # Most terms are ids that one record has, and a number is far smaller than an array.
        self._rare: dict[str, int] = {}
        self._common: dict[str, array[int]] = {}
        self._postings = 0
        self._packed: list[Packed] = []
        self._packed_bytes = 0
        #: Terms of which no packed segment has anything left.
        self._unpacked: set[str] = set()

    @property
    def weight(self) -> int:
        terms = len(self._rare) * _RARE_BYTES + len(self._common) * _COMMON_BYTES
        return terms + self._packed_bytes + self._postings * self.lengths.itemsize

    def append(self, text: str, time: int | None) -> int:
        """Index the next row, and return its length in words."""
        base = len(self.lengths) << COUNT_BITS
        terms = record_terms(text)
        dates = () if time is None else record_dates(time)
        counts = Counter([*terms, *further_terms(text), *dates])
        self._postings += len(counts)
        for term, count in counts.items():
            posting = base | (count if count < MAX_COUNT else MAX_COUNT)
            if term in self._common:
                self._common[term].append(posting)
            elif term in self._rare:
                self._common[term] = array("i", (self._rare.pop(term), posting))
            else:
                self._rare[term] = posting
        self.lengths.append(len(terms))
        return len(terms)

    def extend(self, lengths: list[int], postings: Postings) -> None:
        """Take in a segment's records as the next rows."""
        first = len(self.lengths)
        self.lengths.fromlist(lengths)
        packed = Packed(postings, range(first, len(self.lengths)), first << COUNT_BITS)
        if len(lengths) < _FEWEST_PACKED_ROWS:
            self._unpack(packed)
        else:
            self._packed.append(packed)
            self._packed_bytes += packed.weight
            self._unpacked.clear()

    def packed(self) -> Postings:
        """The postings of rows that were all appended, for a segment."""
        rare = {term: array("i", (posting,)) for term, posting in self._rare.items()}
        return pack_postings(rare | self._common)

    def remove(self, rows: Set[int]) -> None:
        """Visits every term: a list of each row's terms would double the index for a rare job."""
        self._dissolve([each for each in self._packed if not rows.isdisjoint(each.rows)])
        for row in rows:
            self.lengths[row] = 0
        for term in [term for term, one in self._rare.items() if one >> COUNT_BITS in rows]:
            del self._rare[term]
        for term, postings in list(self._common.items()):
            _drop(postings, rows)
            if not postings:
                del self._common[term]

    def matching(self, query: str) -> list[Match]:
        """Each term of the query that any row has, with the dates last."""
        busy = len(self._unpacked) >= _TERMS_BEFORE_UNPACKING
        if busy and len(self.lengths) <= _MOST_UNPACKED_ROWS:
            self._dissolve(list(self._packed))
        words = [Match(self._postings_of(term), w) for term, w in query_terms(query).items()]
        dates = [Match(self._postings_of(term), DATE_WEIGHT, True) for term in query_dates(query)]
        return [match for match in (*words, *dates) if match.postings]

    def scores(self, matching: list[Match], rows: Rows, pool: Pool) -> dict[int, float]:
        """BM25 by row, for each row of the pool that is among these postings."""
        scores: dict[int, float] = {}
        # Few pairs of count and length occur, and a look-up is cheaper than the arithmetic.
        gain = functools.cache(lambda count, length: saturation(count, length / pool.mean_length))
        groups, lengths = rows.groups, self.lengths
        for postings, weight, is_date in matching:
            held = [one for one in postings if groups[one >> COUNT_BITS] in pool.groups]
            weight *= rarity(len(held), pool.size)
            for one in held:
                row = one >> COUNT_BITS
                if not is_date:
                    scores[row] = scores.get(row, 0) + weight * gain(one & MAX_COUNT, lengths[row])
                elif row in scores:
                    scores[row] += weight
        return scores

    def _postings_of(self, term: str) -> "array[int]":
        if self._packed and term not in self._unpacked:
            self._merge(term, [one for packed in self._packed for one in packed.take(term)])
        postings = self._held(term)
        if postings and self._packed:
            self._unpacked.add(term)
        return postings

    def _held(self, term: str) -> "array[int]":
        return self._common.get(term) or array(
            "i", [self._rare[term]] if term in self._rare else []
        )

    def _dissolve(self, segments: list[Packed]) -> None:
        for packed in segments:
            self._packed.remove(packed)
            self._packed_bytes -= packed.weight
            self._unpack(packed)
        self._unpacked.clear()

    def _unpack(self, packed: Packed) -> None:
        for term, postings in packed.take_all():
            self._merge(term, postings)

    def _merge(self, term: str, new: list[int]) -> None:
        if not new:
            return
        self._postings += len(new)
        held = self._held(term)
        if not held and len(new) == 1:
            self._rare[term] = new[0]
            return
        if held and held[-1] > new[0]:
            held = array("i", sorted([*held, *new]))
        else:
            held.fromlist(new)
        self._rare.pop(term, None)
        self._common[term] = held


def _drop(postings: "array[int]", rows: Set[int]) -> None:
    if len(postings) < _BISECTION_COST * len(rows):
        postings[:] = array("i", [one for one in postings if one >> COUNT_BITS not in rows])
        return
    for row in rows:
        at = bisect_left(postings, row << COUNT_BITS)
        if at < len(postings) and postings[at] >> COUNT_BITS == row:
            del postings[at]
