"""Which keys the vault holds after erasures, lost races, restores and rotations."""

import threading
from collections import deque

import pytest
from msgspec import json

import rescind
from rescind_schema.api import commands
from rescind_schema.api.webhooks import AddWebhook
from rescind_schema.stored import codec
from rescind_services.webhooks.store import Webhooks
from rescind_streams.cluster import keyring
from rescind_streams.cluster.database import Writes
from rescind_streams.cluster.keys import erase
from rescind_streams.cluster.rotation import rotate
from rescind_streams.deletion import delete_space
from rescind_streams.dispatch.decide import decide
from rescind_streams.engine.fence import open_space
from rescind_streams.processors.rebuild import catch_up, rebuild
from rescind_streams.service import Service
from tests.cluster.fixtures import new_master_key
from tests.cluster.spaces import Loaded, eventful_life, keys_held, number, send, state_by_log


def rows_with_keys(cluster, name):
    return {row for row, _ in keys_held(cluster, name)}


def land(cluster, name, entry, keys):
    """What a paused writer does when it wakes, if it then dies before it learns that it lost."""
    cluster.keys.put(name, entry.nonce, keys)
    send(cluster, name, codec.encode(entry))
    return {(row, entry.nonce) for row in keys}


def test_erase_deletes_the_key_before_it_returns(quiet, name):
    loaded = Loaded(quiet, name)
    secret, kept = loaded.agent.remember("secret"), loaded.agent.remember("kept")
    receipt = loaded.space.erase(secret)
    assert rows_with_keys(quiet, name) == {0, number(kept)}
    assert any("compacted" in line for line in receipt.remains)


def test_erase_deletes_the_key_of_a_first_try_that_lost(quiet, elsewhere, name):
    loaded = Loaded(quiet, name)
    loaded.agent.remember("first")
    first_try = loaded.entry_for("secret")
    winner = loaded.agent.remember("took its id")
    lost = land(elsewhere, name, *first_try)
    assert {row for row, _ in lost} == {number(winner)}
    secret = loaded.agent.remember("secret")

    Loaded(elsewhere, name).space.erase(secret)
    assert not lost & keys_held(quiet, name)
    assert Loaded(elsewhere, name).space.get(winner).text == "took its id"


@pytest.mark.parametrize("views_know_the_winner", [True, False])
def test_a_processor_deletes_the_key_of_a_loser_that_lands_after_the_erasure(
    quiet, elsewhere, name, views_know_the_winner
):
    loaded = Loaded(quiet, name)
    loaded.agent.remember("first")
    paused = loaded.entry_for("secret")
    winner = loaded.agent.remember("took its id")
    loaded.space.erase(loaded.agent.remember("secret"))
    if views_know_the_winner:
        catch_up(quiet)
    before = keys_held(quiet, name)
    assert land(elsewhere, name, *paused) < keys_held(quiet, name)
    catch_up(quiet)
    assert keys_held(quiet, name) == before
    assert Loaded(elsewhere, name).space.get(winner).text == "took its id"


def test_no_sweep_takes_the_keys_of_an_entry_that_may_yet_win(quiet, elsewhere, name):
    loaded = Loaded(quiet, name)
    loaded.space.erase(loaded.agent.remember("first"))
    entry, keys = loaded.entry_for("slow")
    elsewhere.keys.put(name, entry.nonce, keys)
    catch_up(quiet)
    Loaded(quiet, name).space.pending()
    send(elsewhere, name, codec.encode(entry))
    assert [record.text for record in loaded.space.records()] == ["", "slow"]


def test_a_rivals_key_is_not_taken_for_the_winners(quiet, elsewhere, name):
    loaded = Loaded(quiet, name)
    loaded.agent.remember("first")
    rivals = [loaded.entry_for("never appended") for _ in range(8)]
    loaded.agent.remember("winner")
    for entry, keys in rivals:
        elsewhere.keys.put(name, entry.nonce, keys)
    assert Loaded(elsewhere, name).state() == loaded.state()
    catch_up(quiet)
    assert Loaded(elsewhere, name).state() == loaded.state()


