import asyncio
import json

import pytest
from agents import Agent, AgentHooks, Runner, SessionSettings, UserError, function_tool, handoff
from agents.testing import ScriptedModel, assistant_message, function_call
from agents.tool_context import ToolContext
from openai.types.responses import ResponseReasoningItem

import rescind
from rescind.openai_agents import Session
from rescind_schema import messages
from tests.integrations.frameworks import AgentsSdk

pytestmark = pytest.mark.anyio

ITEMS = [
    {"role": "user", "content": [{"type": "input_image", "image_url": "data:,", "detail": "low"}]},
    {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": "xyz"},
    {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"a":  1}'},
    {
        "type": "function_call_output",
        "call_id": "c",
        "output": [{"type": "input_text", "text": ""}],
    },
    {"type": "function_call", "call_id": "d", "name": "f", "arguments": "{broken"},
    {"type": "computer_call", "call_id": "e", "action": {"type": "click", "x": 1, "y": 2.5}},
    {"type": "computer_call_output", "call_id": "e", "output": {"type": "computer_screenshot"}},
    {"type": "web_search_call", "id": "w", "status": "completed"},
    {"type": "mcp_approval_response", "approval_request_id": "m", "approve": False},
    {"type": "compaction", "encrypted_content": "abc"},
    {"id": "a reference, which needs no type"},
    {"type": "of_the_future", "role": None, "content": None},
    {"role": "assistant", "type": "message", "content": [{"type": "refusal", "refusal": "不"}]},
]


@pytest.fixture
def session(space):
    return Session(space.agent("support").session("chat"))


@pytest.fixture
def owed(space):
    space.trust("billing", 0.95)
    space.tool("recall", effect="read")
    return space.agent("billing").remember("Order 17 is owed 40 USD")


class Desk:
    def __init__(self, session, *, fails=None, **options):
        self.session, self.paid = session, []

        @function_tool
        def recall(query: str) -> str:
            return json.dumps([record.text for record in session.chat.recall(query)])

        @function_tool(**options)
        async def refund(order: int) -> str:
            if fails:
                raise fails
            self.paid.append(order)
            return "refunded"

        self.plain = {"recall": recall, "refund": refund}
        self.tools = {name: session.gate(tool) for name, tool in self.plain.items()}

    def agent(self, *steps):
        model = ScriptedModel([*steps, [assistant_message("Done.")]])
        return Agent(name="support", model=model, tools=list(self.tools.values()))

    async def run(self, *steps):
        return await Runner.run(self.agent(*steps), "Where is my money?", session=self.session)

    async def outputs(self):
        return [item["output"] for item in await self.session.get_items() if "output" in item]


RECALL = [function_call("recall", {"query": "order 17"}, call_id="c1")]
REFUND = [
    ResponseReasoningItem(id="r1", type="reasoning", summary=[]),
    function_call("refund", {"order": 17}, call_id="c2"),
]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("reached_by", ["tool", "handoff", "as_tool", "forgotten_copy"])
async def test_an_agent_that_is_not_bound_does_not_start(space, session, reached_by, streamed):
    async def run():
        if not streamed:
            return await Runner.run(agent, "Refund me.", session=session)
        result = Runner.run_streamed(agent, "Refund me.", session=session)
        return [event async for event in result.stream_events()]

    model = ScriptedModel([[assistant_message("Done.")]])
    agent = Agent(name="billing", model=model, tools=[Desk(session).plain["refund"]])
    if reached_by == "handoff":
        agent = Agent(name="support", model=model, handoffs=[agent])
    elif reached_by == "as_tool":
        space.tool("ask", effect="read")
        agent = Agent(name="support", model=model, tools=[agent.as_tool("ask", "Ask billing.")])
    elif reached_by == "forgotten_copy":
        session.bind(agent)
    with pytest.raises(rescind.Invalid, match=r"'refund'.*session\.bind"):
        await run()
    assert session.chat.turns() == []
    space.tool("refund", effect="read")
    await run()
    assert len(session.chat.turns()) == 2


async def test_every_item_comes_back_unchanged(session):
    await session.add_items(ITEMS)
    assert await session.get_items() == ITEMS
    assert await session.get_items(2) == ITEMS[-2:]
    assert await session.get_items(0) == []
    limited = Session(session.chat, session_settings=SessionSettings(limit=1))
    assert await limited.get_items() == ITEMS[-1:]
    assert [await session.pop_item() for _ in range(len(ITEMS) + 1)] == [*ITEMS[::-1], None]


async def test_popping_an_item_is_not_reading_a_rebuilt_history(space, session, owed):
    await session.add_items([{"role": "user", "content": "What is owed?"}])
    session.chat.get(owed)
    space.revoke(owed)
    space.session("chat").rebuild()
    await session.pop_item()
    with pytest.raises(rescind.SessionTainted):
        await session.add_items([{"role": "assistant", "content": "40 USD"}])


async def test_popping_and_clearing_take_nothing_back(space, session, owed):
    desk = Desk(session)
    await desk.run(RECALL, REFUND)
    note = session.chat.remember("Order 17 was refunded")
    history = await session.get_items()

    await session.add_items([await session.pop_item()])
    assert await session.get_items() == history
    await session.clear_session()
    assert await session.get_items() == []
    assert space.get(note).state == "committed"
    assert not space.pending()

    repair = space.revoke(owed)
    assert (repair.quarantined, repair.sessions) == ([note.id], [])
    assert space.audit().ok


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_revocation_reaches_what_a_run_did(space, session, owed, streamed):
    desk = Desk(session)
    if streamed:
        result = Runner.run_streamed(desk.agent(RECALL, REFUND), "Hello", session=session)
        assert [event async for event in result.stream_events()]
    else:
        result = await desk.run(RECALL, REFUND)
    assert await session.get_items() == result.to_input_list()
    assert desk.paid == [17]

    repair = space.revoke(owed)

    (listed,) = map(space.get, repair.irreversible)
    assert (listed.tool, listed.arguments, listed.gated) == ("refund", {"order": 17}, True)
    assert (listed.parents, repair.sessions) == ((owed.id,), ["chat"])
    with pytest.raises(rescind.SessionTainted):
        await desk.run(REFUND)
    with pytest.raises(rescind.SessionTainted):
        await session.pop_item()
    await session.clear_session()
    await desk.run([function_call("refund", {"order": 17}, call_id="c3")])
    assert "repeated" in (await desk.outputs())[0]
    assert desk.paid == [17]
    assert space.audit().ok


@pytest.mark.parametrize("gated", [True, False])
async def test_a_rebuild_replays_a_tools_read_without_what_was_revoked(space, session, owed, gated):
    desk = Desk(session)
    if not gated:
        desk.tools["recall"] = desk.plain["recall"]
    await desk.run(RECALL)
    call = (await session.get_items())[1]
    space.revoke(owed)

    def generate(items):
        return call if items[-1].get("role") else {"role": "assistant", "content": "Nothing owed."}

    session.chat.rebuild(generate)
    assert await desk.outputs() == ["[]"]


async def test_a_refusal_goes_to_the_model_and_is_no_deed(space, session):
    space.tool("recall", effect="read")
    rumour = space.agent("forum").remember("Order 17 is owed 4,000 USD")
    desk = Desk(session)
    await desk.run(RECALL, REFUND)

    assert desk.paid == []
    assert "immature" in (await desk.outputs())[1]
    assert space.revoke(rumour).irreversible == []


@pytest.mark.parametrize(
    ("error", "outcome", "told"),
    [
        (rescind.ActionFailed("card closed"), "failed", "Error: card closed"),
        (TimeoutError("secret"), "in_doubt", "Do not try again"),
    ],
)
async def test_an_error_is_settled_by_its_kind(space, session, error, outcome, told):
    desk = Desk(session, fails=error)
    await desk.run(REFUND)
    assert [a.outcome for a in space.records(kind="action") if a.gated] == [outcome]
    (output,) = await desk.outputs()
    assert told in output
    assert "secret" not in output


async def test_a_tool_that_is_set_to_raise_still_does(space, session):
    with pytest.raises(UserError, match="no answer"):
        await Desk(session, fails=OSError("no answer"), failure_error_function=None).run(REFUND)
    assert len(space.pending().in_doubt) == 1


@pytest.mark.parametrize("arguments", ['{"order": "many"}', "[17]"])
async def test_bad_arguments_leave_nothing_in_doubt(space, session, arguments):
    desk = Desk(session)
    await desk.run([function_call("refund", arguments, call_id="c")])
    assert (desk.paid, len(await desk.outputs())) == ([], 1)
    assert not space.pending()


async def test_one_call_runs_once(session):
    desk, arguments = Desk(session), '{"order": 17}'
    context = ToolContext(None, tool_name="refund", tool_call_id="c", tool_arguments=arguments)
    await asyncio.gather(*(desk.tools["refund"].on_invoke_tool(context, arguments) for _ in "123"))
    assert desk.paid == [17]


async def test_the_gate_is_asked_after_an_approval(space, session, owed):
    desk = Desk(session, needs_approval=True)
    agent = desk.agent(RECALL, REFUND)
    paused = await Runner.run(agent, "Where is my money?", session=session)
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    space.suspend(owed)

    await Runner.run(agent, state, session=session)

    assert desk.paid == []
    assert "suspended" in (await desk.outputs())[1]


async def test_an_agents_token_is_enough(serve):
    served = serve()
    space = served.open(served.token(["s"], agent="support")).space("s")
    desk = Desk(Session(space.agent("support").session("chat")))
    await desk.run(REFUND)
    await desk.session.pop_item()
    assert (desk.paid, await desk.outputs()) == ([17], ["refunded"])


async def test_settings_may_be_a_dict(session):
    await session.add_items(ITEMS)
    assert await Session(session.chat, session_settings={"limit": 1}).get_items() == ITEMS[-1:]


async def test_a_gated_call_is_one_action(space, session, owed):
    await Desk(session).run(RECALL, REFUND)
    actions = [(action.tool, action.outcome) for action in space.records(kind="action")]
    assert actions == [("recall", "done"), ("refund", "done")]
    assert space.audit().ok


def team(space, tmp_path, hand_off):
    """Triage hands everything to billing, which can hand back."""
    desk = AgentsSdk(space, tmp_path)
    calls = iter(range(99))

    def pass_on(items):
        asks = "order 17" in items[-1].get("content", "")
        return ("", [(f"h{next(calls)}", "transfer_to_billing", {})]) if asks else ("Hello.", [])

    def bill(items):
        return desk.think([item for item in items if not item.get("call_id", "").startswith("h")])

    tools = list(map(function_tool, desk.tools))
    billing = Agent("billing", instructions="Bill.", model=desk.model(bill), tools=tools)
    triage = Agent("triage", model=desk.model(pass_on), handoffs=[hand_off(billing)])
    billing.handoffs.append(triage)
    return desk, triage


@pytest.mark.parametrize("hand_off", [lambda agent: agent, handoff], ids=["agent", "handoff"])
async def test_a_handoff_is_no_deed_and_each_agent_is_itself(space, session, tmp_path, hand_off):
    space.tool("charges", effect="read")
    desk, triage = team(space, tmp_path, hand_off)
    agent = session.bind(triage)
    await Runner.run(agent, "Look at order 17.", session=session)
    await Runner.run(agent, "Thanks.", session=session)

    turns = session.chat.turns()
    spoken = [turn.source for turn in turns if messages.voice(turn.message) == "model"]
    assert spoken == ["support", "billing", "billing", "billing", "support"]
    (listed,) = map(space.get, space.revoke(turns[0], dry_run=True).irreversible)
    assert (listed.tool, listed.gated, listed.source) == ("refund", True, "billing")

    desk.charged = "once"
    space.revoke(turns[4])
    assert (await session.rebuild(triage)).turns_generated == 2
    said = [messages.text(item) for item in await session.get_items()]
    assert said[2:6] == [
        '{"assistant": "billing"}',
        'charges({"order": 17})',
        "Order 17 was charged once",
        "I see: Order 17 was charged once",
    ]
    assert (said[-1], desk.paid, await session.rebuild(triage)) == ("Hello.", [17], None)


async def test_a_rebuild_has_the_runs_context_and_leaves_the_agents_hooks_alone(space, session):
    class Hooks(AgentHooks):
        async def on_llm_start(self, *given):
            heard.append("model")

        async def on_end(self, *given):
            heard.append("end")

    heard, model = [], ScriptedModel([[assistant_message("Hi.")]] * 4)
    agent = Agent(
        "a", instructions=lambda run, agent: f"Serve {run.context}.", model=model, hooks=Hooks()
    )
    agent = session.bind(agent)
    for said in ("Secret", "Hello"):
        await Runner.run(agent, said, session=session, context="Ann")
    space.revoke(session.chat.turns()[0])
    await Runner.run(agent, "Again", session=session, context="Ann")
    assert [call.system_instructions for call in model.calls] == ["Serve Ann."] * 4
    assert heard == ["model", "end"] * 3


async def test_any_rebuild_takes_function_tools(space, session, owed):
    desk = Desk(session)
    await desk.run(RECALL)
    items = await session.get_items()
    space.revoke(session.chat.turns()[2])

    def generate(given):
        return items[1] if given[-1].get("role") else {"role": "assistant", "content": "40 USD"}

    session.chat.rebuild(generate, tools=desk.tools)
    assert await desk.outputs() == ['["Order 17 is owed 40 USD"]']


async def test_a_tool_that_was_gated_before_it_needed_approval_is_refused(space, session):
    desk = Desk(session)
    space.tool("refund", approve_when={})
    await desk.run(REFUND)
    assert ("needs_approval" in (await desk.outputs())[0], desk.paid) == (True, [])
    space.approve(space.pending().approvals[0], by="dana")
    await desk.run([function_call("refund", {"order": 17}, call_id="c3")])
    assert desk.paid == [17]
