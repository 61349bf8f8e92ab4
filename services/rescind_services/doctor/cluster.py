"""Kafka and Cassandra: what stops a process from starting, and then what only deserves a look."""

import time
from collections.abc import Iterator
from contextlib import closing

from rescind_schema.hosts import is_loopback
from rescind_services.doctor import ledger
from rescind_services.doctor.findings import Finding, of_clock
from rescind_streams.cluster import Cluster, Settings, checks, clients, deployment, keyring
from rescind_streams.cluster.database import Database

#: A processor that is running takes up a waiting entry well within this.
PROGRESS_SECONDS = 10.0
#: Each keeps copies of Cassandra's files, and so of keys that have been erased since.
_KEEPING_COPIES = ("incremental_backups", "snapshot_before_compaction")


def examine(settings: Settings) -> Iterator[Finding]:
    yield from _of_settings(settings)
    with closing(Database(settings)) as database:
        problems = checks.problems(settings, database)
    yield from (Finding("fail", "servers", problem) for problem in problems)
    if not problems:
        yield Finding("ok", "servers", "topics, tables and master key are as they must be")
        with Cluster(settings) as cluster:
            yield from _of_cassandra(cluster)
            yield from _of_kafka(settings)
            yield from ledger.of_site(cluster, needs_tokens=True)
            yield _of_processors(cluster)


def _of_settings(settings: Settings) -> Iterator[Finding]:
    if settings.replicas < 3:
        advice = f"RESCIND_REPLICAS is {settings.replicas}; it takes 3 to write on without a server"
        yield Finding("warn", "replicas", advice)
    for name, access in (("Kafka", settings.kafka), ("Cassandra", settings.cassandra)):
        if not access.tls and not all(is_loopback(host) for host, _ in access.addresses):
            advice = f"{name} is reached without TLS; turn it on, or keep the network private"
            yield Finding("warn", "transport", advice)


def _of_cassandra(cluster: Cluster) -> Iterator[Finding]:
    run = cluster.database.run
    for name in _KEEPING_COPIES:
        if run("SELECT value FROM system_views.settings WHERE name = ?", name) == [("true",)]:
            advice = f"Cassandra's {name} keeps erased keys; turn it off, or expire its files"
            yield Finding("warn", "erasure", advice)
    cql = "SELECT name, keyspace_name FROM system_views.snapshots"
    for name in sorted({name for name, where in run(cql) if where == cluster.settings.namespace}):
        advice = f"the snapshot {name} keeps erased keys; run `nodetool clearsnapshot -t {name}`"
        yield Finding("warn", "erasure", advice)
    masters = deployment.read(cluster.database).masters
    if masters != [keyring.fingerprint(cluster.settings.master_keys[0])]:
        advice = "the first is not yet the only one in use; run `rescind cluster rotate`"
        yield Finding("warn", "master key", advice)
    before = time.time()
    ((now,),) = run("SELECT toUnixTimestamp(now()) FROM system.local")
    yield of_clock("Cassandra's", now / 1000, before, time.time())


def _of_kafka(settings: Settings) -> Iterator[Finding]:
    with clients.admin(settings) as admin, clients.kafka_errors(settings):
        (log,) = admin.describe_topics([settings.topic("log")])
    behind = {n for p in log["partitions"] for n in {*p["replica_nodes"]} - {*p["isr_nodes"]}}
    if behind:
        advice = f"broker(s) {sorted(behind)} are out of sync; bring them back before another fails"
        yield Finding("warn", "brokers", advice)
    else:
        yield Finding("ok", "brokers", "every replica of the log is in sync")


def _of_processors(cluster: Cluster) -> Finding:
    if (generation := cluster.views.generation()) is None:
        return Finding("fail", "views", "a rebuild is unfinished; run `rescind cluster rebuild`")
    ends = cluster.topic.ends(range(cluster.partitions))
    first = {partition: cluster.views.progress(generation, partition) for partition in ends}
    stuck = [partition for partition, end in ends.items() if first[partition] < end]
    deadline = time.monotonic() + PROGRESS_SECONDS
    while stuck and time.monotonic() < deadline:
        time.sleep(0.5)
        stuck = [each for each in stuck if cluster.views.progress(generation, each) == first[each]]
    if stuck:
        advice = (
            f"none is working on partition(s) {stuck}; start `rescind process`, or read its log"
        )
        return Finding("fail", "processors", advice)
    return Finding("ok", "processors", "no partition is standing still behind the log")
