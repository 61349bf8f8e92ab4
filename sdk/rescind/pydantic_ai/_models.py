"""How a run's model is called: the last check of its tools, and the set-up that is recorded."""

from asyncio import to_thread
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.messages import InstructionPart, ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.native_tools import AbstractNativeTool, MCPServerTool
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings

from rescind._adapters import runners
from rescind.pydantic_ai._tools import OWN_KINDS
from rescind_schema import messages

#: By the name of a model's class, the API that it asks through. Importing one needs its client.
_APIS = {
    "OpenAIChatModel": "chat",
    "OpenAIResponsesModel": "responses",
    "AnthropicModel": "anthropic",
    "GoogleModel": "gemini",
}
#: The provider only finds these, or asks for them. The run's own tools then do the work.
_NOT_RUN_THERE = ("tool_search", "memory", "computer")


class Checked(WrapperModel):
    """A model that is offered no tool which the gate cannot stand before.

    Args:
        wrapped: The model.
        listed: The names of the tools that have a gate.
        require_read: Raises unless the space says that a tool only reads. It blocks.
    """

    def __init__(
        self, wrapped: Model, listed: set[str], require_read: Callable[[str, str], None]
    ) -> None:
        super().__init__(wrapped)
        self._listed, self._require_read = listed, require_read

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        await self._check(model_request_parameters)
        return await super().request(messages, model_settings, model_request_parameters)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        await self._check(model_request_parameters)
        asked = messages, model_settings, model_request_parameters, run_context
        async with super().request_stream(*asked) as response:
            yield response

    async def _check(self, parameters: ModelRequestParameters) -> None:
        for native in parameters.native_tools:
            for name in _names(native):
                await to_thread(self._require_read, name, "the provider runs it")
        for tool in parameters.function_tools:
            if tool.name not in self._listed and tool.tool_kind not in OWN_KINDS:
                why = "a capability adds it outside `Capability`; list that one first"
                await to_thread(self._require_read, tool.name, why)


def setup_of(request: ModelRequestContext) -> dict[str, Any]:
    """The fields of a set-up."""
    parameters, model = request.model_request_parameters, request.model
    while isinstance(model, WrapperModel):
        model = model.wrapped
    functions = [
        {"name": t.name, "description": t.description or "", "parameters": t.parameters_json_schema}
        for t in (*parameters.function_tools, *parameters.output_tools)
    ]
    # A provider's own settings bear its name, as `anthropic_thinking` does.
    settings: dict[str, Any] = {**(model.settings or {}), **(request.model_settings or {})}
    settings.pop("thinking", None)  # Pydantic AI's own levels, which no provider takes.
    settings["stop"] = settings.get("stop_sequences")
    settings |= {name.removeprefix(f"{model.system}_"): value for name, value in settings.items()}
    output = parameters.output_object if parameters.output_mode == "native" else None
    return {
        "model": model.model_name,
        "instructions": InstructionPart.join(parameters.instruction_parts or []) or "",
        "tools": [{"type": "function", "function": function} for function in functions],
        "decoding": messages.as_json(runners.decoding(settings)),
        "api": next(filter(None, (_APIS.get(kind.__name__) for kind in type(model).__mro__)), None),
        "output": output and _described(output),
    }


def _described(output: OutputObjectDefinition) -> dict[str, Any]:
    return {"name": output.name or "output", "schema": output.json_schema, "strict": output.strict}


def _names(tool: AbstractNativeTool) -> list[str]:
    """The names under which a space declares what a provider's tool does."""
    if isinstance(tool, MCPServerTool):
        return tool.allowed_tools or [tool.id]
    return [] if tool.kind in _NOT_RUN_THERE else [tool.kind]
