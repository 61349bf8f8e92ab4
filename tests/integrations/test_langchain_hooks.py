"""An agent's other middleware gets the rebuilt messages, and works as it would have anyway."""

import copy
import re
from typing import NotRequired

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    ModelCallLimitMiddleware,
    PIIMiddleware,
    after_agent,
    after_model,
    before_agent,
    before_model,
    wrap_model_call,
)
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, interrupt

from rescind.langchain import Middleware
from rescind.langgraph import Saver
from tests.integrations.crew import PydanticAi
from tests.integrations.frameworks import Model
from tests.integrations.test_kept_histories import ADDRESS, SECRET, customer, telltale
from tests.integrations.test_notes import exchanges
from tests.integrations.test_sent_histories import THREAD, take_back

pytestmark = pytest.mark.anyio
KEEPS = ["thread", "sealed", "all", "new"]
FIRST = "Question 1: hello", SECRET, "Question 2: hello"
CLEAN = ["Question 1: hello", "Answer 1 is", "Question 2: hello", "Answer 2 is"]


class Noted(AgentState):
    notes: NotRequired[str]


def texts(state):
    return [message.text for message in state["messages"]]


class Chat:
    """`keeps` says where its history is: in a thread, or in a list of `all` or `new` messages."""

    def __init__(self, space, keeps, *others, tools=(), first=False):
        self.space, self.keeps, self.stored = space, keeps, []
        self.member = PydanticAi(space, "assistant", telltale)
        savers = {"thread": InMemorySaver(), "sealed": Saver(space, InMemorySaver())}
        ours = Middleware(space)
        self.agent = create_agent(
            Model(think=self.member.think),
            tools,
            middleware=[ours, *others] if first else [*others, ours],
            checkpointer=savers.get(keeps),
        )

    def given(self, text):
        return {"messages": [*copy.deepcopy(self.stored), text]}

    def say(self, *said):
        for text in said:
            state = self.agent.invoke(self.given(text), THREAD)
            whole = state["messages"]
            self.stored = {"all": whole, "new": self.stored + whole[-2:]}.get(self.keeps, [])
        return state


def watcher(kind, seen):
    def look(state, runtime):
        seen.append(texts(state))

    def wrap(request, handler):
        look(request.state, None)
        return handler(request)

    return wrap_model_call(wrap) if kind is wrap_model_call else kind(look)


@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize("keeps", KEEPS)
@pytest.mark.parametrize("kind", [before_agent, before_model, wrap_model_call])
@pytest.mark.parametrize("by_worker", [False, True])
def test_no_hook_is_given_what_was_taken_back(space, kind, keeps, how, by_worker):
    chat = Chat(space, keeps, watcher(kind, seen := []))
    chat.say(*FIRST)
    take_back(space, how)
    assert not by_worker or space.session("chat").rebuild(lambda prompt: AIMessage("Answer 2 is"))
    del seen[:]
    chat.say("Question 3: hello", "Question 4: hello")
    assert "4821" not in str(seen)
    assert seen[-2] == [*CLEAN, "Question 3: hello"]


@pytest.mark.parametrize("first", [False, True])
async def test_nor_is_one_that_is_awaited(space, first):
    @before_model
    async def look(state, runtime):
        seen.append(texts(state))

    seen, chat = [], Chat(space, "thread", look, first=first)
    for text in (*FIRST, "Question 3: hello"):
        if "3" in text:
            take_back(space, "revoke")
            del seen[:]
        await chat.agent.ainvoke(chat.given(text), THREAD)
    assert "4821" not in str(seen) and seen[-1] == [*CLEAN, "Question 3: hello"]


@pytest.mark.parametrize("keeps", ["thread", "sealed", "all"])
def test_what_a_hook_puts_in_the_state_comes_from_the_rebuilt_messages(space, keeps):
    @before_agent(state_schema=Noted)
    def note(state, runtime):
        return {"notes": " ".join(texts(state))}

    chat = Chat(space, keeps, note)
    assert "4821" in chat.say(*FIRST)["notes"]
    take_back(space, "revoke")
    assert chat.say("Question 3: hello")["notes"] == " ".join([*CLEAN, "Question 3: hello"])


