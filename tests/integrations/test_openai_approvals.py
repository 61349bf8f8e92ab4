"""Calls that wait for a person, or that the Agents SDK answers without running their tool."""

from contextlib import nullcontext

import pytest
from agents import (
    GuardrailFunctionOutput,
    Runner,
    RunState,
    ToolGuardrailFunctionOutput,
    output_guardrail,
    tool_input_guardrail,
)
from agents.testing import function_call

import rescind
from rescind.openai_agents import Session
from tests.integrations.test_openai_agents import RECALL, REFUND, Desk, pytestmark  # noqa: F401


def open_desk(space, **options):
    return Desk(Session(space.agent("support").session("chat")), **options)


async def interrupted(desk):
    paused = await desk.run(RECALL, REFUND)
    assert (len(paused.interruptions), desk.paid) == (1, [])
    return paused


async def resumed(space, paused, decide=RunState.approve, **options):
    """As another process would, which has only the run's state."""
    desk = open_desk(space, **options)
    agent = desk.session.bind(desk.agent())
    state = await RunState.from_string(agent, paused.to_state().to_string())
    decide(state, *state.get_interruptions())
    return desk, await Runner.run(agent, state, session=desk.session)


def always_approve(state, interruption):
    state.approve(interruption, always_approve=True)


def deeds(space):
    made = space.records(kind="action", tool="refund")
    return [(action.outcome, action.decided_by) for action in made if action.outcome != "withheld"]


@pytest.fixture(autouse=True)
def owed(space):
    space.trust("billing", 0.95)
    space.tool("recall", effect="read")
    space.tool("refund", approve_when={"order": {"$gt": 10}})
    return space.agent("billing").remember("Order 17 is owed 40 USD")


async def test_a_run_waits_for_the_ledgers_approval(space):
    desk = open_desk(space)
    paused = await interrupted(desk)
    request = desk.session.request_of(paused.interruptions[0])
    assert [each.id for each in space.pending().approvals] == [request]

    space.approve(request, by="dana")
    desk, done = await resumed(space, paused)
    assert (done.final_output, desk.paid, deeds(space)) == ("Done.", [17], [("done", "dana")])
    assert space.audit().ok


async def test_the_model_is_told_of_a_denial(space):
    paused = await interrupted(open_desk(space))
    space.deny(space.pending().approvals[0], by="dana", note="ask for a receipt")
    desk, _ = await resumed(space, paused)
    assert "ask for a receipt" in (await desk.outputs())[-1]
    assert (desk.paid, deeds(space)) == ([], [])


async def test_the_runners_approval_does_not_stand_in_for_the_ledgers(space):
    desk, _ = await resumed(space, await interrupted(open_desk(space)))
    assert ("needs_approval" in (await desk.outputs())[-1], desk.paid) == (True, [])


@pytest.mark.parametrize("exempt", ["by its arguments", "by shadow mode"])
async def test_a_call_that_needs_no_approval_runs_at_once(space, exempt):
    if exempt == "by shadow mode":
        space.policy(gate="shadow")
    else:
        space.tool("refund", approve_when={"order": {"$gt": 100}})
    desk = open_desk(space)
    assert ((await desk.run(REFUND)).interruptions, desk.paid) == ([], [17])
    assert not space.pending()


async def test_a_call_that_no_approval_could_allow_is_refused_at_once(space, owed):
    desk = open_desk(space)
    desk.session.chat.get(owed)
    space.suspend(owed)
    assert (await desk.run(REFUND)).interruptions == []
    assert "suspended" in (await desk.outputs())[0] and not space.pending().approvals


async def test_the_tools_own_setting_still_interrupts_and_its_rejection_is_no_deed(space):
    space.policy(gate="shadow")
    desk = open_desk(space, needs_approval=True)
    paused = await interrupted(desk)
    assert desk.session.request_of(paused.interruptions[0]) is None and not space.pending()
    desk, done = await resumed(space, paused, RunState.reject, needs_approval=True)
    assert (done.final_output, desk.paid, deeds(space)) == ("Done.", [], [])


