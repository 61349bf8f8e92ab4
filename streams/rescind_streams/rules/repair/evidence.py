"""A memory's inputs, sorted by what a repair makes of them.

| Sort      | Inputs                                                                |
|-----------|-----------------------------------------------------------------------|
| heard     | clean turns and results                                               |
| recalled  | clean memories and observations                                       |
| used      | what this repair took back, and what it found to have used that       |
| doubted   | whatever else is tainted                                              |

A tool's result is tainted whenever its call is, yet it comes from outside. So it counts as heard
unless the call carried something in. A model's turn is no source of anything, and is in no sort
unless it was itself taken back.
"""

from bisect import insort
from collections.abc import Callable, Collection, Iterator
from enum import Enum, auto
from functools import cache

from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Hold, Voice
from rescind_streams.rules.context import blobs
from rescind_streams.rules.context.inputs import Inputs
from rescind_streams.rules.context.sources import Source
from rescind_streams.rules.lineage.ancestry import TAKEN_BACK, is_used
from rescind_streams.rules.text.echoes import Text, echoes
from rescind_streams.rules.text.exact import Exact
from rescind_streams.rules.text.passages import Passages, terms_of

#: For each word of a memory, so many of the latest tainted inputs that have it are compared whole.
_SUSPECTS = 32


class Sort(Enum):
    HEARD = auto()
    RECALLED = auto()
    USED = auto()
    DOUBTED = auto()


TAINTED_SORTS = (Sort.USED, Sort.DOUBTED)


class _Replies:
    """What tainted turns of models have said: their words, and those as terms."""

    def __init__(self) -> None:
        self.words, self.terms, self.values = set[str](), set[str](), set[str]()

    def add(self, text: Text) -> None:
        self.words |= text.vocabulary
        self.terms.update(terms_of(text.words))
        self.values.update(terms_of(list(text.values)))


