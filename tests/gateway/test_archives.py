"""Moving a space whole."""

import io
import random
import stat
import uuid
from contextlib import closing

import pytest
from msgspec import structs

import rescind
from rescind_schema.stored import codec, events
from rescind_schema.stored.vocabulary import State
from rescind_streams.embedded import Folder
from rescind_streams.embedded.storage import SqliteVault
from rescind_streams.engine import fence
from rescind_streams.transfer import archive, exporting, importing

KEY = bytes(range(32))


def live_a_life(space):
    """Leaves a superseded belief, a paid action, a tainted session and an erased record."""
    space.trust("clerk", 1)
    clerk = space.agent("clerk", roles=["desk"])
    for value in (30, 40):
        owed = clerk.remember(f"owed {value}", subject="order", attribute="owed", value=value)
    clerk.act("pay", {"sum": 40}, basis=owed, key="pay-1", run=lambda sum: "paid")
    private = clerk.remember("canary", subject="canary", attribute="is", key="private")
    chat = clerk.session("chat")
    chat.add({"role": "user", "content": "hello"})
    chat.recall("canary")
    chat.add({"role": "assistant", "content": "a canary"})
    space.erase(private)
    return owed, private


def portrait(space):
    return (
        list(space.records()),
        list(space.events()),
        list(space.sessions()),
        space.pending(),
        space.history("order", "owed"),
        [record.id for record in space.search("owed")],
    )


def check_arrived(source, copy, owed, private):
    assert portrait(copy) == portrait(source)
    assert copy.get(private).erased and "canary" not in repr(portrait(copy))
    assert copy.audit(head=source.audit().head).ok
    clerk = copy.agent("clerk")
    again = clerk.act("pay", {"sum": 40}, basis=owed, key="pay-1", run=lambda sum: 1 / 0)
    assert again.result == "paid"
    assert clerk.remember("canary", subject="canary", attribute="is", key="private").erased
    assert copy.revoke(owed).irreversible == [again.id]
    assert clerk.belief("order", "owed").value == 30


@pytest.fixture
def source(tmp_path):
    with closing(Folder(tmp_path / "source")) as folder:
        yield folder


@pytest.fixture
def target(tmp_path):
    with closing(Folder(tmp_path / "ledger")) as folder:
        yield folder


@pytest.fixture
def shop(source):
    return rescind.Ledger(source).space("shop")


def export(site):
    return io.BytesIO(b"".join(exporting.export_space(site, "shop", KEY)))


def take_in(site, file, progress=None):
    return importing.import_space(site, importing.check(file, KEY), progress)


def test_a_space_moves_to_a_gateway_and_on_to_a_folder(run, served, shop, source, tmp_path):
    owed, private = live_a_life(shop)
    token = {"RESCIND_TOKEN": served.token(["shop"])}
    remote = served.open(token["RESCIND_TOKEN"]).space("shop")
    assert list(remote.records()) == []
    first, second = tmp_path / "first", tmp_path / "second"
    moved = run("export", first, "--ledger", source.path, "--space", "shop", "--json")
    assert run("import", first, "--ledger", served.url, "--json", **token)["spaces"] == 1
    token["RESCIND_ARCHIVE_KEY"] = KEY.hex()
    again = run("export", second, "--ledger", served.url, "--space", "shop", "--json", **token)
    assert (again["head"], again["key_file"]) == (moved["head"], None)
    run("import", second, "--ledger", tmp_path / "last", **token)
    check_arrived(shop, remote, owed, private)
    with rescind.open(tmp_path / "last") as last:
        check_arrived(shop, last.space("shop"), owed, private)
    for file in (first, tmp_path / "first.key"):
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert b"shop" not in first.read_bytes()


def test_the_commands_refuse_clearly_and_leave_nothing(run, shop, source, tmp_path):
    shop.trust("bank", 1)
    out = tmp_path / "out"
    out.mkdir()
    file, there, here = out / "a", ["--ledger", source.path], ["--ledger", out / "new"]
    assert "no space" in run("export", file, *there, code=3)
    assert "cannot be written" in run("export", out / "no" / "a", *there, "--space=shop", code=2)
    assert list(out.iterdir()) == []
    run("export", file, *there, "--space", "shop")
    assert "exists" in run("export", file, *there, "--space", "shop", code=2)
    assert "keeps its name" in run("import", file, *here, "--space", "other", code=2)
    assert "one at a time" in run("import", file, file, *here, code=2)
    assert "not this archive's" in run("import", file, *here, code=2, RESCIND_ARCHIVE_KEY=KEY.hex())
    (out / "a.key").unlink()
    assert "RESCIND_ARCHIVE_KEY" in run("import", file, *here, code=2)
    assert list(out.iterdir()) == [file]


def test_an_archive_cannot_be_put_into_another_space_over_http(http, shop, source):
    shop.trust("bank", 1)
    headers = {"Rescind-Archive-Key": KEY.hex(), "Content-Type": "application/octet-stream"}
    response = http.put("/v1/spaces/mine/archive", content=export(source).read(), headers=headers)
    assert (response.status_code, http.get("/v1/spaces").json()) == (400, [])


def test_no_damage_goes_unseen(shop, source):
    live_a_life(shop)
    whole, chance = export(source).read(), random.Random(4)
    places = [*range(60), *chance.sample(range(len(whole)), 150), len(whole) - 1]
    flipped = (whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in places)
    for damaged in (*flipped, *(whole[:n] for n in places), whole + b"\n"):
        with pytest.raises(rescind.Invalid):
            importing.check(io.BytesIO(damaged), KEY)


