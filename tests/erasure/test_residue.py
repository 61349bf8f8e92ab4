"""Each of these searches the bytes of every file while the ledger is still open."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

import rescind
from rescind_streams.embedded import database
from rescind_streams.embedded.layout import FOLDED
from rescind_streams.embedded.storage import SqliteStorage, SqliteVault
from tests.chats import asks, call, model, user
from tests.erasure.residue import in_replies, on_disk, traces

CANARY = "zebrafinch7731"
TEXT = f"The door code is {CANARY}"

pytestmark = pytest.mark.usefixtures("sqlite_default")


def plant(space):
    """The canary in every place that holds content, among records that have to stay."""
    agent = space.agent("clerk")
    agent.remember_many(
        {"text": f"before {n}", "subject": f"b{n}", "attribute": "a"} for n in range(300)
    )
    secret = agent.remember(
        TEXT,
        subject=f"door/{CANARY}",
        attribute="code",
        value=CANARY,
        metadata={"m": CANARY},
        key="k",
    )
    space.confirm(secret, note=f"It is {CANARY}", by="dana")
    agent.remember(f"In short, {CANARY}", kind="summary", parents=[secret])
    chat = agent.session("chat")
    chat.add(user("What is the code?"))
    chat.recall("door code")
    chat.add(asks(unlock := call("unlock", code=CANARY)))
    chat.call(unlock, run=lambda code: f"opened with {code}")
    chat.add(model(f"I used {CANARY}"))
    agent.remember_many(
        {"text": f"after {n}", "subject": f"a{n}", "attribute": "a"} for n in range(300)
    )
    return secret, space.erase(secret, dry_run=True)


def test_nothing_of_a_canary_outlives_its_erasure(reopen, tmp_path):
    space, engine = reopen()
    secret, plan = plant(space)
    wanted = traces(engine, plan.erased + plan.also_erased, [TEXT])
    wanted["text"] = [trace for trace in wanted["text"] if b"z" in trace]
    assert in_replies(space, CANARY)
    # Text is sealed from the start. The other two show that the search can find what is there.
    assert on_disk(tmp_path, wanted) == {"key", "index token"}

    receipt = space.erase(secret)

    assert (len(receipt.erased), len(receipt.also_erased)) == (6, 1)
    assert on_disk(tmp_path, wanted) == set()
    for handle in (space, reopen()[0]):
        assert not in_replies(handle, CANARY)
        assert handle.history(f"door/{CANARY}", "code") == []
        assert handle.belief("a7", "a").text == "after 7"
        assert handle.audit().ok


@pytest.mark.parametrize(
    ("owner", "step", "left"),
    [(SqliteStorage, "scrub", {"key", "index token"}), (SqliteVault, "destroy", {"key"})],
)
def test_the_search_notices_a_step_left_out(reopen, tmp_path, monkeypatch, owner, step, left):
    space, engine = reopen()
    secret, plan = plant(space)
    wanted = traces(engine, plan.erased)
    monkeypatch.setattr(owner, step, lambda *_: None)
    space.erase(secret)
    assert on_disk(tmp_path, wanted) == left


def test_1001_records_of_one_owner_are_listed_then_erased(reopen, tmp_path):
    space, engine = reopen()
    slots = ({"subject": f"order/{n // 2}", "attribute": "state"} for n in range(2002))
    owners = ("customer/ingeborg", "customer/other") * 1001
    space.agent("clerk").remember_many(
        {"text": "paid", "owner": owner, **slot} for owner, slot in zip(owners, slots, strict=True)
    )
    ids = {record.id for record in space.records(owner=owners[0])}
    assert len(ids) == 1001
    assert {record.id for record in space.holdings(owners[0]).records} == ids
    wanted = traces(engine, ids, ["ingeborg"])

    assert set(space.erase(owner=owners[0]).erased) == ids

    assert list(space.records(owner=owners[0])) == []
    assert len(list(space.records(owner=owners[1]))) == 1001
    assert on_disk(tmp_path, wanted) == set()


def test_it_stays_gone_when_the_tables_are_folded_again_and_the_write_is_resent(reopen, tmp_path):
    space, engine = reopen()
    secret, plan = plant(space)
    wanted = traces(engine, plan.erased, [CANARY])
    space.erase(secret)
    with closing(sqlite3.connect(tmp_path / "s.rescind")) as sql, sql:
        for table in FOLDED:
            sql.execute(f"DELETE FROM {table}")

    space, _ = reopen()
    again = space.agent("clerk").remember(
        TEXT, subject=f"door/{CANARY}", attribute="code", value=CANARY, key="k"
    )

    assert (again.id, again.erased, again.text) == (secret.id, True, "")
    assert space.agent("clerk").recall("after")
    assert not in_replies(space, CANARY)
    assert on_disk(tmp_path, wanted) == set()
    assert space.audit().ok


def in_another_process(folder, statement, before=""):
    script = f"{before}\nimport rescind\nspace = rescind.open({str(folder)!r}).space('s')\n"
    return subprocess.run([sys.executable, "-c", script + statement], check=False).returncode


def test_no_cache_serves_what_another_process_revoked_or_erased(reopen, tmp_path):
    space, engine = reopen()
    agent = space.agent("clerk")
    wrong, secret = agent.remember("the door is open"), agent.remember(TEXT)
    wanted = traces(engine, [secret], [CANARY])
    assert len(agent.recall("door")) == 2

    assert not in_another_process(
        tmp_path, f"space.revoke({wrong.id!r}); space.erase({secret.id!r})"
    )

    assert on_disk(tmp_path, wanted) == set()
    assert agent.recall("door") == []
    assert not in_replies(space, CANARY)


DIE = """
import os
from rescind_schema import limits
from rescind_streams import upkeep
from rescind_streams.embedded.storage import SqliteStorage
limits.STEP_EDGES = 4
def die_at(owner, name, calls):
    real, left = getattr(owner, name), iter(range(calls))
    setattr(owner, name, lambda *a: real(*a) if next(left, None) is not None else os._exit(9))
