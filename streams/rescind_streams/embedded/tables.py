"""A space's tables in SQLite, so that opening a ledger reads nothing and memory stays bounded.

Sealed content is read from the log, and the tables hold the number of its entry: `rows.body` for a
row's first body, and `parts` for all else. Only a large entry's texts are copied into `parts`,
because reading one of them from the log would mean reading them all.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

import msgspec

from rescind_schema.errors import Corrupt
from rescind_schema.limits import KIB, MIB
from rescind_schema.stored import codec
from rescind_schema.stored.codec import Head, Sealed
from rescind_schema.stored.contents import BODY, RESULT, VECTOR
from rescind_schema.stored.rows import Row
from rescind_schema.stored.sealing import KEY_BYTES, unseal
from rescind_streams.embedded.database import Database
from rescind_streams.embedded.layout import NAMES
from rescind_streams.state.indexes import ALWAYS_ASKED, is_of_content
from rescind_streams.state.store import ROW_BYTES, Changes, Index, Key

#: A destroyed key. It is overwritten where it lies, which leaves no copy in a free page.
NO_KEY = bytes(KEY_BYTES)

#: A part's place is `row * _PLACES + number`. The numbers are stored.
_PART_NUMBERS = {BODY: 0, RESULT: 1, VECTOR: 2}
_PLACES = 16
#: A row and its body take about 1 KB.
_CACHED_ROWS = 128_000
_CACHED_WRITERS = 1_000
_CACHED_BYTES = 32 * MIB
#: A larger body takes about as long to decode as to read again, so it is not cached.
_CACHED_BODY_BYTES = 512 * KIB
#: An entry with more content than this, or in more parts, is large.
_SMALL_ENTRY_BYTES, _SMALL_ENTRY_PARTS = 256 * KIB, 200
#: Content is mostly read in the order of its ids, and a few entries' ids may interleave.
_CACHED_ENTRIES = 4
#: Most walks want one or two members, and a few want all.
_FIRST_PAGE, _LAST_PAGE = 16, 4096
_WRITERS, _SUBJECTS = Index.WRITERS, Index.SUBJECTS
_KEEPING_THE_BODY = "ON CONFLICT (id) DO UPDATE SET row = excluded.row"
_PART = (
    "SELECT key, coalesce((SELECT data FROM parts WHERE place = ?2),"
    " (SELECT body FROM rows WHERE id = ?1 AND ?3)) FROM keys WHERE id = ?1"
)


class SqliteStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.head = Head()
        self._rows: dict[Key, Row | None] = {}
        #: The other parts are large, and seldom read twice.
        self._bodies: dict[int, bytes] = {}
        self._body_bytes = 0
        self._open: dict[Index, list[int]] = {}
        #: The blocks that were last stored for each writer. The next write mostly has the same.
        self._marked: dict[int, dict[int, bool]] = {}
        self._parts_in = lru_cache(_CACHED_ENTRIES)(self._read_parts)

    @property
    def weight(self) -> int:
        return len(self._rows) * ROW_BYTES + self._body_bytes

    def refresh(self) -> bool:
        """Notice other processes' writes. True if the tables are behind the log."""
        end, *folded = self._database.sql.execute(
            "SELECT (SELECT max(seq) FROM log), seq, hash, time, last_id"
            " FROM (SELECT 1) LEFT JOIN head"
        ).fetchone()
        head = Head(*folded) if folded[0] else Head()
        if head != self.head:
            if list(map(type, head)) != [int, bytes, int, int]:
                raise self._damaged("the head")
            self.forget()
            self.head = head
        return bool(head.seq < (end or 0))

    def forget(self) -> None:
        self._rows.clear()
        self._bodies.clear()
        self._open.clear()
        self._marked.clear()
        self._parts_in.cache_clear()
        self._body_bytes = 0

    def row(self, key: Key) -> Row | None:
        if key in self._rows:
            return self._rows[key]
        query = "rows WHERE id = ?" if isinstance(key, int) else "named_rows WHERE name = ?"
        found = self._database.sql.execute(f"SELECT row FROM {query}", (key,)).fetchone()
        row = self._decode(key, found[0]) if found else None
        if len(self._rows) > _CACHED_ROWS:
            self._rows.clear()
        self._rows[key] = row
        return row

    def members(self, index: Index, key: int, after: int, reverse: bool) -> Iterator[int]:
        if (members := self._open.get(index)) is None and index in ALWAYS_ASKED:
            members = self._open[index] = list(self._members(index, key, 0, False))
        if members is None or reverse:
            return self._members(index, key, after, reverse)
        return iter(members and members[bisect_right(members, after) :])

    def _members(self, index: Index, key: int, after: int, reverse: bool) -> Iterator[int]:
        table, place = _home(index, key)
        query = _members_query(NAMES if index is _SUBJECTS else (table,), reverse)
        before, size = 2**63 - 1, _FIRST_PAGE
        while True:
            page = self._database.sql.execute(query, (*place, after, before, size)).fetchall()
            for (member,) in page:
                yield member
            if len(page) < size:
                return
            after, before = (after, page[-1][0]) if reverse else (page[-1][0], before)
            size = min(size * 8, _LAST_PAGE)

    def part(self, row: int, name: str) -> bytes | None:
        if name == BODY and row in self._bodies:
            return self._bodies[row]
        asked = (row, _place(row, name), name == BODY)
        key, data = self._database.sql.execute(_PART, asked).fetchone() or (NO_KEY, None)
        if key == NO_KEY or data is None:
            return None
        if isinstance(data, int):
            data = self._parts_in(data).get((row, name), b"")
        if not (isinstance(key, bytes) and isinstance(data, bytes)):
            raise self._damaged(f"the {name} of row {row}")
        plain = unseal(key, Sealed(row, name, data))
        if name == BODY:
            self._remember({row: plain})
        return plain

    def apply(self, changes: Changes, sealed: Sequence[Sealed], head: Head) -> None:
        sql = self._database.sql
        self._write_rows(changes, self._write_parts(changes, sealed, head.seq))
        if changes.links:
            self._write_links(changes)
        if self.head.seq == 0:
            sql.execute("INSERT INTO head VALUES (0, '', 0, 0, 0)")
        sql.execute("UPDATE head SET seq = ?, hash = ?, time = ?, last_id = ?", head)
        if changes.erased:
            spans = [(row * _PLACES, (row + 1) * _PLACES - 1) for row in changes.erased]
            sql.executemany("DELETE FROM parts WHERE place BETWEEN ? AND ?", spans)
            erased = [(row,) for row in changes.erased]
            sql.executemany("UPDATE rows SET body = NULL WHERE id = ?", erased)
            sql.execute("UPDATE head SET unscrubbed = seq")
            self.forget()
        else:
            if len(self._rows) > _CACHED_ROWS:
                self._rows.clear()
            self._rows.update(changes.rows)
            self._remember({row: new[BODY] for row, new in changes.parts.items() if BODY in new})
        self.head = head

    def _decode(self, key: Key, data: bytes) -> Row:
        try:
            row: Row = codec.decode_row(data)
        except (msgspec.DecodeError, UnicodeError, TypeError, RecursionError):
            raise self._damaged(f"row {key}") from None
        if row.id != key:
            raise self._damaged(f"row {key}")
        return row

    def _damaged(self, what: str) -> Corrupt:
        return Corrupt(f"{what} in {self._database.path} is damaged; restore it from a backup")

    def _read_parts(self, seq: int) -> dict[tuple[int, str], bytes]:
        found = self._database.sql.execute("SELECT entry FROM log WHERE seq = ?", (seq,)).fetchone()
        sealed = codec.decode_sealed(found[0]) if found else ()
        return {(part.id, part.part): part.data for part in sealed}

    def _write_rows(self, changes: Changes, bodies: dict[int, int]) -> None:
        numbered: list[tuple[Key, bytes, int | None]] = []
        named: list[tuple[Key, bytes]] = []
        for key, row in changes.rows.items():
            if type(key) is int:
                numbered.append((key, codec.encode(row), bodies.get(key)))
            else:
                named.append((key, codec.encode(row)))
        self._database.insert("INSERT INTO rows", numbered, _KEEPING_THE_BODY)
        if named:
            self._database.insert("REPLACE INTO named_rows", named)

    def _write_parts(self, changes: Changes, sealed: Sequence[Sealed], seq: int) -> dict[int, int]:
        """Returns what goes in `rows.body`. Vectors are read in bulk, and so are never copied."""
        few = len(sealed) <= _SMALL_ENTRY_PARTS
        small = few and sum([len(part.data) for part in sealed]) <= _SMALL_ENTRY_BYTES
        bodies, parts, last_old = {}, [], self.head.last_id
        for part in sealed:
            row, name = part.id, part.part
            if small and name == BODY and row > last_old and row in changes.rows:
                bodies[row] = seq
            else:
                parts.append((_place(row, name), seq if small or name == VECTOR else part.data))
        if parts:
            self._database.insert("REPLACE INTO parts", parts)
        return bodies

    def _write_links(self, changes: Changes) -> None:
        added: dict[str, list[tuple[int, ...]]] = {}
        removed: dict[str, list[tuple[int, ...]]] = {}
        owners: dict[int, str] | None = None
        for (index, key), members in changes.links.items():
            if index is _WRITERS:
                if self._marked.get(key) == members:
                    continue
                if len(self._marked) > _CACHED_WRITERS:
                    self._marked.clear()
                self._marked[key] = members
            self._open.pop(index, None)
            table, place = _home(index, key)
            if index is _SUBJECTS and owners is None:
                owners = _tables_of_owners(changes)
            for member, wanted in members.items():
                # Everybody's records may share a stem, so that link is kept with its owner's.
                home = owners.get(member, table) if owners and index is _SUBJECTS else table
                (added if wanted else removed).setdefault(home, []).append((*place, member))
        for table, links in added.items():
            self._database.insert(f"INSERT OR IGNORE INTO {table}", links)
        for table, links in removed.items():
            sql = self._database.sql
            sql.executemany(f"DELETE FROM {_at_key(table)} AND member = ?", links)
            if table in NAMES:
                sql.execute("REPLACE INTO unscrubbed VALUES (?)", (NAMES.index(table),))

    def _remember(self, bodies: dict[int, bytes]) -> None:
        if self._body_bytes > _CACHED_BYTES or len(self._bodies) > _CACHED_ROWS:
            self._bodies.clear()
            self._body_bytes = 0
        for row, body in bodies.items():
            if len(body) <= _CACHED_BODY_BYTES:
                self._bodies[row] = body
                self._body_bytes += len(body)
            else:
                self._bodies.pop(row, None)


