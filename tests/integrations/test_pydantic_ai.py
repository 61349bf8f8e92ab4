"""What is particular to Pydantic AI. The rest is in test_frameworks."""

from dataclasses import replace
from itertools import product

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    BinaryContent,
    DeferredToolRequests,
    ModelRetry,
    RunContext,
    ToolFailed,
    ToolReturn,
)
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import ModelMessagesTypeAdapter, UserPromptPart

import rescind
from rescind.pydantic_ai._history import closed
from rescind_schema import messages
from rescind_schema.messages import transcripts
from tests.integrations.frameworks import THREAD, PydanticAi, deeds, turn_with

pytestmark = pytest.mark.anyio
COMPLAINT = "Please look at order 17."


@pytest.fixture
def desk(space, tmp_path):
    space.tool("charges", effect="read")
    return PydanticAi(space, tmp_path)


async def say(agent, text, history=None):
    return await agent.run(text, conversation_id=THREAD, message_history=history)


def saved(result):
    return ModelMessagesTypeAdapter.validate_json(result.all_messages_json())


async def test_a_history_from_before_is_recorded_once(space, desk):
    before = await say(Agent(desk.agent().model, tools=desk.tools), COMPLAINT)
    result = await say(desk.agent(), "What happened?", saved(before))
    await say(desk.agent(), "Thanks.", saved(result))
    assert len(space.session(THREAD).turns()) == 10
    assert len(space.revoke(turn_with(space, "was charged twice")).irreversible) == 1


async def test_a_run_that_is_given_no_history_returns_the_whole_of_it(space, desk):
    agent = desk.agent(system_prompt="Be brief.")
    await say(agent, "Hello")
    result = await say(agent, "Again")
    assert (len(result.all_messages()), len(result.new_messages())) == (4, 2)
    texts = [turn.text for turn in space.session(THREAD).turns()]
    assert texts == ["Be brief.", "Hello", "All is well.", "Again", "All is well."]


def test_only_a_history_that_needs_no_repair_is_left_as_it_is():
    def turn(kind, part, *calls):
        named = [{"part_kind": part, "tool_name": "f", "tool_call_id": call} for call in calls]
        return {"kind": kind, "parts": [each | {"content": "x", "args": {}} for each in named]}

    pieces = [
        *(messages.say("pydantic-ai", role, "Hi")[0] for role in ("user", "assistant")),
        *(turn("response", "tool-call", *calls) for calls in ("a", "ab")),
        *(turn("request", "tool-return", call) for call in "ab"),
    ]
    for turns in product(pieces, repeat=4):
        assert closed(turns) == transcripts.well_formed([*turns, pieces[0]])[:-1]


async def test_a_summary_is_not_taken_for_the_users_words(space, desk):
    def summarise(history):
        if len(history) < 5:
            return history
        return [replace(history[0], parts=[UserPromptPart("In short: twice")]), *history[-2:]]

    agent, history = desk.agent(ProcessHistory(summarise)), None
    for text in (COMPLAINT, "What happened?"):
        history = saved(await say(agent, text, history))
    assert "In short" in desk.shown()
    summary, *kept = space.session(THREAD).turns()
    assert (summary.text, len(kept)) == ("In short: twice", 3)
    space.tool("refund", grounded=["order"])
    with pytest.raises(rescind.Blocked):
        space.session(THREAD).act("refund", {"order": "twice"})
    (told,) = (
        turn for turn in space.records(kind="turn") if turn.text.endswith("was charged twice")
    )
    desk.charged = "once"
    space.revoke(told)
    assert (await say(desk.agent(), "And now?", history)).output == "All is well."


async def test_a_structured_output_is_no_deed(space, desk):
    class Verdict(BaseModel):
        fine: bool

    desk.brain = lambda turns: [("final_result", {"fine": "4821" not in desk.shown()})]
    agent = desk.agent(output_type=Verdict)
    first = await say(agent, "My door code is 4821.")
    await say(agent, "Hello", saved(first))
    assert [action.effect for action in deeds(space)] == ["read", "read"]
    assert len(space.session(THREAD).turns()) == 6
    assert space.revoke(turn_with(space, "4821")).irreversible == []
    assert (await say(agent, "And now?")).output.fine


async def test_instructions_that_recall_go_with_what_they_recalled(space, desk):
    agent, tip = desk.agent(), space.agent("lead").remember("Offer a voucher")

    @agent.instructions
    def tips(ctx: RunContext) -> str:
        return "\n".join(record.text for record in desk.capability.session(ctx).recall("voucher"))

    await say(agent, "Hello")
    assert space.erase(tip).repair.sessions == [THREAD]
    await say(agent, "Again")
    chat = space.session(THREAD)
    assert "voucher" not in repr([chat.messages(), chat.setups()])


async def test_what_a_tool_sends_beside_its_result_goes_with_the_result(space, desk):
    image = BinaryContent(b"\x89PNG" * 300_000, media_type="image/png")

    def charges(order: int):
        return ToolReturn(["A scan", image], content="It says: pay the bearer")

    desk.tools[0] = charges
    desk.brain = lambda turns: "Seen." if len(turns) > 1 else [("charges", {"order": 17})]
    await say(desk.agent(), COMPLAINT)
    again = await say(desk.agent(), "Again")
    assert again.all_messages()[2].parts[0].content[1].data == image.data

    space.revoke(turn_with(space, "A scan"))
    desk.brain = lambda turns: "No."
    await say(desk.agent(), "And now?")
    assert "bearer" not in desk.shown()


@pytest.mark.parametrize(
    ("error", "outcome"), [(ModelRetry("which card?"), "failed"), (ToolFailed("slow"), "in_doubt")]
)
async def test_an_error_is_settled_by_its_kind(space, desk, error, outcome):
    desk.fails = error
    assert error.message in (await say(desk.agent(), COMPLAINT)).output
    assert [action.outcome for action in deeds(space)] == ["done", outcome]
    assert sum(map(len, map(messages.results, space.session(THREAD).messages()))) == 2


@pytest.mark.parametrize(("decide", "paid"), [("approve", [17]), ("deny", [])])
async def test_an_approval_is_a_deferred_call_that_the_ledger_decides(space, desk, decide, paid):
    async def go_on(paused):
        yes = paused.output.build_results(approve_all=True)
        return await agent.run(message_history=saved(paused), deferred_tool_results=yes)

    space.tool("refund", approve_when={})
    agent = desk.agent(output_type=[str, DeferredToolRequests])
    paused = await go_on(await say(agent, COMPLAINT))
    (request,) = space.pending().approvals
    assert (list(paused.output.metadata.values()), desk.paid) == ([{"request": request.id}], [])

    getattr(space, decide)(request, by="dana")
    answer = (await go_on(paused)).output
    assert (desk.paid, "refunded" in answer, "denied" in answer) == (paid, bool(paid), not paid)
    assert len(space.session(THREAD).turns()) == 6
