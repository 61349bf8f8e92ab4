"""A gateway's budget for the memory of its open spaces."""

import gc
import random
import tracemalloc
import uuid
import weakref

import pytest

from rescind_services.gateway.capacity import Capacity
from rescind_services.telemetry.gateway import GatewayMetrics
from rescind_streams.search.models import Models

RECORDS = 1000
WORDS = [f"word{number}" for number in range(2000)]


def test_the_longest_unused_are_closed_and_come_back_whole(serve):
    served = serve(capacity=Capacity(spaces_bytes=250_000))
    ledger, spaces = served.open(), served.gateway.spaces

    def fill(name, size=100_000):
        return ledger.space(name).agent("clerk").remember("x" * size)

    first = fill("a")
    fill("b")
    ledger.space("a").get(first)
    fill("c")
    assert list(spaces._spaces) == ["a", "c"]
    assert 200_000 < spaces.weight < 250_000
    fill("too-large", 300_000)
    assert list(spaces._spaces) == ["too-large"]
    assert ledger.space("a").get(first) == first
    assert list(spaces._spaces) == ["a"]


def test_a_space_is_not_closed_under_a_request(serve):
    served = serve(capacity=Capacity(spaces_bytes=1))
    ledger, spaces = served.open(), served.gateway.spaces
    with spaces.using("busy") as service:
        for name in ("busy", "b", "c"):
            ledger.space(name).agent("clerk").remember("a")
        assert list(spaces._spaces) == ["busy", "c"]
        assert service.engine.read(lambda draft: draft.last_id) == 1
    spaces.close_idle(0)
    assert spaces.weight == 0


@pytest.fixture
def no_collections():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("site", ["folder", "cluster"])
def test_a_closed_space_is_freed_without_the_collector(site, request, serve, no_collections):
    site = request.getfixturevalue("cluster") if site == "cluster" else None
    served = serve(site, capacity=Capacity(spaces_bytes=1), engine=GatewayMetrics().engine)
    ledger, names = served.open(served.token()), [uuid.uuid4().hex for _ in range(2)]
    agents = [ledger.space(name).agent("clerk") for name in names]
    for agent in agents:
        agent.remember("a")
        agent.recall("a")
    with served.gateway.spaces.using(names[1]) as service:
        held = [weakref.ref(service), weakref.ref(service.search.indexer)]
        held += (
            [weakref.ref(service.engine.storage.store)] if site else []
        )  # A folder's is emptied.
    del service
    agents[0].recall("a")
    assert not any(each() for each in held)


def notes(agent, text):
    for _ in range(RECORDS // 100):
        agent.remember_many([{"text": text(20)} for _ in range(100)])


def pages(agent, text):
    for _ in range(10):
        agent.remember_many([{"text": text(1000)} for _ in range(20)])


def derived_beliefs(agent, text):
    parents = [[]] * 100
    for _ in range(RECORDS // 100):
        slots = [{"text": "", "subject": text(3), "attribute": "a", "parents": p} for p in parents]
        parents = [[record] for record in agent.remember_many(slots)]


def turns(agent, text):
    for number in range(RECORDS // 50):
        exchange = [{"role": role, "content": text(20)} for role in ("user", "assistant")]
        agent.session(f"chat-{number}").add_many(exchange * 25)


class Random:
    name = "random"

    def __call__(self, texts):
        return [[random.random() for _ in range(384)] for _ in texts]


@pytest.mark.parametrize(
    ("fill", "embedder"),
    [(notes, None), (notes, Random()), (pages, None), (derived_beliefs, None), (turns, None)],
)
def test_the_estimate_is_near_what_closing_the_space_frees(cluster, serve, fill, embedder):
    served = serve(cluster, models=Models.chosen(embedder, None))
    agent = served.open(served.token()).space(uuid.uuid4().hex).agent("clerk")
    chance, spaces = random.Random(1), served.gateway.spaces
    tracemalloc.start()
    try:
        fill(agent, lambda words: " ".join(chance.choices(WORDS, k=words)))
        agent.recall("word1")
        gc.collect()
        estimate, (before, _) = spaces.weight, tracemalloc.get_traced_memory()
        spaces.close_idle(0)
        gc.collect()
        freed = before - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 0.75 < estimate / freed < 1.25
