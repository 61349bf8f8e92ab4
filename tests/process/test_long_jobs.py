"""Audits, archives and back-ups of spaces that are too large to do at once, or to hold."""

import io
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import rescind
from rescind._handles import reports
from rescind_schema.api.queries import AdvanceAudit
from rescind_streams import scratch
from rescind_streams.audit import Auditor
from rescind_streams.embedded import Folder
from rescind_streams.embedded.storage import SqliteLog
from rescind_streams.queries import audit
from rescind_streams.transfer import backup, exporting, importing
from tests.cluster.fixtures import eventually
from tests.cluster.spaces import eventful_life

KEY = bytes(32)


@pytest.fixture
def site(tmp_path):
    with closing(Folder(tmp_path / "ledger")) as folder:
        list(eventful_life(rescind.Ledger(folder).space("s")))
        yield folder


@pytest.fixture
def audits_begun(monkeypatch):
    begun = []
    monkeypatch.setattr(audit, "Auditor", lambda *a, **k: begun.append(1) or Auditor(*a, **k))
    monkeypatch.setattr(audit, "_ENTRIES_A_BATCH", 2)
    monkeypatch.setattr(audit, "_ROWS_A_TURN", 3)
    return begun


def test_all_who_ask_share_one_audit_and_see_it_advance(site, serve, audits_begun):
    channel = serve(site).open().space("s")._channel
    first, second = (channel.send(AdvanceAudit, seconds=0) for _ in range(2))
    assert first.run == second.run and 0 < first.done < second.done < 1 and not second.report

    def see_it_through(reply):
        while not (reply := channel.send(AdvanceAudit, run=reply.run, seconds=0.01)).report:
            assert reply.run == first.run
        return reply.report

    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(see_it_through, [first, second])
    assert one == other and one.ok and len(audits_begun) == 1
    assert reports.audit(channel, one.head, None).ok and len(audits_begun) == 2


def test_an_audit_takes_in_what_is_written_between_its_steps(site, audits_begun):
    space, reply = rescind.Ledger(site).space("s"), site.call("s", AdvanceAudit(seconds=0))
    for _ in range(30):
        space.erase(space.agent("a").remember("brief", subject="s", attribute="a"))
        reply = site.call("s", AdvanceAudit(run=reply.run, seconds=0))
    report = site.call("s", AdvanceAudit(run=reply.run, seconds=20)).report
    assert report.ok and len(audits_begun) == 1
    assert report.head == space.audit().head


def test_another_noted_head_is_not_given_the_running_audits_report(site, audits_begun):
    site.call("s", AdvanceAudit(seconds=0))
    assert not rescind.Ledger(site).space("s").audit(head=f"1:{'0' * 64}").ok


def test_an_audit_that_nobody_asks_about_is_dropped(site, audits_begun, monkeypatch):
    monkeypatch.setattr(audit, "ABANDONED_SECONDS", 0.01)
    audits = audit.Audits(site.service("s").engine)
    audits.answer(AdvanceAudit(seconds=0))
    eventually(lambda: audits._running is None, seconds=10)


def test_a_fold_that_moves_to_disk_gives_the_same_audit_and_archive(
    site, audits_begun, monkeypatch
):
    space = rescind.Ledger(site).space("s")
    in_memory = space.audit()
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 3_000)
    assert space.audit() == in_memory
    checked = importing.check(io.BytesIO(b"".join(exporting.export_space(site, "s", KEY))), KEY)
    monkeypatch.setattr(importing, "_BYTES_A_HOLD", 1_000)
    with closing(Folder(site.path.with_name("copy"))) as copy:
        importing.import_space(copy, checked)
        assert rescind.Ledger(copy).space("s").audit() == in_memory

    root = space.agent("a").observe("root")
    *_, last = space.agent("a").remember_many([{"text": "child", "parents": [root]}] * 8)
    with closing(sqlite3.connect(site.path / "s.rescind")) as sql, sql:
        sql.execute("DELETE FROM links WHERE kind = 1 AND member = ?", [last.id.rpartition("-")[2]])
    assert [found.message for found in space.audit().violations] == [
        "the tables differ from the log at index children"
    ]


def test_a_later_back_up_reads_only_what_is_new(site, tmp_path, monkeypatch):
    space, read, real = rescind.Ledger(site).space("s"), [], SqliteLog.read
    private = space.agent("a").remember("private")
    (first,) = backup.back_up(site, tmp_path / "backup", KEY)
    monkeypatch.setattr(
        SqliteLog, "read", lambda log, after: read.append(after) or real(log, after)
    )
    assert backup.back_up(site, tmp_path / "backup", KEY) == [first] and not read
    space.erase(private)
    (second,) = backup.back_up(site, tmp_path / "backup", KEY)
    assert set(read) == {first.entries} and second.keys == first.keys - 1
    with closing(Folder(tmp_path / "new")) as new:
        (restored,) = backup.restore(new, tmp_path / "backup", KEY, [])
    assert (restored.entries, restored.violations) == (second.entries, [])


def test_a_deleted_space_leaves_the_back_up_and_is_not_restored_from_an_older_one(site, tmp_path):
    for name in ("older", "latest"):
        backup.back_up(site, tmp_path / name, KEY)
    site.delete_space("s")
    for _ in range(2):
        assert backup.back_up(site, tmp_path / "latest", KEY) == []
    assert not (tmp_path / "latest/s.archive").exists()
    later = backup.read_erasures([tmp_path / "latest" / backup.ERASURES])
    with closing(Folder(tmp_path / "new")) as new:
        assert backup.restore(new, tmp_path / "older", KEY, later) == []
        assert (new.spaces(), new.deleted_spaces()) == ([], ["s"])
