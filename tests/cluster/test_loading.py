"""Paging a space from the views, with the log's tail on top, gives what the log alone gives."""

import threading
from collections import deque
from contextlib import closing
from functools import partial
from itertools import product

import pytest

import rescind
from rescind_streams.cluster import pages, snapshot, storage
from rescind_streams.cluster.setup import empty_views
from rescind_streams.cluster.views import Views
from rescind_streams.processors.projector import Projector
from rescind_streams.processors.publisher import Publisher
from rescind_streams.processors.rebuild import catch_up, rebuild
from rescind_streams.state.indexes import is_of_content
from rescind_streams.state.store import Index
from tests.cluster.fixtures import eventually
from tests.cluster.spaces import Loaded, eventful_life, number, state_by_log


@pytest.fixture(scope="module")
def publisher(quiet):
    with closing(Publisher(quiet.settings)) as made:
        yield made


def project(cluster, name, publisher, projector=None):
    partition = cluster.partition(name)
    projector = projector or Projector(cluster, partition, publisher)
    deque(projector.take(end=cluster.topic.end(partition)), maxlen=0)


def test_from_a_checkpoint_at_every_entry_with_rows_from_the_future(
    quiet, elsewhere, name, publisher, monkeypatch, caplog
):
    writer, checkpoints = Loaded(quiet, name), []
    for _ in eventful_life(writer.space):
        project(quiet, name, publisher)
        checkpoints.append(quiet.views.checkpoint(name, quiet.partition(name)))
        assert Loaded(elsewhere, name).state() == writer.state()
    assert len({checkpoint.head.seq for checkpoint in checkpoints}) > 15
    for checkpoint in checkpoints:
        monkeypatch.setattr(Views, "checkpoint", lambda *_, stale=checkpoint: stale)
        assert Loaded(elsewhere, name).state() == writer.state(), checkpoint.head.seq
    assert "not whole" not in caplog.text


def test_processors_that_wake_up_late_do_no_harm(quiet, elsewhere, name, publisher):
    writer, partition, sleepers = Loaded(quiet, name), quiet.partition(name), []
    for _ in eventful_life(writer.space):
        sleepers.append((Projector(quiet, partition, publisher), quiet.topic.end(partition)))
        project(quiet, name, publisher)
    for sleeper, end in sleepers:
        deque(sleeper.take(end=end), maxlen=0)
    assert Loaded(elsewhere, name).state() == writer.state() == state_by_log(quiet, name)
    assert quiet.views.checkpoint(name, partition).head == writer.storage.store.head


def test_a_loaded_space_reads_only_the_log_after_its_checkpoint(
    quiet, quiet_namespace, name, monkeypatch
):
    writer = Loaded(quiet, name)
    deque(eventful_life(writer.space))
    catch_up(quiet)
    with quiet_namespace.connect() as cold:
        monkeypatch.setattr(cold.topic, "_fetch", None)
        assert Loaded(cold, name).state() == writer.state()


@pytest.mark.parametrize("page_is_read", [False, True])
def test_an_erasure_under_a_read(quiet, elsewhere, name, page_is_read):
    writer = Loaded(quiet, name)
    writer.agent.remember_many([{"text": "a page of others"}] * 60)
    secret = writer.agent.remember("secret", subject="s", attribute="a", value=1)
    catch_up(quiet)
    loaded, erasures = Loaded(elsewhere, name), [lambda: writer.space.erase(secret)]

    def read(draft):
        if page_is_read:
            draft.node(number(secret))
        while erasures:
            erasures.pop()()
        return draft.body(draft.node(number(secret))).text

    assert loaded.engine.read(read) == ""
    assert loaded.state() == writer.state()


def test_an_erasure_takes_the_records_names_out_of_the_views(quiet, name):
    def named():
        cql = "SELECT kind, key, block FROM pages WHERE space = ? AND shard = ?"
        found = (row for shard in pages.shards(0) for row in quiet.database.run(cql, name, shard))
        return {block for kind, key, block in found if is_of_content(kind, key)}

    writer = Loaded(quiet, name)
    kept, gone, orphan = (writer.agent.remember("x", subject=s, attribute="a") for s in "abc")
    catch_up(quiet)
    assert named() == {number(kept), number(gone), number(orphan)}
    Loaded(quiet, name).space.erase(gone)
    assert named() == {number(kept), number(orphan)}
    dying = Loaded(quiet, name)
    dying.storage.scrub = lambda: None
    dying.space.erase(orphan)
    catch_up(quiet)
    assert named() == {number(kept)}


