"""Asking a model, and how far its answers are believed. No check here knows any language."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from rescind._memorizing import prompts
from rescind._memorizing.prompts import A, Prompt
from rescind.models import Model, words_of
from rescind_schema import messages
from rescind_schema.api.queries import wording
from rescind_schema.api.records import Record
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message
from rescind_schema.stored.vocabulary import Kind
from rescind_streams.search.terms import record_terms

#: Of text shown to the model at once: about 1,500 tokens, which the smallest contexts hold.
WINDOW_CHARACTERS = 6000
#: A longer reply says something of its own.
_BARE_REPLY_CHARACTERS = 40
#: Of one statement in a comparison.
_STATEMENT_CHARACTERS = 400
#: Terms that begin with so many of the same letters are taken for one.
_STEM = 5
_NUMBER = re.compile(r"\d+")
#: One sentence that ends in a question mark.
_QUESTION = re.compile("[^.!?\\n\u3002\uff01\uff1f\u061f]*+[?\uff1f\u061f]+")


class Unreadable(Exception):
    """The model's answer was not the JSON that it was asked for."""


@dataclass(frozen=True, eq=False)
class Fact:
    """What a model found in a turn.

    Attributes:
        parents: The turn that said it, and then any other that gave it words.
        change: The turn says that something has changed, ended or was wrong.
    """

    text: str
    kind: Kind
    parents: tuple[Record, ...]
    change: bool


class Link(NamedTuple):
    """A fact repeats or outdates a memory, or a fact from earlier in its run."""

    new: Fact
    old: Record | Fact
    outdates: bool


def role_of(turn: Record) -> str:
    """A tool's result is `tool` in every format, though Anthropic's sends it as the user's."""
    return messages.role(turn.message or {}) or "assistant"


def line_of(turn: Record) -> str:
    return f"{role_of(turn)}: {turn.text}"


def find(
    model: Model, turns: Sequence[Record], question: Record | None
) -> tuple[list[Fact], Record | None]:
    """The facts in a run's turns, and the first turn if it says nothing without `question`."""
    facts: dict[tuple[str, str], Fact] = {}
    first, answers = turns[0], False
    for window in _windows(turns):
        shown = "\n".join(
            f"{number}. {role_of(turn)}: {' '.join(text.split())}"
            for number, (turn, text) in enumerate(window, 1)
        )
        for item in _ask(model, prompts.FIND, shown).items:
            if len(window) > 1 and not 1 <= item.message <= len(window):
                raise Unreadable
            turn, said = window[item.message - 1 if len(window) > 1 else 0]
            if item.kind == "answer" or _is_made_up(item.text, said, bool(question)):
                answers |= turn is first
            elif (text := item.text.strip()) and (item.change or not _answers_it(text, said)):
                kind = Kind.PREFERENCE if item.kind == "preference" else Kind.BELIEF
                fact = Fact(text, kind, _parents(text, turn, window), item.change)
                facts.setdefault((turn.id, wording(text)), fact)
    bare = question and answers and not any(fact.parents[0] is first for fact in facts.values())
    return list(facts.values()), first if bare else None


def answer(model: Model, reply: Record, question: Record) -> list[Fact]:
    """The fact that a reply states by answering a question, if it states one."""
    found = _resolved(model, line_of(reply), [line_of(question)])
    text = found.text.strip()
    return [Fact(text, Kind.BELIEF, (reply, question), found.change)] if text else []


def resolve(model: Model, notes: Sequence[str]) -> str:
    """Write again a fact that `memorize` took from a reply such as "yes, that one".

    Returns an empty string if the reply no longer states a fact.

    Args:
        model: The chat model to ask.
        notes: The reply, and then the rebuilt turns before it.
    """
    reply, *before = notes
    with suppress(Unreadable):
        return _resolved(model, reply, before).text.strip() if before else ""
    return ""


def plain_links(fact: Fact, known: Sequence[Record]) -> list[Link]:
    """What can be told with no model: a copy, or a change that names all that a memory does."""
    if same := [old for old in known if wording(old.text) == wording(fact.text)]:
        return [Link(fact, same[0], outdates=False)]
    named = (old for old in known if set() < _terms(old.text) - _COMMON <= _terms(fact.text))
    return [Link(fact, old, outdates=True) for old in named if fact.change]


def compare(model: Model, known: Sequence[Record], facts: Sequence[Fact]) -> list[Link]:
    """Which of the facts repeat or outdate a memory, or a fact from an earlier turn."""
    statements: list[Record | Fact] = [*known, *facts]
    shown = "\n".join(
        f"{'New' if isinstance(one, Fact) else 'Old'} {number}: "
        + " ".join(one.text[:_STATEMENT_CHARACTERS].split())
        for number, one in enumerate(statements, 1)
    )
    links = []
    for match in _ask(model, prompts.COMPARE, shown).matches:
        if len(known) < match.new <= len(statements) and 1 <= match.old < match.new:
            new, old = facts[match.new - len(known) - 1], statements[match.old - 1]
            if (outdates := _outdates(match, new, old.text)) is not None:
                links.append(Link(new, old, outdates))
    return links


