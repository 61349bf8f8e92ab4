"""The hooks through which a run's model requests and tool calls reach the ledger."""

import copy
from asyncio import to_thread
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self
from uuid import UUID

from pydantic_ai import (
    AgentRunResult,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRequestNode,
    ModelRetry,
    RunContext,
    ToolDefinition,
    ToolFailed,
    UserPromptNode,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    WrapModelRequestHandler,
    WrapOutputProcessHandler,
    WrapRunHandler,
    WrapToolExecuteHandler,
)
from pydantic_ai.exceptions import ApprovalRequired
from pydantic_ai.messages import ModelResponse, ToolCallPart, UserPromptPart
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import AbstractToolset

from rescind._adapters import gating, runners, speakers
from rescind._adapters.memory import Memory, attach, blocking
from rescind._handles.agent import Session
from rescind._handles.space import Space
from rescind.pydantic_ai import _history, _hooks, _models, _rebuilds, _tools
from rescind.pydantic_ai._conversation import Conversation
from rescind.pydantic_ai._instructions import Instructions
from rescind_schema.errors import Invalid, SessionTainted
from rescind_schema.stored.vocabulary import Effect

Owner = str | Callable[[RunContext[Any]], str | int | UUID | None] | None

_OVERTAKEN = "Something that this answer rests on was taken back."


