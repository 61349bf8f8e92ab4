import ast
import gc
import sqlite3
import threading
import tracemalloc
from contextlib import closing, nullcontext
from pathlib import Path

import pytest

import rescind
from rescind_streams import audit
from rescind_streams.audit import spill
from rescind_streams.queries import audit as auditing
from tests.verification.in_memory import InMemory
from tests.verification.workload import Workload

INVARIANTS = {"authority", "scope", "deletion", "provenance", "effects", "healing", "gate"}


def test_the_checker_imports_no_rule_of_the_ledger():
    for file in Path(audit.__file__).parent.glob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        modules += [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
        for module in (module for module in modules if module.startswith("rescind")):
            assert f"{module}.".startswith(("rescind_schema.", "rescind_streams.audit.")), file


def test_a_ledger_that_stores_nothing_meets_no_obligation(space):
    report = space.audit()
    assert report.ok
    assert {check.met for check in report.checks if check.name in INVARIANTS} == {0}


@pytest.mark.parametrize("seed", range(5))
def test_a_random_workload_meets_obligations_of_every_kind_and_violates_none(seed):
    report = InMemory().worked(seed, 300).space.audit()
    assert report.violations == []
    assert all(check.met for check in report.checks)


@pytest.mark.parametrize("seed", range(4))
def test_nor_when_other_calls_come_between_the_steps_of_a_repair(seed):
    ledger = InMemory()
    workload = Workload(ledger.space, seed, ledger.clock, ["revoke"])
    with workload.overlapping():
        for _ in range(100):
            workload.step()
    assert ledger.space.audit().violations == []


@pytest.mark.parametrize("seed", range(6))
def test_nor_when_applications_write_notes(seed):
    ledger = InMemory()
    workload = Workload(ledger.space, seed, ledger.clock, ["annotate", "rebuild", "release"])
    with workload.overlapping() if seed % 2 else nullcontext():
        for _ in range(150):
            workload.step()
    assert ledger.space.audit().violations == []


def test_writers_and_erasures_carry_on_while_it_reads_the_log(space, monkeypatch):
    agent = space.agent("clerk")
    records = [agent.remember(f"note {n}") for n in range(8)]
    monkeypatch.setattr(auditing, "_ENTRIES_A_BATCH", 2)
    read, during = audit.Auditor.read, records[::-2]

    def read_slowly(auditor, batch):
        if during:
            writer = threading.Thread(target=space.erase, args=[during.pop(0)])
            writer.start()
            writer.join(120)
            assert not writer.is_alive()
        read(auditor, batch)

    monkeypatch.setattr(audit.Auditor, "read", read_slowly)
    report = space.audit()
    assert (report.violations, during) == ([], [])
    assert report.head.startswith("12:")


def test_through_a_gateway_it_is_the_operators(serve):
    served = serve()
    space = served.open(served.token()).space("s")
    space.agent("clerk").remember("one")
    noted = space.audit().head
    space.agent("clerk").remember("two")
    assert space.audit(head=noted).ok
    with pytest.raises(rescind.Invalid, match="SEQ:SHA256"):
        space.audit(head="yesterday")
    with pytest.raises(rescind.Forbidden):
        served.open(served.token(["s"], agent="clerk")).space("s").audit()


def test_the_command_exits_with_1_on_a_violation(cli, space, address):
    for text in ("one", "two"):
        space.agent("clerk").remember(text)
    head = cli("audit", "--json")["head"]
    assert head in cli("audit", "--head", head)
    with closing(sqlite3.connect(Path(address["where"], f"{space.name}.rescind"))) as sql, sql:
        sql.execute("DELETE FROM log WHERE seq = 1")
    assert "entry 2 stands where entry 1 should" in cli("audit", code=1)


@pytest.mark.parametrize("seed", range(2))
def test_the_report_is_the_same_when_all_that_the_checks_keep_goes_to_a_file(seed, monkeypatch):
    space = InMemory().worked(seed, 200).space
    report = space.audit()
    monkeypatch.setattr(spill, "ITEMS", 0)
    assert space.audit() == report


def test_the_checks_keep_no_more_in_memory_for_a_longer_log(monkeypatch):
    ledger = InMemory()
    ledger.space.trust("a", 0.95)
    agent = ledger.space.agent("a")
    for batch in range(30):
        facts = [{"text": "x", "subject": f"{batch}/{n}", "attribute": "a"} for n in range(20)]
        agent.act("pay", {"n": batch}, basis=agent.remember_many(facts), key=str(batch))

    def growth(items):
        monkeypatch.setattr(spill, "ITEMS", items)
        auditor, held = audit.Auditor("s", ledger.keys), []
        tracemalloc.start()
        try:
            for part in (ledger.entries[:20], ledger.entries[20:]):
                auditor.read(part)
                gc.collect()  # Garbage and the interpreter's free lists would count as held.
                held.append(tracemalloc.get_traced_memory()[0])
        finally:
            tracemalloc.stop()
        assert auditor.finish().ok
        return held[1] - held[0]

    assert growth(items=0) < growth(items=1_000_000) / 5
