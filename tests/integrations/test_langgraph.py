import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import TypedDict
from uuid import UUID

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.store.base import BaseStore, GetOp, InvalidNamespaceError, PutOp
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore

import rescind
from rescind.langgraph import Store

NOTES = ("notes",)


class State(TypedDict, total=False):
    seen: list


def run(store, node, thread, **configurable):
    graph = StateGraph(State).add_node("node", node).add_edge(START, "node")
    compiled = graph.compile(store=store, checkpointer=InMemorySaver())
    return compiled.invoke({}, {"configurable": {"thread_id": thread, **configurable}})


def keys(items):
    return [item.key for item in items]


def plan_from_diet(state, *, store: BaseStore):
    found = store.search(NOTES, filter={"topic": "diet"})
    store.put(("plans",), "dinner", {"text": f"Cook for: {found[0].value['text']}"})
    return {"seen": keys(found)}


@pytest.fixture
def store(space):
    return Store(space)


@pytest.mark.parametrize("through", ["folder", "gateway"])
def test_a_revocation_reaches_what_a_graph_wrote(space, serve, through):
    if through == "gateway":
        served = serve()
        space = served.open(served.token()).space("remote")
        store = Store(served.open(served.token(["remote"], agent="assistant")).space("remote"))
    else:
        store = Store(space)
    store.put(NOTES, "diet", {"topic": "diet", "text": "no allergies"})
    store.put(NOTES, "seat", {"topic": "travel", "text": "aisle"})
    assert run(store, plan_from_diet, "t1") == {"seen": ["diet"]}
    dinner = store.record(("plans",), "dinner")

    # The filter sifted this one out, so the thread never saw it.
    assert space.revoke(store.record(NOTES, "seat")).sessions == []
    repair = space.revoke(store.record(NOTES, "diet"))

    assert (repair.quarantined, repair.sessions) == ([dinner.id], ["t1"])
    assert store.get(("plans",), "dinner") is None
    with pytest.raises(rescind.Rejected, match="bad_parent"):
        run(store, lambda state: store.put(NOTES, "late", {"text": "from the checkpoint"}), "t1")
    run(store, lambda state: store.put(NOTES, "fresh", {"text": "another thread"}), "t2")
    assert keys(store.search(())) == ["fresh"]


@pytest.mark.anyio
async def test_an_async_graph_is_tracked_too(space, store):
    async def node(state, *, store: BaseStore):
        item = await store.aget(NOTES, "a")
        await store.aput(NOTES, "b", item.value)

    await store.aput(NOTES, "a", {"text": "one"})
    graph = StateGraph(State).add_node("node", node).add_edge(START, "node").compile(store=store)
    await graph.ainvoke({}, {"configurable": {"thread_id": 7}})

    assert space.revoke(store.record(NOTES, "a")).sessions == ["7"]
    assert await store.asearch(NOTES) == []


def test_a_node_acts_through_its_threads_session(space, store):
    sent = []

    def node(state):
        store.get(NOTES, "address")
        store.session().act("ship", {"to": "12 Elm Street"}, run=lambda to: sent.append(1))

    store.put(NOTES, "address", {"text": "12 Elm Street"})
    with pytest.raises(rescind.Blocked, match="immature"):
        run(store, node, "t1")
    space.confirm(store.record(NOTES, "address"))
    run(store, node, "t1")

    assert sent == [1]
    assert len(space.revoke(store.record(NOTES, "address")).irreversible) == 1
    with pytest.raises(rescind.Invalid, match="thread_id"):
        store.session()


def test_revoking_a_put_restores_the_value_before_it_and_a_delete_does_not(space, store):
    for text in ("first", "second"):
        store.put(NOTES, "k", {"text": text})
    space.revoke(store.record(NOTES, "k"))
    assert store.get(NOTES, "k").value == {"text": "first"}

    store.put(NOTES, "k", {"text": "third"})
    store.delete(NOTES, "k")
    assert store.get(NOTES, "k") is None
    assert store.search(NOTES, query="first third") == store.list_namespaces() == []


