"""What the release wrote is judged by the rules of its day, and what it left behind is named."""

import json
import pickle

import pytest
from msgspec.structs import replace

import rescind
from rescind_schema.stored import codec, events
from rescind_streams.audit import Auditor
from tests.audit import leaks
from tests.release.checkout import TODAY, release
from tests.verification.in_memory import InMemory
from tests.verification.workload import Workload

NAMES = [leak.__name__ for leak in leaks.LEAKS]
SEEDS = range(3)
WORK = """
import pathlib, pickle, sys
from tests.verification.in_memory import InMemory
ledgers = [InMemory().worked(int(seed), 200) for seed in sys.argv[2:]]
worked = [(ledger.entries, ledger.keys, ledger.clock.now) for ledger in ledgers]
pathlib.Path(sys.argv[1]).write_bytes(pickle.dumps(worked))
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    left = json.loads(release().python(leaks.__file__, folder))
    with rescind.open(folder) as ledger:
        yield ledger, left


@pytest.mark.parametrize("name", NAMES)
def test_a_leak_of_the_release_is_a_warning_until_it_is_dealt_with(released, name):
    ledger, left = released
    space = ledger.space(name)
    report = space.audit()
    assert report.ok
    assert [warning.message.split()[0] for warning in report.warnings] == [left[name]]

    (space.acknowledge if name == "erased_deed" else space.erase)(left[name])
    report = space.audit()
    assert (report.violations, report.warnings) == ([], [])


def test_a_loose_result_is_a_warning_only_once_its_source_goes(released):
    space = released[0].space("nothing_taken_back")
    assert space.audit().warnings == []
    space.revoke(space.search("555")[0])
    report = space.audit()
    assert (report.ok, len(report.warnings)) == (True, 1)


def test_the_same_calls_leave_nothing_today(tmp_path):
    TODAY.python(leaks.__file__, tmp_path)
    with rescind.open(tmp_path) as ledger:
        for report in (ledger.space(name).audit() for name in NAMES):
            assert (report.violations, report.warnings) == ([], [])


def test_a_workload_of_the_release_passes_and_goes_on_with_healing_and_undoing(tmp_path):
    code, file = release(), tmp_path / "worked"
    code.python("-c", WORK, file, *SEEDS, cwd=code.root)
    for seed, (entries, keys, now) in zip(SEEDS, pickle.loads(file.read_bytes()), strict=True):
        ledger = InMemory()
        ledger.entries, ledger.held_keys, ledger.clock.now = entries, keys, now
        assert ledger.space.audit().violations == []

        workload = Workload(ledger.space, seed, ledger.clock, ["heal", "undo"])
        workload.records = [record.id for record in ledger.space.records()]
        prefix = workload.records[0].partition("-")[0]
        logged = (event for data in entries for event in codec.decode_entry(data).events)
        workload.repairs = [f"{prefix}-{e.id}" for e in logged if isinstance(e, events.Repaired)]
        for _ in range(60):
            workload.step()
        report = ledger.space.audit()
        assert report.violations == [], seed
        assert all(check.met for check in report.checks)


def test_an_entry_cannot_claim_the_looser_rules_of_an_earlier_format():
    ledger = InMemory()
    for text in ("one", "two"):
        ledger.space.agent("clerk").remember(text)
    *first, last = ledger.entries
    auditor = Auditor("s", lambda rows: ledger.held_keys)
    auditor.read([*first, codec.encode(replace(codec.decode_entry(last), format=1))])
    assert [violation.check for violation in auditor.finish().violations] == ["chain"]
