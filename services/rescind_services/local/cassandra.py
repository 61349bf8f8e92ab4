"""One Cassandra node."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path

from rescind_schema.errors import Unavailable
from rescind_services.local import jars
from rescind_services.local.process import HOST, Process, free_port

VERSION = "5.0.9"
_EXPORTS = """
    java.base/jdk.internal.misc java.base/jdk.internal.ref java.base/sun.nio.ch
    java.base/java.lang.ref java.management.rmi/com.sun.jmx.remote.internal.rmi
    java.management/com.sun.jmx.remote.security java.rmi/sun.rmi.registry java.rmi/sun.rmi.server
    java.sql/java.sql jdk.unsupported/sun.misc
"""
_OPENS = """
    java.base/jdk.internal.loader java.base/jdk.internal.ref java.base/jdk.internal.reflect
    java.base/jdk.internal.math java.base/jdk.internal.module java.base/jdk.internal.util.jar
    java.base/java.io java.base/java.nio java.base/java.lang java.base/java.lang.module
    java.base/java.lang.reflect java.base/java.util java.base/java.util.concurrent
    java.base/java.util.concurrent.atomic java.base/sun.nio.ch
    jdk.management/com.sun.management.internal
"""
_LOGGING = """<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%d %level %logger{0} %msg%n</pattern></encoder>
  </appender>
  <root level="WARN"><appender-ref ref="out"/></root>
</configuration>
"""


class Cassandra:
    """Its data and ports are kept in `folder`, so one made again there carries on.

    `settings` are laid over those of its cassandra.yaml. To make a ring, give each further node
    a loopback `host` of its own, and the first node as its `seed`.
    """

    def __init__(
        self,
        folder: Path,
        *,
        settings: Mapping[str, object] | None = None,
        host: str = HOST,
        seed: "Cassandra | None" = None,
    ) -> None:
        self.folder = folder = folder.resolve()
        (folder / "triggers").mkdir(parents=True, exist_ok=True)
        layout = folder / "layout.json"
        if not layout.exists():
            # The driver takes the nodes of a ring to use the same ports.
            shared = seed._ports if seed else [free_port(), free_port()]
            layout.write_text(json.dumps([*shared, free_port()]))
        port, storage_port, self._jmx_port = json.loads(layout.read_text())
        self._ports: list[int] = [port, storage_port]
        seeds = {
            "class_name": "org.apache.cassandra.locator.SimpleSeedProvider",
            "parameters": [{"seeds": f"{seed.node.host if seed else host}:{storage_port}"}],
        }
        configuration = {
            "cluster_name": "rescind",
            "num_tokens": 1,
            "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
            "endpoint_snitch": "SimpleSnitch",
            "commitlog_sync": "batch",
            "listen_address": host,
            "rpc_address": host,
            "auto_bootstrap": False,
            "storage_port": storage_port,
            "native_transport_port": port,
            "start_native_transport": True,
            "auto_snapshot": False,
            "seed_provider": [seeds],
            # A laptop that is busy with other things should be slow, not unavailable.
            "read_request_timeout": "10s",
            "write_request_timeout": "10s",
            **(settings or {}),
        }
        (folder / "cassandra.yaml").write_text(json.dumps(configuration, indent=2))
        (folder / "logback.xml").write_text(_LOGGING)
        lib = jars.fetch(f"org.apache.cassandra:cassandra-all:{VERSION}")
        self._java = [
            jars.java(),
            *jars.LIGHT_JVM,
            *(f"--add-exports={module}=ALL-UNNAMED" for module in _EXPORTS.split()),
            *(f"--add-opens={module}=ALL-UNNAMED" for module in _OPENS.split()),
            f"-Dcassandra.config={(folder / 'cassandra.yaml').as_uri()}",
            "-Dlogback.configurationFile=logback.xml",
            *("-cp", f"{lib}/*"),
        ]
        command = [
            *self._java,
            *("-Xms1g", "-Xmx1g", f"-javaagent:{next(lib.glob('jamm-*.jar'))}"),
            "-Djdk.attach.allowAttachSelf=true",
            "-Dio.netty.tryReflectionSetAccessible=true",
            "-Dcassandra-foreground=yes",
            f"-Dcassandra.storagedir={folder / 'data'}",
            f"-Dcassandra.triggers_dir={folder / 'triggers'}",
            f"-Dcassandra.jmx.local.port={self._jmx_port}",
            "-Dcassandra.skip_wait_for_gossip_to_settle=0",
            "-Dcassandra.superuser_setup_delay_ms=0",
            "org.apache.cassandra.service.CassandraDaemon",
        ]
        self.node: Process = Process("cassandra", command, folder, port, host=host)
        self.address = f"{host}:{port}"

    def start(self, *, wait: bool = True) -> None:
        self.node.start(wait=wait)

    def stop(self) -> None:
        self.node.stop()

    def nodetool(self, *arguments: str) -> str:
        command = [*self._java, "-Xmx128m", f"-Duser.home={self.folder}"]
        command += ["org.apache.cassandra.tools.NodeTool", "-h", HOST, "-p", str(self._jmx_port)]
        done = subprocess.run(
            [*command, *arguments], cwd=self.folder, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise Unavailable(f"nodetool {arguments[0]} failed:\n{done.stdout}{done.stderr}")
        return done.stdout
