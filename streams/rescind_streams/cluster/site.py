"""The spaces of one cluster."""

from contextlib import ExitStack
from typing import Self

from rescind_schema.errors import Invalid
from rescind_schema.values import check_space
from rescind_streams.cluster import checks, clients, deployment
from rescind_streams.cluster.database import Database
from rescind_streams.cluster.keyring import Keyring
from rescind_streams.cluster.keys import Keys
from rescind_streams.cluster.settings import Settings
from rescind_streams.cluster.storage import ClusterStorage
from rescind_streams.cluster.topic import LogTopic, partition_of
from rescind_streams.cluster.views import Views

_SPACES = "spaces"


class CassandraRegistry:
    def __init__(self, database: Database) -> None:
        self._run = database.run

    def get(self, shelf: str, name: str) -> bytes | None:
        found = self._run("SELECT value FROM registry WHERE shelf = ? AND name = ?", shelf, name)
        return bytes(found[0][0]) if found else None

    def put(self, shelf: str, name: str, value: bytes) -> None:
        self._run("INSERT INTO registry (shelf, name, value) VALUES (?, ?, ?)", shelf, name, value)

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
