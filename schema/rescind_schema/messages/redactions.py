"""Finding the words that an edit took out of a message, and taking them out of others."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, cast

from rescind_schema import messages
from rescind_schema.messages import Call, Message
from rescind_schema.values import canonical

REMOVED = "[removed]"
#: A word, an address or a number. Each character has one way to match, so it takes linear time.
_WORD = re.compile(r"\[?\w+(?:[@.+/-]\w+)*\]?")
#: Such as `[address]`, but not the list `[17]`. It is tried only at the start of a text.
_MASK = re.compile(r"\[[A-Za-z_]+\]")
#: In every dialect, the fields under which a message has what it says.
_SAID = frozenset(("content", "text", "output", "args", "arguments", "input", "response"))
#: Among those, the fields that are no text.
_LABELS = frozenset(("type", "kind", "tool_use_id", "signature"))


def words(said: Iterable[Message]) -> set[str]:
    """All the words of these messages."""
    return {word for message in said for word in _WORD.findall(messages.text(message))}


def is_alike(message: Message, was: Message) -> bool:
    """Whether it is of the old message's kind, and half of its words are that one's."""
    own = words([message])
    return _kind(message) == _kind(was) and 2 * len(own - words([was])) <= len(own)


def swaps(was: Message, edited: Message, barred: Collection[str] = ()) -> dict[str, str]:
    """What an edit put for each word that it took out. `REMOVED` if that is unclear or barred."""
    out, put = _runs(was, edited), _runs(edited, was)
    if len(put) != len(out) or not is_alike(edited, was):
        put = [[REMOVED]] * len(out)
    found: dict[str, str] = {}
    for old, new in zip(out, put, strict=True):
        said = REMOVED if any(word in barred for word in new) else " ".join(new)
        found |= dict.fromkeys(old, "") | {old[0]: said}
    return found


def masked(others: Iterable[Message], edited: Message) -> dict[str, str]:
    """Swaps for the words of messages like `edited`, where that has a mask such as `[address]`.

    It serves where the message that was edited has been erased.
    """
    made = (each for other in others for each in swaps(other, edited).items())
    return {word: REMOVED for word, said in made if said != REMOVED and _MASK.match(said)}


class Copy:
    """An application's own history, which may have redacted the results of its calls.

    Once such a result is erased, nothing else shows what was taken out of it.
    """

    def __init__(self, history: Sequence[Message]) -> None:
        self._words = words(history)
        self._calls = {_name(call) for message in history for call in messages.calls(message)}

    def has(self, call: Call) -> bool:
        return _name(call) in self._calls

    def lacks(self, result: Message) -> dict[str, str]:
        """Swaps for what a result that was fetched again says beyond it."""
        return dict.fromkeys(words([result]) - self._words, REMOVED)


def swapped(message: Message, new: Mapping[str, str]) -> Message:
    """The message with words replaced wherever it says something."""

    def swap(value: Any, said: bool) -> Any:
        if isinstance(value, dict):
            return {k: swap(v, k in _SAID or (said and k not in _LABELS)) for k, v in value.items()}
        if isinstance(value, list):
            return [swap(each, said) for each in value]
        if said and isinstance(value, str):
            return _WORD.sub(lambda word: new.get(word[0], word[0]), value)
        return value

    return cast(Message, swap(message, False))


def _name(call: Call) -> str:
    return canonical([call.tool, call.arguments])


def _kind(message: Message) -> tuple[str | None, bool, bool]:
    return messages.role(message), bool(messages.calls(message)), bool(messages.results(message))


def _runs(message: Message, other: Message) -> list[list[str]]:
    """Each run of a message's words that the other lacks."""
    own, shared = _WORD.findall(messages.text(message)), words([other])
    return [list(run) for both, run in groupby(own, shared.__contains__) if not both]
