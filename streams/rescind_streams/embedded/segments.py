"""The search index's sealed segments, in the space's file."""

from rescind_streams.embedded.database import Database


class SqliteSegments:
    """A `Segments`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: int) -> bytes | None:
        found = self._database.select("SELECT data FROM segments WHERE first = ?", name)
        return found[0][0] if found and isinstance(found[0][0], bytes) else None

    def put(self, name: int, data: bytes) -> None:
        self._database.write(
            lambda sql: sql.execute("REPLACE INTO segments VALUES (?, ?)", (name, data))
        )
