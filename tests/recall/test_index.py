import pickle
import random
import struct
import subprocess
import sys

import numpy
import pytest

from rescind_streams.search.entries import Entry
from rescind_streams.search.memory import MemoryIndex, pack
from rescind_streams.search.neighbours import LIFTS


def packed(*numbers):
    return struct.pack(f"<{len(numbers)}f", *numbers)


def add(index, id, text, vector=None, **details):
    index.add(Entry(id, text, **details))
    if vector:
        index.set_vectors(id, [vector])


def index_of(*texts, session=0, vectors=None):
    index = MemoryIndex()
    for id, text in enumerate(texts):
        add(index, id, text, vectors and vectors[id], session=session)
    return index


def rank(index, query, vector=None, **changes):
    options = {"owners": [None], "turns": False, "admit": lambda id: True}
    options["order"] = "score"
    return dict(index.rank(query, vector, **options | changes))


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("客户要求全额退款并取消订单", "退款"),
        ("来週は東京で会議があります", "東京"),
        ("私は猫を飼っています", "猫"),
        ("私は猫を飼っています", "猫が好きですか"),
        ("ｺｰﾋｰを注文した", "コーヒー"),
        ("新しいiPhoneを買った", "iphone"),
        ("고객이 환불을 요청했다", "환불"),
        ("ลูกค้าขอคืนเงิน", "คืนเงิน"),
        ("ग्राहक को हिन्दी पसंद है", "हिन्दी"),
        ("طَلَبَ العميل", "طلب"),
        ("שָׁלוֹם עולם", "שלום"),
        ("Клиент просит возврата", "Возврат"),
        ("Παραγγελία ακυρώθηκε", "ΠΑΡΑΓΓΕΛΙΑ"),
        ("met at the café", "cafe"),
        ("met at the cafe", "cafe\u0301"),
        ("Łódź, Hauptstraße", "lodz hauptstrasse"),
        ("İstanbul", "istanbul"),
        ("40 USD is owed", "what do we owe?"),
        ("called get_user_details", "user"),
        ("a fan of The Who", "the who"),
        ("see parseInvoiceDate()", "invoice date"),
        ("the HTTPServer is down", "server"),
        ("وصل أحمد", "احمد"),
        ("يحب القهوة", "قهوة"),
        ("يحب قهوه", "بالقهوة"),
        ("celebrate 🎉", "🎉"),
    ],
)
def test_words_are_found_in_any_script(text, query):
    assert list(rank(index_of("京都 हिम unrelated words", text), query)) == [1]


@pytest.mark.parametrize("query", ["", " ", '"', "*", "-:()", "%_\\", "\x00", "\ud800", "\u0301"])
def test_a_query_without_words_finds_nothing(query):
    assert rank(index_of("a * b - c"), query) == {}


@pytest.mark.parametrize("query", ['"refund', "refund*", "-refund", "x:refund", "NEAR(refund, 2)"])
def test_a_query_has_no_syntax(query):
    assert list(rank(index_of("refunds", "refundtracker"), query)) == [0]


@pytest.mark.parametrize(
    ("exact", "near"),
    [
        ("10.4.0.7", "10.7.0.4"),
        ("ruth.vale@kiln.example", "vale.ruth@kiln.example"),
        ("C++", "C#"),
        ("C#", "C"),
        ("IT-42", "HR-42"),
        ("US", "us"),
        ("Will", "will"),
        ("Zoë.Ng", "Ng.Zoë"),
    ],
)
@pytest.mark.parametrize("query", ["{}", "any news about {}?"])
@pytest.mark.parametrize("vector", [None, packed(1, 0)])
def test_the_exact_one_is_first_though_it_is_longer_older_and_further(exact, near, query, vector):
    texts = (f"see {exact}, which came up in yesterday's long meeting", f"see {near}", "x", "y")
    index = index_of(*texts, vectors=[packed(1, 0.5), packed(1, 0), packed(0, 1), packed(0, 1)])
    assert next(iter(rank(index, query.format(exact), vector))) == 0


def test_an_address_is_found_inside_a_longer_one():
    index = index_of("it is at http://10.4.0.7:8080/health now", "10.7.0.4")
    assert list(rank(index, "10.4.0.7")) == [0, 1]


def test_a_refused_copy_does_not_hold_back_its_twin():
    index = index_of("Ann is vegan", "ann is  vegan.", "Ann is vegan", "Ann lives far away in Lyon")
    assert list(rank(index, "Ann", order="distinct")) == [2, 3, 1, 0]
    assert list(rank(index, "Ann", order="distinct", admit=lambda id: id != 2)) == [1, 3, 0]


def test_a_neighbour_is_lifted_but_never_past_its_lender():
    texts = ("which seat on the flight", "window seat", "x", "y", "z", "aisle seat")
    assert list(rank(index_of(*texts), "seat flight")) == [0, 5, 1]
    assert list(rank(index_of(*texts, session=7), "seat flight")) == [0, 1, 5]


def test_a_refused_record_lifts_nobody():
    index = index_of("which seat on the flight", "window seat", "x", "y", "aisle seat", session=7)
    scores = rank(index, "seat flight", admit=lambda id: id != 0)
    assert scores.keys() == {1, 4}
    assert scores[1] == scores[4]


