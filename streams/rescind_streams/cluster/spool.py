"""Reading the logs of many spaces, and each partition only once.

A fetch from Kafka brings the records of all the spaces that share the partition. So the spaces are
visited partition by partition, and what has been fetched waits in a temporary file for the others.
"""

import copy
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from typing import Any, cast

from rescind_streams.cluster.site import Cluster
from rescind_streams.cluster.topic import LogTopic, Message
from rescind_streams.scratch import explained

#: Records that are fetched together. They are aligned, so no two fetches cover the same ground.
_CHUNK = 1_024


def by_partition(cluster: Cluster, spaces: Iterable[str]) -> Iterator[tuple[str, Cluster]]:
    """Each space, and the site to read it from before the next is asked for."""
    for partition, sharing in groupby(sorted(spaces, key=cluster.partition), cluster.partition):
        with closing(_Spool(cluster.topic, partition)) as spool:
            site = copy.copy(cluster)
            site.topic = cast(LogTopic, spool)
            yield from ((space, site) for space in sharing)


class _Spool:
    """The topic, as far as one partition goes. What is appended meanwhile is read from Kafka."""

    def __init__(self, topic: LogTopic, partition: int) -> None:
        self._topic, self._end = topic, topic.end(partition)
        self._fetched: set[int] = set()
        self._sql = sqlite3.connect("")
        self._sql.execute("CREATE TABLE records (place INTEGER PRIMARY KEY, key BLOB, value BLOB)")

    def read(self, partition: int, start: int, end: int) -> Iterator[Message]:
        while start < min(end, self._end):
            first = start - start % _CHUNK
            stop = min(first + _CHUNK, self._end)
            with explained():
                if first not in self._fetched:
                    records = self._topic.read(partition, first, stop)
                    self._sql.executemany("REPLACE INTO records VALUES (?, ?, ?)", records)
                    self._fetched.add(first)
                query = "SELECT * FROM records WHERE place >= ? AND place < ?"
                yield from map(Message._make, self._sql.execute(query, (start, min(stop, end))))
            start = stop
        yield from self._topic.read(partition, start, end)

    def at(self, partition: int, offset: int) -> bytes:
        return next(self.read(partition, offset, offset + 1), Message(offset, None, b"")).value

    def close(self) -> None:
        self._sql.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._topic, name)
