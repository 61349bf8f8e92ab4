"""An agent and those that it can hand off to: finding them, and asking their models."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from agents import (
    Agent,
    FunctionTool,
    Handoff,
    ModelTracing,
    RunConfig,
    RunContextWrapper,
    TResponseInputItem,
    handoff,
)
from agents.models import get_default_model
from agents.run_internal import turn_preparation

from rescind._adapters import runners
from rescind._adapters.offload import on_this_loop
from rescind._handles.acting import Tool
from rescind._handles.agent import Session
from rescind.openai_agents._tools import invoke
from rescind_schema import messages
from rescind_schema.messages import Message


@dataclass
class Team:
    """What a runner is given.

    Attributes:
        first: The agent that a run starts with.
        config: The run's configuration, which may name the model and its settings.
    """

    first: Agent[Any]
    config: RunConfig

    def members(self) -> dict[str, Agent[Any]]:
        """Each agent that a run can reach, by name."""
        found, waiting = {}, [self.first]
        while waiting:
            if (agent := waiting.pop()).name not in found:
                found[agent.name] = agent
                waiting += filter(None, map(_target, agent.handoffs))
        return found

    def tools(self, context: Any) -> dict[str, Tool]:
        """Their tools and handoffs, as a rebuild calls those that only read."""
        found: dict[str, Tool] = {}
        for agent in self.members().values():
            for tool in _function_tools(agent):
                found[tool.qualified_name] = on_this_loop(partial(invoke, tool, context))
            for each in _handoffs(agent):
                found[each.tool_name] = partial(_transfer, each.agent_name)
        return found

    async def generate(self, context: Any, prompt: list[Message]) -> list[Message]:
        """The next turn of the agent whose turn it is, asked as the runner would ask it."""
        agent = self.members().get(_speaker(prompt) or "", self.first)
        wrapper = RunContextWrapper(context)
        model = turn_preparation.get_model(agent, self.config)
        tools = await agent.get_all_tools(wrapper)
        handoffs = await turn_preparation.get_handoffs(agent, wrapper)
        template = await agent.get_prompt(wrapper)
        response = await model.get_response(
            system_instructions=await agent.get_system_prompt(wrapper),
            input=cast(list[TResponseInputItem], prompt),
            model_settings=turn_preparation.get_model_settings(
                agent, self.config, model, prompt=template, has_tools=bool(tools or handoffs)
            ),
            tools=tools,
            output_schema=turn_preparation.get_output_schema(agent),
            handoffs=handoffs,
            tracing=ModelTracing.DISABLED,
            previous_response_id=None,
            conversation_id=None,
            prompt=template,
        )
        return [messages.as_dict(item) for item in response.to_input_items()]

    def record_setup(self, chat: Session, agent: Agent[Any], instructions: str | None) -> None:
        """Say how an agent's model is about to be called."""
        model = self.config.model or agent.model
        name = model if isinstance(model, str) else getattr(model, "model", type(model).__name__)
        settings = agent.model_settings.resolve(self.config.model_settings)
        described = [
            *((t.name, t.description, t.params_json_schema) for t in _function_tools(agent)),
            *((h.tool_name, h.tool_description, h.input_json_schema) for h in _handoffs(agent)),
        ]
        chat.record_setup(
            str(name) if model else get_default_model(),
            instructions=instructions,
            tools=[
                {"type": "function", "name": tool, "description": text, "parameters": schema}
                for tool, text, schema in described
            ],
            decoding=runners.decoding(vars(settings)),
            dialect="responses",
        )


def handed_to(item: Message) -> str | None:
    """The agent that takes over, if this item is the runner's answer to a handoff."""
    for result in messages.results(item):
        if isinstance(result.content, str) and result.content.startswith('{"assistant": "'):
            with suppress(ValueError):
                name = json.loads(result.content)["assistant"]
                return str(name) if result.content == _transfer(name) else None
    return None


def handoff_tools(items: Sequence[Message]) -> set[str]:
    """The tools among these calls that are handoffs, going by their names and answers."""
    answered = {messages.results(item)[0].id for item in items if handed_to(item)}
    calls = [call for item in items for call in messages.calls(item)]
    # Of several handoffs in one turn, the runner answers only the first in that way.
    named = {call.tool for call in calls if answered and call.tool.startswith("transfer_to_")}
    return named | {call.tool for call in calls if call.id in answered}


def _speaker(prompt: list[Message]) -> str | None:
    for item in reversed(prompt):
        if (name := handed_to(item)) or messages.role(item) == "user":
            return name
    return None


def _transfer(name: str, /, **arguments: Any) -> str:
    return json.dumps({"assistant": name})


def _function_tools(agent: Agent[Any]) -> Iterator[FunctionTool]:
    return (tool for tool in agent.tools if isinstance(tool, FunctionTool))


def _handoffs(agent: Agent[Any]) -> Iterator[Handoff[Any, Any]]:
    return (each if isinstance(each, Handoff) else handoff(each) for each in agent.handoffs)


def _target(each: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | None:
    """The public way to find a handoff's agent would also run its `on_handoff`."""
    if isinstance(each, Handoff):
        agent = each._agent_ref() if each._agent_ref else None
        return agent if isinstance(agent, Agent) else None
    return each
