"""The hosted back end, against transformers' own OpenAI-compatible server."""

import socket
from contextlib import suppress

import httpx
import pytest

from rescind_services.local import free_port
from rescind_services.replay import Decoding, Hosted, Worker
from rescind_services.replay.engine import Engine
from tests.replay.sessions import SECRET, converse, eventually, process, scripted

DECODING = Decoding(max_new_tokens=8)


@pytest.fixture(scope="module")
def url(tiny_folder):
    pytest.importorskip("fastapi")
    port = free_port()
    serve = ["-m", "transformers.cli.transformers", "serve", tiny_folder("llama")]
    options = ["--host", "127.0.0.1", "--port", port, "--device", "cpu", "--dtype", "float32"]

    def answers():
        assert server.poll() is None, server.stderr.read()
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success

    with process(*serve, *options, HF_HUB_OFFLINE="1") as server:
        eventually(answers)
        yield f"http://127.0.0.1:{port}/v1"


@pytest.fixture
def tainted(space):
    secret = space.agent("support").remember(SECRET)
    chat = converse(space.agent("support").session("chat"), scripted, secret)
    space.revoke(secret)
    return chat


def test_a_hosted_rebuild_equals_a_local_one(url, ledger, space, tainted, tiny_model):
    with Worker(ledger, Hosted(url, tiny_model.name), DECODING) as worker:
        [outcome] = worker.repair(space)
    assert (outcome.failure, outcome.certificate.mode) == (None, "hosted")
    with Worker(ledger, Engine(tiny_model), DECODING) as local:
        model, messages = local.model_for(space, tainted), tainted.messages()
        assert [model(messages[:4]), model(messages[:6])] == [messages[4], messages[6]]


def test_a_refusal_is_listed(url, ledger, space, tainted, tiny_model):
    with Worker(ledger, Hosted(f"{url}/wrong", tiny_model.name), DECODING) as worker:
        [outcome] = worker.repair(space)
    assert not outcome.retry
    assert "answered 404" in tainted.info().failure


def test_an_outage_is_listed_and_may_be_retried(ledger, space, tainted):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        backend = Hosted(f"http://127.0.0.1:{silent.getsockname()[1]}/v1", "any")
        with Worker(ledger, backend) as worker:
            [outcome] = worker.repair(space)
    assert outcome.retry
    assert "did not answer" in tainted.info().failure
