"""Loading a space from checkpoint, rows and log gives what the log alone gives."""

import threading
from collections import deque
from contextlib import closing

import pytest

import rescind
from rescind_streams.cluster.setup import empty_views
from rescind_streams.cluster.views import Views
from rescind_streams.processors.projector import Projector
from rescind_streams.processors.publisher import Publisher
from rescind_streams.processors.rebuild import catch_up, rebuild
from tests.cluster.fixtures import eventually
from tests.cluster.spaces import Loaded, eventful_life, state_by_log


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


@pytest.mark.parametrize("before", ["buckets", "keys"])
def test_an_erasure_in_the_middle_of_loading(quiet, elsewhere, name, before, monkeypatch):
    writer = Loaded(quiet, name)
    secret = writer.agent.remember("secret", subject="s", attribute="a", value=1)
    catch_up(quiet)
    owner, method = (elsewhere.views, "buckets") if before == "buckets" else (elsewhere.keys, "get")
    real = getattr(owner, method)

    def after_an_erasure(*arguments):
        monkeypatch.undo()
        writer.space.erase(secret)
        return real(*arguments)

    monkeypatch.setattr(owner, method, after_an_erasure)
    loaded, seen = Loaded(elsewhere, name), []
    # A write does not ask where the log ends, unless it is the first.
    loaded.engine.write(lambda draft: seen.append(draft.node(1).erased))
    assert seen == [True]
    assert loaded.state() == writer.state()


def test_views_that_are_refilled_in_the_middle_of_loading(
    quiet, elsewhere, name, publisher, monkeypatch
):
    writer, partition = Loaded(quiet, name), quiet.partition(name)
    record = writer.agent.remember("revoked later")
    writer.agent.remember("kept")
    writer.space.suspend(record)
    last_row = quiet.topic.end(partition)
    writer.space.resume(record)
    catch_up(quiet)
    stale = Projector(quiet, partition, publisher)
    real = elsewhere.views.buckets

    def half_refilled(*arguments):
        empty_views(quiet.database)
        deque(Projector(quiet, partition, publisher).take(end=last_row), maxlen=0)
        return real(*arguments)

    monkeypatch.setattr(elsewhere.views, "buckets", half_refilled)
    assert Loaded(elsewhere, name).state() == writer.state()
    monkeypatch.undo()

    # A processor that has not noticed must not build on those rows either.
    writer.space.revoke(record)
    with pytest.raises(rescind.Unavailable, match="emptied"):
        project(quiet, name, publisher, stale)
    catch_up(quiet)
    assert Loaded(elsewhere, name).state() == writer.state()


def test_views_that_have_lost_rows_are_not_believed(quiet, elsewhere, name, caplog):
    writer = Loaded(quiet, name)
    deque(eventful_life(writer.space))
    catch_up(quiet)
    quiet.database.run(
        "DELETE rows[1] FROM numbered_rows WHERE space = ? AND bucket = 0 AND page = 0", name
    )
    assert Loaded(elsewhere, name).state() == writer.state()
    assert "not whole" in caplog.text
    rebuild(quiet)
    caplog.clear()
    assert Loaded(elsewhere, name).state() == writer.state()
    assert "not whole" not in caplog.text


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
