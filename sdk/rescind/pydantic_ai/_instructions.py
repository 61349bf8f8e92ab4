"""Working a step's instructions and state out again, for other messages than it began with.

Both may quote the history, and are resolved before any capability sees the request. Only the step's
node can resolve them, through private methods, so it is watched for what those need.
"""

from dataclasses import replace
from typing import Any, cast

from pydantic_ai import ModelRequestNode, RunContext, _agent_graph
from pydantic_ai._instructions import LoadedInstructionValues
from pydantic_ai.messages import InstructionPart, ModelRequest
from pydantic_ai.models import ModelRequestContext


class Instructions:
    """Those of the step that is about to run."""

    def __init__(self, node: ModelRequestNode[Any, Any]) -> None:
        self._node, self._resolve = node, node._resolve_step_instructions
        #: None if the step goes on with a response that was suspended.
        self._graph: Any = None

        async def watched(graph: Any, ctx: RunContext[Any], **options: Any) -> Any:
            self._graph = graph
            return await self._resolve(graph, ctx, **options)

        setattr(node, self._resolve.__name__, watched)

    async def renew(self, ctx: RunContext[Any], request: ModelRequestContext) -> None:
        """Give a request those for `ctx.messages`."""
        if not (graph := self._graph_for(ctx, request)):
            return
        node, active = self._node, ctx.active_capability_ids
        parts, _ = await self._resolve(graph, ctx)
        node._step_state = await _agent_graph._get_state(graph, ctx)
        node._record_step_state(graph, ctx)
        ids = LoadedInstructionValues.of(ctx.messages).values
        lowered, *_ = await _agent_graph._get_lowered_instructions(graph, ctx, active)
        blocks = await _agent_graph._get_loaded_instructions(graph, ctx, ids) | lowered
        loaded = [part for block in blocks.values() for part in block]
        node._resolved_loaded_parts, node._step_loaded_parts = blocks, loaded
        cast(ModelRequest, request.messages[-1]).instructions = InstructionPart.join(parts or [])
        request.model_request_parameters = replace(
            request.model_request_parameters,
            instruction_parts=[*(parts or ()), *loaded] if loaded else parts,
            instruction_visibility={str(p.id): "via_history" for p in loaded if p.id} or None,
        )

    async def deliver(self, ctx: RunContext[Any], request: ModelRequestContext) -> None:
        """Move those that belong in the messages there, as the node does after the hooks."""
        if graph := self._graph_for(ctx, request):
            await self._node._record_instructions_and_settings(
                graph, ctx, request, withdraw_unloaded_state=False
            )

    def _graph_for(self, ctx: RunContext[Any], request: ModelRequestContext) -> Any:
        if not (self._graph and isinstance(request.messages[-1], ModelRequest)):
            return None
        return replace(self._graph, state=replace(self._graph.state, message_history=ctx.messages))
