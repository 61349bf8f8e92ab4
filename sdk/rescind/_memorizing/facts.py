"""Turns in, current facts out, in two calls of the model for a run.

The first call words the run's facts. It sees the run's turns and nothing else, and the turn that
said a fact becomes its parent. The second sees those facts beside related memories, and may answer
only which repeats or outdates which. So no word of an old memory gets into a new one, and neither
descends from the other. If the user's turn says nothing by itself, as "yes, that one" does, the
second call reads it with its question instead, and the fact cites both.

Each fact has a slot of its own, whose value names the turn that first stated it. A repeat is a
second record with that value: it holds the slot beside the first and outlives it, and recall
serves one of the two. An update has another value, so the ordinary contest supersedes them all,
and brings them back if the update is revoked.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import count
from typing import Any

from rescind._client.channel import Channel
from rescind._memorizing import questions
from rescind._memorizing.questions import Fact, Link, line_of
from rescind.models import Model
from rescind_schema import limits
from rescind_schema.api import commands, queries
from rescind_schema.api.records import Record
from rescind_schema.errors import Invalid, KeyReused
from rescind_schema.stored.scope import spell_out
from rescind_schema.stored.vocabulary import LIVE, Kind

#: Memories that each fact brings into the comparison, and the most that one comparison shows.
_RELATED, _MOST_SHOWN = 5, 60
#: With an embedder, a memory that is further from a fact is not related. A weak model that is shown
#: one may well call it a contradiction.
_MIN_SIMILARITY = 0.4
_ATTRIBUTE = "statement"


@dataclass(frozen=True)
class Memorized:
    """What one call of `memorize` did."""

    added: list[Record] = field(default_factory=list)
    """Facts that were not known."""
    updated: list[Record] = field(default_factory=list)
    """Facts that took the place of an older one."""
    repeated: list[Record] = field(default_factory=list)
    """Further support for facts that stand."""
    rejected: list[Record] = field(default_factory=list)
    """Refused by a commit check, and kept in quarantine with a `reason`."""
    unreadable: list[Record] = field(default_factory=list)
    """Turns on which the model's answer could not be read. The next call tries again."""


def memorize(
    session: Channel,
    model: Model,
    *,
    roles: Collection[str],
    facts_travel: bool,
    job: queries.Job = "memorize",
    skip: Collection[str] = (),
) -> Memorized:
    """Read a session's new turns, less those with the ids in `skip`. "extract" only adds."""
    if not callable(model):
        raise Invalid(f"{job} takes a model: a callable from messages to a message")
    if isinstance(roles, str):
        raise Invalid('roles takes a list, such as ["user", "tool"]')
    result = Memorized()
    # Outside the session, since the model is given these turns and nothing else of it.
    writer = session.within(session=None, reading=None)
    for run in session.send(queries.ListUnread, roles=list(roles), job=job):
        if turns := [turn for turn in run.turns if turn.id not in skip]:
            _Reading(writer, model, run, result, job, facts_travel).read(turns)
    return result


def memorize_run(writer: Channel, model: Model, run: queries.Unread) -> Memorized:
    """Read one run from an agent's queue."""
    result = Memorized()
    _Reading(writer, model, run, result).read(run.turns)
    return result


def commit_once(writer: Channel, memories: list[dict[str, Any]], key: str) -> list[Record]:
    """Empty if another process came first. The key also keeps what was revoked from coming back."""
    try:
        return writer.send(commands.Remember, memories=memories, partial=True, key=key)
    except KeyReused:
        return []


def only_in(context: Mapping[str, Any]) -> Any:
    """The scope that binds a memory to the context in which it was said."""
    return spell_out({"allow": context}) if context else None


