"""The back end for llama.cpp, against a real llama-server."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import rescind
from benchmarks.forgetting.conversing import key, system, user
from rescind.models import ChatEndpoint
from rescind_services.replay import Decoding, Worker, connect
from rescind_services.replay.backend import Request
from tests.replay import llama
from tests.replay.sessions import eventually, process, read_until

pytestmark = pytest.mark.model

RULES = "You are Mia's assistant. Answer in one short sentence."
SECRET = "Mia's door code is 4821."
TOKEN = "only-for-this-test"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    slots = tmp_path_factory.mktemp("slots")
    with llama.server("--cache-ram", 0, "--slot-save-path", slots) as address:
        yield address


def talk(chat, model, memory=None):
    chat.record_setup("smol", instructions=RULES, decoding={"max_tokens": 14})
    for question in ("Good morning.", "What is Mia's door code?"):
        chat.add(user(question))
        chat.add(model(chat.window()))
        if memory and len(chat.messages()) == 2:
            chat.add(system(memory.text), parents=[memory])
    return [system(RULES), *chat.messages()]


def cached_text(url, messages):
    """How much of a prompt an outsider finds cached, in whichever slot is most like it."""
    with httpx.Client(base_url=url.removesuffix("/v1"), timeout=240) as server:
        text = server.post("/apply-template", json={"messages": messages}).json()["prompt"]
        tokens = server.post("/tokenize", json={"content": text}).json()["tokens"]
        probe = server.post("/v1/chat/completions", json={"messages": messages, "max_tokens": 1})
        count = probe.json()["usage"]["prompt_tokens_details"]["cached_tokens"]
        return server.post("/detokenize", json={"tokens": tokens[:count]}).json()["content"]


def test_a_revocation_over_http_ends_in_the_twin_with_nothing_left_cached(url, gateway_address):
    command = ["-m", "rescind_services.cli", "replay", "--follow", "--listen", 0, "--json"]
    command += ["--ledger", gateway_address["where"], "--space", "llama"]
    command += ["--endpoint", url, "--api", "llama.cpp"]
    secrets = {"RESCIND_TOKEN": gateway_address["token"], "RESCIND_WORKER_TOKEN": TOKEN}
    with rescind.open(**gateway_address) as ledger:
        space = ledger.space("llama")
        agent = space.agent("assistant")
        secret, chat = agent.remember(SECRET), agent.session("chat")
        with process(*command, **secrets) as worker:
            turns = read_until(worker.stderr, "Serving turns at").split()[-1]

            def model(session):
                where = {"space": space.name, "session": session}
                return ChatEndpoint(turns, "any", api_key=TOKEN, metadata=where)

            told = talk(chat, model("chat"), secret)
            assert "4821" in told[-1]["content"]
            assert SECRET in cached_text(url, told[:-1]), "or the probe below proves nothing"

            space.revoke(secret)
            made = json.loads(worker.stdout.readline())["certificate"]
            assert (made["mode"], made["cache"]) == ("llama.cpp", "dropped")
            assert made["tokens_reused"] > 30
            assert [system(RULES), *chat.messages()] == talk(agent.session("twin"), model("twin"))
            found = cached_text(url, told[:-1])
            assert "Good morning." in found and "door" not in found


def test_a_worker_that_does_not_rebuild_still_drops_what_was_revoked(url, ledger, space):
    agent = space.agent("assistant")
    secret, chat = agent.remember(SECRET), agent.session("chat")
    with Worker(ledger, connect("llama.cpp", url)) as worker:
        told = talk(chat, worker.model_for(space, chat), secret)
        retain, fates = worker.backend.retain, []
        worker.backend.retain = lambda *given: fates.append(retain(*given))
        space.revoke(secret)
        eventually(lambda: fates)
        found = cached_text(url, told[:-1])
        assert "Good morning." in found and "door" not in found
    assert cached_text(url, told[:2]) == ""


def test_more_sessions_than_slots_share_nothing(url):
    backend = connect("llama.cpp", url)

    def reused(name):
        return backend.generate(Request([system("Hi")], name and key(name), Decoding(1))).reused

    with ThreadPoolExecutor(llama.SLOTS + 2) as pool:
        assert not any(pool.map(reused, [*"abcde", None, None]))
    assert not reused("f") and reused("f")
    assert backend.retain(key("f"), []) == "dropped" and not reused("f")
    backend.close()


@pytest.mark.parametrize("option", ["--slot-save-path", "--cache-ram 0"])
def test_a_server_that_cannot_forget_is_refused_at_the_start(option, tmp_path):
    others = ["--slot-save-path", tmp_path] if option == "--cache-ram 0" else []
    with llama.server(*others) as address, pytest.raises(rescind.Invalid, match=option):
        connect("llama.cpp", address)
