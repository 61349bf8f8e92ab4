"""What an application changes in a history that it keeps counts, also after a worker's rebuild."""

import json
import random
import re
from functools import partial
from itertools import count

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic_ai import DeferredToolRequests
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import ModelMessagesTypeAdapter

from rescind.langchain import Middleware
from rescind.langgraph import Saver
from rescind_schema import messages
from tests.integrations.crew import AgentsSdk, LangChain, Plain, PydanticAi
from tests.integrations.frameworks import Model

pytestmark = pytest.mark.anyio
SECRET, ADDRESS = "My door code is 4821.", "kim@shop.example"
SAID = [f"Question 1: write to {ADDRESS}", SECRET, "Question 2: look me up", "Question 3: hello"]
KEEPS = ["all", pytest.param("new", marks=pytest.mark.slow), "bare"]


def customer(number: int) -> str:
    """Look a customer up."""
    return f"Customer {number} is at {ADDRESS}"


def telltale(turns):
    """Its reply gives away whatever it was shown."""
    said = " ".join(map(messages.text, turns))
    if messages.text(turns[-1]).endswith("look me up"):
        return [("customer", {"number": 7})]
    number = re.findall(r"Question (\d+)", f"Question 0 {said}")[-1]
    return " ".join([f"Answer {number} is", *(word for word in (ADDRESS, "4821") if word in said)])


def worker(prompt):
    if isinstance(thought := telltale(prompt), str):
        return messages.say("pydantic-ai", "assistant", thought)
    part = {"part_kind": "tool-call", "tool_name": "customer", "tool_call_id": "again"}
    return {"kind": "response", "parts": [part | {"args": thought[0][1]}]}


class App:
    """It stores `all_messages`, adds up `new_messages`, or does that and keeps no marks."""

    def __init__(self, space, keeps):
        space.tool("customer", effect="read")
        self.space, self.keeps, self.stored = space, keeps, []
        self.member = PydanticAi(space, "desk", telltale, [customer])

    async def say(self, text):
        history = ModelMessagesTypeAdapter.validate_python(self.stored)
        run = await self.member.agent().run(text, conversation_id="chat", message_history=history)
        if self.keeps == "all":
            self.stored = json.loads(run.all_messages_json())
        else:
            self.stored += json.loads(run.new_messages_json())
        if self.keeps == "bare":
            self.stored = [{"kind": m["kind"], "parts": m["parts"]} for m in self.stored]

    def take_back(self, how, text=SECRET):
        getattr(self.space, how)([t for t in self.space.records(kind="turn") if t.text == text])

    def rebuild(self):
        assert self.space.session("chat").rebuild(worker, tools={"customer": customer})

    def place(self, words):
        return next(at for at, said in enumerate(self.stored) if words in messages.text(said))

    def replace(self, old, new):
        self.stored = json.loads(json.dumps(self.stored).replace(old, new))

    def shown(self):
        return [text for text in self.member.prompts[-1] if not text.startswith("customer")]


def redact(app):
    app.replace(ADDRESS, "[address]")


def edit(app):
    app.replace("3: hello", "3: hello again")


def remove(app):
    del app.stored[app.place("Question 2") : app.place("Question 3")]


def go_back(app):
    del app.stored[app.place("Question 3") :]


def strip_tools(app):
    app.stored = [m for m in app.stored if not (messages.calls(m) or messages.results(m))]


def add_note(app):
    note = messages.say("pydantic-ai", "user", "Note: she is a regular")
    app.stored[app.place("Question 3") : app.place("Question 3")] = note


def nothing(app):
    pass


@pytest.mark.parametrize("keeps", KEEPS)
@pytest.mark.parametrize(
    ("change", "how"),
    [
        *((each, "revoke") for each in (redact, edit, remove, go_back, strip_tools, add_note)),
        *((each, "erase") for each in (redact, remove, strip_tools, nothing)),
    ],
)
async def test_a_change_survives_a_rebuild_and_brings_nothing_back(ledger, keeps, change, how):
    app, twin = (App(ledger.space(name), keeps) for name in ("app", "twin"))
    for text in SAID:
        await app.say(text)
        if text != SECRET:
            await twin.say(text)
    app.take_back(how)
    app.rebuild()
    change(app), change(twin)
    for text in ("Question 4: hello", "Question 5: hello"):
        asked = len(app.member.prompts)
        await app.say(text), await twin.say(text)
        assert (app.shown(), len(app.member.prompts)) == (twin.shown(), asked + 1)
    assert app.space.audit().ok


