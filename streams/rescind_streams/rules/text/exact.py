"""Whether a text gives exactly some value: the gate's matcher.

`echoes` matches loosely, which is the safe side when the question is whether a record *might* have
used an input. For a ground the safe side is the other one. `ann@my-bank.example` is not
`ann@mybank.example`, and "order 17 40 USD" does not say 1740. So a text is cut into *tokens*, a
value has to be whole tokens in a row, and only these spellings count as the same:

- a number with or without its currency, its thousands' separators or trailing zeros;
- a card, account or telephone number with or without its usual grouping;
- capitals, except in a path and in a code that mixes them with small letters;
- full-width letters and other scripts' digits, in the text. The value goes to a tool as it is.

Every pattern takes linear time: its repeats are possessive or bounded, and none can start again
inside what another try has read.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from rescind_streams.rules.text.tokens import LETTER, UNSPACED, leaves

# A group that is repeated possessively is atomic: before 3.11.5, Python matches any other wrongly.
# url  = scheme "://" all up to a space, a quote or a bracket
# word = [sign or path's start] letters *(joiner letters)
_TOKEN = re.compile(
    r"(?P<url>[A-Za-z][A-Za-z0-9]{0,15}://[^\s<>\"'()\[\]{}]++)"
    rf"|(?:(?<![\w)%])(?:[-+.](?=\d)|[~.]{{0,2}}/|@))?{LETTER}++"
    rf"(?>(?:[.@+'/\\-]{{1,3}}+|(?<=\d)[:,\u00a0\u2009\u202f](?=\d)){LETTER}++)*+"
    rf"|[{UNSPACED}]|\S"
)
# run = ["+"] group *(separator group), and all of it
_DIGIT_RUN = re.compile(
    r"(?P<run>(?<![\w.,@/:+-])\+?\(?\d++(?>[ ()-]{1,3}+\d++)++(?![\w@/]|[.,:-]\w))"
    r"|\d++(?>[ ()-]{1,3}+\d++)*+"  # Passes over a run that is part of something else.
)
_IBAN = re.compile(r"\b[A-Za-z]{2}\d\d(?> [A-Za-z\d]{4}\b){2,7}+(?: [A-Za-z\d]{1,3}\b)?")
#: The ways of writing a number, each with its signs for thousands and its decimal point.
_NUMBERS = (
    (re.compile(r"-?(?:0?|[1-9]\d*+|[1-9]\d{0,2}(?>,\d\d(?!\d))*+(?>,\d{3})++)(?:\.\d++)?"), "."),
    (re.compile(r"-?(?:0|[1-9]\d*+|[1-9]\d{0,2}(?>\.\d{3})++),\d{1,2}"), ","),
    (re.compile(r"-?[1-9]\d{0,2}(?>[\u00a0\u2009\u202f]\d{3})++(?:,\d{1,2})?"), ","),
)
_ESCAPE = re.compile(r"\\([\\nrt])")
_CURRENCY = "(?:usd|eur|gbp|chf|cad|aud|jpy|inr)"
_PRICE = re.compile(rf"{_CURRENCY}([\d.,]++)|([\d.,]++){_CURRENCY}")
_PLAIN_ID = re.compile(r"[\w-]++")
_PART = re.compile(r"[/?&=#]")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)t\d")
_DIGITS, _OTHER_DIGIT = re.compile(r"[0-9]++"), re.compile(r"(?![0-9])\d")
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2019: "'", 0x2212: "-"}
#: Between words these change nothing, so "1 Elm St., Oslo" is "1 Elm St Oslo".
_PAUSES = frozenset(".,")
#: With fewer digits, a grouped number is more likely two numbers, or a date.
_GROUPED_DIGITS = 9
#: Stands between the values of a structure, so that no match spans two of them.
_APART = "\0"


class Value:
    """One text, number or truth value of a call."""

    def __init__(self, value: Any) -> None:
        text = (value if isinstance(value, str) else "".join(leaves(value))).strip()
        self.raw, self.tokens = value, _tokens(text)
        #: The ways in which it can be written as one word.
        self.words = {*filter(None, [_ungrouped(text)]), *(() if self.tokens[1:] else self.tokens)}
        self.is_phrase = len(text.split(maxsplit=1)) > 1 and not _PAUSES.issuperset(self.tokens)

    @property
    def keys(self) -> list[list[str]]:
        """A text that gives it has all the `keys` of one of these lists."""
        return [*([word] for word in self.words), *filter(None, [_said(self.tokens)])]


class Exact:
    """Some content, for asking which values it gives. It is read when first asked."""

    def __init__(self, *content: Any) -> None:
        self._content = content

    def gives(self, value: Value) -> bool:
        if not value.words.isdisjoint(self.keys):
            return True
        if value.is_phrase:
            return _line(_said(value.tokens)) in self._said_line
        return len(value.tokens) > 1 and _line(value.tokens) in self._whole_line

    @cached_property
    def keys(self) -> frozenset[str]:
        """Each token, and each other word that it spells."""
        inner = (part for token in set(self._tokens) for part in _named_within(token))
        grouped = (number for text in self._texts for number in _grouped_numbers(text))
        return frozenset((*self._tokens, *inner, *grouped))

    @cached_property
    def _texts(self) -> list[str]:
        return [form for text in leaves(self._content) for form in _forms(text)]

    @cached_property
    def _tokens(self) -> list[str]:
        return [token for text in self._texts for token in (*_tokens(text), _APART)]

    @cached_property
    def _whole_line(self) -> str:
        return _line(self._tokens)

    @cached_property
    def _said_line(self) -> str:
        return _line(_said(self._tokens))


def _line(tokens: list[str]) -> str:
    return f" {' '.join(tokens)} "


def _said(tokens: list[str]) -> list[str]:
    return [token for token in tokens if token not in _PAUSES]


def _forms(text: str) -> set[str]:
    """The text as it was written, and as it would be typed on a plain keyboard."""
    if text.startswith(("{'", "['", "[{'")):  # Some frameworks give a result as Python prints it.
        text = _ESCAPE.sub(lambda found: "\\" if found[1] == "\\" else " ", text)
    if text.isascii():
        return {text}
    typed = unicodedata.normalize("NFC", text).translate(_NARROW)
    return {text, _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), typed)}


def _tokens(text: str) -> list[str]:
    tokens: list[str] = []
    for found in _TOKEN.finditer(text.replace(_APART, "\ufffd")):
        token = found[0]
        if found["url"]:
            url = token.rstrip(".,;:!?")
            tokens += (_folded(url), *token[len(url) :])
        elif token.isalpha():
            tokens.append(_folded(token))
        elif number := _number(token):
            tokens.append(number)
        elif "," in token[1:]:  # Numbers in a row, as in `1,2,3`.
            parts = (_number(part) or _folded(part) for part in token.split(","))
            tokens += [each for part in parts for each in (",", part)][1:]
        else:
            tokens.append(_folded(token))
    return tokens


def _number(token: str) -> str | None:
    """One spelling for each number."""
    for pattern, point in _NUMBERS if token[-1] in "0123456789" else ():
        if pattern.fullmatch(token) and not _OTHER_DIGIT.search(token):
            whole, _, fraction = token.partition(point)
            digits = "-" * token.startswith("-") + ("".join(_DIGITS.findall(whole)) or "0")
            return f"{digits}.{fraction.rstrip('0')}".removesuffix(".")
    return None


def _folded(token: str) -> str:
    """Small letters, wherever capitals cannot lead to someone or something else."""
    if "/" in token and "." in token:
        scheme, slashes, rest = token.partition("://") if "://" in token else ("", "", token)
        host, slash, path = rest.partition("/")
        return f"{scheme.lower()}{slashes}{_folded(host)}{slash}{path}"
    lower = token.lower()
    mixed = token not in (lower, lower.upper(), lower.title(), lower.capitalize())
    is_code = bool(_DIGITS.search(token)) and "@" not in token and not lower.startswith("0x")
    # The kelvin sign has "k" for its small letter, and is not that letter's capital.
    return token if mixed and (is_code or not token.isascii()) else lower


def _named_within(token: str) -> Iterator[str]:
    """What a longer token names by itself."""
    if (price := _PRICE.fullmatch(token)) and (amount := _number(price[1] or price[2])):
        yield amount
    if token.isalnum() or len(token) < 3:
        return
    mailbox, at, _ = token.partition("@")
    if "/" in token:
        address = token.partition("://")[2].removesuffix("/")
        yield from filter(None, [address])
        if not token.replace("/", "").isdigit():  # A date or a fraction is one thing.
            parts = filter(_PLAIN_ID.fullmatch, _PART.split(address or token))
            yield from map(_folded, parts)
    elif at and _DIGITS.search(mailbox) and not mailbox.isdigit():
        yield mailbox  # An id, as in `ann_4417@example.org`.
    elif token.endswith("'s") and token[:-2].isalpha():
        yield token[:-2]
    elif moment := _MOMENT.match(token.lower()):
        yield moment[1]


def _grouped_numbers(text: str) -> Iterator[str]:
    for found in _DIGIT_RUN.finditer(text):
        if found.lastgroup and (number := _card_before_a_sum(found[0]) or _ungrouped(found[0])):
            yield number
    for found in _IBAN.finditer(text):
        # A short word after it, such as "EUR", looks like its last group.
        yield from filter(None, map(_ungrouped, (found[0], found[0].rpartition(" ")[0])))


def _card_before_a_sum(run: str) -> str | None:
    *groups, last = run.split(" ")
    return "".join(groups) if [*map(len, groups)] == [4] * 4 and len(last) < 3 else None


def _ungrouped(text: str) -> str | None:
    """A card, account or telephone number without its grouping. None for anything else."""
    if _IBAN.fullmatch(text):
        iban = text.replace(" ", "").lower()
        checks = iban.isascii() and int("".join(str(int(c, 36)) for c in iban[4:] + iban[:4])) % 97
        return iban if checks == 1 else None
    if not (found := _DIGIT_RUN.fullmatch(text)) or not found.lastgroup:
        return None
    groups = _DIGITS.findall(text)
    sizes, digits = [*map(len, groups)], "".join(groups)
    dialled = text[0] in "+0("
    usual = len(groups) > 2 and (" " not in text or max(sizes) <= 4 or sizes == [4, 6, 5])
    if len(digits) < _GROUPED_DIGITS or not (dialled or usual) or _OTHER_DIGIT.search(text):
        return None
    return "+" * text.startswith("+") + digits