@pytest.mark.parametrize("kind", [before_agent, before_model])
@pytest.mark.parametrize("keeps", ["thread", "sealed", "all"])
def test_a_guard_still_keeps_a_request_from_every_model(space, keeps, kind):
    @kind(can_jump_to=["end"])
    def guard(state, runtime):
        refusal = {"messages": [AIMessage("No.")], "jump_to": "end"}
        return refusal if "rude" in texts(state)[-1] else None

    chat = Chat(space, keeps, guard)
    chat.say(*FIRST)
    take_back(space, "revoke")
    assert texts(chat.say("Be rude")) == [*CLEAN, "Be rude", "No."]
    assert "rude" not in str(chat.member.prompts)
    chat.say("Question 3: hello")
    assert chat.member.prompts[-1] == [*CLEAN, "Be rude", "No.", "Question 3: hello"]


@pytest.mark.parametrize("keeps", ["thread", "all", "new"])
def test_the_request_that_sets_off_a_rebuild_is_stored_only_as_redacted(space, keeps):
    chat = Chat(space, keeps, PIIMiddleware("email"))
    chat.say(*FIRST)
    take_back(space, "revoke")
    chat.say(f"Question 3: write to {ADDRESS}")
    assert chat.member.prompts[-1] == [*CLEAN, "Question 3: write to [REDACTED_EMAIL]"]
    assert ADDRESS not in str([record.text for record in space.records()])


def test_a_limit_on_calls_counts_the_turn_with_a_rebuild_once(space):
    chat = Chat(space, "thread", ModelCallLimitMiddleware(thread_limit=4))
    chat.say(*FIRST)
    take_back(space, "revoke")
    assert texts(chat.say("Question 3: hello"))[-1] == "Answer 3 is"
    assert "limit" in texts(chat.say("Question 4: hello"))[-1]


@pytest.mark.parametrize("keeps", KEEPS)
def test_a_revocation_during_a_tool_is_rebuilt_before_the_next_hook(space, keeps):
    def look_up(number: int) -> str:
        """Look a customer up."""
        if wrong:
            space.revoke(wrong.pop())
            del seen[:]
        return customer(number)

    look_up.__name__ = "customer"
    space.tool("customer", effect="read")
    chat = Chat(space, keeps, watcher(before_model, seen := []), tools=[look_up])
    chat.say(*FIRST)
    wrong = [turn for turn in space.records(kind="turn") if turn.text == SECRET]
    state = chat.say("Question 3: look me up")
    assert seen and "4821" not in str([seen, texts(state)])
    looked_up = ["Question 3: look me up", "", customer(7), f"Answer 3 is {ADDRESS}"]
    assert texts(state) == [*CLEAN, *looked_up]


@pytest.mark.parametrize("keeps", ["thread", "sealed", "all"])
def test_a_request_outlives_a_second_revocation_during_its_hooks(space, keeps):
    @before_agent
    def revoke(state, runtime):
        if texts(state)[-1] == "Question 3: hello":
            space.revoke([t for t in space.records(kind="turn") if t.text == CLEAN[0]])

    chat = Chat(space, keeps, revoke)
    chat.say(*FIRST)
    take_back(space, "revoke")
    assert texts(chat.say("Question 3: hello")) == [*CLEAN[2:], "Question 3: hello", "Answer 3 is"]


def test_a_hook_that_waited_for_a_person_goes_on_with_the_rebuilt_messages(space):
    @before_model
    def ask(state, runtime):
        seen.append(texts(state))
        if seen[-1][-1] == "Question 3: hello":
            interrupt("May I?")

    seen, chat = [], Chat(space, "thread", ask)
    assert "__interrupt__" in chat.say(*FIRST, "Question 3: hello")
    take_back(space, "revoke")
    del seen[:]
    state = chat.agent.invoke(Command(resume=True), THREAD)
    assert "4821" not in str(seen)
    assert texts(state) == [*CLEAN, "Question 3: hello", "Answer 3 is"]


