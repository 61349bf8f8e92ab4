"""Sharing the topic of revocations among workers, as a Kafka consumer group."""

import logging
import time
from collections.abc import Iterator
from types import TracebackType
from typing import Any, Self

import msgspec
from kafka import OffsetAndMetadata, TopicPartition, errors

from rescind_schema.api.records import Revocation
from rescind_streams.cluster import clients
from rescind_streams.cluster.settings import Brokers

logger = logging.getLogger(__name__)

#: Rebuilding a long session can take this long. A worker that dies is noticed far sooner.
_WORK_SECONDS = 3600
_decode = msgspec.msgpack.Decoder(Revocation).decode


class RevocationFeed(Iterator[Revocation]):
    """Delivers at least once, in order within a space, each space to one member at a time.

    A message counts as dealt with once the next is asked for, or the feed is closed without an
    error. If a member is silent for `session_seconds`, another is given its messages.
    """

    def __init__(self, brokers: Brokers, group: str, *, session_seconds: float = 10.0) -> None:
        self._brokers = brokers
        self._consumer = clients.consumer(
            brokers,
            group_id=group,
            auto_offset_reset="earliest",
            max_poll_records=1,
            max_poll_interval_ms=_WORK_SECONDS * 1000,
            session_timeout_ms=session_seconds * 1000,
            heartbeat_interval_ms=session_seconds * 1000 / 5,
            request_timeout_ms=clients.PATIENCE_SECONDS * 1000,
        )
        self._consumer.subscribe([brokers.topic("revocations")])
        self._delivered: Any = None

    def poll(self, timeout: float | None = 0.0) -> Revocation | None:
        """The next message, or None if none comes within `timeout` seconds."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        with clients.kafka_errors(self._brokers):
            while True:
                self._acknowledge()
                wait = min(max(deadline - time.monotonic(), 0), clients.REQUEST_SECONDS)
                for (record,) in self._consumer.poll(wait * 1000).values():
                    self._delivered = record
                    try:
                        return _decode(record.value or b"")
                    except msgspec.DecodeError:
                        logger.warning("skipping offset %d: it is no revocation", record.offset)
                if time.monotonic() >= deadline:
                    return None

    def close(self) -> None:
        try:
            with clients.kafka_errors(self._brokers):
                self._acknowledge()
        finally:
            self._consumer.close(autocommit=False)

    def _acknowledge(self) -> None:
        if record := self._delivered:
            place = TopicPartition(record.topic, record.partition)
            try:
                after = OffsetAndMetadata(record.offset + 1, "", -1)
                self._consumer.commit({place: after}, timeout_ms=clients.PATIENCE_SECONDS * 1000)
            except (errors.CommitFailedError, errors.RebalanceInProgressError):
                logger.info("the group has changed, so a revocation may be delivered again")
        self._delivered = None

    def __next__(self) -> Revocation:
        message = self.poll(None)
        assert message is not None
        return message

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None:
            self._delivered = None
        self.close()