@pytest.mark.parametrize("finisher", ["a processor", "the next gateway"])
def test_an_erasure_whose_gateway_died_is_finished(quiet, elsewhere, name, finisher):
    loaded = Loaded(quiet, name)
    secret = loaded.agent.remember("secret")
    loaded.engine.write(lambda draft: decide(draft, commands.Erase(records=(secret.id,))))
    assert number(secret) in rows_with_keys(quiet, name)
    catch_up(quiet) if finisher == "a processor" else Loaded(elsewhere, name).space.pending()
    assert number(secret) not in rows_with_keys(quiet, name)


def test_a_write_that_was_delayed_does_not_bring_a_key_back(quiet, name):
    loaded = Loaded(quiet, name)
    secret = loaded.agent.remember("secret")
    ((row, nonce, key),) = quiet.keys.get(name, [number(secret)])
    loaded.space.erase(secret)
    quiet.keys.put(name, nonce, {row: key})
    assert row not in rows_with_keys(quiet, name)


def test_rotation_while_a_gateway_writes_and_then_a_restore(new_namespace, name, monkeypatch):
    monkeypatch.setattr(keyring, "LEASE_SECONDS", 0.3)
    namespace = new_namespace(PARTITIONS="1")
    old, new = namespace.variables["RESCIND_MASTER_KEY"], new_master_key()
    with (
        namespace.connect() as forgotten,
        namespace.but(MASTER_KEY=f"{old},{new}").connect() as gateway,
        namespace.but(MASTER_KEY=f"{new},{old}").connect() as operator,
    ):
        writer, left_out = Loaded(gateway, name), Loaded(forgotten, "left-out")
        left_out.agent.remember("before")
        secret, stop = writer.agent.remember("secret"), threading.Event()

        def write():
            while not stop.is_set():
                writer.agent.remember("meanwhile")

        thread = threading.Thread(target=write)
        thread.start()
        try:
            assert rotate(operator) >= 4
        finally:
            stop.set()
            thread.join()
        assert rotate(operator) == 0
        with pytest.raises(rescind.Unavailable, match="RESCIND_MASTER_KEY lacks"):
            left_out.agent.remember("after")
        expected = writer.state()
    with pytest.raises(rescind.Invalid, match="RESCIND_MASTER_KEY lacks"):
        namespace.connect()

    with namespace.but(MASTER_KEY=new).connect() as cluster:
        assert state_by_log(cluster, name) == expected
        columns = "space, bucket, id, nonce, wrapped"
        back_up = cluster.database.run(f"SELECT {columns}, writetime(wrapped) FROM keys")
        Loaded(cluster, name).space.erase(secret)
        catch_up(cluster)
        cluster.database.define("TRUNCATE keys")
        for row in back_up:
            cql = f"INSERT INTO keys ({columns}) VALUES (?, ?, ?, ?, ?) USING TIMESTAMP ?"
            cluster.database.run(cql, *row)
        assert number(secret) in rows_with_keys(cluster, name)
        restored = Loaded(cluster, name)
        assert restored.space.get(secret).text == ""
        assert restored.storage.vault.key(number(secret)) is None
        rebuild(cluster)
        assert number(secret) not in rows_with_keys(cluster, name)
        assert Loaded(cluster, name).space.audit().ok


def test_rotation_gets_through_a_vault_that_is_mostly_erased(new_namespace, name):
    old = new_namespace()
    with old.connect() as cluster:
        record, writes = Loaded(cluster, name).agent.remember("kept"), Writes()
        erase(writes, name, range(1_000, 71_000))
        cluster.database.write(writes)
        with pytest.raises(rescind.Unavailable, match="TOMBSTONES"):
            cluster.database.run("SELECT id FROM keys")
    new = new_master_key()
    with old.but(MASTER_KEY=f"{new},{old.variables['RESCIND_MASTER_KEY']}").connect() as cluster:
        assert rotate(cluster) >= 2
    with old.but(MASTER_KEY=new).connect() as cluster:
        assert Loaded(cluster, name).space.get(record).text == "kept"


