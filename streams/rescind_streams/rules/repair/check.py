"""Whether a memory that was exposed to something tainted made use of it. No model is used.

An echo always holds the memory. Beyond that, each of its sentences is compared with the best
passage of each sort of input (see `evidence` and `passages`). A memory is supported if clean
passages clearly say most of its sentences, and a tainted one is ahead in none of the others.
docs/benchmarks.md gives the error of these thresholds both ways.
"""

from collections.abc import Callable, Collection
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from rescind_schema import messages
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Hold
from rescind_streams.rules.context.sources import text_of
from rescind_streams.rules.repair.evidence import TAINTED_SORTS, Evidence, Sort
from rescind_streams.rules.text.echoes import Text, echoes, is_proof
from rescind_streams.rules.text.passages import Match, Sentence, luck, sentences_of

#: A turn or a result says a sentence if it has this share of it, and this share beyond luck.
_SAID, _BEYOND_LUCK = 0.14, 0.075
#: It must score this many times as much as any tainted passage,
_MARGIN = 1.6
#: and no tainted passage may have this share of its score in words that no clean input has.
_ONLY_TAINTED = 0.45
#: With this share of the sentence a tie will do, if no tainted passage adds this share to it.
_MOSTLY, _ADDED = 0.5, 0.3
#: Another memory was recalled for being alike, so it must say most, and by this margin.
_SECOND_HAND_MARGIN = 3.0
#: A minor sentence needs only this share, and a clean passage that is ahead.
_TOUCHED = 0.05
#: A sentence is plainly like a tainted passage that says this share, and more than any clean one.
_ALIKE = 0.35
#: It has a trace of one that says this share, unless a clean one scores this many times as much,
_FAINT, _FAINT_MARGIN = 0.15, 2.5
#: and of what only tainted inputs have, if that is this share of it and no clean passage says it.
_LOST = 0.1
#: It retells one that says this share, and scores this many times as much as any clean one.
_RETOLD, _RETOLD_MARGIN = 0.6, 2.0
#: Inputs of each sort that a judge is shown.
_SHOWN = 4


class Finding(NamedTuple):
    #: None if the memory is clean.
    hold: Hold | None
    #: There is evidence that it used what was taken back. Otherwise a hold is only a doubt.
    used: bool = False
    #: The clean input that says the most of it, or 0.
    support: int = 0


class Need(Enum):
    """What a record needs to be clean, beside having no echo."""

    #: It is not plainly like a tainted passage.
    NO_LIKENESS = auto()
    #: Also, no sentence has a trace of a tainted input that the clean ones do not explain.
    NO_TRACE = auto()
    #: It is not plainly like one, and clean passages say most of it.
    SUPPORT = auto()


def check(body: Body, evidence: Evidence, need: Need) -> Finding:
    text = text_of(body)
    echo = _echo(text, evidence)
    if echo is _Echo.PROVEN:
        return Finding(Hold.ECHO, used=True)
    inputs = evidence.passages(*Sort)
    scores = [_Scores(Sentence(terms, inputs), evidence) for terms in _sentences(body, text)]
    retold, alike = any(s.retells for s in scores), any(s.is_alike for s in scores)
    if echo is _Echo.WORDING:
        return Finding(Hold.ECHO, used=retold or any(s.is_explained for s in scores))
    if echo is _Echo.INDIRECT:
        return Finding(Hold.ECHO, used=retold)
    # An echo of the part of an input that was not read would be missed.
    if retold or alike or evidence.is_abridged():
        return Finding(Hold.RELATED, used=retold)
    if need is Need.SUPPORT and not _is_supported(scores):
        return Finding(Hold.UNSUPPORTED)
    if need is Need.NO_TRACE and any(s.has_a_trace() for s in scores):
        return Finding(Hold.RELATED)
    best = max((each.clean for each in scores), default=Match())
    return Finding(None, support=best.source)


def nearest(node: Node, evidence: Evidence) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """For a judge: the clean inputs that say the most of a memory, and the tainted ones.

    It is also shown tainted inputs that share no word with the memory.
    """
    body, inputs = evidence.inputs.tables.body(node), evidence.passages(*Sort)
    terms = frozenset().union(*_sentences(body, text_of(body)))
    whole = Sentence(terms, inputs)

    def best_first(*sorts: Sort) -> list[int]:
        said: dict[int, set[str]] = {}
        for passages in evidence.passages(*sorts):
            for _, source, term in passages.hits(terms):
                said.setdefault(source, set()).add(term)
        return sorted(said, key=lambda source: (-whole.weight(said[source]), source))[:_SHOWN]

    unlike = (source.id for source in islice(evidence.tainted(), _SHOWN))
    tainted = dict.fromkeys((*best_first(*TAINTED_SORTS), *unlike))
    return tuple(best_first(Sort.HEARD, Sort.RECALLED)), tuple(tainted)


