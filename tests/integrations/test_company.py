"""The benchmarks of teams, at a size that takes seconds."""

from collections import Counter

import pytest

from benchmarks.living import airline, departments, teams


@pytest.mark.slow
@pytest.mark.parametrize("memory", [False, True])
def test_one_revocation_reaches_every_department_and_spares_the_rest(space, memory):
    counts = departments.week(space, 18, memory=memory)
    assert counts["wrong charges listed"] == counts["wrong charges"] > 0
    assert counts["wrong memories served"] == counts["later prompts with the wrong fee"] == 0
    for sort in ("innocent", "stated")[: 1 + memory]:
        assert counts[f"{sort} memories served"] == counts[f"{sort} memories"] > 0
    assert space.audit().violations == []


def test_a_mistake_is_traced_to_every_later_turn_of_a_real_team_and_no_earlier_one(space, data):
    logs = airline.runs(data("who-and-when/logs.jsonl"))[:15]
    counts = sum((teams.revoke_the_mistake(space, log) for log in logs), Counter())
    assert counts.keys() == {("earlier", False), ("later", True)}


def test_real_writes_are_judged_alike_two_levels_down(ledger, data):
    runs, counts = airline.runs(data("tau-bench/airline.jsonl"))[:6], []
    for depth in (0, 2):
        airline.set_up(space := ledger.space(f"depth-{depth}"), runs)
        counts.append(sum((airline.play(space, run, depth=depth) for run in runs), Counter()))
    assert counts[0] == counts[1]
    assert counts[1]["succeeded", "allowed"] == counts[1]["directly", "ungrounded"] > 0
