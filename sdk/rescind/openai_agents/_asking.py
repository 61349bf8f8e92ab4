"""Asking an agent's model for one turn, outside any run of the application."""

from dataclasses import replace
from typing import Any

from agents import (
    Agent,
    AgentHooks,
    FunctionTool,
    ModelResponse,
    ModelSettings,
    RunConfig,
    Runner,
    TResponseInputItem,
)

from rescind.openai_agents._history import as_item, as_message
from rescind.openai_agents._team import Team, unbound
from rescind_schema.api.setups import Setup
from rescind_schema.messages import Message


async def ask(
    agent: Agent[Any],
    items: list[TResponseInputItem],
    config: RunConfig | None,
    **options: Any,
) -> list[Message]:
    """The answer of an agent's model, asked by the runner itself. Nothing in it is acted on."""
    asked = unbound(agent).clone(hooks=_Stop(), input_guardrails=[])
    quiet = replace(
        config or RunConfig(), input_guardrails=None, input_queue=None, tracing_disabled=True
    )
    try:
        await Runner.run(asked, items, run_config=quiet, **options)
    except _Answered as answered:
        return [as_message(item) for item in answered.response.to_input_items()]
    raise AssertionError("the run ended before its model was asked")


async def ask_plainly(team: Team, prompt: list[Message]) -> list[Message]:
    """The answer of a team's model alone, with no instructions, tools or filters."""
    config = replace(bare(team.first, team.config or RunConfig())[1], model_settings=None)
    # It may be asked on a loop of its own, which a kept connection must not outlive.
    settings = ModelSettings(extra_headers={"Connection": "close"})
    asked = Agent[Any]("memory", model=team.first.model, model_settings=settings)
    return await ask(asked, list(map(as_item, prompt)), config)


async def ask_as_set_up(
    agent: Agent[Any], config: RunConfig, setup: Setup, prompt: list[Message]
) -> list[Message]:
    """The answer of an agent's model, given only what a set-up holds."""

    async def never(context: Any, arguments: str) -> None:
        raise AssertionError("the run ends before any tool")

    tools: list[Any] = [
        FunctionTool(t["name"], t["description"], t["parameters"], never, strict_json_schema=False)
        for t in setup.tools
    ]
    asked = agent.clone(instructions=setup.instructions or None, tools=tools)
    return await ask(asked, list(map(as_item, prompt)), config)


def bare(agent: Agent[Any], config: RunConfig) -> tuple[Agent[Any], RunConfig]:
    """An agent and a configuration with nothing but the model, its settings and its output type."""
    kept = {name: getattr(agent, name) for name in ("model", "model_settings", "output_type")}
    return Agent(agent.name, **kept), RunConfig(
        config.model, config.model_provider, config.model_settings
    )


class _Answered(Exception):
    def __init__(self, response: ModelResponse) -> None:
        self.response = response


class _Stop(AgentHooks[Any]):
    """Ends a run at its model's first answer, which is before any tool."""

    async def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        raise _Answered(response)
