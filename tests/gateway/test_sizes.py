"""Requests and replies are bounded in bytes and in values, and honest large ones still pass."""

import gc
import tracemalloc

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import json

import rescind
from rescind_schema import limits, values
from rescind_schema.api import queries
from rescind_services.gateway.capacity import Capacity

JSON_BODY = {"Content-Type": "application/json"}
TEXT = st.text('"\\[{,: a\n\U0001f600', max_size=6)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 99) | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=20,
)


def counted(value):
    if isinstance(value, dict):
        return 1 + len(value) + sum(map(counted, value.values()))
    return 1 + sum(map(counted, value)) if isinstance(value, list) else 1


@settings(derandomize=True, deadline=None)
@given(JSON)
def test_values_are_counted_without_decoding(value):
    data = json.encode(value)
    assert values.count_values(data) == values.count_values(json.format(data)) == counted(value)


@pytest.mark.parametrize("piece", [b'\\"', b"\\", b" ", b"1"])
def test_json_that_never_ends_is_read_once(piece):
    assert values.count_values(b'"' + piece * 1_000_001) == 1


def test_a_body_of_too_many_values_is_refused_before_it_is_decoded(served, monkeypatch):
    monkeypatch.setattr(values, "REQUEST_VALUES", 1000)
    body = b'{"agent":"a","memories":[{"text":"x","value":[' + b"[]," * 300_000 + b"[]]}]}"
    with httpx.Client(base_url=served.url, headers=JSON_BODY, trust_env=False) as http:
        http.get("/v1/spaces")
        tracemalloc.start()
        refused = http.post("/v1/spaces/shop/remember", content=body)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert refused.status_code == 413 and "1,000 values" in refused.text
    assert peak < 5 * len(body)
    assert served.open().space("shop").agent("a").remember("1,[{" * 5000)


def test_a_folder_refuses_the_same(space):
    with pytest.raises(rescind.Invalid, match="1,000,000 values"):
        space.recall("x", where={"n": {"$in": [0] * 5_000_000}})


def test_a_result_of_too_many_values_is_still_recorded(served):
    chat = served.open().space("shop").agent("a").session("chat")
    action = chat.act("export", run=lambda: [0] * 1_000_001)
    assert action.outcome == "done" and len(str(chat.agent.get(action).result)) > 2_000_000


def test_a_page_ends_when_its_records_are_large(served):
    space = served.open().space("shop")
    written = space.agent("a").remember_many([{"text": "x" * 400_000, "owner": "ann"}] * 7)
    page = space._channel.send(queries.ListRecords)
    assert sum(len(record.text) for record in page.items[:-1]) < limits.PAGE_BYTES
    assert len(space._channel.send(queries.ListHoldings, owner="ann").records) == len(page.items)
    assert list(space.records()) == space.holdings("ann").records == written


def test_a_reply_that_cannot_fit_is_refused_and_nothing_is_recorded_as_read(serve):
    served = serve(capacity=Capacity(requests_bytes=2 * limits.MIB))
    agent = served.open().space("shop").agent("a")
    agent.remember_many([{"text": "manual", "value": "x" * 200_000}] * 5)
    chat = agent.session("chat")
    with pytest.raises(rescind.Invalid, match="fewer records"):
        chat.recall("manual", limit=5)
    assert not chat.remember("before").exposures
    assert len(chat.recall("manual", limit=2)) == 2
    assert served.gateway.memory.used == 0


def test_a_large_request_leaves_nothing_for_the_cycle_collector(served):
    agent, size = served.open().space("shop").agent("a"), 2 * limits.MIB
    chat, connections = agent.session("chat"), agent._channel.backend.connections
    too_large = json.encode({"agent": "a", "memories": [{"text": "x" * size}]})
    gc.collect()
    gc.disable()
    tracemalloc.start()
    try:
        chat.add({"role": "user", "content": "word " * (size // 5)})
        refused = connections.send("POST", "/v1/spaces/shop/remember", JSON_BODY, too_large)
        assert refused.status == 400
        agent.remember("the threads have let go of their last work")
        before, _ = tracemalloc.get_traced_memory()
        gc.collect()
        assert before - tracemalloc.get_traced_memory()[0] < size
    finally:
        tracemalloc.stop()
        gc.enable()
