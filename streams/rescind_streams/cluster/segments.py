"""The search index's sealed segments, in Cassandra."""

from contextlib import suppress

from rescind_streams.cluster.database import Database, MissingTable


class CassandraSegments:
    """A `Segments`. Until set-up has made its table, it keeps nothing."""

    def __init__(self, space: str, database: Database) -> None:
        self._space, self._database = space, database

    def get(self, name: int) -> bytes | None:
        with suppress(MissingTable):
            cql = "SELECT data FROM segments WHERE space = ? AND first = ?"
            for (data,) in self._database.run(cql, self._space, name):
                return bytes(data)
        return None

    def put(self, name: int, data: bytes) -> None:
        with suppress(MissingTable):
            cql = "INSERT INTO segments (space, first, data) VALUES (?, ?, ?)"
            self._database.run(cql, self._space, name, data)
