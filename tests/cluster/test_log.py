"""The first entry to extend a space's chain counts, whatever else is on the partition."""

import pytest
from msgspec.structs import replace

import rescind
from rescind_schema import limits
from rescind_schema.errors import Corrupt
from rescind_schema.stored import codec
from rescind_streams.cluster import log
from rescind_streams.cluster.topic import partition_of
from rescind_streams.processors.rebuild import catch_up
from tests.cluster.spaces import Loaded, send, state_by_log


def texts(loaded):
    return [record.text for record in loaded.space.records()]


@pytest.fixture
def fetches(monkeypatch):
    """`fetches(cluster)` is a list that grows by the offset of each read from Kafka."""

    def watch(cluster):
        starts, fetch = [], cluster.topic._fetch
        monkeypatch.setattr(cluster.topic, "_fetch", lambda p, o: starts.append(o) or fetch(p, o))
        return starts

    return watch


def neighbour(cluster, name):
    names = (f"{name}-{n}" for n in range(1000))
    return next(each for each in names if cluster.partition(each) == cluster.partition(name))


def test_the_partition_of_a_space_never_changes():
    assert [partition_of(name, 16) for name in ("default", "support", "a")] == [13, 13, 10]


def test_reading_a_space_creates_nothing_and_writing_lists_it_at_once(quiet, elsewhere, name):
    loaded = Loaded(quiet, name)
    assert texts(loaded) == []
    assert name not in elsewhere.spaces()
    loaded.agent.remember("first")
    assert name in elsewhere.spaces()


def test_a_process_never_reads_back_what_it_wrote(quiet, name, fetches):
    one, two = Loaded(quiet, name), Loaded(quiet, neighbour(quiet, name))
    assert texts(one) == texts(two) == []
    starts = fetches(quiet)
    for n in range(5):
        one.agent.remember(f"one {n}")
        two.agent.remember(f"two {n}")
    assert (len(texts(one)), len(list(one.space.events())) > 5, starts) == (5, True, [])


def test_a_writer_that_is_behind_loses_and_decides_again(quiet, elsewhere, name):
    here, there = Loaded(quiet, name), Loaded(elsewhere, name)
    here.agent.remember("first")
    there.agent.remember("second")
    here.agent.remember("third")
    assert here.engine.lost_appends == 1
    assert texts(there) == texts(here) == ["first", "second", "third"]


def test_copies_rivals_and_junk_are_ignored(quiet, elsewhere, name):
    loaded = Loaded(quiet, name)
    loaded.agent.remember("first")
    rival, _ = loaded.entry_for("rival")
    loaded.agent.remember("second")
    following, _ = loaded.entry_for("never")
    for data in (
        *loaded.storage.log.read(0),
        codec.encode(rival),
        codec.encode(replace(following, previous=bytes(32))),
        codec.encode(replace(following, space="another")),
        codec.encode([1, name, 1, b"", "a link and no more"]),
        b"",
        b"\xc1 not msgpack",
    ):
        send(elsewhere, name, data)
    loaded.space.erase(loaded.agent.remember("third"))
    catch_up(quiet)
    assert texts(loaded)[:2] == texts(Loaded(elsewhere, name))[:2] == ["first", "second"]
    assert Loaded(elsewhere, name).state() == loaded.state() == state_by_log(quiet, name)


def test_an_entry_that_was_resent_has_won(quiet, elsewhere, name):
    loaded = Loaded(quiet, name)
    loaded.agent.remember("first")
    entry, keys = loaded.entry_for("second")
    loaded.storage.vault.put(entry.seq, entry.nonce, keys)
    send(elsewhere, name, codec.encode(entry))
    assert loaded.storage.log.append(loaded.storage.store.head, codec.encode(entry))
    assert texts(loaded) == ["first", "second"]


def test_an_append_that_timed_out_and_lands_late_happens_once(quiet, elsewhere, name, monkeypatch):
    loaded, held_up = Loaded(quiet, name), []
    loaded.agent.remember("first")

    def time_out(partition, key, value):
        held_up.append(value)
        raise rescind.Unavailable("no answer")

    with monkeypatch.context() as patch, pytest.raises(rescind.Unavailable):
        patch.setattr(quiet.topic, "append", time_out)
        loaded.agent.remember("once", key="k")
    send(elsewhere, name, *held_up)
    assert loaded.agent.remember("once", key="k").text == "once"
    assert texts(loaded) == texts(Loaded(elsewhere, name)) == ["first", "once"]


def test_the_largest_transaction_passes_through_log_and_views(quiet, elsewhere, name):
    text = "x" * (limits.RECORD_BYTES - 1024)
    Loaded(quiet, name).agent.remember_many([{"text": text}] * 7)
    assert texts(Loaded(elsewhere, name)) == [text] * 7
    catch_up(quiet)
    assert texts(Loaded(elsewhere, name)) == [text] * 7


def test_an_idle_space_does_not_read_its_busy_neighbours(
    quiet, elsewhere, name, fetches, monkeypatch
):
    monkeypatch.setattr(log, "_FAR_BEHIND", 5)
    idle, busy = Loaded(quiet, name), Loaded(elsewhere, neighbour(quiet, name))
    idle.agent.remember("first")
    for n in range(10):
        busy.agent.remember(f"noise {n}")
    catch_up(elsewhere)
    starts = fetches(quiet)
    assert (texts(idle), starts) == (["first"], [])

    Loaded(elsewhere, name).agent.remember("second")
    for n in range(10):
        busy.agent.remember(f"more noise {n}")
    catch_up(elsewhere)
    assert texts(idle) == ["first", "second"]


def test_the_log_is_read_from_any_entry_whatever_the_views_know(quiet, elsewhere, name):
    loaded = Loaded(quiet, name)
    for n in range(6):
        loaded.agent.remember(f"record {n}")
        if n == 2:
            catch_up(quiet)
    entries = list(loaded.storage.log.read(0))
    assert [codec.decode_link(data).seq for data in entries] == [1, 2, 3, 4, 5, 6]
    later = Loaded(elsewhere, name)
    later.state()
    for storage in (loaded.storage, later.storage, elsewhere.storage(name)):
        for after in range(8):
            assert list(storage.log.read(after)) == entries[after:]


def test_a_gap_stops_its_space_and_is_never_passed_over(new_namespace, name):
    with new_namespace(PARTITIONS="1").connect() as cluster:
        loaded, other = Loaded(cluster, name), Loaded(cluster, "other")
        loaded.agent.remember("first")
        entry, _ = loaded.entry_for("third")
        send(cluster, name, codec.encode(replace(entry, seq=3)))
        for attempt in (
            lambda: texts(loaded),
            lambda: loaded.agent.remember("more"),
            lambda: catch_up(cluster),
            lambda: texts(Loaded(cluster, name)),
        ):
            with pytest.raises(Corrupt, match="goes from entry 1 to entry 3"):
                attempt()
        assert other.agent.remember("unharmed").text == "unharmed"
