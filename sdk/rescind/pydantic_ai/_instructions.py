"""Working a step's instructions out again, for messages other than those that it began with.

An instruction may quote the history, and is resolved before any capability sees the request. Only
the step's node can resolve it, through a private method, so that is watched.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from pydantic_ai import ModelRequestNode, RunContext
from pydantic_ai.messages import InstructionPart, ModelRequest
from pydantic_ai.models import ModelRequestContext


class Instructions:
    """Those of the step that is about to run."""

    def __init__(self, node: ModelRequestNode[Any, Any]) -> None:
        self._node, resolve = node, node._resolve_step_instructions
        self._resolve: Callable[[RunContext[Any]], Awaitable[Any]] | None = None

        async def watched(graph: Any, ctx: RunContext[Any], **options: Any) -> Any:
            self._resolve = lambda other: resolve(graph, other)
            return await resolve(graph, ctx, **options)

        setattr(node, resolve.__name__, watched)

    async def renew(self, ctx: RunContext[Any], request: ModelRequestContext) -> None:
        """Give a request those for `ctx.messages`."""
        if self._resolve is None:
            return  # The step goes on with a response that was suspended.
        parts, _ = await self._resolve(ctx)
        if isinstance(last := request.messages[-1], ModelRequest):
            last.instructions = InstructionPart.join(parts or [])
        loaded = self._node._step_loaded_parts
        request.model_request_parameters = replace(
            request.model_request_parameters,
            instruction_parts=[*(parts or ()), *loaded] if loaded else parts,
        )