@pytest.mark.parametrize("keeps", ["thread", "all"])
def test_no_hook_is_given_a_branch_that_was_revoked_after_it_was_left(space, keeps):
    chat = Chat(space, keeps, watcher(before_model, seen := []))
    places = []
    for text in FIRST:
        chat.say(text)
        places.append(chat.agent.get_state(THREAD).config if keeps == "thread" else chat.stored)

    def go_on(place, text):
        config, chat.stored = (place, []) if keeps == "thread" else (THREAD, place)
        return chat.agent.invoke(chat.given(text), config)

    go_on(places[0], "Question 3: hello")
    take_back(space, "revoke")
    del seen[:]
    assert texts(go_on(places[2], "Question 4: hello"))[:4] == CLEAN
    assert "4821" not in str(seen)


@pytest.mark.parametrize("how", ["revoke", "erase"])
def test_a_history_that_one_hook_loads_is_rebuilt_before_the_next(space, how):
    @before_agent
    def load(state, runtime):
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *stored, *state["messages"]]}

    stored, chat = [], Chat(space, None, load, watcher(before_model, seen := []))
    for text in FIRST:
        stored = chat.say(text)["messages"]
    take_back(space, how)
    del seen[:]
    assert texts(chat.say("Question 3: hello")) == [*CLEAN, "Question 3: hello", "Answer 3 is"]
    assert "4821" not in str(seen)


@pytest.mark.parametrize("abreast", [False, True])
def test_the_hooks_of_each_agent_in_a_graph_get_the_rebuilt_messages(space, abreast):
    seen, member, graph = [], PydanticAi(space, "assistant", telltale), StateGraph(MessagesState)
    for name, after in (("front", START), ("back", START if abreast else "front")):
        middleware = [watcher(before_model, seen), Middleware(space, agent=name)]
        graph.add_node(name, create_agent(Model(think=member.think), middleware=middleware))
        graph.add_edge(after, name)
    team = graph.compile(checkpointer=InMemorySaver())
    for text in FIRST:
        team.invoke({"messages": [text]}, THREAD)
    take_back(space, "revoke")
    del seen[:], member.prompts[:]
    state = team.invoke({"messages": [HumanMessage("Question 3: hello")]}, THREAD)
    assert "4821" not in str([seen, member.prompts, texts(state)])
    assert texts(state)[-3:] == ["Question 3: hello", "Answer 3 is", "Answer 3 is"]


def test_an_agent_with_no_middleware_of_ours_has_its_nodes_as_they_were():
    plain = create_agent(Model(think=lambda given: ("Hello.", [])))
    assert plain.nodes["model"].bound.func.__name__ == "model_node"
    assert texts(plain.invoke({"messages": ["Hello?"]})) == ["Hello?", "Hello."]


@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize("keeps", ["thread", "sealed", "all"])
@pytest.mark.parametrize("kind", [HumanMessage, SystemMessage])
def test_a_note_that_a_hook_adds_goes_with_the_turn_that_it_retells(space, kind, keeps, how):
    @before_model
    def remind(state, runtime):
        codes = re.findall(r"code is (\d+)", " ".join(texts(state)))
        return {"messages": [kind("Be brief."), *(kind(f"Mind the number {n}.") for n in codes)]}

    chat = Chat(space, keeps, remind)
    assert texts(chat.say(*FIRST)).count("Mind the number 4821.") == 2
    take_back(space, how)
    state = chat.say("Question 3: hello")
    assert "4821" not in str([texts(state), chat.member.prompts[-1]])
    twin = ([f"Question {n}: hello", "Be brief.", f"Answer {n} is"] for n in (1, 2, 3))
    assert texts(state) == [text for exchange in twin for text in exchange]
    assert space.audit().ok


def condensing(in_place):
    """Makes the prompt stand alone, and takes the address out of it."""

    @before_model
    def condense(state, runtime):
        *earlier, last = state["messages"]
        if not isinstance(last, HumanMessage) or "(known" in last.text:
            return None
        codes = re.findall(r"code is (\d+)", " ".join(message.text for message in earlier))
        text = f"{last.text.replace(ADDRESS, '')} (known: {' '.join(codes) or 'nothing'})"
        new = HumanMessage(text, id=last.id if in_place else None)
        return {"messages": [new] if in_place else [RemoveMessage(last.id), new]}

    return condense


