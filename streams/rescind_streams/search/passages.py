"""Cutting a long text into passages, so that it can be found by the best of them."""

import re
from itertools import pairwise

from rescind_schema.api.queries import PASSAGE_BREAK

#: In UTF-8, which follows tokens in every script better than characters do. The default embedder
#: reads about this much, and a longer text is cut into passages of at most `_PASSAGE_BYTES`.
_LONG_BYTES, _PASSAGE_BYTES = 1000, 800
#: So many vectors of any usual width fit beside a record. A longer text gets longer passages.
_MOST = 32
#: How far past its place a cut may move, to fall between words.
_SLACK = 40
_SPACE = re.compile(r"\s")
#: Chosen on QMSum, where the best passage alone does worse than it does beside the whole.
_BEST_SHARE = 0.6


def passages_of(text: str) -> list[str]:
    """Two or more, or else the text itself. Stored vectors depend on how many there are."""
    if len(text) * 4 <= _LONG_BYTES and PASSAGE_BREAK not in text:
        return [text]
    parts = [part for part in text.split(PASSAGE_BREAK) if part.strip()]
    found = [passage for part in parts for passage in _cut(part)]
    if len(found) > _MOST:
        ends = (len(found) * place // _MOST for place in range(_MOST + 1))
        found = [" ".join(found[start:end]) for start, end in pairwise(ends)]
    return found if len(found) > 1 else [text]


def share_of_best(text: str) -> float:
    """How much of a record's score is its best passage's. The rest is that of the whole.

    Passages that the writer set apart, such as the fields of an item, stand each for itself.
    """
    return 1.0 if PASSAGE_BREAK in text else _BEST_SHARE


def _cut(text: str) -> list[str]:
    if (size := len(text.encode(errors="replace"))) <= _LONG_BYTES:
        return [text]
    count = -(-size // _PASSAGE_BYTES)
    places = (len(text) * place // count for place in range(1, count))
    cuts = (gap.end() if (gap := _SPACE.search(text, at, at + _SLACK)) else at for at in places)
    return [text[start:end] for start, end in pairwise((0, *cuts, len(text)))]
