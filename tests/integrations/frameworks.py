"""One support desk on each framework's real runner, with a model that believes what it reads."""

import asyncio
import json
import sqlite3
from itertools import count
from typing import Any

import agents
import agents.testing
import pydantic_ai
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

import rescind.langchain
import rescind.langgraph
import rescind.openai_agents
import rescind.pydantic_ai
from rescind_schema import messages

INSTRUCTIONS = "You work at a support desk."
THREAD = "chat-42"


def credulous(turns):
    """A reply, or calls as (tool, arguments). It looks an order up, and refunds a double charge."""
    said = [messages.text(turn) for turn in turns]
    last = turns[-1]
    if results := messages.results(last):
        told = messages.content_text(results[0].content)
        return [("refund", {"order": 17})] if "twice" in told else f"I see: {told}"
    if "order 17" in said[-1]:
        return [("charges", {"order": 17})]
    return "You were charged twice." if any("twice" in text for text in said) else "All is well."


class Desk:
    """The world outside: a payments system that is wrong at first, and a bank."""

    def __init__(self, space, folder, brain=credulous):
        self.space, self.folder, self.brain = space, folder, brain
        self.charged, self.paid, self.prompts = "twice", [], []
        self.fails = None
        self._calls = count(1)

        def charges(order: int) -> str:
            """Say how an order was charged."""
            return f"Order {order} was charged {self.charged}"

        def refund(order: int) -> str:
            """Refund an order."""
            if self.fails:
                raise self.fails
            self.paid.append(order)
            return "refunded"

        self.tools = [charges, refund]

    def think(self, given):
        """The model's words, and its calls as (id, tool, arguments)."""
        turns = [p for message in given for p in messages.split(messages.as_dict(message))]
        self.prompts.append(turns := [t for t in turns if not messages.is_instruction(t)])
        if isinstance(thought := self.brain(turns), str):
            return thought, []
        return "", [(f"call-{next(self._calls)}", *call) for call in thought]

    def shown(self):
        return "\n".join(map(messages.text, self.prompts[-1]))


class Model(BaseChatModel):
    think: Any
    _llm_type = property(lambda self: "desk")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        text, calls = self.think(messages)
        calls = [{"id": id, "name": tool, "args": arguments} for id, tool, arguments in calls]
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text, tool_calls=calls))])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        whole = self._generate(messages).generations[0].message
        for piece in (whole.text[:3], whole.text[3:]):
            yield ChatGenerationChunk(message=AIMessageChunk(piece))
        yield ChatGenerationChunk(message=AIMessageChunk("", tool_calls=whole.tool_calls))


class LangChain(Desk):
    config = {"configurable": {"thread_id": THREAD, "customer": "ann-quill"}}  # noqa: RUF012

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.inner = self.checkpointer()

    def checkpointer(self):
        file = self.folder / "checkpoints.db"
        return SqliteSaver(sqlite3.connect(file, check_same_thread=False))

    def agent(self, *others, sealed=True, **options):
        """A new one each time, as after a restart."""
        owner = {"owner": lambda config: config["configurable"]["customer"]}
        self.middleware = rescind.langchain.Middleware(self.space, **owner)
        saver = rescind.langgraph.Saver(self.space, self.inner, **owner) if sealed else self.inner
        return create_agent(
            Model(think=self.think),
            self.tools,
            system_prompt=INSTRUCTIONS,
            middleware=[*others, self.middleware],
            checkpointer=saver,
            **options,
        )

    def say(self, text, *others, **options):
        state = self.agent(*others, **options).invoke({"messages": [text]}, self.config)
        return state["messages"][-1].text


class LangChainStreamed(LangChain):
    def checkpointer(self):
        return InMemorySaver()

    def say(self, text):
        async def run():
            modes = {"messages": [], "values": []}
            stream = self.agent().astream({"messages": [text]}, self.config, stream_mode=[*modes])
            async for mode, sent in stream:
                modes[mode].append(sent)
            self.streamed = [message for message, _ in modes["messages"]]
            return modes["values"][-1]["messages"][-1].text

        return asyncio.run(run())


class AgentsSdk(Desk):
    def model(self, think=None):
        def respond(call):
            text, calls = (think or self.think)(call.input)
            made = [agents.testing.function_call(tool, a, call_id=id) for id, tool, a in calls]
            return made or [agents.testing.assistant_message(text)]

        return agents.testing.ScriptedModel([agents.testing.ModelStep.respond(respond)] * 30)

    def bound(self):
        chat = self.space.agent("assistant").session(THREAD, owner="ann-quill")
        session = rescind.openai_agents.Session(chat)
        tools = [agents.function_tool(tool) for tool in self.tools]
        agent = agents.Agent("desk", instructions=INSTRUCTIONS, model=self.model(), tools=tools)
        return session.bind(agent), session

    def say(self, text):
        agent, session = self.bound()
        return asyncio.run(agents.Runner.run(agent, text, session=session)).final_output


class AgentsSdkStreamed(AgentsSdk):
    def say(self, text):
        async def run():
            agent, session = self.bound()
            result = agents.Runner.run_streamed(agent, text, session=session)
            assert [event async for event in result.stream_events()]
            return result.final_output

        return asyncio.run(run())


class PydanticAi(Desk):
    def agent(self, *others, **options):
        def respond(given, info):
            text, calls = self.think(given)
            parts = [ToolCallPart(tool, arguments, id) for id, tool, arguments in calls]
            return ModelResponse(parts or [TextPart(text)])

        async def stream(given, info):
            text, calls = self.think(given)
            deltas = [DeltaToolCall(tool, json.dumps(a), tool_call_id=id) for id, tool, a in calls]
            yield dict(enumerate(deltas)) or text

        self.capability = rescind.pydantic_ai.Capability(self.space, owner="ann-quill")
        return pydantic_ai.Agent(
            FunctionModel(respond, stream_function=stream),
            instructions=INSTRUCTIONS,
            tools=self.tools,
            capabilities=[self.capability, *others],
            **options,
        )

    def say(self, text):
        return asyncio.run(self.agent().run(text, conversation_id=THREAD)).output


class PydanticAiStreamed(PydanticAi):
    """This application keeps the history itself, and passes it to each run."""

    history = None

    def say(self, text):
        async def run():
            given = {"conversation_id": THREAD, "message_history": self.history}
            async with self.agent().run_stream(text, **given) as result:
                output = await result.get_output()
            self.history = result.all_messages()
            return output

        return asyncio.run(run())


DESKS = [
    LangChain,
    LangChainStreamed,
    AgentsSdk,
    AgentsSdkStreamed,
    PydanticAi,
    PydanticAiStreamed,
]


def deeds(space):
    """The actions of the application's own tools."""
    return [action for action in space.records(kind="action") if action.tool != "rescind.seal"]


def turn_with(space, words):
    return next(turn for turn in space.session(THREAD).turns() if words in turn.text)
