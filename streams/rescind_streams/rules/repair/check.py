"""Whether a memory that was exposed to something tainted made use of it. No model is used.

An echo always holds the memory. Beyond that, each of its sentences is compared with the best
passage of each sort of input (see `evidence` and `passages`), and the worst sentence decides.
docs/benchmarks.md gives the error of these thresholds both ways.
"""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Hold
from rescind_streams.rules.context.sources import text_of
from rescind_streams.rules.repair.evidence import TAINTED_SORTS, Evidence, Sort
from rescind_streams.rules.text.echoes import Text, echoes
from rescind_streams.rules.text.passages import Sentence, sentences_of

#: A sentence is supported if a turn or a result says this share of it,
_SUPPORTED = 0.2
#: or this share if it is another memory, which was recalled for being alike.
_SECOND_HAND = 0.5
#: Also, the clean passage must score this many times as much as any tainted one,
_MARGIN = 1.5
#: or else just more, while no tainted one adds more than this share to what it says.
_ADDED = 0.3
#: It is plainly like a tainted passage that says this share of it, and more than any clean one.
_ALIKE = 0.3
#: It used one that says this share of it, and scores this many times as much as any clean one.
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


def check(node: Node, evidence: Evidence, *, needs_support: bool) -> Finding:
    """Without `needs_support`, only an echo or plain likeness holds a memory."""
    body = evidence.inputs.tables.body(node)
    text = text_of(body)
    if found := _echo(text, evidence):
        return found
    if evidence.is_abridged():
        return Finding(Hold.RELATED)  # An echo of the part that was not read would be missed.
    inputs = evidence.passages(*Sort)
    findings = [
        _judge(Sentence(terms, inputs), evidence, needs_support=needs_support)
        for terms in _sentences(body.text, text)
    ]
    unsaid = Finding(Hold.UNSUPPORTED if needs_support else None)
    return max(findings, key=_gravity, default=unsaid)


def nearest(node: Node, evidence: Evidence) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """For a judge: the clean inputs that say the most of a memory, and the tainted ones.

    It is also shown tainted inputs that share no word with the memory.
    """
    body, inputs = evidence.inputs.tables.body(node), evidence.passages(*Sort)
    terms = frozenset().union(*_sentences(body.text, text_of(body)))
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


def _sentences(prose: str, text: Text) -> list[frozenset[str]]:
    """A memory with no prose says what its other fields do."""
    return list(sentences_of(prose if text.length else " ".join(text.words)))


def _echo(text: Text, evidence: Evidence) -> Finding | None:
    def repeats(sort: Sort, sound: Callable[[str], bool]) -> bool:
        return any(echoes(text, source.text, sound) for source in evidence.suspects(text, sort))

    if repeats(Sort.USED, sound := evidence.given_by_clean()):
        return Finding(Hold.ECHO, used=True)
    # The result of a tainted call may have had it from the same place, so it excuses nothing.
    surely_sound = evidence.given_by_clean(strictly=True)
    if any(repeats(sort, surely_sound) for sort in TAINTED_SORTS):
        return Finding(Hold.ECHO)
    # A model may have worked a name or a number out from what it saw.
    loose = [value for value in text.values if not sound(value)]
    return Finding(Hold.ECHO) if evidence.model_said(loose) else None


def _judge(sentence: Sentence, evidence: Evidence, *, needs_support: bool) -> Finding:
    heard, recalled, used, doubted = (sentence.best(evidence.passages(sort)) for sort in Sort)
    whole = sentence.weight(sentence.terms)
    clean = max(heard, recalled, key=lambda match: match.score)
    rival = max(used.score, doubted.score)
    if used.score >= max(_RETOLD * whole, _RETOLD_MARGIN * clean.score):
        return Finding(Hold.RELATED, used=True)
    if rival >= _ALIKE * whole and rival > clean.score:
        return Finding(Hold.RELATED)
    if not needs_support:
        return Finding(None, support=clean.source)
    added = sentence.best(evidence.passages(*TAINTED_SORTS), without=clean.terms).score
    enough = heard.score > _SUPPORTED * whole or recalled.score > _SECOND_HAND * whole
    ahead = clean.score > _MARGIN * rival or (clean.score >= rival and added < _ADDED * clean.score)
    return Finding(None if enough and ahead else Hold.UNSUPPORTED, support=clean.source)


def _gravity(finding: Finding) -> tuple[bool, bool, bool]:
    return finding.used, finding.hold is Hold.RELATED, finding.hold is not None
