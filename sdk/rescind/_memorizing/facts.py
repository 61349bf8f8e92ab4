"""Turns in, current facts out.

A model first words the facts of a turn, seeing that turn alone, which becomes their only parent.
Then it is shown each related memory, and may answer only that the fact is a paraphrase, a
contradiction or unrelated. So no word of an old memory gets into a new one, and neither descends
from the other.

Each fact has a slot of its own, whose value names the turn that first stated it. A repeat is a
second record with that value: it holds the slot beside the first and outlives it, and recall
serves one of the two. An update has another value, so the ordinary contest supersedes them all,
and brings them back if the update is revoked.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import count
from typing import TYPE_CHECKING, Any

from rescind._memorizing import questions
from rescind._memorizing.turns import line_of, only_in, role_of
from rescind.models import Model
from rescind_schema import limits
from rescind_schema.api import queries
from rescind_schema.api.records import Record
from rescind_schema.errors import KEY_REUSED, Invalid, SessionTainted
from rescind_schema.stored.vocabulary import LIVE, Kind

if TYPE_CHECKING:
    from rescind._handles.agent import Session

#: Memories that a fact is compared with. Each costs a call of the model.
RELATED = 5
#: Recalled to find those, since what belongs to everybody is passed over.
_CANDIDATES = 20
#: With an embedder, a memory that is further from a fact is not related. A weak model that is shown
#: one may well call it a contradiction.
_MIN_SIMILARITY = 0.4
_KINDS = (Kind.BELIEF, Kind.PREFERENCE)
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
    session: Session, model: Model, *, roles: Collection[str], facts_travel: bool
) -> Memorized:
    """Bring memory up to date with a session's new turns. `Session.memorize` calls this.

    Args:
        session: The session whose turns are read.
        model: A chat model.
        roles: Read only the turns with these roles.
        facts_travel: Let facts apply outside the session's context.
    """
    if not callable(model):
        raise Invalid("memorize takes a model: a callable from messages to a message")
    if isinstance(roles, str):
        raise Invalid('roles takes a list, such as ["user", "tool"]')
    if session.tainted:
        raise SessionTainted(f"session {session.id} is tainted; rebuild it, then memorize")
    result = Memorized()
    for turn, question in _unread(session, roles):
        plan = _Plan(session, model, turn, result)
        try:
            plan.read(question, facts_travel=facts_travel)
        except questions.Unreadable:
            result.unreadable.append(turn)
        else:
            plan.commit()
    return result


def _unread(session: Session, roles: Collection[str]) -> Iterator[tuple[Record, Record | None]]:
    """The turns still to read, each with the model's turn that it follows, if it is a reply."""
    turns = [turn for turn in session.turns() if turn.text.strip()]
    channel = session.agent._channel
    for start in range(0, len(turns), limits.TRANSACTION_RECORDS):
        page = turns[start : start + limits.TRANSACTION_RECORDS]
        spent = channel.send(queries.SpentKeys, keys=[_key(turn) for turn in page])
        for at, (turn, done) in enumerate(zip(page, spent, strict=True), start):
            if not done and role_of(turn) in roles:
                replies = at and (role_of(turns[at - 1]), role_of(turn)) == ("assistant", "user")
                yield turn, turns[at - 1] if replies else None


