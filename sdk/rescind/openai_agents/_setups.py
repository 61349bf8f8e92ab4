"""How an agent's model is called, for a worker that rebuilds its session."""

from typing import Any

from agents import (
    Agent,
    AgentOutputSchema,
    AgentOutputSchemaBase,
    FunctionTool,
    Model,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    Tool,
)
from agents.models import get_default_model

from rescind._adapters import runners
from rescind.openai_agents._team import handoffs_of
from rescind_schema import messages


def of(
    agent: Agent[Any], config: RunConfig, instructions: str | None, tools: list[Tool]
) -> dict[str, Any]:
    """The fields of a set-up."""
    model = config.model or agent.model or get_default_model()
    functions = (tool for tool in tools if isinstance(tool, FunctionTool))
    described = [
        *((t.name, t.description, t.params_json_schema) for t in functions),
        *((h.tool_name, h.tool_description, h.input_json_schema) for h in handoffs_of(agent)),
    ]
    settings = vars(agent.model_settings.resolve(config.model_settings))
    name = model if isinstance(model, str) else getattr(model, "model", type(model).__name__)
    return {
        "model": str(name),
        "instructions": instructions or "",
        "tools": [
            {"type": "function", "name": tool, "description": text, "parameters": schema}
            for tool, text, schema in described
        ],
        "decoding": messages.as_json(runners.decoding(settings)),
        "dialect": "responses",
        "api": _api(model),
        "output": _output(agent.output_type),
    }


def _api(model: Model | str) -> str | None:
    if isinstance(model, OpenAIChatCompletionsModel):
        return "chat"
    return "responses" if isinstance(model, OpenAIResponsesModel) else None


def _output(kind: Any) -> dict[str, Any] | None:
    if kind is None or kind is str:
        return None
    schema = kind if isinstance(kind, AgentOutputSchemaBase) else AgentOutputSchema(kind)
    if schema.is_plain_text():
        return None
    strict = schema.is_strict_json_schema()
    return {"name": "final_output", "schema": schema.json_schema(), "strict": strict}
