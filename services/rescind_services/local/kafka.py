"""One Kafka broker, or several, each also a controller."""

import json
import subprocess
import uuid
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from pathlib import Path

from rescind_schema.errors import Unavailable
from rescind_services.local import jars
from rescind_services.local.process import HOST, Process, free_port

VERSION = "4.4.0"
# Without the second, errors at start-up are not printed.
_ARTIFACTS = (
    f"org.apache.kafka:kafka_2.13:{VERSION}",
    "org.apache.logging.log4j:log4j-slf4j-impl:2.25.5",
)
_LOGGING = """rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %p %c{1} %m%n
"""


class Kafka:
    """Its data and ports are kept in `folder`, so one made again there carries on.

    `properties` are laid over each broker's. The listener for clients is named CLIENT.
    """

    def __init__(
        self, folder: Path, *, brokers: int = 1, properties: Mapping[str, object] | None = None
    ) -> None:
        self.folder = folder.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        layout = self.folder / "layout.json"
        if not layout.exists():
            ports = [[free_port(), free_port()] for _ in range(brokers)]
            identity = urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            layout.write_text(json.dumps([identity, ports]))
        self._identity, self._ports = json.loads(layout.read_text())
        self._java = [jars.java(), *jars.LIGHT_JVM, "-Xmx512m"]
        self._java += ["-Dlog4j2.configurationFile=log4j2.properties"]
        self._java += ["-cp", f"{jars.fetch(*_ARTIFACTS)}/*"]
        #: Broker `n` is at index `n - 1`.
        self.nodes = [self._node(n, properties or {}) for n in range(1, len(self._ports) + 1)]
        self.address = ",".join(f"{HOST}:{node.port}" for node in self.nodes)

    def start(self, *, wait: bool = True) -> None:
        # All are started before any is waited for, because none is ready without a quorum.
        for node in self.nodes:
            if not (node.folder / "data" / "meta.properties").exists():
                self._format(node)
            node.start(wait=False)
        for node in self.nodes if wait else ():
            node.wait()

    def stop(self) -> None:
        # The last brokers of several would wait in vain for a quorum to let them go.
        for node in self.nodes:
            (node.stop if len(self.nodes) == 1 else node.kill)()

    def _node(self, number: int, extra: Mapping[str, object]) -> Process:
        port, controller = self._ports[number - 1]
        voters = (f"{n}@{HOST}:{ports[1]}" for n, ports in enumerate(self._ports, 1))
        properties = {
            "process.roles": "broker,controller",
            "node.id": number,
            "controller.quorum.voters": ",".join(voters),
            "listeners": f"CLIENT://{HOST}:{port},CONTROLLER://{HOST}:{controller}",
            "listener.security.protocol.map": "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "CLIENT",
            "controller.listener.names": "CONTROLLER",
            "log.dirs": "data",
            "log.cleaner.dedupe.buffer.size": 2**23,
            "offsets.topic.replication.factor": min(len(self._ports), 3),
            "offsets.topic.num.partitions": 1,
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            # Writes to a dead leader's partitions wait this long. The default is 9 seconds.
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            **extra,
        }
        home = self.folder / f"broker-{number}"
        home.mkdir(exist_ok=True)
        (home / "log4j2.properties").write_text(_LOGGING)
        (home / "server.properties").write_text(
            "".join(f"{name}={value}\n" for name, value in properties.items())
        )
        return Process("kafka", [*self._java, "kafka.Kafka", "server.properties"], home, port)

    def _format(self, node: Process) -> None:
        command = [*self._java, "kafka.tools.StorageTool", "format", "-c", "server.properties"]
        command.append(f"--cluster-id={self._identity}")
        done = subprocess.run(command, cwd=node.folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise Unavailable(f"Kafka could not format {node.folder}:\n{done.stdout}{done.stderr}")
