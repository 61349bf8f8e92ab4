"""Text to search terms, in any script and with no model. A query has no syntax: it is text."""

import functools
import re
import threading
import unicodedata
from collections.abc import Iterator

import Stemmer

_HAN = "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
_KANA = "\u3041-\u309f\u30a1-\u30fa\u30fc-\u30ff"
_HANGUL = "\uac00-\ud7a3"
_THAI_LAO_MYANMAR_KHMER = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
# Without a dictionary, overlapping pairs of characters stand in for these scripts' words.
# Korean has spaces, but attaches its particles to the word.
_UNSPACED = _HAN + _KANA + _HANGUL + _THAI_LAO_MYANMAR_KHMER
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001f3fa\U0001f400-\U0001faff"

_ASCII_WORD = re.compile("[a-z0-9]+")
_IDEOGRAPH = re.compile(f"[{_HAN}]")
# Marks that people leave out when they type: accents (but in Cyrillic a mark makes another
# letter), Hebrew and Arabic vowel points, and invisible joiners and selectors.
_OPTIONAL_MARK = re.compile(
    "(?<![\u0400-\u04ff])[\u0300-\u036f]|(?<=[\u0400-\u04ff])\u0301"
    "|[\u0591-\u05bd\u05bf\u05c1\u05c2\u0640\u064b-\u0652\u00ad\u200c\u200d\ufe00-\ufe0f]"
)
# Unicode does not decompose these into a letter and an accent.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})

# The last code point of a block, and the commonest language written in it.
_LANGUAGES = (
    ("\u024f", "english"),
    ("\u03ff", "greek"),
    ("\u04ff", "russian"),
)

# Left out of a query that has other words. They stay in the index, so "The Who" is found.
_FUNCTION_WORDS = re.compile(
    "a|an|the|and|or|but|if|so|than|then|that|this|these|those|there"
    "|of|to|in|on|at|by|for|from|with|about|as|into"
    "|am|is|are|was|were|be|been|being|do|does|did|has|have|had|will|would|can|could|should"
    "|i|me|my|we|us|our|you|your|he|him|his|she|her|it|its|they|them|their|s|t"
    "|what|which|who|whom|whose|when|where|why|how"
)


class _Stemmers(threading.local):
    """A stemmer is not thread-safe, and its cache is off because it would keep erased words."""

    def __init__(self) -> None:
        self.by_language = {name: Stemmer.Stemmer(name, 0) for _, name in _LANGUAGES}


_stemmers = _Stemmers()


def record_terms(text: str) -> list[str]:
    """Every term by which this text can be found, with repeats."""
    if text.isascii():
        stems: list[str] = _stemmers.by_language["english"].stemWords(
            _ASCII_WORD.findall(text.lower())
        )
        return stems
    terms: list[str] = []
    for run, word in _pieces(text):
        terms += [*run, *_pairs(run)] if run else [_stem(word)]
    return terms


def query_terms(query: str) -> list[str]:
    """The distinct terms to look for."""
    terms: list[str] = []
    function_words: list[str] = []
    for run, word in _pieces(query):
        if len(run) > 2:
            # A phrase may hold words of one ideograph, which no pair would find.
            terms += _pairs(run) + _IDEOGRAPH.findall(run)
        elif run:
            terms.append(run)
        else:
            (function_words if _FUNCTION_WORDS.fullmatch(word) else terms).append(_stem(word))
    return list(dict.fromkeys(terms or function_words))


def _pieces(text: str) -> Iterator[tuple[str, str]]:
    """Each is a run of an unspaced script or a word; the other of the two is empty."""
    if text.isascii():
        return (("", word) for word in _ASCII_WORD.findall(text.lower()))
    folded = _OPTIONAL_MARK.sub("", unicodedata.normalize("NFKD", text).casefold())
    folded = unicodedata.normalize("NFC", folded).translate(_PLAIN_LETTERS)
    return iter(_piece_pattern().findall(folded))


@functools.cache
def _piece_pattern() -> re.Pattern[str]:
    # `\w` leaves out combining marks, which would cut every Indic word at each of its vowels.
    marks = "".join(c for c in map(chr, range(0x300, 0xAC00)) if unicodedata.category(c)[0] == "M")
    letter = rf"[^\W_{_UNSPACED}]"
    return re.compile(rf"([{_UNSPACED}]+)|({letter}(?:{letter}|[{marks}])*|[{_EMOJI}])")


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]


def _stem(word: str) -> str:
    for last, language in _LANGUAGES:
        if word[0] <= last:
            return str(_stemmers.by_language[language].stemWord(word)) or word
    return word