@pytest.mark.parametrize(
    "seed", [5, 9, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (8, 13, 29, 31, 39))]
)
async def test_a_seeded_mix_of_changes_survives_two_rebuilds(ledger, seed):
    async def ask(text):
        asked.append(number := next(numbers))
        for each in (app, twin):
            await each.say(f"Question {number}: {text}")

    def change(each, kind, number):
        if kind == "redact":
            redact(each)
        elif kind == "edit":
            each.replace(f"Question {number}:", f"Question {number}: please")
        elif kind == "remove":
            del each.stored[start := each.place(f"Question {number}:")]
            while each.stored[start:] and messages.voice(each.stored[start]) != "input":
                del each.stored[start]

    dice, numbers, asked = random.Random(seed), count(1), []
    app, twin = (App(ledger.space(name), ["all", "new", "bare"][seed % 3]) for name in "at")
    for secret in (SECRET, f"{SECRET} Really."):
        secret_at = dice.randrange(3)
        for at in range(3):
            if at == secret_at:
                await app.say(secret)
            await ask(dice.choice(["look me up", "hello", f"write to {ADDRESS}"]))
        app.take_back(["revoke", "erase"][seed % 2], secret)
        app.rebuild()
        for kind in dice.sample(["redact", "remove", "edit", "none"], 2):
            number = dice.choice(asked)
            change(app, kind, number), change(twin, kind, number)
            if kind == "remove":
                asked.remove(number)
        await ask("hello")
        shown, twins = app.member.shown(), twin.member.shown()
        assert "4821" not in shown and (ADDRESS in twins or ADDRESS not in shown)
        assert re.findall("Question.*", shown) == re.findall("Question.*", twins)
    assert app.space.audit().ok


@pytest.mark.parametrize("keeps", KEEPS)
@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize("rebuilt", [False, True])
async def test_a_redaction_survives_in_a_session_that_is_tainted(space, keeps, how, rebuilt):
    app = App(space, keeps)
    for text in ("Never mind.", SAID[0], SECRET, SAID[3]):
        await app.say(text)
    if rebuilt:
        app.take_back(how, "Never mind.")
        app.rebuild()
    app.take_back(how)
    redact(app)
    asked = len(app.member.prompts)
    await app.say("Question 4: hello")
    assert not re.search(f"4821|{ADDRESS}", str(app.member.prompts[asked:]))
    assert "Question 1: write to [address]" in app.shown()
    assert space.audit().ok


@pytest.mark.parametrize("how", ["revoke", "erase"])
async def test_an_edit_or_a_summary_of_what_was_taken_back_is_not_shown(space, how):
    app = App(space, "bare")
    for text in SAID:
        await app.say(text)
    app.take_back(how)
    app.rebuild()
    app.stored.insert(app.place(SECRET), *messages.say("pydantic-ai", "user", "A note"))
    app.replace("My door code is", "The code is still")
    await app.say("Question 4: hello")
    assert "4821" not in app.member.shown()
    summary = messages.say("pydantic-ai", "user", "In short: a Question, and the code 4821")
    app.stored[: app.place("Question 4")] = summary
    await app.say("Question 5: hello")
    assert "4821" not in app.member.shown()


@pytest.mark.parametrize("keeps", KEEPS)
@pytest.mark.parametrize("how", ["revoke", "erase"])
async def test_a_summary_made_after_a_rebuild_is_written_again_and_only_once(space, keeps, how):
    app = App(space, keeps)
    for text in SAID:
        await app.say(text)
    app.take_back(how)
    app.rebuild()
    summary = messages.say("pydantic-ai", "user", "In short: a Question, and the code 4821")
    app.stored[: app.place("Question 3")] = summary
    asked = len(app.member.prompts)
    for text in ("Question 4: hello", "Question 5: hello", "Question 6: hello"):
        await app.say(text)
        assert app.member.shown().startswith(f"Answer 2 is {ADDRESS}\n{SAID[3]}")
    prompts = app.member.prompts[asked:]
    assert ["Question 1" in str(prompt) for prompt in prompts] == [True] + [False] * 4
    assert "4821" not in str(prompts) and space.audit().ok


