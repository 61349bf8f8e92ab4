"""The hooks through which an agent's model calls and tool calls reach the ledger."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired, TypedDict, cast

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.prebuilt.tool_node import ToolCallRequest

from rescind._adapters.memory import Memory, attach
from rescind._adapters.offload import Offload, awaitable, finish, inline
from rescind._adapters.runners import agent_in
from rescind._client import calls
from rescind._handles.agent import Session
from rescind._handles.space import Space
from rescind.langchain import _catching_up
from rescind.langchain._history import History
from rescind.langchain._model import ModelCall
from rescind.langchain._ordering import enclose_with
from rescind.langchain._rebuild import NAMING
from rescind.langchain._rehearsal import Arrived, Handler, preparing
from rescind.langchain._tools import Answer, call_tool
from rescind.langgraph._graph import running
from rescind.langgraph._threads import Owner, Threads

_Private = NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


class Middleware(AgentMiddleware[Any, Any]):
    """Records an agent's turns, gates its tools, and rebuilds a tainted thread before its model.

    The gate judges each call as it is really run, whatever other middleware makes of it, and in
    whatever order they stand. A call that needs approval interrupts the graph. A tool that the
    provider runs cannot be gated, so the agent refuses to start with one that the space has not
    declared as `read`.

    The session follows the thread's messages through edits, removals, forks and summaries, and a
    rebuild goes through the agent's other middleware. If a revocation comes while the model is
    answering, the model is asked again.

    The agents that are nodes of one graph share its session. An agent inside another's tool has a
    session of its own, which is linked to its caller's both ways.

    Args:
        space: Where it records. Each `thread_id` names a session there.
        agent: The name under which it writes, with that agent's rights and trust.
        owner: Whom a thread is about: a name, or a function of a run's config.
        memory: True or a `rescind.Memory`, to recall before each answer and memorize after it.
    """

    def __init__(
        self,
        space: Space,
        *,
        agent: str = "assistant",
        owner: Owner = None,
        memory: bool | Memory = False,
    ) -> None:
        super().__init__()
        self._threads = Threads(agent_in(space, agent), owner)
        self._memory = attach(memory, owned=owner is not None)
        naming = NotRequired[Annotated[dict[str, Any], self._threads, PrivateStateAttr]]
        # Threads that an earlier release stored have their session's version under `rescind`.
        channels = {"rescind": _Private, NAMING + agent: naming}
        self.state_schema = cast(Any, TypedDict)("State", channels)

    @property
    def name(self) -> str:
        """What it is called among an agent's middleware and in traces."""
        return "Rescind"

    def session(self) -> Session:
        """In a tool or another middleware, the session of the thread that is running."""
        return self._threads.session(running())

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        """Record the messages as they now are, and the model's answer to them."""
        return finish(self._call_model(request, awaitable(handler), inline))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Handler
    ) -> ModelResponse[Any]:
        """As `wrap_model_call`."""
        return await self._call_model(request, handler, asyncio.to_thread)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Answer]
    ) -> Answer:
        """Run a tool if the gate allows it. A refusal is the tool's message to the model.

        It also serves as the `wrap_tool_call` of a `ToolNode` in a graph of your own.
        """
        return finish(self._call_tool(request, awaitable(handler), inline))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Answer]]
    ) -> Answer:
        """As `wrap_tool_call`."""
        return await self._call_tool(request, handler, asyncio.to_thread)

    async def _call_model(
        self, request: ModelRequest[Any], handler: Handler, offload: Offload
    ) -> ModelResponse[Any]:
        if preparing.get():
            raise Arrived(request, handler)
        calls.stop_if_rehearsing()
        history = History(self._threads, running())
        return await ModelCall(history, request, handler, self._memory, offload).answer()

    async def _call_tool(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[Answer]],
        offload: Offload,
        *,
        is_door: bool = False,
    ) -> Answer:
        history = History(self._threads, running())
        return await call_tool(history, request, handler, offload, is_door=is_door)

    def _door(self, request: ToolCallRequest, handler: Callable[..., Answer]) -> Answer:
        return finish(self._call_tool(request, awaitable(handler), inline, is_door=True))

    async def _adoor(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Answer:
        return await self._call_tool(request, handler, asyncio.to_thread, is_door=True)


enclose_with(Middleware, Middleware._door, Middleware._adoor)
_catching_up.install()
