"""What a turn costs in requests, and what `memory=` adds to it."""

import asyncio
import threading

import agents
import pytest

import rescind
from rescind._adapters import runners
from rescind._client.channel import Channel
from rescind.openai_agents import _history
from rescind_schema import messages
from tests.integrations.crew import AgentsSdk, PydanticAi

pytestmark = pytest.mark.anyio
ADAPTERS = pytest.mark.parametrize("kind", [AgentsSdk, PydanticAi], ids=lambda kind: kind.__name__)


@pytest.fixture
def requests(monkeypatch):
    """The names of the requests made since it was last cleared."""
    made, send = [], Channel.send

    def counted(channel, request, /, **fields):
        made.append(request.__name__)
        return send(channel, request, **fields)

    monkeypatch.setattr(Channel, "send", counted)
    monkeypatch.setattr(runners, "FRESH_SECONDS", 600)  # However busy the machine is.
    monkeypatch.setattr(_history, "OUTPUT_SECONDS", 30)
    return made


async def pay(usd: int) -> str:
    """Pay."""
    return "paid"


def payer(turns):
    """It pays as often as the user's latest message has the word."""
    asked = max(place for place, turn in enumerate(turns) if messages.role(turn) == "user")
    paid = sum(bool(messages.results(turn)) for turn in turns[asked:])
    return [("pay", {"usd": paid})] if paid < messages.text(turns[asked]).count("Pay") else "Done."


def talk(member):
    if isinstance(member, PydanticAi):
        return lambda text: member.ask(text, "chat")
    session = member.session("chat")
    return lambda text: agents.Runner.run(session.bind(member.agent()), text, session=session)


@ADAPTERS
async def test_a_turn_takes_three_requests_and_two_for_each_call(space, requests, kind):
    say = talk(kind(space, "desk", payer, [pay]))
    for calls in (0, 1, 0, 3):
        requests.clear()
        await say("Hello." + " Pay." * calls)
        assert len(requests) == 3 + 2 * calls, requests


async def test_an_outcome_is_recorded_although_the_runner_never_stores_its_output(space):
    class Failing(agents.RunHooks):
        async def on_tool_end(self, *given):
            raise OSError

    member = AgentsSdk(space, "desk", payer, [pay])
    session = member.session("chat")
    with pytest.raises(agents.UserError):
        await agents.Runner.run(
            session.bind(member.agent()), "Pay.", session=session, hooks=Failing()
        )
    for timer in threading.enumerate():
        if isinstance(timer, threading.Timer):
            timer.join(30)
    assert [action.outcome for action in space.records(kind="action")] == ["done"]


async def test_a_history_that_the_application_keeps_takes_no_more(space, requests):
    agent, history = PydanticAi(space, "desk", payer, [pay]).agent(), None
    for calls in (0, 1, 0):
        requests.clear()
        said = "Hello." + " Pay." * calls
        history = (await agent.run(said, message_history=history)).all_messages()
        assert len(requests) == 3 + 2 * calls, requests


@ADAPTERS
async def test_memory_adds_one_request_and_is_never_stored_in_the_thread(space, requests, kind):
    space.agent("crm").remember("Ann likes window seats", owner="ann")
    member = kind(space, "desk", payer, [pay], owner="ann", memory=rescind.Memory(remember=False))
    say = talk(member)
    requests.clear()
    await say("Which seats do I like?")
    assert len(requests) == 4
    await say("Pay for window seats.")
    assert [("Ann likes" in text) for text in member.prompts[-1]] == [False] * 2 + [True] + [
        False
    ] * 2
    chat = space.session("chat")
    assert "Ann likes" not in repr([chat.messages(), chat.setups()])
    assert not any(setup.private for setup in chat.setups())


@ADAPTERS
async def test_a_change_is_remembered_in_a_new_thread_and_can_be_taken_back(space, kind):
    member = kind(space, "desk", lambda turns: "Noted.", owner="ann", memory=True)
    for day, text in [("monday", "I live in Lyon."), ("tuesday", "I moved to Oslo.")]:
        await member.ask(text, day)
        assert await asyncio.to_thread(rescind.Memory.wait)
    await member.ask("Where does the user live?", "wednesday")
    assert "Oslo" in member.shown() and "Lyon" not in member.shown()
    space.revoke(space.session("tuesday").turns()[0])
    await member.ask("Where does the user live?", "thursday")
    assert "Lyon" in member.shown() and "Oslo" not in member.shown()
    assert await asyncio.to_thread(rescind.Memory.wait)


@ADAPTERS
def test_memory_needs_an_owner(space, kind):
    member = kind(space, "desk", None, memory=True)
    with pytest.raises(rescind.Invalid):
        member.session("chat") if kind is AgentsSdk else member.agent()
