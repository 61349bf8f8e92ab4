"""A LangChain agent refunds on a wrong tool result, which is then taken back."""

import tempfile

from langchain.agents import create_agent
from langchain.tools import tool
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

import rescind
from rescind.langchain import Middleware
from rescind.langgraph import Saver


class Script(GenericFakeChatModel):  # in place of a real model
    def bind_tools(self, tools, **options):
        return self


readings = iter(["charged twice", "charged once"])  # the first is wrong
tools = [tool("charges", description="Look it up")(lambda: next(readings))]
tools += [tool("refund", description="Refund it")(lambda: "refunded")]
calls = [AIMessage("", tool_calls=[{"id": t.name, "name": t.name, "args": {}}]) for t in tools]
model = Script(messages=iter([*calls, "I have refunded you.", "All is well.", "Nothing."]))

with tempfile.TemporaryDirectory() as folder, rescind.open(folder) as ledger:
    space, thread = ledger.space("support"), {"configurable": {"thread_id": "42"}}
    space.tool("charges", effect="read")
    middleware, saver = Middleware(space, owner="ann"), Saver(space, InMemorySaver(), owner="ann")
    agent = create_agent(model, tools, middleware=[middleware], checkpointer=saver)
    agent.invoke({"messages": ["Is my bill right?"]}, thread)

    repair = space.revoke(space.session("42").turns()[2])
    print("Already happened:", [space.get(action).tool for action in repair.irreversible])
    state = agent.invoke({"messages": ["What do I owe?"]}, thread)
    print("The thread:", [message.content for message in state["messages"] if message.content])
    space.erase(owner="ann")
    print("Once erased:", agent.get_state(thread).values)
