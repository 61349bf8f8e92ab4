"""The session follows what an application does to its history, and a rebuild keeps to that."""

import random
from collections import Counter
from contextlib import suppress

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ModelRetryMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    TodoListMiddleware,
    ToolCallLimitMiddleware,
    dynamic_prompt,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_core.messages import HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError

import rescind
from rescind.langchain import Middleware
from rescind.langgraph import Saver
from rescind_schema import messages
from tests.integrations.frameworks import Model
from tests.recall.scripted import is_memorizing, memorizer

THREAD = {"configurable": {"thread_id": "chat"}}


class State(AgentState):
    ticket: str


class Shop:
    """An agent whose every answer shows whether it was told the door code."""

    def __init__(self, space, *others, sealed=True, after=(), **options):
        self.space, self.prompts, self.lookups = space, [], 0
        space.tool("customer", effect="read")

        def customer() -> str:
            """Look the customer up."""
            self.lookups += 1
            return "Reach her at kim@shop.example"

        self.middleware = Middleware(space, **options)
        self.agent = create_agent(
            Model(think=self.think),
            [customer],
            state_schema=State,
            middleware=[*others, self.middleware, *after],
            checkpointer=Saver(space, InMemorySaver(), owner=options.get("owner"))
            if sealed
            else InMemorySaver(),
        )

    def think(self, given):
        if is_memorizing(given):
            return memorizer()(given)["content"], []
        self.prompts.append([(message.type, message.text) for message in given])
        if "Who" in given[-1].text and not isinstance(given[-1], ToolMessage):
            return "", [(f"call-{len(self.prompts)}", "customer", {})]
        return "I know the code." if "4821" in str(self.prompts[-1]) else "Noted.", []

    def say(self, text, config=THREAD, **state):
        return self.agent.invoke({"messages": [text], **state}, config)

    def held(self):
        return self.agent.get_state(THREAD).values.get("messages", [])

    def turn(self, words):
        return next(turn for turn in self.space.session("chat").turns() if words in turn.text)


def redacting():
    return PIIMiddleware("email", apply_to_tool_results=True)


def play(shop, seed, *, with_secret):
    """The same uses of a thread, after a first exchange in which a secret may be told."""
    rng, forks = random.Random(seed), []
    shop.say("Hello", ticket="T-0")
    if with_secret:
        shop.say("My door code is 4821.")
        secret = shop.turn("4821")
    for number in range(1, 8):
        own = [m for m in shop.held() if m.type == "human" and m.text.startswith("Note")]
        step = rng.choice(["say", "ticket", "ask", "edit", "remove", "fork"])
        if step == "edit" and own:
            edited = HumanMessage(f"Note {number}, corrected", id=rng.choice(own).id)
            shop.agent.update_state(THREAD, {"messages": [edited]})
        elif step == "remove" and own:
            at = shop.held().index(rng.choice(own))
            gone = [RemoveMessage(message.id) for message in shop.held()[at : at + 2]]
            shop.agent.update_state(THREAD, {"messages": gone})
        elif step == "fork" and forks:
            shop.say(f"Note {number}, instead", rng.choice(forks))
        elif step == "ask":
            shop.say(f"Who is customer {number}?")
        else:
            state = {"ticket": f"T-{number}"} if step == "ticket" else {}
            shop.say(f"Note {number} from ann{number}@mail.example", **state)
        forks.append(shop.agent.get_state(THREAD).config)
    if with_secret:
        shop.space.revoke(secret)
    del shop.prompts[:]
    state = shop.say("Go ahead.")
    return shop.prompts[-1], [(m.type, m.text) for m in state["messages"]], state["ticket"]


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 12))]
)
@pytest.mark.parametrize("sealed", [True, False])
def test_a_thread_ends_as_its_twin_that_never_heard_the_secret(ledger, space, seed, sealed):
    shop, twin = (Shop(each, redacting(), sealed=sealed) for each in (space, ledger.space("twin")))
    assert play(shop, seed, with_secret=True) == play(twin, seed, with_secret=False)
    assert "@" not in str(shop.prompts) and "4821" not in str(shop.prompts)
    assert space.audit().ok


@wrap_model_call
def hiding(request, handler):
    hidden = [
        m.model_copy(update={"content": m.text.replace("kim@", "")}) for m in request.messages
    ]
    return handler(request.override(messages=hidden))


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("redactor", [redacting(), hiding], ids=["in the state", "in the request"])
def test_a_result_that_a_rebuild_fetches_goes_through_the_agents_middleware(space, redactor, side):
    shop = Shop(space, redactor) if side == "before" else Shop(space, after=[redactor])
    shop.say("Who is the customer?")
    space.revoke(shop.turn("Reach her"))
    shop.say("Go ahead.")
    assert shop.lookups == 2 and "Reach her" in str(shop.prompts[-1])
    assert "kim@" not in str(shop.prompts)
    assert any(setup.private for setup in space.session("chat").setups()) == (redactor is hiding)


