"""An agent that remembers. Give it a model's name, and OPENAI_API_KEY or OPENAI_BASE_URL."""

import sys
import tempfile

from pydantic_ai import Agent

import rescind
from rescind.pydantic_ai import Capability


def say(day, text):
    print(day, desk.run_sync(text, conversation_id=day).output)
    rescind.Memory.wait()  # a day passes


with tempfile.TemporaryDirectory() as folder, rescind.open(folder) as ledger:
    space = ledger.space("support")
    remembering = Capability(space, owner="ann", memory=True)
    desk = Agent(f"openai-chat:{sys.argv[1]}", capabilities=[remembering])
    say("Monday", "I live in Lyon.")
    say("Tuesday", "I moved to Oslo.")
    say("Wednesday", "Where do I live?")  # Oslo
    space.revoke(space.session("Tuesday").turns()[0])
    say("Thursday", "Where do I live?")  # Lyon
