"""Stand-ins for the launch scripts in Apache's images. They run the same versions, from jars."""

import shlex

from rescind_services.local import Cassandra, Kafka, cassandra, kafka

VERSIONS = {"kafka": kafka.VERSION, "cassandra": cassandra.VERSION}


def launchers(folder):
    """The `paths` of a pod of either server."""
    broker, node = Kafka(folder / "broker").nodes[0], Cassandra(folder / "node").node
    java, daemon = shlex.join(broker._command[:-2]), node._command[-1]
    scripts = {
        "kafka-storage.sh": (broker, f'{java} kafka.tools.StorageTool "$@"'),
        "kafka-server-start.sh": (broker, f'{java} $KAFKA_HEAP_OPTS kafka.Kafka "$@"'),
        # Of two settings of one property, Java takes the later.
        "cassandra": (node, f'{shlex.join(node._command[:-1])} -Xmx$MAX_HEAP_SIZE "$2" {daemon}'),
    }
    for name, (server, command) in scripts.items():
        script = folder / name
        script.write_text(f"#!/bin/sh\ncd {shlex.quote(str(server.folder))}\nexec {command}\n")
        script.chmod(0o755)
    return {"/opt/kafka/bin": folder, "cassandra": folder / "cassandra"}
