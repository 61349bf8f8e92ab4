"""Every history that a mix of calls leaves is accepted by its provider, on its own client."""

import random
from contextlib import contextmanager
from functools import partial

import pytest

from rescind_schema import messages
from rescind_services.replay import Hosted, Worker
from tests.replay import standins
from tests.replay.providers import provider
from tests.replay.standins import TOOL

RULES = "Be brief."


def claude(url, chat, model):
    client = pytest.importorskip("anthropic").Anthropic(base_url=url[:-3], api_key="key")
    tools = [{"name": "look", "input_schema": TOOL["parameters"]}]
    chat.record_setup(model, instructions=RULES, tools=tools, api="anthropic")
    create = partial(client.messages.create, model=model, system=RULES, tools=tools, max_tokens=99)
    return lambda prompt: create(messages=prompt)


def gpt(url, chat, model):
    client = pytest.importorskip("openai").OpenAI(base_url=url, api_key="key")
    tools = [{"type": "function", **TOOL}]
    chat.record_setup(model, tools=tools, dialect="responses")
    create = partial(client.responses.create, model=model, tools=tools, store=False)
    return lambda prompt: create(input=prompt).output


def compatible(url, chat, model):
    client = pytest.importorskip("openai").OpenAI(base_url=url, api_key="key")
    chat.record_setup(model, tools=(tools := [{"type": "function", "function": TOOL}]))
    create = partial(client.chat.completions.create, model=model, tools=tools)
    return lambda prompt: create(messages=prompt).choices[0].message


def gemini(url, chat, model):
    client = pytest.importorskip("google.genai").Client(
        api_key="key", http_options={"base_url": url[:-3]}
    )
    chat.record_setup(model, tools=[TOOL], api="gemini")

    def ask(prompt):
        return client.models.generate_content(model=model, contents=prompt).candidates[0].content

    return ask


#: The stand-in, an agent's way to ask it, the dialect, and a worker's `--api`.
AGENTS = {
    "claude": (standins.Claude, claude, "anthropic", "anthropic"),
    "gpt": (standins.GPT, gpt, "responses", "openai"),
    "gemini": (standins.Gemini, gemini, "gemini", "chat"),
    "gemini-chat": (standins.Gemini, compatible, "chat", "chat"),
    "deepseek": (standins.DeepSeek, compatible, "chat", "chat"),
}


class Application:
    def __init__(self, space, ask, dialect, worker, seed):
        self.space, self.chat = space, space.session("chat")
        self.ask, self.dialect, self.worker, self.dice = ask, dialect, worker, random.Random(seed)

    def say(self, role, text):
        return self.chat.add_many(messages.say(self.dialect, role, text))

    def converse(self, limit=None):
        self.say("user", f"{self.dice.choice(['Look up', 'Note'])} {self.dice.random()}")
        while True:
            turn = messages.model_turn(self.ask(self.chat.window(limit)), self.dialect)
            self.chat.add_many(turn)
            if not (calls := [call for message in turn for call in messages.calls(message)]):
                return
            self.chat.add_many(messages.answer(call, "Found.") for call in calls)

    def converse_in_a_window(self):
        self.converse(self.dice.randint(1, 6))

    def compact(self):
        self.chat.compact(self.ask)

    def reply_twice(self):
        self.converse()
        self.say("assistant", "Anything else?")

    def edit(self):
        history = self.chat.messages()
        at = self.dice.choice([at for at, m in enumerate(history) if messages.role(m) == "user"])
        text = f"{messages.said(history[at])} again"
        history[at : at + 1] = messages.say(self.dialect, "user", text)
        self.chat.revise(history)

    def revoke(self):
        self.converse()
        self.space.revoke(self.dice.choice(self.chat.turns()[1:]))

    def rebuild(self):
        self.revoke()
        self.chat.rebuild(self.ask)

    def rebuild_without_a_model(self):
        self.revoke()
        self.chat.rebuild()

    def rebuild_by_a_worker(self):
        self.revoke()
        assert [outcome.failure for outcome in self.worker.repair(self.space)] == [None]


STEPS = [
    *("converse", "converse_in_a_window", "compact", "reply_twice", "edit"),
    *("rebuild", "rebuild_without_a_model", "rebuild_by_a_worker"),
]


@contextmanager
def application(ledger, space, name, seed):
    kind, connect, dialect, api = AGENTS[name]
    space.tool("look", effect="read")
    with (
        provider(standin := kind()) as server,
        Worker(ledger, Hosted(server.url, standin.model, api=api), memories=False) as worker,
    ):
        ask = connect(server.url, space.agent("desk").session("chat"), standin.model)
        app = Application(space, ask, dialect, worker, seed)
        app.broken = standin.broken
        yield app


@pytest.mark.parametrize("seed", [0, 6])
@pytest.mark.parametrize("name", AGENTS)
def test_a_seeded_mix_breaks_no_rule(ledger, space, name, seed):
    with application(ledger, space, name, seed) as app:
        app.converse()
        for step in app.dice.sample(STEPS * 2, 10):
            getattr(app, step)()
            app.converse()
    assert app.broken == []


def test_thinking_stays_for_as_long_as_its_prefix_does(ledger, space):
    with application(ledger, space, "claude", 0) as app:
        app.converse()
        for rebuild in (partial(app.chat.rebuild, app.ask), partial(app.worker.repair, space)):
            secret = app.say("user", "Code 4821")
            app.converse()
            space.revoke(secret)
            rebuild()
            spoken = [message for message in app.chat.window() if message["role"] == "assistant"]
            assert all(message["content"][0]["type"] == "thinking" for message in spoken)
        app.compact()
        app.converse()
        assert ["thinking" in repr(app.chat.window()[at]) for at in (1, -1)] == [False, True]


def test_the_stand_in_notices_thinking_that_was_kept(ledger, space, monkeypatch):
    monkeypatch.setattr(messages, "unbound", lambda message: [message])
    with application(ledger, space, "claude", 0) as app:
        app.converse()
        app.compact()
        with pytest.raises(pytest.importorskip("anthropic").BadRequestError):
            app.converse()
    assert app.broken == ["thinking is bound to a different conversation"]


@pytest.mark.parametrize("kind", ["program", "clock_call", "not_yet_invented"])
def test_reasoning_stays_with_an_item_of_any_type(space, kind):
    chat = space.agent("desk").session("chat")
    items = [{"type": "reasoning", "id": "rs_1"}, {"type": kind, "call_id": "c1"}]
    chat.add_many(items := [{"role": "user", "content": "Well?"}, *items])
    assert chat.window() == items and chat.window(1) == items[1:]
