"""The same two servers in containers, for tests on a machine where Docker runs."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from rescind_services.local import cassandra
from rescind_services.local.process import HOST

_CASSANDRA_IMAGE = f"cassandra:{cassandra.VERSION.rpartition('.')[0]}"
#: The image has no variable for these. A lone node must sync before it answers.
_START_CASSANDRA = (
    "sed -i -e 's/^commitlog_sync:.*/commitlog_sync: batch/' -e '/^commitlog_sync_period/d'"
    " /etc/cassandra/cassandra.yaml && exec docker-entrypoint.sh cassandra -f"
)


def docker_runs() -> bool:
    if not shutil.which("docker"):
        return False
    try:
        asked = subprocess.run(["docker", "info"], capture_output=True, timeout=20, check=False)
    except subprocess.TimeoutExpired:
        return False
    return asked.returncode == 0


@contextmanager
def containers() -> Iterator[tuple[str, str]]:
    """The addresses of a Kafka broker and of a Cassandra node."""
    from testcontainers.community.cassandra import CassandraContainer
    from testcontainers.community.kafka import KafkaContainer

    broker = KafkaContainer().with_kraft()
    node = CassandraContainer(_CASSANDRA_IMAGE).with_command(["sh", "-c", _START_CASSANDRA])
    for container in (broker, node):
        # Docker would publish them on every address, and neither asks for a password.
        container.ports = dict.fromkeys(container.ports, (HOST, None))
    with broker, node:
        ((host, port),) = node.get_contact_points()
        yield broker.get_bootstrap_server(), f"{host}:{port}"