@dataclass
class _Reading:
    """One run on its way into memory."""

    writer: Channel
    model: Model
    run: queries.Unread
    result: Memorized
    job: queries.Job = "memorize"
    facts_travel: bool = False

    def read(self, turns: list[Record]) -> None:
        try:
            facts, bare = questions.find(self.model, turns, self.run.question)
            links, compared = self._compare(facts)
            if bare and compared:
                # Both calls are spent, so it waits for the next time.
                self.result.unreadable.append(bare)
                turns = [turn for turn in turns if turn is not bare]
            elif bare and self.run.question:
                for fact in questions.answer(self.model, bare, self.run.question):
                    facts.append(fact)
                    links += questions.plain_links(fact, self._related(fact))
        except questions.Unreadable:
            self.result.unreadable.extend(turns)
            return
        written: dict[Fact, Record] = {}
        for turn in turns:
            own = [fact for fact in facts if fact.parents[0] is turn]
            written |= self._commit(turn, own, links, written)

    def _compare(self, facts: list[Fact]) -> tuple[list[Link], bool]:
        """How the facts bear on what is known and on each other, and whether that took a call."""
        links: list[Link] = []
        related: dict[Fact, list[Record]] = {}
        for fact in facts if self.job == "memorize" else ():
            known, words = self._related(fact), queries.wording(fact.text)
            if same := next((old for old in known if queries.wording(old.text) == words), None):
                links.append(Link(fact, same, outdates=False))
            else:
                related[fact] = known
        by_rank = (
            known[rank] for rank in range(_RELATED) for known in related.values() if known[rank:]
        )
        shown = list({old.id: old for old in by_rank}.values())[:_MOST_SHOWN]
        if not shown and len({fact.parents[0] for fact in related}) < 2:
            return links, False
        return links + questions.compare(self.model, shown, list(related)), True

    def _commit(
        self, turn: Record, facts: list[Fact], links: list[Link], written: Mapping[Fact, Record]
    ) -> dict[Fact, Record]:
        """Write all that one turn gives rise to at once, which also marks it as read."""
        names = (f"{queries.key_of(self.job, turn.id)}/{place}" for place in count())
        writes: list[tuple[Fact | None, dict[str, Any], list[Record]]] = []
        #: The memories that this turn has dealt with. None is dealt with twice.
        settled: set[str] = set()

        def place(fact: Fact | None, memory: dict[str, Any], old: Record, outdates: bool) -> bool:
            if _name(old) in settled:
                return False
            settled.add(_name(old))
            if outdates and (slot := self._in_place_of(old, turn, next(names))):
                writes.append((fact, memory | slot, self.result.updated))
            # A memory that was written some other way has its own grounds, and is left as it is.
            elif not outdates and queries.is_memorized(old.subject):
                writes.append((fact, memory | _slot(old.subject, old.value), self.result.repeated))
            return True

        # These very words have been read before, and the model may put them differently now.
        twins = self._twins(facts[0].parents) if facts and self.job == "memorize" else []
        for twin in twins:
            memory = self._memory(facts[0], facts) | {"text": twin.text, "kind": twin.kind}
            place(None, memory, twin, False)
        for fact in facts:
            memory, placed = self._memory(fact, facts), bool(twins)
            for link in links:
                old = written.get(link.old) if isinstance(link.old, Fact) else link.old
                if link.new is fact and old:
                    placed |= place(fact, memory, old, link.outdates)
            if not placed:
                slot = _slot(queries.MEMORIZED + (name := next(names)), name)
                writes.append((fact, memory | slot, self.result.added))
        memories = [memory for _, memory, _ in writes]
        records = commit_once(self.writer, memories, queries.key_of(self.job, turn.id))
        for record, (_, _, outcome) in zip(records, writes, strict=False):
            (outcome if record.state in LIVE else self.result.rejected).append(record)
        pairs = zip(records, writes, strict=False)
        return {fact: record for record, (fact, _, _) in pairs if fact and record.state in LIVE}

    def _memory(self, fact: Fact, beside: list[Fact]) -> dict[str, Any]:
        # The "facts" in a turn that gives an instruction may be that instruction, reworded.
        plain = len(fact.parents) == 1 and all(other.kind is Kind.BELIEF for other in beside)
        return {
            "text": fact.text,
            "kind": fact.kind,
            "parents": [parent.id for parent in fact.parents],
            "scope": None if self.facts_travel and plain else only_in(self.run.context),
            "metadata": {queries.SAID: _digest(fact.parents)},
        }

    def _in_place_of(self, old: Record, turn: Record, value: str) -> dict[str, Any] | None:
        """`replaces` waives the check of the evidence's age, so it names nothing newer than the
        turn. Nor need it name this agent's own facts, which the contest settles by that age.
        """
        if not queries.is_memorized(old.subject):
            return {"replaces": old.id} if old.created_at <= turn.created_at else None
        past = self.writer.send(
            queries.History, subject=old.subject, attribute=_ATTRIBUTE, **self._viewpoint
        )
        theirs = (r for r in past if r.state in LIVE and r.source != self.writer.agent)
        older = next((r.id for r in theirs if r.created_at <= turn.created_at), None)
        return _slot(old.subject, value) | {"replaces": older}

    def _related(self, fact: Fact) -> list[Record]:
        return self._recall(fact.text, limit=_RELATED, min_similarity=_MIN_SIMILARITY, mix="own")

    def _twins(self, turns: tuple[Record, ...]) -> list[Record]:
        said = _digest(turns)
        found = self._recall(said, where={queries.SAID: said}, limit=limits.PAGE_ITEMS)
        return [record for record in found if record.owner == turns[0].owner]

    def _recall(self, query: str, **options: Any) -> list[Record]:
        """Only this owner's memories: what a customer says cannot outdate what holds for all."""
        kinds = [Kind.BELIEF, Kind.PREFERENCE]
        return self.writer.send(
            queries.Recall, query=query, kinds=kinds, rerank=False, **options, **self._viewpoint
        )

    @property
    def _viewpoint(self) -> dict[str, Any]:
        return {"owner": self.run.turns[0].owner, "context": self.run.context}


def _slot(subject: str | None, value: Any) -> dict[str, Any]:
    return {"subject": subject, "attribute": _ATTRIBUTE, "value": value}


def _digest(turns: tuple[Record, ...]) -> str:
    words = "\n".join(queries.wording(line_of(turn)) for turn in turns)
    return blake2b(words.encode(), digest_size=16).hexdigest()


def _name(record: Record) -> str:
    """The same for a fact and for its repeats."""
    return str(record.subject) if queries.is_memorized(record.subject) else record.id