class _Plan:
    """The records that one turn gives rise to. They are committed in one write."""

    def __init__(self, session: Session, model: Model, turn: Record, result: Memorized) -> None:
        # Outside the session, since the model is given these turns and nothing else of it.
        self._writer = session.agent
        self._model, self._turn, self._result = model, turn, result
        self._owner, self._context = turn.owner, session.context
        self._names = (f"{turn.id}/{place}" for place in count())
        #: Each memory to write, with the list of the result that it belongs in.
        self._writes: list[tuple[dict[str, Any], list[Record]]] = []
        #: The memories and wordings that this turn has dealt with. None is dealt with twice.
        self._settled: set[str] = set()

    def read(self, question: Record | None, *, facts_travel: bool) -> None:
        turn, here = self._turn, only_in(self._context)
        found = questions.find(self._model, role_of(turn), turn.text)
        if question and questions.is_made_up(turn.text, found.facts + found.preferences):
            found = questions.Found(needs_context=True, facts=[], preferences=[])
        stated = [(text, Kind.PREFERENCE) for text in found.preferences]
        stated += [(text, Kind.BELIEF) for text in found.facts]
        # The "facts" in a turn that gives an instruction may be that instruction, reworded.
        self._weigh(stated, [turn], None if facts_travel and not found.preferences else here)
        if found.needs_context and question:
            text = questions.resolve_reply(self._model, line_of(turn), [line_of(question)])
            self._weigh([(text, Kind.BELIEF)], [turn, question], here)

    def commit(self) -> None:
        """The key marks the turn as read, which also keeps what was revoked from coming back."""
        memories = [memory for memory, _ in self._writes]
        try:
            records = self._writer.remember_many(memories, partial=True, key=_key(self._turn))
        except Invalid as error:
            if str(error) != KEY_REUSED:  # Another process has read this turn meanwhile.
                raise
            return
        for record, (_, outcome) in zip(records, self._writes, strict=True):
            (outcome if record.state in LIVE else self._result.rejected).append(record)

    def _weigh(
        self, stated: list[tuple[str, Kind]], parents: list[Record], scope: dict[str, Any] | None
    ) -> None:
        said = _digest(parents)
        shared = {"parents": parents, "scope": scope, "metadata": {queries.SAID: said}}
        # These very words have been read before, and the model may put them differently now.
        twins = self._recall(said, where={queries.SAID: said}, limit=limits.PAGE_ITEMS)
        for twin in twins:
            self._repeat(twin, {"text": twin.text, "kind": twin.kind, **shared})
        for text, kind in stated:
            if (words := queries.wording(text)) and words not in self._settled:
                self._settled.add(words)
                self._place({"text": text.strip(), "kind": kind, **shared}, may_add=not twins)

    def _place(self, memory: dict[str, Any], *, may_add: bool) -> None:
        text = memory["text"]
        known = self._recall(text, limit=_CANDIDATES, min_similarity=_MIN_SIMILARITY)
        if same := [old for old in known if queries.wording(old.text) == queries.wording(text)]:
            self._repeat(same[0], memory)
            return
        placed = False
        for old in [record for record in known if _name(record) not in self._settled][:RELATED]:
            relation = questions.compare(self._model, old.text, text, self._turn.text)
            if relation == "contradiction":
                self._update(old, memory)
            elif relation == "paraphrase":
                self._repeat(old, memory)
            placed |= relation != "unrelated"
        if may_add and not placed:
            name = next(self._names)
            slot = {"subject": queries.MEMORIZED + name, "attribute": _ATTRIBUTE, "value": name}
            self._writes.append((memory | slot, self._result.added))

    def _repeat(self, old: Record, memory: dict[str, Any]) -> None:
        """A memory that was written some other way has its own grounds, and is left as it is."""
        if queries.is_memorized(old.subject) and _name(old) not in self._settled:
            slot: dict[str, Any] = {
                "subject": old.subject,
                "attribute": _ATTRIBUTE,
                "value": old.value,
            }
            self._writes.append((memory | slot, self._result.repeated))
        self._settled.add(_name(old))

    def _update(self, old: Record, memory: dict[str, Any]) -> None:
        """`replaces` waives the check of the evidence's age, so it names nothing newer than the
        turn. Nor need it name this agent's own facts, which the contest settles by that age.
        """
        self._settled.add(_name(old))
        said_at = self._turn.created_at
        if not queries.is_memorized(old.subject):
            if old.created_at <= said_at:
                self._writes.append((memory | {"replaces": old}, self._result.updated))
            return
        past = self._writer.history(_name(old), _ATTRIBUTE, **self._viewpoint)
        theirs = (r for r in past if r.state in LIVE and r.source != self._writer.name)
        slot: dict[str, Any] = {
            "subject": old.subject,
            "attribute": _ATTRIBUTE,
            "value": next(self._names),
            "replaces": next((r for r in theirs if r.created_at <= said_at), None),
        }
        self._writes.append((memory | slot, self._result.updated))

    def _recall(self, query: str, **options: Any) -> list[Record]:
        """Only this owner's memories: what a customer says cannot outdate what holds for all."""
        found = self._writer.recall(query, kinds=_KINDS, rerank=False, **options, **self._viewpoint)
        return [record for record in found if record.owner == self._owner]

    @property
    def _viewpoint(self) -> dict[str, Any]:
        return {"owner": self._owner, "context": self._context}


def _key(turn: Record) -> str:
    return f"memorize/{turn.id}"


def _digest(turns: list[Record]) -> str:
    words = "\n".join(queries.wording(line_of(turn)) for turn in turns)
    return blake2b(words.encode(), digest_size=16).hexdigest()


def _name(record: Record) -> str:
    """The same for a fact and for its repeats."""
    return str(record.subject) if queries.is_memorized(record.subject) else record.id
