"""Small forms of the benchmark of long ordinary use."""

from collections import Counter

import pytest

from benchmarks.living import airline, assistant, company, desk, meetings
from benchmarks.living.tally import tally
from rescind_streams.engine.clock import wall_clock
from tests.verification.in_memory import InMemory


def test_an_assistant_keeps_its_innocent_memories(data):
    space = InMemory(wall_clock).space
    life = assistant.live(space, data("locomo/26.json"))
    counts = tally(space, life.notes, assistant.written(life))
    assert counts["served"]["innocent"] > 0.93 * counts["written"]["innocent"]
    assert counts["served"]["paraphrases"] == counts["served"]["repeats"] == 0


def test_notes_on_a_meeting_stay_and_those_on_a_revoked_one_do_not(data):
    product, academic = (
        meetings.load(data(f"qmsum/{name}.jsonl"), tuning=True) for name in ("product", "academic")
    )
    kept = Counter()
    for trial in meetings.trials(product[:2], academic):
        space = InMemory().space
        counts = tally(space, *meetings.sit(space, *trial))
        kept.update({(name, sort): n for name in counts for sort, n in counts[name].items()})
    assert kept["served", "innocent notes"] > 0.75 * kept["written", "innocent notes"]
    assert kept["served", "retold notes"] == kept["used", "innocent notes"] == 0


@pytest.mark.parametrize(("style", "share"), [(company.repeating, 1), (company.stock_phrases, 0.7)])
def test_a_company_loses_little_and_destroys_nothing(style, share):
    space = InMemory().space
    found = company.measure(space, *company.live(space, 150, style))
    assert found["served"] >= share * found["notes"]
    assert found["destroyed by an erasure"] == 0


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
