"""A back-up restores, passes the audit, and brings back nothing that was erased."""

import json
import shutil
import time
from contextlib import closing

import pytest
from click.testing import CliRunner

import rescind
from rescind_schema import ids, limits
from rescind_services.cli import main
from rescind_streams.embedded import Folder
from rescind_streams.transfer import archive, backup

KEY = "5e" * 32


def cli(*arguments, code=0, key=KEY):
    words = list(map(str, arguments))
    done = CliRunner().invoke(main, words, env={"RESCIND_ARCHIVE_KEY": key}, catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output


def number(record):
    return ids.number(record.id.partition("-")[0], record.id)


def keys_in(path):
    with path.open("rb") as file:
        frames = archive.read(file, archive.parse_key(KEY))
        return {row for frame in frames if isinstance(frame, archive.Item) for row in frame.keys}


def fill(space):
    agent = space.agent("a")
    early, late, kept = (agent.remember(text) for text in ("early", "late", "kept"))
    child = agent.remember("from late", parents=[late])
    space.erase(early)
    return early, late, child, kept


def test_into_empty_servers_with_an_erasure_that_came_after_the_back_up(
    new_namespace, serve, tmp_path
):
    old, new = (new_namespace(ARCHIVE_KEY=KEY, PARTITIONS=count) for count in "23")
    with old.connect() as cluster:
        space = serve(cluster).open().space("s")
        early, late, child, kept = fill(space)
        old.cli("backup", "--cluster", str(tmp_path / "latest"))
        shutil.copytree(tmp_path / "latest", tmp_path / "older")
        space.erase(late)
        old.cli("backup", "--cluster", str(tmp_path / "latest"))
    gone = {number(record) for record in (early, late, child)}
    assert keys_in(tmp_path / "older/s.archive") & gone == gone - {number(early)}
    assert not keys_in(tmp_path / "latest/s.archive") & gone

    newer = f"--erasures={tmp_path / 'latest/erasures.jsonl'}"
    [restored] = json.loads(
        new.cli("restore", "--cluster", "--json", newer, str(tmp_path / "older"))
    )
    assert (restored["withheld"], restored["violations"]) == (2, [])
    with new.connect() as cluster:
        assert not gone & {row for (row,) in cluster.database.run("SELECT id FROM keys")}
        space = serve(cluster).open().space("s")
        assert [record.text for record in space.records() if not record.erased] == ["kept"]
        assert space.agent("a").remember("more", parents=[kept]).text == "more"
        assert space.audit().ok


@pytest.fixture
def backed_up(ledger, address, tmp_path):
    records = fill(ledger.space("s"))
    ledger.space("other").agent("a").remember("elsewhere")
    cli("backup", tmp_path / "backup", "--ledger", address["where"])
    return records


def events_file(address, tmp_path):
    (tmp_path / "events").write_text(
        cli("events", "--json", "--space=s", "--ledger", address["where"])
    )
    return f"--erasures={tmp_path / 'events'}"


def test_the_keys_of_a_later_erasure_are_never_written(
    ledger, address, backed_up, tmp_path, monkeypatch
):
    _, late, child, _ = backed_up
    space = ledger.space("s")
    space.erase([late, space.agent("a").remember("newer than the back-up")], keep=[child])
    later, written = events_file(address, tmp_path), set()
    with closing(Folder(tmp_path / "probe")) as site, closing(site.storage("s")) as storage:
        vault = type(storage.vault)
    put = vault.put
    monkeypatch.setattr(
        vault, "put", lambda v, s, n, keys: written.update(keys) or put(v, s, n, keys)
    )
    first = cli("restore", tmp_path / "backup", later, "--ledger", tmp_path / "new")
    assert number(child) in written and number(late) not in written
    assert cli("restore", tmp_path / "backup", later, "--ledger", tmp_path / "new") == first
    with rescind.open(tmp_path / "new") as restored:
        assert restored.spaces() == ["other", "s"]
        assert restored.space("s").get(late).erased
        assert restored.space("s").get(child).text == "from late"


def test_a_later_erasure_of_an_owner_takes_sessions_and_many_steps(
    ledger, address, tmp_path, monkeypatch
):
    chat = ledger.space("s").agent("a").session("dana's chat", owner="dana")
    chat.add_many([{"role": "user", "content": f"line {n}"} for n in range(30)])
    cli("backup", tmp_path / "backup", "--ledger", address["where"])
    ledger.space("s").erase(owner="dana")
    monkeypatch.setattr(limits, "STEP_EDGES", 7)
    cli(
        "restore", tmp_path / "backup", events_file(address, tmp_path), "--ledger", tmp_path / "new"
    )
    with rescind.open(tmp_path / "new") as restored:
        assert not list(restored.space("s").sessions())
        assert [record.erased for record in restored.space("s").records()] == [True] * 30


def test_a_later_erasure_by_age_lists_no_action(ledger, address, tmp_path):
    space = ledger.space("s")
    agent = space.agent("a")
    paid = agent.act("pay", basis=[space.confirm(agent.remember("owed"))], run=lambda: "done")
    cli("backup", tmp_path / "backup", "--ledger", address["where"])
    space.policy(retention_seconds=0.01)
    time.sleep(0.05)
    assert not space.pending()
    later = events_file(address, tmp_path)
    cli("restore", tmp_path / "backup", later, "--ledger", tmp_path / "new")
    with rescind.open(tmp_path / "new") as restored:
        assert restored.space("s").get(paid).erased
        assert not restored.space("s").pending()


def test_an_id_that_was_given_out_again_after_a_restore_is_not_erased(
    ledger, address, backed_up, tmp_path
):
    lost = ledger.space("s").agent("a").remember("lost with the disk")
    ledger.space("s").erase(lost)
    later = events_file(address, tmp_path)
    cli("restore", tmp_path / "backup", later, "--ledger", tmp_path / "second")
    with rescind.open(tmp_path / "second") as second:
        assert second.space("s").agent("a").remember("innocent").id == lost.id
    cli("backup", tmp_path / "again", "--ledger", tmp_path / "second")
    cli("restore", tmp_path / "again", later, "--ledger", tmp_path / "third")
    with rescind.open(tmp_path / "third") as third:
        assert third.space("s").get(lost).text == "innocent"


def test_what_one_erasure_kept_and_a_later_one_took(ledger, address, backed_up, tmp_path):
    _, late, child, _ = backed_up
    ledger.space("s").erase(late, keep=[child])
    cli("backup", tmp_path / "backup", "--ledger", address["where"])
    assert ledger.space("s").erase(late).erased == [child.id]
    cli(
        "restore", tmp_path / "backup", events_file(address, tmp_path), "--ledger", tmp_path / "new"
    )
    with rescind.open(tmp_path / "new") as restored:
        assert restored.space("s").get(child).erased


def test_only_changed_spaces_are_written_again(ledger, address, backed_up, tmp_path):
    before = {path.name: path.read_bytes() for path in (tmp_path / "backup").iterdir()}
    ledger.space("other").agent("a").remember("news")
    cli("backup", tmp_path / "backup", "--ledger", address["where"])
    after = {path.name: path.read_bytes() for path in (tmp_path / "backup").iterdir()}
    assert [name for name in after if after[name] != before[name]] == ["other.archive"]
    assert b"kept" not in b"".join(after.values())


def test_a_back_up_is_not_replaced_by_another_history_or_under_another_key(
    address, backed_up, tmp_path
):
    before = (tmp_path / "backup/s.archive").read_bytes()
    with rescind.open(tmp_path / "new") as new:
        new.space("s").agent("a").remember("begun again")
    assert "new folder" in cli("backup", tmp_path / "backup", "--ledger", tmp_path / "new", code=6)
    arguments = ("backup", tmp_path / "backup", "--ledger", address["where"])
    assert "not this archive's" in cli(*arguments, key="00" * 32, code=2)
    assert "RESCIND_ARCHIVE_KEY" in cli(*arguments, key="", code=2)
    with backup._writing(tmp_path / "backup"):
        assert "another back-up" in cli(*arguments, code=5)
    assert (tmp_path / "backup/s.archive").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "spoil", "complaint"),
    [
        ("s.archive", None, "cannot be read"),
        ("s.archive", lambda data: data[:-9], "cut short"),
        ("erasures.jsonl", None, "cannot be read"),
        ("erasures.jsonl", lambda data: data[:-9], "line 2"),
        ("erasures.jsonl", lambda data: data.replace(b'"roots"', b'"boots"'), "roots"),
        ("spaces.json", lambda data: b'["../s"]', "damaged"),
    ],
)
def test_a_damaged_back_up_restores_nothing(backed_up, tmp_path, name, spoil, complaint):
    path = tmp_path / "backup" / name
    path.write_bytes(spoil(path.read_bytes())) if spoil else path.unlink()
    assert complaint in cli("restore", tmp_path / "backup", "--ledger", tmp_path / "new", code=2)
    with rescind.open(tmp_path / "new") as new:
        assert new.spaces() == []
