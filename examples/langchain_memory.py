"""An agent that remembers. Give it a model's name, and OPENAI_API_KEY or OPENAI_BASE_URL."""

import sys
import tempfile

from langchain.agents import create_agent

import rescind
from rescind.langchain import Middleware


def say(day, text):
    state = desk.invoke({"messages": [text]}, {"configurable": {"thread_id": day}})
    print(day, state["messages"][-1].text)
    rescind.Memory.wait()  # a day passes


with tempfile.TemporaryDirectory() as folder, rescind.open(folder) as ledger:
    space = ledger.space("support")
    remembering = Middleware(space, owner="ann", memory=True)
    desk = create_agent(f"openai:{sys.argv[1]}", middleware=[remembering])
    say("Monday", "I live in Lyon.")
    say("Tuesday", "I moved to Oslo.")
    say("Wednesday", "Where do I live?")  # Oslo
    space.revoke(space.session("Tuesday").turns()[0])
    say("Thursday", "Where do I live?")  # Lyon
