"""Whether the recorded grounds for sparing a record, or for giving it back, can hold."""

from collections.abc import Collection

from rescind_schema.stored.vocabulary import Clear, Grounds
from rescind_streams.audit.echoes import echoed, inputs_of
from rescind_streams.audit.facts import Fact
from rescind_streams.audit.past import Past


class Sparing:
    def __init__(self, past: Past) -> None:
        self._past = past
        #: By cascade, once it has been asked: its roots, and the codes in them.
        self._roots: dict[int, tuple[frozenset[int], frozenset[str]]] = {}

    def is_named(self, fact: Fact, cause: int) -> bool:
        return fact.id in self._named(cause)[0]

    def flaw(
        self, fact: Fact, grounds: Grounds, causes: Collection[int], level: Clear, *, judged: bool
    ) -> str:
        """What is wrong with a check's finding that a record owes nothing to these cascades."""
        past = self._past
        if fact.born.is_transcribed or (past.format > 2 and fact.born.answers):
            return "no check can clear a turn, an action or a result"
        if grounds is Grounds.EXACT:
            return ""
        # An observation is its own source, and so is a memory that only saw what is in doubt.
        saw_use = any(past.fact(source).used_by(causes) for source in fact.sources)
        enough = {level.value, *(() if fact.is_memory and saw_use else (Grounds.UNRELATED,))}
        if level is Clear.EXACT or not (judged if grounds is Grounds.JUDGED else grounds in enough):
            return "that is not what was asked for"
        if any(past.fact(parent).causes.intersection(causes) for parent in fact.born.parents):
            return "it was declared to derive from what is still tainted"
        return "it repeats what was taken back" if self._repeats(fact, causes) else ""

    def _repeats(self, fact: Fact, causes: Collection[int]) -> bool:
        past = self._past
        own = content.codes if (content := past.contents.get(fact.id)) else ()
        if not (codes := {c for cause in causes for c in self._named(cause)[1].intersection(own)}):
            return False
        inputs = inputs_of(past, fact.sources)
        if past.format > 2:
            # The result of a tainted call no longer excuses a value.
            inputs = [each for each in inputs if self._carries(each) or not each.marked]
        return echoed(past, codes, inputs, self._carries) is not None

    def _carries(self, fact: Fact) -> bool:
        """A tool's answer comes from outside, even if a tainted turn asked for it."""
        if fact.born.deed or self._past.answered(fact.born):
            return not fact.born.deed and fact.named
        return fact.dead and fact.marked

    def _named(self, cause: int) -> tuple[frozenset[int], frozenset[str]]:
        if cause not in self._roots:
            roots, contents = self._past.cascades[cause].roots, self._past.contents
            codes = (code for root in roots if root in contents for code in contents[root].codes)
            self._roots[cause] = frozenset(roots), frozenset(codes)
        return self._roots[cause]
