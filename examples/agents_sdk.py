"""An agent of OpenAI's Agents SDK refunds on a wrong tool result, which is then taken back."""

import asyncio
import tempfile

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

import rescind
from rescind.openai_agents import Session

set_tracing_disabled(True)
readings = iter(["charged twice", "charged once"])  # the first is wrong
tools = [function_tool(lambda: next(readings), name_override="charges")]
tools += [function_tool(lambda: "refunded", name_override="refund")]
calls = [[function_call(tool.name, {}, call_id=tool.name)] for tool in tools]
said = [[assistant_message(text)] for text in ("I have refunded you.", "All is well.", "Nothing.")]
model = ScriptedModel([*calls, *said])  # in place of a real one


async def main(space):
    space.tool("charges", effect="read")
    session = Session(space.agent("support").session("42", owner="ann"))
    agent = session.bind(Agent(name="support", model=model, tools=tools))
    await Runner.run(agent, "Is my bill right?", session=session)

    repair = space.revoke(session.chat.turns()[2])
    print("Already happened:", [space.get(action).tool for action in repair.irreversible])
    await Runner.run(agent, "What do I owe?", session=session)
    print("The thread:", [turn.text for turn in session.chat.turns()])
    space.erase(owner="ann")
    print("Once erased:", list(space.sessions()))


with tempfile.TemporaryDirectory() as folder, rescind.open(folder) as ledger:
    asyncio.run(main(ledger.space("support")))
