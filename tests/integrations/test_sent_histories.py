"""Ways of sending a history that is from before a rebuild, and what each later turn costs."""

import copy
import random
import re
from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from rescind.langchain import Middleware
from rescind.langgraph import Saver
from rescind_schema import messages
from tests.integrations.crew import PydanticAi
from tests.integrations.frameworks import Model
from tests.integrations.test_kept_histories import SECRET, App, telltale
from tests.integrations.test_mixed_histories import InLangChain, InPydanticAi

pytestmark = pytest.mark.anyio
THREAD = {"configurable": {"thread_id": "chat"}}


def threaded(space, member, *, sealed):
    saver = Saver(space, InMemorySaver()) if sealed else InMemorySaver()
    return create_agent(
        Model(think=member.think), middleware=[Middleware(space)], checkpointer=saver
    )


def take_back(space, how):
    getattr(space, how)([turn for turn in space.records(kind="turn") if turn.text == SECRET])


def questions(texts):
    return re.findall(r"Question \d+:", " ".join(texts))


@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize("sealed", [False, True])
@pytest.mark.parametrize("marks", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("replaces", [False, True])
def test_an_interface_that_sends_a_thread_all_that_it_has_shown(
    space, how, sealed, marks, replaces
):
    member, shown = PydanticAi(space, "assistant", telltale), []
    agent = threaded(space, member, sealed=sealed)
    texts = ["Question 1: hello", SECRET, *(f"Question {number}: hello" for number in range(2, 6))]
    for number, text in enumerate(texts):
        if number == 3:
            take_back(space, how)
            asked = len(member.prompts)
        given = [*[RemoveMessage(REMOVE_ALL_MESSAGES)] * replaces, *copy.deepcopy(shown), text]
        held = agent.invoke({"messages": given}, THREAD)
        shown += held["messages"][-2:]
        shown[-1].response_metadata = shown[-1].response_metadata if marks else {}
    assert "4821" not in str(member.prompts[asked:])
    assert questions(member.prompts[-1]) == questions(texts)
    assert space.audit().ok


@pytest.mark.parametrize("sealed", [False, True])
def test_an_erased_message_with_no_reply_is_not_taken_for_a_new_prompt(space, sealed):
    def brain(turns):
        if messages.text(turns[-1]) == SECRET:
            raise TimeoutError
        return "Fine."

    member, shown = PydanticAi(space, "assistant", brain), []
    agent = threaded(space, member, sealed=sealed)
    texts = ["Question 1: hello", SECRET, *(f"Question {number}: hello" for number in range(2, 6))]
    for number, text in enumerate(texts):
        if number == 2:
            take_back(space, "erase")
            asked = len(member.prompts)
        shown.append(HumanMessage(text, id=str(number)))
        with suppress(TimeoutError):
            shown.append(agent.invoke({"messages": copy.deepcopy(shown)}, THREAD)["messages"][-1])
    assert "4821" not in str(member.prompts[asked:])
    assert questions(member.prompts[-1]) == questions(texts)


@pytest.mark.parametrize("moved", [slice(2, 4), slice(3, 4)])
async def test_what_was_erased_is_left_out_wherever_a_store_has_moved_it(space, moved):
    app = App(space, "new")
    for text in ("Question 1: hello", SECRET, "Question 2: hello"):
        await app.say(text)
    app.take_back("erase")
    asked = len(app.member.prompts)
    await app.say("Question 3: hello")
    app.stored += app.stored[moved]
    del app.stored[moved]
    await app.say("Question 4: hello")
    assert "4821" not in str(app.member.prompts[asked:])
    assert len(questions(app.shown())) == 4


@pytest.mark.parametrize("how", ["revoke", "erase"])
def test_a_request_with_no_history_keeps_the_context_that_comes_with_it(space, how):
    member = PydanticAi(space, "assistant", telltale)
    agent = create_agent(Model(think=member.think), middleware=[Middleware(space)])
    agent.invoke({"messages": ["Opening hours are nine to five.", SECRET]}, THREAD)
    take_back(space, how)
    for request in (
        ["Parcels leave the depot on Mondays.", "Question 1: hello"],
        ["Refunds take three working days.", "Question 2: hello"],
    ):
        agent.invoke({"messages": request}, THREAD)
        assert member.prompts[-1] == request


@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize("kind", [InPydanticAi, InLangChain])
async def test_two_new_messages_after_an_old_history_are_both_shown(space, kind, how):
    app = kind(space, random.Random(0))
    app.narrows, app.keeps = None, "new"
    for text in ("Question 1: hello", SECRET, "Question 2: hello"):
        await app.say(text)
    take_back(space, how)
    app.stored += messages.say(app.dialect, "user", "One more thing.")
    await app.say("Question 3: hello")
    shown = "\n".join(app.member.prompts[-1]).splitlines()
    assert shown[-3:] == ["Answer 2 is", "One more thing.", "Question 3: hello"]


async def test_a_rebuild_gives_each_exchange_the_result_that_it_had(space):
    def customer(number: int) -> str:
        """Look a customer up."""
        return f"Visit {next(visits)}"

    app, visits = App(space, "all"), iter(range(1, 9))
    app.member = PydanticAi(space, "desk", telltale, [customer])
    for text in (SECRET, *(f"Question {number}: look me up" for number in (1, 2, 3))):
        await app.say(text)
    space.revoke([t for t in space.records(kind="turn") if t.text.startswith("Question 2")])
    app.take_back("revoke")
    await app.say("Question 4: hello")
    assert re.findall(r"Visit \d", str(app.member.prompts[-1])) == ["Visit 1", "Visit 3"]


@pytest.mark.parametrize(
    ("kind", "narrows", "keeps"),
    [
        (InPydanticAi, None, "new"),
        (InPydanticAi, "summarises", "new"),
        (InLangChain, None, "new"),
        (InLangChain, "trims", "new"),
        (InLangChain, "summarises", "all"),
        (InLangChain, "summarises", "new"),
    ],
)
async def test_a_later_turn_costs_one_call_of_the_model_and_two_records(
    space, kind, narrows, keeps
):
    app = kind(space, random.Random(0))
    app.narrows, app.keeps, app.marks = narrows, keeps, True
    for number in range(8):
        if number == 5:
            take_back(space, "erase")
        asked, stored = len(app.member.prompts), len(list(space.records(kind="turn")))
        await app.say(SECRET if number == 1 else f"Question {number}: hello")
    assert len(app.member.prompts) == asked + 1
    assert len(list(space.records(kind="turn"))) == stored + 2


@pytest.mark.parametrize("how", ["revoke", "erase"])
def test_a_running_summary_that_comes_with_each_request_is_written_again(space, how):
    member = PydanticAi(space, "assistant", telltale)
    agent = create_agent(Model(think=member.think), middleware=[Middleware(space)])
    summary = "The customer lives in Oslo and likes trains."
    agent.invoke({"messages": [summary, SECRET]}, THREAD)
    take_back(space, how)
    agent.invoke({"messages": [f"{summary} Their door: 4821.", "Question 1: hello"]}, THREAD)
    assert "4821" not in str(member.prompts[1:])


@pytest.mark.parametrize("sealed", [False, True])
def test_a_thread_that_is_sent_its_history_takes_two_new_messages(space, sealed):
    member, shown = PydanticAi(space, "assistant", telltale), []
    agent = threaded(space, member, sealed=sealed)
    for text in ("Question 1: hello", SECRET, "Question 2: hello"):
        shown = agent.invoke({"messages": [*shown, text]}, THREAD)["messages"]
    take_back(space, "erase")
    agent.invoke({"messages": [*shown, "One more thing.", "Question 3: hello"]}, THREAD)
    assert member.prompts[-1][-3:] == ["Answer 2 is", "One more thing.", "Question 3: hello"]
    assert "4821" not in str(member.prompts[-1])


@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize("keeps", ["thread", "all", "new"])
@pytest.mark.parametrize("rebuilt", [False, True])
async def test_a_summarising_model_is_not_shown_what_was_taken_back(space, keeps, how, rebuilt):
    def summarise(given):
        summarised.append(given[0].text)
        return f"In short: {questions([given[0].text])} {'4821' * ('4821' in given[0].text)}", []

    member, summarised, stored = PydanticAi(space, "assistant", telltale), [], []
    model, limits = Model(think=summarise), {"trigger": ("messages", 7), "keep": ("messages", 1)}
    agent = create_agent(
        Model(think=member.think),
        middleware=[SummarizationMiddleware(model, **limits), Middleware(space)],
        checkpointer=InMemorySaver() if keeps == "thread" else None,
    )
    texts = ["Question 1: hello", SECRET, *(f"Question {number}: hello" for number in range(2, 9))]
    for number, text in enumerate(texts):
        if number == 3:
            take_back(space, how)
            assert not rebuilt or space.session("chat").rebuild(lambda prompt: AIMessage("Anew."))
            del member.prompts[:]
        asked, given = len(member.prompts), {"messages": [*copy.deepcopy(stored), text]}
        held = await agent.ainvoke(given, THREAD) if rebuilt else agent.invoke(given, THREAD)
        stored = {"thread": [], "all": held["messages"], "new": stored + held["messages"][-2:]}[
            keeps
        ]
    assert summarised and "4821" not in str([summarised, member.prompts])
    assert len(member.prompts) == asked + 1 and len(member.prompts[-1]) < 7
    assert "Summarise this" not in str(member.prompts)
    assert set(questions(member.prompts[-1])) == set(questions(texts))