def _home(index: Index, key: int) -> tuple[str, tuple[int, ...]]:
    """The table of an index's key, and the columns that lead its links there."""
    if not is_of_content(index, key):
        return "links", (int(index), key)
    # The keys of all these indexes are hashes, and so stay apart.
    return NAMES[(key >> 4) % len(NAMES)], (key ^ (index - Index.NAMED),)


def _at_key(table: str) -> str:
    return f"{table} WHERE {'kind = ? AND ' * (table == 'links')}key = ?"


def _tables_of_owners(changes: Changes) -> dict[int, str]:
    """For each owned row whose links come or go, which they do together, its owner's table."""
    tables: dict[int, str] = {}
    for (index, key), members in changes.links.items():
        if index is Index.OWNED and key:
            tables |= dict.fromkeys(members, _home(index, key)[0])
    return tables


@cache
def _members_query(tables: tuple[str, ...], reverse: bool) -> str:
    """Its values are the key's columns, the two bounds and a limit."""
    first = f"SELECT member FROM {_at_key(tables[0])} AND member > ? AND member < ?"
    others = "SELECT member FROM {} WHERE key = ?1 AND member > ?2 AND member < ?3"
    selects = " UNION ALL ".join([first, *map(others.format, tables[1:])])
    return f"{selects} ORDER BY member {'DESC' if reverse else 'ASC'} LIMIT ?"


def _place(row: int, name: str) -> int:
    return row * _PLACES + _PART_NUMBERS[name]
