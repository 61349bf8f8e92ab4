"""Scoring all rows at once, by words and by meaning. No other part of search needs numpy."""

from array import array
from collections.abc import Callable, Iterator
from typing import Any

import numpy
from numpy.typing import NDArray

from rescind_streams.search.keywords import (
    COUNT_BITS,
    MAX_COUNT,
    Match,
    rarity,
    saturation,
)
from rescind_streams.search.rows import Pool, Rows
from rescind_streams.search.scales import Scale

Scores = NDArray[numpy.float32]

_NO_MATCH = numpy.float32("-inf")
# Most searches end inside the first block, and sorting it costs far less than sorting every row.
_FIRST_BLOCK = 64
_BLOCK_GROWTH = 16
# Copying chosen rows out of the matrix costs about this many times more a row than scanning it.
_GATHER_COST = 4


class Vectors:
    """Unit vectors of one width, by row."""

    def __init__(self, width: int) -> None:
        self._matrix = numpy.zeros((0, width), numpy.float32)
        self._held = numpy.zeros(0, bool)

    def put(self, row: int, packed: list[bytes]) -> None:
        """A long record's own row gets the mean of its passages' vectors."""
        vectors = list(map(_unit, packed))
        if len(vectors) > 1:
            vectors.insert(0, _unit(numpy.sum(vectors, axis=0).tobytes()))
        self._reserve(row + len(vectors))
        for place, vector in enumerate(vectors, row):
            self._matrix[place], self._held[place] = vector, True

    def drop(self, row: int) -> None:
        if row < len(self._held):
            self._matrix[row] = 0
            self._held[row] = False

    def cosine(self, row: int, packed: bytes) -> float:
        return float(self._matrix[row] @ _unit(packed)) if row < len(self._held) else 0.0

    def cosines(self, packed: bytes, wanted: NDArray[numpy.bool]) -> Scores:
        """For each row; minus infinity for one that is not wanted or has no vector."""
        size = len(wanted)
        self._reserve(size)
        wanted = wanted & self._held[:size]
        cosines = numpy.full(size, _NO_MATCH)
        if numpy.count_nonzero(wanted) * _GATHER_COST < size:
            rows = numpy.flatnonzero(wanted)
            cosines[rows] = self._matrix[rows] @ _unit(packed)
        else:
            numpy.copyto(cosines, self._matrix[:size] @ _unit(packed), where=wanted)
        return cosines

    def _reserve(self, size: int) -> None:
        used, width = self._matrix.shape
        if size > used:
            matrix, held = numpy.zeros((2 * size, width), "f4"), numpy.zeros(2 * size, bool)
            matrix[:used], held[:used] = self._matrix, self._held
            self._matrix, self._held = matrix, held


def dense_scores(
    matching: list[Match],
    meaning: tuple[Vectors, bytes] | None,
    lengths: "array[int]",
    rows: Rows,
    pool: Pool,
    admit: Callable[[int], bool],
    scale: Scale,
) -> tuple[Iterator[int], Callable[[int], float | None]]:
    """Rows best first, and each one's score: BM25, or given a vector the mean of that and cosine.

    The two are scaled so that their best admitted row has 1. A hidden record shifts no weight.
    """
    in_pool = _in_pool(rows, pool)
    scores, floor = _bm25(matching, _view(lengths), rows, pool, in_pool), 0.0
    _count_passages(scores, rows, floor)
    if meaning:
        vectors, vector = meaning
        cosines, floor = vectors.cosines(vector, in_pool), float(_NO_MATCH)
        _count_passages(cosines, rows, floor)
        cosines[(scores > 0) & (cosines == _NO_MATCH)] = 0
        scale.words, scale.meaning = (_half_of_best(by, rows, admit) for by in (scores, cosines))
        scores *= scale.words or 0.5
        scores += cosines * (scale.meaning or 0.5)

    def score_of(row: int) -> float | None:
        return float(scores[row]) if row < len(scores) and scores[row] > floor else None

    return _descending(scores, floor, rows.ids), score_of