def test_deleting_the_sources_of_a_summary_leaves_it_standing(space, store):
    def consolidate(state):
        found = store.search(NOTES)
        store.put(("summaries",), "all", {"text": " ".join(keys(found))})
        for item in found:
            store.delete(NOTES, item.key)

    store.put(NOTES, "a", {"text": "one"})
    run(store, consolidate, "t1")
    assert keys(store.search(())) == ["all"]
    assert not space.pending()


def test_writers_that_race_all_succeed(space):
    stores = [Store(space) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: stores[n % 4].put(NOTES, "k", {"n": n % 3}), range(40)))
    assert [item.value for item in stores[0].search(NOTES)] == [stores[1].get(NOTES, "k").value]
    assert not space.pending()


def test_owners_are_kept_apart_and_can_be_erased(space):
    store = Store(space, owner=lambda config: config["configurable"].get("user"))
    store.put(NOTES, "tone", {"text": "formal tone"})

    def read(state):
        return {"seen": [item.value["text"] for item in store.search(NOTES, query="formal tone")]}

    run(store, lambda state: store.put(NOTES, "tone", {"text": "casual tone"}), "t1", user="ana")
    assert run(store, read, "t2", user="ana") == {"seen": ["casual tone"]}
    assert run(store, read, "t3", user="ben") == {"seen": ["formal tone"]}
    assert Store(space, owner="ana").search(NOTES)[0].value == {"text": "casual tone"}

    space.erase(owner="ana")
    assert run(store, read, "t4", user="ana") == {"seen": ["formal tone"]}


def test_a_query_ranks_the_indexed_fields_and_the_rest_follow(space):
    store = Store(space, index={"fields": ["title"]})
    store.put(NOTES, "title", {"title": "pizza night", "body": "friday"})
    store.put(NOTES, "body", {"title": "dinner", "body": "pizza"})
    store.put(NOTES, "named", {"title": "x", "tags": ["pizza", "food"]}, index=["tags[*]"])
    store.put(NOTES, "hidden", {"title": "pizza"}, index=False)
    store.put(("notes2",), "elsewhere", {"title": "pizza"})

    found = store.search(NOTES, query="pizza")
    assert set(keys(found[:2])) == {"title", "named"}
    assert found[0].score >= found[1].score > 0
    assert [(item.key, item.score) for item in found[2:]] == [("hidden", None), ("body", None)]
    assert keys(store.search(NOTES, query="pizza", offset=1, limit=2)) == keys(found[1:3])


def test_a_filter_reaches_past_the_first_page_of_matches(store):
    store.batch(PutOp(NOTES, str(n), {"text": "pizza " + "x " * n, "n": n}) for n in range(120))
    (found,) = store.search(NOTES, query="pizza", filter={"n": {"$gte": 119}})
    assert (found.key, found.score > 0) == ("119", True)


def test_an_item_expires_unless_it_is_read(space, monkeypatch):
    def move_clock(minutes):
        monkeypatch.setattr("rescind.langgraph._items.time", lambda: time.time() + minutes * 60)

    store = Store(space, ttl={"default_ttl": 60})
    store.put(NOTES, "unread", {"text": "old"}, ttl=None)
    store.batch([PutOp(NOTES, key, {"text": key}, ttl=60) for key in ("unread", "read")])
    store.put(NOTES, "default", {"text": "default"})
    store.put(NOTES, "kept", {"text": "kept"}, ttl=None)
    move_clock(40)
    assert store.get(NOTES, "read")
    assert store.get(NOTES, "unread", refresh_ttl=False)
    move_clock(80)

    assert keys(store.search(NOTES)) == ["kept", "read"]
    assert store.get(NOTES, "unread") is None
    assert space.agent("other").recall("langgraph ttl", where={"item": {"$exists": False}}) == []
    assert (store.sweep_ttl(), store.sweep_ttl()) == (2, 0)
    space.revoke(store.record(NOTES, "read"))
    assert keys(store.search(NOTES)) == ["kept"]


