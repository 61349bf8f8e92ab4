"""The short form of `make chaos`, and what the long form has found."""

import threading
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec

import pytest

import rescind
from rescind_services.local import jars
from tests.cluster.fixtures import lacking

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    if reason := jars.missing() or (not find_spec("kafka") and "the 'cluster' extra is absent"):
        lacking(reason)
    from benchmarks.chaos.rig import assembled

    with assembled(tmp_path_factory.mktemp("chaos"), {}) as made:
        yield made


def test_a_few_faults_break_no_guarantee(rig):
    from benchmarks.chaos import checker, faults, recovery, run, views
    from benchmarks.chaos.history import History
    from rescind_streams.cluster import Cluster

    history = History()
    run.run(rig, history, faults.SHORT, seed=1, rate=70)
    assert checker.judge(history) == {}
    assert history.effects and history.deliveries and history.episodes
    assert any(op.outcome == "unknown" for op in history.operations)
    assert len(recovery.summary(history)) == len(faults.SHORT)

    # The comparison of the views can fail too.
    space = run.spaces()[0]
    with Cluster(rig.settings) as cluster:
        for table in ("beliefs", "actions", "lineage"):
            cluster.database.run(f"DELETE FROM {table} WHERE space = ? AND bucket = 0", space)
        cluster.database.run("DELETE FROM pages WHERE space = ? AND shard = 0", space)
        differing = {found.split()[0] for found in views.differences(cluster, space)}
    assert differing == {"beliefs", "actions", "lineage", "rows"}


def test_a_leader_that_wakes_from_a_pause_misleads_no_reader(rig):
    from concurrent.futures import ThreadPoolExecutor

    from benchmarks.chaos.rig import wait_until
    from rescind_streams.cluster.topic import LogTopic

    writer, asker, fetcher = topics = [LogTopic(rig.settings) for _ in range(3)]
    first = writer.append(0, b"nobody's", b"before")
    assert asker.end(0) > first and fetcher.at(0, first) == b"before"
    leader, offsets = rig.leaders()[0], []
    leader.pause()
    try:
        for _ in range(2):
            wait_until(lambda: not offsets.append(writer.append(0, b"nobody's", b"after")), "Kafka")
        # Both still take it for the leader, and their questions wait in its sockets.
        with ThreadPoolExecutor() as pool:
            end, value = pool.submit(asker.end, 0), pool.submit(fetcher.at, 0, offsets[-1])
            threading.Timer(1, leader.resume).start()
            assert end.result() > offsets[-1]
            assert value.result() == b"after"
    finally:
        leader.resume()
        for topic in topics:
            topic.close()


def test_a_silent_cassandra_node_is_given_up_before_a_request_times_out(rig):
    from cassandra.cluster import NoHostAvailable

    from rescind_streams.cluster.database import Database

    (node,), asking = rig.cassandra, "SELECT key FROM system.local"
    with closing(Database(replace(rig.settings, cassandra_replicas=3))) as database:
        database.run(asking)
        node.pause()
        try:
            with pytest.raises(rescind.Unavailable) as failure:
                database.run(asking)
        finally:
            node.resume()
    # It went on to look for another node, and here there is none.
    assert isinstance(failure.value.__cause__, NoHostAvailable)
