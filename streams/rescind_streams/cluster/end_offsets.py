"""Finding the end of a partition without being misled by a leader that has been replaced (G1).

A broker that was paused or cut off goes on answering as leader until it learns of its successor,
and the end that it gives leaves out what the successor has acknowledged. But two replicas hold
every acknowledged entry, and both know its leader's epoch. So if all the replicas but one know of
no later epoch, nothing has been acknowledged in one.

kafka-python has no public way to ask a chosen broker, so this uses its connection manager.
"""

from typing import Any, NamedTuple

from kafka import TopicPartition, errors
from kafka.future import Future

from rescind_streams.cluster.clients import REQUEST_SECONDS


class _Leadership(NamedTuple):
    leader: int | None
    epoch: int | None


def end_offsets(reader: Any, places: list[TopicPartition]) -> dict[TopicPartition, int]:
    """Raises a retriable error if the reader's idea of who leads turns out to be old."""
    known = reader._manager.cluster

    def leaders() -> dict[TopicPartition, _Leadership]:
        return {
            place: _Leadership(
                known.leader_for_partition(place), known.leader_epoch_for_partition(place)
            )
            for place in places
        }

    while True:
        asked = leaders()
        ends: dict[TopicPartition, int] = reader.end_offsets(places)
        # If its idea changed on the way, there is no telling who answered.
        if leaders() == asked:
            break
    replicas = {p: set(known._partitions[p.topic][p.partition].replica_nodes) for p in places}
    if any(len(each) > 2 for each in replicas.values()):
        reader._manager.run(_confirm, reader._manager, asked, replicas)
    return ends


async def _confirm(
    manager: Any, asked: dict[TopicPartition, _Leadership], replicas: dict[TopicPartition, set[int]]
) -> None:
    """All are asked at once, so that one which is silent holds up nothing."""
    unheard = {place: replicas[place] - {known.leader} for place, known in asked.items()}
    verdict = Future()

    def heard(broker: int, response: Any) -> None:
        for topic in response.topics:
            for partition in topic.partitions:
                place = TopicPartition(topic.name, partition.partition_index)
                if verdict.is_done or place not in asked:
                    continue
                if partition.leader_epoch > asked[place].epoch:
                    verdict.failure(errors.NotLeaderForPartitionError(place))
                unheard[place].discard(broker)
        if not verdict.is_done and all(len(left) <= 1 for left in unheard.values()):
            verdict.success(None)

    for broker in set().union(*unheard.values()):
        if manager.cluster.broker_metadata(broker):
            answer = manager.send(manager.cluster.metadata_request(), broker)
            answer.add_callback(heard, broker)
    await manager.wait_for(verdict, REQUEST_SECONDS * 1000)