async def test_a_call_that_a_guardrail_answers_is_no_deed(space):
    space.tool("refund")
    refuse = tool_input_guardrail(lambda data: ToolGuardrailFunctionOutput.reject_content("No."))
    desk = open_desk(space, tool_input_guardrails=[refuse])
    await desk.run(REFUND)
    assert (await desk.outputs(), deeds(space)) == (["No."], [])


@pytest.mark.parametrize("run", ["awaited", "streamed"])
async def test_approvals_hold_in_a_session_that_was_once_rebuilt(space, run):
    space.tool("refund")
    desk = open_desk(space, needs_approval=True)
    chat = desk.session.chat
    space.revoke(chat.add({"role": "user", "content": "My code is 4821."}))
    chat.rebuild()
    agent = desk.agent(REFUND, [function_call("refund", {"order": 18}, call_id="c3")])
    state = (await Runner.run(agent, "Refund both.", session=desk.session)).to_state()
    always_approve(state, *state.get_interruptions())
    if run == "streamed":
        stream = Runner.run_streamed(agent, state, session=desk.session).stream_events()
        assert [event async for event in stream]
    else:
        await Runner.run(agent, state, session=desk.session)
    assert desk.paid == [17, 18]


async def test_an_agents_token_may_ask_for_approval(serve):
    served = serve()
    space = served.open(served.token()).space("s")
    space.tool("refund", approve_when={})
    desk = open_desk(served.open(served.token(["s"], agent="support")).space("s"))
    (interruption,) = (await desk.run(REFUND)).interruptions
    assert desk.session.request_of(interruption) == space.pending().approvals[0].id


@pytest.mark.parametrize("decide", [RunState.approve, always_approve, RunState.reject])
@pytest.mark.parametrize("rebuilt", [False, True])
@pytest.mark.parametrize("whose", ["the ledger's", "the tool's"])
async def test_a_revocation_stops_a_call_that_waits(space, owed, whose, rebuilt, decide):
    own = {"needs_approval": whose == "the tool's"}
    if own["needs_approval"]:
        space.tool("refund")
    paused = await interrupted(open_desk(space, **own))
    for request in space.pending().approvals:
        space.approve(request, by="dana")
    space.revoke(owed)
    if rebuilt:
        space.session("chat").rebuild()
    with pytest.raises(rescind.SessionTainted):
        await resumed(space, paused, decide, **own)
    assert deeds(space) == []


@pytest.mark.parametrize("decide", [RunState.approve, RunState.reject])
@pytest.mark.parametrize("rebuilt", ["before", "meanwhile"])
async def test_so_it_does_when_the_runner_holds_the_call_back(space, owed, rebuilt, decide):
    def bound():
        desk = open_desk(space, needs_approval=True)
        passes = output_guardrail(lambda *given: GuardrailFunctionOutput(None, False))
        options = {"output_guardrails": [passes], "tool_use_behavior": "stop_on_first_tool"}
        return desk, desk.session.bind(desk.agent(REFUND).clone(**options))

    def rebuild():
        space.revoke(secret)
        space.session("chat").rebuild()

    space.tool("refund")
    secret = open_desk(space).session.chat.add({"role": "user", "content": "My code is 4821."})
    if rebuilt == "before":
        rebuild()
    desk, agent = bound()
    saved = (await Runner.run(agent, "Refund.", session=desk.session)).to_state().to_string()
    if rebuilt == "meanwhile":
        rebuild()
    desk, agent = bound()
    state = await RunState.from_string(agent, saved)
    decide(state, *state.get_interruptions())
    with pytest.raises(rescind.SessionTainted) if rebuilt == "meanwhile" else nullcontext():
        await Runner.run(agent, state, session=desk.session)
    assert bool(desk.paid) == (rebuilt == "before" and decide is RunState.approve)
