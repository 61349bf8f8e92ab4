"""What follows from the log without a caller: views, published topics, and unfinished repairs."""

from rescind_schema.extras import require

require("cluster", "faust", "aiokafka", "kafka", "cassandra", "prometheus_client")