class Capability(AbstractCapability[Any]):
    """Records an agent's turns, gates its tools, and rebuilds a tainted conversation.

    Each `conversation_id` names a session. A run that is given no `message_history` gets the
    session's. The session follows a history that you pass, and what processors make of it. If it
    was rebuilt meanwhile, it takes only your changes: its new answers lose the words that you took
    out, and a summary of yours that may retell what was taken back is written again. The place of
    this capability among the others does not matter.

    A tool that raises `ModelRetry` is recorded as failed, unless a timeout or a server's error led
    to that. `ToolFailed` may stand for a timeout, so it leaves the action in doubt. If a revocation
    comes while the model is answering, the model is asked again, which counts as a retry;
    `run_stream` has sent the answer by then, and raises.

    Args:
        space: Where it records.
        agent: The agent whose sessions the conversations are.
        owner: Whom a conversation is about: a name, or a function of a run's context.
        memory: True, or a `rescind.Memory`, gives the agent long-term memory.
    """

    def __init__(
        self,
        space: Space,
        *,
        agent: str = "assistant",
        owner: Owner = None,
        memory: bool | Memory = False,
    ) -> None:
        self._agent, self._owner = runners.agent_in(space, agent), owner
        self._space = space
        self._memory = attach(memory, owned=owner is not None)
        # These belong to one run, for which `for_run` makes a copy.
        self._started: Conversation | None = None
        self._listed: set[str] = set()
        self._reads: set[str] = set()
        self._setup: dict[str, Any] | None = None
        self._model: Model | None = None
        self._instructions: Instructions | None = None

    @classmethod
    def get_serialization_name(cls) -> None:
        """None, since a space cannot be written in an agent's specification."""

    def session(self, ctx: RunContext[Any]) -> Session:
        """In a tool or in instructions, the session of the conversation that is running.

        Args:
            ctx: The run's context.
        """
        for each in (self, *ctx.capabilities.values()):
            if isinstance(each, Capability) and each._agent is self._agent and each._started:
                return each._started.chat
        return self._agent.session(self._name(ctx), owner=self._owner_of(ctx))

    def get_ordering(self) -> CapabilityOrdering:
        """Outermost, so that it records what the others make of an answer or a result."""
        return CapabilityOrdering(position="outermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        """A copy that holds one run's session."""
        own = copy.copy(self)
        opening = self._space, self._agent, self._name(ctx), self._owner_of(ctx), ctx.messages
        own._started = await to_thread(Conversation, *opening)
        own._listed, own._reads = set(), set()
        return own

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        """The run's tools behind the gate."""
        return _tools.gated(toolset, self._listed)

    def get_wrapper_model(self, model: Model) -> Model:
        """The model, which may be offered only tools that are gated or that only read."""
        return _models.Checked(model, self._listed, self._require_read)

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        """Give the run its history, and record what follows its last response."""
        conversation = self._conversation
        await conversation.begin(ctx)
        try:
            result = await handler()
        finally:
            with suppress(SessionTainted):
                conversation.run.flush()
        await to_thread(conversation.end, result.all_messages())
        if isinstance(requests := result.output, DeferredToolRequests):
            if refused := await self._judge(ctx, requests):
                raise Invalid(f"a call that is handed out was refused: {refused.popitem()[1]}")
        elif self._memory and self._model:
            own = blocking(partial(_rebuilds.ask_plainly, self._model))
            self._memory.memorize(conversation.chat, own)
        return result

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        """Keep hold of the agent's system prompts."""
        if isinstance(node, UserPromptNode):
            self._conversation.start = node
        return node

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        """Watch the next step's instructions. It may be streamed before any hook of its own."""
        if isinstance(result, ModelRequestNode):
            self._instructions = Instructions(result)
        return result

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ModelResponse:
        """Record the messages that are new, and the model's answer to them."""
        if self._stands_aside:
            return await handler(request_context)
        conversation, parameters = self._conversation, request_context.model_request_parameters
        self._model = request_context.model
        # A call of an output tool only carries the answer.
        own = (tool for tool in parameters.function_tools if tool.tool_kind in _tools.OWN_KINDS)
        conversation.effects |= {
            tool.name: Effect.READ for tool in (*parameters.output_tools, *own)
        }
        if not await to_thread(conversation.record, ctx, request_context.messages):
            await to_thread(conversation.record_prompt, ctx, request_context.messages[-1])
            instructions, given = self._instructions, conversation.given
            await _rebuilds.rebuild(conversation.chat, ctx, request_context, given, instructions)
            if ready := await conversation.restore(ctx, request_context):
                return ready
            if instructions:
                await instructions.renew(ctx, request_context)
        await conversation.renew_system_prompts(ctx, request_context)
        conversation.mark(request_context.messages[-1])
        response = await handler(request_context)
        try:
            await to_thread(conversation.said, response, self._setup)
        except SessionTainted:
            raise ModelRetry(_OVERTAKEN) from None
        return response

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Show the model what is recalled, in this request only."""
        if self._memory and not self._stands_aside:
            history = list(request_context.messages)
            if shown := await to_thread(self._memory.recall, self._conversation.chat, history):
                history[shown.place] = _with_words(shown.text, history[shown.place])
                request_context.messages = history
        return request_context

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Let the session follow what the agent's processors have made of the history."""
        if not (
            self._stands_aside or await to_thread(self._conversation.record_processed, ctx.messages)
        ):
            raise ModelRetry(_OVERTAKEN)
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        """Note how the model was called in the end."""
        if not self._stands_aside:
            hidden = self._conversation.is_hidden_in(request_context.messages, ctx.messages)
            self._setup = _models.setup_of(request_context) | {"private": hidden}
            parameters = replace(request_context.model_request_parameters, instruction_parts=None)
            bare = request_context.model, request_context.model_settings, parameters
            ask = partial(_rebuilds.ask_as_set_up, *bare)
            speakers.enlist(self._conversation.chat, self._setup["instructions"], ask)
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
        rehearsed = self._stands_aside and call.tool_call_id == _rebuilds.CALL_ID
        with _tools.passing(self._conversation, ctx, call, rehearsed=rehearsed) as passage:
            if rehearsed:
                return await handler(args)
            is_door = tool_def.tool_kind not in _tools.OWN_KINDS and _hooks.may_answer(ctx)
            send = _tools.through_door if is_door else _tools.execute
            return await send(passage, ctx, args, partial(handler, args))

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """Answer each call that its validation has deferred, if the gate refuses it."""
        refused = await self._judge(ctx, requests)
        return DeferredToolResults(calls=dict(refused)) if refused else None

    async def wrap_output_process(
        self,
        ctx: RunContext[Any],
        *,
        output_context: OutputContext,
        output: Any,
        handler: WrapOutputProcessHandler,
    ) -> Any:
        """Run an output function only if it is declared as `read`."""
        if not output_context.has_function:
            return await handler(output)
        name = output_context.function_name or "final_result"
        await to_thread(self._require_read, name, "it is an output function")
        if ctx.partial_output:
            return await handler(output)
        return await _tools.output_function(self._conversation, name, partial(handler, output))

    @property
    def _conversation(self) -> Conversation:
        if self._started is None:
            raise Invalid("there is no session outside a run")
        return self._started

    @property
    def _stands_aside(self) -> bool:
        return _rebuilds.under_way.get() is self._conversation.chat

    def _name(self, ctx: RunContext[Any]) -> str:
        if (name := ctx.conversation_id) is None:
            raise Invalid("there is no session outside a run")
        # An agent that is given its caller's history inherits the caller's conversation with it.
        if name not in _tools.callers() or not (stem := runners.nested_name(self._agent.name)):
            return name
        begun = [session for session in _history.marks(ctx.messages) if session.startswith(stem)]
        return begun[-1] if begun else f"{stem}/{runners.digest(ctx.run_id)[:16]}"

    def _owner_of(self, ctx: RunContext[Any]) -> str | None:
        return runners.owner_name(self._owner(ctx) if callable(self._owner) else self._owner)

    def _require_read(self, tool: str, why: str) -> None:
        if tool not in self._reads:
            gating.require_read(self._conversation.chat, tool, why)
            self._reads.add(tool)

    async def _judge(
        self, ctx: RunContext[Any], requests: DeferredToolRequests
    ) -> dict[str, ToolFailed]:
        """Take the calls that have not come to the gate there. Returns its refusals, by call id."""
        conversation, refused = self._conversation, {}
        for call in requests.calls:
            if call.tool_call_id not in conversation.out:
                arguments = requests.validated_args.get(call.tool_call_id, {})
                with _tools.passing(conversation, ctx, call) as passage, suppress(CallDeferred):
                    try:
                        await _tools.hand_out(passage, ctx, arguments, CallDeferred())
                    except ToolFailed as refusal:
                        refused[call.tool_call_id] = refusal
                    except ApprovalRequired:
                        told = "Not run: a person has to approve this first."
                        refused[call.tool_call_id] = ToolFailed(told)
        return refused


def _with_words(text: str, message: Any) -> Any:
    parts: list[Any] = list(message.parts)
    place = next(at for at, part in enumerate(parts) if isinstance(part, UserPromptPart))
    said = parts[place].content
    content = f"{text}\n\n{said}" if isinstance(said, str) else [text, *said]
    parts[place] = replace(parts[place], content=content)
    return replace(message, parts=parts)
