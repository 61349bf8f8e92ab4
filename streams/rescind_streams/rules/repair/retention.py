"""Destroying each record at its own age. Age is not wrongness, so nothing else is touched.

Ids ascend with time. So for each age in the policy, a cursor and the first dated row after it tell
whether anything is due.
"""

from collections.abc import Iterator
from itertools import islice

from rescind_schema import limits
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Answer, Given, Node
from rescind_schema.stored.vocabulary import STAGED, Cause, Kind, Reason, State
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.records import slots
from rescind_streams.rules.repair import trimming
from rescind_streams.rules.repair.walk import Walk
from rescind_streams.rules.sessions import seals
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: The cursors are kept as a key's answer is. No key's digest, being hexadecimal, is spelt like it.
_CURSORS = "retention"
#: A record may stay for this share of the age longer, up to an hour. Without that, a busy space
#: would erase, and clear its files, on every call.
_GRACE = 0.01
_LONGEST_GRACE_SECONDS = 3600.0
_PASSAGE = Kind.PASSAGE


def is_due(tables: Tables) -> bool:
    for age, cursor in _cursors(tables).items():
        overdue = tables.now - (age + min(age * _GRACE, _LONGEST_GRACE_SECONDS)) * 1e6
        if any(time <= overdue for time, _ in islice(_dated(tables, cursor), 1)):
            return True
    return False


def start_over(draft: Draft) -> None:
    """After a change of the ages: the cursors have passed records that may be due now."""
    if draft.find(Answer, f"answer/{_CURSORS}"):
        draft.emit(events.Answered(Answer(digest=_CURSORS)))


def erase_aged(draft: Draft) -> None:
    """Begin the erasure of the oldest rows, as many as one step of a cascade can take."""
    if not is_due(draft):
        return
    cursors, due, sessions = _cursors(draft), set(), set()
    for age, cursor in cursors.items():
        for time, row in islice(_dated(draft, cursor), limits.STEP_EDGES // len(cursors) or 1):
            if time > draft.now - age * 1e6:
                break
            cursors[age] = int(row.id)
            sessions.add(row.id if isinstance(row, rows.Session) else getattr(row, "session", 0))
            if isinstance(row, Node | rows.Grant) and not row.erased and _age_of(draft, row) == age:
                due.add(row.id)
            elif isinstance(row, rows.Version) and age == draft.policy.age_of(_PASSAGE, row.source):
                due.update(row.retired)
    draft.emit(events.Answered(Answer(tuple(cursors.values()), digest=_CURSORS)))
    roots = {number for number in due if draft.find(Node, number)}
    idle = {number for number in sessions if number and _is_idle(draft, int(number), roots)}
    if due or idle:
        also = tuple(sorted(due - roots | idle))
        draft.begin_cascade(Cause.AGED, tuple(sorted(roots)), also=also)


class Ageing(Walk):
    """It goes no further than its roots."""

    def _roots(self) -> bool:
        also = self.cascade.also if not self.position else ()
        finished = super()._roots()
        aged = [self.draft.node(number) for number in self.did["reached"]]
        trimming.carry_on_without(self.draft, aged, gone=frozenset(self.cascade.also))
        for number in (*also, *self.did["reached"]):
            self._erase(number)
        return finished

    def _root(self, node: Node) -> None:
        if node.erased:
            return
        self.did["reached"].append(node.id)
        if node.live or node.state is State.RAW or node.state in STAGED:
            slots.leave(self.draft, node, State.REVOKED, Reason.AGED, within=self.cascade.id)
        elif node.order:
            reason = Reason.STALE if node.challenging else node.reason
            slots.leave(self.draft, node, node.state, reason, within=self.cascade.id)

    def _spread(self) -> bool:
        return True


def _cursors(tables: Tables) -> dict[float, int]:
    if not (ages := tables.policy.ages):
        return {}
    stored = tables.find(Answer, f"answer/{_CURSORS}")
    return dict.fromkeys(ages, 0) | dict(zip(ages, stored.ids if stored else (), strict=False))


def _age_of(tables: Tables, row: Node | rows.Grant) -> float | None:
    if isinstance(row, rows.Grant):
        return tables.policy.retention_seconds
    if row.link:
        return None  # It holds no content, and its original has an age of its own.
    if row.kind is _PASSAGE:
        return None  # Its age counts from the version that puts it out of date.
    # What a key seals is a copy of turns.
    return tables.policy.age_of(Kind.TURN if seals.is_key(row) else row.kind, row.source)


def _dated(tables: Tables, after: int) -> Iterator[tuple[int, rows.Row]]:
    for row in tables.scan(after):
        if isinstance(row, Node | rows.Session | rows.Grant):
            yield row.created, row
        elif isinstance(row, Given | rows.Cascade | rows.Rebuild | rows.Version):
            yield row.time, row


def _is_idle(tables: Tables, number: int, going: set[int]) -> bool:
    """A session's name and owner go with the last of its turns and reads."""
    session = tables.need(rows.Session, number)
    if session.erased or not (age := tables.policy.age_of(Kind.TURN)):
        return False
    old = tables.now - age * 1e6
    rebuild = tables.find(rows.Rebuild, session.rebuild) if session.rebuild else None
    if session.created > old or (rebuild and not rebuild.aged and rebuild.time > old):
        return False
    for item in map(tables.row, tables.members(Index.TIMELINE, number, reverse=True)):
        if isinstance(item, Given) and item.time > old:
            return False
        if isinstance(item, Node) and not (item.erased or item.id in going):
            return False
    return True