OTHERS = [
    ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=1, keep=0)]),
    HumanInTheLoopMiddleware({"refund": True}),
    ModelCallLimitMiddleware(run_limit=2),
    ModelRetryMiddleware(),
    PIIMiddleware("code", detector="Noted", apply_to_output=True),
    TodoListMiddleware(),
    ToolCallLimitMiddleware(run_limit=1),
]


@pytest.mark.parametrize("side", ["before", pytest.param("after", marks=pytest.mark.slow)])
@pytest.mark.parametrize("other", OTHERS, ids=lambda other: other.name)
def test_the_twin_holds_beside_langchains_own_middleware(ledger, space, other, side):
    shop, twin = (
        Shop(each, other) if side == "before" else Shop(each, after=[other])
        for each in (space, ledger.space("twin"))
    )
    shop.say("My door code is 4821.")
    for each in (shop, twin):
        each.say("Who is the customer?")
        each.say("Thanks.")
    space.revoke(shop.turn("4821"))
    held = [[m.text for m in each.say("Go ahead.")["messages"]] for each in (shop, twin)]
    assert (held[0], shop.prompts[-1]) == (held[1], twin.prompts[-1])
    assert space.audit().ok


def test_an_edit_holds_for_a_worker_and_after_the_revocation_too(space):
    shop = Shop(space)
    for text in ("Ship it to Oslo.", "I am Kim.", "My door code is 4821.", "Thanks."):
        shop.say(text)
    oslo, _, kim, *_ = shop.held()
    shop.agent.update_state(THREAD, {"messages": [HumanMessage("Ship it to Bergen.", id=oslo.id)]})
    assert space.session("chat").turns()[0].text == "Ship it to Bergen."
    space.revoke(shop.turn("4821"))
    assert shop.held()[0].text == "Ship it to Bergen."
    shop.agent.update_state(THREAD, {"messages": [HumanMessage("I am nobody.", id=kim.id)]})
    del shop.prompts[:]
    shop.say("Go ahead.")
    assert [word for word in ("Oslo", "Kim", "4821") if word in str(shop.prompts)] == [], (
        shop.prompts
    )


def test_a_fork_from_before_a_rebuild_leaves_the_rest_behind(space):
    shop = Shop(space)
    shop.say("Hello")
    fork = shop.agent.get_state(THREAD).config
    for text in ("My door code is 4821.", "Ship it to Oslo."):
        shop.say(text)
    space.revoke(shop.turn("4821"))
    shop.say("Go ahead.")
    shop.say("Ship it to Bergen.", fork)
    assert [text for _, text in shop.prompts[-1]] == ["Hello", "Noted.", "Ship it to Bergen."]


def test_a_summary_is_written_again_without_the_secret(space):
    summariser = Model(think=lambda given: (f"Code known: {'4821' in given[0].text}", []))
    shop = Shop(
        space, SummarizationMiddleware(summariser, trigger=("messages", 6), keep=("messages", 1))
    )
    shop.say("My door code is 4821.")
    secret = shop.turn("4821")
    for text in ("I am Kim.", "One.", "Two."):
        shop.say(text)
    assert "Code known: True" in str(shop.prompts[-1])
    space.revoke(secret)
    del shop.prompts[:]
    shop.say("Go ahead.")
    assert "True" not in str(shop.prompts) and "4821" not in str(shop.prompts)
    assert "Kim" in str(shop.prompts[0]) and "Two." in str(shop.prompts[-1])
    assert space.audit().ok


def test_an_address_that_was_redacted_can_still_be_erased(space):
    shop = Shop(space, redacting())
    for text in ("Hello", "Write to ann@mail.example", "Thanks."):
        shop.say(text)
    assert "ann@" in repr(list(shop.agent.checkpointer.list(THREAD)))
    space.erase(containing="ann@mail.example")
    assert "ann@" not in repr(list(shop.agent.checkpointer.list(THREAD)))
    assert shop.say("Go ahead.")["messages"][-3].text == "Noted."
    assert "Thanks." in str(shop.prompts[-1])


@pytest.mark.parametrize("where", ["prompt", "message", "state"])
@pytest.mark.parametrize("through", ["session", "agent"])
def test_what_is_quoted_goes_with_its_record(space, where, through):
    fact = space.agent("kb").remember("The door code is 4821")

    def recalled():
        reader = space.agent("assistant")
        reader = reader.session("chat") if through == "session" else reader
        return "".join(record.text for record in reader.recall("door code"))

    @dynamic_prompt
    def prompt(request):
        return f"Be brief.\n{recalled() if where == 'prompt' else request.state.get('ticket', '')}"

    shop = Shop(space, prompt)
    shop.say("Hello", ticket="T-0") if where != "prompt" else None
    state = {"ticket": recalled()} if where == "state" else {}
    said = shop.say(f"Hi.\n{recalled() if where == 'message' else ''}", **state)
    assert said["messages"][-1].text == "I know the code."
    assert space.revoke(fact).sessions == ["chat"]
    del shop.prompts[:]
    shop.say("Go ahead.")
    assert "4821" not in str(shop.prompts) and "I know" not in str(shop.prompts)


