"""An agent's tools: behind the gate in a run, and as plain functions in a rebuild."""

from asyncio import to_thread
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    ToolFailed,
    ToolFailedError,
    ToolRetryError,
)
from pydantic_ai.messages import ModelRequest, ToolCallPart, ToolReturn, ToolReturnPart

from rescind._adapters import gating
from rescind._adapters.gating import Refusal
from rescind._adapters.offload import on_this_loop
from rescind._handles.acting import Tool
from rescind._handles.agent import Session
from rescind_schema import messages
from rescind_schema.errors import ActionFailed
from rescind_schema.stored.vocabulary import Outcome

#: With these a tool asks to be called again, so it says that it has had no effect yet.
_TRY_AGAIN = (ModelRetry, ToolRetryError, ApprovalRequired)


async def call_tool(
    chat: Session, version: str | None, call: ToolCallPart, run: Callable[[], Awaitable[Any]]
) -> Any:
    """Run a call that this version of the session made, if the gate allows it."""
    try:
        attempt = await to_thread(gating.admit_call, chat, version, messages.as_dict(call))
    except Refusal as refusal:
        if refusal.request:
            raise ApprovalRequired({"request": refusal.request}) from None
        raise ToolFailed(str(refusal)) from None
    if not attempt.fresh:
        for earlier in messages.results((await to_thread(attempt.earlier)).message or {}):
            if earlier.error:
                raise ToolFailed(messages.plain(earlier.content))
            return earlier.content
        raise ToolFailed(gating.OUTDATED)
    try:
        result = await run()
    except (*_TRY_AGAIN, CallDeferred) as later:
        outcome = Outcome.DONE if isinstance(later, CallDeferred) else Outcome.FAILED
        await to_thread(chat.agent.settle, attempt.action, outcome)
        raise
    except Exception as error:
        # A tool may report a timeout as `ToolFailed`, so only `ActionFailed` rules out an effect.
        await to_thread(attempt.raised, error)
        if isinstance(error, ActionFailed):
            raise ToolFailed(f"Error: {error}") from error
        if isinstance(error, ToolFailed | ToolFailedError) and not attempt.rules_out_effect(error):
            raise ToolFailed(f"{error} {gating.IN_DOUBT}") from error
        raise
    part = ToolReturnPart(call.tool_name, _value(result), call.tool_call_id)
    await to_thread(gating.answer, chat, attempt, ModelRequest([part]))
    return result


def as_functions(ctx: RunContext[Any]) -> dict[str, Tool]:
    """The tools of a run's present step, as a rebuild calls those that only read."""
    names = (ctx.tool_manager and ctx.tool_manager.tools) or {}
    return {name: on_this_loop(partial(_read, ctx, name)) for name in names}


async def _read(ctx: RunContext[Any], name: str, /, **arguments: Any) -> str:
    assert ctx.tool_manager and ctx.tool_manager.tools
    tool, clean = ctx.tool_manager.tools[name], replace(ctx, messages=[], tool_name=name)
    try:
        checked = tool.args_validator.validate_python(arguments, context=ctx.validation_context)
        result = await ctx.tool_manager.toolset.call_tool(name, checked, clean, tool)
    except Exception as error:  # noqa: BLE001  An error must not stop the rebuild for good.
        return f"Error: {error}"
    return ToolReturnPart(name, _value(result)).model_response_str()


def _value(result: Any) -> Any:
    return result.return_value if isinstance(result, ToolReturn) else result
