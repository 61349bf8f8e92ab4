"""The hooks through which an agent's model calls and tool calls reach the ledger."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode

from rescind._adapters.offload import awaitable, finish, inline, on_this_loop
from rescind._adapters.runners import agent_in
from rescind._handles.acting import Tool
from rescind._handles.agent import Session
from rescind._handles.space import Space
from rescind.langchain._history import Cursor
from rescind.langchain._model import ModelCall
from rescind.langchain._tools import Answer, call_tool
from rescind.langgraph._threads import Owner, Threads, running
from rescind_schema.errors import Invalid


class _State(AgentState[Any]):
    rescind: NotRequired[Annotated[Cursor, PrivateStateAttr]]


class Middleware(AgentMiddleware[_State, Any]):
    """Records an agent's turns, gates its tools, and rebuilds a tainted thread before its model.

    Put it last among an agent's middleware, so that it gates each call as it is really run. A call
    that needs approval interrupts the graph. A tool that calls `interrupt` itself is recorded as
    failed, because LangGraph runs it again from its start.

    The session keeps every message, so trimming and summarising lose no lineage: a summary is
    recorded as an observation. A rebuild starts from all of the messages, so those that you edited,
    removed or left on another branch are back as they first were. It leaves out the older half for
    as long as the model raises `ContextOverflowError`. A stream gets rebuilt messages whole. If a
    revocation comes while the model is answering, the model is asked again.

    An agent inside another's tool needs a `thread_id` of its own. One that is a node of a larger
    graph is shown only its own session after a rebuild.

    Args:
        space: Where it records. Each `thread_id` names a session there.
        agent: The agent whose sessions the threads are.
        owner: Whom a thread is about: a name, or a function of a run's config.
    """

    state_schema = _State

    def __init__(self, space: Space, *, agent: str = "assistant", owner: Owner = None) -> None:
        super().__init__()
        self._threads = Threads(agent_in(space, agent), owner)

    @property
    def name(self) -> str:
        """What it is called among an agent's middleware and in traces."""
        return "Rescind"

    def session(self) -> Session:
        """In a tool or another middleware, the session of the thread that is running."""
        return self._threads.session(running())

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        """Record the messages that are new, and the model's answer to them."""
        tools = _tools(request, lambda tool: partial(_read, tool))
        call = ModelCall(self._own_session(), request, awaitable(handler), tools, inline)
        return finish(call.answer())

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        """As `wrap_model_call`."""
        tools = _tools(request, lambda tool: on_this_loop(partial(_aread, tool)))
        chat = await asyncio.to_thread(self._own_session)
        return await ModelCall(chat, request, handler, tools, asyncio.to_thread).answer()

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Answer]
    ) -> Answer:
        """Run a tool if the gate allows it. A refusal is the tool's message to the model."""
        return finish(call_tool(self.session(), request, awaitable(handler), inline))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Answer]]
    ) -> Answer:
        """As `wrap_tool_call`."""
        chat = await asyncio.to_thread(self.session)
        return await call_tool(chat, request, handler, asyncio.to_thread)

    def _own_session(self) -> Session:
        nodes = get_config()["configurable"].get("checkpoint_ns", "").split("|")
        if any(node.startswith("tools:") for node in nodes):
            # Its prompt is the other model's words, and would be recorded as the user's.
            raise Invalid(
                "an agent that runs inside another's tool shares that one's thread; "
                "give it a thread_id of its own"
            )
        return self.session()


def _tools(request: ModelRequest[Any], as_tool: Callable[[BaseTool], Tool]) -> dict[str, Tool]:
    return {tool.name: as_tool(tool) for tool in request.tools if isinstance(tool, BaseTool)}


def _read(tool: BaseTool, /, **arguments: Any) -> Any:
    return _content(_node(tool).invoke(_asking(tool, arguments)))


async def _aread(tool: BaseTool, /, **arguments: Any) -> Any:
    return _content(await _node(tool).ainvoke(_asking(tool, arguments)))


def _node(tool: BaseTool) -> ToolNode:
    """A node gives the tool its runtime and store. An error must not stop the rebuild for good."""
    return ToolNode([tool], handle_tool_errors=True)


def _asking(tool: BaseTool, arguments: dict[str, Any]) -> dict[str, Any]:
    call = {"name": tool.name, "args": arguments, "id": "rebuild"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def _content(output: Any) -> Any:
    update = output[0].update if isinstance(output, list) else output
    return update["messages"][-1].content
