"""Real Kafka and Cassandra on loopback, for trying Rescind and for testing it."""

from rescind_services.local.cassandra import Cassandra
from rescind_services.local.kafka import Kafka
from rescind_services.local.process import Process, free_port

__all__ = ["Cassandra", "Kafka", "Process", "free_port"]
