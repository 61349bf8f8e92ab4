"""The API as a client in another language meets it."""

import re
import socket
from pathlib import Path

import pytest

from rescind_schema.api import wire
from rescind_services.gateway import rights
from rescind_services.gateway.capacity import Capacity

SPACE = "/v1/spaces/shop"
JSON = {"Content-Type": "application/json"}


def note(text):
    return {"agent": "clerk", "memories": [{"text": text}]}


def problem(response):
    assert response.headers["content-type"] == wire.PROBLEM
    body = response.json()
    assert body["status"] == response.status_code and body["detail"] and body["title"]
    return response.status_code, body["type"].removeprefix("urn:rescind:problem:")


def test_a_key_in_the_header_or_the_body_writes_once(http):
    first = http.post(f"{SPACE}/remember", json=note("a"), headers={"Idempotency-Key": "k"})
    again = http.post(f"{SPACE}/remember", json=note("a") | {"key": "k"})
    assert first.json() == again.json()
    assert first.headers["cache-control"] == "no-store"
    for body, key in [(note("b"), "k"), (note("a") | {"key": "k"}, "j"), (note("a"), "k" * 5000)]:
        refused = http.post(f"{SPACE}/remember", json=body, headers={"Idempotency-Key": key})
        assert problem(refused) == (400, "key-reused" if key == "k" else "invalid")
    assert len(http.post(f"{SPACE}/list_records", json={}).json()["items"]) == 1


def test_cursors_walk_a_listing(http):
    memories = [{"text": str(number)} for number in range(7)]
    http.post(f"{SPACE}/remember", json={"agent": "clerk", "memories": memories})
    texts, after = [], 0
    while after is not None:
        page = http.post(f"{SPACE}/list_records", json={"limit": 3, "after": after}).json()
        assert len(page["items"]) <= 3
        texts, after = texts + [item["text"] for item in page["items"]], page["cursor"]
    assert texts == list("0123456")


def test_a_refusal_carries_its_reason_and_its_record(http):
    weak = {"agent": "clerk", "memories": [{"text": "perhaps", "confidence": 0.1}]}
    rejected = http.post(f"{SPACE}/remember", json=weak)
    assert problem(rejected) == (409, "rejected")
    assert rejected.json()["reason"] == rejected.json()["record"]["reason"] == "weak_evidence"
    blocked = http.post(f"{SPACE}/act", json={"agent": "clerk", "tool": "pay", "attempt": "0" * 16})
    assert (*problem(blocked), blocked.json()["reason"]) == (409, "blocked", "no_basis")


def test_bad_bodies_are_refused_by_name_and_write_nothing(http):
    memory = b'{"agent": "a", "memories": [{"text": %b}]}'
    bodies = {
        b"{": "truncated",
        b"[]": "Expected `object`",
        b'{"memories": [], "agnet": "a"}': "agnet",
        memory % b"1": "text",
        memory % b'"\xff"': "UTF-8",
        memory % b'"\\ud800"': "surrogate|truncated",
        memory % b'"a", "value": NaN': "malformed",
        memory % b'"a", "value": 1e999': "range",
        memory % (b'"a", "value": ' + b"9" * 30): "64 bits",
        memory % (b'"a", "value": ' + b"[" * 65 + b"]" * 65): "nested",
        memory % (b'"a", "value": ' + b"[" * 200_000): "nested",
        memory % b'"a", "valid_until": "2030-01-01T00:00:00"': "time zone",
    }
    for body, cause in bodies.items():
        response = http.post(f"{SPACE}/remember", content=body, headers=JSON)
        assert problem(response) == (400, "invalid")
        assert re.search(cause, response.json()["detail"]), body[:80]
    assert http.get("/v1/spaces").json() == []


def test_mistakes_of_addressing_are_problems_too(http):
    assert problem(http.get("/v2/spaces")) == (404, "not-found")
    assert problem(http.post(f"{SPACE}/forget", json={})) == (404, "not-found")
    wrong_method = http.get(f"{SPACE}/recall")
    assert (problem(wrong_method)[0], wrong_method.headers["allow"]) == (405, "POST")
    assert problem(http.post(f"{SPACE}/get_pending", data={"a": "b"}))[0] == 415
    for name in ["UPPER", "%2E%2E", ".hidden", "a%00b", "a%0A", "x" * 65]:
        assert problem(http.post(f"/v1/spaces/{name}/get_pending", json={})) == (400, "invalid")


def test_a_body_is_cut_off_at_the_limit_whether_or_not_it_declares_its_length(http, monkeypatch):
    monkeypatch.setattr(wire, "BODY_BYTES", 1000)
    assert problem(http.post(f"{SPACE}/remember", json=note("x" * 1000))) == (413, "too-large")
    chunked = http.post(f"{SPACE}/remember", content=iter([b" " * 600] * 2), headers=JSON)
    assert problem(chunked) == (413, "too-large")


def test_a_stalled_body_gives_its_place_back(serve):
    served = serve(capacity=Capacity(body_seconds=0.1))
    with socket.create_connection(("127.0.0.1", int(served.url.rpartition(":")[2]))) as client:
        client.sendall(
            b"POST /v1/spaces/shop/recall HTTP/1.1\r\nHost: localhost\r\n"
            b"Content-Type: application/json\r\nContent-Length: 10\r\n\r\n{"
        )
        assert client.recv(12) == b"HTTP/1.1 408"


def test_a_bug_is_a_problem_that_repeats_nothing_of_the_request(http, monkeypatch):
    def broken(bearer, request, service):
        raise KeyError("canary")

    monkeypatch.setattr(rights, "execute", broken)
    response = http.post(f"{SPACE}/remember", json=note("canary"))
    assert problem(response) == (500, "internal")
    assert "canary" not in response.text


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example:8750"},
        {"Host": "localhost.example"},
        {"Host": "127.0.0.1.example"},
        {"Origin": "https://page.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
    ids=lambda headers: next(iter(headers.values())),
)
def test_a_web_page_cannot_use_a_gateway_that_has_no_tokens(served, http, headers):
    assert problem(http.post(f"{SPACE}/remember", json=note("a"), headers=headers))[0] == 403
    for path in ["/v1/spaces", f"{SPACE}/stream/events", f"{SPACE}/archive"]:
        assert problem(http.get(path, headers=headers))[0] == 403
    assert http.get("/v1/spaces", headers={"Origin": served.url}).json() == []
    bearer = {"Authorization": f"Bearer {served.token()}"}
    assert http.get("/v1/spaces", headers=headers | bearer).json() == []


def test_the_reference_lists_every_problem_with_its_status():
    reference = (Path(__file__).parents[2] / "docs" / "reference.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"^\| `([a-z-]+)` \| (\d{3}) \|", reference, re.M))
    assert listed == {name: str(status) for name, (status, _) in wire.PROBLEMS.items()}
