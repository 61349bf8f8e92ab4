"""vLLM and SGLang, against a stand-in that caches and answers as their documentation says."""

import json

import pytest

import rescind
from rescind_services.replay import Worker, connect
from rescind_services.replay.backend import Request
from tests.chats import user
from tests.replay.providers import completion, listing, provider, refusal
from tests.replay.sessions import SECRET, converse, eventually, scripted


class Engine:
    """A token is a character. Prefixes are shared in whole blocks, among requests of one salt."""

    def __init__(self, block, *, reports=True, salts=True):
        self.block, self.reports, self.salts, self.blocks = block, reports, salts, set()

    def __call__(self, asked):
        if asked.path == "/v1/models":
            return listing("served", max_model_len=400)
        if asked.body["model"] != "served":
            return refusal(404, "The model does not exist.")
        salt = asked.body["cache_salt"]
        assert len(salt) <= 128 and not set(salt) & set("@/\\")
        text = json.dumps(asked.body["messages"])
        ends = range(self.block, len(text), self.block)
        blocks = {(salt if self.salts else "", text[:end]) for end in ends}
        cached = self.block * len(blocks & self.blocks)
        self.blocks |= blocks
        details = {"cached_tokens": cached} if cached and self.reports else None
        usage = {"prompt_tokens": len(text), "completion_tokens": 2}
        answer = scripted(asked.body["messages"])["content"]
        return completion(answer, usage=usage | {"prompt_tokens_details": details})

    def salts_of(self, text):
        return {salt for salt, prefix in self.blocks if text in prefix}


@pytest.fixture(params=[("vllm", 16), ("sglang", 1)], ids=lambda param: param[0])
def served(request, ledger):
    kind, block = request.param
    with provider(Engine(block)) as server, Worker(ledger, connect(kind, server.url)) as worker:
        yield worker, server


def test_the_clean_prefix_is_reused_and_the_tainted_cache_abandoned(served, space):
    worker, server = served
    agent = space.agent("support")
    secret, chat, twin = agent.remember(SECRET), agent.session("chat"), agent.session("twin")
    converse(chat, worker.model_for(space, chat), secret)
    converse(twin, worker.model_for(space, twin))
    assert len(server.answer.salts_of("Be brief")) == 2
    [tainted] = server.answer.salts_of("4821")

    space.revoke(secret)
    [outcome] = worker.repair(space)
    made = outcome.certificate
    assert chat.messages() == twin.messages()
    assert (made.model, made.mode, made.cache) == ("served", worker.backend.mode, "abandoned")
    assert made.tokens_reused > len(json.dumps(chat.messages()[:3])) - 16

    chat.add(user("Well?"))
    worker.model_for(space, chat)(chat.window())
    assert server.seen[-1].body["cache_salt"] != tainted


def test_a_reply_that_is_revoked_by_itself_is_abandoned_too(served, space):
    worker, server = served
    chat = space.agent("support").session("chat")
    converse(chat, worker.model_for(space, chat))
    before = server.seen[-1].body["cache_salt"]
    space.revoke(chat.turns()[-1])
    worker.repair(space)
    worker.model_for(space, chat)([*chat.window(), user("Well?")])
    assert server.seen[-1].body["cache_salt"] != before


def test_the_salt_of_an_erased_session_is_forgotten(served, space):
    worker, _ = served
    chat = space.agent("support").session("chat", owner="mia")
    converse(chat, worker.model_for(space, chat))
    assert worker.backend.resident()
    space.erase(owner="mia")
    eventually(lambda: not worker.backend.resident())


def test_prompts_without_a_session_share_nothing(served):
    worker, _ = served
    assert [worker.backend.generate(Request([user(SECRET)])).reused for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    ("kind", "engine", "model", "advice"),
    [
        ("vllm", {"reports": False}, None, "--enable-prompt-tokens-details"),
        ("sglang", {"reports": False}, None, "--enable-cache-report"),
        ("vllm", {"salts": False}, None, "ignores cache_salt"),
        ("vllm", {}, "other", "serves served, and not other"),
    ],
)
def test_a_server_that_is_set_up_wrongly_is_refused_at_the_start(kind, engine, model, advice):
    with provider(Engine(16, **engine)) as server, pytest.raises(rescind.Invalid, match=advice):
        connect(kind, server.url, model)
