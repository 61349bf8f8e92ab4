"""Finding the words that an edit took out of a message, and taking them out of others."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby, repeat
from typing import Any, cast

from rescind_schema import messages
from rescind_schema.messages import Call, Message

REMOVED = "[removed]"
#: A word, an address or a number. Each character has one way to match, so it takes linear time.
_WORD = re.compile(r"\[?\w+(?:[@.+/-]\w+)*\]?")
#: Such as `[address]`, but not the list `[17]`.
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


def likeness(message: Message, was: Message) -> float:
    """The share of their words that both have."""
    own, theirs = words([message]), words([was])
    return len(own & theirs) / (len(own | theirs) or 1)


def is_mask(word: str) -> bool:
    """Whether it only shows where something was taken out."""
    return bool(_MASK.fullmatch(word))


def unmasked(text: str) -> str:
    """The text without its masks."""
    return _MASK.sub(" ", text)


def adds_to(was: Message, edited: Message) -> bool:
    """Whether an edit brings in any word but a mask."""
    return not all(map(is_mask, words([edited]) - words([was])))


def redacted_as(message: Message, was: Message, edited: Message) -> Message:
    """The message without the words that an edit took out, and with none that it put in."""
    return swapped(message, dict.fromkeys(words([was]) - words([edited]), REMOVED))


def swaps(was: Message, edited: Message, is_barred: Callable[[str], bool]) -> dict[str, str]:
    """What an edit put for each word that it took out. `REMOVED` if that is unclear or barred."""
    found: dict[str, str] = {}
    for old, new in _replaced(was, edited):
        found |= _swap(old, [] if any(map(is_barred, new)) else new)
    return found


def masks(other: Message, edited: Message, *, whole: bool = False) -> dict[str, str]:
    """Swaps for a message like `edited`, whose own first form has been erased.

    They put in the masks that it has, such as `[address]`. With `whole`, they also take out every
    other word that it lacks.
    """
    found: dict[str, str] = {}
    for old, new in _replaced(other, edited):
        if (put := list(filter(is_mask, new))) or (whole and not all(map(is_mask, old))):
            found |= _swap(old, put)
    return found


class Copy:
    """An application's own history, which may have redacted the results of its calls.

    Once such a result is erased, nothing else shows what was taken out of it.
    """

    def __init__(self, history: Iterable[Message]) -> None:
        #: By a call's tool and arguments: each of its results, with the prompt before that.
        self._results: defaultdict[str, list[tuple[str, Message]]] = defaultdict(list)
        asked, calls = "", dict[str, Call]()
        for message in history:
            asked = messages.text(message) if messages.role(message) == "user" else asked
            calls.update((call.id, call) for call in messages.calls(message))
            for result in (each for each in messages.results(message) if each.id in calls):
                self._results[calls[result.id].signature].append((asked, message))

    def has(self, call: Call) -> bool:
        return call.signature in self._results

    def redactions(self, call: Call, result: Message, prompt: Message | None) -> dict[str, str]:
        """Swaps for what a result that was fetched again says beyond the copy of it."""
        asked, copies = messages.text(prompt or {}), self._results.get(call.signature, [])
        own = [copy for before, copy in copies if before == asked] or [copy for _, copy in copies]
        return {word: to for copy in own for word, to in masks(result, copy, whole=True).items()}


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


def _replaced(was: Message, edited: Message) -> Iterator[tuple[list[str], list[str]]]:
    """Each run of words that an edit took out, with those that it put there if that is clear."""
    out, put = _runs(was, edited), _runs(edited, was)
    is_clear = len(put) == len(out) and is_alike(edited, was)
    return zip(out, put if is_clear else repeat([]), strict=False)


def _swap(old: list[str], new: list[str]) -> dict[str, str]:
    return dict.fromkeys(old, "") | {old[0]: " ".join(new) or REMOVED}


def _kind(message: Message) -> tuple[str | None, bool, bool]:
    return messages.role(message), bool(messages.calls(message)), bool(messages.results(message))


def _runs(message: Message, other: Message) -> list[list[str]]:
    """Each run of a message's words that the other lacks."""
    own, shared = _WORD.findall(messages.text(message)), words([other])
    return [list(run) for both, run in groupby(own, shared.__contains__) if not both]