def nearest(vectors: Vectors, vector: bytes, rows: Rows, pool: Pool) -> Iterator[tuple[int, float]]:
    """The records that have a vector, each with its plain cosine, best first."""
    cosines = vectors.cosines(vector, _in_pool(rows, pool))
    _count_passages(cosines, rows, float(_NO_MATCH))
    return ((row, float(cosines[row])) for row in _descending(cosines, float(_NO_MATCH), rows.ids))


def _in_pool(rows: Rows, pool: Pool) -> NDArray[numpy.bool]:
    groups = numpy.zeros(rows.group_count, bool)
    groups[list(pool.groups)] = True
    return groups.take(_view(rows.groups))


def _bm25(
    matching: list[Match],
    lengths: NDArray[numpy.intc],
    index: Rows,
    pool: Pool,
    in_pool: NDArray[numpy.bool],
) -> Scores:
    scores = numpy.zeros(len(in_pool), numpy.float32)
    for wanted, packed in matching:
        postings = _view(packed)
        rows, counts = postings >> COUNT_BITS, postings & MAX_COUNT
        if pool.size < len(in_pool):
            kept = in_pool.take(rows)
            rows, counts = rows[kept], counts[kept]
        if wanted.only_adds:
            gains = (scores[rows] > 0).astype("f4")
        else:
            gains = saturation(counts.astype("f4"), lengths[rows].astype("f4") / pool.mean_length)
        holders = (_view(index.wholes)[rows] == rows).sum() if index.passages else len(rows)
        numpy.add.at(scores, rows, wanted.weight * rarity(int(holders), pool.size) * gains)
    return scores


def _count_passages(scores: Scores, rows: Rows, floor: float) -> None:
    """Give each long record its share of its best passage's score, and the passages none."""
    passages = _view(rows.passages)
    if not len(passages := passages[scores[passages] > floor]):
        return
    wholes = _view(rows.wholes)[passages]
    starts = numpy.flatnonzero(numpy.diff(wholes, prepend=-1))
    best, wholes = numpy.maximum.reduceat(scores[passages], starts), wholes[starts]
    share = numpy.frombuffer(rows.shares, "f4")[wholes]
    scores[wholes] = share * best + (1 - share) * scores[wholes]
    scores[passages] = floor


def _half_of_best(scores: Scores, rows: Rows, admit: Callable[[int], bool]) -> float:
    best = next(filter(admit, _descending(scores, 0.0, rows.ids)), None)
    return 0.0 if best is None else 0.5 / float(scores[best])


def _descending(scores: Scores, floor: float, ids: Any) -> Iterator[int]:
    """Rows that score above `floor`: the best first, and the newest of equals."""
    ceiling, block = numpy.inf, _FIRST_BLOCK
    while ceiling > floor:
        cut = _cut(scores, block, floor)
        rows = numpy.flatnonzero(scores >= cut if cut > floor else scores > floor)
        rows = rows[scores[rows] < ceiling]
        order = numpy.lexsort((numpy.frombuffer(ids, numpy.int64)[rows], scores[rows]))
        yield from map(int, rows[order][::-1])
        ceiling, block = cut, block * _BLOCK_GROWTH


def _cut(scores: Scores, count: int, floor: float) -> float:
    """A score that at least `count` rows reach: the median of the bests of twice as many stretches.

    It lets in more rows than partitioning them all would, but takes one pass and no copy.
    """
    stretch = len(scores) // (2 * count)
    if stretch < 2:
        return floor
    bests = scores[: 2 * count * stretch].reshape(2 * count, stretch).max(axis=1)
    return max(floor, float(numpy.partition(bests, count)[count]))


def _unit(packed: bytes) -> Scores:
    vector = numpy.frombuffer(packed, "<f4")
    with numpy.errstate(all="ignore"):
        length = float(vector @ vector) ** 0.5
    return vector / length if 0 < length < numpy.inf else numpy.zeros_like(vector)


def _view(column: Any) -> NDArray[numpy.intc]:
    """No view may outlive its caller: the column cannot grow while one exists."""
    return numpy.frombuffer(column, numpy.intc)
