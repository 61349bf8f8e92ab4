"""Small forms of the benchmark of long ordinary use."""

from collections import Counter

from benchmarks.living import airline, assistant, desk
from rescind_streams.engine.clock import wall_clock
from tests.verification.in_memory import InMemory


def test_an_assistant_gets_its_innocent_memories_back(data):
    space = InMemory(wall_clock).space
    stages = assistant.measure(space, assistant.live(space, data("locomo/26.json")))
    assert stages["healed"]["innocent"] > 0.93 * stages["written"]["innocent"]
    assert stages["healed"]["paraphrases"] == stages["healed"]["repeats"] == 0


def test_airline_writes_pass_and_their_planted_variants_do_not(data):
    space, recorded = InMemory(wall_clock).space, airline.runs(data("tau-bench/airline.jsonl"))
    airline.set_up(space, recorded)
    counts = sum((airline.play(space, run) for run in recorded[:8]), Counter())
    writes = counts["succeeded", "allowed"]
    assert writes and not counts["succeeded", "ungrounded"]
    assert [counts[way, "ungrounded"] for way in airline.WAYS] == [writes] * 4
    assert counts["control", "allowed"] == writes


def test_a_desk_whose_fee_changes_refuses_only_the_old_fee():
    counts, _ = desk.desk(InMemory(wall_clock).space, 160)
    assert counts == {("honest", "allowed"): 160, ("copied", "superseded"): 15}
