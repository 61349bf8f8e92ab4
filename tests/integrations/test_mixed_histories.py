"""Seeded applications that keep their own history, and change it in every way at once."""

import copy
import json
import random
import re
import uuid
from itertools import zip_longest

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    messages_from_dict,
    messages_to_dict,
)
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    UserPromptPart,
)

from rescind._handles.rebuilding import NOT_RUN
from rescind.langchain import Middleware
from rescind_schema import messages
from tests.integrations.crew import PydanticAi
from tests.integrations.frameworks import Model
from tests.integrations.test_kept_histories import ADDRESS, SECRET, customer, telltale

pytestmark = pytest.mark.anyio
CHANGES = "redact", "edit", "add", "remove", "go back", "switch", "summarise", None, None
#: The second is as long as the secret.
RETELLINGS = "Her door opens with 4821", "Use 4821 at the gate.", "She told us her door code"
QUICK = 3, 9, 14, 41
SLOW = 4, 5, 8, 12, 16, 28, 30, 34, 35, 39, 45, 54, 55, 69, 70, 77, 80, 86, 90, 133, 236, 269, 299
SLOW += 308, 357, 384, 491, 511, 589, 1038, 1128, 1136, 1201, 1327, 2048, 2149, 2161
SLOW += 2, 22, 24, 27, 113, 129, 247, 556, 591, 1020, 1390, 1413, 1472, 1604, 1651
SLOW += 1893, 5567, 5572, 5735, 5926, 6667, 7040, 7360, 79, 10623, 30080, 30156, 213


def is_prompt(message):
    return messages.voice(messages.as_dict(message)) == "input"


def is_summary(message):
    return messages.text(message).startswith("In short")


def summary_of(history):
    said = " ".join(messages.text(messages.as_dict(message)) for message in history)
    return f"In short, a Question and an Answer {'4821' if '4821' in said else ''}"


def brain(turns):
    if messages.text(turns[-1]).startswith("Summarise"):
        return summary_of(turns)
    return telltale(turns)


class App:
    """`narrows` is what its agent does to a long prompt, and `keeps` what it stores of a run."""

    def __init__(self, space, dice):
        space.tool("customer", effect="read")
        self.space, self.stored = space, []
        self.member = PydanticAi(space, "desk", brain, [customer])
        self.narrows = dice.choice([None, "trims", "summarises"])
        self.keeps = dice.choice(["all", "new", "own summary"])
        self.marks = self.keeps == "own summary" or dice.random() < 0.6
        self.is_current = self.marks and self.keeps == "all"

    def store(self, whole, text):
        asked = max(at for at, message in enumerate(whole) if text in messages.text(message))
        whole = whole if self.marks else list(map(self.bare, whole))
        if self.keeps == "new":
            whole[:asked] = self.stored
        elif self.keeps == "own summary" and not self.narrows:
            has = [[m for m in each[:1] if is_summary(m)] for each in (self.stored, whole)]
            whole[: len(has[1])] = has[0]
        self.stored = whole

    def narrowed(self, history):
        starts = [at for at, message in enumerate(history) if is_prompt(message)]
        if not self.narrows or len(starts) < 4:
            return history
        summary = [self.user(summary_of(history[: starts[-2]]))] * (self.narrows == "summarises")
        return [*summary, *history[starts[-2] :]]


class InPydanticAi(App):
    dialect = "pydantic-ai"

    def user(self, text):
        return ModelRequest([UserPromptPart(text)])

    def call(self, tool, arguments):
        return ModelResponse([ToolCallPart(tool, arguments)])

    async def say(self, text):
        history = ModelMessagesTypeAdapter.validate_python(self.stored)
        agent = self.member.agent(ProcessHistory(self.narrowed))
        run = await agent.run(text, conversation_id="chat", message_history=history)
        whole = json.loads(run.all_messages_json())
        self.store([m | {"parts": [part]} for m in whole for part in m["parts"]], text)

    def bare(self, message):
        return {"kind": message["kind"], "parts": message["parts"]}


class InLangChain(App):
    dialect, user = "langchain", HumanMessage

    def call(self, tool, arguments):
        return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": uuid.uuid4().hex}])

    async def say(self, text):
        @before_model
        def narrow(state, runtime):
            kept = self.narrowed(state["messages"])
            return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *kept]}

        middleware = [narrow, Middleware(self.space, agent="desk")]
        agent = create_agent(Model(think=self.member.think), [customer], middleware=middleware)
        given = {"messages": [*messages_from_dict(self.stored), text]}
        whole = agent.invoke(given, {"configurable": {"thread_id": "chat"}})["messages"]
        self.store(messages_to_dict(whole), text)

    def bare(self, message):
        return message | {"data": message["data"] | {"id": None, "response_metadata": {}}}