def _outdates(match: prompts.Match, new: Fact, old: str) -> bool | None:
    """True for a change, False for a repeat, and None if both statements stay.

    The model's verdict counts only where the rest of its answer bears it out. A new value is no
    repeat: it would be lost behind the old one, and even count as support for it. And a second
    allergy does not end the first, unless the user told of a change. But of a topic that has one
    value, the old sentence with another value in it is a change, whatever the verdict.
    """
    words, before = _terms(new.text), _terms(old)
    names_old_value = set() < _terms(match.old_value) <= words
    new_number = {*_NUMBER.findall(new.text)} - {*_NUMBER.findall(old)}
    differs = new_number or _terms(match.new_value) & words - before or not names_old_value
    if match.effect == "repeats" and not (differs or new.change):
        return False
    if _terms(match.old_topic) - _COMMON != _terms(match.new_topic) - _COMMON:
        ends = match.effect == "replaces" and names_old_value and new.change
    elif match.holds == "one value":
        frame = before - _terms(match.old_value)
        swapped = frame <= words and len(words - frame - _terms(match.new_value)) <= 1
        ends = match.effect != "adds" or new.change or (swapped and not names_old_value)
    else:
        ends = match.effect != "adds" and (names_old_value or new.change)
    return ends or None


def _windows(turns: Sequence[Record]) -> Iterator[list[tuple[Record, str]]]:
    """Turns with their text, as much as one call is shown. A long one is read in parts."""
    window: list[tuple[Record, str]] = []
    room = WINDOW_CHARACTERS
    for turn in turns:
        for start in range(0, len(text := turn.text.strip()), WINDOW_CHARACTERS):
            part = text[start : start + WINDOW_CHARACTERS]
            if len(part) > room:
                yield window
                window, room = [], WINDOW_CHARACTERS
            window.append((turn, part))
            room -= len(part)
    if window:
        yield window


def _parents(fact: str, turn: Record, window: list[tuple[Record, str]]) -> tuple[Record, ...]:
    """The model's word on who said a fact is not enough, since one turn may pose as another.

    So a fact also cites each turn from which it has a term that its own turn lacks, and all that
    were shown if it has no term from its own.
    """
    terms = _terms(fact) - _COMMON
    own = _terms(" ".join(text for other, text in window if other is turn))
    givers = (other for other, text in window if not terms & own or (terms - own) & _terms(text))
    return tuple(dict.fromkeys((turn, *givers)))


def _is_made_up(fact: str, said: str, replies: bool) -> bool:
    """A small model that is shown a bare "yes" invents a fact, or copies one from the examples."""
    terms, own = _terms(fact) - _COMMON, _terms(said)
    if replies and len(said) <= _BARE_REPLY_CHARACTERS:
        return not terms & own or bool(terms & _TELLTALES - own)
    return wording(fact) in _EXAMPLES and not terms & own


def _answers_it(fact: str, said: str) -> bool:
    """A small model that is shown only a question answers it, and takes that for a fact."""
    only_asks = _QUESTION.fullmatch(said.strip())
    added = _terms(fact) - _COMMON - _terms(said)
    return bool(only_asks) and any(len(term) > 3 or term.isdigit() for term in added)


def _terms(text: str) -> set[str]:
    return {term[:_STEM] if term.isalpha() else term for term in record_terms(text)}


_EXAMPLES = {wording(item.text) for _, found in prompts.FIND.examples for item in found.items}
#: The terms with which the examples frame a fact, which therefore say nothing of where it is from.
_COMMON = {
    term
    for term in _terms(" ".join(_EXAMPLES))
    if sum(term in _terms(example) for example in _EXAMPLES) > 1
}
#: The long terms that an example takes from its message.
_TELLTALES = {
    term
    for said, found in prompts.FIND.examples
    for item in found.items
    for term in _terms(said) & _terms(item.text)
    if len(term) >= _STEM
}


def _resolved(model: Model, reply: str, before: Sequence[str]) -> prompts.Resolved:
    context = "\n".join(before)[-WINDOW_CHARACTERS:]
    return _ask(model, prompts.RESOLVE, f"{context}\n{reply[:WINDOW_CHARACTERS]}")


def _ask(model: Model, prompt: Prompt[A], shown: str) -> A:
    asked: list[Message] = [{"role": "system", "content": prompt.instructions}]
    for question, example in prompt.examples:
        written = json.dumps(msgspec.to_builtins(example), ensure_ascii=False)
        asked += [{"role": "user", "content": question}, {"role": "assistant", "content": written}]
    reply = _reply(model, [*asked, {"role": "user", "content": shown}], prompt.shape)
    try:
        # Models put JSON in a fence, or say a word before it.
        return msgspec.json.decode(reply[reply.find("{") : reply.rfind("}") + 1], type=prompt.shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Unreadable from None


def _reply(model: Model, asked: list[Message], shape: type[msgspec.Struct]) -> str:
    if structured := getattr(model, "structured", None):
        # A server that cannot follow a schema refuses the request. It may still write JSON.
        with suppress(Invalid):
            return words_of(structured(asked, schema=_schema(shape)))
    return words_of(model(asked))


def _schema(shape: type[msgspec.Struct]) -> dict[str, Any]:
    """In the strict form that OpenAI's API asks for: every field typed, and no others."""
    shapes = msgspec.json.schema(shape)["$defs"]

    def strict(name: str) -> dict[str, Any]:
        fields = {key: {"type": "string"} | one for key, one in shapes[name]["properties"].items()}
        for field in fields.values():
            if "items" in field:
                field["items"] = strict(field["items"]["$ref"].rpartition("/")[2])
        return {
            "type": "object",
            "properties": fields,
            "required": list(fields),
            "additionalProperties": False,
        }

    return strict(shape.__name__)
