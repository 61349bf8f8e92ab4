"""A worker rebuilds an agent's session, and the agent's own runner or client goes on with it.

Both talk to one stand-in for the provider, which refuses a transcript where the real one would.
"""

import asyncio
import json
from itertools import count, pairwise

import pytest

from rescind_services.replay import Hosted, Worker
from tests.chats import user
from tests.replay.providers import claude, listing, output_text, provider, refusal, response

RULES = "You are the weather desk."
NUMBERS = count()


def answer_to(body):
    return "Snow at 4821." if "4821" in json.dumps(body) else "Snow."


def openai_api(asked):
    if asked.body is None:
        return listing("thinker")
    items, number = asked.body["input"], next(NUMBERS)
    kinds = [item.get("type", "message") for item in items]
    called, answered = (
        [item["call_id"] for item in items if item.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    )
    orphan = any(a == "reasoning" and b != "function_call" for a, b in pairwise([*kinds, None]))
    if called != answered or orphan or "tool_calls" in str(items):
        return refusal(400, "malformed input")
    if RULES not in json.dumps(asked.body) or asked.body["tools"][0]["name"] != "weather":
        return response(output_text("I do not know what I am for."))
    if kinds[-1] == "function_call_output":
        return response(output_text(answer_to(items), f"msg_{number}"))
    thought = {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "x"}
    calling = {"type": "function_call", "name": "weather", "arguments": '{"city": "Oslo"}'}
    return response(thought, calling | {"id": f"fc_{number}", "call_id": f"call_{number}"})


def anthropic_api(asked):
    if asked.body is None:
        return {"id": "thinker", "type": "model"}
    turns = asked.body["messages"]

    def ids(turn, field):
        return [b[field] for b in turn["content"] if isinstance(b, dict) and field in b]

    for turn, following in pairwise([*turns, user("")]):
        calling = ids(turn, "id")
        if (
            turn.keys() != {"role", "content"}
            or turn["role"] not in ("user", "assistant")
            or calling != ids(following, "tool_use_id")
            or (calling and not ids(turn, "signature"))
            or "temperature" in asked.body
        ):
            return refusal(400, "malformed messages")
    if asked.body.get("system") != RULES or "input_schema" not in asked.body["tools"][0]:
        return claude({"type": "text", "text": "I do not know what I am for."})
    if ids(turns[-1], "tool_use_id"):
        return claude({"type": "text", "text": answer_to(turns)})
    calling = {"type": "tool_use", "name": "weather", "input": {"city": "Oslo"}}
    thought = {"type": "thinking", "thinking": "I should look.", "signature": "x"}
    return claude(thought, calling | {"id": f"toolu_{next(NUMBERS)}"}, ended="tool_use")


def rebuild(ledger, space, server, api):
    with Worker(ledger, Hosted(server.url, "another", "key", api=api)) as worker:
        [outcome] = worker.repair(space)
    assert outcome.failure is None
    assert (outcome.certificate.model, outcome.certificate.calls_replayed) == ("thinker", 1)


def test_an_anthropic_session(ledger, space):
    anthropic = pytest.importorskip("anthropic")
    tools = [{"name": "weather", "input_schema": {"type": "object"}}]
    decoding = {"max_tokens": 2048, "thinking": {"type": "enabled", "budget_tokens": 1024}}
    chat, looked = space.agent("desk").session("chat"), []

    def ask(client, question):
        chat.add(user(question))
        chat.record_setup("thinker", instructions=RULES, tools=tools, decoding=decoding)
        while True:
            reply = client.messages.create(
                model="thinker", system=RULES, tools=tools, messages=chat.window(), **decoding
            )
            chat.add({"role": "assistant", "content": reply.content})
            if reply.stop_reason != "tool_use":
                return reply.content[0].text
            chat.call(reply.content[-1], run=lambda city: looked.append(city) or "snow")

    space.tool("weather", effect="read")
    with provider(anthropic_api) as server:
        client = anthropic.Anthropic(base_url=server.url.removesuffix("/v1"), api_key="key")
        secret = chat.add(user("My code is 4821."))
        assert ask(client, "Weather?") == "Snow at 4821."
        space.revoke(secret)
        rebuild(ledger, space, server, "anthropic")
        assert chat.messages()[-1]["content"] == [{"type": "text", "text": "Snow."}]
        assert looked == ["Oslo"]
        assert ask(client, "And now?") == "Snow."


def test_an_agents_sdk_session(ledger, space):
    agents, openai = pytest.importorskip("agents"), pytest.importorskip("openai")
    from rescind import openai_agents

    @agents.function_tool
    def weather(city: str) -> str:
        return "snow"

    async def converse(server):
        client = openai.AsyncOpenAI(base_url=server.url, api_key="key")
        thinker = agents.OpenAIResponsesModel("thinker", client)
        session = openai_agents.Session(chat := space.agent("desk").session("chat"))
        desk = agents.Agent("desk", instructions=RULES, tools=[weather], model=thinker)
        agent, config = session.bind(desk), agents.RunConfig(tracing_disabled=True)

        async def ask(question):
            run = agents.Runner.run(agent, question, session=session, run_config=config)
            return (await run).final_output

        secret = chat.add(user("My code is 4821."))
        assert await ask("Weather?") == "Snow at 4821."
        space.revoke(secret)
        rebuild(ledger, space, server, "openai")
        kinds = [item.get("type") for item in chat.messages()]
        assert kinds == [None, "reasoning", "function_call", "function_call_output", "message"]
        assert chat.messages()[-1]["content"][0]["text"] == "Snow."
        assert await ask("And now?") == "Snow."

    space.tool("weather", effect="read")
    with provider(openai_api) as server:
        asyncio.run(converse(server))
