"""How large content reaches the log, and what a writer that dies on the way leaves there."""

import pytest
from click.testing import CliRunner

import rescind
from rescind_schema import limits
from rescind_services.cli import main
from rescind_streams.embedded import Folder
from rescind_streams.engine import uploads
from rescind_streams.rules.context import blobs
from tests.chats import call, model, user
from tests.erasure.residue import on_disk

LONG = user("Odile wrote: " + "word " * 2 * limits.MIB)


@pytest.fixture
def opened(tmp_path):
    folder = Folder(tmp_path)
    space = rescind.Ledger(folder).space("s")
    yield space, space.agent("desk").session("ana"), folder.service("s").engine
    folder.close()


@pytest.fixture
def stowed(monkeypatch):
    """Each piece of content that is stowed. A test may set `then` to interrupt the writer."""

    class Watched(list):
        def then(self):
            pass

    watched, stow = Watched(), uploads._stow

    def watch(engine, data):
        watched.append(stow(engine, data))
        watched.then()
        return watched[-1]

    monkeypatch.setattr(uploads, "_stow", watch)
    return watched


def test_no_entry_is_larger_than_a_managed_kafka_takes(opened):
    _, chat, engine = opened
    chat.add(LONG)
    sizes = [len(entry) for entry in engine.storage.log.read(0)]
    assert sum(sizes) > 10 * limits.MIB
    assert max(sizes) + limits.GROUP_BYTES < 8 * limits.MIB


def test_a_writer_that_dies_leaves_no_turn_and_no_key(opened, stowed, tmp_path):
    space, chat, engine = opened

    def die():
        raise KeyboardInterrupt

    stowed.then = die
    with pytest.raises(KeyboardInterrupt):
        chat.add(LONG)
    assert chat.messages() == []
    assert space.audit().violations == []
    pieces = engine.read(lambda draft: [draft.body(draft.row(n)).value for n in stowed[0].pieces])
    assert not any(b"word word" in piece or stowed[0].key in piece for piece in pieces)


def test_a_result_whose_session_is_erased_meanwhile_never_gets_its_key(opened, stowed):
    space, chat, engine = opened
    question = chat.add(user("Export my data"))
    stowed.then = lambda: space.erase(question)
    chat.call(call("export"), run=lambda: LONG["content"])

    def contents(draft):
        return [draft.part(row.id, "body") or b"" for row in draft.scan()]

    assert not any(stowed[0].key in data or b"Odile" in data for data in engine.read(contents))


def test_erasure_destroys_the_key_of_every_piece(opened, stowed, tmp_path):
    space, chat, engine = opened
    turn = chat.add(LONG)
    rows = range(stowed[0].pieces[0], engine.storage.store.head.last_id + 1)
    keys = {"key": engine.read(lambda _: [engine.storage.vault.key(row) for row in rows])}
    assert on_disk(tmp_path, keys)
    space.erase(turn)
    assert not on_disk(tmp_path, keys)


def test_the_gate_and_search_leave_the_pieces_sealed(opened, monkeypatch):
    space, chat, _ = opened
    chat.add_many([LONG, model("I see")])
    monkeypatch.setattr(blobs.sealing, "unseal", lambda *_: pytest.fail("it was decrypted"))
    assert chat.call(call("refund", order=17), run=lambda order: "paid").outcome == "done"
    assert space.search("Odile") and list(space.records())
    with pytest.raises(pytest.fail.Exception):
        chat.messages()


def test_an_archive_carries_the_pieces_and_what_they_belong_to(cli, space, tmp_path):
    turn = space.agent("desk").session("ana").add(LONG)
    cli("export", archive := tmp_path / "space.archive")
    moved = CliRunner().invoke(main, ["import", str(archive), "--ledger", str(tmp_path / "new")])
    assert moved.exit_code == 0, moved.output
    with rescind.open(tmp_path / "new") as ledger:
        copy = ledger.space(space.name)
        assert copy.session("ana").messages() == [LONG]
        assert len(copy.erase(turn).also_erased) > 10
