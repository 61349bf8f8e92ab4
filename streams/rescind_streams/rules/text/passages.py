"""Finding the passage of some texts that says the most of a sentence.

Texts are cut into blocks of a few words, and a *passage* is a run of blocks. Its score is how
surprising it would be for a passage of that length to share those terms with the sentence by
chance. So a long text gains nothing by its length, and a fact may be spread over several turns.

Adding a text is linear in its length. A search looks at a bounded number of blocks for each term.
"""

import re
from bisect import insort
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from math import expm1, log
from typing import NamedTuple

from rescind_streams.rules.text.echoes import Text, is_unspaced

_BLOCK_WORDS = 12
#: The lengths of passages, in blocks: a remark, an exchange and a topic.
_SPANS = (2, 7, 21)
#: Of the blocks that have a term, only so many of the latest are searched. It says little by then.
_LATEST = 64
#: Blocks of two texts are this far apart, so that no passage has both.
_APART = 1 << 32
#: A longer sentence is judged in parts.
_SENTENCE_TERMS = 40
#: Words that start alike are taken for forms of one word, in any language.
_STEM = 5
#: A few texts say little of how common a word is, so they count as if they came with this many
#: more words, among which a word of each length has this frequency.
_PRIOR_WORDS = 1000
_PRIOR = {1: 1e-2, 2: 5e-3, 3: 1e-3}
_PRIOR_OF_THE_REST = 2e-4

# end = a full stop, a question or exclamation mark or a semicolon before a space, or a line break.
# Nothing in it repeats, so it is linear.
_END = re.compile(r"[.!?;]\s|[\n。\uff01\uff1f\uff1b]")
_ENDING = re.compile(r"(?<=...)(?:ing|ed|es|e|s)$")
_FUNCTION_WORDS = frozenset(
    """a about after again all already also although am an and another any are around as at be
    because been before being between both but by can come could d did do does during each either
    even few for from get go had has have having he her here him his how however i if in into is it
    its just least ll m many may me might more most much must my no nor not now of off on one
    only or other our out over re s same see she should since so some still such t than that the
    their them then there these they this those though through to too under until up us ve very was
    we well were what when where whether which while who whom why will with within without would
    yet you your""".split()  # noqa: SIM905 - a list of these takes a page
)


class Match(NamedTuple):
    """The better of two is the greater."""

    score: float = 0.0
    #: What `Passages.add` was told that the passage's last shared term came from.
    source: int = 0
    terms: frozenset[str] = frozenset()


def terms_of(words: Sequence[str]) -> list[str]:
    """One term for each word, or "" if it says nothing. Without spaces, a pair is a word."""
    terms = list(map(_term, words))
    for at, word in enumerate(words):
        if not word.isascii() and is_unspaced(word):
            pairs = at + 1 < len(words) and is_unspaced(words[at + 1])
            terms[at] = word + words[at + 1] if pairs else ""
    return terms


def sentences_of(text: str) -> Iterator[frozenset[str]]:
    """The terms of each sentence that has any."""
    for sentence in _END.split(text):
        terms = list(filter(None, terms_of(Text(sentence).words)))
        parts = -(-len(terms) // _SENTENCE_TERMS)
        for part in range(parts):
            yield frozenset(terms[part * len(terms) // parts : (part + 1) * len(terms) // parts])


@lru_cache(maxsize=1 << 14)
def _term(word: str) -> str:
    if word in _FUNCTION_WORDS:
        return ""
    return _ENDING.sub("", word[: _STEM + 3])[:_STEM] if word.isalpha() else word


class Passages:
    """Some texts, indexed by their terms."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.length = 0
        self._lengths: Counter[int] = Counter()
        #: By term: each block that has it, with the source that put it there.
        self._blocks: dict[str, list[tuple[int, int]]] = {}

    def add(self, text: int, source: int, terms: Sequence[str]) -> None:
        """Append to the text that has this number. A conversation is one text of many sources."""
        start = self._lengths[text]
        self._lengths[text] += len(terms)
        self.length += len(terms)
        self.counts.update(terms)
        placed = {(term, at // _BLOCK_WORDS) for at, term in enumerate(terms, start) if term}
        for term, block in sorted(placed):
            insort(self._blocks.setdefault(term, []), (text * _APART + block, source))

    def hits(self, terms: Iterable[str]) -> Iterator[tuple[int, int, str]]:
        for term in terms:
            for block, source in self._blocks.get(term, [])[-_LATEST:]:
                yield block, source, term


class Sentence:
    """A sentence, with its terms weighed by how rare they are in all that its writer had."""

    def __init__(self, terms: frozenset[str], inputs: Collection[Passages]) -> None:
        self.terms = terms
        words = sum(each.length for each in inputs) + _PRIOR_WORDS
        rates = {
            term: (sum(each.counts[term] for each in inputs) + _prior(term) * _PRIOR_WORDS) / words
            for term in terms
        }
        self._weights = {
            span: {term: _surprise(rate, span) for term, rate in rates.items()} for span in _SPANS
        }

    def weight(self, terms: Iterable[str]) -> float:
        """The score of a short passage that had just these terms."""
        return sum(self._weights[_SPANS[0]][term] for term in sorted(terms))

    def best(self, among: Iterable[Passages], *, without: Collection[str] = ()) -> Match:
        """The passage that says the most of it, or of what is left of it."""
        terms = self.terms.difference(without)
        hits = sorted(hit for passages in among for hit in passages.hits(terms))
        matches = (_best_run(hits, span, weights) for span, weights in self._weights.items())
        return max(matches, key=lambda match: match.score) if hits else Match()


def luck(among: Iterable[Passages]) -> float:
    """What the best of all these passages scores for a sentence that is not about them."""
    return log(max(sum(each.length for each in among) / (_SPANS[0] * _BLOCK_WORDS), 1))


def _prior(term: str) -> float:
    return _PRIOR.get(len(term), _PRIOR_OF_THE_REST) if term.isascii() else _PRIOR_OF_THE_REST


def _surprise(rate: float, span: int) -> float:
    return -log(-expm1(-rate * span * _BLOCK_WORDS))


def _best_run(hits: list[tuple[int, int, str]], span: int, weights: Mapping[str, float]) -> Match:
    """Slide a window of `span` blocks over the hits."""
    inside: dict[str, int] = {}
    score, first, best, bounds = 0.0, 0, 0.0, (0, 0)
    for last, (block, _, term) in enumerate(hits):
        if term not in inside:
            score += weights[term]
        inside[term] = last
        while hits[first][0] <= block - span:
            if inside[leaving := hits[first][2]] == first:
                score -= weights[leaving]
                del inside[leaving]
            first += 1
        if score > best + 1e-9:
            best, bounds = score, (first, last)
    terms = frozenset(term for _, _, term in hits[bounds[0] : bounds[1] + 1])
    return Match(best, hits[bounds[1]][1], terms)
