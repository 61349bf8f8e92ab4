"""One agent on each framework's real runner, and on none, for tests in which they work together.

A `brain` takes the turns that a model is shown, and gives a reply or calls as (tool, arguments).
"""

import asyncio
import json
import uuid

import agents
import agents.testing
import pydantic_ai
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import rescind.langchain
import rescind.openai_agents
import rescind.pydantic_ai
from rescind_schema import messages
from tests.integrations.frameworks import Model
from tests.recall import scripted


class Member:
    """`tools` are coroutine functions. `options` go to the adapter."""

    def __init__(self, space, name, brain, tools=(), **options):
        self.space, self.name, self.brain, self.tools = space, name, brain, list(tools)
        self.options, self.prompts = options, []

    def think(self, given):
        if scripted.is_memorizing(given):
            return scripted.memorizer()(given)["content"], []
        turns = [p for message in given for p in messages.split(messages.as_dict(message))]
        self.prompts.append([messages.text(turn) for turn in turns])
        if isinstance(thought := self.brain(turns), str):
            return thought, []
        return "", [(f"call-{uuid.uuid4().hex[:8]}", *call) for call in thought]

    def shown(self):
        return "\n".join(self.prompts[-1])


class Plain(Member):
    async def ask(self, text, thread=None):
        chat = self.space.agent(self.name).session(thread or uuid.uuid4().hex, **self.options)
        tools = {tool.__name__: tool for tool in self.tools}
        if chat.tainted:
            chat.rebuild(self.turn)
        chat.add({"role": "user", "content": text})
        while calls := chat.add(self.turn(chat.messages())).message.get("tool_calls"):
            await asyncio.gather(*(self.run(chat, call, tools) for call in calls))
        return chat.turns()[-1].text

    def turn(self, given):
        text, calls = self.think(given)
        made = [
            {"id": id, "type": "function", "function": {"name": tool, "arguments": json.dumps(a)}}
            for id, tool, a in calls
        ]
        return {"role": "assistant", "content": text} | ({"tool_calls": made} if made else {})

    async def run(self, chat, call, tools):
        made = messages.as_call(call)
        try:
            attempt = chat.attempt(call)
        except rescind.Blocked as refusal:
            return chat.add(messages.answer(made, str(refusal)))
        with attempt.running():
            result = await tools[made.tool](**made.arguments)
        return attempt.returned(result)


class LangChain(Member):
    async def ask(self, text, thread=None):
        middleware = rescind.langchain.Middleware(self.space, agent=self.name, **self.options)
        if thread and not hasattr(self, "saver"):
            self.saver = InMemorySaver()
        saver = self.saver if thread else None
        agent = create_agent(
            Model(think=self.think), self.tools, middleware=[middleware], checkpointer=saver
        )
        config = {"configurable": {"thread_id": thread}} if thread else None
        return (await agent.ainvoke({"messages": [text]}, config))["messages"][-1].text


class AgentsSdk(Member):
    def agent(self, *tools, **options):
        def respond(call):
            system = [{"role": "system", "content": call.system_instructions}]
            text, calls = self.think([*(system if call.system_instructions else ()), *call.input])
            made = [agents.testing.function_call(tool, a, call_id=id) for id, tool, a in calls]
            return made or [agents.testing.assistant_message(text)]

        model = agents.testing.ScriptedModel([agents.testing.ModelStep.respond(respond)] * 60)
        tools = [*map(agents.function_tool, self.tools), *tools]
        return agents.Agent(self.name, model=model, tools=tools, **options)

    def session(self, thread):
        agent, options = self.space.agent(self.name), dict(self.options)
        owner = options.pop("owner", None)
        chat = agent.session(thread, owner=owner) if thread else agent
        return rescind.openai_agents.Session(chat, **options)

    async def ask(self, text, thread=None, agent=None, config=None):
        session = self.session(thread)
        agent = session.bind(agent or self.agent())
        result = await agents.Runner.run(agent, text, session=session, run_config=config)
        return result.final_output


class PydanticAi(Member):
    def agent(self, *others, **options):
        def respond(given, info):
            text, calls = self.think(given)
            parts = [ToolCallPart(tool, arguments, id) for id, tool, arguments in calls]
            return ModelResponse(parts or [TextPart(text)])

        self.capability = rescind.pydantic_ai.Capability(
            self.space, agent=self.name, **self.options
        )
        return pydantic_ai.Agent(
            FunctionModel(respond),
            tools=self.tools,
            capabilities=[self.capability, *others],
            **options,
        )

    async def ask(self, text, thread=None, agent=None):
        return (await (agent or self.agent()).run(text, conversation_id=thread)).output


KINDS = [Plain, LangChain, AgentsSdk, PydanticAi]