def test_views_that_are_refilled_under_a_gateway(quiet, elsewhere, name, publisher):
    writer, partition = Loaded(quiet, name), quiet.partition(name)
    writer.agent.remember_many([{"text": "a page of others"}] * 60)
    record = writer.agent.remember("suspended for a while")
    writer.space.suspend(record)
    suspended = quiet.topic.end(partition)
    writer.space.resume(record)
    catch_up(quiet)
    stale, loaded = Projector(quiet, partition, publisher), Loaded(elsewhere, name)
    assert loaded.engine.read(lambda draft: draft.store.snapshot.last_id) > 60

    empty_views(quiet.database)
    deque(Projector(quiet, partition, publisher).take(end=suspended), maxlen=0)
    assert loaded.engine.read(lambda draft: draft.node(number(record)).suspended) is False

    # A processor that has not noticed must not build on those rows either.
    writer.space.revoke(record)
    with pytest.raises(rescind.Unavailable, match=r"emptied"):
        project(quiet, name, publisher, stale)
    catch_up(quiet)
    assert loaded.state() == Loaded(elsewhere, name).state() == writer.state()


def test_views_that_have_lost_rows_are_not_believed(quiet, elsewhere, name, caplog):
    writer = Loaded(quiet, name)
    deque(eventful_life(writer.space))
    catch_up(quiet)
    quiet.database.run("DELETE FROM pages WHERE space = ? AND shard = 0 AND kind = 0", name)
    assert Loaded(elsewhere, name).state() == writer.state()
    assert "not whole" in caplog.text
    rebuild(quiet)
    caplog.clear()
    assert Loaded(elsewhere, name).state() == writer.state()
    assert "not whole" not in caplog.text


def test_a_space_larger_than_the_cache(quiet, elsewhere, name, monkeypatch):
    monkeypatch.setattr(snapshot, "CACHE_BYTES", 300_000)
    monkeypatch.setattr(snapshot, "_MEMBERS_A_READ", 300)
    monkeypatch.setattr(snapshot, "_CROWDED", 3)
    monkeypatch.setattr(storage, "TAIL_BYTES", 300_000)
    writer, children = Loaded(quiet, name), []
    root = writer.agent.observe("root")
    for batch in range(6):
        facts = [{"text": f"fact {batch} {n}", "parents": [root]} for n in range(200)]
        children += map(number, writer.agent.remember_many(facts, key=f"batch {batch}"))
        catch_up(quiet)
        assert writer.storage.weight < 1_000_000
    loaded = Loaded(elsewhere, name)
    for after, reverse in product([0, 255, 256, 700, 1300], [False, True]):
        found = loaded.engine.read(partial(listed, number(root), after, reverse))
        assert found == sorted((child for child in children if child > after), reverse=reverse)
    assert [number(r) for r in loaded.agent.remember_many(facts, key="batch 5")] == children[-200:]
    assert len(list(loaded.space.records())) == 1201 and loaded.storage.weight < 400_000
    assert len(loaded.space.revoke(root).revoked) == 1201


def listed(parent, after, reverse, draft):
    return list(draft.members(Index.CHILDREN, parent, after, reverse=reverse))


def test_a_new_gateway_serves_a_space_while_it_is_written(namespace, cluster, serve, name):
    writer, acknowledged, stop = Loaded(cluster, name), [], threading.Event()
    writer.agent.remember_many([{"text": f"bulk {n}"} for n in range(1200)])

    def write():
        while not stop.is_set():
            count = len(acknowledged) + 1
            held = writer.agent.remember("n", subject="n", attribute="n", value=count)
            acknowledged.append(held)
            if count % 5 == 0:
                writer.space.erase(acknowledged[-3])

    thread = threading.Thread(target=write)
    thread.start()
    try:
        eventually(lambda: cluster.views.checkpoint(name, cluster.partition(name)).head.seq > 5)
        for _ in range(3):
            with namespace.connect() as fresh:
                served = serve(fresh)
                space = served.open(served.token()).space(name)
                at_least = len(acknowledged)
                assert space.belief("n", "n").value >= at_least
                assert space.audit().violations == []
    finally:
        stop.set()
        thread.join()
    assert Loaded(cluster, name).state() == writer.state()


def test_a_page_of_large_records_is_written_in_pieces(quiet, elsewhere, name, caplog):
    writer = Loaded(quiet, name)
    for letters in ("abc", "defghijk"):
        writer.agent.remember_many([{"text": letter * 1_000_000} for letter in letters])
    catch_up(quiet)
    assert Loaded(elsewhere, name).state() == writer.state()
    assert "not whole" not in caplog.text
