"""An edited, dropped or reordered entry, and any other change to the file, fails the audit."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

import rescind
from rescind_schema.stored import codec, rows
from rescind_streams.embedded.layout import FOLDED, NAMES
from tests.chats import model, user


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    with rescind.open(folder) as ledger:
        space = ledger.space("s")
        agent = space.agent("clerk")
        first = agent.remember("one", subject="s", attribute="a")
        agent.remember("two", parents=[first])
        agent.session("chat").add_many([user("three"), model("four")])
        space.revoke(first)
        space.erase(agent.remember("five"))
        agent.remember("six")
        return folder, space.audit()


@pytest.fixture
def audit_after(original, tmp_path):
    """Changes a copy of the file behind the ledger's back, and gives the checks that fail."""

    def audit(change, head=None):
        shutil.copytree(original[0], tmp_path, dirs_exist_ok=True)
        with closing(sqlite3.connect(tmp_path / "s.rescind")) as sql, sql:
            sql.executescript(change) if isinstance(change, str) else change(sql)
        with rescind.open(tmp_path) as ledger:
            report = ledger.space("s").audit(head=head)
        assert report.ok == (not report.violations) == bool(report)
        return {violation.check for violation in report.violations}

    return audit


def entries(sql):
    return [data for (data,) in sql.execute("SELECT entry FROM log ORDER BY seq")]


def test_an_untouched_copy_passes(audit_after, original):
    assert audit_after("", head=original[1].head) == set()


@pytest.mark.parametrize("seq", range(1, 9))
def test_an_edited_or_dropped_entry(audit_after, original, seq):
    assert original[1].head.startswith("8:")

    def edit(sql):
        entry = codec.decode_entry(entries(sql)[seq - 1])
        data = codec.encode(replace(entry, nonce=bytes(16)))
        sql.execute("UPDATE log SET entry = ? WHERE seq = ?", (data, seq))

    # No entry carries the hash of the last. The tables do, and so does a noted head.
    expected = {"state" if seq == 8 else "chain"}
    for change in (edit, f"DELETE FROM log WHERE seq = {seq}"):
        assert audit_after(change) == expected
        assert "chain" in audit_after(change, head=original[1].head)


@pytest.mark.parametrize(("one", "other"), [(1, 2), (3, 6), (7, 8)])
def test_reordered_entries(audit_after, one, other):
    def swap(sql):
        log = entries(sql)
        changes = [(log[one - 1], other), (log[other - 1], one)]
        sql.executemany("UPDATE log SET entry = ? WHERE seq = ?", changes)

    assert audit_after(swap) == {"chain"}


def test_a_log_that_was_cut_or_forged_whole_needs_the_noted_head(audit_after, original):
    def rewrite(keep):
        def change(sql):
            head, log = codec.Head(), entries(sql)[:keep]
            for table in ("log", *FOLDED):
                sql.execute(f"DELETE FROM {table}")
            for entry in map(codec.decode_entry, log):
                data = codec.encode(replace(entry, previous=head.hash, nonce=b"forged"))
                head = codec.head_after(entry, data)
                sql.execute("INSERT INTO log VALUES (?, ?)", (entry.seq, data))

        return change

    for keep in (4, 8):
        assert audit_after(rewrite(keep)) == set()
        assert audit_after(rewrite(keep), head=original[1].head) == {"chain"}


def revive(sql):
    node = codec.decode_row(sql.execute("SELECT row FROM rows WHERE id = 1").fetchone()[0])
    alive = replace(node, state=rescind.State.ACTION_SAFE, tainted=False)
    sql.execute("UPDATE rows SET row = ? WHERE id = 1", (codec.encode(alive),))


def unname(sql):
    for table in NAMES:
        sql.execute(f"DELETE FROM {table}")


def promote(sql):
    trust = rows.Trust("clerk", 1.0)
    sql.execute("INSERT INTO named_rows VALUES (?, ?)", (trust.id, codec.encode(trust)))


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (revive, "state"),
        (promote, "state"),
        ("DELETE FROM links WHERE kind = 1", "state"),
        (unname, "state"),
        ("INSERT INTO parts VALUES (16, zeroblob(40))", "state"),
        ("UPDATE rows SET body = body + 1 WHERE id = 1", "state"),
        ("UPDATE rows SET body = NULL WHERE id = 1", "state"),
        ("UPDATE rows SET row = x'c1' WHERE id = 2", "state"),
        ("DELETE FROM keys WHERE id = 2", "provenance"),
        ("UPDATE keys SET key = randomblob(32) WHERE id = 2", "provenance"),
        ("UPDATE keys SET key = randomblob(32) WHERE key = zeroblob(32)", "deletion"),
    ],
)
def test_a_change_to_the_tables_or_the_keys(audit_after, change, check):
    assert check in audit_after(change)
