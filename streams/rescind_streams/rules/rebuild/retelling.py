"""Which of a session's texts a message draws on, when the application has written it.

Such a note has no lineage but its wording. It draws on the first text to have one of its words, and
on those that say the most of one of its sentences. Replies are wordy, so of their words only names
and numbers count alone. docs/benchmarks.md gives the error both ways.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rescind_schema import messages
from rescind_schema.messages.redactions import unmasked
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Voice
from rescind_streams.rules.context.sources import text_of
from rescind_streams.rules.lineage.ancestry import TAKEN_BACK
from rescind_streams.rules.rebuild.alignment import Stored
from rescind_streams.rules.text.echoes import Text
from rescind_streams.rules.text.passages import Passages, Sentence, sentences_of, terms_of
from rescind_streams.state.tables import Tables

#: A sentence draws on a text that says this share of it, unless another says so many times as much.
_SHARE, _MARGIN = 0.15, 1.6
#: A reply has to say this share, and more than any text before it.
_REPLY_SHARE = 0.35


class _Said(NamedTuple):
    node: Node
    text: Text
    is_reply: bool


class Wording:
    """The texts of some turns and of the records that they saw. Sound ones count as earlier."""

    def __init__(self, tables: Tables, turns: Iterable[Stored]) -> None:
        self._said = sorted(_said_in(tables, turns), key=lambda e: (e.node.tainted, e.node.id))
        self._passages = Passages()
        #: By a term, the first text in which it counts.
        self._first: dict[str, Node] = {}
        sound: set[str] = set()
        for at, (node, text, is_reply) in enumerate(self._said):
            self._passages.add(at, at, terms := terms_of(text.words))
            for word, term in zip(text.words, terms, strict=True):
                counts = term and (not is_reply or word in text.values)
                if counts and not (node.tainted and term in sound):
                    self._first.setdefault(term, node)
            sound.update(() if node.tainted else terms)

    def is_lost(self, word: str) -> bool:
        """Whether it tells of what was taken back."""
        return any(node.tainted for node in self._first_with(word))

    def drawn_on(self, text: str) -> list[Node]:
        alike = (node for terms in sentences_of(text) for node in self._like(terms))
        return sorted({*self._first_with(text), *alike}, key=lambda node: node.id)

    def may_retell(self, text: str) -> bool:
        """Whether it draws on what was taken back."""
        return any(node.tainted for node in self.drawn_on(text))

    def _first_with(self, words: str) -> Iterator[Node]:
        return filter(None, map(self._first.get, terms_of(Text(words).words)))

    def _like(self, terms: frozenset[str]) -> Iterator[Node]:
        shared: defaultdict[int, set[str]] = defaultdict(set)
        for _, at, term in self._passages.hits(terms):
            shared[at].add(term)
        sentence = Sentence(terms, [self._passages])
        scores = {at: sentence.weight(shared[at]) for at in sorted(shared)}
        whole, best = sentence.weight(terms), max(scores, key=scores.__getitem__, default=0)
        for at, score in scores.items():
            node, _, is_reply = self._said[at]
            if is_reply:
                is_like = at == best and score >= _REPLY_SHARE * whole
            else:
                is_like = score >= _SHARE * whole and _MARGIN * score > scores[best]
            if is_like and len(shared[at]) >= min(len(terms), 2):
                yield node


def is_source(tables: Tables, turn: Node) -> bool:
    """Whether it is no mere reply. The first to see an erased record is all that is left of it."""
    is_reply = turn.voice in (Voice.MODEL, Voice.RESULT) and turn.reason not in TAKEN_BACK
    return not is_reply or any(node.erased for node in _read_by(tables, turn))


def _said_in(tables: Tables, turns: Iterable[Stored]) -> Iterator[_Said]:
    read: set[Node] = set()
    for turn, message in turns:
        read.update(_read_by(tables, turn))
        yield _Said(turn, Text(unmasked(messages.text(message))), not is_source(tables, turn))
    yield from (_Said(node, text_of(tables.body(node)), False) for node in read)


def _read_by(tables: Tables, turn: Node) -> Iterator[Node]:
    above = map(tables.node, (*turn.parents, *turn.exposures))
    return (n for n in above if n.session != turn.session or not (n.voice or n.deed))
