"""The connection to Cassandra: prepared statements, batches within a partition, and our errors."""

import re
import socket
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import cassandra
from cassandra import cluster, policies, query
from cassandra.auth import PlainTextAuthProvider
from cassandra.connection import ConnectionException
from cassandra.protocol import ErrorMessage

from rescind_schema.errors import Forbidden, Unavailable
from rescind_schema.limits import KIB, MIB
from rescind_streams.cluster.batcher import Batcher
from rescind_streams.cluster.binding import Binder
from rescind_streams.cluster.settings import Settings

#: Ids or entries in one partition. It keeps partitions small, and is easy to divide by in CQL.
BUCKET = 1_000
#: Far under the 16 MiB at which Cassandra refuses a write, even with one more full record.
_BATCH_BYTES = 1 * MIB
_BATCH_STATEMENTS = 500
#: Requests that one caller has in flight.
_WINDOW = 16
#: Under the deadline of a call, so that a caller hears which server is at fault.
_TIMEOUT_SECONDS = 15.0
#: A node that vanishes leaves its connections open, and the driver would use them for a minute.
#: With these, it is given up in time for a waiting request to go to another replica.
_QUICK_HEARTBEAT = {"idle_heartbeat_interval": 2.0, "idle_heartbeat_timeout": 5.0}
#: A page of rows may hold full records.
_PAGE_ROWS = 500
#: While no node answers, their names are looked up again this often.
_LOOK_UP_SECONDS = 5.0
#: The tokens of Cassandra's partitioner. The lowest is no partition's.
_RING = (-(2**63), 2**63 - 1)
#: A scan goes on in parts no smaller than this share of the ring. Then it is the server's fault.
_SMALLEST_PART = 2**64 // 2**24

#: A table named without its keyspace. Cassandra warns against `USE` with prepared statements.
_BARE_TABLE = re.compile(
    r"\b(FROM|INTO|UPDATE|TRUNCATE|ALTER TABLE|TABLE IF NOT EXISTS) (\w+)\b(?!\.)"
)
_FAILURES = (cassandra.DriverException, cluster.NoHostAvailable, ConnectionException, ErrorMessage)


class MissingTable(Unavailable):
    """Cassandra does not know a table that a statement names."""


class ReadTooLarge(Unavailable):
    """Cassandra gave up on a read, as it does on one that passes 100,000 tombstones."""


class Statement(NamedTuple):
    cql: str
    values: Sequence[Any] = ()
    #: Rows in one answer.
    page_rows: int = _PAGE_ROWS


class Writes:
    """Statements that may be applied in any order, gathered into batches within one partition."""

    def __init__(self) -> None:
        self._groups: dict[tuple[Any, ...], list[Sequence[Any]]] = defaultdict(list)
        self._bytes: dict[tuple[Any, ...], int] = defaultdict(int)
        self._full: list[tuple[str, list[Sequence[Any]]]] = []

    def add(self, cql: str, partition: object, values: Sequence[Any], size: int = 0) -> None:
        key = (cql, partition)
        group = self._groups[key]
        group.append(values)
        self._bytes[key] += size
        if len(group) >= _BATCH_STATEMENTS or self._bytes[key] >= _BATCH_BYTES:
            self._full.append((cql, self._groups.pop(key)))
            del self._bytes[key]

    def __iter__(self) -> Iterator[tuple[str, list[Sequence[Any]]]]:
        yield from self._full
        yield from ((cql, group) for (cql, _), group in self._groups.items())


class _Connection(cluster.DefaultConnection):  # type: ignore[misc]
    #: The driver moves 4 KiB at a time, and after each its thread must wait for the GIL again.
    in_buffer_size = out_buffer_size = 256 * KIB
    #: The driver fails every new request while the socket is full, which one large write brings
    #: about. Ours queue behind it, and `_WINDOW` bounds how many.
    _socket_writable = property(lambda _: True, lambda _, __: None)


