"""The plainest cases of one record repeating another, found without the ledger's reading of words.

The auditor keeps no text. Of each record it keeps its *codes*, the whole words that have three or
more digits, and its digits in a row. Two records that share a code surely say the same thing. A
record that lacks a value's digits surely lacks the value, however it is spelt. Names and wording
are not judged.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from decimal import Decimal
from typing import Any

from rescind_schema.stored.vocabulary import Kind
from rescind_streams.audit.facts import Fact
from rescind_streams.audit.past import Past

_WORD = re.compile(r"""(?<![^\s"'(\[$#])\w{3,40}(?=[.,;:!?)\]}"']{0,8}(?:\s|$))""", re.ASCII)
_CODE = re.compile(r"(?:\D*\d){3}")
#: Zeros come and go with the way in which a number is written.
_NO_DIGITS = re.compile(r"[\D0]+")


def codes_in(content: Any) -> tuple[str, ...]:
    words = _WORD.findall(" ".join(_texts(content)).lower())
    return tuple(dict.fromkeys(filter(_CODE.match, words)))


def digits_in(content: Any) -> str:
    text = unicodedata.normalize("NFKC", " ".join(_texts(content)))
    digits = _NO_DIGITS.sub("", text)
    return digits if digits.isascii() else "".join(str(int(d) or "") for d in digits)


def inputs_of(past: Past, sources: Collection[int]) -> list[Fact]:
    """All that a writer had before it. A turn stands for what came before it, a memory does not."""
    return past.closure(sources, lambda fact: fact.sources if _stands_for_more(fact) else ())


def echoed(
    past: Past, codes: Collection[str], inputs: list[Fact], doubtful: Callable[[Fact], bool]
) -> Fact | None:
    """A doubtful input with one of the codes, which no other input can have given.

    The words of models and agents only pass things on. An erased input may have held anything.
    """
    given = [fact for fact in inputs if not fact.born.is_spoken]
    others = [past.contents.get(fact.id) for fact in given if not doubtful(fact)]
    for fact in filter(doubtful, given):
        content = past.contents.get(fact.id)
        for digits in map(digits_in, set(codes).intersection(content.codes if content else ())):
            if all(other and digits not in other.digits for other in others):
                return fact
    return None


def _stands_for_more(fact: Fact) -> bool:
    node = fact.born
    is_turn = node.kind is Kind.TURN and not node.noted
    return bool(is_turn or node.answers or (node.deed and node.deed.turn))


def _texts(content: Any) -> Iterator[str]:
    if isinstance(content, dict):
        content = list(content.items())
    if isinstance(content, list | tuple):
        for item in content:
            yield from _texts(item)
    elif isinstance(content, float):
        yield format(Decimal(repr(content)), "f")
    elif isinstance(content, str | int):
        yield str(content)
