"""One model call: follow the agent's messages, rebuild if need be, ask, and record the answer."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, ToolMessage

from rescind._adapters import gating, runners, speakers
from rescind._adapters.memory import Recollection, Shown, blocking
from rescind._adapters.offload import Offload, inline
from rescind.langchain import _saying, _setups, _turns
from rescind.langchain._history import History
from rescind.langchain._intake import Intake
from rescind.langchain._rebuild import Rebuild, has_answered, retrying
from rescind.langchain._rehearsal import Handler
from rescind.langgraph._contents import MESSAGES
from rescind.langgraph._marks import latest_mark, mark, standing
from rescind_schema.errors import SessionTainted
from rescind_schema.stored.vocabulary import Effect


@dataclass
class ModelCall:
    """A request on its way to the model.

    Attributes:
        history: The agent's messages and their session.
        request: What the agent asks.
        handler: Asks the model.
        memory: The agent's long-term memory, if it has one.
        offload: Makes the blocking calls.
    """

    history: History
    request: ModelRequest[Any]
    handler: Handler
    memory: Recollection | None
    offload: Offload

    async def answer(self) -> ModelResponse[Any]:
        """The model's response. One that a revocation overtakes is thrown away and made again."""
        history, state = self.history, dict(self.request.state)
        due = history.shared.caught_up.get(history.loop)
        with suppress(SessionTainted):
            if await self.offload(Intake(history, state).follow):
                return await (self._made(due[0]) if due else self._ask(self.request))
        return await retrying(self._ask_rebuilt)

    async def _made(self, answer: AnyMessage) -> ModelResponse[Any]:
        """The answer that a rebuild has already given."""
        return ModelResponse[Any]([await self.offload(self._marked, answer)])

    async def _ask_rebuilt(self) -> ModelResponse[Any]:
        """Answer from the session's transcript, and put that in place of the agent's messages."""
        state = dict(self.request.state)
        rebuild = Rebuild(self.history, state, self.offload)
        clean = await rebuild.messages()
        if has_answered(self.request.state[MESSAGES], clean):
            response = await self._made(clean.pop())
        else:
            arrived = await rebuild.rehearsal.prepare(clean)
            # Middleware before this one may answer by itself, as a cache does.
            request = arrived.request if arrived else self.request.override(messages=clean)
            before = _turns.unhooked(clean)
            clean = list(request.state[MESSAGES]) if arrived else clean
            notes = {*_turns.notes(clean, before), *_turns.rewritten(clean, before)}
            if not await self.offload(self.history.revise, clean, is_hooked=True, notes=notes):
                raise SessionTainted("the session kept changing while it was rebuilt; try again")
            response = await self._ask(request)
        rebuild.write(clean)
        return response

    async def _ask(self, request: ModelRequest[Any]) -> ModelResponse[Any]:
        recorded, shown = standing(request.state[MESSAGES]), standing(request.messages)
        chat = (await self.offload(self.history.hold)).chat
        if self.memory and (recalled := await self.offload(self.memory.recall, chat, shown)):
            original = shown[recalled.place]
            shown[recalled.place] = _with_memories(original, recalled)
            recorded = [shown[recalled.place] if m is original else m for m in recorded]
        asked: list[ModelRequest[Any]] = []

        def report(changed: ModelRequest[Any]) -> None:
            self._check_tools(changed)
            asked.append(changed)

        request = request.override(messages=shown)
        if any(_setups.hosted_tools(request)):
            await self.offload(self._check_tools, request)
        response = await self.handler(_setups.Watched.of(request, report))
        await self.offload(self._record, response, asked[-1], recorded)
        bare = partial(_setups.ask_as_set_up, asked[-1].model, asked[-1].model_settings)
        speakers.enlist(chat, str(asked[-1].system_prompt or ""), bare)
        if self.memory and _is_final(response):
            self.memory.memorize(chat, self._plain(request.model))
        return response

    def _check_tools(self, request: ModelRequest[Any]) -> None:
        checked = self.history.shared.checked
        for name in sorted(set(_setups.hosted_tools(request)) - checked):
            gating.require_read(self.history.hold().chat, name, "the provider runs it")
            checked.add(name)

    def _record(
        self, response: ModelResponse[Any], request: ModelRequest[Any], recorded: list[AnyMessage]
    ) -> None:
        history, said = self.history, response.result
        for message in said:
            message.id = message.id or str(uuid4())
        setup = _setups.describe(request, recorded)
        # The schemas take long to make, so a set-up is sent only when the rest has changed.
        digest = runners.digest(repr([history.threads.agent.name, setup]))[:16]
        is_new = digest != latest_mark(recorded).get("setup")
        # A result here answers the call in which the model gave its structured response.
        carriers = [m.name for m in said if isinstance(m, ToolMessage) and m.name]
        whole = _setups.with_schemas(setup, request) if is_new else None
        _saying.say(history, said, setup=whole, effects=dict.fromkeys(carriers, Effect.READ))
        for message in said[:1]:
            mark(self._marked(message), setup=digest)

    def _marked(self, message: BaseMessage) -> BaseMessage:
        return self.history.marked(message, **calls_in(message))

    def _plain(self, model: BaseChatModel) -> Callable[..., Any]:
        """The agent's model, with no tools and nobody listening."""
        return model.invoke if self.offload is inline else blocking(model.ainvoke)


def calls_in(message: BaseMessage) -> dict[str, str]:
    """For a mark: what shows whether a hook has changed the calls since they were recorded."""
    made = [
        [call["id"], call["name"], call["args"]] for call in vars(message).get("tool_calls", ())
    ]
    return {"calls": runners.digest(repr(made))[:16]} if made else {}


def _is_final(response: ModelResponse[Any]) -> bool:
    last = response.result[-1]
    return not (isinstance(last, AIMessage) and last.tool_calls)


def _with_memories(message: AnyMessage, recalled: Shown) -> AnyMessage:
    content = message.content
    if isinstance(content, str):
        return message.model_copy(update={"content": f"{recalled.text}\n\n{content}"})
    return message.model_copy(
        update={"content": [{"type": "text", "text": recalled.text}, *content]}
    )