"""


@pytest.mark.parametrize(
    "moment",
    ["upkeep.Upkeep, '_sweep', 0", "upkeep.Upkeep, '_sweep', 4", "SqliteStorage, 'scrub', 1"],
)
def test_the_next_to_open_finishes_an_erasure_whose_process_died(reopen, tmp_path, moment):
    space, engine = reopen()
    secret, plan = plant(space)
    wanted = traces(engine, plan.erased + plan.also_erased, [CANARY])

    assert (
        in_another_process(tmp_path, f"space.erase({secret.id!r})", f"{DIE}die_at({moment})") == 9
    )

    assert "key" in on_disk(tmp_path, wanted)
    assert space.agent("clerk").recall(CANARY) == []
    assert not in_replies(reopen()[0], CANARY)
    assert on_disk(tmp_path, wanted) == set()
    assert space.audit().ok


def test_a_writer_that_was_already_open_finishes_it_too(reopen, tmp_path):
    space, engine = reopen()
    secret, plan = plant(space)
    wanted = traces(engine, plan.erased)
    dying = f"{DIE}die_at(upkeep.Upkeep, '_sweep', 0)"
    assert in_another_process(tmp_path, f"space.erase({secret.id!r})", dying) == 9
    space.agent("clerk").remember("anything")
    assert on_disk(tmp_path, wanted) == set()


def test_a_reader_that_pins_old_pages_fails_the_erasure_and_nothing_else(
    reopen, tmp_path, monkeypatch
):
    # Only the wait for SQLite's locks is cut short.
    monkeypatch.setattr(database, "limits", SimpleNamespace(DEADLINE_SECONDS=0.2))
    space, engine = reopen()
    secret = space.agent("clerk").remember(TEXT)
    wanted = traces(engine, [secret])
    with closing(sqlite3.connect(tmp_path / "s.rescind")) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT count(*) FROM keys").fetchall()
        with pytest.raises(rescind.Unavailable, match="the erasure is recorded"):
            space.erase(secret)
        assert reopen()[0].get(secret).erased
    space.erase(secret)
    assert on_disk(tmp_path, wanted) == set()


@pytest.mark.model
def test_nor_does_its_embedding(tmp_path):
    with rescind.open(tmp_path, embedder="default") as ledger:
        space = ledger.space("s")
        agent, engine = space.agent("clerk"), ledger._backend.service("s").engine
        secret, other = agent.remember(TEXT), agent.remember("The window is shut")
        summary = agent.remember(f"Unlock it with {CANARY}", kind="summary", parents=[secret])
        assert agent.recall("entrance password")[0].id in (secret.id, summary.id)
        wanted = traces(engine, [secret, summary], [CANARY])
        assert len(wanted["embedding"]) == 2

        space.erase(secret)

        assert on_disk(tmp_path, wanted) == set()
        assert [record.id for record in space.search("entrance password")] == [other.id]
        assert space.audit().ok
