"""The one pass on seeded histories: in steps, in a dry run, and beside the full reach."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from rescind_schema import limits
from rescind_schema.api import commands
from rescind_streams import rehearsal
from rescind_streams.dispatch.decide import decide
from rescind_streams.rules.records.contest import Claim
from rescind_streams.rules.text.echoes import Text, echoes
from tests.chats import call, model, user
from tests.verification.in_memory import InMemory

WORDS = [f"{a}{b}{c}" for a in ("ba", "ko", "mi", "tu") for b in "lrn" for c in ("eda", "ivo")]


def history(seed, sessions=25):
    """Each session reads two memories, and notes what it heard, made up, copied or cited."""
    rng, ledger = random.Random(seed), InMemory()
    agent = ledger.space.agent("a")
    memories = [fact := agent.remember("The door code is 4821")]
    for number in range(sessions):
        chat, said = agent.session(f"chat {number}"), " ".join(rng.sample(WORDS, 4))
        chat.add(user(said))
        read = chat.get_many(dict.fromkeys(rng.choices(memories, k=2)))
        chat.add(model("Noted."))
        for text in (said, " ".join(rng.sample(WORDS, 3)), f"{said}. {read[0].text[-30:]}"):
            if rng.random() < 0.6:
                memories.append(chat.remember(text, parents=read[: rng.random() < 0.1]))
    return ledger, fact


def number(record_id):
    return int(record_id.rpartition("-")[2])


def outcome(space):
    records = [(number(r.id), r.state, r.hold, r.in_doubt, r.erased) for r in space.records()]
    return records, [info.tainted for info in space.sessions()]


def served(space):
    return {number(record.id) for record in space.agent("a").records()}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("verb", [commands.Revoke, commands.Erase])
def test_a_walk_that_is_cut_at_every_step_ends_the_same(seed, verb, monkeypatch):
    (whole, fact), (cut, same_fact) = history(seed), history(seed)
    whole.call("s", verb(records=(fact.id,)))

    monkeypatch.setattr(limits, "STEP_EDGES", 3 + seed)
    cut.engine.write(lambda draft: decide(draft, verb(records=(same_fact.id,))))
    steps = 0
    while cut.call("s", commands.Sweep()):
        steps += 1
        assert served(cut.space) <= served(whole.space)
    assert steps > 10 and outcome(cut.space) == outcome(whole.space)
    assert cut.space.audit().ok


@pytest.mark.parametrize("seed", range(4))
def test_all_that_the_full_reach_takes_and_the_default_serves_has_recorded_grounds(seed):
    (ledger, fact), (full, same_fact) = history(seed), history(seed)
    full.space.policy(heal="off")
    reached = set(map(number, full.space.revoke(same_fact).quarantined))
    ledger.space.revoke(fact)
    spared = {number(e.data["id"]) for e in ledger.space.events() if e.type == "spared"}
    records = {number(record.id): record for record in ledger.space.records()}

    left = reached & served(ledger.space)
    assert spared < left
    for record in map(records.get, left - spared):
        inputs = [records[number(each)] for each in (*record.parents, *record.exposures)]
        assert {each.state for each in inputs} <= {"raw", "committed"}


def test_a_result_that_arrives_below_the_undecided_part_is_cleared_with_it(monkeypatch):
    ledger = InMemory()
    space, agent = ledger.space, ledger.space.agent("a")
    space.tool("look", effect="read")
    fact, first = agent.remember("The code is 4821"), agent.session("first")
    first.get(fact)
    first.add_many([user("I live in Oslo"), *[model("Noted.")] * 8])
    later = agent.session("later")
    later.get(first.remember("Lives in Oslo"))
    attempt = later.attempt(call("look"))

    monkeypatch.setattr(limits, "STEP_EDGES", 2)
    ledger.engine.write(lambda draft: decide(draft, commands.Revoke(records=(fact.id,))))
    attempt.returned("Snow")
    assert space.session("later").turns()[-1].state == "quarantined"
    space.pending()
    assert later.messages()[-1]["content"] == "Snow"
    assert space.audit().ok


@pytest.mark.parametrize("meanwhile", ["remember", "revoke"])
def test_a_dry_run_lets_writers_in_and_still_foretells(meanwhile, monkeypatch):
    (ledger, fact), pauses = history(0), []
    monkeypatch.setattr(limits, "STEP_EDGES", 10)

    def write(seconds):
        pauses.append(record := ledger.space.agent("b").remember("Unrelated"))
        if meanwhile == "revoke":
            ledger.space.revoke(record)

    monkeypatch.setattr(rehearsal.time, "sleep", write)
    preview = ledger.space.revoke(fact, dry_run=True)
    assert len(pauses) > 10 if meanwhile == "remember" else len(pauses) == 3
    repair = ledger.space.revoke(fact)
    assert (preview.used, preview.in_doubt) == (repair.used, repair.in_doubt)


def test_a_repair_costs_the_same_however_many_sessions_earlier_ones_left_tainted():
    ledger, sizes, rows = InMemory(), [], []
    ledger.store.row = lambda key: rows.append(key) or ledger.store.rows.get(key)
    agent = ledger.space.agent("a")
    for place in range(100):
        fact, chat = agent.remember("A fact"), agent.session(f"chat {place}")
        chat.get(fact)
        chat.add(model("Noted."))
        rows.clear()
        ledger.space.heal(ledger.space.revoke(fact))
        sizes.append(len(rows))
    assert sizes[-1] == sizes[5]


def test_a_long_history_in_one_slot_is_compared_in_linear_time(monkeypatch):
    space, conflicts, compared = InMemory().space, Claim.conflicts, []
    feed, start = space.agent("feed"), datetime(2020, 1, 1, tzinfo=UTC)
    slot = {"subject": "gold", "attribute": "price"}
    values = [
        feed.remember(f"Costs {n}", value=n, valid_from=start + timedelta(hours=n), **slot)
        for n in range(120)
    ]
    monkeypatch.setattr(Claim, "conflicts", lambda *two: compared.append(1) or conflicts(*two))
    assert list(feed.records()) == values[-1:]
    space.revoke(values[-1])
    assert feed.recall("costs")[0].id == values[-2].id
    assert len(compared) < 4 * len(values)


def test_a_long_text_is_searched_by_its_phrases_and_not_scanned():
    rng = random.Random(0)
    long = Text(" ".join(rng.choices(WORDS, k=5_000)))
    phrase = " ".join(long.words[2_000:2_006])
    assert phrase in echoes(Text(phrase), long, lambda mark: False)
    assert not long.has(" ".join(WORDS[:6])) and "_line" not in vars(long)
