"""The spaces of one cluster."""

from contextlib import ExitStack
from typing import Any, Self

from rescind_schema.api.changes import Deletion
from rescind_schema.errors import Invalid
from rescind_schema.stored.codec import Entry
from rescind_schema.values import check_space
from rescind_streams import deletion
from rescind_streams.cluster import checks, clients, deployment, keys, pages
from rescind_streams.cluster.database import BUCKET, Database, Writes
from rescind_streams.cluster.keyring import Keyring
from rescind_streams.cluster.keys import Keys
from rescind_streams.cluster.settings import Settings
from rescind_streams.cluster.storage import ClusterStorage
from rescind_streams.cluster.topic import LogTopic, partition_of
from rescind_streams.cluster.views import Views

_SPACES = "spaces"
#: The keys go first. The other two only say where a space's entries lie in Kafka.
_NOT_PURGED = {"keys", "checkpoints", "offsets"}


class CassandraRegistry:
    def __init__(self, database: Database) -> None:
        self._run = database.run

    def get(self, shelf: str, name: str) -> bytes | None:
        found = self._run("SELECT value FROM registry WHERE shelf = ? AND name = ?", shelf, name)
        return bytes(found[0][0]) if found else None

    def put(self, shelf: str, name: str, value: bytes) -> None:
        self._run("INSERT INTO registry (shelf, name, value) VALUES (?, ?, ?)", shelf, name, value)

    def swap(self, shelf: str, name: str, before: bytes | None, value: bytes) -> bool:
        cql = "UPDATE registry SET value = ? WHERE shelf = ? AND name = ? IF value = ?"
        return bool(self._run(cql, value, shelf, name, before)[0][0])

    def delete(self, shelf: str, name: str) -> None:
        self._run("DELETE FROM registry WHERE shelf = ? AND name = ?", shelf, name)

    def names(self, shelf: str) -> list[str]:
        return [name for (name,) in self._run("SELECT name FROM registry WHERE shelf = ?", shelf)]


class Cluster:
    """Refuses servers that are not set up, or that would lose data. Threads may share it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        with ExitStack() as opened:
            self.database = Database(settings)
            opened.callback(self.database.close)
            if problems := checks.problems(settings, self.database):
                raise Invalid("this cluster is not safe to use:\n- " + "\n- ".join(problems))
            self.database.learn_replicas()
            self.partitions = deployment.read(self.database).partitions
            self.topic = LogTopic(settings)
            opened.callback(self.topic.close)
            self._opened = opened.pop_all()
        self.keys = Keys(self.database, Keyring(settings.master_keys, self.database))
        self.secrets = keys.CassandraSecrets(self.keys)
        self.views = Views(self.database)
        self.registry = CassandraRegistry(self.database)

    @classmethod
    def from_environment(cls) -> Self:
        return cls(Settings.from_environment())

    def storage(self, space: str) -> ClusterStorage:
        return ClusterStorage(self, check_space(space))

    def spaces(self) -> list[str]:
        return self.registry.names(_SPACES)

    def list_space(self, space: str) -> None:
        """Done before a space's first append, so that `spaces` does not wait for a processor."""
        self.registry.put(_SPACES, space, b"")

    def destroy(self, space: str, rows: int) -> list[str]:
        writes = Writes()
        keys.destroy(writes, space, rows)
        self.database.write(writes)
        self.registry.delete(_SPACES, space)
        log = self.settings.topic("log")
        return [
            f"Kafka keeps its entries in {log}, and what was published of them: ids, times, and "
            "the names of agents, sources and tools. No key is left for the content in them.",
            "Its views, which hold no more than that, go when a processor reaches the deletion.",
            "Cassandra's files hold the wrapped keys until every node is flushed and compacted.",
            "Snapshots of Cassandra hold them until the master key is rotated.",
            "A back-up holds the space until it is next brought up to date.",
            "Another gateway frees its memory of the space when next asked for it, or once idle.",
        ]

    def purge(self, last: Entry) -> None:
        """Remove all that Cassandra has of a space, once the views have taken in its last entry.

        That is done again after a rebuild, so it also undoes a restore of Cassandra's tables.
        """
        receipt = deletion.receipt_of(last)
        deletion.remember(self.registry, deletion.as_event(receipt))
        self.destroy(last.space, receipt.rows)
        writes = Writes()
        for table, columns in self._places_of_spaces().items():
            where = " AND ".join(f"{column} = ?" for column in columns)
            cql = f"DELETE FROM {table} USING TIMESTAMP {keys.FOR_EVER} WHERE {where}"
            for place in self._places_of(receipt, table, columns):
                writes.add(cql, place, place)
        self.database.write(writes)

    def _places_of_spaces(self) -> dict[str, tuple[str, ...]]:
        """For each table, the start of its primary key that picks out some of one space's rows."""
        cql = (
            "SELECT table_name, kind, position, column_name FROM system_schema.columns"
            " WHERE keyspace_name = ?"
        )
        columns = sorted(self.database.run(cql, self.settings.namespace))
        places = {}
        for table in {table for table, *_ in columns} - _NOT_PURGED:
            place = [name for t, kind, _, name in columns if (t, kind) == (table, "partition_key")]
            if "space" in place:
                places[table] = tuple(place)
            elif (table, "clustering", 0, "space") in columns:
                places[table] = (*place, "space")
        return places

    def _places_of(
        self, gone: Deletion, table: str, columns: tuple[str, ...]
    ) -> list[tuple[Any, ...]]:
        if columns == ("space",):
            return [(gone.space,)]
        if columns == ("space", "bucket"):
            return [(gone.space, bucket) for bucket in range(gone.rows // BUCKET + 1)]
        if table == "pages":
            return [(gone.space, shard) for shard in pages.shards(gone.rows)]
        by_space = columns[0] == "space"
        key = ", ".join(columns if by_space else columns[:-1])
        found = self.database.scan(f"SELECT DISTINCT {key} FROM {table}", key)
        if by_space:
            return [place for place in found if place[0] == gone.space]
        return [(*place, gone.space) for place in found]

    def partition(self, space: str) -> int:
        return partition_of(space, self.partitions)

    def check(self) -> None:
        """Raise `Unavailable` unless both servers answer."""
        deployment.read(self.database)
        self.topic.ends(range(self.partitions), patience=clients.REQUEST_SECONDS)

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
