"""Function tools: behind the gate in a run, and as plain functions in a rebuild."""

import asyncio
import copy
import json
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from agents import (
    FunctionTool,
    ModelBehaviorError,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
)
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from rescind._adapters.gating import IN_DOUBT, OUTDATED, Refusal, admit
from rescind._adapters.runners import digest
from rescind._handles.acting import Attempt, Tool
from rescind._handles.agent import Session
from rescind.openai_agents._approvals import is_outdated
from rescind_schema import messages
from rescind_schema.errors import ActionFailed, Invalid
from rescind_schema.stored.vocabulary import Effect

_log = logging.getLogger(__package__)


@dataclass
class Gate:
    """Stands in for a function tool's `on_invoke_tool`.

    Attributes:
        chat: The session that it acts in.
        tool: The tool, without a gate.
        gated: What the gate made of each call, by its id: an action, or None if it was refused.
        under_way: Whether a run has used the session since it began or was resumed.
        source: Gives the label for what an agent of this name does.
    """

    chat: Session
    tool: FunctionTool
    gated: dict[str, str | None]
    under_way: Callable[[ToolContext[Any]], bool]
    source: Callable[[str], str | None]

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        """Run the tool if the gate allows it. A refusal is its output."""
        call_id = context.tool_call_id
        self.gated[call_id] = None
        try:
            attempt = await asyncio.to_thread(admit, lambda: self._ask(context, arguments))
        except Refusal as refusal:
            return str(refusal)
        action = attempt.action
        if not attempt.fresh and action.effect is not Effect.READ:
            return f"Not run again: this call was made before, and is {action.outcome}."
        self.gated[call_id] = action.id
        # The SDK turns a tool's exception into text, and the outcome depends on which it was.
        raising = set_function_tool_failure_error_function(copy.copy(self.tool), None)
        try:
            result = await raising.on_invoke_tool(context, arguments)
        except Exception as error:  # noqa: BLE001  A tool may raise anything.
            cause = ActionFailed(str(error)) if _never_started(error) else error
            in_doubt = not attempt.rules_out_effect(cause)
            if attempt.fresh:
                await asyncio.to_thread(attempt.raised, cause)
            return await _report(self.tool, context, error, in_doubt=in_doubt)
        if attempt.fresh:
            await asyncio.to_thread(attempt.returned)
        return result

    def guardrail(self) -> ToolInputGuardrail[Any]:
        """Goes before the tool's own. If one of those answers the call, the tool was not run."""

        def note(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
            self.gated.setdefault(data.context.tool_call_id, None)
            return ToolGuardrailFunctionOutput.allow()

        return ToolInputGuardrail(note, name="rescind")

    def _ask(self, context: ToolContext[Any], arguments: str) -> Attempt:
        item = {"type": "function_call", "name": self.tool.qualified_name, "arguments": arguments}
        call = messages.as_call(item)
        if call is None or not isinstance(call.arguments, dict):
            raise Invalid("the arguments are not a JSON object")
        if not self.under_way(context) and is_outdated(self.chat, self.tool, context):
            raise Refusal(OUTDATED)
        # Some providers give every call the same id.
        key = f"{self.chat.id}/{digest([context.tool_call_id, call.tool, call.arguments])}"
        source = self.source(context.agent.name) if context.agent else None
        return self.chat.attempt(call.tool, call.arguments, key=key, source=source)


def ungated(tool: FunctionTool) -> FunctionTool:
    """The tool that a gate stands before, or the tool itself."""
    gate = tool.on_invoke_tool
    return gate.tool if isinstance(gate, Gate) else tool


async def invoke(tool: FunctionTool, context: Any, /, **arguments: Any) -> Any:
    """Call a tool outside a run. `context` is what the application gives its runs."""
    text = json.dumps(arguments)
    given = ToolContext(context, tool_name=tool.name, tool_call_id="rebuild", tool_arguments=text)
    return await ungated(tool).on_invoke_tool(given, text)


def as_function(tool: FunctionTool) -> Tool:
    """A tool as `chat.rebuild` calls it. It gets a thread, since the caller's may run a loop."""

    def call(**arguments: Any) -> Any:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, invoke(tool, None, **arguments)).result()

    return call


def _never_started(error: Exception) -> bool:
    """The SDK checks the arguments before it calls the function, and says so only in words."""
    return isinstance(error, ModelBehaviorError) and str(error).startswith("Invalid JSON input")


async def _report(
    tool: FunctionTool, context: ToolContext[Any], error: Exception, *, in_doubt: bool
) -> str:
    """What the model is told of an error. A tool that is set to raise still does."""
    if isinstance(error, ActionFailed):
        return f"Error: {error}"
    if resolve_function_tool_failure_error_function(tool, context) is None:
        raise error
    told = await maybe_invoke_function_tool_failure_error_function(
        function_tool=tool, context=context, error=error
    )
    if in_doubt:
        _log.error("tool %s raised %s; its action is in doubt", tool.name, type(error).__name__)
        return f"{told} {IN_DOUBT}"
    return str(told)
