"""What holds on every framework, with its real runner."""

from copy import deepcopy
from uuid import UUID

import pydantic_ai
import pytest

import rescind
from rescind.langchain import Middleware
from rescind.langgraph import Store
from rescind.pydantic_ai import Capability
from rescind_schema import messages
from tests.erasure.residue import on_disk
from tests.integrations.frameworks import (
    DESKS,
    INSTRUCTIONS,
    THREAD,
    LangChain,
    credulous,
    deeds,
    turn_with,
)

COMPLAINT = "I am Ann Quill of Larkspur Lane, and order 17 looks wrong."
WORDS = {"words": [b"Larkspur", b"charged twice"], "name": [b"ann-quill"]}


@pytest.fixture(params=DESKS, ids=lambda desk: desk.__name__)
def desk(request, space, tmp_path):
    space.tool("charges", effect="read")
    return request.param(space, tmp_path)


@pytest.mark.parametrize("through", ["folder", "gateway"])
@pytest.mark.parametrize("framework", DESKS, ids=lambda desk: desk.__name__)
def test_a_wrong_result_is_taken_back_and_its_customer_erased(
    request, tmp_path, framework, through
):
    if through == "gateway":
        served = request.getfixturevalue("serve")()
        space = served.open(served.token()).space("desk")
        desk = framework(
            served.open(served.token(["desk"], agent="assistant")).space("desk"), tmp_path
        )
    else:
        desk = framework(space := request.getfixturevalue("space"), tmp_path)
    space.tool("charges", effect="read")
    assert desk.say("Hello") == "All is well."
    assert desk.say(COMPLAINT) == "I see: refunded"
    assert desk.say("What happened?") == "You were charged twice."
    assert [(a.tool, a.gated) for a in deeds(space)] == [("charges", False), ("refund", True)]

    desk.charged = "once"
    repair = space.revoke(turn_with(space, "was charged twice"))
    assert [space.get(action).tool for action in repair.irreversible] == ["refund"]
    assert (repair.sessions, repair.quarantined) == ([THREAD], [])

    assert desk.say("And now?") == "All is well."
    assert "charged once" in desk.shown() and "twice" not in desk.shown()
    assert desk.say("Sure?") == "All is well."
    for said in ("Hello", COMPLAINT, "What happened?", "And now?", "Sure?"):
        assert desk.shown().count(said) == 1
    chat = space.session(THREAD)
    assert list(map(messages.text, chat.messages()))[:-1] == list(
        map(messages.text, desk.prompts[-1])
    )
    assert [setup.instructions for setup in chat.setups()] == [INSTRUCTIONS]
    assert (desk.paid, len(space.pending())) == ([17], 1)

    space.erase(owner="ann-quill")
    assert on_disk(tmp_path, WORDS) == set()
    desk.say("Hello again")
    assert desk.shown() == "Hello again"
    assert space.audit().ok


def test_a_refusal_goes_to_the_model_and_is_no_deed(space, desk):
    space.tool("refund", needs_grant=True)
    assert "needs_grant" in desk.say(COMPLAINT)
    assert desk.paid == []
    assert space.revoke(turn_with(space, "was charged twice")).irreversible == []


def test_a_tool_that_certainly_failed_is_no_deed(space, desk):
    desk.fails = rescind.ActionFailed("the card is closed")
    assert "the card is closed" in desk.say(COMPLAINT)
    assert [action.outcome for action in deeds(space)] == ["done", "failed"]
    assert sum("the card is closed" in turn.text for turn in space.session(THREAD).turns()) == 2


def test_a_timeout_leaves_its_action_in_doubt_and_the_thread_usable(space, desk):
    desk.fails = TimeoutError()
    try:
        assert "Do not try again" in desk.say(COMPLAINT)
    except TimeoutError:
        assert "Agents" not in type(desk).__name__
    assert [action.tool for action in space.pending().in_doubt] == ["refund"]
    assert desk.say("Hello?")


def test_parallel_calls_are_one_action_and_one_turn_each(space, desk):
    calls = [("refund", {"order": order}) for order in (1, 2, 3)]
    desk.brain = lambda turns: "Done." if len(turns) > 1 else calls
    assert (desk.say("Refund all three."), desk.say("Thanks.")) == ("Done.", "Done.")

    assert sorted(desk.paid) == sorted(a.arguments["order"] for a in deeds(space)) == [1, 2, 3]
    assert sum(len(messages.results(turn)) for turn in space.session(THREAD).messages()) == 3
    assert len(space.revoke(turn_with(space, "all three")).irreversible) == 3
    assert space.audit().ok


def test_a_rebuild_runs_no_tool_that_has_an_effect(space, desk):
    desk.say("My door code is 4821.")
    desk.brain = lambda turns: (
        "Done." if messages.results(turns[-1]) else [("refund", {"order": 5})]
    )
    desk.say("Hello")
    space.revoke(turn_with(space, "4821"))
    desk.brain = lambda turns: (
        [("refund", {"order": 6})] if messages.text(turns[-1]) == "Hello" else "Done."
    )
    desk.say("Again")
    assert desk.paid == [5]
    assert "Not run" in desk.shown() and "4821" not in desk.shown()


