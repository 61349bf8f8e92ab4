"""Recall behind a consensus check, after A-MemGuard (arXiv 2510.02373)."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Unpack, cast

from msgspec.structs import replace

from rescind._handles.agent import Agent, Session
from rescind._handles.reading import Filters, RecallOptions, Viewpoint
from rescind._handles.space import Space
from rescind.guard._candidates import Statement, choose, lineages, statements
from rescind.guard._consensus import Standing, opponents, sides, standings
from rescind.guard._methods import Conflicts, Method, NoVerdict, derive
from rescind.models import Model
from rescind_schema import limits
from rescind_schema.api import queries
from rescind_schema.api.records import Record
from rescind_schema.errors import Invalid, NotFound, Unavailable
from rescind_schema.stored.vocabulary import LIVE, Kind

#: Records recalled for each one that is compared, so that copies cannot hide the rest.
_CANDIDATES_A_PLACE = 8
_MAX_LIMIT = limits.WITNESSED_RECORDS // _CANDIDATES_A_PLACE
_FEWEST_LINEAGES = 2


@dataclass(frozen=True)
class Withheld:
    """A memory that the guard kept from the agent."""

    record: Record
    """The memory."""
    path: str
    """Its text, and what the guard's model concluded from it."""
    reason: Standing
    """`outweighed`, or `contested` when both sides weigh the same."""
    against: list[Record]
    """The records that contradict it."""
    lesson: Record | None = None
    """What was learned. Only what was outweighed teaches a lesson."""


@dataclass(frozen=True)
class Contest:
    """Two sides of equal weight. Only a person can tell which is right, and revoke the other."""

    one: list[Record]
    """The side of the memory that was recalled first."""
    other: list[Record]
    """The memories that contradict it."""


@dataclass(frozen=True)
class Verdict:
    """Give a model only `kept`, and `unchecked` if you accept that: the rest is not tracked."""

    kept: list[Record] = field(default_factory=list)
    """Nothing else that was recalled contradicts these with as much weight."""
    withheld: list[Withheld] = field(default_factory=list)
    """What was outweighed or is contested."""
    unchecked: list[Record] = field(default_factory=list)
    """All that was recalled, if no check could be made: there were fewer than two origins, the
    method could not tell, or the model was unavailable."""
    unchecked_because: str | None = None
    """Why no check was made. None if one was."""
    contests: list[Contest] = field(default_factory=list)
    """The disagreements that the guard could not settle, for a person."""