@pytest.mark.parametrize("vector", [None, packed(1, 1)])
def test_other_owners_and_turns_change_no_score(vector):
    index = index_of("diabetes check", "dental check", vectors=[packed(1, 0), packed(0, 1)])
    before = rank(index, "diabetes check", vector, owners=[None, "ann"])
    add(index, 2, "diabetes", packed(1, 1), owner="bob")
    add(index, 3, "diabetes", packed(1, 1), owner="ann", turn=True)
    assert rank(index, "diabetes check", vector, owners=[None, "ann"]) == before
    assert rank(index, "diabetes", vector, owners=[None, "ann"], turns=True).keys() >= {0, 3}
    assert 2 in rank(index, "diabetes", vector, owners=None)


def test_a_record_without_a_vector_is_found_by_its_words():
    index = index_of("apple", "pear", "plum", vectors=[packed(1, 0), None, None])
    assert rank(index, "pear", packed(1, 0)).keys() == {0, 1}


def test_admit_is_asked_lazily_and_once():
    index = index_of(*["seat"] * 5000, session=1, vectors=[packed(1, n) for n in range(5000)])
    for vector in (None, packed(1, 0)):
        asked = []
        ranking = index.rank(
            "seat",
            vector,
            owners=[None],
            turns=False,
            admit=lambda id, asked=asked: not asked.append(id),
        )
        assert len([next(ranking) for _ in range(10)]) == 10
        assert len(asked) == len(set(asked)) < 30


@pytest.mark.parametrize("in_segment", [False, True])
def test_removal_leaves_no_trace(in_segment):
    secret = packed(0.6, 0.8)
    index = index_of("shared words", vectors=[packed(1, 0)])
    before = rank(index, "shared canary", packed(1, 1))
    entries = [Entry(id, "shared canary", owner="zebulon") for id in range(5, 95)]
    index.load(pack(entries)) if in_segment else list(map(index.add, entries))
    index.set_vectors(5, [secret])
    assert rank(index, "canary", owners=["zebulon"])
    traces = (b"canari", b"zebulon", secret)
    assert all(trace in pickle.dumps(index) for trace in traces)
    index.remove([5, *range(5, 100)])
    assert not any(trace in pickle.dumps(index) for trace in traces)
    assert rank(index, "shared canary", packed(1, 1), owners=None) == before


@pytest.mark.parametrize("seed", range(6))
def test_lazy_ranking_equals_scoring_everything(seed):
    chance = random.Random(seed)
    size = chance.choice([30, 700, 3000])
    texts = [" ".join(chance.choices("bcdefghjk", k=chance.randint(1, 6))) for _ in range(size)]
    vectors = [row.tobytes() for row in numpy.random.default_rng(seed).random((size, 8), "f4")]
    admitted = set(chance.sample(range(size), size // 2))
    for vector in (None, vectors[0]):
        own, got = (
            rank(
                index_of(*texts, session=s, vectors=vectors),
                "b c",
                vector,
                admit=admitted.__contains__,
            )
            for s in (0, 1)
        )
        expected = {
            id: score
            + max(
                lift * max(own.get(id + side * distance, score) - score, 0)
                for distance, lift in enumerate(LIFTS, 1)
                for side in (-1, 1)
            )
            for id, score in own.items()
        }
        assert got == pytest.approx(expected)
        assert list(got.values()) == sorted(got.values(), reverse=True)
        assert own.keys() == {id for id in admitted if vector or {"b", "c"} & set(texts[id])}


@pytest.mark.parametrize("lost", [[3], range(0, 400, 3)])
def test_removing_equals_never_adding_and_numpy_changes_nothing(monkeypatch, lost):
    chance = random.Random(1)
    texts = [
        " ".join(chance.choices("bcd", k=chance.randint(1, 30))) + f" n{n}" for n in range(400)
    ]
    index, twin = index_of(*texts), MemoryIndex()
    index.remove(lost)
    for id in sorted(set(range(400)) - set(lost)):
        add(twin, id, texts[id])
    expected = rank(twin, "b c n3 n4")
    assert rank(index, "b c n3 n4") == expected
    monkeypatch.setattr("rescind_streams.search.memory._MANY_POSTINGS", 0)
    assert rank(index, "b c n3 n4") == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("many_postings", [0, 10**6])
def test_segments_in_any_order_of_owners_rank_as_records_one_by_one(
    monkeypatch, seed, many_postings
):
    monkeypatch.setattr("rescind_streams.search.memory._MANY_POSTINGS", many_postings)
    chance = random.Random(seed)
    entries = [
        Entry(
            id,
            " ".join(chance.choices("bcdefg", k=chance.randint(0, 5))),
            session=chance.randrange(4),
            owner=chance.choice([None, "ann"]),
        )
        for id in range(600)
    ]
    index, twin = MemoryIndex(), MemoryIndex()
    list(map(twin.add, entries))
    for owner in ("ann", None):
        rest = [entry for entry in entries if entry.owner == owner]
        while rest:
            size = chance.choice([1, 10, 90])
            index.load(pack(rest[:size])) if size > 1 else index.add(rest[0])
            del rest[:size]
            rank(index, chance.choice("bcd"))
    for lost in ([], chance.sample(range(600), 3)):
        index.remove(lost), twin.remove(lost)
        got, expected = (rank(each, "b c g", owners=[None, "ann"]) for each in (index, twin))
        assert list(got.items()) == list(expected.items())


def test_keyword_search_needs_no_numpy():
    program = """
import sys
sys.modules["numpy"] = None
from rescind_streams.search.entries import Entry
from rescind_streams.search.memory import MemoryIndex
index = MemoryIndex()
for id in range(21_000):
    index.add(Entry(id, "cafe", session=1))
assert next(index.rank("café", None, owners=None, turns=True, admit=bool))
"""
    subprocess.run([sys.executable, "-c", program], check=True)
