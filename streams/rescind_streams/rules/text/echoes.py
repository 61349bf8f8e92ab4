"""Whether a record repeats what one of its inputs gave it.

The ledger knows all that a writer saw. An *echo* is evidence of what it used: the record holds a
value, a name or some wording that a doubtful input has, and that no sound input has. Healing, the
authority of a retelling and the gate all ask this one question, and differ only in which inputs
they doubt.

A text is read as a row of *pieces*: words, numbers and signs. Case, spacing and number formats are
taken out, so `$1,200.00` and `1200` are one piece. An id, an address or a date stays whole, so
`card_123` is not in `gift_card_123`. In scripts without spaces each character is a piece.

No model is used. So a paraphrase with no name or number in it is not an echo.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import Any

from rescind_streams.rules.text.tokens import HAN, LETTER, UNSPACED, leaves

_WORD = r"(?:(?<![\w-])-(?=\d))?{0}+(?:(?:[.@+-]|(?<=\d)[:/,](?=\d)){0}+)*"
# A hyphen or a bracket is spacing, as in a telephone number.
_SIGN = r"[^\s()-]"
_PIECE = re.compile(f"({_WORD.format(LETTER)}|[{UNSPACED}])|({_SIGN})")
_ASCII_PIECE = re.compile("({})|({})".format(_WORD.format(r"\w"), _SIGN))
is_unspaced = re.compile(f"[{UNSPACED}]").match
_IS_HAN = re.compile(f"[{HAN}]").match
_IS_VALUE = re.compile(r"[\d@_.]").search
_DIGIT = re.compile(r"\d")
#: The ways of writing a number, each with its sign for thousands and its decimal point.
_NUMBERS = (
    (re.compile(r"-?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d+)?"), ",", "."),
    (re.compile(r"-?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:\.\d{3})+),\d{1,2}"), ".", ","),
)
_ENDS_A_SENTENCE = frozenset('.!?:"“*•>\0')
#: Stands between the values of a structure, so that no match spans two of them.
_APART = " \0 "
_END = "\1"

#: A shorter value has to be one piece: "4 0" is not 40, but "4111 1111" is 41111111.
_SPACED_FROM = 4
#: A word counts as wording when it comes with this many in a row. So many more count as they are.
_PHRASE, _PASSAGE = 3, 6
#: A text with more words than this is indexed by its phrases. A shorter one is quicker to scan.
_SCANNED = 1000
#: Shorter words say too little to be anybody's wording.
_TELLING = 4


class Text:
    """Some content, cut into pieces. JSON is read by its values, also inside a string."""

    def __init__(self, *content: Any, value: Any = None, beside: Any = None) -> None:
        """`value` is what a memory says its slot holds. Its words count as names.

        `beside` has its other fields, which can be echoed but are no part of what it says.
        """
        whole = f"{_APART.join(leaves(content))} {_END} {_APART.join(leaves([value, beside]))}"
        #: How many of its words are those of `content`.
        self.length = 0
        self.pieces: list[str] = []
        self.words: list[str] = []
        #: The words that count by themselves: numbers, ids and names.
        self.values: set[str] = set() if value is None else _named_by(Text(value))
        opening = True
        for word, sign in _cut(whole):
            if sign == _END:
                self.length, sign = len(self.words), "\0"
            if sign:
                self.pieces.append(sign)
                opening = sign in _ENDS_A_SENTENCE
                continue
            plain = word.casefold()
            if plain.isalpha():
                # A script without capitals does not show which of its words are names.
                named = not word[0].islower() and not (opening and word.istitle())
                if named and len(plain) > 1:
                    self.values.add(plain)
                self.pieces.append(plain)
                self.words.append(plain)
            else:
                for piece in _spelt_alike(plain):
                    self.pieces.append(piece)
                    self.words.append(piece)
                    if _IS_VALUE(piece):
                        self.values.add(piece)
            opening = False
        if self.pieces[-1:] == ["\0"]:
            self.pieces.pop()
        self.vocabulary = frozenset(self.words)

    def has(self, wording: str) -> bool:
        """Whether it has these words in a row. They are spelt as `echoes` spells them."""
        if " " not in wording:
            return wording in self.vocabulary
        if len(self.words) <= _SCANNED:
            return f" {wording} " in self._line
        words = wording.split(" ")
        if len(words) not in self._phrases:
            self._phrases[len(words)] = frozenset(map(hash, map(tuple, self.runs(len(words)))))
        return hash(tuple(words)) in self._phrases[len(words)]

    def holds(self, value: "Text") -> bool:
        """Whether it has all of a value, and not as a part of a longer word or number."""
        wanted = "".join(value.pieces)
        if len(wanted) < _SPACED_FROM and len(value.pieces) == 1:
            return wanted in self.vocabulary or wanted in self.pieces
        at = self._joined.find(wanted)
        while at >= 0 and not self._is_whole(at, at + len(wanted)):
            at = self._joined.find(wanted, self._starts[bisect_right(self._starts, at)])
        return at >= 0

    def runs(self, length: int) -> Iterator[list[str]]:
        return (self.words[at : at + length] for at in range(len(self.words) - length + 1))

    @cached_property
    def _line(self) -> str:
        return f" {' '.join(self.words)} "

    @cached_property
    def _joined(self) -> str:
        return "".join(self.pieces)

    @cached_property
    def _phrases(self) -> dict[int, frozenset[int]]:
        """By length, the hashes of its runs of words."""
        return {}

    @cached_property
    def _starts(self) -> list[int]:
        """Where each piece starts in `_joined`, and where the last one ends."""
        return list(accumulate(map(len, self.pieces), initial=0))

    def _is_whole(self, start: int, end: int) -> bool:
        """An id that names a mailbox, as in `ann_4417@example.org`, is whole without the rest."""
        first, last = (self._starts[bisect_right(self._starts, at) - 1] for at in (start, end))
        mailbox = self._joined[last:end] if self._joined[end : end + 1] == "@" else ""
        return first == start and (last == end or bool(_DIGIT.search(mailbox)))


def echoes(record: Text, doubtful: Text, sound: Callable[[str], bool]) -> set[str]:
    """What a record has that a doubtful input gave it, less what some sound input `has`."""
    shared = record.vocabulary & doubtful.vocabulary
    found = {word for word in shared if word in record.values or word in doubtful.values}
    # A short input counts when it is there whole, though each of its words is found elsewhere.
    passage = min(_PASSAGE, doubtful.length or _PASSAGE)
    for start, end in _stretches(record.words, shared):
        words = record.words[start:end]
        for at in range(len(words)):
            pair, phrase, long = (words[at : at + n] for n in (2, _PHRASE, passage))
            if len(phrase) == _PHRASE and doubtful.has(" ".join(phrase)):
                found.update(_telling(phrase))
            if len(pair) == 2 and all(map(_IS_HAN, pair)) and doubtful.has(" ".join(pair)):
                found.add(" ".join(pair))
            if len(long) == passage and doubtful.has(" ".join(long)):
                found.add(" ".join(long))
    return {mark for mark in found if not sound(mark)}


def is_proof(mark: str, record: Text, doubtful: Text) -> bool:
    """Whether an echo is a value, a name or a whole passage. A shorter wording may be chance."""
    length = min(_PASSAGE, doubtful.length or _PASSAGE)
    return mark in record.values or mark in doubtful.values or mark.count(" ") + 1 >= length


def _stretches(words: list[str], shared: frozenset[str]) -> Iterator[tuple[int, int]]:
    """Where each run of shared words starts and ends."""
    start = 0
    for at, word in enumerate([*words, ""] if shared else ()):
        if word not in shared:
            if start < at:
                yield start, at
            start = at + 1


def _telling(phrase: list[str]) -> list[str]:
    """What counts of a shared phrase. With one long word, as in "and finds it", nothing does."""
    if all(map(is_unspaced, phrase)):
        return [" ".join(phrase)]
    long = [word for word in phrase if len(word) >= _TELLING]
    return long if len(long) > 1 else []


def _named_by(value: Text) -> set[str]:
    """A long value is prose, whatever field it is in."""
    return set(value.words) if len(value.words) <= _PHRASE else set()


def _cut(text: str) -> list[tuple[str, str]]:
    if text.isascii():
        return _ASCII_PIECE.findall(text)
    text = unicodedata.normalize("NFKC", text).replace("\u2019", "'").replace("\u2212", "-")
    return _PIECE.findall(_DIGIT.sub(lambda digit: str(int(digit[0])), text))


def _spelt_alike(word: str) -> list[str]:
    """One spelling for each number, and no hyphens. Numbers in a row, as in `1,2,3`, come apart."""
    for pattern, thousands, point in _NUMBERS:
        if pattern.fullmatch(word):
            whole, _, fraction = word.replace(thousands, "").partition(point)
            return [f"{whole}.{fraction.rstrip('0')}".removesuffix(".")]
    if "," in word:
        return [piece for part in word.split(",") for piece in _spelt_alike(part)]
    return [word[0] + word[1:].replace("-", "")]