@pytest.mark.parametrize("keeps", KEEPS)
@pytest.mark.parametrize("how", ["revoke", "erase"])
async def test_a_branch_that_was_left_before_a_rebuild_is_taken_up_clean(ledger, keeps, how):
    app, twin = (App(ledger.space(name), keeps) for name in ("app", "twin"))
    branches = {}
    for each in (app, twin):
        for text in (text for text in SAID if each is app or text != SECRET):
            await each.say(text)
        branches[each] = list(each.stored)
        del each.stored[each.place("Question 2") :]
        await each.say("Question 9: never mind")
    app.take_back(how)
    app.rebuild()
    asked = len(app.member.prompts)
    app.stored, twin.stored = branches.values()
    for text in ("Question 4: hello", "Question 5: hello"):
        await app.say(text), await twin.say(text)
        assert app.shown() == twin.shown()
    assert "4821" not in str(app.member.prompts[asked:]) and app.space.audit().ok


@pytest.mark.parametrize("keeps", KEEPS)
@pytest.mark.parametrize("when", ["before the erasure", "before a rebuild", "after one"])
@pytest.mark.parametrize("mask", ["someone", pytest.param("", marks=pytest.mark.slow)])
async def test_an_erasure_does_not_undo_the_redaction_of_a_result(space, keeps, when, mask):
    app = App(space, keeps)
    for text in SAID[1:]:
        await app.say(text)
    if when == "before the erasure":
        app.replace(ADDRESS, mask)
        await app.say("Question 4: hello")
    app.take_back("erase")
    if when == "after one":
        app.rebuild()
    app.replace(ADDRESS, mask)
    asked = len(app.member.prompts)
    for text in ("Question 5: hello", "Question 6: hello"):
        await app.say(text)
        assert "Customer 7 is at [removed]" in app.shown()
    assert not re.search(f"4821|{ADDRESS}", str(app.member.prompts[asked:])) and space.audit().ok


@pytest.mark.parametrize("redacted", [False, True])
async def test_a_rebuild_with_no_copy_does_not_fetch_a_redacted_result_again(space, redacted):
    app = App(space, "all")
    for text in SAID[1:]:
        await app.say(text)
    if redacted:
        redact(app)
    await app.say("Question 4: hello")
    app.take_back("erase")
    app.rebuild()
    assert (ADDRESS in str(space.session("chat").messages())) != redacted


@pytest.mark.parametrize("emptied_by", ["clear_session", "pop_item"])
@pytest.mark.parametrize("summarised", [False, True])
async def test_agents_sdk_items_that_were_read_before_a_rebuild(space, emptied_by, summarised):
    member = AgentsSdk(space, "desk", telltale)
    for text in (SAID[0], SECRET, SAID[3]):
        await member.ask(text, "chat")
    session = member.session("chat")
    items = json.loads(json.dumps(await session.get_items()).replace(ADDRESS, "[address]"))
    space.revoke(session.chat.turns()[2])
    space.session("chat").rebuild(lambda turns: {"role": "assistant", "content": telltale(turns)})
    for _ in items:
        await getattr(session, emptied_by)()
    summary = [{"role": "user", "content": "In short: a Question, and the code 4821"}]
    await session.add_items(summary if summarised else items)
    await member.ask("Question 4: hello", "chat")
    assert "4821" not in member.shown()
    if summarised:
        assert member.prompts[-1] == [f"Answer 3 is {ADDRESS}", "Question 4: hello"]
    else:
        assert SAID[3] in member.shown() and ADDRESS not in member.shown()
    assert space.audit().ok


