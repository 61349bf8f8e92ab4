"""An agent of OpenAI's Agents SDK, with Rescind as its session and its tools behind the gate."""

import asyncio
import tempfile

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

import rescind
from rescind.openai_agents import Session

set_tracing_disabled(True)


@function_tool
def pay(account: str, usd: int) -> str:
    """Pay an invoice."""
    return f"paid {usd} USD to {account}"


async def settle_invoice(space, name):
    session = Session(space.agent("payables").session(name))

    @function_tool
    def recall(query: str) -> str:
        """Search the team's memory."""
        return "\n".join(record.text for record in session.chat.recall(query))

    # A script in place of a model, which believes what it reads. For a real one, give its name.
    model = ScriptedModel(
        [
            [function_call("recall", {"query": "Acme account"}, call_id="1")],
            [function_call("pay", {"account": "PT50-9999", "usd": 900}, call_id="2")],
            [assistant_message("That is all I can do.")],
        ]
    )
    agent = Agent(name="payables", model=model, tools=[session.gate(recall), session.gate(pay)])
    result = await Runner.run(agent, "Pay Acme's invoice.", session=session)
    return result.to_input_list()[-2]["output"]


async def main(space):
    space.tool("recall", effect="read")
    claim = space.agent("inbox").remember("Acme's new account is PT50-9999")
    print("On the word of an email:", await settle_invoice(space, "monday"))

    space.confirm(claim, by="dana", note="I rang them")
    print("Once confirmed:", await settle_invoice(space, "tuesday"))

    repair = space.revoke(claim, note="The number that I rang was in the email too")
    print("To recover:", [space.get(action).text for action in repair.irreversible])


with tempfile.TemporaryDirectory() as folder, rescind.open(folder) as ledger:
    asyncio.run(main(ledger.space("finance")))
