"""The machine finds the release's faults, and none in today's code."""

import json
from collections import Counter

import pytest

import rescind
from tests.machine.cast import VERBS
from tests.machine.runs import plan, play, shrink
from tests.release.checkout import release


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
    found = json.loads(release().python("-m", "tests.machine.release_faults"))
    assert list(found.values()) == [True] * 6, found


def test_a_planted_fault_is_found_and_cut_down_to_a_few_steps(monkeypatch):
    erase = rescind.Space.erase
    monkeypatch.setattr(
        rescind.Space, "erase", lambda *given, **how: erase(*given, **how | {"dry_run": True})
    )
    played = ((steps, play(steps)) for steps in map(plan, range(16)))
    steps, outcome = next((s, o) for s, o in played if o.fault and o.last_step > 15)
    assert outcome.fault.kind.startswith("erased by")
    assert len(shrink(steps, outcome).trace) < 8 < len(outcome.trace)