def test_a_copy_of_a_thread_goes_on_and_goes_with_what_it_had_seen(space):
    class Copying(InMemorySaver):
        def copy_thread(self, source, target):
            self.storage[target] = {ns: dict(held) for ns, held in self.storage[source].items()}
            self.blobs.update(
                {(target, *k[1:]): v for k, v in self.blobs.items() if k[0] == source}
            )

    shop, copy = Shop(space), {"configurable": {"thread_id": "copy"}}
    shop.agent.checkpointer = Saver(space, Copying())
    shop.say("My door code is 4821.")
    shop.agent.checkpointer.copy_thread("chat", "copy")
    assert shop.say("Well?", copy)["messages"][-1].text == "I know the code."
    space.revoke(shop.turn("4821"))
    assert shop.say("And now?", copy)["messages"][-1].text == "Noted."


def test_memory_is_recalled_for_the_model_and_never_kept_in_the_thread(space):
    shop = Shop(space, owner="ann", memory=True)
    for day, text in (("mon", "I live in Lyon"), ("tue", "I moved to Oslo")):
        shop.say(text, {"configurable": {"thread_id": day}})
        assert rescind.Memory.wait()
    state = shop.say("Where does the user live?")
    assert "Oslo" in shop.prompts[-1][-1][1] and "Lyon" not in str(shop.prompts[-1])
    assert "Oslo" not in repr(state) + repr(space.session("chat").messages())
    assert not any(setup.private for setup in space.session("chat").setups())

    assert rescind.Memory.wait()
    space.revoke(space.session("tue").turns()[0])
    shop.say("Where does the user live?")
    assert "Lyon" in shop.prompts[-1][-1][1] and "Oslo" not in str(shop.prompts[-1])


@pytest.mark.parametrize("durability", ["async", "sync", "exit"])
@pytest.mark.parametrize("sealed", [True, False])
def test_a_turn_takes_three_requests_and_two_for_a_call(space, monkeypatch, sealed, durability):
    shop, backend, made = Shop(space, sealed=sealed), space._channel.backend, Counter()
    shop.say("Hello")
    call = backend.call
    monkeypatch.setattr("rescind._adapters.runners.FRESH_SECONDS", 60)
    monkeypatch.setattr(
        backend,
        "call",
        lambda name, asked: made.update([type(asked).__name__]) or call(name, asked),
    )
    opening = "OpenState" if sealed else "OpenSession"
    monkeypatch.setattr("rescind.langgraph._runs._PATIENCE_SECONDS", 60)
    # A sealed checkpoint that the tool has to wait for needs its key first.
    writes = 2 + (sealed and durability == "sync")
    for text, more in (("Thanks.", {}), ("Who is it?", {"Act": 1, "AddTurns": writes})):
        made.clear()
        shop.agent.invoke({"messages": [text]}, THREAD, durability=durability)
        assert made == {opening: 1, "Revise": 1, "AddTurns": 1} | more
    assert messages.text(space.session("chat").messages()[-1]) == "Noted."


@pytest.mark.parametrize("step", ["tool", "middleware", "limit"])
def test_a_checkpoint_goes_with_the_call_that_it_holds(space, step):
    @wrap_tool_call
    def answering(request, handler):
        return ToolMessage("Nobody", tool_call_id=request.tool_call["id"])

    shop = Shop(space, *[answering] * (step == "middleware"))
    with suppress(GraphRecursionError):
        shop.say("Who is it?", THREAD | {"recursion_limit": 1 if step == "limit" else 9})
    assert "call-1" in repr(list(shop.agent.checkpointer.list(THREAD)))
    space.erase(space.session("chat").turns()[1])
    assert "call-1" not in repr(list(shop.agent.checkpointer.list(THREAD)))
    assert space.audit().ok


def test_a_call_whose_turn_was_never_written_is_recorded_when_the_run_is_resumed(space):
    shop = Shop(space, sealed=False)
    with pytest.raises(GraphRecursionError):
        shop.say("Who is it?", THREAD | {"recursion_limit": 1})
    assert len(space.session("chat").turns()) == 1
    held = shop.agent.invoke(None, THREAD)["messages"]
    assert [messages.id_of(turn.message) for turn in space.records(kind="turn")] == [
        m.id for m in held
    ]
    assert shop.lookups == len(list(space.records(kind="action", tool="customer"))) == 1


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_what_the_caller_put_in_the_state_outlasts_a_rebuild(space, durability):
    shop = Shop(space)
    for text, ticket in (("Hello", "T-1"), ("My door code is 4821.", "T-2")):
        shop.agent.invoke({"messages": [text], "ticket": ticket}, THREAD, durability=durability)
    space.revoke(shop.turn("4821"))
    assert shop.say("Go ahead.")["ticket"] == "T-2"


def test_retention_takes_old_messages_out_of_a_thread(space, let_pass):
    shop = Shop(space)
    space.policy(retention_seconds=900)
    for text in ("My door code is 4821.", "I am Kim."):
        shop.say(text, **({"ticket": "T-1"} if "door" in text else {}))
        let_pass(500)
    shop.say("Go ahead.")
    assert "4821" not in str(shop.prompts[-1]) and "Kim" in str(shop.prompts[-1])
    assert "is 4821" not in repr(list(shop.agent.checkpointer.list(THREAD, limit=1)))
