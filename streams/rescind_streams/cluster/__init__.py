"""The ports on Kafka and Cassandra."""

from rescind_schema.extras import require

require("cluster", "kafka", "cassandra")

from rescind_streams.cluster.settings import Brokers, Settings  # noqa: E402
from rescind_streams.cluster.site import Cluster  # noqa: E402

__all__ = ["Brokers", "Cluster", "Settings"]
