"""What a repair makes of a record that comes from something which it has tainted.

| Verdict  | When                                              | Passes on through            |
|----------|---------------------------------------------------|------------------------------|
| used     | It cites, echoes or retells what is used.         | every link                   |
| in doubt | It saw what is used, and no clean input says it.  | parents, echoes and likeness |
| clean    | Anything else.                                    | nothing                      |

What was taken back counts as used. Memories, observations and an application's notes are checked.
Any other turn, an action or a result may hold anything that its writer saw, and so has the worst
verdict of its sources (G5).

Both the walk of a cascade and a healing ask here, in log order, so a record's inputs have their
verdicts before it does.
"""

from collections.abc import Collection
from typing import NamedTuple

from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.vocabulary import MEMORIES, Clear, Grounds, Hold
from rescind_streams.rules.context.inputs import Inputs
from rescind_streams.rules.context.layers import Kept
from rescind_streams.rules.context.sources import text_of
from rescind_streams.rules.context.timeline import PastTimeline
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage.ancestry import has_aged, is_used
from rescind_streams.rules.repair import rederive
from rescind_streams.rules.repair.check import Finding, Need, check
from rescind_streams.rules.repair.evidence import Evidence

#: Checking a memory's words takes about as long as following this many edges.
CHECK_COST = 8
#: A session, its `base`, and the causes that are asked about.
_Key = tuple[int, int, frozenset[int]]


class Verdict(NamedTuple):
    #: Why it is clean. None if it is not.
    grounds: Grounds | None = None
    used: bool = False
    hold: Hold | None = None
    #: The clean input that says the most of it, or 0.
    support: int = 0


class _Left(NamedTuple):
    """What a step of the cascade or healing `work` had read, with the log as far as `since`."""

    work: int
    since: int
    last: int
    sessions: dict[_Key, Evidence]


def is_checked(node: Node) -> bool:
    """Whether its own words can clear it. A confirmed copy shares the fate of its original."""
    return not (node.is_transcribed or node.answers or node.origin)


def record(draft: Draft, node: Node, verdict: Verdict, causes: Collection[int]) -> None:
    """Store with a tainted record why these cascades hold it."""
    doubts = set(node.doubts).difference(causes).union(() if verdict.used else causes)
    weighed = events.Weighed(node.id, verdict.hold, tuple(sorted(doubts)))
    if (weighed.hold, weighed.doubts) != (node.hold, node.doubts):
        draft.emit(weighed)


