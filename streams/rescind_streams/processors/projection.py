"""What a run of one space's entries does to the views.

It opens the bodies of records, because some indexes are keyed by hashes of their names. It writes
no content, except sealed as the log has it.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from rescind_schema.stored import events, rows
from rescind_schema.stored.codec import Entry, Head
from rescind_schema.stored.contents import BODY
from rescind_schema.stored.rows import Node, Row
from rescind_schema.stored.sealing import unseal
from rescind_schema.values import instant
from rescind_streams.cluster import pages
from rescind_streams.cluster.database import BUCKET, Writes
from rescind_streams.cluster.keys import Keys
from rescind_streams.cluster.paged import PagedStore
from rescind_streams.cluster.snapshot import Snapshot
from rescind_streams.cluster.vault import CassandraVault
from rescind_streams.cluster.views import Checkpoint, Views
from rescind_streams.state.evolve import evolve
from rescind_streams.state.indexes import ALWAYS_ASKED
from rescind_streams.state.store import Key
from rescind_streams.state.tables import Tables

#: How long a cascade may rest, in microseconds, before its driver is taken for dead.
_GRACE = 1_000_000
#: An id in a list, as Cassandra takes it.
_ID_BYTES = 12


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
_ENTRY = _insert("offsets", "seq", "offset", "nonce")


class Projection:
    """It reads the space as it stood before the run, and stamps what it writes with the run's last
    entry. So a repeat, or a processor that wakes up late, does no harm.
    """

    def __init__(
        self, before: Checkpoint, entries: dict[int, Entry], head: Head, views: Views, keys: Keys
    ) -> None:
        self._before, self._entries, self._head = before, entries, head
        self._space = next(iter(entries.values())).space
        # A key that is gone was erased further on, and its row needs no names.
        store = PagedStore(Snapshot(self._space, before, views, keys), lambda: None)
        vault = CassandraVault(self._space, keys, store, lambda: None)
        vault.admit(list(entries.values()))
        tables = Tables(store)
        for entry in entries.values():
            for sealed in entry.sealed:
                # A later body has the names of the first.
                if (
                    sealed.part == BODY
                    and self._is_new(sealed.id)
                    and (key := vault.key(sealed.id))
                ):
                    tables.changes.parts[sealed.id] = {BODY: unseal(key, sealed)}
            for event in entry.events:
                evolve(tables, event)
        self._changes, self._rows = tables.changes, tables.changes.rows
        self.prefix = before.prefix or tables.prefix
        self.erased = tables.changes.erased
        self.erased_names = list(pages.erased_names(tables.changes))
        self._open = {int(index): list(tables.members(index)) for index in ALWAYS_ASKED}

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
                retention = min(row.ages, default=None)
        named = Counter(pages.place_of_name(key)[0] for key in self._rows if isinstance(key, str))
        return replace(
            self._before,
            head=self._head,
            prefix=self.prefix,
            open=self._open,
            named=dict(named + Counter(self._before.named)),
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
        for key, row in self._rows.items():
            if isinstance(key, str):
                continue
            if shown := _for_people(row):
                size = _ID_BYTES * len(row.parents) if type(row) is Node else 0
                insert(shown[0], key, key, *shown[1], size=size)
            if type(row) is Node and (row.parents or row.exposures) and self._is_new(key):
                for parent in dict.fromkeys((*row.parents, *row.exposures)):
                    edge = "parent" if parent in row.parents else "exposure"
                    insert(_EDGE, parent, parent, key, edge)
        content = (sealed for entry in self._entries.values() for sealed in entry.sealed)
        born = range(self._before.head.last_id + 1, self._head.last_id + 1)
        pages.write(writes, space, stamp, self._changes, content, born)

    def _is_new(self, key: Key) -> bool:
        return isinstance(key, int) and key > self._before.head.last_id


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
