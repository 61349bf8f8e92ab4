"""Making a session's turns again with a run's own model, capabilities and `read` tools."""

from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import SkipModelRequest, ToolFailedError, ToolRetryError
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from rescind._adapters import rebuilds
from rescind._adapters.offload import on_this_loop
from rescind._handles.agent import Session
from rescind.pydantic_ai import _history
from rescind.pydantic_ai._instructions import Instructions
from rescind.pydantic_ai._tools import value_of
from rescind_schema import messages
from rescind_schema.api.setups import Setup
from rescind_schema.messages import Message

#: The id of each call that a rebuild makes.
CALL_ID = "rescind-rebuild"
#: The session that is being rebuilt. Its capability's own hooks then stand aside.
under_way = ContextVar[Session | None]("rescind_rebuilding", default=None)


async def rebuild(
    chat: Session,
    ctx: RunContext[Any],
    request: ModelRequestContext,
    given: list[ModelMessage],
    instructions: Instructions | None,
) -> None:
    """Rebuild a session, if it is tainted, in the middle of a run that was `given` a history."""
    names = (ctx.tool_manager and ctx.tool_manager.tools) or {}
    token = under_way.set(chat)
    try:
        tools = {name: on_this_loop(partial(_read, ctx, name)) for name in names}
        plain = replace(request, model_request_parameters=ModelRequestParameters())
        generate = partial(_generate, ctx, request, instructions)
        summarise = partial(_generate, ctx, plain, None)
        await rebuilds.rebuild(
            chat, generate, tools, summarise=summarise, history=_history.as_turns(given)
        )
    finally:
        under_way.reset(token)


async def ask_plainly(model: Model, prompt: list[Message]) -> ModelResponse:
    """A model's answer to plain chat messages, with no instructions, tools or hooks."""
    said = (messages.say("pydantic-ai", each["role"], each["content"]) for each in prompt)
    history = _history.as_messages([turn for (turn,) in said])
    # It may be asked on a loop of its own, which a kept connection must not outlive.
    closing = {"Connection": "close"}
    return await model_request(model, history, model_settings={"extra_headers": closing})


async def ask_as_set_up(
    model: Model,
    settings: ModelSettings | None,
    parameters: ModelRequestParameters,
    setup: Setup,
    prompt: list[Message],
) -> list[Message]:
    """A model's answer with a set-up's instructions, and with no hooks."""
    parts = [InstructionPart(setup.instructions)] if setup.instructions else None
    response = await model_request(
        model,
        _history.as_messages(prompt),
        model_settings=settings,
        model_request_parameters=replace(parameters, instruction_parts=parts),
    )
    return _as_turns(response, parameters)


async def _generate(
    ctx: RunContext[Any],
    live: ModelRequestContext,
    instructions: Instructions | None,
    prompt: list[Message],
) -> list[Message]:
    """The model's next turn, through the hooks that a run's request goes through."""
    if not prompt:
        return []
    hooks = ctx.root_capability
    assert hooks is not None and ctx.pending_messages is not None
    history = _history.as_messages(prompt)
    ctx = replace(ctx, messages=history, pending_messages=type(ctx.pending_messages)())

    async def ask(request: ModelRequestContext) -> ModelResponse:
        ctx.messages[:] = request.messages = await hooks.process_history(ctx, request.messages)
        request = await hooks.before_model_request(ctx, request)
        if instructions:
            await instructions.deliver(ctx, request)
        request = await hooks.prepare_model_request(ctx, request)
        response = await model_request(
            hooks.get_wrapper_model(request.model) or request.model,
            request.messages,
            model_settings=request.model_settings,
            model_request_parameters=request.model_request_parameters,
        )
        return await hooks.after_model_request(ctx, request_context=request, response=response)

    request = replace(live, messages=list(history), streaming=False)
    if instructions:
        await instructions.renew(ctx, request)
    try:
        response = await hooks.wrap_model_request(ctx, request_context=request, handler=ask)
    except SkipModelRequest as skipped:
        response = skipped.response
    return _as_turns(response, live.model_request_parameters)


def _as_turns(response: ModelResponse, parameters: ModelRequestParameters) -> list[Message]:
    kinds = {tool.name: tool.tool_kind for tool in parameters.function_tools}
    response.parts = [
        part.narrow_type(part, tool_kind=kinds.get(part.tool_name))
        if type(part) is ToolCallPart
        else part
        for part in response.parts
    ]
    carriers = {tool.name for tool in parameters.output_tools}
    for call in response.tool_calls:
        if call.tool_name in carriers:
            # A rebuild would take this call for a step towards an answer.
            response.parts = [TextPart(call.args_as_json_str())]
    return _history.as_turns([response])


async def _read(ctx: RunContext[Any], name: str, /, **arguments: Any) -> str:
    live = ctx.tool_manager
    assert live and live.ctx
    manager = replace(live, ctx=replace(live.ctx, messages=[], retries={}), failed_tools=set())
    try:
        result = await manager.handle_call(ToolCallPart(name, arguments, CALL_ID))
    except (ToolRetryError, ToolFailedError) as told:
        return str(told)
    except Exception as error:  # noqa: BLE001  An error must not stop the rebuild for good.
        return f"Error: {error}"
    return ToolReturnPart(name, value_of(result)).model_response_str()