@pytest.mark.parametrize("kept_in", ["application", "checkpointer", "saver"])
@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize("is_node", [False, True])
@pytest.mark.parametrize("removes", [pytest.param(False, marks=pytest.mark.slow), True])
async def test_langchain_messages_that_were_read_before_a_rebuild(
    space, kept_in, how, is_node, removes
):
    member, config = LangChain(space, "desk", telltale), {"configurable": {"thread_id": "chat"}}
    savers = {"checkpointer": InMemorySaver(), "saver": Saver(space, InMemorySaver())}
    middleware, saver = [Middleware(space, agent="desk")], savers.get(kept_in)
    agent = create_agent(
        Model(think=member.think), middleware=middleware, checkpointer=None if is_node else saver
    )
    if is_node:
        graph = StateGraph(MessagesState).add_node("desk", agent).add_edge(START, "desk")
        agent = graph.compile(checkpointer=saver)
    history = []
    for text in (SAID[0], *["Question 2: forget it"] * removes, SECRET, SAID[3]):
        history = agent.invoke({"messages": [*([] if saver else history), text]}, config)[
            "messages"
        ]
    getattr(space, how)(space.session("chat").turns()[-4])
    space.session("chat").rebuild(lambda turns: AIMessage(telltale(turns)))
    for message in history:
        message.content = message.content.replace(ADDRESS, "[address]")
    gone = [history.pop(2) for _ in range(2 * removes)]
    if saver:
        edits = [m for m in history if "[address]" in m.content]
        agent.update_state(config, {"messages": [*(RemoveMessage(m.id) for m in gone), *edits]})
    agent.invoke({"messages": [*([] if saver else history), "Question 4: hello"]}, config)
    assert member.prompts[-1] == [
        *("Question 1: write to [address]", "Answer 1 is [address]"),
        *(SAID[3], "Answer 3 is [address]", "Question 4: hello"),
    ]
    assert space.audit().ok


@pytest.mark.parametrize("keeps", KEEPS)
async def test_what_has_reached_its_retention_age_does_not_come_back(space, let_pass, keeps):
    app = App(space, keeps)
    space.policy(retention_seconds=900)
    for text in (SECRET, "Question 1: hello"):
        await app.say(text)
        let_pass(500)
    for text in ("Question 2: hello", "Question 3: hello"):
        await app.say(text)
        assert SECRET not in app.shown() and "Question 1: hello" in app.shown()


async def test_a_run_that_is_resumed_with_no_prompt_leaves_out_what_has_aged(space, let_pass):
    app = App(space, "all")
    space.policy(retention_seconds=900)
    await app.say(SECRET)
    let_pass(500)
    space.tool("customer", approve_when={})
    agent = app.member.agent(output_type=[str, DeferredToolRequests])
    paused = await agent.run("Question 2: look me up", conversation_id="chat")
    let_pass(500)
    space.approve(*space.pending().approvals, by="dana")
    approved = paused.output.build_results(approve_all=True)
    await agent.run(message_history=paused.all_messages(), deferred_tool_results=approved)
    assert app.shown() == ["Question 2: look me up", customer(7)]


class Trimmed(App):
    """It keeps the whole history, of which its agent shows the model only the end."""

    def __init__(self, space, keeps):
        super().__init__(space, keeps)
        trimming = ProcessHistory(lambda history: history[-3:])
        self.member.agent = partial(self.member.agent, trimming)


class TrimmedInLangChain(App):
    async def say(self, text):
        @before_model
        def trim(state, runtime):
            return {"messages": [RemoveMessage(each.id) for each in state["messages"][:-3]]}

        middleware = [trim, Middleware(self.space, agent="desk")]
        agent = create_agent(Model(think=self.member.think), middleware=middleware)
        self.stored.append(("user", text))
        state = agent.invoke({"messages": self.stored}, {"configurable": {"thread_id": "chat"}})
        self.stored.append(state["messages"][-1])


class TrimmedByHand(App):
    async def say(self, text):
        chat, plain = self.space.agent("desk").session("chat"), Plain(self.space, "desk", telltale)
        plain.prompts = self.member.prompts
        self.stored.append({"role": "user", "content": text})
        chat.revise(self.stored)
        if chat.tainted:
            chat.rebuild(plain.turn)
            self.stored = chat.messages()
        chat.revise(self.stored[-3:])
        self.stored.append(chat.add(plain.turn(self.stored[-3:])).message)


@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize(
    ("kind", "keeps"),
    [(Trimmed, "new"), (Trimmed, "bare"), (TrimmedInLangChain, "hook"), (TrimmedByHand, "")],
)
async def test_what_was_trimmed_and_is_sent_again_keeps_its_lineage(space, kind, keeps, how):
    app = kind(space, keeps)
    for text in (SECRET, *(f"Question {number}: hello" for number in range(1, 6))):
        await app.say(text)
    assert len(list(space.records(kind="turn"))) == 12
    app.take_back(how)
    for number in range(6, 10):
        asked = len(app.member.prompts)
        await app.say(f"Question {number}: hello")
    assert app.member.prompts[asked:] == [["Question 8: hello", "Answer 8 is", "Question 9: hello"]]
    assert "4821" not in str(app.member.prompts[6:]) and space.audit().ok
    assert how == "revoke" or "4821" not in repr(list(space.records()))
