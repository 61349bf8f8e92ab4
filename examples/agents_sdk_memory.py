"""An agent that remembers. Give it a model's name, and OPENAI_API_KEY or OPENAI_BASE_URL."""

import sys
import tempfile

from agents import Agent, Runner, set_default_openai_api

import rescind
from rescind.openai_agents import Session

set_default_openai_api("chat_completions")  # which local servers have too
desk = Agent(name="desk", instructions="Answer in one sentence.", model=sys.argv[1])


def say(day, text):
    session = Session(space.agent("desk").session(day, owner="ann"), memory=True)
    print(day, Runner.run_sync(session.bind(desk), text, session=session).final_output)
    rescind.Memory.wait()  # a day passes


with tempfile.TemporaryDirectory() as folder, rescind.open(folder) as ledger:
    space = ledger.space("support")
    say("Monday", "I live in Lyon.")
    say("Tuesday", "I moved to Oslo.")
    say("Wednesday", "Where do I live?")  # Oslo
    space.revoke(space.session("Tuesday").turns()[0])
    say("Thursday", "Where do I live?")  # Lyon
