"""The tables in a space's file, and bringing those of an earlier release up to date."""

import sqlite3
from pathlib import Path

from rescind_schema.errors import Corrupt
from rescind_streams.state.store import Index

LAYOUT = 4
_APPLICATION_ID = int.from_bytes(b"RSND")

#: The indexes of content are spread over these, since an erasure copies each one that it touches.
#: One owner's links are kept in one of them.
NAMES = ("names", *(f"names_{number}" for number in range(1, 16)))
_NAME_LINKS = "(key INTEGER, member INTEGER, PRIMARY KEY (key, member)) WITHOUT ROWID"
TABLES = {
    "log": "(seq INTEGER PRIMARY KEY, entry BLOB NOT NULL)",
    "keys": "(id INTEGER PRIMARY KEY, key BLOB NOT NULL)",
    "bookmarks": "(topic TEXT, name TEXT, seq INTEGER, place INTEGER, PRIMARY KEY (topic, name))",
    "segments": "(first INTEGER PRIMARY KEY, data BLOB NOT NULL)",
    "indexes": "(kind INTEGER PRIMARY KEY)",
    "rows": "(id INTEGER PRIMARY KEY, row BLOB NOT NULL, body INTEGER)",
    "named_rows": "(name TEXT PRIMARY KEY, row BLOB NOT NULL) WITHOUT ROWID",
    "parts": "(place INTEGER PRIMARY KEY, data BLOB NOT NULL)",
    "links": "(kind INTEGER, key INTEGER, member INTEGER, PRIMARY KEY (kind, key, member))"
    " WITHOUT ROWID",
    **dict.fromkeys(NAMES, _NAME_LINKS),
    "unscrubbed": "(names INTEGER PRIMARY KEY)",
    "head": "(seq INTEGER, hash BLOB, time INTEGER, last_id INTEGER, unscrubbed INTEGER)",
}
#: These follow from `log` and `keys`, and are folded again if emptied.
FOLDED = ("rows", "named_rows", "parts", "links", *NAMES, "head")


def is_current(sql: sqlite3.Connection, path: Path) -> bool:
    """Raises for a file that this release must not change."""
    application, layout = sql.execute(
        "SELECT application_id, user_version FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    tables = _tables(sql)
    if tables and application != _APPLICATION_ID:
        raise Corrupt(f"{path} is another program's database; move it out of the ledger's folder")
    built = _built(sql) if "indexes" in tables else set()
    if layout > LAYOUT or built - set(Index):
        raise Corrupt(f"{path} was written by a newer release; upgrade Rescind")
    if lost := tables and {"log", "keys"} - tables:
        raise Corrupt(f"{path} has lost its {min(lost)}; restore it from a backup")
    return layout == LAYOUT and tables >= TABLES.keys() and built == set(Index)


def bring_up_to_date(sql: sqlite3.Connection, path: Path) -> None:
    """In a transaction. It empties outdated tables, and the engine then folds the whole log."""
    if is_current(sql, path):
        return
    missing = TABLES.keys() - _tables(sql)
    for name in (name for name in TABLES if name in missing):
        sql.execute(f"CREATE TABLE {name} {TABLES[name]}")
    if not sql.execute("SELECT 1 FROM pragma_table_info('rows') WHERE name = 'body'").fetchall():
        sql.execute("ALTER TABLE rows ADD COLUMN body INTEGER")
    (layout,) = sql.execute("PRAGMA user_version").fetchone()
    if layout < LAYOUT or _built(sql) != set(Index) or missing.intersection(FOLDED):
        # The tables' head is the only sign that the end of the log has been cut off.
        ahead = "SELECT 1 FROM head WHERE seq > (SELECT coalesce(max(seq), 0) FROM log)"
        if sql.execute(ahead).fetchall():
            raise Corrupt(f"{path} has lost the end of its log; restore it from a backup")
        for name in FOLDED:
            sql.execute(f"DELETE FROM {name}")
        sql.executemany("REPLACE INTO indexes VALUES (?)", [(int(index),) for index in Index])
    sql.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    sql.execute(f"PRAGMA user_version = {LAYOUT}")


def _tables(sql: sqlite3.Connection) -> set[str]:
    return {name for (name,) in sql.execute("SELECT name FROM sqlite_master").fetchall()}


def _built(sql: sqlite3.Connection) -> set[int]:
    return {kind for (kind,) in sql.execute("SELECT kind FROM indexes").fetchall()}