def test_a_session_that_was_rebuilt_elsewhere_is_taken_up(space, desk):
    desk.say(COMPLAINT)
    space.revoke(turn_with(space, "was charged twice"))
    space.session(THREAD).rebuild(lambda turns: {"role": "assistant", "content": "By a worker."})
    assert desk.say("And now?") == "All is well."
    assert "By a worker." in desk.shown()


@pytest.mark.parametrize("rebuilt_elsewhere", [False, True])
def test_a_revocation_that_overtakes_the_model_stops_its_call(space, desk, rebuilt_elsewhere):
    def overtaken(turns):
        if desk.charged == "twice" and "twice" in messages.text(turns[-1]):
            desk.charged = "once"
            space.revoke(turn_with(space, "was charged twice"))
            if rebuilt_elsewhere:
                space.session(THREAD).rebuild()
        return credulous(turns)

    desk.brain = overtaken
    if "Agents" in type(desk).__name__:
        with pytest.raises(rescind.SessionTainted):
            desk.say(COMPLAINT)
    else:
        assert "refunded" not in desk.say(COMPLAINT)
    assert desk.paid == []
    assert desk.say("And now?") == "All is well."
    assert desk.shown().count(COMPLAINT) == 1
    assert space.audit().ok


def test_undoing_gives_a_thread_back_with_no_rebuild(space, desk):
    desk.say(COMPLAINT)
    asked = len(desk.prompts)
    space.undo(space.revoke(turn_with(space, "was charged twice")))
    assert desk.say("What happened?") == "You were charged twice."
    assert (len(desk.prompts), space.session(THREAD).info().rebuilt) == (asked + 1, None)
    assert space.audit().ok


def test_an_erasure_that_heals_first_keeps_the_conversation_going(space, desk):
    desk.say("My door code is 4821.")
    desk.say("Hello")
    space.erase(turn_with(space, "4821"), heal="supported")
    assert desk.say("And now?") == "All is well."
    assert desk.shown().count("Hello") == 1 and "4821" not in desk.shown()
    assert space.audit().ok


def test_a_grounded_argument_passes_and_an_invented_one_does_not(space, desk):
    space.tool("refund", grounded=["order"])
    desk.say(COMPLAINT)
    desk.brain = lambda turns: (
        messages.text(turns[-1]) if messages.results(turns[-1]) else [("refund", {"order": 99})]
    )
    assert "ungrounded" in desk.say("And the other one.")
    assert desk.paid == [17]


def test_a_rebuilt_model_is_told_of_the_refund_and_cannot_repeat_it(space, desk):
    space.tool("refund", identity=["order"])
    desk.say(COMPLAINT)
    desk.charged = "once"
    space.revoke(turn_with(space, "was charged twice"))
    desk.say("And now?")
    assert desk.shown().count("`refund` was carried out") == 1
    desk.brain = lambda turns: (
        messages.text(turns[-1]) if messages.results(turns[-1]) else [("refund", {"order": 17})]
    )
    assert "repeated" in desk.say("Refund it all the same.")
    assert desk.paid == [17]


@pytest.mark.parametrize("adapter", [Middleware, Store, Capability])
def test_an_adapter_says_what_it_takes_in_place_of_a_space(tmp_path, adapter):
    with rescind.open(tmp_path) as ledger:
        for wrong in (ledger, ledger.space().agent("a"), rescind.aio.Space(ledger.space())):
            with pytest.raises(rescind.Invalid, match=f"give a space.*{type(wrong).__name__}"):
                adapter(wrong)


@pytest.mark.parametrize("customer", [7, UUID(int=7)])
def test_an_owner_may_be_a_number_or_a_uuid(space, tmp_path, customer):
    desk = LangChain(space, tmp_path)
    desk.config = {"configurable": {"thread_id": THREAD, "customer": customer}}
    desk.say("Hello")
    capability = Capability(space, agent="other", owner=lambda context: customer)
    pydantic_ai.Agent("test", capabilities=[capability]).run_sync("Hello")
    assert [info.owner for info in space.sessions()] == [str(customer)] * 2


def test_a_history_that_a_langchain_application_keeps_is_recorded_once(space, tmp_path):
    desk, history = LangChain(space, tmp_path), []
    desk.inner = None

    def say(text):
        history.append({"role": "user", "content": text})
        state = desk.agent(sealed=False).invoke({"messages": deepcopy(history)}, desk.config)
        history.append({"role": "assistant", "content": state["messages"][-1].text})

    for text in ("My door code is 4821.", "Yes", "Yes"):
        say(text)
    assert [turn.text for turn in space.session(THREAD).turns()] == [m["content"] for m in history]
    assert list(space.records(kind="observation")) == []

    space.revoke(turn_with(space, "4821"))
    for text in ("And now?", "Sure?"):
        say(text)
        assert "4821" not in desk.shown()
    said = [turn.text for turn in space.session(THREAD).turns()]
    assert said[::2] == ["Yes", "Yes", "And now?", "Sure?"]
