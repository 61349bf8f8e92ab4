"""Search through the public API. The embedders here are toys, so that each result is certain."""

import struct
import threading
import zlib
from datetime import UTC, datetime, timedelta

import pytest

import rescind

SYNONYMS = {"car": "automobile", "money": "refund"}


class Toy:
    """Counts words in buckets, and knows two synonyms."""

    def __init__(self, salt=0, width=64):
        self.salt, self.width, self.seen = salt, width, []

    def __call__(self, texts):
        self.seen += texts
        rows = [[0.0] * self.width for _ in texts]
        for row, text in zip(rows, texts, strict=True):
            for word in text.lower().split():
                row[(zlib.crc32(SYNONYMS.get(word, word).encode()) + self.salt) % self.width] += 1
        return rows


@pytest.fixture(params=["keywords", "hybrid"])
def address(request, tmp_path):
    return {"where": tmp_path / "ledger", "embedder": Toy() if request.param == "hybrid" else None}


def texts(records):
    return [record.text for record in records]


def test_every_restriction_applies_before_ranking(space):
    writer, soon = space.agent("writer"), datetime.now(UTC) + timedelta(hours=1)
    hidden = (
        {"valid_until": soon},
        {"valid_from": soon + timedelta(days=1)},
        {"owner": "another"},
        {"readers": ["writer"]},
        {"scope": {"task": "other"}},
        {"metadata": {"tier": 9}},
        {"subject": "invoice/1"},
        {"kind": "summary"},
        {"confidence": 0.1},
    )
    close = {"text": "refund", "subject": "order/1", "metadata": {"tier": 10}}
    writer.remember_many([close | one for one in hidden for _ in range(70)], partial=True)
    space.revoke(writer.remember_many([close] * 70))
    live = writer.remember_many([close | {"text": "a refund, and a long story about it"}])
    found = space.agent("reader").recall(
        "refund",
        where={"tier": {"$gte": 10, "$lt": 11}},
        subject_prefix="order/",
        kinds=["belief"],
        valid_at=soon,
    )
    assert [record.id for record in found] == [live[0].id]


def test_offsets_page_through_one_order(space):
    chat = space.agent("a").session("s")
    chat.remember_many({"text": "refund " + "x " * (n % 7)} for n in range(25))
    pages = [r.id for at in range(0, 30, 10) for r in chat.recall("refund", offset=at)]
    assert pages == [record.id for record in chat.recall("refund", limit=100)]
    assert len(set(pages)) == 25


def test_copies_rank_after_what_is_distinct(space):
    agent = space.agent("a")
    other = agent.remember("Ann has lived in Lyon for many years")
    agent.remember_many([{"text": "Ann is vegan"}] * 12)
    found = agent.recall("Ann")
    assert (found[1].id, len(found)) == (other.id, 10)
    assert other.id not in [record.id for record in agent.recall("Ann", order="score")]


def test_an_id_finds_its_record_for_those_who_may_read_it(space):
    agent = space.agent("a")
    plain, private = agent.remember("one"), agent.remember("two", owner="ann")
    assert agent.recall(plain.id)[0].id == plain.id
    assert agent.recall(private.id, owner="ann")[0].id == private.id
    assert private.id not in [record.id for record in agent.recall(private.id, owner="bob")]
    space.revoke(plain)
    assert plain.id not in [record.id for record in agent.recall(plain.id)]
    assert space.search(plain.id)[0].id == plain.id


def test_the_operator_finds_an_action_by_its_tool_or_argument(space):
    space.tool("track_parcel", effect="read")
    action = space.agent("a").act("track_parcel", {"code": "ZX-81"}, run=lambda code: "late")
    assert [space.search(query)[0].id for query in ("track_parcel", "ZX-81")] == [action.id] * 2
    assert space.agent("a").recall("ZX-81") == []


def test_since_and_until_bound_when_a_record_was_written(space):
    agent = space.agent("a")
    first, second = agent.remember("refund one"), agent.remember("refund two")
    assert texts(agent.recall("refund", since=second.created_at)) == [second.text]
    assert texts(agent.recall("refund", until=second.created_at)) == [first.text]
    with pytest.raises(rescind.Invalid, match="time zone"):
        agent.recall("refund", since=second.created_at.replace(tzinfo=None))


@pytest.mark.parametrize("date", ["on 8 May, 2023", "May 8th", "in May", "2023-05-08", "in 2023"])
def test_a_date_favours_the_records_of_that_time(space, date):
    agent = space.agent("a")
    then = agent.remember("we went camping by a lake", valid_from=datetime(2023, 5, 8, tzinfo=UTC))
    agent.remember("more camping", valid_from=datetime(2022, 7, 1, tzinfo=UTC))
    assert agent.recall("camping")[0].id != then.id
    assert agent.recall(f"camping {date}")[0].id == then.id


def test_an_embedder_can_tell_queries_from_documents(tmp_path):
    class Asymmetric:
        def embed_documents(self, texts):
            return [{"east": [1, 0], "west": [-1, 0]}.get(text, [0, 1]) for text in texts]

        def embed_query(self, text):
            return [0.6, -0.8]

    with rescind.open(tmp_path, embedder=Asymmetric()) as ledger:
        agent = ledger.space().agent("a")
        agent.remember_many({"text": text} for text in ("north", "east", "west"))
        found = agent.recall("north", order="cosine")
        assert texts(found) == ["east", "west", "north"]
        assert [record.score for record in found] == pytest.approx([0.6, -0.6, -0.8])