def change(app, dice, branches, number):
    starts = [at for at, message in enumerate(app.stored) if is_prompt(message)]
    kind, said = dice.choice(CHANGES), json.dumps(app.stored)
    if kind == "redact":
        app.stored = json.loads(said.replace(ADDRESS, "[address]"))
    elif kind == "edit":
        edited = f"Question {dice.randrange(number + 1)}:"
        app.stored = json.loads(said.replace(f"{edited} hello", f"{edited} hello again"))
    elif kind == "add" and len(starts) > 1:
        at = dice.choice(starts[1:])
        app.stored[at:at] = messages.say(app.dialect, "user", f"Note{number}")
    elif kind == "remove" and len(starts) > 2:
        at = dice.randrange(len(starts) - 1)
        del app.stored[starts[at] : starts[at + 1]]
    elif kind == "go back" and len(starts) > 2:
        branches.append(copy.deepcopy(app.stored))
        del app.stored[dice.choice(starts[2:]) :]
    elif kind == "switch" and branches:
        app.stored, branches[-1] = branches[-1], app.stored
    elif kind == "summarise" and len(starts) > 3:
        end = dice.choice([starts[-1], None])
        app.stored[:end] = messages.say(app.dialect, "user", summary_of(app.stored[:end]))


def places_for_a_note(app):
    """Before a prompt, or between one and its replies."""
    starts = [at for at, message in enumerate(app.stored) if is_prompt(message)]
    return sorted({*starts[1:], *(at + 1 for at in starts[:-1])} or {0})


def outline(texts):
    """The texts without the secret's exchange, and without the wording that a model chooses."""
    said = re.sub(rf"{SECRET}\nAnswer.*\n", "", "\n".join(texts))
    return re.sub(r"(?m)^(In short|Answer|customer).*", r"\1", said).splitlines()


def worker(app):
    def generate(prompt):
        if isinstance(thought := brain(prompt), str):
            return messages.say(app.dialect, "assistant", thought)
        return app.call(*thought[0])

    return generate


@pytest.mark.parametrize("kind", [InPydanticAi, InLangChain])
@pytest.mark.parametrize("seed", [*QUICK, *(pytest.param(s, marks=pytest.mark.slow) for s in SLOW)])
async def test_the_model_is_shown_the_applications_history_without_the_secret(space, kind, seed):
    dice, telling, branches = random.Random(seed), random.Random(-seed), []
    app, how = kind(space, dice), dice.choice(["revoke", "erase"])
    told = dice.randrange(3)
    for number in range(11):
        if number == told:
            await app.say(SECRET)
        if number == 5:
            getattr(space, how)([t for t in space.records(kind="turn") if t.text == SECRET])
            asked = len(app.member.prompts)
        if number >= 5 and dice.random() < 0.3:
            space.session("chat").rebuild(worker(app), tools={"customer": customer})
        change(app, dice, branches, number)
        text = f"Question {number}: {dice.choice(['hello', 'look me up'])}"
        held = outline(sent := [*map(messages.text, app.stored), text])
        if number >= 5 and SECRET in sent and telling.random() < 0.3:
            at, note = telling.choice(places_for_a_note(app)), telling.choice(RETELLINGS)
            app.stored[at:at] = messages.say(app.dialect, "user", note)
        await app.say(text)
        app.stored = [message for message in app.stored if messages.text(message) not in RETELLINGS]
        shown = outline(app.member.prompts[-1])
        shown = shown[: shown.index(text) + 1]
        assert number < 5 or not re.search("4821|door", str(app.member.prompts[asked:]))
        if how == "erase" and number >= 5 and SECRET not in sent and not app.is_current:
            # Nothing shows what it said, so a note in its place may be a summary of it.
            held = [said for said in held if not said.startswith("Note") or said in shown]
        if app.narrows:
            shown = shown[shown[0] == "In short" :]
            held = held[-len(shown) :]
        # A worker does not fetch a redacted result again, and a redaction holds for every branch.
        less = [NOT_RUN, customer(7).replace(ADDRESS, "[address]")][how == "revoke" :]
        shown = [b if a in less else a for a, b in zip_longest(shown, held)]
        assert shown == held
    assert how == "revoke" or "4821" not in repr([record.text for record in space.records()])
    assert space.audit().ok