class Database:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._keyspace, self._where = settings.namespace, ", ".join(settings.cassandra.servers)
        self._prepared: dict[str, Any] = {}
        self._binders: dict[str, Binder] = {}
        self._batchers: dict[str, Batcher[Sequence[Any]]] = {}
        self._looking_up, self._closed = threading.Lock(), False
        # There is nothing to replace until the first connection is made.
        self._look_up_at = float("inf")
        with self._errors():
            self._cluster, self._session = _connect(settings)
        self._look_up_at = 0.0

    def learn_replicas(self) -> None:
        """Read as much of the schema as lets requests go straight to a replica."""
        with self._errors():
            self._cluster.refresh_keyspace_metadata(self._keyspace, max_schema_agreement_wait=0)

    def define(self, cql: str) -> None:
        """Run a statement that changes the schema, which can take far longer than a write."""
        with self._errors():
            self._session.execute(self._qualify(cql), timeout=8 * _TIMEOUT_SECONDS)

    def run(self, cql: str, *values: Any) -> list[tuple[Any, ...]]:
        return list(self.stream(cql, *values))

    def run_warned(self, cql: str, *values: Any) -> tuple[list[tuple[Any, ...]], bool]:
        """One page of rows, and whether Cassandra sent a warning with it."""
        with self._errors():
            found = self._session.execute(self._prepare(cql), values)
            return list(found.current_rows), bool(found.response_future.warnings)

    def stream(self, cql: str, *values: Any) -> Iterator[tuple[Any, ...]]:
        with self._errors():
            yield from self._session.execute(self._prepare(cql), values)

    def scan(self, select: str, partition_key: str) -> Iterator[tuple[Any, ...]]:
        """A whole table, some rows perhaps twice, however much of it was deleted.

        Cassandra gives up on a read that passes 100,000 deletions. A part of the ring that it
        gives up on is read again in halves.
        """
        cql = f"{select} WHERE token({partition_key}) > ? AND token({partition_key}) <= ?"
        parts = [_RING]
        while parts:
            low, high = parts.pop()
            try:
                yield from self.stream(cql, low, high)
            except ReadTooLarge:
                if high - low <= _SMALLEST_PART:
                    raise
                middle = (low + high) // 2
                parts += [(middle, high), (low, middle)]

    def gather(self, statements: Iterable[Statement]) -> Iterator[list[tuple[Any, ...]]]:
        """The rows of each statement, in order. Several run at a time."""
        with self._errors():
            in_flight: deque[Any] = deque()
            for cql, values, page_rows in statements:
                bound = self._prepare(cql).bind(values)
                bound.fetch_size = page_rows
                in_flight.append(self._session.execute_async(bound))
                if len(in_flight) >= _WINDOW:
                    yield list(in_flight.popleft().result())
            while in_flight:
                yield list(in_flight.popleft().result())

    def write(self, writes: Writes) -> None:
        with self.writing(writes):
            pass

    def write_small(self, cql: str, values: Sequence[Any]) -> None:
        """One short row, which may share a request with those of other threads."""
        if (batcher := self._batchers.get(cql)) is None:
            batcher = self._batchers[cql] = Batcher(partial(self._send, cql))
        batcher.write(values)

    @contextmanager
    def writing(self, writes: Writes) -> Iterator[None]:
        """The block runs while Cassandra works on the last of them, and ends once it has."""
        with self._errors():
            in_flight: deque[Any] = deque()
            for group in writes:
                if len(in_flight) >= _WINDOW:
                    in_flight.popleft().result()
                in_flight.append(self._session.execute_async(self._batch(*group)))
            yield
            for request in in_flight:
                request.result()

    def write_unheeded(self, writes: Writes) -> None:
        """For writes that will be repeated anyway: neither waits nor learns how they went."""
        with self._errors():
            for group in writes:
                self._session.execute_async(self._batch(*group))

    def close(self) -> None:
        self._closed = True
        self._cluster.shutdown()

    def _look_up_again(self) -> None:
        """The driver knows nodes by their first addresses, so it would miss them all moving."""
        if time.monotonic() < self._look_up_at or not self._looking_up.acquire(blocking=False):
            return

        def reconnect() -> None:
            try:
                with suppress(*_FAILURES, Unavailable):
                    old = self._cluster
                    if not self._closed and not any(
                        host.is_up for host in old.metadata.all_hosts()
                    ):
                        self._cluster, self._session = _connect(self._settings)
                        old.shutdown()
                        self._prepared, self._binders = {}, {}
                        if self._closed:
                            self.close()
                        else:
                            self.learn_replicas()
            finally:
                self._look_up_at = time.monotonic() + _LOOK_UP_SECONDS
                self._looking_up.release()

        threading.Thread(target=reconnect, name="cassandra-look-up", daemon=True).start()

    def _send(self, cql: str, group: list[Sequence[Any]]) -> None:
        with self._errors():
            self._session.execute(self._batch(cql, group))

    def _batch(self, cql: str, group: list[Sequence[Any]]) -> Any:
        if (binder := self._binders.get(cql)) is None:
            binder = self._binders[cql] = Binder(self._prepare(cql))
        return binder.statement(group)

    def _prepare(self, cql: str) -> Any:
        if (prepared := self._prepared.get(cql)) is None:
            prepared = self._prepared[cql] = self._session.prepare(self._qualify(cql))
        return prepared

    def _qualify(self, cql: str) -> str:
        return _BARE_TABLE.sub(rf'\1 "{self._keyspace}".\2', cql)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            by_host = getattr(error, "errors", None)
            causes = [error, *(by_host.values() if isinstance(by_host, dict) else ())]
            refusals = (cassandra.AuthenticationFailed, cassandra.Unauthorized)
            if refusal := next((each for each in causes if isinstance(each, refusals)), None):
                raise Forbidden(
                    f"Cassandra refused us ({refusal}); check RESCIND_CASSANDRA_USERNAME and "
                    "_PASSWORD, and that role's rights"
                ) from error
            # The protocol has one code for every invalid request, so only the text tells.
            if isinstance(error, cassandra.InvalidRequest) and "does not exist" in str(error):
                raise MissingTable(f"{error}; run `rescind cluster setup`") from error
            if isinstance(error, cluster.NoHostAvailable):
                self._look_up_again()
            gave_up = isinstance(error, cassandra.ReadFailure | cassandra.ReadTimeout)
            kind = ReadTooLarge if gave_up else Unavailable
            raise kind(f"Cassandra at {self._where} is unavailable: {error}") from error


