"""Making the views anew from the log."""

from collections import deque
from contextlib import closing

from rescind_schema.errors import Corrupt, Unavailable
from rescind_streams.cluster import Cluster
from rescind_streams.cluster.setup import empty_views
from rescind_streams.processors.projector import Projector
from rescind_streams.processors.publisher import Publisher


def rebuild(cluster: Cluster) -> int:
    """Safe while gateways and processors run. It also deletes every erased key once more."""
    empty_views(cluster.database)
    return catch_up(cluster)


def catch_up(cluster: Cluster) -> int:
    """Do a processor's work on the views up to the present. Returns the log's length."""
    ends = cluster.topic.ends(range(cluster.partitions))
    with closing(Publisher(cluster.settings)) as publisher:
        for partition, end in ends.items():
            _project(cluster, partition, publisher, end)
    return sum(ends.values())


def _project(cluster: Cluster, partition: int, publisher: Publisher, end: int) -> None:
    """A processor that gets ahead may remove the views of a deleted space under this one."""
    while True:
        projector = Projector(cluster, partition, publisher)
        try:
            deque(projector.take(end=end), maxlen=0)
            return
        except (Corrupt, Unavailable):
            if cluster.views.progress(projector.generation, partition) <= projector.offset:
                raise
