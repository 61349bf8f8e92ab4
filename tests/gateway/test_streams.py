"""Server-sent events, and subscriptions over HTTP."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

import rescind
from rescind_services.gateway import feeds
from rescind_services.gateway.capacity import Capacity

STREAM = "/v1/spaces/shop/stream"


def messages(response):
    assert response.headers["content-type"].startswith("text/event-stream")
    fields = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
            continue
        if "data" in fields:
            yield fields | {"data": json.loads(fields["data"])}
        fields = {}


def test_a_stream_resumes_after_any_of_its_events(served, http):
    space = served.open().space("shop")
    space.revoke(space.agent("clerk").remember_many([{"text": "a"}, {"text": "b"}]))
    ids = [f"{event.seq}.{event.index}" for event in space.events()]

    def read(count, **how):
        with http.stream("GET", f"{STREAM}/events", **how) as response:
            return [message["id"] for message in islice(messages(response), count)]

    assert read(len(ids)) == ids
    for place, last in enumerate(ids[:-1], 1):
        resumed = read(len(ids) - place, headers={"Last-Event-ID": last}, params={"after": "0"})
        assert resumed == ids[place:]
    assert read(1, params={"after": "1"}) == ["2.0"]
    assert http.get(f"{STREAM}/events", params={"after": "-1"}).status_code == 400


def test_a_stream_carries_what_any_process_revokes_and_no_content(served, http, tmp_path, until):
    with (
        rescind.open(tmp_path / "ledger") as direct,
        http.stream("GET", f"{STREAM}/revocations") as response,
    ):
        stream = messages(response)
        for space in (served.open().space("shop"), direct.space("shop")):
            record = space.agent("clerk").remember("canary")
            space.revoke(record, note="canary")
            message = next(stream)
            assert message["data"]["revoked"] == [record.id] and "canary" not in str(message)
    until(lambda: served.gateway.streams.used == 0)


def test_a_stream_ends_with_its_token(served, http, quick_withdrawal):
    issued = served.gateway.tokens.issue(spaces=None)
    space = served.open(served.token()).space("shop")
    headers = {"Authorization": f"Bearer {issued.secret}"}
    with http.stream("GET", f"{STREAM}/events", headers=headers) as response:
        served.gateway.tokens.withdraw(issued.token.id)
        space.trust("bank", 1)
        (last,) = messages(response)
    assert (last["event"], last["data"]["status"]) == ("problem", 401)


def test_an_idle_stream_says_that_it_is_alive(http, monkeypatch):
    monkeypatch.setattr(feeds, "_HEARTBEAT_SECONDS", 0)
    with http.stream("GET", f"{STREAM}/events") as response:
        assert any(line.startswith(":") for line in response.iter_lines())


class TestWithRoomForOneStream:
    @pytest.fixture
    def served(self, serve):
        return serve(capacity=Capacity(streams=1))

    def test_the_second_is_refused_until_the_first_has_gone(self, served, http, until):
        with http.stream("GET", f"{STREAM}/events"):
            assert http.get(f"{STREAM}/events").status_code == 503
            assert http.get("/v1/spaces").status_code == 200
        until(lambda: served.gateway.streams.used == 0)
        assert http.post("/v1/wait", json={}).json() == []


def test_a_waiting_subscriber_gets_a_new_spaces_revocation_from_another_gateway(serve, until):
    first, second = serve(), serve()
    with ThreadPoolExecutor() as pool, first.open().subscribe("revocations", group="g") as feed:
        waiting = pool.submit(feed.poll, 30)
        until(lambda: first.gateway.streams.used == 1)
        space = second.open().space("new")
        one, two = space.agent("clerk").remember_many([{"text": "1"}, {"text": "2"}])
        space.revoke(one)
        assert waiting.result().revoked == [one.id]
    space.revoke(two)
    resumed = second.open().subscribe("revocations", group="g", timeout=0)
    assert [message.revoked for message in resumed] == [[two.id]]