class Evidence:
    """It holds while the taint of the inputs stays as it is. Inputs may be added meanwhile."""

    def __init__(
        self,
        inputs: Inputs,
        causes: Collection[int],
        below: "Evidence | None" = None,
        *,
        for_notes: bool = False,
    ) -> None:
        """`below` has the evidence of the base of `inputs`."""
        self._for_notes = for_notes
        self.inputs, self._causes = inputs, causes
        self._layers: list[Evidence] = [below, self] if below else [self]
        self._sorts: dict[Source, Sort] = {}
        self._passages = {sort: Passages() for sort in Sort}
        self._suspects: dict[tuple[Sort, str], list[Source]] = {}
        self._counted: int = below._counted if below else 0
        self._turns_seen = 0
        self._abridged = False
        self._unread_turns: list[int] = []
        self._replied = _Replies()

    def catch_up(self) -> None:
        """Sort the inputs that have been added since the last call."""
        missing, new = self.inputs.count() - self._counted, []
        for source in self.inputs.with_stem("") if missing else ():
            if not any(source in layer._sorts for layer in self._layers):
                new.append(source)
                if len(new) == missing:
                    break
        self._counted += missing
        for turn in map(self._node, self.inputs.newly_spoken(self._turns_seen)):
            self._turns_seen += 1
            if turn.reason in TAKEN_BACK:
                new += self.inputs.sources_in(turn.id)
            elif turn.tainted:
                self._unread_turns.append(turn.id)
        for source in sorted(new, key=lambda source: (source.id, source.action)):
            self._add(source)

    def sort_of(self, source: Source) -> Sort:
        return self._sorts.get(source) or self._layers[0]._sorts[source]

    def is_abridged(self) -> bool:
        """Whether only a short copy of some tainted input could be read."""
        return any(layer._abridged for layer in self._layers)

    def passages(self, *sorts: Sort) -> list[Passages]:
        return [layer._passages[sort] for layer in self._layers for sort in sorts]

    def suspects(self, text: Text, sort: Sort) -> Iterator[Source]:
        """The inputs of a tainted sort that share a word with a text."""
        lists = (
            each._suspects.get((sort, w), []) for each in self._layers for w in text.vocabulary
        )
        return iter({source for sources in lists for source in sources[-_SUSPECTS:]})

    def tainted(self) -> Iterator[Source]:
        """All inputs of the tainted sorts, newest first."""
        return (s for s in self.inputs.with_stem("") if self.sort_of(s) in TAINTED_SORTS)

    def given_by_clean(self, *, strictly: bool = False) -> Callable[[str], bool]:
        """For `echoes`. `strictly` leaves out the results of tainted calls."""
        if strictly:
            return self.inputs.given_by(lambda source: not self._node(source.id).tainted)
        return self.inputs.given_by(lambda source: self.sort_of(source) not in TAINTED_SORTS)

    def model_said(self, words: Collection[str]) -> bool:
        """Whether a tainted turn of a model has one of these words."""
        return any(not each.words.isdisjoint(words) for each in (self._replies() if words else ()))

    def is_lost(self, term: str) -> bool:
        """Whether only tainted inputs have it. Replies are wordy, so only their values count."""
        had = self._has(term, *TAINTED_SORTS) or any(term in e.values for e in self._replies())
        return had and not self._has(term, Sort.HEARD, Sort.RECALLED)

    def was_replied(self, term: str) -> bool:
        """Whether a tainted turn of a model has it, and no clean input."""
        had = any(term in each.terms for each in self._replies())
        return had and not self._has(term, Sort.HEARD, Sort.RECALLED)

    def add_copy(self, turn: Node, text: str, *, is_reply: bool) -> None:
        """Add what an erased turn said, as the application has it."""
        if not is_reply:
            self._add(Source(turn.id, Text(text), Exact(text)))
        elif turn.tainted:
            self._replied.add(Text(text))

    def _has(self, term: str, *sorts: Sort) -> bool:
        return any(each.counts[term] for each in self.passages(*sorts))

    def _replies(self) -> Iterator[_Replies]:
        for layer in self._layers:
            while layer._unread_turns:
                for source in self.inputs.sources_in(layer._unread_turns.pop()):
                    layer._replied.add(source.text)
            yield layer._replied

    def _node(self, number: int) -> Node:
        return self.inputs.tables.node(number)

    def _add(self, source: Source) -> None:
        node = self._node(source.id)
        if self._for_notes and node.noted and node.hold is Hold.DERIVED:
            # It went with its prompt, whatever it says. A hook may say the same after each prompt.
            self._sorts[source] = Sort.DOUBTED
            return
        if self._is_doubtful(source, node):
            sort = Sort.USED if is_used(node, self._causes) else Sort.DOUBTED
            self._abridged |= bool(blobs.pieces(self.inputs.tables, node.id))
            for word in source.text.vocabulary:
                insort(self._suspects.setdefault((sort, word), []), source, key=lambda s: s.id)
        else:
            sort = Sort.HEARD if source.action or node.voice else Sort.RECALLED
        self._sorts[source] = sort
        handed = {term for text in source.handed for term in terms_of(text.words)}
        terms = ["" if term in handed else term for term in terms_of(source.text.words)]
        in_conversation = node.voice is Voice.INPUT
        self._passages[sort].add(node.session if in_conversation else node.id, node.id, terms)

    def _is_doubtful(self, source: Source, node: Node) -> bool:
        if not node.tainted or not source.action or node.sender or node.reason in TAKEN_BACK:
            return node.tainted
        action = self._node(source.action)
        drawn_on = (*action.parents, *(node.exposures if node is not action else ()))
        for above in (action, *map(self._node, drawn_on)):
            incidental = above.deed or above.is_spoken
            if above.reason in TAKEN_BACK or (above.tainted and not incidental):
                return True
        return self._carries(source.handed[0], before=action.id)

    def _carries(self, arguments: Text, *, before: int) -> bool:
        """Whether a call's arguments echo a tainted input that came before it."""

        @cache
        def doubtful(source: Source) -> bool:
            node = self._node(source.id)
            return node.tainted and (not source.action or node.reason in TAKEN_BACK)

        sound = self.inputs.given_by(lambda source: source.id < before and not doubtful(source))
        suspects = (s for sort in TAINTED_SORTS for s in self.suspects(arguments, sort))
        return any(
            echoes(arguments, source.text, sound)
            for source in suspects
            if source.id < before and doubtful(source)
        )
