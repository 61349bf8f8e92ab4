"""Erasing whatever has outlived the policy's `retention_seconds`, with all that came from it.

Ids ascend with time, so a cursor and the first dated row after it tell whether anything is due.
"""

from collections.abc import Iterator
from itertools import islice

from rescind_schema import limits
from rescind_schema.stored import events, rows
from rescind_schema.stored.rows import Answer, Given, Node
from rescind_schema.stored.vocabulary import Cause
from rescind_streams.rules.answers import only
from rescind_streams.rules.context.timeline import Timeline
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.repair.selection import with_copies
from rescind_streams.rules.repair.starting import take_back
from rescind_streams.state.tables import Tables

#: The cursor is kept as a key's answer is. No key's digest, being hexadecimal, is spelt like it.
_CURSOR = "retention"
#: A record may stay for this share of the age longer, up to an hour. Without that, a busy space
#: would erase, and clear its files, on every call.
_GRACE = 0.01
_LONGEST_GRACE_SECONDS = 3600.0


def is_due(tables: Tables) -> bool:
    if not (age := tables.policy.retention_seconds):
        return False
    overdue = tables.now - (age + min(age * _GRACE, _LONGEST_GRACE_SECONDS)) * 1e6
    return any(time <= overdue for _, time, _ in islice(_dated(tables), 1))


def erase_aged(draft: Draft) -> None:
    """Begin the erasure of the oldest rows, as many as one step of a cascade can take."""
    if not is_due(draft):
        return
    limit = draft.now - (draft.policy.retention_seconds or 0) * 1e6
    aged, cursor = [], 0
    for number, time, row in islice(_dated(draft), limits.STEP_EDGES):
        if time > limit:
            break
        aged.append(row)
        cursor = number
    roots = tuple(row.id for row in aged if isinstance(row, Node) and not row.erased)
    grants = {row.id for row in aged if isinstance(row, rows.Grant) and not row.erased}
    also = tuple(sorted(grants | _idle_sessions(draft, aged, cursor)))
    draft.emit(events.Answered(Answer((cursor,), digest=_CURSOR)))
    if roots or also:
        take_back(
            draft, Cause.ERASED, with_copies(draft, roots), restore=False, also=also, aged=True
        )


def _dated(tables: Tables) -> Iterator[tuple[int, int, rows.Row]]:
    cursor = tables.find(Answer, f"answer/{_CURSOR}")
    for row in tables.scan(only(cursor) if cursor else 0):
        if isinstance(row, Node | rows.Session | rows.Grant):
            yield row.id, row.created, row
        elif isinstance(row, Given | rows.Cascade | rows.Rebuild):
            yield row.id, row.time, row


def _idle_sessions(tables: Tables, aged: list[rows.Row], cursor: int) -> set[int]:
    """A session's name and owner go when the last of its turns and reads does."""
    numbers = {row.id for row in aged if isinstance(row, rows.Session)}
    numbers |= {row.session for row in aged if isinstance(row, Node | Given | rows.Rebuild)}
    idle = set()
    for session in (tables.need(rows.Session, number) for number in numbers - {0}):
        latest = next(Timeline(tables, session).ids(reverse=True), 0)
        if not session.erased and max(latest, session.rebuild) <= cursor:
            idle.add(session.id)
    return idle
