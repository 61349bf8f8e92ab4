"""What is asked of the servers before any process uses them. Each answer says what to do."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kafka import TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType, OffsetSpec

from rescind_streams.cluster import clients, deployment, keyring, keys, views
from rescind_streams.cluster.database import Database
from rescind_streams.cluster.settings import MESSAGE_BYTES, Settings

TOPICS = ("log", "events", "revocations", "changes")
PRIMARY_TABLES = ("deployment", "keys", "registry", "bookmarks", "published")
#: What a published message may take: Kafka's default.
_PUBLISHED_BYTES = 1_000_000
_SET_UP = "run `rescind cluster setup`"


class Topic(NamedTuple):
    name: str
    id: str
    partitions: int
    replicas: int
    config: dict[str, str]


def required_config(
    topic: str, replicas: int, message_bytes: int = MESSAGE_BYTES
) -> dict[str, str]:
    config = {
        # Compaction would keep one message of each space.
        "cleanup.policy": "delete",
        "unclean.leader.election.enable": "false",
        "min.insync.replicas": str(min(replicas, 2)),
        "max.message.bytes": str(message_bytes if topic == "log" else _PUBLISHED_BYTES),
    }
    if topic != "events":
        config |= {"retention.ms": "-1", "retention.bytes": "-1"}
    if topic == "log" and replicas == 1:
        # With no other copy, the disk has to have an entry before its writer is answered.
        config["flush.messages"] = "1"
    return config


def describe(admin: Any, name: str) -> Topic | None:
    if name not in admin.list_topics():
        return None
    (topic,) = admin.describe_topics([name])
    resource = ConfigResource(ConfigResourceType.TOPIC, name)
    config = admin.describe_configs([resource], config_filter="all")["topic"][name]
    return Topic(
        name,
        str(topic["topic_id"]),
        len(topic["partitions"]),
        min(len(partition["replica_nodes"]) for partition in topic["partitions"]),
        {setting: described["value"] for setting, described in config.items()},
    )


def offsets(admin: Any, topic: Topic, which: Any) -> list[int]:
    places = {TopicPartition(topic.name, number): which for number in range(topic.partitions)}
    return [found.offset for found in admin.list_partition_offsets(places).values()]


def tables(database: Database, keyspace: str) -> dict[str, int]:
    """Each table of the keyspace, with the seconds after which its rows expire."""
    cql = "SELECT table_name, default_time_to_live FROM system_schema.tables WHERE keyspace_name=?"
    return dict(database.run(cql, keyspace))


def forgets_erasures(database: Database, keyspace: str) -> bool:
    cql = "SELECT gc_grace_seconds FROM system_schema.tables WHERE keyspace_name=? AND table_name=?"
    return bool(database.run(cql, keyspace, "keys")[0][0] < keys.REMEMBERED_SECONDS)


def problems(settings: Settings, database: Database) -> list[str]:
    """Every reason not to start."""
    # Asked first, because the driver logs a trace for a table that is missing.
    exists = "deployment" in tables(database, settings.namespace)
    if not exists or (recorded := deployment.find(database)) is None:
        return [f"the keyspace {settings.namespace} has not been set up; {_SET_UP}"]
    found = list(_of_cassandra(settings, database))
    if problem := keyring.lacking(recorded.masters, settings.master_keys):
        found.append(problem)
    with clients.admin(settings) as admin, clients.kafka_errors(settings):
        for short in TOPICS:
            if (topic := describe(admin, settings.topic(short))) is None:
                found.append(f"the topic {settings.topic(short)} is missing; {_SET_UP}")
                continue
            found += _of_topic(
                short, topic, settings.replicas, recorded.partitions, settings.message_bytes
            )
            if short == "log":
                found += _of_log(admin, topic, recorded)
    return found


def _of_topic(
    short: str, topic: Topic, replicas: int, partitions: int, message_bytes: int = MESSAGE_BYTES
) -> Iterator[str]:
    if topic.replicas < replicas:
        yield f"{topic.name} has {topic.replicas} replica(s); give it {replicas}"
    if topic.partitions < partitions:
        yield f"{topic.name} has {topic.partitions} partition(s) and needs {partitions}"
    for name, wanted in required_config(short, topic.replicas, message_bytes).items():
        # How long published messages are kept is for the operator to say.
        if short != "log" and name.startswith("retention."):
            continue
        actual = topic.config.get(name)
        at_least = name in ("min.insync.replicas", "max.message.bytes")
        if int(actual or 0) < int(wanted) if at_least else actual != wanted:
            yield f"{topic.name} has {name}={actual}, which can lose data; set it to {wanted}"


def _of_log(admin: Any, topic: Topic, recorded: deployment.Deployment) -> Iterator[str]:
    if topic.id != recorded.log_id:
        yield (
            f"{topic.name} is not the topic that this cluster was set up with; if it is a whole "
            "copy of that one, run `rescind cluster rebuild --adopt-log`"
        )
    if any(offsets(admin, topic, OffsetSpec.EARLIEST)):
        yield f"the start of {topic.name} has been deleted; restore the log"


def _of_cassandra(settings: Settings, database: Database) -> Iterator[str]:
    keyspace = settings.namespace
    cql = "SELECT durable_writes, replication FROM system_schema.keyspaces WHERE keyspace_name = ?"
    ((durable, replication),) = database.run(cql, keyspace)
    here = datacenter(settings, database)
    copies = int(replication.get(here) or replication.get("replication_factor") or 0)
    if copies < (wanted := settings.cassandra_replicas):
        yield f"the keyspace {keyspace} has {copies} replica(s) in {here}; give it {wanted}"
    if not durable:
        yield f"the keyspace {keyspace} has durable_writes off, which can lose keys; turn it on"
    expiry = tables(database, keyspace)
    yield from (f"the table {t} is missing; {_SET_UP}" for t in PRIMARY_TABLES if t not in expiry)
    for table in (table for table, seconds in expiry.items() if seconds):
        yield f"rows of the table {table} expire; set its default_time_to_live to 0"
    if "registry" in expiry and not views.have_our_layout(database):
        yield f"the views are those of another release; {_SET_UP}"
    if "keys" in expiry and forgets_erasures(database, keyspace):
        yield f"the table keys has a gc_grace_seconds that lets erased keys return; {_SET_UP}"
    cql = "SELECT value FROM system_views.settings WHERE name = 'commitlog_sync'"
    if copies == 1 and database.run(cql) == [("periodic",)]:
        yield (
            "Cassandra answers before the only copy of a key is on disk; set commitlog_sync to "
            "batch or group, or keep three replicas"
        )


def datacenter(settings: Settings, database: Database) -> str:
    return settings.datacenter or str(database.run("SELECT data_center FROM system.local")[0][0])
