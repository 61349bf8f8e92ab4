"""Text to search terms, in any script and with no model. A query has no syntax: it is text."""

import functools
import re
import threading
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from math import hypot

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
# letter), Hebrew and Arabic vowel points, the hamza, and invisible joiners and selectors.
_OPTIONAL_MARK = re.compile(
    "(?<![\u0400-\u04ff])[\u0300-\u036f]|(?<=[\u0400-\u04ff])\u0301"
    "|[\u0591-\u05bd\u05bf\u05c1\u05c2\u0640\u064b-\u0655\u00ad\u200c\u200d\ufe00-\ufe0f]"
)
# Unicode does not decompose these into a letter and an accent.
_LATIN = {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"}
# People type alef for alef wasla, yeh for alef maksura, and heh for teh marbuta.
_ARABIC = {"\u0671": "\u0627", "\u0649": "\u064a", "\u0629": "\u0647"}
_PLAIN_LETTERS = str.maketrans(_LATIN | _ARABIC)
# "The" is written as part of the word, and "and", "with", "as", "so" or "for" before that.
_ARABIC_ARTICLE = re.compile("^(?:[\u0648\u0628\u0643\u0641]?\u0627\u0644|\u0644\u0644)(?=...)")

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
_EMPTY_WORDS = re.compile("(?:any|some|every)(?:thing)?|all|happen(?:ed)?|news?|show|tell|say|said")

#: How much an exact form counts in a query beside a word: enough to beat a shorter near miss.
EXACT_WEIGHT = 3.0
#: Nearly every pair of words is a term of its own, so those of a huge text would fill the index.
_PAIRED_WORDS = 2000
# Words that signs hold together, as in an address or a ticket's number; and C++ or C#.
_JOINED = re.compile(r"(?<![^\W_])[^\W_]++(?:(?:[-.@:/_][^\W_]++)+|\+\+|#(?!\w))")
_MAY_BE_JOINED = re.compile(r"[-.@:/_+#](?:\S|(?<=#))")
_JOINT = re.compile("([-.@:/_])")
_CAPITALISED = re.compile(r"[A-Z](?<!\w.)[A-Za-z]{1,5}\b")
_WILL_AS_A_VERB = re.compile(r"Will (?:I|we|you|he|she|it|they|the|this|that|there|do)\b")
_CAMEL_CASE = re.compile(r"[A-Z](?:(?<=[a-z].)|[A-Z][a-z]{2})")
_HUMP = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


class _Stemmers(threading.local):
    """A stemmer is not thread-safe, and its cache is off because it would keep erased words."""

    def __init__(self) -> None:
        self.by_language = {name: Stemmer.Stemmer(name, 0) for _, name in _LANGUAGES}


_stemmers = _Stemmers()


def record_terms(text: str) -> list[str]:
    """The terms of this text's words, with repeats."""
    if text.isascii():
        stems: list[str] = _stemmers.by_language["english"].stemWords(
            _ASCII_WORD.findall(text.lower())
        )
        return stems
    terms: list[str] = []
    for run, word in _pieces(text):
        terms += [*run, *_pairs(run)] if run else [_stem(word)]
    return terms


def further_terms(text: str) -> list[str]:
    """Other terms that find this text: its exact forms, and the parts of its `camelCase` names."""
    names = filter(_CAMEL_CASE.search, text.split()) if _CAMEL_CASE.search(text) else ()
    humps = [_stem(hump.lower()) for name in names for hump in _HUMP.findall(name)]
    return [*_exact_forms(text), *humps]


def word_pairs(terms: list[str]) -> list[str]:
    """Words that follow each other, the small ones aside.

    A long text has most words somewhere, so these tell more of what it is about.
    """
    small = _small_words()
    words = (term for term in terms[:_PAIRED_WORDS] if len(term) > 2 and term not in small)
    return [f"{first} {second}" for first, second in pairwise(words)]


def query_terms(query: str) -> dict[str, float]:
    """The terms to look for, with their weights."""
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
    exact = dict.fromkeys(_exact_forms(query), EXACT_WEIGHT)
    # What a long query says again and again is what it is about: the root of its count.
    weights: dict[str, float] = {}
    for term in terms or function_words:
        weights[term] = hypot(weights.get(term, 0), 1)
    return weights | exact


def says_nothing(query: str) -> bool:
    """Whether a query only asks what there is, as "did anything happen?" does."""
    return all(
        not run and (_FUNCTION_WORDS.fullmatch(word) or _EMPTY_WORDS.fullmatch(word))
        for run, word in _pieces(query)
    )


def _exact_forms(text: str) -> Iterator[str]:
    """What is lost when text is cut into words of lower case.

    Joined words are taken in pairs, so that an address is also found inside a longer one.
    """
    for joined in _JOINED.findall(text) if _MAY_BE_JOINED.search(text) else ():
        words, joints = (pieces := _JOINT.split(joined.casefold()))[::2], pieces[1::2]
        if not joints:
            yield words[0]
        for joint, (left, right) in zip(joints, pairwise(words), strict=True):
            yield left + joint + right
    for found in _CAPITALISED.finditer(text):
        if _FUNCTION_WORDS.fullmatch(found[0].lower()) and _is_name(text, found):
            yield found[0]


def _is_name(text: str, word: re.Match[str]) -> bool:
    """Whether a function word's capitals make it a name: "US", "The Who", "Will"."""
    if word[0] == "Will":
        return not _WILL_AS_A_VERB.match(text, word.start())
    return word[0].isupper() or (word.start() > 1 and text[word.start() - 2].isalpha())


def _pieces(text: str) -> Iterator[tuple[str, str]]:
    """Each is a run of an unspaced script or a word; the other of the two is empty."""
    if text.isascii():
        return (("", word) for word in _ASCII_WORD.findall(text.lower()))
    folded = _OPTIONAL_MARK.sub("", unicodedata.normalize("NFKD", text).casefold())
    folded = unicodedata.normalize("NFC", folded).translate(_PLAIN_LETTERS)
    return iter(_piece_pattern().findall(folded))


@functools.cache
def _small_words() -> frozenset[str]:
    return frozenset(record_terms(_FUNCTION_WORDS.pattern))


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
    return _ARABIC_ARTICLE.sub("", word)
