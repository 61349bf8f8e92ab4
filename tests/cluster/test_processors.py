"""`rescind process`, as a process of its own."""

import json
import re
import subprocess
import sys
from collections import deque
from contextlib import closing
from itertools import takewhile
from pathlib import Path

import httpx
import msgpack
import pytest
from kafka import TopicPartition
from msgspec.json import encode

import rescind
from rescind_schema import limits
from rescind_schema.api import commands
from rescind_schema.stored import events
from rescind_schema.stored.codec import Entry
from rescind_schema.stored.vocabulary import Cause
from rescind_streams.cluster import clients
from rescind_streams.cluster.revocations import RevocationFeed
from rescind_streams.dispatch.decide import decide
from rescind_streams.processors.messages import publications
from rescind_streams.processors.publisher import Publisher
from tests.cluster.fixtures import eventually
from tests.cluster.spaces import Loaded, eventful_life, keys_held, number

ROOT = Path(__file__).resolve().parents[2]


def in_the_views(cluster, loaded):
    name, head = loaded.engine.space, loaded.state()["head"]
    eventually(lambda: cluster.views.checkpoint(name, cluster.partition(name)).head == head)


def published(cluster, topic, name):
    place = TopicPartition(cluster.settings.topic(topic), cluster.partition(name))
    with closing(clients.consumer(cluster.settings, auto_offset_reset="earliest")) as consumer:
        consumer.assign([place])
        end, records = consumer.end_offsets([place])[place], []
        while consumer.position(place) < end:
            records += consumer.poll(1000).get(place, [])
    return [msgpack.unpackb(record.value) for record in records if record.key == name.encode()]


def test_tau_bench_imports_and_a_revocation_reaches_a_subscriber_and_the_views(
    namespace, cluster, cluster_address, data, name
):
    arguments = ["import", str(data("tau-bench/airline.jsonl")), "--json", "--space", name]
    arguments += ["--read-tools", "get_*,search_*,list_*,calculate,think"]
    arguments += ["--failed-prefix", "Error"]
    gateway = namespace.but(LEDGER=cluster_address["where"], TOKEN=cluster_address["token"])
    assert json.loads(gateway.cli(*arguments)) == {"sessions": 100, "turns": 2526, "actions": 577}
    with rescind.open(**cluster_address) as ledger:
        space = ledger.space(name)
        session = space.session("task0-trial0")
        result = next(turn for turn in session.turns() if turn.message["role"] == "tool")
        (booking,) = space.revoke(result).irreversible
        assert space.get(booking).tool == "book_reservation"
        session_id = session.info().id

        note = space.agent("clerk").remember("It comes back")
        space.undo(space.revoke(note))

    command = [sys.executable, ROOT / "examples/kafka_subscriber.py"]
    command += [namespace.variables["RESCIND_KAFKA"], "--topic", f"{namespace.name}.changes"]
    with subprocess.Popen([*command, "--group", name], stdout=subprocess.PIPE, text=True) as child:
        try:
            ours = (line.removeprefix(f"{name}: ") for line in child.stdout if name in line)
            heard = list(takewhile(lambda line: line != f"restored {note.id}; 1 served\n", ours))
        finally:
            child.kill()
    assert f"session_tainted {session_id}; 0 served\n" in heard
    assert f"irreversible {booking}; 0 served\n" in heard
    assert f"withheld {note.id}; 0 served\n" in heard

    # Whoever has heard of a revocation finds the views repaired. These are the manual's queries.
    (block,) = re.findall(r"(?s)```sql\n(.*?)```", (ROOT / "docs/cluster.md").read_text())
    block = block.replace("rescind.", f"{namespace.name}.").replace("'support'", f"'{name}'")
    queries = re.sub("--.*", "", block.replace("= 17", f"= {number(result)}")).split(";")[:-1]
    record, children, actions, sessions = map(cluster.database.run, queries)
    assert record == [("turn", "revoked", "revoked")]
    assert {edge for _, edge in children} == {"exposure"}
    assert actions == [(number(booking), "book_reservation", "done")]
    assert [row[0] for row in sessions] == [number(session_id)]


def test_the_example_subscriber_needs_nothing_of_ours():
    source = (ROOT / "examples/kafka_subscriber.py").read_text()
    assert re.findall(r"(?m)^(?:from|import) (\w+)", source) == [
        "argparse",
        "collections",
        "kafka",
        "msgspec",
    ]


def test_the_topics_say_what_the_gateway_says(cluster, name):
    loaded = Loaded(cluster, name)
    deque(eventful_life(loaded.space))
    loaded.agent.remember_many([{"text": "enough events for several messages"}] * 1500)
    in_the_views(cluster, loaded)
    messages = published(cluster, "events", name)
    events = {(event["seq"], event["index"]): event for message in messages for event in message}
    assert list(events.values()) == json.loads(encode(list(loaded.space.events())))
    assert messages[-1][0]["seq"] == messages[-2][0]["seq"]
    with rescind.Ledger(loaded).subscribe("revocations", spaces=[name], timeout=0) as feed:
        expected = json.loads(encode(list(feed)))
    assert [revocation["cause"] for revocation in expected] == ["revoked", "erased", "erased"]
    assert published(cluster, "revocations", name) == expected
    with rescind.Ledger(loaded).subscribe("changes", spaces=[name], timeout=0) as feed:
        changes = json.loads(encode(list(feed)))
    assert published(cluster, "changes", name) == changes
    assert [len(change["ids"]) for change in changes[-2:]] == [1000, 500]
    (lost,) = (
        change
        for change in changes
        if change["type"] == "irreversible" and change["seq"] == expected[0]["seq"]
    )
    cql = "SELECT id, repair FROM ungrounded_actions WHERE day = ? AND space = ?"
    found = cluster.database.run(cql, lost["time"][:10], name)
    assert set(found) == {(number(lost["ids"][0]), "irreversible")}