class Guard:
    """Recalls memories, and withholds those that independent sources contradict.

    It compares the best `limit` memories, counting copies as one. If they have too few origins, it
    adds the best of other origins from eight times as many. Each side of a conflict weighs `1 -
    prod(1 - authority)` over its origins. A tie is tried again with twice as many memories.

    Args:
        memory: The agent or the session to recall through.
        method: Finds the conflicts: `Judge(model)`, `Entailment()`, `Clusters()`, or a function of
            a query and some texts that returns the pairs of positions that conflict.
        model: A chat model that first draws a conclusion from each memory, which is compared too.
            Without it, the memories are compared as they stand.
        quarantine: The space. If it is given, what was outweighed is also put in quarantine, with
            all that came from it.
    """

    def __init__(
        self,
        memory: Agent | Session,
        method: Method,
        *,
        model: Model | None = None,
        quarantine: Space | None = None,
    ) -> None:
        if not isinstance(memory, Agent | Session):
            raise Invalid("a guard stands in front of an agent or a session")
        if not callable(method):
            raise Invalid("method takes Judge(model), Entailment(), Clusters() or a callable")
        if not isinstance(quarantine, Space | None):
            raise Invalid("quarantine takes the space, since only the operator may quarantine")
        self._memory, self._method, self._model, self._operator = memory, method, model, quarantine
        # Candidates are read outside the session, so that what is withheld is no exposure of it.
        self._untracked = memory.agent if isinstance(memory, Session) else memory

    def recall(self, query: str, *, limit: int = 4, **options: Unpack[RecallOptions]) -> Verdict:
        """The memories that best match a query, split into those kept and those withheld.

        Args:
            query: Plain text.
            limit: The most memories to keep, from 2 to 16.
            **options: The other keywords of `Agent.recall`: see `RecallOptions`. The guard chooses
                the `order` itself.
        """
        if not isinstance(limit, int) or not _FEWEST_LINEAGES <= limit <= _MAX_LIMIT:
            raise Invalid(f"a guard compares from {_FEWEST_LINEAGES} to {_MAX_LIMIT} memories")
        viewpoint = {name: v for name, v in options.items() if name in Viewpoint.__annotations__}
        candidates = self._candidates(query, limit, dict(options), viewpoint)
        heard = choose(candidates, limit)
        try:
            if lineages(heard) < _FEWEST_LINEAGES:
                raise NoVerdict("fewer than two independent lineages were recalled")
            paths, conflicts, judged = self._weigh(query, heard)
            # What would break a tie may have ranked just too low to be heard.
            if Standing.CONTESTED in judged and len(candidates) > len(heard):
                heard = choose(candidates, 2 * limit)
                paths, conflicts, judged = self._weigh(query, heard)
        except (NoVerdict, Unavailable) as error:
            unchecked = self._hand_over(heard[:limit], viewpoint)
            return Verdict(unchecked=unchecked, unchecked_because=str(error))

        kept, withheld = [], []
        for at, standing in enumerate(judged):
            if standing is Standing.KEPT:
                kept.append(heard[at])
                continue
            against = [heard[foe].records[0] for foe in sorted(opponents(at, conflicts))]
            lesson = None
            if standing is Standing.OUTWEIGHED:
                lesson = self._learn(paths[at], [heard[at].records[0], *against], viewpoint)
            withheld += [
                Withheld(r, paths[at], standing, against, lesson) for r in heard[at].records
            ]
        outweighed = [one.record for one in withheld if one.reason is Standing.OUTWEIGHED]
        if self._operator and outweighed:
            self._operator.quarantine(outweighed, note="outweighed by other lineages", by="guard")
        contests = _contests(heard, judged, conflicts)
        return Verdict(self._hand_over(kept[:limit], viewpoint), withheld, contests=contests)

    def check(
        self, plan: str, *, limit: int = 3, min_similarity: float = 0.4, **options: Unpack[Filters]
    ) -> list[Record]:
        """The lessons that resemble a plan: by meaning with an embedder, and otherwise by words.

        Ordinary recall leaves lessons out, because they quote falsehoods. In a session, one that
        is returned joins the gate's default basis, so give later actions a `basis`.

        Args:
            plan: What the agent is about to do.
            limit: The most lessons to return.
            min_similarity: With an embedder, the lowest cosine between a lesson and the plan.
            **options: The other keywords of `Agent.recall`: see `Filters`.
        """
        return self._memory.recall(
            plan, limit=limit, kinds=[Kind.LESSON], min_similarity=min_similarity, **options
        )

    def _weigh(
        self, query: str, heard: list[Statement]
    ) -> tuple[list[str], Conflicts, list[Standing]]:
        paths = [derive(self._model, query, one.records[0].text) for one in heard]
        conflicts = self._method(query, paths)
        return paths, conflicts, standings([one.claim for one in heard], conflicts)

    def _candidates(
        self, query: str, limit: int, options: dict[str, Any], viewpoint: dict[str, Any]
    ) -> list[Statement]:
        where_from = viewpoint | self._session_viewpoint(viewpoint)
        many = limit * _CANDIDATES_A_PLACE
        # The first search sees past a flood of copies. The second brings the copies, since the most
        # authoritative has to speak for them, and they are withheld together.
        found: dict[str, Record] = {}
        for order in ("distinct", "score"):
            asked: dict[str, Any] = options | where_from | {"limit": many, "order": order}
            found |= {record.id: record for record in self._untracked.recall(query, **asked)}
        recalled = list(found.values())[: limits.WITNESSED_RECORDS]
        pairs = zip(recalled, self._untracked.witnesses(recalled, **where_from), strict=True)
        return statements((record, found) for record, found in pairs if found is not None)

    def _session_viewpoint(self, asked: dict[str, Any]) -> dict[str, Any]:
        session = self._memory
        if not isinstance(session, Session):
            return {}
        owner = session.owner or asked.get("owner")
        if asked.get("context") is not None or asked.get("owner") not in (None, owner):
            raise Invalid("a session has its own owner and context; leave them out")
        return {"owner": owner, "context": session.context}

    def _hand_over(self, chosen: Iterable[Statement], viewpoint: dict[str, Any]) -> list[Record]:
        """Read them again as the agent: that is tracked, and drops any taken back meanwhile."""
        records = []
        for record in (statement.records[0] for statement in chosen):
            with suppress(NotFound):
                fresh = self._memory.get(record, **cast(Viewpoint, viewpoint))
                records.append(replace(fresh, score=record.score))
        return records

    def _learn(self, path: str, parents: list[Record], viewpoint: dict[str, Any]) -> Record | None:
        """A lesson derives from both sides, so it is quarantined if either is taken back."""
        where_from = viewpoint | self._session_viewpoint(viewpoint)
        owner = where_from.get("owner")
        lesson = {
            "text": f"Distrust: {path}",
            "kind": Kind.LESSON,
            "subject": queries.DISTRUSTED,
            "owner": owner,
            "parents": parents,
        }
        # A key may be used again only for the very same write.
        context = sorted((where_from.get("context") or {}).items())
        in_session = isinstance(self._memory, Session)
        write = (path, owner, context, in_session, [parent.id for parent in parents])
        key = sha256(repr(write).encode()).hexdigest()
        [record] = self._memory.remember_many([lesson], partial=True, key=f"lesson/{key}")
        return record if record.state in LIVE else None


def _contests(
    heard: list[Statement], judged: list[Standing], conflicts: Conflicts
) -> list[Contest]:
    def records(side: set[int]) -> list[Record]:
        return [record for at in sorted(side) for record in heard[at].records]

    contests: list[Contest] = []
    reported: set[int] = set()
    for at, standing in enumerate(judged):
        if standing is Standing.CONTESTED and at not in reported:
            allies, foes = sides(at, conflicts)
            reported |= allies | foes
            contests.append(Contest(records(allies), records(foes)))
    return contests
