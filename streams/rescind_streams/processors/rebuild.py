"""Making the views anew from the log."""

from collections import deque
from contextlib import closing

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
            deque(Projector(cluster, partition, publisher).take(end=end), maxlen=0)
    return sum(ends.values())
