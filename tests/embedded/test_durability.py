import multiprocessing
import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import rescind
from rescind_streams.embedded.layout import FOLDED

WRITER = """
import itertools, sys, rescind
agent = rescind.open(sys.argv[1]).space("s").agent("a")
for n in itertools.count():
    pair = agent.remember_many([{"text": f"{sys.argv[2]}/{n}"}] * 2)
    print(pair[0].text, flush=True)
"""


def test_kill_9_loses_no_acknowledged_write_and_halves_none(tmp_path):
    chance, acknowledged = random.Random(9), set()
    for life in range(5):
        command = [sys.executable, "-c", WRITER, tmp_path, str(life)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
            lines = [writer.stdout.readline() for _ in range(chance.randrange(1, 80))]
            writer.kill()
            acknowledged |= {line[:-1] for line in [*lines, *writer.stdout] if line[-1] == "\n"}
    with rescind.open(tmp_path) as ledger:
        texts = [record.text for record in ledger.space("s").records(state="committed")]
        assert ledger.space("s").audit().ok
    assert acknowledged <= set(texts)
    assert sorted(texts) == sorted([*set(texts)] * 2)


def test_emptied_tables_are_folded_again_from_the_log(tmp_path):
    with rescind.open(tmp_path) as ledger:
        space = ledger.space("s")
        chat = space.agent("a").session("chat")
        chat.remember("old", subject="s", attribute="a")
        space.revoke(chat.remember("new", subject="s", attribute="a"))
        space.erase(chat.remember("gone"))
        before = list(space.records())
    with closing(sqlite3.connect(tmp_path / "s.rescind")) as sql, sql:
        for table in FOLDED:
            sql.execute(f"DELETE FROM {table}")
    with rescind.open(tmp_path) as ledger:
        assert list(ledger.space("s").records()) == before
        assert ledger.space("s").belief("s", "a").text == "old"


def write_after(agent, parent_closed):
    agent.remember("before")
    parent_closed.wait()
    parent_closed.wait()
    agent.remember("after")


def test_a_forked_child_keeps_its_writes_when_the_parent_closes(tmp_path):
    fork = multiprocessing.get_context("fork")
    with rescind.open(tmp_path) as ledger:
        agent = ledger.space("s").agent("a")
        agent.remember("parent")
        meeting = fork.Barrier(2, timeout=60)
        child = fork.Process(target=write_after, args=(agent, meeting))
        child.start()
        meeting.wait()
    meeting.wait()
    child.join()
    with rescind.open(tmp_path) as ledger:
        assert [r.text for r in ledger.space("s").records()] == ["parent", "before", "after"]


def test_no_file_holds_plain_text_and_only_the_owner_can_read_one(tmp_path):
    with rescind.open(tmp_path / "new") as ledger:
        chat = ledger.space("s").agent("a").session("canary", owner="canary")
        chat.remember("canary", subject="canary", attribute="canary", key="canary")
        assert chat.recall("canary")
        for file in (tmp_path / "new").iterdir():
            assert b"canary" not in file.read_bytes()
            assert file.stat().st_mode & 0o077 == 0


def test_reading_makes_no_space(ledger):
    assert ledger.space("typo").agent("a").recall("anything") == []
    assert not ledger.space("typo").pending()
    assert ledger.spaces() == []


@pytest.mark.parametrize("name", ["", "../up", "a/b", "Upper", ".hidden", "x" * 65, "a\n", 7])
def test_a_space_cannot_be_named_so_as_to_leave_the_folder(ledger, name):
    with pytest.raises(rescind.Invalid, match="cannot name a space"):
        ledger.space(name)


def test_files_that_are_not_ours_are_refused_and_left_alone(tmp_path):
    (tmp_path / "junk.rescind").write_bytes(b"junk" * 1000)
    with closing(sqlite3.connect(tmp_path / "other.rescind")) as sql:
        sql.execute("CREATE TABLE theirs (x)")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with rescind.open(tmp_path) as ledger:
        for name, cause in (("junk", "damaged"), ("other", "another program")):
            with pytest.raises(rescind.Corrupt, match=cause):
                ledger.space(name).trust("a", 1)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    with pytest.raises(rescind.Invalid, match="a ledger is a folder"):
        rescind.open(tmp_path / "junk.rescind")


def test_a_newer_layout_asks_for_an_upgrade(tmp_path):
    with rescind.open(tmp_path) as ledger:
        ledger.space("s").trust("a", 1)
    with closing(sqlite3.connect(tmp_path / "s.rescind")) as sql:
        sql.execute("PRAGMA user_version = 99")
    with rescind.open(tmp_path) as ledger, pytest.raises(rescind.Corrupt, match="upgrade"):
        ledger.space("s").pending()


def test_a_closed_ledger_says_so(ledger, space):
    ledger.close()
    with pytest.raises(rescind.Invalid, match="closed"):
        space.pending()
