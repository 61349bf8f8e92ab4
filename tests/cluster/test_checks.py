"""Set-up can be repeated, and nothing starts on settings that would lose data."""

from contextlib import closing

import pytest
from kafka import TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType

import rescind
from rescind_streams.cluster import checks, clients
from rescind_streams.cluster.database import Database
from rescind_streams.cluster.setup import set_up
from tests.cluster.fixtures import eventually, new_master_key
from tests.cluster.spaces import Loaded, send


@pytest.fixture(scope="module")
def own(new_namespace):
    return new_namespace()


@pytest.fixture(scope="module")
def admin(own):
    with clients.admin(own.settings) as client:
        yield client


@pytest.fixture(scope="module")
def database(own):
    with closing(Database(own.settings)) as connected:
        yield connected


@pytest.fixture
def problems(own, database):
    return lambda namespace=own: "\n".join(checks.problems(namespace.settings, database))


def test_setting_up_again_changes_nothing(own, name):
    with own.connect() as cluster:
        record, generation = (
            Loaded(cluster, name).agent.remember("kept"),
            cluster.views.generation(),
        )
    again = own.but(PARTITIONS="7")
    assert "ready, with 2 partitions" in again.cli("cluster", "setup")
    with again.connect() as cluster:
        assert Loaded(cluster, name).space.get(record).text == "kept"
        assert cluster.views.generation() == generation


def test_nothing_but_set_up_creates_a_cluster(new_namespace):
    absent = new_namespace(ready=False)
    for command in ("process", "serve --cluster", "cluster check", "cluster rebuild"):
        assert "run `rescind cluster setup`" in absent.cli(*command.split(), code=2)
    assert "too few for 3 replicas" in absent.but(REPLICAS="3").cli("cluster", "setup", code=2)


@pytest.mark.parametrize(
    ("topic", "setting", "value"),
    [
        ("log", "retention.ms", "604800000"),
        ("log", "retention.bytes", "1000000000"),
        ("log", "cleanup.policy", "compact"),
        ("log", "max.message.bytes", "1048588"),
        ("log", "unclean.leader.election.enable", "true"),
        ("log", "flush.messages", "1000"),
        ("revocations", "cleanup.policy", "compact"),
    ],
)
def test_a_topic_that_would_lose_data_is_refused(own, admin, problems, topic, setting, value):
    def alter(to):
        resource = ConfigResource(ConfigResourceType.TOPIC, f"{own.name}.{topic}", {setting: to})
        admin.alter_configs([resource])

    alter(value)
    try:
        assert f"{own.name}.{topic} has {setting}={value}" in eventually(problems)
    finally:
        alter(checks.required_config(topic, 1)[setting])
    eventually(lambda: not problems())


def test_three_replicas_must_wait_for_two():
    config = checks.required_config("log", 3) | {"min.insync.replicas": "1"}
    (problem,) = checks._of_topic("log", checks.Topic("t", "id", 4, 3, config), 3, 4)
    assert "min.insync.replicas=1" in problem


def test_too_few_replicas_and_a_wrong_master_key_are_refused(own, problems):
    found = problems(own.but(REPLICAS="3"))
    assert f"{own.name}.log has 1 replica(s); give it 3" in found
    assert f"the keyspace {own.name} has 1 replica(s)" in found
    with pytest.raises(rescind.Invalid, match="RESCIND_MASTER_KEY lacks"):
        own.but(MASTER_KEY=new_master_key()).connect()


@pytest.mark.parametrize(
    ("change", "bad", "good", "words"),
    [
        ("TABLE {}.keys WITH default_time_to_live", "86400", "0", "keys expire"),
        ("TABLE {}.keys WITH gc_grace_seconds", "0", "630720000", "lets erased keys return"),
        ("KEYSPACE {} WITH durable_writes", "false", "true", "durable_writes off"),
    ],
)
def test_a_keyspace_that_would_lose_keys_is_refused(
    own, database, problems, change, bad, good, words
):
    database.define(f"ALTER {change.format(own.name)} = {bad}")
    found = problems()
    database.define(f"ALTER {change.format(own.name)} = {good}")
    assert words in found


def test_more_partitions_move_no_space(own, admin):
    names = [f"space-{n}" for n in range(6)]
    with own.connect() as cluster:
        records = [Loaded(cluster, name).agent.remember(name) for name in names]
    admin.create_partitions({f"{own.name}.log": 5})
    admin.wait_for_topics([f"{own.name}.log"])
    with own.connect() as cluster:
        assert [Loaded(cluster, r.text).space.get(r).text for r in records] == names


def test_a_log_that_was_cut_deleted_or_replaced_is_refused(own, admin, problems, name):
    log = f"{own.name}.log"
    with own.connect() as cluster:
        loaded = Loaded(cluster, name)
        record, entries = loaded.agent.remember("kept"), list(loaded.storage.log.read(0))
        admin.delete_records({TopicPartition(log, cluster.partition(name)): 1})
    assert "has been deleted; restore the log" in problems()

    admin.delete_topics([log])
    eventually(lambda: log not in admin.list_topics())
    with pytest.raises(rescind.Invalid, match="a log that is gone"):
        set_up(own.settings)

    config = checks.required_config("log", 1)
    admin.create_topics({log: {"num_partitions": 1, "configs": config}}, wait_for_metadata=True)
    assert "is not the topic that this cluster was set up with" in problems()
    assert "has 1 partition(s) and needs 2" in problems()

    admin.create_partitions({log: 2})
    eventually(lambda: "partition(s)" not in problems())
    own.cli("cluster", "rebuild", "--adopt-log")
    with own.connect() as cluster:
        for data in entries:
            send(cluster, name, data)
        assert Loaded(cluster, name).space.get(record).text == "kept"


def test_a_log_whose_keys_are_gone_is_not_set_up_anew(own, database):
    with closing(clients.producer(own.settings)) as producer:
        producer.send(f"{own.name}.log", b"an entry", partition=0).get(30)
    database.define(f"DROP TABLE {own.name}.keys")
    with pytest.raises(rescind.Invalid, match="keys is gone; restore it"):
        set_up(own.settings)
    database.define(f"DROP TABLE {own.name}.deployment")
    with pytest.raises(rescind.Invalid, match="whose keys are not in the keyspace"):
        set_up(own.settings)
