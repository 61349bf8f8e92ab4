"""Hosted models, against the replies that OpenAI, Azure and Anthropic document."""

import time
from email.utils import formatdate

import pytest

import rescind
from rescind._client import model_api
from rescind.models import ChatEndpoint
from rescind_services.replay import Hosted, Worker
from rescind_services.replay.backend import Request
from tests.chats import call, model, user
from tests.replay.providers import (
    claude,
    completion,
    listing,
    output_text,
    provider,
    refusal,
    response,
)

THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
PNG = "data:image/png;base64,AAAA"


@pytest.fixture
def chat(space):
    chat = space.agent("support").session("chat")
    secret = chat.add(user("My code is 4821."))
    chat.add_many([user("Who am I?"), model("4821")])
    space.revoke(secret)
    return chat


@pytest.fixture
def repair(ledger, space, chat):
    def run(answer, api="chat", **options):
        with (
            provider(answer if callable(answer) else lambda asked: answer) as server,
            Worker(ledger, Hosted(server.url, "m", "key", api=api), **options) as worker,
        ):
            [outcome] = worker.repair(space)
        return outcome, server.seen

    return run


@pytest.mark.parametrize(
    ("api", "answer", "cause"),
    [
        ("chat", completion("", "length"), "used up its 4,096 tokens"),
        ("chat", completion("<think>Hm, the", "length"), "used up"),
        ("chat", completion(None, "length", tool_calls=[call("refund")]), "used up"),
        ("chat", completion(" "), "empty"),
        ("chat", completion(None, refusal="I cannot"), "refused"),
        ("chat", completion("You are", "content_filter"), "refused"),
        ("chat", completion("You are", "abort"), "gave up"),
        ("chat", {"choices": []}, "another format"),
        ("chat", refusal(400, "too long: Who am I?"), "answered 400"),
        ("openai", response(THOUGHT, status="incomplete", reason="max_output_tokens"), "used up"),
        ("openai", response(output_text("A"), status="incomplete", reason="content_filter"), "ref"),
        ("openai", response(output_text("A"), status="failed"), "gave up"),
        ("openai", response({"role": "assistant", "content": [{"type": "refusal"}]}), "refused"),
        ("anthropic", claude({"type": "thinking", "thinking": "Hm"}, ended="max_tokens"), "used"),
        ("anthropic", claude({"type": "text", "text": "You"}, ended="refusal"), "refused"),
        ("anthropic", claude(), "empty"),
    ],
)
def test_an_empty_refused_or_cut_off_turn_is_not_committed(repair, chat, api, answer, cause):
    chat.record_setup("m", dialect="responses" if api == "openai" else None)
    outcome, _ = repair(answer, api)
    assert chat.tainted and not outcome.retry
    assert cause in chat.info().failure and "Who am I" not in chat.info().failure


def test_a_reply_that_was_cut_off_is_counted_in_the_certificate(repair):
    usage = {"prompt_tokens": 30, "completion_tokens": 2}
    usage["prompt_tokens_details"] = {"cached_tokens": 20}
    made = repair(completion("You are", "length", usage))[0].certificate
    assert (made.turns_cut_short, made.cache) == (1, "out of reach")
    assert (made.tokens_reused, made.tokens_recomputed) == (20, 12)


def test_a_memory_has_no_thinking_and_says_if_it_was_cut_off(ledger, space):
    agent = space.agent("support")
    sources = [agent.remember("She lives in Oslo"), agent.remember("Her code is 4821")]
    agent.remember("Oslo, 4821", kind="profile", parents=sources)
    space.revoke(sources[1])
    with (
        provider(lambda asked: completion("<think>Hm.</think>\nLives in", "length")) as server,
        Worker(ledger, Hosted(server.url, "m")) as worker,
    ):
        [outcome] = worker.repair(space)
    assert space.get(outcome.replacement).text == "Lives in [cut short]"


