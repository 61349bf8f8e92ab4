"""Everything on one machine: both servers, a processor and a gateway."""

import os
import shlex
import signal
import sys
import time
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rescind_schema.api.wire import Refusal
from rescind_schema.errors import Invalid, Unavailable
from rescind_schema.stored import sealing
from rescind_services.gateway.tokens import Tokens
from rescind_services.local import Cassandra, Kafka, Process, free_port
from rescind_services.local.process import HOST, listening
from rescind_streams.cluster import Cluster, Settings
from rescind_streams.cluster.setup import set_up

#: With less than this left, the token of the last start is replaced.
_TOKEN_LEFT = timedelta(days=1)


@dataclass
class Running:
    url: str
    token: str
    #: A file for a shell to source, after which `rescind` finds these servers.
    variables: Path
    processes: list[Process]

    def watch(self) -> None:
        while not (ended := [each for each in self.processes if each.pid is None]):
            time.sleep(0.5)
        raise Unavailable(f"{ended[0].name} has stopped. {ended[0].last_words()}")


@contextmanager
def interruptible() -> Iterator[None]:
    """The first signal ends the block. Later ones are ignored, so that no child is left behind."""

    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def interrupt(*_: object) -> None:
        for number in endings:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in endings:
        signal.signal(number, interrupt)
    with suppress(KeyboardInterrupt):
        yield


@contextmanager
def whole_cluster(
    folder: Path, port: int, brokers: int, say: Callable[[str], None]
) -> Iterator[Running]:
    import fcntl  # Windows lacks it.

    folder = folder.resolve()
    if port and listening(port):
        raise Invalid(f"port {port} is in use; choose another with --port")
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context((folder / "lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Invalid(f"a cluster is already running in {folder}") from None
        except OSError as error:
            raise Invalid(f"cannot keep a cluster in {folder}: {error.strerror}") from None
        say("Starting Kafka and Cassandra. The first time, Maven fetches their jars.")
        cassandra, kafka = Cassandra(folder / "cassandra"), Kafka(folder / "kafka", brokers=brokers)
        stack.callback(cassandra.stop)
        stack.callback(kafka.stop)
        cassandra.start(wait=False)
        kafka.start()
        cassandra.start()

        variables = _variables(folder, kafka, cassandra)
        set_up(settings := Settings.from_environment(variables))
        with Cluster(settings) as cluster:
            token = operator_token(Tokens(cluster.registry), folder / "token")

        say("Starting a processor and a gateway.")
        # Settings that are meant for some other cluster must not reach these.
        theirs = ("RESCIND_KAFKA", "RESCIND_CASSANDRA", "RESCIND_MASTER", "RESCIND_NAMESPACE")
        env = {k: v for k, v in os.environ.items() if not k.startswith(theirs)} | variables
        processor = service("processor", ["process"], folder, env)
        gateway = service("gateway", ["serve", "--cluster"], folder, env, port)
        for each in (processor, gateway):
            stack.callback(each.stop)
            each.start(wait=False)
        for each in (processor, gateway):
            each.wait()
        stack.callback(say, "Stopping.")
        everything = [cassandra.node, *kafka.nodes, processor, gateway]
        yield Running(f"http://{HOST}:{gateway.port}", token, folder / "env", everything)


def operator_token(tokens: Tokens, file: Path) -> str:
    """The token of the last start, for as long as it is good."""
    with suppress(FileNotFoundError, Refusal):
        secret = file.read_text(encoding="ascii", errors="replace").strip()
        if tokens.verify(secret).expires > datetime.now(UTC) + _TOKEN_LEFT:
            return secret
    secret = tokens.issue(spaces=None, label="local cluster").secret
    file.touch(mode=0o600)
    file.write_text(secret, encoding="ascii")
    return secret


def service(
    name: str, arguments: list[str], folder: Path, env: dict[str, str], port: int = 0
) -> Process:
    """A subcommand of `rescind` that listens on `--port`."""
    port = port or free_port()
    command = [sys.executable, "-m", "rescind_services.cli", *arguments, "--port", str(port)]
    return Process(name, command, folder, port, env)


def _variables(folder: Path, kafka: Kafka, cassandra: Cassandra) -> dict[str, str]:
    master_key = folder / "master-key"
    if not master_key.exists():
        with open(master_key, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(b64encode(sealing.new_key()))
            file.flush()
            os.fsync(file.fileno())
    variables = {
        "RESCIND_KAFKA": kafka.address,
        "RESCIND_CASSANDRA": cassandra.address,
        "RESCIND_MASTER_KEY_FILE": str(master_key),
        "RESCIND_REPLICAS": str(min(len(kafka.nodes), 3)),
        "RESCIND_CASSANDRA_REPLICAS": "1",
        "RESCIND_PARTITIONS": "4",
    }
    exports = (f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    (folder / "env").write_text("".join(exports))
    return variables