def test_a_batch_is_stored_whole_or_not_at_all(store):
    with pytest.raises(rescind.Invalid, match="not JSON"):
        store.batch([PutOp(NOTES, "a", {"n": 1}), PutOp(NOTES, "b", {"n": object()})])
    assert store.search(()) == []
    ops = [PutOp(NOTES, "", {"n": 1}), GetOp(NOTES, ""), PutOp(NOTES, "", {"n": 2})]
    assert store.batch(ops) == [None, None, None]
    assert [(item.key, item.value) for item in store.search(())] == [("", {"n": 2})]


def test_bad_input_is_named(space, store):
    with pytest.raises(rescind.Invalid, match=r"\$regex"):
        store.search(NOTES, filter={"a": {"$regex": "."}})
    with pytest.raises(rescind.Invalid, match="minutes"):
        store.put(NOTES, "k", {}, ttl=-1)
    with pytest.raises(InvalidNamespaceError):
        store.batch([PutOp(("a.b",), "k", {})])
    with pytest.raises(rescind.Invalid, match="embedder="):
        Store(space, index={"embed": "any", "dims": 3})


LABELS = ["a", "ab", "a/b", "%", "用户"]
FILTERS = [
    None,
    {"n": 1},
    {"n": {"$gt": 0, "$lte": 9}},
    {"n": {"$ne": 10}},
    {"tag": None},
    {"tag": ["x", "y"]},
    {"deep": {"k": {"$eq": "x"}}},
]


def compare(ours, seed, steps):
    """Do the same to both stores. LangGraph leaves the order of a search without a query open."""
    dice, theirs = random.Random(seed), InMemoryStore()

    def path(least, labels=LABELS):
        return tuple(
            dice.choice(labels[: dice.choice([2, 9])]) for _ in range(dice.randint(least, 3))
        )

    def plain(items):
        return sorted((item.namespace, item.key, repr(item.value)) for item in items if item)

    used = [(("a",), "k")]
    for _ in range(steps):
        roll = dice.random()
        slot = dice.choice(used) if roll > 0.2 else (path(1), dice.choice("kK"))
        if roll < 0.4:
            used.append(slot)
            extra = dice.choice([{}, {"tag": ["x", "y"]}, {"deep": {"k": "x", "more": 1}}])
            value = {"n": dice.choice([0, 1, 1.0, 9, 10]), **extra}
            for store in (ours, theirs):
                store.put(*slot, value)
        elif roll < 0.5:
            for store in (ours, theirs):
                store.delete(*slot)
        elif roll < 0.65:
            assert plain([ours.get(*slot)]) == plain([theirs.get(*slot)])
        elif roll < 0.9:
            prefix = slot[0][: dice.randint(0, 2)]
            asked = {"filter": dice.choice(FILTERS), "query": dice.choice([None, "x"])}
            found = ours.search(prefix, limit=999, **asked)
            assert plain(found) == plain(theirs.search(prefix, limit=999, **asked))
            assert ours.search(prefix, offset=1, limit=2, **asked) == found[1:3]
        else:
            # InMemoryStore also lists a namespace that is empty or was only read; a copy has none.
            copy = InMemoryStore()
            copy.batch(PutOp(i.namespace, i.key, i.value) for i in theirs.search((), limit=999))
            asked = {end: path(0, ["*", *LABELS])[:2] for end in ("prefix", "suffix")}
            asked |= {"max_depth": dice.choice([None, 1, 2]), "offset": dice.choice([0, 0, 1])}
            assert ours.list_namespaces(limit=5, **asked) == copy.list_namespaces(limit=5, **asked)


@pytest.mark.parametrize("seed", range(4))
def test_it_agrees_with_langgraphs_own_store(store, seed):
    compare(store, seed, steps=250)


def test_the_comparison_catches_a_delete_that_brings_back_an_older_value(space):
    class DeletesByRevoking(Store):
        def delete(self, namespace, key):
            if record := self.record(namespace, key):
                space.revoke(record)

    with pytest.raises(AssertionError):
        compare(DeletesByRevoking(space), 0, steps=250)


