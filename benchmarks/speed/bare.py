"""The cluster's floors: the two servers and Faust, doing the least that could be done.

Run as a module, this is the bare Faust agent: one row to Cassandra and one message on.
"""

import asyncio
import os
from contextlib import closing
from itertools import count

import faust
from kafka import TopicPartition

from rescind_streams.cluster import Settings, checks, clients
from rescind_streams.cluster.database import Database, Writes

_INSERT = "INSERT INTO bare (bucket, id, value) VALUES (?, ?, ?)"
#: A wrapped key, and the entry of one short record.
_KEY, _ENTRY = os.urandom(68), os.urandom(500)


class Bare:
    """The same clients with the same settings as Rescind's, on a topic and table of their own."""

    def __init__(self, settings: Settings) -> None:
        self._topic, self.relayed = settings.topic("bare"), settings.topic("bare-relayed")
        with clients.admin(settings) as admin:
            for name, like in ((self._topic, "log"), (self.relayed, "revocations")):
                config = checks.required_config(like, settings.replicas)
                admin.create_topics(
                    {name: {"num_partitions": 1, "configs": config}}, wait_for_metadata=True
                )
        self._database, self._ids = Database(settings), count()
        self._database.define(
            "CREATE TABLE IF NOT EXISTS bare"
            " (bucket bigint, id bigint, value blob, PRIMARY KEY (bucket, id))"
        )
        self._producer = clients.producer(settings)
        self._consumer = clients.consumer(settings)

    def write(self) -> None:
        self._database.run(_INSERT, 0, next(self._ids), _KEY)
        self.send()

    def send(self, key: bytes | None = None) -> None:
        self._producer.send(self._topic, _ENTRY, key).get()

    def batch(self, rows: int) -> None:
        writes, bucket = Writes(), next(self._ids)
        for number in range(rows):
            writes.add(_INSERT, bucket, (bucket, number, _KEY))
        self._database.write(writes)

    def end_offsets(self) -> None:
        self._consumer.end_offsets([TopicPartition(self._topic, 0)])

    def close(self) -> None:
        for client in (self._producer, self._consumer, self._database):
            client.close()


async def _relay(settings: Settings, database: Database) -> None:
    app = faust.App(
        settings.topic("bare"),
        broker=[f"kafka://{server}" for server in settings.kafka.servers],
        store="memory://",
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        loop=asyncio.get_running_loop(),
    )
    raw = {"key_serializer": "raw", "value_serializer": "raw"}
    source, sink = (app.topic(settings.topic(name), **raw) for name in ("bare", "bare-relayed"))

    @app.agent(source)
    async def relay(stream: faust.StreamT[bytes]) -> None:
        async for key, value in stream.items():
            if key:
                database.run(_INSERT, -1, 0, value)
                await sink.send(key=key, value=value)

    await app.start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    with closing(Database(Settings.from_environment())) as connected:
        asyncio.run(_relay(Settings.from_environment(), connected))
