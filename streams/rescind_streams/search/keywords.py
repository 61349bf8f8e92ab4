"""An inverted index over rows, scored by BM25."""

import functools
import math
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Set
from typing import Any, NamedTuple

from rescind_streams.search.dates import DATE_WEIGHT, period_in, record_dates
from rescind_streams.search.postings import Packed, pack_postings
from rescind_streams.search.rows import Pool, Rows
from rescind_streams.search.segments import Postings
from rescind_streams.search.terms import (
    further_terms,
    query_terms,
    record_terms,
    says_nothing,
    word_pairs,
)

# Anserini's defaults. They punish length less than the textbook's 1.2 and 0.75, which suits
# passages: a memory that is twice as long usually says twice as much.
K1 = 0.9
B = 0.4
#: What it counts to be from the time that a query names: if that is all that the query says, enough
#: to come first, and otherwise enough to follow the records that have its words.
_DATE_ALONE, _DAY_ASIDE = 100.0, 0.1
#: What a pair of words counts for the whole of a long record. Chosen on QMSum.
_PAIR = 0.75

# A posting is four bytes: a row, and in the low bits how often it has the term. BM25 has all but
# stopped growing by the largest count that they hold.
COUNT_BITS = 3
MAX_COUNT = (1 << COUNT_BITS) - 1
# Looking for one row by bisection costs about as much as reading this many postings.
_BISECTION_COST = 8
# What CPython spends on a term that one row has, and on one with an array of postings.
_RARE_BYTES, _COMMON_BYTES = 120, 200
# Each packed segment is looked into for each new term. So several are unpacked once they have been
# asked for so many terms, unless they have more rows than this.
_MOST_UNPACKED_ROWS, _TERMS_BEFORE_UNPACKING = 20_000, 32


def rarity(holders: int, size: int) -> float:
    """The inverse document frequency of a term that `holders` of `size` records have."""
    return math.log(1 + (size - holders + 0.5) / (holders + 0.5))


def saturation(count: Any, relative_length: Any) -> Any:
    """How much `count` uses of a term say about a record. Takes numbers or numpy arrays."""
    return count * (K1 + 1) / (count + K1 * (1 - B) + K1 * B * relative_length)


class Wanted(NamedTuple):
    """One term of a query."""

    term: str
    weight: float
    #: It adds to the score of a row that an earlier term has found, and finds none by itself.
    only_adds: bool = False


#: A term, and the postings of the rows that have it.
Match = tuple[Wanted, "array[int]"]


def wanted_by(query: str, now: int, *, pairs: bool) -> list[Wanted]:
    """A query's words, and then the time that it names."""
    wanted = [Wanted(term, weight) for term, weight in query_terms(query).items()]
    if pairs:
        wanted += (Wanted(pair, _PAIR) for pair in dict.fromkeys(word_pairs(record_terms(query))))
    if period := period_in(query, now):
        wanted += (Wanted(term, DATE_WEIGHT, True) for term in period.near)
        if (alone := says_nothing(period.rest)) or period.is_a_past_day:
            wanted += (Wanted(term, _DATE_ALONE if alone else _DAY_ASIDE) for term in period.terms)
    return wanted


def scores_of(
    matching: list[Match], lengths: "array[int]", rows: Rows, pool: Pool
) -> dict[int, float]:
    """BM25 by row, for each record of the pool that is among these postings."""
    scores: dict[int, float] = {}
    # Few pairs of count and length occur, and a look-up is cheaper than the arithmetic.
    gain = functools.cache(lambda count, length: saturation(count, length / pool.mean_length))
    groups, wholes = rows.groups, rows.wholes
    for (_, weight, only_adds), postings in matching:
        held = [one for one in postings if groups[one >> COUNT_BITS] in pool.groups]
        holders = len({wholes[one >> COUNT_BITS] for one in held} if rows.passages else held)
        weight *= rarity(holders, pool.size)
        for one in held:
            row = one >> COUNT_BITS
            if not only_adds:
                scores[row] = scores.get(row, 0) + weight * gain(one & MAX_COUNT, lengths[row])
            elif row in scores:
                scores[row] += weight
    best: dict[int, float] = {}
    for row in [row for row in scores if wholes[row] != row] if rows.passages else ():
        best[wholes[row]] = max(best.get(wholes[row], 0), scores.pop(row))
    for row, score in best.items():
        scores[row] = rows.shares[row] * score + (1 - rows.shares[row]) * scores.get(row, 0)
    return scores


class Keywords:
    """The postings of some of an index's rows. `lengths` is the index's, and has every row."""

    def __init__(self, lengths: "array[int]") -> None:
        self.lengths, self._rows = lengths, 0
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

    def append(self, text: str, time: int | None, *, pairs: bool = False) -> int:
        """Index the next row, and return its length in words."""
        base = len(self.lengths) << COUNT_BITS
        terms = record_terms(text)
        dates = () if time is None else record_dates(time)
        counts = Counter(
            [*terms, *further_terms(text), *dates, *word_pairs(terms if pairs else [])]
        )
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
        self._rows += 1
        return len(terms)

    def extend(self, lengths: list[int], postings: Postings) -> None:
        """Take in a segment's records as the next rows."""
        first = len(self.lengths)
        self.lengths.fromlist(lengths)
        self._rows += len(lengths)
        packed = Packed(postings, range(first, len(self.lengths)), first << COUNT_BITS)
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
        for term in [term for term, one in self._rare.items() if one >> COUNT_BITS in rows]:
            del self._rare[term]
        for term, postings in list(self._common.items()):
            _drop(postings, rows)
            if not postings:
                del self._common[term]

    def postings_of(self, term: str) -> "array[int]":
        """In ascending order."""
        busy = len(self._unpacked) >= _TERMS_BEFORE_UNPACKING
        if busy and len(self._packed) > 1 and self._rows <= _MOST_UNPACKED_ROWS:
            self._dissolve(list(self._packed))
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