@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize("keeps", KEEPS)
@pytest.mark.parametrize("in_place", [True, False])
def test_a_prompt_that_a_hook_has_added_the_secret_to_stays_without_it(space, in_place, keeps, how):
    chat = Chat(space, keeps, condensing(in_place))
    before = chat.say(*FIRST[:2], f"Question 2: hello {ADDRESS}")
    assert "(known: 4821)" in texts(before)[-2]
    getattr(space, how)([turn for turn in space.session("chat").turns() if SECRET in turn.text])
    del chat.member.prompts[:]
    state = chat.say("Question 3: hello", "Question 4: hello")
    asked = [text.split(" hello")[0] for text in texts(state)[::2]]
    assert asked == [f"Question {n}:" for n in (1, 2, 3, 4)]
    assert "4821" not in str([texts(state), chat.member.prompts])
    stored = str([record.text for record in space.records()])
    assert ADDRESS not in stored
    assert how == "revoke" or "4821" not in stored
    assert space.audit().ok


def test_a_hook_that_rewrites_every_prompt_of_a_kept_history_stores_each_once(space):
    @before_model
    def label(state, runtime):
        asked = (m for m in state["messages"] if isinstance(m, HumanMessage))
        return {"messages": [HumanMessage(f"{m.text} Thanks", id=m.id) for m in asked]}

    chat, counts = Chat(space, "all", label), []
    for number in range(5):
        raw = [*chat.stored, HumanMessage(text := f"Question {number}: hello")]
        chat.stored = [*raw, chat.say(text)["messages"][-1]]
        counts.append(len(list(space.records(kind="turn"))))
    assert counts == [3, 6, 9, 12, 15]


@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize("keeps", ["thread", "all"])
def test_a_note_is_known_as_one_beside_a_hook_that_trims(space, keeps, how):
    @before_model
    def remind(state, runtime):
        codes = re.findall(r"code is (\d+)", " ".join(texts(state)))
        old = [RemoveMessage(message.id) for message in state["messages"][:-3]]
        return {"messages": [*old, *(HumanMessage(f"Mind the number {n}.") for n in codes[:1])]}

    chat = Chat(space, keeps, remind)
    assert "Mind the number 4821." in texts(chat.say("Question 0: hello", *FIRST[:2]))
    take_back(space, how)
    del chat.member.prompts[:]
    state = chat.say("Question 3: hello")
    assert "4821" not in str([texts(state), chat.member.prompts])
    assert texts(state)[-2:] == ["Question 3: hello", "Answer 3 is"]


@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize("keeps", ["thread", "sealed", "all"])
@pytest.mark.parametrize("hook", [after_model, after_agent])
@pytest.mark.parametrize("role", ["system", "user"])
@pytest.mark.parametrize("by_a_worker", [False, True])
def test_what_a_hook_adds_after_the_answer_is_no_word_of_the_next_user(
    space, by_a_worker, role, hook, keeps, how
):
    def remind(state, runtime):
        codes = re.findall(r"code is (\d+)", " ".join(texts(state)))
        return {"messages": [(role, f"Mind the number {codes[0]}." if codes else "Be brief.")]}

    chat = Chat(space, keeps, hook(remind))
    assert texts(chat.say(*FIRST)).count("Mind the number 4821.") == 2
    take_back(space, how)
    assert not by_a_worker or space.session("chat").rebuild(lambda turns: AIMessage("Answer 2 is"))
    del chat.member.prompts[:]
    state = chat.say("Question 3: hello")
    assert "4821" not in str([texts(state), chat.member.prompts])
    assert texts(state)[:-1] == [*CLEAN[:2], "Be brief.", *CLEAN[2:], *exchanges(3)]
    assert how == "revoke" or "4821" not in str([record.text for record in space.records()])
    assert space.audit().ok