def reasoning_model(asked):
    if "max_tokens" in asked.body:
        return refusal(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    if "temperature" in asked.body:
        return refusal(400, "Unsupported value: 'temperature' does not support 0 with this model.")
    return completion("Hello")


def test_a_reasoning_model_gets_only_what_it_takes_and_is_asked_once():
    with provider(reasoning_model) as server:
        backend = Hosted(server.url, "m", "key", api="azure")
        assert backend.generate(Request([user("Hi")])).message == model("Hello")
        server.seen.clear()
        backend.generate(Request([user("Hi")]))
        [asked] = server.seen
        assert (asked.body["max_completion_tokens"], asked.body["store"]) == (4096, False)
        assert asked.headers["api-key"] == "key" and "authorization" not in asked.headers
        assert ChatEndpoint(server.url, "m", max_tokens=9)([user("Hi")]) == model("Hello")


def test_chat_endpoint_does_not_return_a_turn_that_was_all_thinking():
    with (
        provider(lambda asked: completion("", "length")) as server,
        pytest.raises(rescind.Invalid, match="raise max_tokens"),
    ):
        ChatEndpoint(server.url, "m")([user("Hi")])


@pytest.mark.parametrize("as_date", [False, True])
def test_a_short_retry_after_is_waited_for(repair, monkeypatch, as_date):
    after = formatdate(time.time() + 50, usegmt=True) if as_date else "50"
    answers, slept = [refusal(429, "slow down", ("Retry-After", after)), completion("Mia")], []
    monkeypatch.setattr(model_api.time, "sleep", slept.append)
    assert repair(lambda asked: answers.pop(0))[0].certificate
    assert 10 < max(slept) <= 50


def test_a_long_retry_after_puts_the_work_off_and_the_provider_is_left_alone(ledger, space, chat):
    with (
        provider(lambda asked: refusal(429, "quota", ("Retry-After", "3600"))) as server,
        Worker(ledger, Hosted(server.url, "m")) as worker,
    ):
        assert [outcome.retry for _ in range(2) for outcome in worker.repair(space)] == [True] * 2
    assert len(server.seen) == 1


@pytest.mark.parametrize("api", ["chat", "azure", "anthropic"])
def test_a_session_is_not_sent_to_a_provider_that_lacks_its_model(repair, space, chat, api):
    def answer(asked):
        if asked.path == "/v1/models":
            return listing("m", "theirs")
        if "theirs" not in f"{asked.path}{asked.body}":
            return refusal(404, "no such model")
        if asked.body and not asked.body["messages"]:
            return refusal(400, "no messages")
        return claude({"type": "text", "text": "Mia"}) if api == "anthropic" else completion("Mia")

    chat.record_setup("on-premises")
    _, seen = repair(answer, api)
    assert "Who am I" not in str(seen)
    assert (
        "waits for a worker that has its model, on-premises" in space.pending().sessions[0].failure
    )
    chat.rewind()
    chat.record_setup("theirs")
    secret = chat.add(user("My code is 4821."))
    chat.add_many([user("Who am I?"), model("4821")])
    space.revoke(secret)
    assert repair(answer, api)[0].certificate.model == "theirs"


def test_nothing_that_a_session_recorded_can_cause_an_effect_or_be_stored(repair, chat):
    tools = [{"type": "web_search"}, {"type": "mcp", "name": "crm"}, {"name": "look"}]
    decoding = {"store": True, "previous_response_id": "1", "reasoning_effort": "low"}
    chat.record_setup("m", tools=tools, decoding=decoding, dialect="responses")
    _, [asked] = repair(response(output_text("Mia")), "openai")
    assert [tool["name"] for tool in asked.body["tools"]] == ["look"]
    assert (asked.body["store"], asked.body["reasoning"]) == (False, {"effort": "low"})
    assert "previous_response_id" not in asked.body


def test_thinking_that_only_the_providers_store_holds_is_not_sent():
    stored = [user("Hi"), {"type": "reasoning", "id": "rs_0"}, output_text("Hello"), user("Well?")]
    with provider(lambda asked: response(output_text("Yes"))) as server:
        Hosted(server.url, "m", api="openai").generate(Request(stored, dialect="responses"))
    assert [item.get("id") for item in server.seen[0].body["input"]] == [None] * 3


BLOCK = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
PART = {"type": "image_url", "image_url": {"url": PNG}}


@pytest.mark.parametrize("image", [BLOCK, PART, {"type": "input_image", "image_url": PNG}])
@pytest.mark.parametrize(("api", "sent"), [("chat", PART), ("anthropic", BLOCK)])
def test_an_image_reaches_the_model_in_its_own_form(image, api, sent):
    with provider(lambda asked: completion("A cat") | claude()) as server:
        Hosted(server.url, "m", api=api).generate(Request([user([image])]))
    assert server.seen[0].body["messages"] == [user([sent])]
