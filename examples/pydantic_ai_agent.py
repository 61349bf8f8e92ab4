"""A Pydantic AI agent refunds on a wrong tool result, which is then taken back."""

import tempfile

from pydantic_ai import Agent, ModelResponse, TextPart, Tool, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import rescind
from rescind.pydantic_ai import Capability

readings = iter(["charged twice", "charged once"])  # the first is wrong
tools = [Tool(lambda: next(readings), name="charges"), Tool(lambda: "refunded", name="refund")]
said = map(TextPart, ["I have refunded you.", "All is well.", "Nothing."])
script = iter([ToolCallPart("charges"), ToolCallPart("refund"), *said])
model = FunctionModel(lambda history, info: ModelResponse([next(script)]))  # in place of a real one

with tempfile.TemporaryDirectory() as folder, rescind.open(folder) as ledger:
    space = ledger.space("support")
    space.tool("charges", effect="read")
    agent = Agent(model, tools=tools, capabilities=[Capability(space, owner="ann")])
    agent.run_sync("Is my bill right?", conversation_id="42")

    repair = space.revoke(space.session("42").turns()[2])
    print("Already happened:", [space.get(action).tool for action in repair.irreversible])
    agent.run_sync("What do I owe?", conversation_id="42")
    print("The thread:", [turn.text for turn in space.session("42").turns()])
    space.erase(owner="ann")
    print("Once erased:", list(space.sessions()))
