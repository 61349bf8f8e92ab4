"""Whether a memory that was exposed to something tainted made use of it. No model is used.

An echo always holds the memory. Beyond that, the check weighs words: a word that few of the
memory's inputs have weighs more, and an input *says* the share of the memory's weight that it has.
docs/benchmarks.md gives the error of these thresholds both ways.
"""

from collections.abc import Callable
from functools import cache
from itertools import islice
from math import log
from typing import NamedTuple

from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import Clear, Hold, Voice
from rescind_streams.rules.context.inputs import Inputs
from rescind_streams.rules.context.sources import Source, stem, text_of
from rescind_streams.rules.lineage.ancestry import TAKEN_BACK
from rescind_streams.rules.text.echoes import Text, echoes

#: A memory is supported if its clean inputs say this much of it,
_SUPPORTED = 0.25
#: or this much if the best of them is another memory, which was recalled for being alike.
_SECOND_HAND = 0.5
#: Also, the best must say this many times as much as any tainted input,
_MARGIN = 1.5
#: or else just more, while none of those adds more than this share to what the clean ones say.
_ADDED = 0.3
#: It is about the same thing as a tainted input if either says this much of the other.
_RELATED = 0.4
#: Clean inputs that count together, since a fact is often spread over a question and its answer.
_TOGETHER = 2
#: A word that more inputs have than this says nothing, and is not worth looking up.
_COMMON = 200
#: Inputs of each sort that a judge is shown.
_SHOWN = 4


class Finding(NamedTuple):
    #: None if the memory may be cleared.
    hold: Hold | None
    #: The inputs of each sort that say the most of it, best first.
    clean: tuple[int, ...] = ()
    tainted: tuple[int, ...] = ()

    @property
    def is_open(self) -> bool:
        """Whether a judge may say otherwise."""
        return self.hold is not Hold.ECHO


def check(node: Node, inputs: Inputs, level: Clear, *, judged: bool = False) -> Finding:
    """A judge is also shown tainted inputs that share no word with the memory."""
    text, doubts = text_of(inputs.tables.body(node)), _Doubts(inputs)
    weights, said = _weigh(text.words[: text.length] or text.words, inputs)
    ranked = sorted(said, key=lambda source: -sum(map(weights.__getitem__, said[source])))
    clean = [source for source in ranked if not doubts.about(source)]
    tainted = [*(source for source in ranked if doubts.about(source)), *doubts.named_turns()]
    sound = inputs.given_by(lambda source: not doubts.about(source))
    unlike = filter(doubts.about, inputs.with_stem("")) if judged else ()
    shown = [
        tuple(dict.fromkeys(source.id for source in found))
        for found in (clean[:_SHOWN], (*tainted[:_SHOWN], *islice(unlike, _SHOWN)))
    ]
    # Its other fields say nothing, so an input that only they repeat has not been found yet.
    beside = {source for word in text.words[text.length :] for source in inputs.with_stem(word)}
    suspects = [*tainted, *filter(doubts.about, beside)]
    if any(echoes(text, each.text, sound) for each in suspects) or doubts.passed_on(text, sound):
        return Finding(Hold.ECHO, *shown)

    if doubts.unread():
        return Finding(Hold.RELATED, *shown)

    def share(stems: set[str]) -> float:
        return sum(weights.get(each, 0.0) for each in stems) / (sum(weights.values()) or 1.0)

    supported = {each for source in clean[:_TOGETHER] for each in said[source]}
    support, best = share(supported), share(said[clean[0]]) if clean else 0.0
    rival = max((share(_stems(source.text)) for source in tainted), default=0.0)
    added = max((share(_stems(source.text) - supported) for source in tainted), default=0.0)
    first_hand = clean and (clean[0].action or inputs.tables.node(clean[0].id).voice)
    repeated = max((_repeats(text, source.text, inputs, sound) for source in tainted), default=0.0)
    if repeated >= _RELATED:
        return Finding(Hold.RELATED, *shown)
    enough = support > (_SUPPORTED if first_hand else _SECOND_HAND)
    if enough and (best > _MARGIN * rival or (best > rival and added < _ADDED * support)):
        return Finding(None, *shown)
    if level is Clear.SUPPORTED:
        return Finding(Hold.UNSUPPORTED, *shown)
    return Finding(Hold.RELATED if rival >= _SUPPORTED else None, *shown)


