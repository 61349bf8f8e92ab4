"""What a run of one space's entries does to the views. It needs no key, and sees no content."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from rescind_schema import codec, events, rows
from rescind_schema.codec import Entry, Head, Sealed
from rescind_schema.rows import Node, Row
from rescind_schema.values import instant
from rescind_streams.cluster import pages
from rescind_streams.cluster.database import BUCKET, Writes
from rescind_streams.cluster.views import Checkpoint, Views
from rescind_streams.state.evolve import evolve
from rescind_streams.state.store import Changes, Index, Key
from rescind_streams.state.tables import Tables

#: How long a cascade may rest, in microseconds, before its driver is taken for dead.
_GRACE = 1_000_000


def _insert(table: str, *columns: str) -> str:
    marks = ", ".join("?" * (len(columns) + 2))
    names = ", ".join(columns)
    return f"INSERT INTO {table} (space, bucket, {names}) VALUES ({marks}) USING TIMESTAMP ?"


_BELIEF = _insert(
    "beliefs",
    *("id", "kind", "state", "reason", "agent", "source", "authority", "session", "slot"),
    *("parents", "disputed", "tainted", "erased", "created"),
)
_ACTION = _insert(
    "actions",
    *("id", "tool", "effect", "outcome", "repair", "acknowledged", "agent", "session", "basis"),
    *("erased", "created"),
)
_SESSION = _insert("sessions", "id", "agent", "tainted_by", "rebuild", "erased", "created")
_UNGROUNDED = (
    "INSERT INTO ungrounded_actions (day, space, id, cascade, repair, time)"
    " VALUES (?, ?, ?, ?, ?, ?) USING TIMESTAMP ?"
)
_SHOWN = (Node, rows.Session)
_EDGE = _insert("lineage", "parent", "child", "edge")
_NAMED = _insert("named_rows", "name", "row")
_ENTRY = _insert("offsets", "seq", "offset", "nonce")


class _ViewStore:
    """As much of a `Store` as folding needs. Indexes are not kept in the views."""

    def __init__(self, space: str, head: Head, views: Views, wanted: set[int]) -> None:
        self.head, self._space, self._views = head, space, views
        self.fetched: dict[Key, Row] = {row.id: row for row in views.rows(space, wanted)}

    def row(self, key: Key) -> Row | None:
        # A named row is always written whole, so what it was does not matter.
        if isinstance(key, int) and key not in self.fetched:
            self.fetched.update((row.id, row) for row in self._views.rows(self._space, [key]))
        return self.fetched.get(key)

    def members(self, index: Index, key: int, after: int, reverse: bool) -> Iterator[int]:
        return iter(())

    def part(self, row: int, name: str) -> bytes | None:
        return None

    def apply(self, changes: Changes, sealed: Sequence[Sealed], head: Head) -> None:
        raise NotImplementedError("the views are written by a projection")


class Projection:
    """Rows are written whole, stamped with the last entry's number.

    A row read here may be newer than the run. What is made from it is then stamped older than
    it, and Cassandra ignores that. So a repeat, or a processor that wakes up late, does no harm.
    """

    def __init__(
        self, before: Checkpoint, entries: dict[int, Entry], head: Head, views: Views
    ) -> None:
        self._before, self._entries, self._head = before, entries, head
        self._space = next(iter(entries.values())).space
        happened = [event for entry in entries.values() for event in entry.events]
        wanted = {n for event in happened for n in _touched(event) if n <= before.head.last_id}
        store = _ViewStore(self._space, before.head, views, wanted)
        tables = Tables(store)
        for event in happened:
            evolve(tables, event)
        self._rows = tables.changes.rows
        self.prefix = before.prefix or tables.prefix
        self.erased = tables.changes.erased
        self.read_the_views = bool(store.fetched)

    def checkpoint(self) -> Checkpoint:
        due, retention = dict(self._before.due), self._before.retention
        for row in self._rows.values():
            if isinstance(row, rows.Progress):
                due[row.cascade] = 0 if row.done else self._head.time + _GRACE
            elif isinstance(row, rows.Transaction):
                due[row.id] = row.expires if row.open else 0
            elif isinstance(row, rows.Healing):
                due[row.id] = 0 if row.done else row.lease or self._head.time + _GRACE
            elif isinstance(row, rows.Policy):
                retention = row.retention_seconds
        return replace(
            self._before,
            head=self._head,
            prefix=self.prefix,
            rows=self._before.rows + sum(map(self._is_new, self._rows)),
            due={number: time for number, time in due.items() if time},
            retention=retention,
        )

    def add_to(self, writes: Writes) -> None:
        space, stamp = self._space, self._head.seq

        def insert(cql: str, number: int, *values: Any, size: int = 0) -> None:
            bucket = number // BUCKET
            writes.add(cql, (space, bucket), (space, bucket, *values, stamp), size)

        for offset, entry in self._entries.items():
            insert(_ENTRY, entry.seq, entry.seq, offset, entry.nonce)
            for action in _ungrounded(entry):
                day = instant(entry.time).date()
                writes.add(_UNGROUNDED, day, (day, space, *action, entry.time // 1000, entry.seq))
        numbered = {}
        for key, row in self._rows.items():
            data = codec.encode(row)
            if isinstance(key, str):
                insert(_NAMED, self._head.last_id, key, data, size=len(data))
                continue
            numbered[key] = data
            if shown := _for_people(row):
                insert(shown[0], key, key, *shown[1], size=len(data))
            if type(row) is Node and (row.parents or row.exposures) and self._is_new(key):
                for parent in dict.fromkeys((*row.parents, *row.exposures)):
                    edge = "parent" if parent in row.parents else "exposure"
                    insert(_EDGE, parent, parent, key, edge)
        pages.write_rows(writes, space, stamp, numbered)
        content = (sealed for entry in self._entries.values() for sealed in entry.sealed)
        pages.write_content(writes, space, stamp, content)

    def _is_new(self, key: Key) -> bool:
        return isinstance(key, int) and key > self._before.head.last_id


def _touched(event: events.Event) -> Iterator[int]:
    """The rows that folding an event will read. One that is missed here is fetched alone."""
    row = getattr(event, "row", event)
    if isinstance(number := getattr(row, "id", None), int):
        yield number
    if isinstance(row, rows.Erasure):
        yield from row.ids
    elif isinstance(row, Node) and row.slot:
        yield row.slot


def _ungrounded(entry: Entry) -> Iterator[tuple[int, int, str]]:
    for event in entry.events:
        if isinstance(event, events.CascadeStepped):
            step = event.row
            yield from ((action, step.cascade, "owed") for action in step.compensations)
            yield from ((action, step.cascade, "irreversible") for action in step.irreversible)


def _for_people(row: Row) -> tuple[str, tuple[Any, ...]] | None:
    """No value is None, because Cassandra would store that as a tombstone."""
    if not isinstance(row, _SHOWN):
        return None
    last = (row.erased, row.created // 1000)
    if isinstance(row, rows.Session):
        return _SESSION, (row.agent, row.tainted_by, row.rebuild, *last)
    if deed := row.deed:
        repair = "irreversible" if row.irreversible else "owed" if row.owed else ""
        what = (deed.tool, deed.effect, row.outcome or "", repair, row.acknowledged)
        return _ACTION, (*what, row.agent, row.session, row.parents, *last)
    state = (row.kind, row.state, row.reason or "")
    origin = (row.agent, row.source, row.authority, row.session, row.slot, row.parents)
    return _BELIEF, (*state, *origin, row.disputed, row.tainted, *last)
