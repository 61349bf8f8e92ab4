"""Putting corrected records into a prompt that quoted the old ones."""

import json
import re
from typing import Any

from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.stored.rows import Node
from rescind_streams.rules.context.sources import text_of
from rescind_streams.rules.text.echoes import Text, echoes
from rescind_streams.rules.text.tokens import LETTER
from rescind_streams.state.tables import Tables

#: The fields that say what a message is, as opposed to what it says.
_FRAME = ("role", "type")
#: Marks a line that has to go. It is a lone surrogate, which no stored text can hold.
_GONE = "\ud800"
#: Not between two letters or digits, and not inside a number such as 50.5.
_BORDER = rf"(?!(?<={LETTER}){LETTER}|(?<=\d)[.,]\d|(?<=\d[.,])\d)"

#: Each record that was taken back, with what stands for it.
Changes = list[tuple[Node, Node | None]]


def requote(tables: Tables, turn: Node, message: Message, changes: Changes) -> Message | None:
    """Each old text becomes the new one or, with none, takes its line with it.

    None unless each was quoted word for word, and nothing else of it is left afterwards.
    """
    changed = {old.id for old, _ in changes}
    others = [tables.node(number) for number in turn.parents if number not in changed]
    texts: dict[str, str | None] = {tables.body(n).text: tables.body(n).text for n in others}
    for old, new in changes:
        texts.setdefault(tables.body(old).text, tables.body(new).text if new else None)
    quotes = _Quotes(texts)
    swapped: Message = quotes.swap(message)
    if not quotes.found >= {was for was, now in texts.items() if was != now}:
        return None
    left = Text(messages.text(swapped))
    sound = [text_of(tables.body(n)) for n in (*others, *(new for _, new in changes if new))]
    for old, _ in changes:
        if echoes(left, text_of(tables.body(old)), lambda mark: any(t.has(mark) for t in sound)):
            return None
    return swapped


class _Quotes:
    """Replaces whole quotes in one pass. Of two that start at one place, the longer is meant."""

    def __init__(self, texts: dict[str, str | None]) -> None:
        # `rescind.prompt` quotes a record as JSON.
        self._spelt = {
            spell(was): (was, None if now is None else spell(now))
            for spell in (str, _in_json)
            for was, now in texts.items()
            if was
        }
        self.found: set[str] = set()
        # quote = one of the texts, not within a longer word or number. Each try costs at most the
        # length of the texts.
        either = "|".join(map(re.escape, sorted(self._spelt, key=len, reverse=True))) or "(?!)"
        self._quote = re.compile(rf"{_BORDER}(?:{either}){_BORDER}")

    def swap(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {k: item if k in _FRAME else self.swap(item) for k, item in value.items()}
        if isinstance(value, list):
            return list(map(self.swap, value))
        if not isinstance(value, str):
            return value
        lines = self._quote.sub(self._replacement, value).split("\n")
        return "\n".join(line for line in lines if _GONE not in line)

    def _replacement(self, quote: re.Match[str]) -> str:
        was, now = self._spelt[quote[0]]
        self.found.add(was)
        return _GONE if now is None else now


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
