"""Seeded texts with precomputed vectors, the same for every store."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

import numpy

WIDTH = 384
_WORDS_A_TEXT, _WORDS_A_QUERY, _VOCABULARY = 20, 6, 20_000


def sentences(seed: int, words: int = _WORDS_A_TEXT) -> Iterator[str]:
    """Words by Zipf's law, so that a query has common and rare terms, as in real text."""
    spelling, chance = random.Random(0), random.Random(seed)
    vocabulary = ["".join(spelling.choices("abdegiklmnoprstu", k=6)) for _ in range(_VOCABULARY)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, _VOCABULARY + 1)))
    while True:
        yield " ".join(chance.choices(vocabulary, cum_weights=weights, k=words))


class Corpus:
    """Also an embedder, which only looks its answers up."""

    name = "precomputed"

    def __init__(self, size: int, queries: int = 50) -> None:
        self.texts = list(itertools.islice(sentences(1), size))
        self.queries = list(itertools.islice(sentences(2, _WORDS_A_QUERY), queries))
        vectors = numpy.random.default_rng(3).standard_normal((size + queries, WIDTH), "f4")
        self.vectors = vectors / numpy.linalg.norm(vectors, axis=1, keepdims=True)
        self._rows = {text: row for row, text in enumerate(self.texts + self.queries)}
        self._lists: dict[str, list[float]] = {}

    def __call__(self, texts: list[str]) -> Any:
        return self.vectors[[self._rows[text] for text in texts]]

    def as_lists(self, texts: list[str]) -> list[list[float]]:
        """The form that the peers want. Call it once beforehand, so that they do not pay for it."""
        for text in texts:
            if text not in self._lists:
                self._lists[text] = self.vectors[self._rows[text]].tolist()
        return [self._lists[text] for text in texts]
