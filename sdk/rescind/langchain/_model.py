"""One model call: record what is new, rebuild if need be, ask, and record the answer."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, AnyMessage, RemoveMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.constants import TAG_NOSTREAM
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command

from rescind._adapters import rebuilds, runners
from rescind._adapters.offload import Offload
from rescind._handles.acting import Tool
from rescind._handles.agent import Session
from rescind.langchain import _history
from rescind.langchain._history import Cursor
from rescind_schema import messages
from rescind_schema.errors import NotFound, SessionTainted
from rescind_schema.messages import Message, transcripts
from rescind_schema.stored.vocabulary import Effect


@dataclass
class ModelCall:
    """A request on its way to the model.

    Attributes:
        chat: The thread's session.
        request: What the agent asks.
        handler: Asks the model.
        tools: The agent's tools, as a rebuild calls those that only read.
        offload: Makes the blocking calls.
    """

    chat: Session
    request: ModelRequest[Any]
    handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    tools: Mapping[str, Tool]
    offload: Offload

    async def answer(self) -> ExtendedModelResponse[Any]:
        """The model's response. One that a revocation overtakes is thrown away and made again."""
        for _ in range(runners.ATTEMPTS - 1):
            with suppress(SessionTainted):
                return await self._answer()
        return await self._answer()

    async def _answer(self) -> ExtendedModelResponse[Any]:
        chat, state = self.chat, self.request.state["messages"]
        cursor: Any = self.request.state.get("rescind")
        version = cursor["version"] if cursor else chat.id
        seen = cursor["seen"] if cursor else None
        if not runners.is_current(await self.offload(chat.info), version):
            await self.offload(_history.record_inputs, chat, state, seen)
            return await self._answer_rebuilt()
        await self.offload(_history.record, chat, state, seen)
        if (setup := _digest(self.request)) != (cursor or {}).get("setup"):
            await self.offload(self._record_setup)
        response = await self.handler(self.request)
        await self.offload(self._record, response)
        seen = [message.id or "" for message in (*state, *response.result)]
        update = {"rescind": Cursor(version=version, seen=seen, setup=setup)}
        return ExtendedModelResponse(response, Command(update=update))

    async def _answer_rebuilt(self) -> ExtendedModelResponse[Any]:
        """Answer from the session's transcript, and put that in place of the thread's messages."""
        chat = self.chat
        await rebuilds.rebuild(chat, self._generate, self.tools, self.offload)
        version = runners.version(await self.offload(chat.info))
        turns = transcripts.well_formed(await self.offload(chat.messages))
        if not (clean := _history.as_messages(turns)):
            raise NotFound("all of this thread was taken back, so there is nothing to answer")
        if isinstance(clean[-1], AIMessage):
            # The revocation came in mid-run, and the rebuild has made this very turn.
            response = ModelResponse[Any]([clean.pop()])
        else:
            response = await self._ask(self.request, turns)
            await self.offload(self._record, response)
        thread = [*clean, *response.result]
        update = {
            "messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *thread],
            "rescind": Cursor(version=version, seen=[message.id or "" for message in thread]),
        }
        return ExtendedModelResponse(response, Command(update=update))

    async def _generate(self, prompt: list[Message]) -> list[Message]:
        model = self.request.model
        quiet = model.model_copy(update={"tags": [*(model.tags or ()), TAG_NOSTREAM]})
        reply, *structured = (await self._ask(self.request.override(model=quiet), prompt)).result
        if structured:
            # Its call only carried the answer, and a rebuild would take it for a step towards one.
            reply = AIMessage(structured[-1].content)
        return [messages.as_dict(reply)]

    async def _ask(self, request: ModelRequest[Any], turns: list[Message]) -> ModelResponse[Any]:
        """A thread that was summarised may have more turns than the model can be shown."""
        while True:
            shown: list[AnyMessage] = _history.as_messages(turns)
            try:
                return await self.handler(request.override(messages=shown))
            except ContextOverflowError:
                if len(shorter := transcripts.last(turns, len(turns) // 2)) in (0, len(turns)):
                    raise
                turns = shorter

    def _record(self, response: ModelResponse[Any]) -> None:
        for message in response.result:
            message.id = message.id or str(uuid4())
        # A result here answers the call in which the model gave its structured response.
        carriers = [m.name for m in response.result if isinstance(m, ToolMessage) and m.name]
        turns = map(messages.as_dict, response.result)
        self.chat.add_many(turns, effects=dict.fromkeys(carriers, Effect.READ))

    def _record_setup(self) -> None:
        request = self.request
        self.chat.record_setup(
            _model_name(request),
            instructions=str(request.system_prompt or ""),
            tools=[convert_to_openai_tool(tool) for tool in request.tools],
            decoding=_decoding(request),
        )


def _model_name(request: ModelRequest[Any]) -> str:
    names = (getattr(request.model, field, None) for field in ("model_name", "model", "model_id"))
    return next((name for name in names if isinstance(name, str)), request.model.get_name())


def _decoding(request: ModelRequest[Any]) -> dict[str, Any]:
    return runners.decoding(vars(request.model) | request.model_settings)


def _digest(request: ModelRequest[Any]) -> str:
    """Cheaper than the set-up itself, for which every tool's schema has to be made."""
    tools = [getattr(tool, "name", tool) for tool in request.tools]
    setup = _model_name(request), request.system_prompt, tools, _decoding(request)
    return runners.digest(repr(setup))
