"""Real Kafka and Cassandra for any test, started once for the whole run.

RESCIND_TEST_KAFKA and RESCIND_TEST_CASSANDRA name servers that are already running, and
RESCIND_TEST_FILES the folder that holds their data. Each run uses names of its own on them.
"""

import os
import time
import uuid
from base64 import b64encode
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner

from rescind_schema.errors import Unavailable
from rescind_schema.extras import MissingExtra, require
from rescind_services.cli import main
from rescind_services.local import Cassandra, Kafka, jars
from tests.cluster.containers import containers, docker_runs


@dataclass
class Servers:
    kafka: str
    cassandra: str
    #: The folder under which both keep their files, unless they are in containers.
    files: Path | None = None


@dataclass
class Namespace:
    """Topics and tables that have been set up, and the variables that name them."""

    variables: dict[str, str]
    folder: Path

    @property
    def name(self):
        return self.variables["RESCIND_NAMESPACE"]

    @property
    def env(self):
        """The whole environment of a child process."""
        return {
            k: v for k, v in os.environ.items() if not k.startswith("RESCIND_")
        } | self.variables

    @property
    def settings(self):
        from rescind_streams.cluster import Settings

        return Settings.from_environment(self.variables)

    def but(self, **variables):
        changed = {f"RESCIND_{name}": value for name, value in variables.items()}
        return replace(self, variables=self.variables | changed)

    def connect(self):
        from rescind_streams.cluster import Cluster

        return Cluster(self.settings)

    def cli(self, *arguments, code=0):
        """Run a subcommand in this process, check its exit code, and give what it printed."""
        result = CliRunner().invoke(main, arguments, env=self.variables, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.stdout or result.stderr

    @contextmanager
    def running(self, *arguments):
        """`running("process")` or `running("serve", "--cluster")`: a process, once it is ready."""
        from rescind_services.local.whole import service

        process = service(
            f"{arguments[0]}-{uuid.uuid4().hex[:6]}", arguments, self.folder, self.env
        )
        process.url = f"http://127.0.0.1:{process.port}"
        try:
            process.start()
            eventually(lambda: httpx.get(f"{process.url}/readyz", timeout=30).is_success, process)
            yield process
        finally:
            process.stop()


def eventually(condition, process=None, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, process.last_words() if process else "it never happened"
        time.sleep(0.1)
    return result


def new_master_key():
    return b64encode(os.urandom(32)).decode()


def lacking(reason):
    """Skip a test that cannot be run here. In CI that is a failure."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    try:
        require("cluster", "kafka", "cassandra", "faust")
    except MissingExtra as error:
        lacking(str(error))
    if kafka := os.environ.get("RESCIND_TEST_KAFKA"):
        files = os.environ.get("RESCIND_TEST_FILES")
        yield Servers(kafka, os.environ["RESCIND_TEST_CASSANDRA"], files and Path(files))
    elif find_spec("testcontainers") and docker_runs():
        with containers() as addresses:
            yield Servers(*addresses)
    else:
        with from_jars(tmp_path_factory.mktemp("servers")) as (kafka, cassandra):
            yield Servers(kafka.address, cassandra.address, kafka.folder.parent)


@contextmanager
def from_jars(folder, *, kafka=None, cassandra=None):
    """Servers for a test that must restart them, or change their settings."""
    if reason := jars.missing():
        lacking(f"Kafka and Cassandra cannot be started: Docker is not used, and {reason}")
    try:
        both = (
            Kafka(folder / "kafka", **kafka or {}),
            Cassandra(folder / "cassandra", **cassandra or {}),
        )
    except Unavailable as error:
        lacking(str(error))
    try:
        both[1].start(wait=False)
        for server in both:
            server.start()
        yield both
    finally:
        for node in (*both[0].nodes, both[1].node):
            node.kill()


def name_a_namespace(servers, folder, **variables):
    base = {
        "RESCIND_KAFKA": servers.kafka,
        "RESCIND_CASSANDRA": servers.cassandra,
        "RESCIND_NAMESPACE": f"test_{uuid.uuid4().hex[:12]}",
        "RESCIND_MASTER_KEY": new_master_key(),
        "RESCIND_REPLICAS": "1",
        "RESCIND_PARTITIONS": "2",
    }
    return Namespace(base, folder).but(**variables)


@pytest.fixture(scope="session")
def new_namespace(servers, tmp_path_factory):
    """`new_namespace()` is for a test that must be alone. Keywords are RESCIND_ variables."""
    from rescind_streams.cluster.setup import set_up

    with ExitStack() as stack:

        def make(*, ready=True, **variables):
            made = name_a_namespace(servers, tmp_path_factory.mktemp("namespace"), **variables)
            if "RESCIND_TEST_KAFKA" in os.environ:
                stack.callback(_drop, made.settings)
            if ready:
                set_up(made.settings)
            return made

        yield make


@pytest.fixture(scope="session")
def namespace(new_namespace):
    """Shared by the whole run, with a processor at work on it."""
    made = new_namespace()
    with made.running("process"):
        yield made


@pytest.fixture(scope="session")
def cluster(namespace):
    """A connection to `namespace`."""
    with namespace.connect() as connected:
        yield connected


@pytest.fixture
def cluster_address(cluster, serve):
    served = serve(_OwnSpaces(cluster))
    return {"where": served.url, "token": served.token()}


class _OwnSpaces:
    """The cluster less the spaces of earlier tests, since setting up a new one takes seconds."""

    def __init__(self, cluster):
        self._cluster, self._earlier = cluster, set(cluster.spaces())

    def spaces(self):
        return [space for space in self._cluster.spaces() if space not in self._earlier]

    def __getattr__(self, name):
        return getattr(self._cluster, name)


def _drop(settings):
    from kafka.errors import KafkaError

    from rescind_streams.cluster import checks, clients
    from rescind_streams.cluster.database import Database

    with clients.admin(settings) as admin, suppress(KafkaError):
        admin.delete_topics([settings.topic(name) for name in checks.TOPICS])
    with closing(Database(settings)) as database:
        database.define(f"DROP KEYSPACE IF EXISTS {settings.namespace}")
