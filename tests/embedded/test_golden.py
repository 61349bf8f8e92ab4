"""What was stored with any release opens, whole, in this one."""

import json
import shutil
import sqlite3
from contextlib import closing
from typing import get_args

import pytest

import rescind
from rescind_schema.stored import codec, events
from tests import golden


def within(expected, found):
    """A later release may add fields, and nothing else."""
    if isinstance(expected, dict):
        return all(key in found and within(expected[key], found[key]) for key in expected)
    if isinstance(expected, list):
        return len(expected) == len(found) and all(map(within, expected, found))
    return expected == found


@pytest.fixture(params=range(1, codec.FORMAT + 1))
def folder(request, tmp_path):
    return shutil.copytree(golden.FOLDER / f"format-{request.param}", tmp_path / "copy")


@pytest.mark.parametrize("tables", ["as stored", "folded from the log"])
def test_a_golden_ledger_reads_audits_and_takes_writes(folder, tables):
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    # Format 2 stored "off" as its default, and such a space takes today's.
    expected["policy"].pop("heal", None)
    if tables != "as stored":
        with closing(sqlite3.connect(folder / "golden.rescind")) as sql, sql:
            for table in ("rows", "named_rows", "parts", "links", "names", "head"):
                sql.execute(f"DELETE FROM {table}")
    with rescind.open(folder, embedder=golden.embed) as ledger:
        space = ledger.space("golden")
        assert within(expected, golden.contents(space))
        billing = space.agent("billing")
        assert billing.recall("owed")[0].text == "Nothing is owed"
        assert billing.remember("Lives at 1 Elm Street", owner="customer/8", key="address").erased
        assert billing.act("refund", {"order": 17}, key="refund", run=lambda order: 1 / 0).tool
        space.revoke(billing.belief("order/17", "owed"))
        assert billing.belief("order/17", "owed").value == 5
        assert space.audit().ok


def test_the_golden_ledgers_have_every_kind_of_event(tmp_path):
    seen = set()
    for folder in shutil.copytree(golden.FOLDER, tmp_path / "copy").glob("format-*"):
        with rescind.open(folder) as ledger:
            seen |= {event.type for event in ledger.space("golden").events()}
    assert seen == {event.__struct_config__.tag for event in get_args(events.Event)}


def test_the_comparison_notices_a_loss():
    assert within({"a": [1]}, {"a": [1], "new": 2})
    assert not within({"a": [1]}, {"a": []})
    assert not within({"a": None}, {})
