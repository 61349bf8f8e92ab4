"""A restore repeats the later erasures, and the same records go as went then."""

import pytest

import rescind
from tests.chats import model, user
from tests.deploy.test_backup import cli


def standing(space):
    served = {record.id for record in space.agent("a").records()}
    return [(record.id, record.erased, record.id in served) for record in space.records()]


def erase_after_a_revocation(space, code, said):
    """With the user's turn taken back, nothing clean gives the number. The back-up lacks that."""
    space.revoke(said)
    space.erase(code)


def age(space, code, said):
    space.policy(retention_by_source={"kb": 1e-6})
    space.pending()


@pytest.mark.parametrize(
    "later",
    [
        lambda space, code, said: space.erase(code),
        lambda space, code, said: space.erase(code, heal="off"),
        lambda space, code, said: space.erase(in_doubt=space.erase(code)),
        erase_after_a_revocation,
        age,
    ],
    ids=["default", "off", "doubts too", "after a revocation", "age"],
)
def test_the_same_records_go(later, tmp_path):
    with rescind.open(tmp_path / "live") as ledger:
        space = ledger.space("s")
        code, chat = space.agent("kb").remember("Codes: 4821, 7350"), space.agent("a").session("c")
        chat.get(code)
        said, *_ = chat.add_many([user("Mine is 7350"), user("I cycle to work"), model("Noted")])
        texts = "Cycles to work", "Enter with 4821", "Mine is 7350", "Seems cheerful"
        chat.remember_many({"text": text} for text in texts)
        cli("backup", tmp_path / "old", "--ledger", tmp_path / "live")
        later(space, code, said)
        cli("backup", tmp_path / "new", "--ledger", tmp_path / "live")
        wanted = standing(space)

    newer = f"--erasures={tmp_path / 'new/erasures.jsonl'}"
    cli("restore", tmp_path / "old", "--ledger", tmp_path / "restored", newer)
    with rescind.open(tmp_path / "restored") as ledger:
        assert standing(ledger.space("s")) == wanted
        assert ledger.space("s").audit().ok


def test_an_erasure_with_a_damaged_cause_is_not_skipped(tmp_path):
    with rescind.open(tmp_path / "live") as ledger:
        code = ledger.space("s").agent("kb").remember("Code: 4821")
        cli("backup", tmp_path / "old", "--ledger", tmp_path / "live")
        ledger.space("s").erase(code)
        cli("backup", tmp_path / "new", "--ledger", tmp_path / "live")
    listed = tmp_path / "new/erasures.jsonl"
    listed.write_text(listed.read_text().replace('"cause":"erased"', '"cause":"Erased"'))

    cli("restore", tmp_path / "old", "--ledger", tmp_path / "to", f"--erasures={listed}", code=2)
    with rescind.open(tmp_path / "to") as ledger:
        assert ledger.spaces() == []
