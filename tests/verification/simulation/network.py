"""What one process sees of the servers. At every call it may die, or another may get ahead."""

from contextlib import contextmanager

from rescind_schema import limits
from rescind_schema.errors import Unavailable
from rescind_streams.cluster.keyring import Keyring
from rescind_streams.cluster.keys import Keys
from rescind_streams.cluster.site import CassandraRegistry, Cluster
from rescind_streams.cluster.topic import Message
from rescind_streams.cluster.views import Views

MASTER_KEY = bytes(32)


class Died(BaseException):
    """The process is gone, with all that it had in memory."""


class Topic:
    entry_bytes = limits.ENTRY_BYTES

    def __init__(self, world):
        self._world, self._known = world, 0

    def append(self, partition, key, value):
        world = self._world

        def land():
            world.log.append(Message(len(world.log), key, value))

        world.meanwhile()
        if world.fault("append lost"):
            raise Unavailable("lost")
        if world.fault("append delayed"):
            world.later(land)
            raise Unavailable("delayed")
        if world.fault("append repeated"):
            land()
            world.later(land)
        land()
        offset = len(world.log) - 1
        world.meanwhile()
        if world.fault("answer lost"):
            raise Unavailable("landed, unbeknown")
        self._known = max(self._known, offset + 1)
        return offset

    def known_end(self, partition):
        return self._known

    def end(self, partition):
        self._known = len(self._world.log)
        self._world.meanwhile()
        return self._known

    def read(self, partition, start, end):
        return iter(self._world.log[start:end])

    def at(self, partition, offset):
        return self._world.log[offset].value


class Database:
    def __init__(self, world):
        self._world = world

    def run(self, cql, *values):
        # One request may read a hundred pages, and has to get through some time.
        self._world.meanwhile(share=0.2)
        if self._world.fault("read failed", share=0.2):
            raise Unavailable("timed out")
        return self._world.tables.execute(cql, values)

    stream = run

    def run_warned(self, cql, *values):
        return self.run(cql, *values), self._world.random.random() < 0.2

    def gather(self, statements):
        return (self.run(cql, *values) for cql, values, _ in statements)

    def write_small(self, cql, values):
        self.write([(cql, [values])])

    def write(self, writes):
        """Batches land in any order. After a timeout, those that are left land late or never."""
        world, batches = self._world, list(writes)
        world.random.shuffle(batches)
        for place, batch in enumerate(batches):
            world.meanwhile()
            if world.fault("write timed out"):
                self.write_unheeded(batches[place:])
                raise Unavailable("timed out")
            self._apply(*batch)

    @contextmanager
    def writing(self, writes):
        self.write(writes)
        yield

    def write_unheeded(self, writes):
        for batch in writes:
            if self._world.random.random() < 0.7:
                self._world.later(lambda batch=batch: self._apply(*batch))

    def _apply(self, cql, group):
        for values in group:
            self._world.tables.execute(cql, values)


class Connection(Cluster):
    def __init__(self, world):
        self.database, self.topic, self.partitions = Database(world), Topic(world), 1
        self.keys = Keys(self.database, Keyring([MASTER_KEY], self.database))
        self.views, self.registry = Views(self.database), CassandraRegistry(self.database)
        # A lease that ran out by the wall clock would make one seed behave in two ways.
        self.keys._keyring.current = lambda: world.master
