"""Three Kafka brokers, Cassandra, two gateways and two processors, each a child of this process."""

import os
import sys
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from benchmarks.chaos.network import Network
from rescind_schema.errors import Unavailable
from rescind_services.gateway.tokens import Tokens
from rescind_services.local import Cassandra, Kafka, Process, free_port
from rescind_streams.cluster import Cluster, Settings, clients
from rescind_streams.cluster.database import Database
from rescind_streams.cluster.setup import set_up

#: One for each processor. With three brokers, one of them then leads neither.
PARTITIONS = 2
#: Far longer than any recovery should take, even on a machine that is busy with other things.
PATIENCE_SECONDS = 240.0


def wait_until(condition: Callable[[], object], what: str, pause: float = 0.25) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        with suppress(Unavailable):
            if condition():
                return
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE_SECONDS:.0f} s for {what}")
        time.sleep(pause)


@dataclass
class Rig:
    kafka: Kafka
    cassandra: list[Process]
    gateways: list[Process]
    processors: list[Process]
    settings: Settings
    token: str
    network: Network | None

    @property
    def urls(self) -> list[str]:
        return [f"http://127.0.0.1:{gateway.port}" for gateway in self.gateways]

    def leaders(self) -> list[Process]:
        """The broker that leads each partition of the log."""
        return [self.kafka.nodes[each["leader_id"] - 1] for each in self._partitions("log")]

    def whole(self) -> bool:
        """Every replica is in sync and every service is ready. Raises if a process has ended."""
        services = [*self.gateways, *self.processors]
        for process in (*self.kafka.nodes, *self.cassandra, *services):
            if process.pid is None:
                raise RuntimeError(f"{process.name} ended by itself. {process.last_words()}")
        return all(map(_ready, services)) and all(
            len(each["isr_nodes"]) == len(self.kafka.nodes)
            for each in self._partitions("log", "events", "revocations", "changes")
        )

    def _partitions(self, *topics: str) -> list[Any]:
        with clients.admin(self.settings) as admin, clients.kafka_errors(self.settings):
            described = admin.describe_topics(list(map(self.settings.topic, topics)))
        return [partition for topic in described for partition in topic["partitions"]]


@contextmanager
def assembled(
    folder: Path,
    broker_properties: Mapping[str, object],
    *,
    cassandra_nodes: int = 1,
    cuts: bool = False,
) -> Iterator[Rig]:
    with ExitStack() as stack:
        ring = [first := Cassandra(folder / "cassandra-1")]
        for number in range(2, cassandra_nodes + 1):
            ring.append(
                Cassandra(folder / f"cassandra-{number}", host=f"127.0.0.{number}", seed=first)
            )
        cassandra = [each.node for each in ring]
        kafka = Kafka(folder / "kafka", brokers=3, properties=broker_properties)
        # Only now, because the servers' jars may have had to be fetched.
        network = Network() if cuts else None

        def enlist(process: Process) -> None:
            stack.callback(process.kill)
            if network:
                network.join(process)

        for node in (*cassandra, *kafka.nodes):
            enlist(node)
        first.start(wait=False)
        kafka.start()
        for node in cassandra:  # Nodes join a ring one at a time.
            node.start()
        environment = {k: v for k, v in os.environ.items() if not k.startswith("RESCIND_")} | {
            "RESCIND_KAFKA": kafka.address,
            "RESCIND_CASSANDRA": ",".join(each.address for each in ring),
            "RESCIND_MASTER_KEY": b64encode(os.urandom(32)).decode(),
            "RESCIND_PARTITIONS": str(PARTITIONS),
            "RESCIND_CASSANDRA_REPLICAS": str(cassandra_nodes),
            "RESCIND_LOG": "json",
        }
        settings = Settings.from_environment(environment)
        wait_until(lambda: _brokers(settings) == len(kafka.nodes), "every broker")
        wait_until(lambda: _peers(settings) == len(ring) - 1, "every node of Cassandra")
        wait_until(lambda: not set_up(settings), "set-up")
        with Cluster(settings) as cluster:
            token = Tokens(cluster.registry).issue(spaces=None).secret

        def service(name: str, *arguments: str) -> Process:
            port = free_port()
            command = [sys.executable, "-m", "rescind_services.cli", *arguments, f"--port={port}"]
            process = Process(name, command, folder, port, environment)
            enlist(process)
            process.start(wait=False)
            return process

        gateways = [service(f"gateway-{n}", "serve", "--cluster") for n in (1, 2)]
        processors = [service(f"processor-{n}", "process") for n in (1, 2)]
        rig = Rig(kafka, cassandra, gateways, processors, settings, token, network)
        wait_until(rig.whole, "the cluster to start")
        yield rig


def _brokers(settings: Settings) -> int:
    with clients.admin(settings) as admin, clients.kafka_errors(settings):
        return len(admin.describe_cluster()["brokers"])


def _peers(settings: Settings) -> int:
    with closing(Database(settings)) as database:
        return len(database.run("SELECT peer FROM system.peers"))


def _ready(service: Process) -> bool:
    try:
        return httpx.get(f"http://127.0.0.1:{service.port}/readyz", trust_env=False).is_success
    except httpx.TransportError:
        return False
