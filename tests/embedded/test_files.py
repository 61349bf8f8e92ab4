"""A space's files: damaged, many, shared between processes, or made by an earlier release."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import rescind
from rescind_streams.embedded import database
from rescind_streams.embedded.files import FileLock
from rescind_streams.state.store import Index


@pytest.fixture
def file(tmp_path):
    with rescind.open(tmp_path) as ledger:
        agent = ledger.space("s").agent("a")
        agent.remember("owed", subject="17", attribute="usd", parents=[agent.observe("charged")])
    return tmp_path / "s.rescind"


def edit(file, statement):
    with closing(sqlite3.connect(file)) as sql, sql:
        return sql.execute(statement).fetchall()


@pytest.mark.parametrize("length", [0, 1, 100, 4096, 20_000])
def test_a_file_that_was_cut_short_is_corrupt_and_stays_as_it_is(file, length):
    os.truncate(file, length)
    with rescind.open(file.parent) as ledger:
        for call in (ledger.space("s").audit, lambda: ledger.space("s").trust("a", 1)):
            with pytest.raises(rescind.Corrupt):
                call()
    assert file.stat().st_size == length


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE rows SET row = substr(row, 1, 9)",
        "UPDATE rows SET row = 7",
        "UPDATE rows SET row = (SELECT row FROM rows WHERE id = 1)",
        "UPDATE named_rows SET row = x'c1'",
        "INSERT INTO parts SELECT id * 16, 'text' FROM rows",
        "INSERT INTO parts SELECT id * 16, x'00' FROM rows",
        "UPDATE rows SET body = 'text'",
        "UPDATE rows SET body = x'00'",
        "UPDATE rows SET body = body + 1",
        "UPDATE log SET entry = substr(entry, 1, length(entry) - 9)",
        "UPDATE keys SET key = x'00'",
        "UPDATE head SET last_id = 'x'",
        "DROP TABLE keys",
        "ALTER TABLE rows RENAME COLUMN row TO other",
    ],
)
def test_a_damaged_table_is_corrupt(file, damage):
    edit(file, damage)
    with rescind.open(file.parent) as ledger, pytest.raises(rescind.Corrupt):
        list(ledger.space("s").records())


def test_an_index_that_a_file_lacks_is_built_when_it_is_opened(file):
    edit(file, f"DELETE FROM indexes WHERE kind = {Index.CHILDREN:d}")
    edit(file, f"DELETE FROM links WHERE kind = {Index.CHILDREN:d}")
    with rescind.open(file.parent) as ledger:
        seen, owed = ledger.space("s").records()
        assert owed.id in ledger.space("s").revoke(seen).revoked
        assert ledger.space("s").audit().ok


def test_building_an_index_does_not_hide_a_lost_entry(file):
    edit(file, "DELETE FROM indexes")
    edit(file, "DELETE FROM log WHERE seq = 2")
    with (
        rescind.open(file.parent) as ledger,
        pytest.raises(rescind.Corrupt, match="end of its log"),
    ):
        ledger.space("s").pending()


@pytest.mark.parametrize("flock", [True, False])
def test_every_commit_and_checkpoint_holds_the_lock_file(file, monkeypatch, flock):
    """The race itself cannot be provoked from outside SQLite, so this checks what rules it out."""
    monkeypatch.setattr("rescind_streams.embedded.files.HAS_FLOCK", flock)
    rival, seen, real = FileLock(file.with_name("s.rescind-lock"), 0), [], database._open

    def traced(where):
        sql = real(where)

        def note(statement):
            if statement.startswith(("INSERT", "UPDATE", "DELETE", "PRAGMA wal_checkpoint")):
                seen.append((statement.split()[0], is_free()))
            elif statement == "COMMIT" and seen and seen[-1][0] not in ("COMMIT", "PRAGMA"):
                seen.append(("COMMIT", is_free()))

        sql.set_trace_callback(note)
        assert sql.execute("PRAGMA fullfsync").fetchone() == (1,)
        return sql

    def is_free():
        try:
            rival.acquire()
        except (TimeoutError, sqlite3.OperationalError):
            return False
        rival.release()
        return True

    monkeypatch.setattr(database, "_open", traced)
    with closing(rival), rescind.open(file.parent) as ledger:
        space = ledger.space("s")
        space.erase(space.agent("a").remember("secret"))
        with ledger.subscribe("events", group="g") as events:
            assert events.poll()
        assert is_free()
    assert set(seen) == {
        (verb, False) for verb in ("INSERT", "UPDATE", "DELETE", "PRAGMA", "COMMIT")
    }


def test_more_spaces_than_descriptors(tmp_path):
    code = """
import resource, sys, rescind
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
ledger = rescind.open(sys.argv[1])
written = {n: ledger.space(f"s{n}").agent("a").remember(f"in {n}") for n in range(30)}
assert all(ledger.space(f"s{n}").get(record).text == f"in {n}" for n, record in written.items())
"""
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
