"""Rescind as the session of OpenAI's Agents SDK, with its function tools behind the gate."""

from rescind_schema.extras import require

require("openai-agents", "agents")

# ruff: noqa: E402
import asyncio
import copy
import hashlib
import logging
from typing import Any, cast

from agents import FunctionTool, ModelBehaviorError, SessionSettings, TResponseInputItem
from agents.memory import SessionABC
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    resolve_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from rescind import acting, agent
from rescind_schema import messages
from rescind_schema.errors import ActionFailed, Blocked, InDoubt, Invalid
from rescind_schema.messages import Message
from rescind_schema.values import canonical
from rescind_schema.words import Effect

__all__ = ["Session"]

_log = logging.getLogger(__name__)

#: A turn needs a role or a type, and a reference to an item may have neither.
_UNTYPED = "rescind.untyped"
_IN_DOUBT = "It is not known whether this took effect. Do not try again; an operator will check."


class Session(SessionABC):
    """Each item is a turn of `chat`, which is where to recall, remember and rebuild."""

    def __init__(
        self, chat: agent.Session, *, session_settings: SessionSettings | None = None
    ) -> None:
        if not isinstance(chat, agent.Session):
            raise Invalid('give a Rescind session, such as space.agent("support").session("42")')
        self.chat, self.session_id, self.session_settings = chat, chat.name, session_settings
        #: The runner stores a call only after its tool has run. This is what the gate made of each
        #: call until then, so that it is not recorded a second time, as ungated.
        self._gated: dict[str, str | None] = {}

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Raises `SessionTainted` until the session is rebuilt or cleared."""
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        return [_item(message) for message in await asyncio.to_thread(self.chat.messages, limit)]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        stored = [_message(item) for item in items]
        if stored:
            await asyncio.to_thread(self.chat.add_many, stored, gated=self._gated)
        for result in (result for message in stored for result in messages.results(message)):
            self._gated.pop(result.id, None)

    async def pop_item(self) -> TResponseInputItem | None:
        """Take the last item off the history. Its record stays, and so does what came from it."""
        dropped = await asyncio.to_thread(self.chat.rewind, 1)
        return _item(dropped[0].message or {}) if dropped else None

    async def clear_session(self) -> None:
        """Start from nothing. To destroy what was said, erase it."""
        await asyncio.to_thread(self.chat.rewind, None)

    def gate(self, tool: FunctionTool) -> FunctionTool:
        """A copy of `tool` that runs only if the gate allows it. A refusal goes to the model."""
        if not isinstance(tool, FunctionTool):
            raise Invalid(f"only a function tool can be gated, not a {type(tool).__name__}")
        # The SDK turns a tool's exception into text, and the outcome depends on which it was.
        raising = set_function_tool_failure_error_function(copy.copy(tool), None)

        async def invoke(context: ToolContext[Any], arguments: str) -> Any:
            call_id = context.tool_call_id
            self._gated[call_id] = None
            try:
                attempt = await asyncio.to_thread(self._ask, tool, call_id, arguments)
            except (Blocked, Invalid) as refusal:
                return f"Not run: {refusal}"
            except InDoubt:
                return _IN_DOUBT
            action = attempt.action
            if not attempt.fresh and action.effect is not Effect.READ:
                return f"Not run again: this call was made before, and is {action.outcome}."
            self._gated[call_id] = action.id
            try:
                result = await raising.on_invoke_tool(context, arguments)
            except Exception as error:  # noqa: BLE001  A tool may raise anything.
                cause = ActionFailed(str(error)) if _never_started(error) else error
                in_doubt = not attempt.rules_out_effect(cause)
                if attempt.fresh:
                    await asyncio.to_thread(attempt.raised, cause)
                return await _report(tool, context, error, in_doubt=in_doubt)
            if attempt.fresh:
                await asyncio.to_thread(attempt.returned)
            return result

        gated = copy.copy(tool)
        gated.on_invoke_tool = invoke
        return gated

    def _ask(self, tool: FunctionTool, call_id: str, arguments: str) -> acting.Attempt:
        item = {"type": "function_call", "name": tool.qualified_name, "arguments": arguments}
        call = messages.as_call(item)
        if call is None or not isinstance(call.arguments, dict):
            raise Invalid("the arguments are not a JSON object")
        # Some providers give every call the same id.
        digest = hashlib.sha256(canonical([call_id, call.tool, call.arguments]).encode())
        key = f"{self.chat.id}/{digest.hexdigest()}"
        return self.chat.attempt(call.tool, call.arguments, key=key)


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
        return f"{told} {_IN_DOUBT}"
    return str(told)


def _message(item: TResponseInputItem) -> Message:
    message = messages.as_dict(item)
    typed = message.get("role") or message.get("type")
    return message if typed else {"type": _UNTYPED, "item": message}


def _item(message: Message) -> TResponseInputItem:
    return cast(TResponseInputItem, message["item"] if message.get("type") == _UNTYPED else message)