def _connect(settings: Settings) -> tuple[Any, Any]:
    """The driver's cluster and session."""
    access, name = settings.cassandra, settings.cassandra_name
    profile = cluster.ExecutionProfile(
        load_balancing_policy=policies.TokenAwarePolicy(
            policies.DCAwareRoundRobinPolicy(settings.datacenter or "")
        ),
        consistency_level=cassandra.ConsistencyLevel.LOCAL_QUORUM,
        serial_consistency_level=cassandra.ConsistencyLevel.LOCAL_SERIAL,
        request_timeout=_TIMEOUT_SECONDS,
        row_factory=query.tuple_factory,
    )
    nodes = cluster.Cluster(
        [host for host, _ in access.addresses],
        access.addresses[0][1],
        protocol_version=5,
        connection_class=_Connection,
        compression=False,  # What is large is sealed, and does not compress.
        execution_profiles={cluster.EXEC_PROFILE_DEFAULT: profile},
        reconnection_policy=policies.ConstantReconnectionPolicy(0.5, max_attempts=None),
        auth_provider=access.username and PlainTextAuthProvider(access.username, access.password),
        ssl_context=access.tls,
        ssl_options={"server_hostname": name} if name and access.tls else None,
        sockopts=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        schema_metadata_enabled=False,
        connect_timeout=_TIMEOUT_SECONDS,
        control_connection_timeout=_TIMEOUT_SECONDS,
        **_QUICK_HEARTBEAT if settings.cassandra_replicas > 1 else {},
    )
    session = nodes.connect()
    session.default_fetch_size = _PAGE_ROWS
    return nodes, session
