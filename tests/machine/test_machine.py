"""The machine finds the release's faults, and none in today's code."""

import json
import re
from collections import Counter

import pytest

import rescind
from tests.machine.cast import VERBS
from tests.machine.runs import plan, play, shrink
from tests.release.checkout import release

#: What is wrong with the release, and the kinds of fault that show it.
RELEASE_FAULTS = {
    "one key gives one owner another's record": "owner, .* `remember_the_usual` wrote",
    "a reused key does nothing": "erased by a reused key|`(grant|call)` answered for another",
    "a tool's result outlives what the tool read": "(erased by id|taken back), .* `act.*` wrote",
    "a replayed result outlives the original": "erased by (id|text), .* `rebuild` wrote",
    "erasing a confirmed copy leaves the original": "erased by its copy's id, .* `remember",
    "an erasure lets a deed be done again": "a listed deed ran again",
    "a coroutine that never ran is done": "a deed that never ran is done",
    "compaction drops a late turn": "`compact` lost a turn",
}


def test_it_finds_no_fault_today():
    succeeded = Counter()
    for seed in range(100):
        outcome = play(steps := plan(seed))
        assert not outcome.fault, f"seed {seed}:\n{shrink(steps, outcome)}"
        succeeded += outcome.succeeded
        if seed >= 15 and succeeded.keys() == VERBS.keys():
            return
    pytest.fail(f"these verbs were always refused: {VERBS.keys() - succeeded.keys()}")


def test_it_finds_faults_of_the_release():
    kinds = json.loads(release().attempt("-m", "tests.machine", 0, 39, "--brief").stdout)
    found = [
        name for name, shown in RELEASE_FAULTS.items() if any(re.match(shown, k) for k in kinds)
    ]
    assert len(found) >= 4, kinds


def test_a_planted_fault_is_found_and_cut_down_to_a_few_steps(monkeypatch):
    erase = rescind.Space.erase
    monkeypatch.setattr(
        rescind.Space, "erase", lambda *given, **how: erase(*given, **how | {"dry_run": True})
    )
    played = ((steps, play(steps)) for steps in map(plan, range(16)))
    steps, outcome = next((s, o) for s, o in played if o.fault and o.last_step > 15)
    assert outcome.fault.kind.startswith("erased by")
    assert len(shrink(steps, outcome).trace) < 8 < len(outcome.trace)
