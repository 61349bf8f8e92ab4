"""The hooks through which a run's model requests and tool calls reach the ledger."""

import copy
from asyncio import to_thread
from collections.abc import Callable
from functools import partial
from typing import Any, Self
from uuid import UUID

from pydantic_ai import AgentRunResult, ModelRetry, RunContext, ToolDefinition
from pydantic_ai.capabilities import (
    AbstractCapability,
    WrapModelRequestHandler,
    WrapToolExecuteHandler,
)
from pydantic_ai.direct import model_request
from pydantic_ai.messages import InstructionPart, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models import ModelRequestContext

from rescind._adapters import rebuilds, runners
from rescind._handles.agent import Session
from rescind._handles.space import Space
from rescind.pydantic_ai import _history, _tools
from rescind_schema import messages
from rescind_schema.errors import Invalid, NotFound, SessionTainted
from rescind_schema.messages import Message, transcripts
from rescind_schema.stored.vocabulary import Effect

Owner = str | Callable[[RunContext[Any]], str | int | UUID | None] | None


class Capability(AbstractCapability[Any]):
    """Records an agent's turns, gates its tools, and rebuilds a tainted conversation.

    Each `conversation_id` names a session. A run that is given no `message_history` gets the
    session's, and a history that you do pass is used until the session is rebuilt.

    A tool that raises `ModelRetry` is recorded as failed. `ToolFailed` may stand for a timeout, so
    it leaves the action in doubt. If a revocation comes while the model is answering, the model is
    asked again, which counts as a retry; `run_stream` has sent the answer by then, and raises.

    Args:
        space: Where it records.
        agent: The agent whose sessions the conversations are.
        owner: Whom a conversation is about: a name, or a function of a run's context.
    """

    def __init__(self, space: Space, *, agent: str = "assistant", owner: Owner = None) -> None:
        self._agent, self._owner = runners.agent_in(space, agent), owner
        # These belong to one run, for which `for_run` makes a copy.
        self._chat: Session | None = None
        self._version: str | None = None
        self._effects: dict[str, Effect] = {}
        self._mid_run = False

    @classmethod
    def get_serialization_name(cls) -> None:
        """None, since a space cannot be written in an agent's specification."""

    def session(self, ctx: RunContext[Any]) -> Session:
        """In a tool or in instructions, the session of the conversation that is running.

        Args:
            ctx: The run's context.
        """
        if ctx.conversation_id is None:
            raise Invalid("there is no session outside a run")
        owner = runners.owner_name(self._owner(ctx) if callable(self._owner) else self._owner)
        return self._chat or self._agent.session(ctx.conversation_id, owner=owner)

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        """A copy that holds one run's session."""
        own = copy.copy(self)
        own._chat = await to_thread(self.session, ctx)
        return own

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ModelResponse:
        """Record the messages that are new, and the model's answer to them."""
        chat, parameters = self.session(ctx), request_context.model_request_parameters
        # A call of an output tool only carries the answer.
        self._effects = {tool.name: Effect.READ for tool in parameters.output_tools}
        if await to_thread(self._catch_up, chat, request_context):
            generate = partial(self._generate, request_context)
            await rebuilds.rebuild(chat, generate, _tools.as_functions(ctx))
            ready = await to_thread(self._restore, chat, request_context)
            ctx.messages[:] = request_context.messages
            if ready:
                return ready
        await to_thread(_record_setup, chat, request_context)
        _history.mark(request_context.messages[-1], self._version or chat.id)
        response = await handler(request_context)
        try:
            await to_thread(chat.add, messages.as_dict(response))
        except SessionTainted:
            raise ModelRetry("Something that this answer rests on was taken back.") from None
        _history.mark(response, self._version or chat.id)
        return response

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        """Run a tool if the gate allows it. A refusal is the tool's failure, told to the model."""
        version = self._version or _history.left_off(ctx.messages)[0]
        return await _tools.call_tool(self.session(ctx), version, call, partial(handler, args))

    async def after_run(
        self, ctx: RunContext[Any], *, result: AgentRunResult[Any]
    ) -> AgentRunResult[Any]:
        """Record what follows the last response, such as the result of an output tool."""
        chat, (version, new) = self.session(ctx), _history.left_off(result.all_messages())
        if new and runners.is_current(await to_thread(chat.info), version):
            turns = _history.as_turns(new)
            await to_thread(_history.record, chat, turns, self._effects, mid_run=True)
        return result

    def _catch_up(self, chat: Session, request: ModelRequestContext) -> bool:
        """Record what is new. True if the run has to take its history from the session."""
        version, new = _history.left_off(request.messages)
        mid_run, self._mid_run = self._mid_run, True
        info = chat.info()
        if version is None and not mid_run and not info.tainted and not chat.turns(1):
            version = runners.version(info)
        elif version is None:
            # No history was given, or it was summarised away.
            version, new = self._version, new[-1:]
        if runners.is_current(info, version):
            _history.record(chat, _history.as_turns(new), self._effects, mid_run=mid_run)
            self._version = version
            return False
        if not mid_run:
            _history.record_inputs(chat, _history.as_turns(new))
        return True

    def _restore(self, chat: Session, request: ModelRequestContext) -> ModelResponse | None:
        """Put the session's transcript in the request. Returns its answer, if it has one."""
        self._version = runners.version(chat.info())
        if not (clean := _history.as_messages(transcripts.well_formed(chat.messages()))):
            raise NotFound("all of this conversation was taken back, so there is nothing to answer")
        for message in clean:
            _history.mark(message, self._version)
        last, live = clean.pop(), request.messages[-1]
        if isinstance(last, ModelResponse):
            # The revocation came in mid-run, and the rebuild has made this very turn.
            request.messages = clean
            return last
        # The run knows its own request by identity, and has put its instructions there.
        live.parts = last.parts
        request.messages = [*clean, live]
        return None

    async def _generate(self, request: ModelRequestContext, prompt: list[Message]) -> list[Message]:
        response = await model_request(
            request.model,
            _history.as_messages(prompt),
            model_settings=request.model_settings,
            model_request_parameters=request.model_request_parameters,
        )
        for call in response.tool_calls:
            if call.tool_name in self._effects:
                # A rebuild would take this call for a step towards an answer.
                response.parts = [TextPart(call.args_as_json_str())]
        return [messages.as_dict(response)]


def _record_setup(chat: Session, request: ModelRequestContext) -> None:
    parameters = request.model_request_parameters
    functions = [
        {"name": t.name, "description": t.description or "", "parameters": t.parameters_json_schema}
        for t in (*parameters.function_tools, *parameters.output_tools)
    ]
    chat.record_setup(
        request.model.model_name,
        instructions=InstructionPart.join(parameters.instruction_parts or []),
        tools=[{"type": "function", "function": function} for function in functions],
        decoding=runners.decoding(request.model_settings or {}),
    )