def test_what_is_too_large_for_kafka_is_cut_and_says_so(quiet, name):
    many = tuple(range(1, 200_000))
    repaired = events.Repaired(1, Cause.REVOKED, (7,), many, (), (), (8,), (), (), False)
    entry = Entry(1, name, 1, b"", 0, 0, b"", [repaired], [])
    with closing(Publisher(quiet.settings)) as publisher:
        publisher.publish(quiet.partition(name), publications(entry, "p"))
    ((event,),), (revocation,) = (published(quiet, t, name) for t in ("events", "revocations"))
    for fields in (event["data"], revocation):
        assert (fields["truncated"], fields["roots"], fields["sessions"]) == (
            True,
            ["p-7"],
            ["p-8"],
        )
        assert 10_000 < len(fields["revoked"]) < len(many)


def test_a_repair_and_a_transaction_are_finished_when_their_gateway_dies(
    cluster, name, monkeypatch
):
    monkeypatch.setattr(limits, "STEP_EDGES", 3)
    repairing, abandoning = Loaded(cluster, name), Loaded(cluster, f"{name}-tx")
    root = repairing.agent.remember("root")
    children = repairing.agent.remember_many([{"text": "child", "parents": [root]}] * 50)
    repairing.engine.write(lambda draft: decide(draft, commands.Revoke(records=(root.id,))))
    staged = abandoning.agent.transaction(lease=5).remember("never committed")

    (revocation,) = eventually(lambda: published(cluster, "revocations", name))
    assert revocation["revoked"] == [record.id for record in (root, *children)]
    cql = "SELECT state FROM beliefs WHERE space = ? AND bucket = 0 AND id = ?"
    assert cluster.database.run(cql, name, number(children[-1])) == [("revoked",)]
    eventually(lambda: cluster.database.run(cql, f"{name}-tx", number(staged)) == [("revoked",)])


def test_a_space_that_nobody_uses_still_erases_what_has_aged(cluster, name):
    loaded = Loaded(cluster, name)
    loaded.agent.remember("short-lived")
    assert len(keys_held(cluster, name)) == 2
    loaded.space.policy(retention_seconds=1)
    eventually(lambda: [row for row, _ in keys_held(cluster, name)] == [0])


def test_a_group_gets_each_revocation_until_it_has_dealt_with_it(cluster, name):
    loaded = Loaded(cluster, name)
    first, second = (loaded.space.revoke(loaded.agent.remember(text)) for text in "ab")

    def following(feed):
        return next(revocation for revocation in feed if revocation.space == name).roots

    with pytest.raises(ZeroDivisionError), RevocationFeed(cluster.settings, name) as feed:
        assert following(feed) == first.revoked
        assert following(feed) == second.revoked
        raise ZeroDivisionError
    with RevocationFeed(cluster.settings, name) as feed:
        assert following(feed) == second.revoked
    third = loaded.space.revoke(loaded.agent.remember("c"))
    with RevocationFeed(cluster.settings, name) as feed:
        assert following(feed) == third.revoked


def test_a_killed_processor_is_succeeded_and_dropped_views_are_rebuilt(new_namespace, name):
    namespace = new_namespace()

    def beliefs():
        return cluster.database.run("SELECT * FROM beliefs WHERE space = ? AND bucket = 0", name)

    with namespace.connect() as cluster:
        loaded, revoked = Loaded(cluster, name), []

        def revoke_some():
            for _ in range(10):
                revoked.append(loaded.space.revoke(loaded.agent.remember("wrong")).revoked)

        with namespace.running("process") as first:
            revoke_some()
            first.kill()
        revoke_some()
        with namespace.running("process") as second:
            in_the_views(cluster, loaded)
            messages = published(cluster, "revocations", name)
            assert list({m["seq"]: m["roots"] for m in messages}.values()) == revoked
            before = beliefs()
            assert len(before) == 20

            cluster.database.define(f"DROP TABLE {namespace.name}.beliefs")
            cluster.database.define(f"DROP TABLE {namespace.name}.pages")
            assert Loaded(cluster, name).state() == loaded.state()
            loaded.agent.remember("while the views are gone")
            eventually(lambda: httpx.get(f"{second.url}/readyz").status_code == 503)
            assert httpx.get(f"{second.url}/healthz").is_success
            eventually(lambda: "lag_entries 1.0" in httpx.get(f"{second.url}/metrics").text)

            assert "Rebuilt the views from 41 records" in namespace.cli("cluster", "rebuild")
            assert beliefs()[:20] == before
            loaded.agent.remember("afterwards")
            eventually(lambda: len(beliefs()) == 22)
            eventually(lambda: httpx.get(f"{second.url}/readyz").is_success)
            assert published(cluster, "revocations", name) == messages
            assert second.stop() == 0