def _stems(text: Text) -> set[str]:
    return set(map(stem, text.vocabulary))


def _weight(inputs: Inputs, word: str) -> float:
    count = inputs.count_with(word)
    return 0.0 if count > _COMMON else log(1 + (inputs.count() + 1) / (count + 1))


def _weigh(words: list[str], inputs: Inputs) -> tuple[dict[str, float], dict[Source, set[str]]]:
    """The weight of each of a memory's stems, and the stems that each input has."""
    weights = {each: _weight(inputs, each) for each in sorted(set(map(stem, words)))}
    said: dict[Source, set[str]] = {}
    for each, weight in weights.items():
        for source in inputs.with_stem(each) if weight else ():
            if not any(each in _stems(handed) for handed in source.handed):
                said.setdefault(source, set()).add(each)
    return weights, said


def _repeats(text: Text, doubtful: Text, inputs: Inputs, sound: Callable[[str], bool]) -> float:
    """How much of a tainted input a memory has from it alone. A long memory cannot hide that."""
    mine = _stems(text)
    alone = [word for word in doubtful.vocabulary if stem(word) in mine and not sound(word)]
    if not alone:
        return 0.0
    whole = sum(_weight(inputs, each) for each in sorted(_stems(doubtful)))
    return sum(_weight(inputs, each) for each in sorted(set(map(stem, alone)))) / (whole or 1.0)


class _Doubts:
    """Which of a memory's inputs may carry what was taken back."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._node = inputs, inputs.tables.node
        spoken = (self._node(n) for n in inputs.spoken())
        self._spoken = [turn for turn in spoken if turn.tainted]
        self.about = cache(self._is_doubtful)

    def named_turns(self) -> list[Source]:
        """The model's turns that were themselves taken back."""
        named = (turn for turn in self._spoken if turn.reason in TAKEN_BACK)
        return [source for turn in named for source in self._inputs.sources_in(turn.id)]

    def unread(self) -> bool:
        """Whether a doubtful input is abridged, so that an echo of the rest would be missed."""
        return any(map(self.about, self._inputs.abridged()))

    def passed_on(self, text: Text, sound: Callable[[str], bool]) -> bool:
        """Whether a name or a number came from a tainted turn, which may have worked it out."""
        loose = {value for value in text.values if not sound(value)}
        sources = (s for turn in self._spoken if loose for s in self._inputs.sources_in(turn.id))
        return any(not loose.isdisjoint(source.text.vocabulary) for source in sources)

    def _is_doubtful(self, source: Source) -> bool:
        """A result comes from outside. It is doubted only if its call carried something in."""
        node = self._node(source.id)
        if not node.tainted or not source.action or node.reason in TAKEN_BACK:
            return node.tainted
        action = self._node(source.action)
        drawn_on = (*action.parents, *(node.exposures if node is not action else ()))
        for above in (action, *map(self._node, drawn_on)):
            incidental = above.deed or above.voice is Voice.MODEL
            if above.reason in TAKEN_BACK or (above.tainted and not incidental):
                return True
        return self._carries(source.handed[0], before=action.id)

    def _carries(self, arguments: Text, *, before: int) -> bool:
        def outside(source: Source) -> bool:
            return source.id < before and self._node(source.id).reason not in TAKEN_BACK

        def doubtful(source: Source) -> bool:
            return (
                source.id < before
                and self._node(source.id).tainted
                and not (source.action and outside(source))
            )

        sound = self._inputs.given_by(lambda source: source.id < before and not doubtful(source))
        sources = {s for word in arguments.vocabulary for s in self._inputs.with_stem(word)}
        return any(echoes(arguments, source.text, sound) for source in filter(doubtful, sources))
