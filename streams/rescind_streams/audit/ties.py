"""Content that the ledger stores beside a record, or copies, is tied to where it came from (G6).

Format 1 did not record these ties. What it left loose is a warning, and only while that matters:
once the source is taken back, erased or restricted, and the content is still there.
"""

from bisect import bisect
from collections.abc import Iterator
from typing import NamedTuple

from rescind_schema.stored import events, rows
from rescind_schema.stored.events import Event
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import TAINTING, Cause, Outcome, Voice
from rescind_schema.values import canonical
from rescind_streams.audit import reach
from rescind_streams.audit.facts import Fact
from rescind_streams.audit.past import Past
from rescind_streams.audit.spill import Table
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch

_LEFT_BEHIND = "{} may hold content of {}, which was taken back, erased or restricted; erase it"


class _Loose(NamedTuple):
    """`holder` has content from `source`, and entry `seq` did not tie the two."""

    seq: int
    holder: int
    source: int


class Ties(Watch):
    invariant = Invariant.PROVENANCE

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        #: By session: the ids of its reads, and of the results in its timeline.
        self._reads: Table[int, list[int]] = past.spill.table(list)
        self._results: Table[int, list[int]] = past.spill.table(list)
        #: Each result that a rebuild copied and its copy, both ways.
        self._twins: Table[int, list[int]] = past.spill.table(list)
        #: The sessions whose application has changed their timeline.
        self._revised: Table[int, bool] = past.spill.table()
        self._loose: list[_Loose] = []
        self._loose_copies: dict[int, _Loose] = {}

    def see(self, event: Event) -> None:
        past = self.past
        match event:
            case events.Exposed(read) if read.session and not past.in_rebuild(read.id):
                self._reads[read.session].append(read.id)
            case events.ActionSettled(number) if number in past.results:
                self._kept_with(past.fact(number))
            case events.Recorded(node):
                self._recorded(node)
            case events.SessionRebuilt(rebuild):
                self._rebuilt(rebuild)
            case events.SessionRevised(revision):
                self._revised[revision.session] = True
            case events.CascadeBegan(cascade) if cascade.cause in TAINTING:
                self._taken_back(cascade)

    def finish(self) -> None:
        leaks = [loose for loose in self._loose if self._escapes(loose.holder, loose.source)]
        for loose in self._loose_copies.values():
            named = (n for n in self._originals(loose.holder) if self._is_named(self.past.fact(n)))
            leaks += [loose._replace(source=s) for s in named if self._escapes(loose.holder, s)]
        for seq, holder, source in {leak.holder: leak for leak in leaks}.values():
            self.tally.warn(Invariant.DELETION, seq, _LEFT_BEHIND, holder, source)

    def _recorded(self, node: Node) -> None:
        if node.voice is Voice.RESULT:
            self._results[node.session].append(node.id)
        if node.replays:
            self._twins[self.past.fact(node.replays).id].append(node.id)
            self._twins[node.id].append(node.replays)
        if node.answers:
            edges = {*node.parents, *node.exposures}
            for number in (node.answers, *self._read_during(self.past.fact(node.answers))):
                self.expect(number in edges, "result {} has no edge to {}", node.id, number)

    def _kept_with(self, action: Fact) -> None:
        """An action's edges are fixed before its tool runs, so its result must need no others."""
        for number in self._read_during(action):
            if self.past.format == 1:
                self._loose.append(_Loose(self.tally.seq, action.id, self.past.fact(number).id))
            else:
                message = "the result of {} has no edge to {}, which was read while its tool ran"
                self.expect(number in action.sources, message, action.id, number)

    def _read_during(self, action: Fact) -> Iterator[int]:
        reads = self._reads.get(action.born.session) or []
        for number in reads[bisect(reads, action.id) :]:
            yield from (record for record in self.past.reads[number].records if record != action.id)

    def _rebuilt(self, rebuild: rows.Rebuild) -> None:
        past, timeline = self.past, set(rebuild.timeline)
        results = [past.fact(number) for number in self._results[rebuild.session]]
        self._results[rebuild.session] = [fact.id for fact in results if fact.id in timeline]
        made = [fact for fact in results if fact.id >= rebuild.made_from]
        tied = {fact.born.replays for fact in made}
        dropped = [
            fact
            for fact in results
            if fact.id not in timeline and fact.id not in tied and not self._is_named(fact)
        ]
        for copy in made:
            if copy.born.replays:
                self.expect(True, "")
            elif original := next((old for old in dropped if self._copies(copy, old)), None):
                dropped.remove(original)
                if past.format == 1:
                    self._loose_copies[copy.id] = _Loose(self.tally.seq, copy.id, original.id)
                else:
                    known = copy.id in past.contents and original.id in past.contents
                    # A tool that is run again may repeat a result that the application had removed.
                    known &= rebuild.session not in self._revised
                    message = "{} is a copy of result {}, and is not tied to it"
                    self.expect(False if known else None, message, copy.id, original.id)

    def _copies(self, new: Fact, old: Fact) -> bool:
        """Whether both answer the same call with the same content, as far as can still be read."""
        mine, theirs = self.past.contents.get(new.id), self.past.contents.get(old.id)
        if mine and theirs and set(mine.outputs).isdisjoint(theirs.outputs):
            return False
        return any(
            again.outcome is Outcome.REPLAYED and self._same_call(again, first)
            for again in self.past.answered(new.born)
            for first in self.past.answered(old.born)
            if first.outcome is not Outcome.WITHHELD
        )

    def _same_call(self, one: Fact, other: Fact) -> bool:
        calls = [self.past.contents.get(action.id) for action in (one, other)]
        arguments = {canonical(call.arguments) for call in calls if call}
        return one.tool == other.tool and len(arguments) < 2

    def _taken_back(self, cascade: rows.Cascade) -> None:
        past, roots = self.past, set(cascade.roots)
        for root in map(past.fact, cascade.roots):
            results = [n for n in root.children if root in past.answered(past.facts[n].born)]
            for twin in (twin for n in (root.id, *results) for twin in self._twins.get(n) or ()):
                self._named_too(twin in roots or twin in results, twin, root)
            if root.born.origin and cascade.cause is Cause.ERASED:
                original = past.fact(root.born.origin)
                if past.format == 1:
                    self._loose.append(_Loose(self.tally.seq, original.id, root.id))
                elif not (original.erased or cascade.aged or cascade.spares):
                    self._named_too(original.id in roots, original.id, root)

    def _named_too(self, holds: bool, twin: int, root: Fact) -> None:
        message = "{} has the content of {}, and was not taken back with it"
        self.tally.expect(Invariant.DELETION, holds, message, twin, root.id)

    def _originals(self, copy: int) -> Iterator[int]:
        while loose := self._loose_copies.get(copy):
            yield (copy := loose.source)

    def _is_named(self, result: Fact) -> bool:
        return any(fact.named for fact in (result, *self.past.answered(result.born)))

    def _escapes(self, holder_id: int, source_id: int) -> bool:
        """Whether a tie between the two would have kept the first from somebody who can have it."""
        holder, source = self.past.fact(holder_id), self.past.fact(source_id)
        if holder.erased or source.erased:
            return not holder.erased
        if holder.dead or source.dead:
            return not holder.dead
        mine, theirs = self.past.contents.get(holder.id), self.past.contents.get(source.id)
        if mine and theirs and theirs.owner not in (None, mine.owner):
            return True
        return not reach.no_more_readers(holder.readers, source.readers)
