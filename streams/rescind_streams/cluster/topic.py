"""The topic that holds the log: records at offsets, whatever they mean."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

from kafka import TopicPartition, errors

from rescind_schema import limits
from rescind_schema.errors import Corrupt, Invalid, Unavailable
from rescind_streams.cluster import clients
from rescind_streams.cluster.end_offsets import end_offsets
from rescind_streams.cluster.linger import Linger
from rescind_streams.cluster.settings import Settings

T = TypeVar("T")

#: Recent records, shared by all spaces, so that a process never reads back what it wrote.
_RECENT_BYTES = 32 * limits.MIB
#: What keeping a record costs beyond its value.
_RECORD_OVERHEAD = 300
#: Each is a thread and a connection to every broker.
_READERS = 8


class Message(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes


def partition_of(space: str, partitions: int) -> int:
    """Part of the stored format. It does not depend on any Kafka client's partitioner."""
    return int.from_bytes(sha256(space.encode()).digest()[:8]) % partitions


class LogTopic:
    """Threads may share it."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.name = settings, settings.topic("log")
        self.entry_bytes = settings.entry_bytes
        self._producer, self._linger = clients.producer(settings), Linger()
        self._lock = threading.Lock()
        self._recent: OrderedDict[tuple[int, int], Message] = OrderedDict()
        self._recent_bytes = 0
        self._ends: dict[int, int] = {}
        self._idle_readers: list[Any] = []
        self._readers = threading.Semaphore(_READERS)

    def append(self, partition: int, key: bytes, value: bytes) -> int:
        """The record's offset. After `Unavailable` it may still land, at any later time."""
        if len(value) > self.entry_bytes:
            raise Invalid(
                f"this Kafka takes entries of {self.entry_bytes:,} bytes and this one has "
                f"{len(value):,}; split the write"
            )
        done = threading.Event()

        # This runs on the producer's thread in the order of the offsets, so whoever it wakes
        # finds all that this process wrote earlier already kept.
        def landed(where: Any) -> None:
            self._keep(partition, [Message(where.offset, key, value)])
            done.set()

        with clients.kafka_errors(self._settings), self._linger.joined() as milliseconds:
            clients.linger(self._producer, milliseconds)
            sent = self._producer.send(self.name, value, key, partition=partition)
            sent.add_callback(landed).add_errback(lambda _: done.set())
            done.wait(clients.PATIENCE_SECONDS)
            return int(sent.get(timeout=0).offset)

    def known_end(self, partition: int) -> int:
        """The partition is at least this long."""
        return self._ends.get(partition, 0)

    def end(self, partition: int) -> int:
        return self.ends([partition])[partition]

    def ends(
        self, partitions: Iterable[int], patience: float = clients.PATIENCE_SECONDS
    ) -> dict[int, int]:
        """Offsets past every append that was acknowledged, to anyone, before this call."""
        wanted = [TopicPartition(self.name, partition) for partition in partitions]
        found = self._ask(lambda reader: end_offsets(reader, wanted), patience)
        with self._lock:
            for place, end in found.items():
                self._ends[place.partition] = max(end, self.known_end(place.partition))
            return {place.partition: self._ends[place.partition] for place in wanted}

    def read(self, partition: int, start: int, end: int) -> Iterator[Message]:
        """The records from `start` up to `end`, which must not be past the partition's end."""
        while start < end:
            recent = self._recent.get((partition, start))
            for message in (recent,) if recent else self._fetch(partition, start):
                if message.offset < end:
                    yield message
                start = message.offset + 1

    def at(self, partition: int, offset: int) -> bytes:
        return next(self.read(partition, offset, offset + 1), Message(offset, None, b"")).value

    def close(self) -> None:
        with suppress(errors.KafkaTimeoutError):  # Whoever sent what is left was told "unknown".
            self._producer.close(timeout=1)
        while self._idle_readers:
            self._idle_readers.pop().close()

    def _fetch(self, partition: int, start: int) -> list[Message]:
        place = TopicPartition(self.name, partition)
        doubted_until = time.monotonic() + clients.REQUEST_SECONDS

        def fetch(reader: Any) -> list[Any]:
            if reader.assignment() != {place}:
                reader.assign([place])
            reader.seek(place, start)
            try:
                fetched: list[Any] = reader.poll(clients.REQUEST_SECONDS * 1000).get(place)
            except errors.OffsetOutOfRangeError:
                # A leader that wakes from a pause says this too, until it learns of its successor.
                if time.monotonic() < doubted_until:
                    raise errors.NotLeaderForPartitionError(place) from None
                raise Corrupt(
                    f"Kafka no longer has offset {start} of partition {partition} of {self.name}; "
                    "restore the log, then run `rescind cluster rebuild`"
                ) from None
            if not fetched:
                raise errors.KafkaTimeoutError(f"no answer from the leader of {place}")
            return fetched

        messages = [Message(r.offset, r.key, r.value or b"") for r in self._ask(fetch)]
        self._keep(partition, messages)
        return messages

    def _keep(self, partition: int, messages: list[Message]) -> None:
        with self._lock:
            for message in messages:
                if self._recent.setdefault((partition, message.offset), message) is message:
                    self._recent_bytes += len(message.value) + _RECORD_OVERHEAD
            self._ends[partition] = max(messages[-1].offset + 1, self.known_end(partition))
            while self._recent_bytes > _RECENT_BYTES:
                _, oldest = self._recent.popitem(last=False)
                self._recent_bytes -= len(oldest.value) + _RECORD_OVERHEAD

    def _ask(self, question: Callable[[Any], T], patience: float = clients.PATIENCE_SECONDS) -> T:
        deadline = time.monotonic() + patience
        if not self._readers.acquire(timeout=patience):
            raise Unavailable("every connection to Kafka is busy; retry with the same key")
        try:
            with clients.kafka_errors(self._settings):
                while True:
                    try:
                        return self._ask_once(question)
                    except errors.RetriableError:
                        if time.monotonic() + clients.REQUEST_SECONDS > deadline:
                            raise
                        time.sleep(0.1)
        finally:
            self._readers.release()

    def _ask_once(self, question: Callable[[Any], T]) -> T:
        try:
            reader = self._idle_readers.pop()
        except IndexError:
            reader = clients.consumer(
                self._settings,
                auto_offset_reset="none",
                enable_incremental_fetch_sessions=False,
                # A poll that takes all that it fetched does not fetch ahead, which would be waste.
                max_poll_records=2**31,
            )
        try:
            answer = question(reader)
        except BaseException:
            # It may take the wrong broker for the leader. A new reader asks again.
            reader.close(timeout_ms=0)
            raise
        self._idle_readers.append(reader)
        return answer
