"""Creating and upgrading topics and tables, and emptying views. Each is safe to repeat."""

import re
import time
from contextlib import closing, suppress
from importlib.resources import files
from typing import Any
from uuid import uuid4

from kafka import errors
from kafka.admin import OffsetSpec
from kafka.protocol.metadata import MetadataRequest

from rescind_schema.errors import Invalid
from rescind_streams.cluster import checks, clients, deployment, keyring, keys, views
from rescind_streams.cluster.database import Database
from rescind_streams.cluster.deployment import Deployment
from rescind_streams.cluster.settings import Settings

_ASK_AGAIN_SECONDS = 0.05
#: Views of earlier releases. Nothing keeps them up, and an old gateway would still load from them.
_RETIRED = {"numbered_rows", "named_rows"}


def set_up(settings: Settings) -> None:
    """Create whatever is missing, which also upgrades the cluster of an earlier release.

    No setting of a topic that exists is altered: `checks` judges those.
    """
    with closing(Database(settings)) as database, clients.admin(settings) as admin:
        _check_brokers(settings, admin)
        tables = checks.tables(database, settings.namespace)
        if upgrading := "registry" in tables and not views.have_our_layout(database):
            _check_no_processor(settings, admin)
        _create_tables(settings, database)
        recorded = deployment.find(database)
        with clients.kafka_errors(settings):
            if recorded and checks.describe(admin, settings.topic("log")) is None:
                raise Invalid(
                    f"the keyspace {settings.namespace} belongs to a log that is gone; restore "
                    f"{settings.topic('log')}, or drop the keyspace to start again with nothing"
                )
            log = _create_topic(settings, admin, "log", settings.partitions)
            if not recorded and any(checks.offsets(admin, log, OffsetSpec.LATEST)):
                raise Invalid(
                    f"{log.name} has entries whose keys are not in the keyspace "
                    f"{settings.namespace}; restore that, or choose another RESCIND_NAMESPACE"
                )
            for short in checks.TOPICS[1:]:
                _create_topic(settings, admin, short, log.partitions)
        if not recorded:
            master = keyring.fingerprint(settings.master_keys[0])
            deployment.create(database, Deployment(log.partitions, log.id, uuid4(), 1, [master]))
        elif upgrading or not recorded.generation:
            empty_views(database)
        views.note_our_layout(database)


def empty_views(database: Database) -> None:
    """Readers and processors check the generation, so this is safe while they run."""
    emptying = _distrust_views(database, deployment.read(database))
    for table in (*views.FOR_LOADING, *views.FOR_PEOPLE):
        database.define(f"TRUNCATE {table}")
    deployment.change(database, emptying, generation=uuid4())


def restore_views(settings: Settings, *, adopt_log: bool) -> None:
    """Create the views that were dropped, in a cluster that has been set up.

    With `adopt_log`, also take the present topic for the log, and forget every offset noted in
    the last one.
    """
    with closing(Database(settings)) as database:
        deployment.read(database)
        _create_tables(settings, database)
        if not adopt_log:
            return
        with clients.admin(settings) as admin, clients.kafka_errors(settings):
            log = checks.describe(admin, settings.topic("log"))
        if log is None:
            raise Invalid(f"there is no topic {settings.topic('log')} to adopt; restore it first")
        now = _distrust_views(database, deployment.read(database))
        database.define("TRUNCATE published")
        deployment.change(database, now, log_id=log.id)


def _distrust_views(database: Database, seen: Deployment) -> Deployment:
    """Returns once no reader can still believe in the generation that there was."""
    changed = deployment.change(database, seen, generation=None)
    time.sleep(2 * views.TRUSTED_SECONDS)
    return changed


def _check_brokers(settings: Settings, admin: Any) -> None:
    with clients.kafka_errors(settings):
        brokers = len(admin.describe_cluster()["brokers"])
        if brokers < settings.replicas and settings.topic("log") not in admin.list_topics():
            raise Invalid(
                f"Kafka has {brokers} broker(s), too few for {settings.replicas} replicas; start "
                "more, or set RESCIND_REPLICAS=1 to accept a single copy"
            )


def _check_no_processor(settings: Settings, admin: Any) -> None:
    """One of an earlier release would fill the emptied views again, in its own layout."""
    group = settings.topic("processors")
    with (
        clients.kafka_errors(settings),
        suppress(errors.GroupIdNotFoundError, errors.CoordinatorNotAvailableError),
    ):
        if admin.describe_groups([group])[group]["members"]:
            raise Invalid(
                "processors of an earlier release are running; stop them, and run this again. "
                "Gateways may go on serving meanwhile"
            )


def _create_tables(settings: Settings, database: Database) -> None:
    datacenter = checks.datacenter(settings, database).replace("'", "''")
    database.define(
        f'CREATE KEYSPACE IF NOT EXISTS "{settings.namespace}" WITH replication = '
        f"{{'class': 'NetworkTopologyStrategy', '{datacenter}': {settings.cassandra_replicas}}}"
    )
    existing = checks.tables(database, settings.namespace)
    script = re.sub("--.*", "", files(__package__).joinpath("tables.cql").read_text())
    missing = {
        match[1]: match[0]
        for match in re.finditer(r"CREATE TABLE IF NOT EXISTS (\w+)[^;]*", script)
        if match[1] not in existing
    }
    if "deployment" in existing and (recorded := deployment.find(database)):
        if "keys" in missing:
            raise Invalid(f"the table {settings.namespace}.keys is gone; restore it")
        if missing.keys() & {*views.FOR_PEOPLE, *views.FOR_LOADING}:
            # Nobody may trust a checkpoint from the moment that the view is there again, empty.
            _distrust_views(database, recorded)
    for statement in missing.values():
        database.define(statement)
    for table in existing.keys() & _RETIRED:
        database.define(f'DROP TABLE IF EXISTS "{settings.namespace}".{table}')
    if checks.forgets_erasures(database, settings.namespace):
        database.define(f"ALTER TABLE keys WITH gc_grace_seconds = {keys.REMEMBERED_SECONDS}")


def _create_topic(settings: Settings, admin: Any, short: str, partitions: int) -> checks.Topic:
    name = settings.topic(short)
    if name not in admin.list_topics():
        wanted = {
            "num_partitions": partitions,
            "replication_factor": settings.replicas,
            "configs": checks.required_config(short, settings.replicas, settings.message_bytes),
        }
        with suppress(errors.TopicAlreadyExistsError):
            admin.create_topics({name: wanted})
    admin.wait_for_topics([name], timeout_ms=int(clients.PATIENCE_SECONDS * 1000))
    deadline = time.monotonic() + clients.PATIENCE_SECONDS
    while not (_known_to_all(admin, name) and (topic := checks.describe(admin, name))):
        if time.monotonic() > deadline:
            raise errors.KafkaTimeoutError(f"not every broker has heard of {name}")
        time.sleep(_ASK_AGAIN_SECONDS)
    return topic


def _known_to_all(admin: Any, name: str) -> bool:
    """Each broker hears of a new topic in its own time, and the next question may go to any.

    kafka-python has no public way to ask a chosen broker, so this uses its connection manager.
    """
    manager = admin._manager

    async def topics_of(broker: int) -> list[str]:
        request = MetadataRequest(topics=None, allow_auto_topic_creation=False)
        return [topic.name for topic in (await manager.send(request, broker)).topics]

    for broker in manager.cluster.brokers():
        with suppress(errors.RetriableError):  # One that is down will know when it is back.
            if name not in manager.run(topics_of, broker.node_id):
                return False
    return True