def _with_a_bad_event(frames):
    entry = structs.replace(
        codec.decode_entry(frames[0].entry), events=[events.Moved(9, State.RAW)]
    )
    frames[0] = frames[0]._replace(entry=codec.encode(entry))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda frames: frames.pop(1), "hash chain"),
        (lambda frames: frames.pop(-2), "do not end"),
        (lambda frames: frames[3].keys.clear(), "lacks the key|unsound"),
        (lambda frames: frames[3].keys.update(dict.fromkeys(frames[3].keys, KEY)), "its key"),
        (lambda frames: frames[3].keys.update({0: KEY}), "not its own"),
        (_with_a_bad_event, "entry 1 of the archive is unsound"),
    ],
)
def test_an_archive_that_is_well_encrypted_and_wrong_is_refused(shop, source, spoil, cause):
    live_a_life(shop)
    frames = list(archive.read(export(source), KEY))
    spoil(frames)
    with pytest.raises(rescind.Invalid, match=cause):
        importing.check(io.BytesIO(b"".join(archive.write(frames, KEY))), KEY)


def test_an_erased_key_stays_out_even_if_the_vault_still_has_it(shop, source, monkeypatch):
    monkeypatch.setattr(SqliteVault, "destroy", lambda self, rows: None)
    _, private = live_a_life(shop)
    row = int(private.id.rpartition("-")[2])
    assert source.service("shop").engine.storage.vault.key(row)
    *items, _ = archive.read(export(source), KEY)
    assert all(row not in item.keys for item in items)


def test_an_erasure_during_an_export_comes_with_it(shop, source, target, monkeypatch):
    monkeypatch.setattr(exporting, "_BATCH_BYTES", 1)
    clerk = shop.agent("clerk")
    early, late = clerk.remember("canary early"), clerk.remember("canary late")
    chunks = exporting.export_space(source, "shop", KEY)
    begun = next(chunks)
    shop.erase([early, late])
    take_in(target, io.BytesIO(begun + b"".join(chunks)))
    copy = rescind.Ledger(target).space("shop")
    assert [record.erased for record in copy.records()] == [True, True]
    assert target.service("shop").engine.storage.vault.key(1) is None and copy.audit().ok


def test_a_lost_key_fails_the_export(shop, source):
    record = shop.agent("clerk").remember("a")
    with closing(source.storage("shop")) as storage, storage.hold(write=True):
        storage.vault.destroy([1])
    with pytest.raises(rescind.Corrupt, match=record.id):
        export(source)


def test_nothing_is_overwritten_and_an_old_archive_brings_nothing_back(shop, source, target):
    record = shop.agent("clerk").remember("canary")
    old = export(source)
    assert take_in(target, old).entries == 1
    assert take_in(target, old).entries == 0
    shop.trust("bank", 1)
    with pytest.raises(rescind.Invalid, match="older copy"):
        take_in(target, export(source))
    copy = rescind.Ledger(target).space("shop")
    copy.erase(record)
    assert take_in(target, old).entries == 0 and copy.get(record).erased
    with pytest.raises(rescind.Invalid, match="another space"):
        take_in(target, export(source))


def interrupt_at(last):
    def progress(done, total):
        if done == last:
            raise KeyboardInterrupt

    return progress


def test_an_interrupted_import_leaves_a_folder_empty_and_usable(shop, source, target, served):
    live_a_life(shop)
    with pytest.raises(KeyboardInterrupt):
        take_in(target, export(source), interrupt_at(5))
    space = served.open().space("shop")
    assert list(space.events()) == []
    record = space.agent("clerk").remember("something else")
    assert list(space.records()) == [record]


def test_a_log_that_cannot_roll_back_is_hidden_until_the_import_is_finished(
    shop, source, target, served
):
    """What an interruption leaves on Kafka: the first entries, and the fence."""
    shop.trust("bank", 1)
    ledger = served.open(timeout=0)
    copy = ledger.space("shop")
    assert list(copy.events()) == []
    start = importing.check(export(source), KEY)
    importing.import_space(target, start)
    target.registry.put(fence.SHELF, "shop", start.hashes[0])
    owed, private = live_a_life(shop)
    assert ledger.spaces() == []
    for use in (copy.pending, lambda: copy.trust("x", 1), lambda: export(target)):
        with pytest.raises(rescind.Unavailable, match="being imported"):
            use()
    take_in(target, export(source))
    assert ledger.spaces() == ["shop"]
    check_arrived(shop, copy, owed, private)


def test_a_space_moves_to_the_cluster_past_an_interruption_and_back(
    namespace, cluster, serve, run, source, tmp_path, until
):
    name = f"moved-{uuid.uuid4().hex[:8]}"
    original = rescind.Ledger(source).space(name)
    owed, private = live_a_life(original)
    there, back = tmp_path / "there", tmp_path / "back"
    variables = namespace.variables | {"RESCIND_ARCHIVE_KEY": KEY.hex()}
    run("export", there, "--ledger", source.path, "--space", name, **variables)
    with there.open("rb") as file, pytest.raises(KeyboardInterrupt):
        take_in(cluster, file, interrupt_at(8))
    served = serve(cluster)
    ledger = served.open(served.token(), timeout=0)
    # The processors have built views of the half, and a gateway still serves none of it.
    until(lambda: cluster.views.checkpoint(name, cluster.partition(name)).head.seq == 8)
    assert name not in ledger.spaces()
    with pytest.raises(rescind.Unavailable, match="being imported"):
        ledger.space(name).pending()
    run("import", there, "--cluster", **variables)
    run("export", back, "--cluster", "--space", name, **variables)
    run("import", back, "--ledger", tmp_path / "home", **variables)
    check_arrived(original, served.open(served.token()).space(name), owed, private)
    with rescind.open(tmp_path / "home") as home:
        check_arrived(original, home.space(name), owed, private)