def held_of(cluster, name):
    """The tables that have a row of this space."""
    cql = "SELECT table_name, column_name FROM system_schema.columns WHERE keyspace_name = ?"
    tables = [
        t
        for t, column in cluster.database.run(cql, cluster.settings.namespace)
        if column == "space"
    ]
    return {t for t in tables if (name,) in cluster.database.run(f"SELECT space FROM {t}")}


def test_a_deleted_space_leaves_no_key_and_no_view_even_after_a_restore(new_namespace, name):
    with new_namespace().connect() as cluster:
        loaded, kept = Loaded(cluster, name), Loaded(cluster, "kept")
        for each in (loaded, kept):
            deque(eventful_life(each.space))
        loaded.storage.bookmarks.advance("changes", "index", (1, 0))
        catch_up(cluster)
        everywhere = held_of(cluster, "kept")
        assert {"keys", "beliefs", "ungrounded_actions"} <= everywhere < held_of(cluster, name)
        columns = "space, bucket, id, nonce, wrapped"
        snapshot = cluster.database.run(f"SELECT {columns} FROM keys")

        receipt = delete_space(cluster, name)
        assert "keys" not in held_of(cluster, name) and "Kafka keeps" in receipt.remains[0]
        catch_up(cluster)
        assert held_of(cluster, name) == {"checkpoints", "offsets"}

        # As if the primary tables were put back from before the deletion.
        cluster.database.define("TRUNCATE keys")
        cluster.registry.delete("deleted", name)
        for row in snapshot:
            cluster.database.run(
                f"INSERT INTO keys ({columns}) VALUES (?,?,?,?,?) USING TIMESTAMP 1", *row
            )
        rebuild(cluster)
        assert held_of(cluster, name) == {"checkpoints", "offsets"}
        assert held_of(cluster, "kept") >= everywhere - {"segments"}
        with (
            pytest.raises(rescind.NotFound, match="was deleted"),
            open_space(cluster, name) as engine,
        ):
            engine.read(lambda draft: None)


def test_a_process_that_has_a_space_open_cannot_write_past_its_deletion(quiet, elsewhere, name):
    write = commands.Remember(agent="a", memories=[commands.Memory(text="secret")])
    with open_space(elsewhere, name) as engine:
        Service(engine).execute(write)
        # It has not heard of the deletion, so it stores a key and appends before it learns.
        receipt = delete_space(quiet, name)
        with pytest.raises(rescind.NotFound, match="was deleted"):
            engine.write(lambda draft: decide(draft, write))
    assert len(list(quiet.storage(name).log.read(0))) == receipt.entries
    assert keys_held(quiet, name) == set()


def test_a_webhooks_secret_is_wrapped_rotated_and_destroyed_as_a_key_is(new_namespace):
    old, new = new_namespace(), new_master_key()
    wanted = AddWebhook(url="https://hooks.example/in")
    with old.connect() as cluster:
        hooks = Webhooks(cluster)
        added, earlier = hooks.add("shop", wanted, 0), hooks.add("shop", wanted, 0)
        cluster.registry.put("webhooks", earlier.webhook.id, json.encode(earlier))  # as in format 2
        assert hooks.get(earlier.webhook.id) == earlier
        tables = [cluster.database.run(f"SELECT * FROM {name}") for name in ("registry", "keys")]
        assert "whsec_" not in str(tables)
    old.but(MASTER_KEY=f"{new},{old.variables['RESCIND_MASTER_KEY']}").cli("cluster", "rotate")
    with old.but(MASTER_KEY=new).connect() as cluster:
        assert Webhooks(cluster).get(added.webhook.id) == added
        Webhooks(cluster).remove("shop", added.webhook.id)
        assert cluster.secrets.get(added.webhook.id) is None
