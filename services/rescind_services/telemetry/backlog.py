"""What waits in a space, counted without reading any content."""

from collections.abc import Iterator

from rescind_schema.stored import rows
from rescind_schema.stored.vocabulary import Outcome
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables

#: For each kind: how many there are, and when the oldest began to wait.
Backlog = dict[str, tuple[int, rows.Time]]


def backlog(tables: Tables) -> Backlog:
    found: Backlog = {}
    for kind, since in _waiting(tables):
        count, oldest = found.get(kind, (0, since))
        found[kind] = count + 1, min(oldest, since)
    return found


def _waiting(tables: Tables) -> Iterator[tuple[str, rows.Time]]:
    for number in tables.members(Index.OPEN_CASCADES):
        yield "repair", tables.need(rows.Cascade, number).time
    for number in tables.members(Index.PENDING):
        row = tables.row(number)
        if isinstance(row, rows.Session):
            yield "session", _began(tables, row.tainted_by, row.created)
        elif isinstance(row, rows.Node) and row.deed:
            if row.outcome in (Outcome.IN_DOUBT, Outcome.COMPENSATING):
                yield "in_doubt", row.created
            if (row.irreversible or row.owed) and not row.acknowledged:
                kind = "compensation" if row.owed else "irreversible"
                yield kind, _began(tables, row.cascade, row.created)


def _began(tables: Tables, cascade: int, otherwise: rows.Time) -> rows.Time:
    found = tables.find(rows.Cascade, cascade)
    return found.time if found else otherwise
