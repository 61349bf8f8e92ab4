"""What is particular to LangChain. The rest is in test_frameworks."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    SummarizationMiddleware,
    ToolErrorMiddleware,
    before_model,
    wrap_tool_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessageChunk, HumanMessage, RemoveMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, interrupt
from pydantic import BaseModel

import rescind
from rescind.langchain import Middleware
from rescind.langgraph import Saver, Store
from rescind_schema import messages
from tests.integrations.frameworks import (
    THREAD,
    LangChain,
    LangChainStreamed,
    Model,
    credulous,
    deeds,
    turn_with,
)

COMPLAINT = "Please look at order 17."


@pytest.fixture
def desk(space, tmp_path):
    space.tool("charges", effect="read")
    return LangChain(space, tmp_path)


def resume(desk, value, *others):
    return desk.agent(*others).invoke(Command(resume=value), desk.config)


def stored(desk):
    return repr(list(desk.agent().checkpointer.list(desk.config)))


@pytest.mark.parametrize(
    ("take_back", "options"), [("revoke", {}), ("erase", {}), ("erase", {"heal": "supported"})]
)
def test_a_users_turn_takes_the_checkpoints_stored_before_it(space, desk, take_back, options):
    for said in ("Hello", "My door code is 4821."):
        desk.agent().invoke({"messages": [said]}, desk.config, durability="sync")
    assert "door code" in stored(desk)
    *_, ahead = (k for k in space.records(kind="action") if k.arguments["inputs"])
    getattr(space, take_back)(turn_with(space, "door code"), **options)

    assert space.get(ahead).erased == (take_back == "erase")
    assert "door code" not in stored(desk)
    assert len(desk.agent().get_state(desk.config).values["messages"]) == 2
    desk.say("Still there?")
    assert desk.shown() == "Hello\nAll is well.\nStill there?"
    assert space.audit().ok


def test_erasing_after_a_rebuild_keeps_the_rebuilt_thread(space, desk):
    desk.say(COMPLAINT)
    desk.charged = "once"
    space.revoke(wrong := turn_with(space, "twice"))
    desk.say("And now?")
    space.erase(wrong)
    assert "And now?" in stored(desk) and "twice" not in stored(desk)
    assert not space.session(THREAD).tainted


def test_without_saver_the_model_still_gets_a_clean_thread(space, desk):
    desk.say(COMPLAINT, sealed=False)
    desk.charged = "once"
    space.revoke(turn_with(space, "twice"))
    assert desk.say("And now?", sealed=False) == "All is well."
    space.erase(owner="ann-quill")
    desk.say("Hello", sealed=False)
    assert desk.shown() == "Hello"


def test_a_thread_from_before_is_recorded_once_with_its_deeds(space, desk):
    before = create_agent(Model(think=desk.think), desk.tools, checkpointer=desk.inner)
    before.invoke({"messages": [COMPLAINT]}, desk.config)
    assert [desk.say("What happened?") for _ in "12"] == ["You were charged twice."] * 2
    assert len(space.session(THREAD).turns()) == 10

    desk.charged = "once"
    assert len(space.revoke(turn_with(space, "was charged twice")).irreversible) == 1
    assert desk.say("And now?") == "All is well."


def summarising(keep):
    model = Model(think=lambda given: ("In short: twice" if "twice" in given[0].text else "-", []))
    return SummarizationMiddleware(model, trigger=("messages", 7), keep=("messages", keep))


@before_model
def trimming(state, runtime):
    if len(state["messages"]) > 6:
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *state["messages"][-1:]]}
    return None


@pytest.mark.parametrize("shorten", [summarising(1), summarising(2), trimming])
def test_shortened_messages_keep_their_lineage(space, desk, shorten):
    desk.say(COMPLAINT, shorten)
    wrong = turn_with(space, "was charged twice")
    desk.say("What happened?", shorten)
    assert "was charged" not in desk.shown()
    desk.brain = lambda turns: "Ok" if messages.results(turns[-1]) else [("refund", {"order": 2})]
    desk.say("Another, please.", shorten)

    assert "\n".join(turn.text for turn in space.session(THREAD).turns()[:-1]) == desk.shown()
    # The second refund came of it only through the summary.
    assert len(space.revoke(wrong).irreversible) == (1 if shorten is trimming else 2)
    desk.charged, desk.brain = "once", credulous
    assert desk.say("And now?", shorten) == "All is well."
    assert space.audit().ok


def test_only_the_answer_is_streamed_token_by_token(space, tmp_path):
    desk = LangChainStreamed(space, tmp_path)
    desk.say("My door code is 4821.")
    desk.say("Hello")
    space.revoke(turn_with(space, "4821"))
    desk.brain = lambda turns: f"To {messages.text(turns[-1])}"
    desk.say("you")
    assert [m.text for m in desk.streamed if isinstance(m, AIMessageChunk) and m.text] == [
        "To ",
        "you",
    ]


def test_a_model_that_fails_leaves_the_users_turn_recorded_once(space, desk):
    desk.brain = lambda turns: 1 / 0
    with pytest.raises(ZeroDivisionError):
        desk.say("Hello")
    desk.brain = credulous
    desk.agent().invoke(None, desk.config)
    assert [turn.text for turn in space.session(THREAD).turns()] == ["Hello", "All is well."]


def test_a_call_that_a_person_edits_is_gated_as_edited(space, desk):
    review = HumanInTheLoopMiddleware({"refund": True})
    desk.say(COMPLAINT, review)
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"order": 18}}}
    resume(desk, {"decisions": [edit]}, review)
    assert desk.paid == [deeds(space)[-1].arguments["order"]] == [18]
    space.revoke(turn_with(space, "twice"))
    assert desk.say("Hello")


def test_a_tool_that_interrupts_runs_on_when_resumed(space, desk):
    def refund(order: int) -> str:
        """Refund an order."""
        return interrupt("Sure?")

    desk.tools[1] = refund
    desk.say(COMPLAINT)
    assert not space.pending()
    assert resume(desk, "refunded")["messages"][-1].text == "I see: refunded"
    assert len(space.revoke(turn_with(space, "twice")).irreversible) == 1


def test_a_step_that_is_run_again_does_not_run_its_tool_again(space, desk):
    @wrap_tool_call
    def crash(request, handler):
        answer = handler(request)
        if desk.paid:
            raise OSError
        return answer

    with pytest.raises(OSError):
        desk.say(COMPLAINT, crash)
    assert desk.agent().invoke(None, desk.config)["messages"][-1].text == "I see: refunded"
    assert desk.paid == [17]


def test_bad_arguments_fail_and_a_hidden_timeout_stays_in_doubt(space, desk):
    calls = [("refund", {"order": "many"}), ("no_such_tool", {}), ("refund", {"order": 1})]
    desk.brain, desk.fails = lambda turns: "Oh." if len(turns) > 1 else calls, TimeoutError()
    hiding = ToolErrorMiddleware(lambda error, request: "It went wrong.")
    agent = create_agent(
        Model(think=desk.think), desk.tools, middleware=[Middleware(space), hiding]
    )
    agent.invoke({"messages": ["Go"]}, desk.config)
    assert sorted(action.outcome for action in deeds(space)) == ["failed", "failed", "in_doubt"]
    assert desk.shown().count("Do not try again") == 1


def test_an_image_and_a_command_are_recorded_as_they_are(space, desk):
    image = [{"type": "image", "base64": "A" * 1_200_000, "mime_type": "image/png"}]

    @tool
    def photo(runtime: ToolRuntime) -> Command:
        """Take a photo."""
        result = ToolMessage(image, tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [result, HumanMessage("A caption")]})

    desk.tools, desk.brain = [photo], lambda turns: "Nice." if len(turns) > 1 else [("photo", {})]
    desk.say("Smile")
    (result,) = [r for turn in space.session(THREAD).messages() for r in messages.results(turn)]
    assert (result.content == image, [a.outcome for a in deeds(space)]) == (True, ["done"])

    space.revoke(space.session(THREAD).turns()[2])
    desk.say("Again")
    assert "caption" not in desk.shown()


def test_a_result_past_every_limit_is_cut_and_the_run_goes_on(space, desk):
    desk.charged = "x" * 30_000_000
    desk.brain = lambda turns: "Long." if len(turns) > 1 else [("charges", {"order": 17})]
    desk.inner = None
    assert desk.say("Hello", sealed=False) == "Long."
    (result,) = messages.results(space.session(THREAD).turns()[2].message)
    assert "[cut from" in result.content[-50:]


def test_half_an_emoji_is_recorded_once(space, desk):
    desk.inner = None
    desk.say("Cut \ud83d", sealed=False)
    assert [turn.text for turn in space.records(kind="turn")] == ["Cut \ufffd", "All is well."]


def test_a_structured_response_is_no_deed(space, desk):
    class Verdict(BaseModel):
        fine: bool

    desk.brain = lambda turns: [("Verdict", {"fine": "4821" not in desk.shown()})]
    agent = desk.agent(response_format=ToolStrategy(Verdict))
    for said in ("My door code is 4821.", "Hello"):
        agent.invoke({"messages": [said]}, desk.config)
    assert space.revoke(turn_with(space, "4821")).irreversible == []
    assert agent.invoke({"messages": ["And now?"]}, desk.config)["structured_response"].fine


def test_a_tool_reads_the_store_in_the_threads_session(space, desk):
    def charges(order: int, runtime: ToolRuntime) -> str:
        """Say how an order was charged."""
        return runtime.store.get(("orders",), str(order)).value["charged"]

    space.trust("assistant", 0.95)
    desk.tools[0], store = charges, Store(space)
    for charged in ("once", "twice"):
        store.put(("orders",), "17", {"charged": charged})
    desk.say(COMPLAINT, store=store)
    assert len(space.revoke(store.record(("orders",), "17")).irreversible) == 1
    assert desk.say("And now?", store=store) == "All is well."

    desk.say("Look at order 17 again.", store=store)
    space.revoke(turn_with(space, "I see: once").exposures[-1])
    desk.say("And now?", store=store)
    assert "I see: once" in desk.shown()


def test_an_agent_may_be_a_node_of_a_larger_graph(space, desk):
    agent = create_agent(Model(think=desk.think), desk.tools, middleware=[Middleware(space)])
    graph = StateGraph(MessagesState).add_node("desk", agent).add_edge(START, "desk")
    graph = graph.compile(checkpointer=Saver(space, desk.inner))
    for said in ("Hello", COMPLAINT):
        graph.invoke({"messages": [said]}, desk.config)
    assert len(space.session(THREAD).turns()) == 8
    desk.charged = "once"
    space.revoke(turn_with(space, "twice"))
    for said in ("And now?", "Sure?"):
        state = graph.invoke({"messages": [said]}, desk.config)
    asked = [messages.text(turn) for turn in desk.prompts[-1] if messages.role(turn) == "user"]
    assert asked == ["Hello", COMPLAINT, "And now?", "Sure?"]
    assert len(state["messages"]) == len(space.session(THREAD).turns())
    assert "twice" not in repr(state)


def test_misuse_is_named(space, desk):
    inner = create_agent(Model(think=desk.think), middleware=[Middleware(space)])
    with pytest.raises(rescind.Invalid, match="thread_id"):
        inner.invoke({"messages": ["Hello"]})
    desk.say("Hello")
    other = create_agent(Model(think=desk.think), middleware=[Middleware(space, owner="ben")])
    with pytest.raises(rescind.Invalid, match="the same owner="):
        other.invoke({"messages": ["Hello"]}, desk.config)


def test_the_ledger_grows_by_the_same_for_each_turn(space, desk):
    agent, sizes = desk.agent(), []
    for _ in range(3):
        for _ in range(10):
            agent.invoke({"messages": ["Hello"]}, desk.config, durability="sync")
        records = list(space.records())
        sizes.append((len(records), sum(len(record.exposures) for record in records)))
    (a, b, c) = sizes
    assert (c[0] - b[0], c[1] - b[1]) == (b[0] - a[0], b[1] - a[1])


@pytest.mark.parametrize(("decide", "paid"), [("approve", [17]), ("deny", [])])
def test_an_approval_is_an_interrupt_that_the_ledger_decides(space, desk, decide, paid):
    space.tool("refund", approve_when={})
    (asked,) = desk.agent().invoke({"messages": [COMPLAINT]}, desk.config)["__interrupt__"]
    (request,) = space.pending().approvals
    assert asked.value == {"request": request.id, "tool": "refund", "arguments": {"order": 17}}
    assert resume(desk, True)["__interrupt__"][0].value == asked.value
    assert desk.paid == []

    getattr(space, decide)(request, by="dana")
    answer = resume(desk, True)["messages"][-1].text
    assert (desk.paid, "refunded" in answer, "denied" in answer) == (paid, bool(paid), not paid)
    assert not space.pending()
    assert space.audit().ok


@pytest.mark.parametrize("sealed", [True, False])
def test_an_approved_call_does_not_run_on_what_was_revoked_meanwhile(space, desk, sealed):
    space.tool("refund", approve_when={})
    desk.say(COMPLAINT, sealed=sealed)
    space.approve(space.pending().approvals[0], by="dana")
    desk.charged = "once"
    space.revoke(turn_with(space, "twice"))
    desk.agent(sealed=sealed).invoke(Command(resume=True), desk.config)
    assert (desk.say("And now?", sealed=sealed), desk.paid) == ("All is well.", [])