def test_a_query_ranks_by_meaning_with_the_ledgers_embedder(tmp_path):
    def embed(texts):
        foods = [any(word in text for word in ("pizza", "hungry")) for text in texts]
        return [[float(food), float(not food)] for food in foods]

    with rescind.open(tmp_path, embedder=embed) as ledger:
        store = Store(ledger.space())
        store.put(NOTES, "food", {"text": "likes pizza"})
        store.put(NOTES, "seat", {"text": "likes the aisle"})
        assert keys(store.search(NOTES, query="I am hungry")) == ["food", "seat"]


AUGUST = datetime(2026, 8, 1, 12, tzinfo=UTC)
POSTS = {
    "a": {"author": {"team": "red"}, "at": AUGUST, "id": UUID(int=1)},
    "b": {"author": {"team": "blue"}, "at": AUGUST.replace(month=9), "day": AUGUST.date()},
    "c": {"author": "nobody"},
}


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        ({"author.team": "red"}, ["a"]),
        ({"author.team": None}, ["c"]),
        ({"at": {"$gte": "2026-08-15"}}, ["b"]),
        ({"at": {"$lte": AUGUST.isoformat()}}, ["a"]),
        ({"id": str(UUID(int=1))}, ["a"]),
    ],
)
def test_it_filters_as_langgraphs_sqlite_store(store, wanted, found):
    results = []
    with SqliteStore.from_conn_string(":memory:") as theirs:
        for each in (store, theirs):
            for key, value in POSTS.items():
                each.put(NOTES, key, value)
            items = each.search(list(NOTES), filter=wanted)
            results.append({item.key: item.value for item in items})
    assert results[0] == results[1]
    assert list(results[0]) == found


def test_a_filter_takes_the_same_values_as_a_put(store):
    store.put(list(NOTES), "a", POSTS["a"])
    assert keys(store.search(NOTES, filter={"id": UUID(int=1), "at": {"$gte": AUGUST}})) == ["a"]
    assert store.get(list(NOTES), "a").value["at"] == "2026-08-01T12:00:00+00:00"


def test_a_thread_that_read_a_deleted_item_can_act_again(space, store):
    def ship(state):
        store.get(NOTES, "offer")
        store.session().act("ship", {"order": 1}, run=lambda order: None)

    space.trust("assistant", 0.95)
    store.put(NOTES, "offer", {"text": "free delivery"})
    run(store, lambda state: store.get(NOTES, "offer") and None, "t1")
    store.delete(NOTES, "offer")
    run(store, ship, "t1")
    assert [action.outcome for action in space.records(kind="action")] == ["done"]


def test_a_score_is_the_cosine(tmp_path):
    vectors = {"query": [1, 0], "far": [0.01, (1 - 0.01**2) ** 0.5], "opposite": [-1, 0]}

    def embed(texts):
        return [next((v for word, v in vectors.items() if word in text), [0, 1]) for text in texts]

    with rescind.open(tmp_path, embedder=embed) as ledger:
        store = Store(ledger.space())
        for word in ("far", "opposite"):
            store.put(NOTES, word, {"text": word})
        scores = [item.score for item in store.search(NOTES, query="query")]
    assert scores == pytest.approx([0.01, -1], abs=1e-4)


def test_an_item_scores_by_its_best_field(tmp_path):
    def embed(texts):
        return [[text.count(word) + 0.001 for word in ("plum", "train", "go")] for text in texts]

    with rescind.open(tmp_path, embedder=embed) as ledger:
        store = Store(ledger.space("shop"), index={"fields": ["title", "body"]})
        store.put(("notes",), "exact", {"title": "plum", "body": "train train go go"})
        store.put(("notes",), "partly", {"title": "plum train", "body": "train plum"})
        found = [
            (item.key, round(item.score, 2)) for item in store.search(("notes",), query="plum")
        ]
    assert found == [("exact", 1.0), ("partly", 0.71)]
