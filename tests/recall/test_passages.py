"""Long records count by their best passage, and a query may name a time."""

import random
from datetime import UTC, datetime, timedelta

import pytest

import rescind
from rescind_schema.api.queries import PASSAGE_BREAK
from rescind_streams.search import memory, passages
from rescind_streams.search.passages import passages_of

TOPICS = ("tea", "rail", "chess")
FILLER = "and so we talked on " * 60


def short_sighted(texts):
    """Like a real model, it reads only the start of a text."""
    return [[text[:1000].count(topic) + 0.001 for topic in TOPICS] for text in texts]


@pytest.mark.parametrize("text", ["word " * 700, "語" * 900, "x" * 10**6, "a\n\n\n" * 100])
def test_passages_are_few_and_lose_nothing(text):
    found = passages_of(text)
    assert 1 < len(found) <= 32
    assert "".join("".join(found).split()) == "".join(text.split())
    assert len(found) == 32 or max(len(one.encode()) for one in found) < 1000


@pytest.mark.parametrize("many", [0, 10**6], ids=["numpy", "plain"])
def test_words_that_stand_together_beat_the_same_words_far_apart(space, monkeypatch, many):
    monkeypatch.setattr(memory, "_MANY_POSTINGS", many)
    agent = space.agent("a")
    together = agent.remember(f"{FILLER} kiln repair {FILLER}")
    apart = agent.remember(f"kiln {FILLER} {FILLER} repair")
    assert [record.id for record in agent.recall("kiln repair")] == [together.id, apart.id]
    space.erase(together)
    assert [record.id for record in agent.recall("kiln repair")] == [apart.id]


def test_a_phrase_in_a_long_record_beats_its_words_in_another_order(space):
    agent = space.agent("a")
    phrase = agent.remember(f"{FILLER} the remote is the control")
    agent.remember(f"{FILLER} the control is the remote")
    assert agent.recall("remote control")[0].id == phrase.id


def test_stored_segments_and_numpy_rank_long_records_alike(tmp_path, monkeypatch):
    chance = random.Random(0)
    words = [f"w{number}" for number in range(400)]
    texts = [" ".join(chance.choices(words, k=chance.choice([5, 300, 900]))) for _ in range(60)]
    scores = []
    for many in (10**6, 10**6, 0):
        monkeypatch.setattr(memory, "_MANY_POSTINGS", many)
        with rescind.open(tmp_path) as ledger:
            agent = ledger.space().agent("a")
            agent.remember_many(({"text": text} for text in texts), key="once")
            scores.append({r.id: r.score for r in agent.recall("w1 w2 w3", limit=60)})
    assert scores[1:] == [pytest.approx(scores[0], rel=1e-4)] * 2


def test_the_end_of_a_record_with_one_old_vector_is_found_by_meaning(tmp_path, monkeypatch):
    with monkeypatch.context() as release, rescind.open(tmp_path, embedder=short_sighted) as ledger:
        release.setattr(passages, "_cut", lambda text: [text])
        agent = ledger.space().agent("a")
        long, _ = agent.remember_many([{"text": f"tea {FILLER} chess"}, {"text": "tea tea chess"}])
        assert agent.recall("chess", order="cosine")[0].id != long.id
    with rescind.open(tmp_path, embedder=short_sighted) as ledger:
        assert ledger.space().agent("a").recall("chess", order="cosine")[0].id == long.id


def test_passages_that_the_writer_set_apart_count_by_the_best_alone(tmp_path):
    with rescind.open(tmp_path, embedder=short_sighted) as ledger:
        agent = ledger.space().agent("a")
        exact = agent.remember(f"tea{PASSAGE_BREAK}rail rail chess chess")
        agent.remember(f"tea rail{PASSAGE_BREAK}rail tea")
        best = agent.recall("tea", order="cosine")[0]
    assert (best.id, best.score) == (exact.id, pytest.approx(1))


NOW = datetime(2025, 6, 18, 12, tzinfo=UTC)  # A Wednesday.
LUNCHES = {"salad": 0, "curry": 1, "pie": 5, "pasta": 15, "soup": 40, "stew": 380}


@pytest.mark.parametrize(
    ("query", "dish"),
    [
        ("lunch yesterday", "curry"),
        ("Lunch today?", "salad"),
        ("lunch last Friday", "pie"),
        ("lunch 15 days ago", "pasta"),
        ("lunch last week", "pie"),
        ("lunch two weeks ago", "pasta"),
        ("lunch last month", "soup"),
        ("lunch last year", "stew"),
        ("Anything from 2025-06-03?", "pasta"),
        ("What happened in May 2025?", "soup"),
        ("What did we eat on 3 June 2024?", "stew"),
    ],
)
def test_records_from_the_time_that_a_query_names_come_first(space, query, dish):
    agent = space.agent("a")
    agent.remember_many(
        {"text": f"Lunch was {name}", "valid_from": NOW - timedelta(days)}
        for name, days in LUNCHES.items()
    )
    agent.remember("Anything goes until 2025-06-30", valid_from=NOW - timedelta(900))
    assert agent.recall(query, valid_at=NOW)[0].text == f"Lunch was {dish}"


def test_saying_today_does_not_recall_all_that_was_written_today(space):
    agent = space.agent("a")
    refund, _ = agent.remember_many([{"text": "Refunds take a week"}, {"text": "Has a dog"}])
    assert [record.id for record in agent.recall("I need a refund today")] == [refund.id]
