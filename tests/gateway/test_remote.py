"""The client, when the network or the gateway lets it down."""

import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

import rescind
from rescind._client import connections, remote
from rescind_services.gateway.server import running
from rescind_streams.embedded import Folder


class Relay(socketserver.ThreadingTCPServer):
    """Passes each request to the gateway, and may put something else in place of its answer."""

    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Relayed)
        self.gateway = ("127.0.0.1", int(url.rpartition(":")[2]))
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.instead = lambda: None


class _Relayed(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.gateway) as gateway, suppress(OSError):
            threading.Thread(target=self.forward, args=[gateway], daemon=True).start()
            while data := gateway.recv(65536):
                if data.startswith(b"HTTP/") and (other := self.server.instead()) is not None:
                    self.request.sendall(other)
                    self.request.shutdown(socket.SHUT_RDWR)
                    return
                self.request.sendall(data)

    def forward(self, gateway):
        with suppress(OSError):
            while data := self.request.recv(65536):
                gateway.sendall(data)


@pytest.fixture
def relay(served):
    with Relay(served.url) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(remote, "_FIRST_PAUSE_SECONDS", 0.001)


def answer(status, body=b""):
    return b"HTTP/1.1 %d X\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%b" % (
        (status, len(body), body)
    )


def test_everything_happens_once_though_two_answers_in_three_are_lost(served, relay):
    fates = iter([b"", answer(502), None] * 1000)
    relay.instead = lambda: next(fates)
    ran = []
    with rescind.open(relay.url) as ledger:
        space = ledger.space("shop")
        space.trust("clerk", 1)
        space.tool("hold", effect="reversible")
        chat = space.agent("clerk").session("chat")
        chat.add({"role": "user", "content": "pay me"})
        with chat.transaction() as tx:
            owed = tx.remember("owed")
        space.grant("wire", by="dana")
        paid = chat.act("pay", basis=owed, run=lambda: ran.append("pay"))
        held = chat.act("hold", basis=owed, run=lambda: ran.append("hold"))
        call = {"id": "1", "function": {"name": "mail", "arguments": "{}"}}
        chat.call(call, basis=owed, run=lambda: ran.append("mail"))
        repair = space.revoke(owed)
        space.compensate(held, run=lambda: ran.append("release"))
        assert chat.rebuild() is not None
        receipt = space.erase(owed)
    assert ran == ["pay", "hold", "mail", "release"]
    assert paid.id in repair.irreversible and owed.id in receipt.erased
    space = served.open().space("shop")
    assert len(space.grants()) == len(list(space.records(kind="belief"))) == 1
    assert not space.pending().in_doubt and space.audit().ok


def test_giving_up_names_the_key_that_makes_a_retry_safe(served, relay):
    relay.instead = lambda: b""
    with (
        rescind.open(relay.url, timeout=0.05) as ledger,
        pytest.raises(rescind.Unavailable) as lost,
    ):
        ledger.space("shop").agent("clerk").remember("once")
    space = served.open().space("shop")
    again = space.agent("clerk").remember("once", key=lost.value.key)
    assert [record.id for record in space.records()] == [again.id]


def test_a_refusal_after_a_lost_answer_does_not_claim_that_nothing_was_written(
    served, relay, quick_withdrawal
):
    issued = served.gateway.tokens.issue(spaces=None)

    def withdraw():
        relay.instead = lambda: None
        served.gateway.tokens.withdraw(issued.token.id)
        return b""

    relay.instead = withdraw
    with (
        rescind.open(relay.url, token=issued.secret) as ledger,
        pytest.raises(rescind.Unavailable, match="may have been applied"),
    ):
        ledger.space("shop").trust("bank", 1)


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (answer(200, b"<html>"), rescind.Unavailable),
        (answer(404, b"<html>"), rescind.Invalid),
        (answer(302), rescind.Invalid),
    ],
    ids=["200", "404", "302"],
)
def test_another_kind_of_server_is_named_as_such(relay, reply, error):
    relay.instead = lambda: reply
    with rescind.open(relay.url) as ledger, pytest.raises(error, match="as a gateway does"):
        ledger.spaces()


def test_a_call_rides_out_a_restart(tmp_path):
    with closing(Folder(tmp_path)) as folder, ThreadPoolExecutor() as pool:
        with running(folder) as url:
            ledger = rescind.open(url)
            clerk = ledger.space("shop").agent("clerk")
            first = clerk.remember("before")
        second = pool.submit(clerk.remember, "after", parents=[first])
        with running(folder, int(url.rpartition(":")[2])), ledger:
            assert second.result().parents == (first.id,)
    with pytest.raises(rescind.Invalid, match="closed"):
        clerk.recall("before")


def test_a_gateway_that_was_never_there_is_named(monkeypatch):
    monkeypatch.setattr(remote, "_FIRST_CONTACT_SECONDS", 0.05)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with (
            rescind.open(url, timeout=3600) as ledger,
            pytest.raises(rescind.Unavailable, match=url),
        ):
            ledger.spaces()


def test_loopback_does_not_go_through_the_environments_proxy(served, relay, monkeypatch):
    relay.instead = lambda: answer(403)
    for name in ("HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, relay.url)
    assert served.open().spaces() == []


def test_another_host_goes_through_the_environments_proxy(relay, monkeypatch):
    monkeypatch.setenv("http_proxy", relay.url)
    monkeypatch.setenv("no_proxy", "direct.invalid")
    relay.instead = lambda: answer(200, b'["by way of the proxy"]')
    with rescind.open("http://gateway.invalid") as ledger:
        assert ledger.spaces() == ["by way of the proxy"]
    assert connections._proxy_for(httpx.URL("http://direct.invalid:8750")) is None
    monkeypatch.setenv("http_proxy", "ftp://me:canary@proxy.invalid")
    with pytest.raises(rescind.Invalid, match="HTTP_PROXY") as refused:
        rescind.open("http://gateway.invalid")
    assert "canary" not in str(refused.value)


def test_calls_in_turn_share_one_connection(relay, monkeypatch):
    accepted = []
    monkeypatch.setattr(relay, "verify_request", lambda _, peer: accepted.append(peer) or True)
    with rescind.open(relay.url) as ledger:
        for text in "abc":
            ledger.space("shop").agent("clerk").remember(text)
    assert len(accepted) == 1


def test_bad_addresses_and_tokens_fail_at_once_without_being_repeated(served):
    host = served.url.removeprefix("http://")
    for url in [f"ftp://{host}", "http://", f"http://me:canary@{host}", f"http://{host}?t=canary"]:
        with pytest.raises(rescind.Invalid) as refused:
            rescind.open(url)
        assert "canary" not in str(refused.value)
    for token in ["canary\r\nX-Other: 1", "canäry", b"canary"]:
        with pytest.raises(rescind.Invalid, match="not a token"):
            rescind.open(served.url, token=token)


def test_a_gateway_that_never_answers_is_given_up_at_the_timeout(monkeypatch):
    monkeypatch.setattr(connections, "_ANSWER_SECONDS", 3600)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with rescind.open(url, timeout=0.2) as ledger, pytest.raises(rescind.Unavailable):
            ledger.space("shop").audit()
