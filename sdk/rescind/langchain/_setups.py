"""How an agent calls its model: the set-up that a worker needs, and the tools that it offers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import ProviderStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage, SystemMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.constants import TAG_NOSTREAM

from rescind._adapters import runners
from rescind.langgraph._contents import fingerprint
from rescind.langgraph._marks import as_history, as_turn
from rescind_schema.api.setups import Setup
from rescind_schema.messages import Message

#: By the `_llm_type` of a chat model, the API that it asks through.
_APIS = {"anthropic-chat": "anthropic", "chat-google-generative-ai": "gemini"}
#: The tools that a provider defines and leaves to the application, by how their types begin.
_RUN_HERE = (
    *("function", "custom", "computer", "local_shell", "apply_patch"),
    *("bash_", "text_editor_", "memory_"),
)
#: These only find other tools, whose calls are gated.
_SEARCHES = "tool_search"


class Watched(ModelRequest[Any]):
    """A request that reports what later middleware makes of it."""

    report: Callable[[ModelRequest[Any]], None]

    @staticmethod
    def of(request: ModelRequest[Any], report: Callable[[ModelRequest[Any]], None]) -> "Watched":
        report(request)
        watched = object.__new__(Watched)
        vars(watched).update(vars(request), report=report)
        return watched

    def override(self, **overrides: Any) -> ModelRequest[Any]:
        return Watched.of(super().override(**overrides), self.report)


def hosted_tools(request: ModelRequest[Any]) -> Iterator[str]:
    """The names of the tools that the model's provider runs."""
    own = vars(request.model)
    for settings in (own, own.get("model_kwargs"), own.get("kwargs"), request.model_settings):
        if isinstance(settings, Mapping):
            yield from (str(server.get("name")) for server in settings.get("mcp_servers") or ())
            yield from _hosted(settings.get("tools") or ())
            yield from ["web_search"] if settings.get("web_search_options") is not None else []
    yield from _hosted(request.tools)


def describe(request: ModelRequest[Any], recorded: Sequence[AnyMessage]) -> dict[str, Any]:
    """The set-up, less the schemas that `with_schemas` adds. `recorded` is what the session has."""
    model, shown = request.model, list(map(fingerprint, request.messages))
    whole = list(map(fingerprint, recorded))
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    settings = vars(model) | {"tool_choice": request.tool_choice} | request.model_settings
    is_end = shown == whole[len(whole) - len(shown) :]
    api = "responses" if vars(model).get("use_responses_api") else _APIS.get(_kind(model))
    return {
        "model": next((name for name in names if isinstance(name, str)), model.get_name()),
        "instructions": str(request.system_prompt or ""),
        "tools": [getattr(tool, "name", tool) for tool in request.tools],
        "decoding": runners.decoding(settings),
        "api": api,
        "shown": len(shown) if is_end and len(shown) < len(whole) else None,
        "private": not is_end,
    }


def with_schemas(setup: dict[str, Any], request: ModelRequest[Any]) -> dict[str, Any]:
    own = [tool for tool in request.tools if not any(_hosted([tool]))]
    schemas: dict[str, Any] = {"tools": [convert_to_openai_tool(tool) for tool in own]}
    if isinstance(answer := request.response_format, ProviderStrategy):
        spec = answer.schema_spec
        schemas["output"] = {"name": spec.name, "schema": spec.json_schema, "strict": spec.strict}
    return setup | schemas


async def ask_as_set_up(
    model: BaseChatModel, settings: dict[str, Any], setup: Setup, prompt: list[Message]
) -> list[Message]:
    """A helper's next turn in its caller's rebuild, where its own graph is not at hand."""
    bound = model.bind_tools(setup.tools, **settings) if setup.tools else model.bind(**settings)
    instructions = [SystemMessage(setup.instructions)] if setup.instructions else []
    said = await bound.ainvoke([*instructions, *as_history(prompt)], {"tags": [TAG_NOSTREAM]})
    return [as_turn(said)]


def _kind(model: Any) -> str:
    return str(getattr(model, "_llm_type", ""))


def _hosted(tools: Any) -> Iterator[str]:
    for tool in (tool for tool in tools if isinstance(tool, Mapping)):
        kind = tool.get("type")
        if isinstance(kind, str) and kind != "object":
            if not kind.startswith((*_RUN_HERE, _SEARCHES)):
                named = (tool.get(field) for field in ("name", "server_label", "mcp_server_name"))
                yield str(next(filter(None, named), kind))
        elif not tool.keys() & {"name", "title", "function_declarations", "toolSpec", "cachePoint"}:
            # Gemini names such a tool by its key.
            yield from map(str, tool)