def _sentences(body: Body, text: Text) -> list[frozenset[str]]:
    """A memory with no prose says what its other fields do."""
    prose = messages.text(body.message) if body.message else body.text
    return list(sentences_of(prose if text.length else " ".join(text.words)))


class _Echo(Enum):
    #: A value, a name or a whole passage of what is used.
    PROVEN = auto()
    #: A few of its words in a row, which may be chance.
    WORDING = auto()
    #: Something that came another way, or from what is only in doubt.
    INDIRECT = auto()


def _echo(text: Text, evidence: Evidence) -> _Echo | None:
    def repeats(sort: Sort, sound: Callable[[str], bool], *, proven: bool) -> bool:
        return any(
            not proven or is_proof(mark, text, source.text)
            for source in evidence.suspects(text, sort)
            for mark in echoes(text, source.text, sound)
        )

    if repeats(Sort.USED, sound := evidence.given_by_clean(), proven=False):
        return _Echo.PROVEN if repeats(Sort.USED, sound, proven=True) else _Echo.WORDING
    # The result of a tainted call may have had it from the same place, so it excuses nothing.
    surely_sound = evidence.given_by_clean(strictly=True)
    if any(repeats(sort, surely_sound, proven=sort is Sort.DOUBTED) for sort in TAINTED_SORTS):
        return _Echo.INDIRECT
    # A model may have worked a name or a number out from what it saw.
    loose = [value for value in text.values if not sound(value)]
    return _Echo.INDIRECT if evidence.model_said(loose) else None


class _Scores:
    """The best passage of each sort for one sentence."""

    def __init__(self, sentence: Sentence, evidence: Evidence) -> None:
        self._sentence, self._evidence = sentence, evidence
        self.whole = sentence.weight(sentence.terms)
        self.heard, self.recalled, self.used, doubted = (
            sentence.best(evidence.passages(sort)) for sort in Sort
        )
        self.clean = max(self.heard, self.recalled)
        self._rival = max(self.used, doubted)
        self.rival = self._rival.score

    @property
    def retells(self) -> bool:
        """One shared word is no proof, however short the sentence."""
        enough = max(_RETOLD * self.whole, _RETOLD_MARGIN * self.clean.score)
        return self.used.score >= enough and len(self.used.terms) > 1

    @property
    def is_alike(self) -> bool:
        return self._is_like(_ALIKE) and self.rival > self.clean.score

    @property
    def is_explained(self) -> bool:
        """With an echo of some wording, less likeness is proof enough."""
        return self.used.score > max(_ALIKE * self.whole, _MARGIN * self.clean.score)

    @property
    def is_touched(self) -> bool:
        return self.clean.score > max(_TOUCHED * self.whole, self.rival)

    def has_a_trace(self) -> bool:
        sentence, evidence, whole = self._sentence, self._evidence, self.whole
        if self.clean.terms == sentence.terms:
            return False
        if self._is_like(_FAINT) and _FAINT_MARGIN * self.rival > self.clean.score:
            return True
        lost = sentence.weight(filter(evidence.is_lost, sentence.terms))
        replied = sentence.weight(filter(evidence.was_replied, sentence.terms))
        return (lost > _LOST * whole or replied > _MOSTLY * whole) and not self.is_said()

    def is_said(self) -> bool:
        terms, heard, passages = self._sentence.terms, self.heard.score, self._evidence.passages
        if self.recalled.score > max(_MOSTLY * self.whole, _SECOND_HAND_MARGIN * self.rival):
            return True
        # A name alone does not say what is claimed of its bearer.
        if len(self.heard.terms) < min(len(terms), 2) or heard < self.rival:
            return False
        if heard > _MOSTLY * self.whole and self._added(self.heard.terms) < _ADDED * heard:
            return True
        beyond_luck = heard - luck(passages(Sort.HEARD))
        if heard <= max(_SAID * self.whole, _MARGIN * self.rival):
            return False
        clean = passages(Sort.HEARD, Sort.RECALLED)
        known = [term for term in terms if any(each.counts[term] for each in clean)]
        return (
            beyond_luck > _BEYOND_LUCK * self.whole and self._added(known) < _ONLY_TAINTED * heard
        )

    def _is_like(self, share: float) -> bool:
        several = len(self._rival.terms) >= min(len(self._sentence.terms), 2)
        return several and self.rival >= share * self.whole

    def _added(self, known: Collection[str]) -> float:
        """The best score of a tainted passage on the other terms."""
        return self._sentence.best(self._evidence.passages(*TAINTED_SORTS), without=known).score


def _is_supported(scores: list[_Scores]) -> bool:
    minor = [each for each in scores if not each.is_said()]
    most = 2 * sum(each.whole for each in minor) < sum(each.whole for each in scores)
    return most and all(each.is_touched for each in minor)