def test_records_can_be_listed_by_writer_tool_and_session(space):
    space.tool("look", effect="read")
    chat = space.agent("a").session("s")
    mine, theirs = chat.remember("mine"), space.agent("b").remember("theirs")
    action = space.agent("c").act("look", {}, run=lambda: 1)
    for options, record in (
        ({"agent": "b"}, theirs),
        ({"tool": "look"}, action),
        *(({"session": session}, mine) for session in (chat, chat.id, chat.name)),
    ):
        assert [found.id for found in space.records(**options)] == [record.id]


def test_any_language_and_any_query(space):
    agent = space.agent("a")
    agent.remember_many({"text": text} for text in ("客户要求退款", "東京で会議", "Café Lumière"))
    for query, text in (
        ("退款", "客户要求退款"),
        ("東京", "東京で会議"),
        ('"cafe*', "Café Lumière"),
    ):
        assert agent.recall(query)[0].text == text
    assert agent.recall('"*-:') == agent.recall("") == []


def test_a_bad_filter_fails_even_in_an_empty_space(space):
    with pytest.raises(rescind.Invalid, match=r"\$like"):
        space.agent("a").recall("x", where={"tier": {"$like": 1}})


def test_what_another_process_takes_back_is_gone(address, space):
    agent = space.agent("a")
    revoked, erased = agent.remember("refund one"), agent.remember("refund two")
    assert len(agent.recall("refund")) == 2
    with rescind.open(address["where"]) as other:
        other.space(space.name).revoke(revoked)
        other.space(space.name).erase(erased)
        other.space(space.name).agent("b").remember("refund three")
    assert texts(agent.recall("refund")) == ["refund three"]


def test_vectors_are_stored_and_another_embedder_reindexes_once(tmp_path):
    def search(embedder):
        with rescind.open(tmp_path, embedder=embedder) as ledger:
            assert ledger.space().agent("a").recall("car")[0].text == "red automobile"
        return embedder.seen.count("red automobile")

    with rescind.open(tmp_path, embedder=Toy()) as ledger:
        # More than one entry has room for.
        others = [{"text": f"note {n % 3}"} for n in range(1500)]
        ledger.space().agent("a").remember_many([*others, {"text": "red automobile"}])
    assert search(Toy()) == 0
    assert search(Toy(salt=1)) == 1
    assert search(Toy(salt=1)) == 0
    assert search(Toy(width=32)) == 1
    with rescind.open(tmp_path) as ledger:
        assert ledger.space().audit().ok


def test_turns_are_embedded_only_for_those_who_search_them(tmp_path):
    toy = Toy()
    with rescind.open(tmp_path, embedder=toy) as ledger:
        space = ledger.space()
        space.agent("a").session("s").add({"role": "user", "content": "my automobile"})
        assert space.agent("a").recall("car") == []
        assert "my automobile" not in toy.seen
        assert texts(space.recall("car")) == ["my automobile"]


def test_no_file_holds_a_vector_and_erasure_drops_it(tmp_path):
    vector = [0.6, 0.8] + [0.0] * 6
    with rescind.open(tmp_path, embedder=lambda texts: [vector] * len(texts)) as ledger:
        agent = ledger.space().agent("a")
        canary = agent.remember("canary")
        assert texts(agent.recall("bird")) == ["canary"]
        files = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
        assert struct.pack("<2f", 0.6, 0.8) not in files
        ledger.space().erase(canary)
        assert ledger.space().search("bird") == []


def test_a_slow_model_holds_up_no_writer_and_serves_nothing_revoked_meanwhile(tmp_path):
    def rerank(query, candidates):
        writer = threading.Thread(target=space.revoke, args=(best,))
        writer.start()
        writer.join()
        return [len(text) for text in candidates]

    with rescind.open(tmp_path, reranker=rerank) as ledger:
        space = ledger.space()
        written = ("refund", "refund due", "refund due on the order")
        *_, best = space.agent("a").remember_many({"text": text} for text in written)
        chat = space.agent("a").session("s")
        assert texts(chat.recall("refund", limit=1)) == ["refund due"]
        assert not chat.tainted
        assert texts(chat.recall("refund", limit=1, rerank=False)) == ["refund"]


@pytest.mark.parametrize(
    ("embedder", "named"),
    [
        (lambda texts: [], "one vector for each"),
        (lambda texts: [0.1, 0.2], "one vector for each"),
        (lambda texts: [["a"]], "numbers"),
        (lambda texts: [[float("nan")]], "not finite"),
        (lambda texts: [[1.0] * len(texts[0])], "width"),
    ],
)
def test_a_faulty_embedder_is_named_and_nothing_is_written(tmp_path, embedder, named):
    with rescind.open(tmp_path, embedder=embedder) as ledger:
        with pytest.raises(rescind.Invalid, match=named):
            ledger.space().agent("a").remember("x")
        assert list(ledger.space().records()) == []


def test_a_faulty_choice_of_model_is_named(tmp_path):
    with pytest.raises(rescind.Invalid, match="embedder takes"):
        rescind.open(tmp_path, embedder=True)
    folder = rescind.open(tmp_path, embedder=str(tmp_path))
    with folder, pytest.raises(rescind.Invalid, match=r"no tokenizer\.json"):
        folder.space().agent("a").remember("x")
    with rescind.open(tmp_path, reranker=lambda query, texts: []) as ledger:
        ledger.space().agent("a").remember("x")
        with pytest.raises(rescind.Invalid, match="one number for each"):
            ledger.space().recall("x")
