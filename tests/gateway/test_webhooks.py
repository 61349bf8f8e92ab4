"""Every receiver here is started by the test, on loopback."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from standardwebhooks import Webhook, WebhookVerificationError

import rescind
from rescind_schema.api import queries
from rescind_schema.api.webhooks import AddWebhook
from rescind_services.webhooks import delivery
from rescind_services.webhooks.destinations import Destinations


class Receiver(ThreadingHTTPServer):
    """Answers with `statuses` in turn, and then with 204."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.statuses, self.attempts, self.taken = [], [], []


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 204
        self.server.attempts.append((self.path, dict(self.headers), body))
        if status == 204:
            self.server.taken.append(json.loads(body))
        self.send_response(status)
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setattr(delivery, "LOOK_SECONDS", 0.05)
    monkeypatch.setattr(delivery, "RETRY_SECONDS", (0.02, 0.1))
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def webhooks(served, method="GET", rest="", token=None, **body):
    url = f"{served.url}/v1/spaces/shop/webhooks{rest}"
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.request(method, url, json=body or None, headers=headers, trust_env=False)


def told(receiver):
    return [(each["type"], each["data"]["ids"]) for each in receiver.taken]


def test_changes_come_signed_in_order_and_retried_with_no_content(serve, receiver, until):
    served = serve(webhooks_to=[receiver.url])
    space = served.open().space("shop")
    clerk = space.agent("clerk")
    space.revoke(clerk.remember("before it was added"))
    secret = webhooks(served, "POST", url=f"{receiver.url}/hook").json()["secret"]
    receiver.statuses = [500, 307]
    first, second = clerk.remember("canary"), clerk.remember("canary too")
    space.revoke(first, note="canary")
    space.suspend(second)
    until(lambda: len(receiver.taken) == 2)
    assert told(receiver) == [("withheld", [first.id]), ("suspended", [second.id])]
    assert "canary" not in repr(receiver.attempts)
    paths, headers, bodies = zip(*receiver.attempts, strict=True)
    assert paths == ("/hook",) * 4  # The redirect was not followed.
    ids = [each["webhook-id"] for each in headers]
    assert ids[0] == ids[1] == ids[2] != ids[3]
    for each, body in zip(headers, bodies, strict=True):
        Webhook(secret).verify(body, each)
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(bodies[0], headers[3])


def test_one_gateway_sends_and_another_carries_on(serve, receiver, until, monkeypatch):
    monkeypatch.setattr(queries, "CLAIM_SECONDS", 3.0)
    first = serve(webhooks_to=[receiver.url])
    webhooks(first, "POST", url=receiver.url, types=["committed"])
    ids = [first.open().space("shop").agent("a").remember("one").id]
    until(lambda: receiver.taken)
    second = serve(webhooks_to=[receiver.url])
    agent = second.open().space("shop").agent("a")
    ids.append(agent.remember("two").id)
    until(lambda: len(receiver.taken) == 2)
    receiver.statuses = [503] * 10_000
    ids.append(agent.remember("three").id)
    until(lambda: len(receiver.attempts) > 2)
    first.server.stop()
    until(lambda: first.server.lifespan.shutdown_event.is_set())
    receiver.statuses = []
    until(lambda: len(receiver.taken) == 3)
    assert told(receiver) == [("committed", [each]) for each in ids]


def test_a_deletion_is_the_last_message(serve, receiver, until):
    served = serve(webhooks_to=[receiver.url])
    served.open().space("shop").trust("a", 1)
    webhooks(served, "POST", url=receiver.url)
    served.open().delete_space("shop")
    until(lambda: not served.gateway.webhooks.ids())
    assert told(receiver) == [("space_deleted", [])]


def test_the_command_adds_lists_and_removes(serve, receiver, run, until):
    served = serve(webhooks_to=[receiver.url])
    record = served.open().space("shop").agent("a").remember("old")
    where = ("--ledger", served.url, "--space", "shop")
    assert "no change has" in run("webhook", "add", receiver.url, "--type", "x", *where, code=2)
    secret = run("webhook", "add", receiver.url, "--type", "committed", "--after", 0, *where)
    until(lambda: told(receiver) == [("committed", [record.id])])
    (listed,) = run("webhook", "list", "--json", *where)
    assert secret not in repr(listed)
    run("webhook", "remove", listed["id"], *where[:3], "other", code=3)
    assert run("webhook", "remove", listed["id"], "--json", *where) == []


def test_only_the_spaces_operator_adds_one_and_only_to_an_allowed_address(serve, receiver):
    served = serve(webhooks_to=["https://hooks.example"])
    for token, status in [
        (served.token(["shop"]), 403),
        (served.token(["shop"], agent="a"), 403),
        (served.token(["shop"], subscriber=True), 403),
        (served.token(["other"]), 404),
    ]:
        assert webhooks(served, "POST", token=token, url=receiver.url).status_code == status
    assert served.gateway.webhooks.ids() == receiver.attempts == []


def test_a_webhook_stops_when_its_address_is_no_longer_allowed(serve, receiver, until, caplog):
    with Receiver() as another:
        served = serve(webhooks_to=[another.url])
        served.open().space("shop").agent("a").remember("one")
        served.gateway.webhooks.add("shop", AddWebhook(url=receiver.url, types=("committed",)), 0)
        until(lambda: "sends no webhooks to" in caplog.text)
    assert receiver.attempts == []


@pytest.mark.parametrize(
    ("url", "error"),
    [
        ("https://HOOKS.example:443/a?b=c", None),
        ("https://a.b.teams.example/x", None),
        ("http://hooks.example/", rescind.Forbidden),
        ("https://hooks.example:8443/", rescind.Forbidden),
        ("https://hooks.example.other.example/", rescind.Forbidden),
        ("https://myteams.example/", rescind.Forbidden),
        ("https://teams.example/", rescind.Forbidden),
        ("https://other.example/hooks.example", rescind.Forbidden),
        ("https://hooks.example@other.example/", rescind.Invalid),
        ("https://other.example#.teams.example", rescind.Invalid),
        ("https://other.example\\.teams.example/", rescind.Invalid),
        ("https://*.teams.example/", rescind.Invalid),
        ("https://hooks.example:0/", rescind.Invalid),
        ("ftp://hooks.example/", rescind.Invalid),
        ("hooks.example", rescind.Invalid),
    ],
)
def test_an_address_is_judged_without_a_look_up_or_a_connection(url, error, monkeypatch):
    monkeypatch.delattr(socket, "getaddrinfo")
    monkeypatch.delattr(socket, "socket")
    allowed = Destinations(["https://hooks.example", "https://*.teams.example"])
    if error:
        with pytest.raises(error):
            allowed.check(url)
    else:
        assert allowed.check(url) == httpx.URL(url)


@pytest.mark.parametrize("origin", ["*", "http://*.example", "https://a.example/path", "https://*"])
def test_an_allowance_that_is_not_an_origin_is_refused(origin):
    with pytest.raises(rescind.Invalid):
        Destinations([origin])