class Verdicts:
    """For one step. It keeps what it has read of each session, and can hand that on."""

    def __init__(self, draft: Draft, level: Clear) -> None:
        self._draft, self._level = draft, level
        self._sessions: dict[_Key, Evidence] = {}
        self._inherited: dict[_Key, Evidence] = {}
        self._unread: dict[int, bool] = {}
        #: The last record that it has gathered evidence for.
        self._last = 0

    def take_over(self, work: int, decided: int) -> None:
        """Go on with an earlier step's evidence, if only that repair has changed a taint since.

        Otherwise each step would read a long session from its start. `decided` is the repair's
        cursor, which is behind the evidence if that step lost a race.
        """
        kept = Kept.of(self._draft)
        left, kept.verdicts = kept.verdicts, None
        kept.make_room()
        if not isinstance(left, _Left) or left.work != work or left.last > decided:
            return
        if all(_leaves_alone(row, work) for row in self._draft.scan(left.since)):
            self._inherited = left.sessions

    def hand_on(self, work: int) -> None:
        committed = self._draft.store.head.last_id
        if self._sessions and self._last <= committed:
            Kept.of(self._draft).verdicts = _Left(work, committed, self._last, self._sessions)

    def on(self, node: Node, causes: Collection[int], reached: Collection[Node]) -> Verdict:
        """`reached` are those of its sources that one of the cascades in `causes` holds."""
        used = {source.id for source in reached if is_used(source, causes)}
        if not is_checked(node):
            return Verdict(used=bool(used))
        if self._level is Clear.EXACT and rederive.comes_out_the_same(self._draft, node):
            return Verdict(Grounds.EXACT)
        if not used.isdisjoint(node.parents):
            return Verdict(used=True, hold=Hold.DERIVED)
        need = _need_of(node) if used and self._level is Clear.SUPPORTED else Need.NO_LIKENESS
        found = self._check(node, causes, need)
        if found.used and used:
            return Verdict(used=True, hold=found.hold)
        if any(source.id in node.parents for source in reached):
            return Verdict(hold=Hold.DERIVED)
        if found.hold or self._level is Clear.EXACT:
            return Verdict(hold=found.hold or Hold.UNPROVEN)
        grounds = Grounds.SUPPORTED if need is Need.SUPPORT else Grounds.UNRELATED
        return Verdict(grounds, support=found.support)

    def evidence(self, node: Node, causes: Collection[int]) -> Evidence:
        """While a timeline only grows, each of its memories has the inputs of the one before."""
        draft = self._draft
        if not node.session or node.transaction or node.stands_for:
            evidence = Evidence(Inputs.of(draft, node), causes)
        else:
            # The application wrote a note, and may still have what has left the timeline.
            session = draft.need(rows.Session, node.session)
            base = -1 if node.noted else PastTimeline(draft, session, node.id).session.base
            if (key := (node.session, base, frozenset(causes))) not in self._sessions:
                self._sessions[key] = self._inherited.get(key) or Evidence(
                    Inputs(draft), causes, for_notes=node.noted
                )
            shared = self._sessions[key]
            shared.inputs.tables, self._last = draft, node.id
            if node.noted:
                shared.inputs.take_session(node.session, node.id)
            else:
                shared.inputs.take(map(draft.node, node.exposures))
            shared.catch_up()
            if not node.parents:
                return shared
            cited = Inputs(draft, shared.inputs).take(map(draft.node, node.parents))
            evidence = Evidence(cited, causes, shared)
        evidence.catch_up()
        return evidence

    def _check(self, node: Node, causes: Collection[int], need: Need) -> Finding:
        """Retention may have destroyed the memory, or what it has to be compared with."""
        needs_support = need is Need.SUPPORT
        echoed = [each for each in map(self._draft.node, node.echoes) if each.tainted]
        if any(node.erased or self._is_lost(each) for each in echoed):
            return Finding(Hold.ECHO)
        if node.erased:
            return Finding(Hold.UNSUPPORTED if needs_support else None)
        evidence = self.evidence(node, causes)
        found = check(self._draft.body(node), evidence, need)
        if needs_support and not found.hold and any(map(self._is_unread, causes)):
            # A value that it has from nowhere may be from what can no longer be read.
            values = text_of(self._draft.body(node)).values
            if not all(map(evidence.given_by_clean(strictly=True), values)):
                return Finding(Hold.UNSUPPORTED)
        return found

    def _is_unread(self, cause: int) -> bool:
        """Whether some of what a cascade took back can no longer be read."""
        if cause not in self._unread:
            cascade = self._draft.need(rows.Cascade, cause)
            roots = map(self._draft.node, cascade.roots if self._draft.includes else ())
            self._unread[cause] = cascade.unread or any(map(self._is_lost, roots))
        return self._unread[cause]

    def _is_lost(self, node: Node) -> bool:
        """A link's content is in its source, and may go at any moment of a repair."""
        if node.link and not node.erased:
            body = self._draft.body(node)
            return not body.text and body.value is None
        return has_aged(node)


def _need_of(node: Node) -> Need:
    """An observation or a note is its own source, so no other input has to say it."""
    if node.kind in MEMORIES:
        return Need.SUPPORT
    return Need.NO_TRACE if node.noted else Need.NO_LIKENESS


def _leaves_alone(row: rows.Row, work: int) -> bool:
    """False if a row shows that some other repair has been at work."""
    if isinstance(row, rows.Step):
        return row.cascade == work
    return row.healing == work if isinstance(row, rows.HealingStep) else True
