"""One tool call of an agent, from the gate to the turn that answers it.

Other middleware may still change a call, swap its tool or run that itself. So the request that is
passed on has a stand-in for whichever tool it names, and the gate is asked when that is invoked,
about the arguments that the tool really gets. It is also asked before middleware that may answer.
"""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt
from pydantic import BaseModel, ValidationError

from rescind._adapters import gating
from rescind._adapters.gating import Ending, Refusal
from rescind._adapters.offload import Offload, awaitable, finish, inline
from rescind._adapters.runners import Run
from rescind._handles.acting import Attempt
from rescind._handles.agent import Session
from rescind.langchain import _saying
from rescind.langchain._history import History
from rescind.langchain._intake import Intake
from rescind.langchain._model import calls_in
from rescind.langchain._rehearsal import replaying
from rescind.langgraph._contents import MESSAGES, fields_of
from rescind.langgraph._marks import as_history, as_turn, id_of, mark, mark_of, standing
from rescind.langgraph._threads import in_tool
from rescind_schema import messages
from rescind_schema.api.records import Record
from rescind_schema.errors import Invalid, SessionTainted
from rescind_schema.stored.vocabulary import Effect, Outcome
from rescind_schema.values import check_json

Answer = ToolMessage | Command[Any]

_ENTRIES = ("invoke", "ainvoke", "run", "arun")
#: The gate of the call that is on its way through the middleware.
_passing = ContextVar["_Gate | None"]("rescind_gate", default=None)


async def call_tool(
    history: History,
    request: ToolCallRequest,
    handler: Callable[[ToolCallRequest], Awaitable[Answer]],
    offload: Offload,
    *,
    is_door: bool,
) -> Answer:
    """Run a call if the gate allows it, and record the outcome. Otherwise say why not.

    With `is_door`, the handler begins with middleware that may answer the call itself.
    """
    gate = _passing.get()
    is_same = gate and gate.request.tool_call["id"] == request.tool_call["id"]
    if gate and is_same and gate.history.loop is history.loop:
        return await gate.pass_on(request, handler, offload, is_door=is_door)
    token = _passing.set(gate := _Gate(history, request))
    try:
        # Only middleware can run a tool that the agent does not have.
        answer = await gate.pass_on(request, handler, offload, is_door=request.tool is None)
    finally:
        _passing.reset(token)
    if gate.in_doubt and isinstance(answer, ToolMessage) and gating.IN_DOUBT not in answer.text:
        answer.content = f"{answer.text} {gating.IN_DOUBT}"
    return answer


@dataclass
class _Gate:
    """Stands before whatever answers one call of the model.

    Attributes:
        door: The step of the last middleware that was let through, since it may answer.
        in_doubt: The tool has raised, and other middleware may put a message in place of that.
    """

    history: History
    request: ToolCallRequest
    door: "_Door | None" = None
    in_doubt: bool = False

    async def pass_on(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[Answer]],
        offload: Offload,
        *,
        is_door: bool,
    ) -> Answer:
        onward, call = partial(handler, self.around(request)), request.tool_call
        if not is_door or replaying.get():
            return await onward()
        if tool := request.tool:
            judged, _ = _as_received(tool, call["args"], call["id"])
            call = ToolCall(name=tool.name, args=judged, id=call["id"])
        self.door = _Door(self, call, onward, offload)
        return cast(Answer, await self.door.take())

    def around(self, request: ToolCallRequest) -> ToolCallRequest:
        if isinstance(request, _GatedRequest):
            return request
        return _GatedRequest(request.tool_call, request.tool, request.state, request.runtime, self)

    def before(self, tool: BaseTool) -> BaseTool:
        """A copy of a tool that cannot be run except through the gate."""
        real, stand_in = copy.copy(tool), copy.copy(tool)
        for name in _ENTRIES:
            vars(real).pop(name, None)

        def invoke(given: Any, config: Any = None, **options: Any) -> Any:
            run = awaitable(lambda: real.invoke(given, config, **options))
            return finish(self._take(real, given, run, inline))

        async def ainvoke(given: Any, config: Any = None, **options: Any) -> Any:
            run = lambda: real.ainvoke(given, config, **options)  # noqa: E731
            return await self._take(real, given, run, asyncio.to_thread)

        vars(stand_in).update(invoke=invoke, run=invoke, ainvoke=ainvoke, arun=ainvoke)
        return stand_in

    async def _take(
        self, tool: BaseTool, given: Any, run: Callable[[], Awaitable[Any]], offload: Offload
    ) -> Any:
        if name := replaying.get():
            if tool.name != name:
                raise Invalid(f"a rebuild runs {name!r}, and no tool in its place")
            return await run()
        is_call = isinstance(given, dict) and given.get("type") == "tool_call"
        arguments = given["args"] if is_call else given
        if not isinstance(arguments, dict):
            arguments = {next(iter(tool.args), "input"): arguments}
        judged, is_valid = _as_received(tool, arguments, self.request.tool_call["id"])
        call = ToolCall(name=tool.name, args=judged, id=self.request.tool_call["id"])
        step = _Step(self, call, run, offload)
        step.is_valid = is_valid
        result = await step.take()
        return result if is_call or not isinstance(result, ToolMessage) else result.content


@dataclass
class _GatedRequest(ToolCallRequest):
    """A request whose tool is behind the gate, however it is overridden."""

    gate: _Gate

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        return self.gate.before(value) if name == "tool" and value is not None else value

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)


class _Step(gating.Step[Any]):
    """One run of a tool, with the arguments in `call`."""

    #: False if the tool's schema refuses the arguments, so that it cannot have started.
    is_valid = True

    def __init__(
        self, gate: _Gate, call: ToolCall, run: Callable[[], Awaitable[Any]], offload: Offload
    ) -> None:
        self.history, self.request, self.call, self._run = gate.history, gate.request, call, run
        self.gate, self.door, self.offload = gate, gate.door, offload
        self.deed = call["name"], copy.deepcopy(call["args"])

    @cached_property
    def chat(self) -> Session:  # type: ignore[override]
        return self.history.hold().chat

    def ask(self) -> Attempt:
        hold = self.history.hold()
        asking, made = self._as_made()
        try:
            if asking and not self._is_on_record(hold, asking):
                raise Refusal(gating.OUTDATED)
            if made["name"] == self.call["name"]:
                changed = self.call["args"] if self.call["args"] != made["args"] else None
                return _saying.attempt(self.history, made, changed)
            _saying.flush(self.history)
            return hold.attempt(self.call["name"], self.call["args"])
        except SessionTainted:
            raise Refusal(gating.OUTDATED) from None

    async def run(self) -> Any:
        with in_tool(self.history.config):
            return await self._run()

    def wait(self, request: str) -> bool:
        if not self.history.loop.checkpointer:
            return False  # Nothing could resume it.
        # What the caller resumes with decides nothing: the ledger is asked again.
        interrupt({"request": request, "tool": self.call["name"], "arguments": self.call["args"]})
        return True

    def ending(self, error: Exception) -> Ending:
        if isinstance(error, GraphBubbleUp):
            return Ending.DONE if isinstance(error, ParentCommand) else Ending.PAUSED
        never_started = isinstance(error, ValidationError) and not self.is_valid
        return Ending.NO_EFFECT if never_started else Ending.UNKNOWN

    async def report(self, error: Exception, *, in_doubt: bool) -> Any:
        self.gate.in_doubt = in_doubt
        raise error

    def record(self, attempt: Attempt, result: Any) -> Any:
        # A handoff sends the whole conversation along.
        held = {message.id for message in self._view()} - {None}
        sent = [message for message in _messages_in(result) if message.id not in held]
        answers = (m for m in sent if isinstance(m, ToolMessage))
        said = next((m for m in answers if m.tool_call_id == self.call["id"]), None)
        if said is None:
            attempt.returned("" if sent or isinstance(result, Command) else result)
            return result
        if said.status != "error":
            outcome = Outcome.DONE
        elif attempt.action.effect is Effect.READ or self._had_no_effect(said):
            outcome = Outcome.FAILED
        else:
            # Something has turned an exception into this message, and it may have been a timeout.
            attempt.raised(RuntimeError(said.text))
            said.content = f"{said.text} {gating.IN_DOUBT}"
            return result
        said.id, said.name = said.id or str(uuid4()), self.call["name"]
        turn = self._answer(attempt, said, outcome)
        for beside in (message for message in sent if isinstance(message, HumanMessage)):
            # A tool may speak as the user, and that has to go when its result does.
            beside.id = beside.id or str(uuid4())
            self.chat.add(as_turn(beside), parents=turn)
            self.history.added([mark(beside, by="tool")])
        return result

    def tell(self, content: Any, *, error: bool, turn: Record | None = None) -> Any:
        if turn and turn.message and isinstance(said := as_history([turn.message])[0], ToolMessage):
            return said
        status = "error" if error else "success"
        named = {"name": self.call["name"], "tool_call_id": self.call["id"]}
        return ToolMessage(content, status=status, **named)

    def _answer(self, attempt: Attempt, said: ToolMessage, outcome: Outcome) -> Record:
        with _saying.riding(history := self.history) as rider:
            turn = history.hold().answer(attempt, as_turn(said), outcome, seal=rider.seal)
            if turn.message and messages.id_of(turn.message) != said.id:
                # It was past a limit, and the model gets what the session has.
                vars(said).update(vars(as_history([turn.message])[0]))
            else:
                rider.last = turn.id if turn.message else None
            history.added([said])
        return turn

    def _had_no_effect(self, error: ToolMessage) -> bool:
        return not self.is_valid

    def _as_made(self) -> tuple[AIMessage | None, ToolCall]:
        """The model's message with this call, and the call as it stands there."""
        for message in reversed(self._view()):
            for call in message.tool_calls if isinstance(message, AIMessage) else ():
                if call["id"] == self.call["id"]:
                    return message, call
        return None, self.request.tool_call

    def _is_on_record(self, hold: Run, asking: AIMessage) -> bool:
        """A hook may have changed the model's message, or a plain node may have written it."""
        marked, history = mark_of(asking), self.history
        if marked.get("version", hold.version) != hold.version:
            return False
        if marked.get("calls") == calls_in(asking)["calls"]:
            # A process may have died with the message in its checkpoint, and not yet written.
            with history.thread.lock, suppress(SessionTainted):
                if marked.get("late") and history.shared.turns is None:
                    history.load()
                    history.revise(self._view(), partial=True)
            return True
        _saying.flush(history)
        with history.thread.lock:
            if id_of(asking) in history.shared.followed:
                return True
            history.shared.followed.add(id_of(asking))
            cursor = fields_of(self.request.state).get("rescind")
            if not marked and (cursor or not history.thread.run):
                return Intake(history, {MESSAGES: self._view(), "rescind": cursor}).follow()
            if marked and history.shared.turns is None:
                history.load()  # The run was resumed, and its other calls may have results.
            return history.revise(self._view(), partial=bool(marked))

    def _view(self) -> list[Any]:
        state = self.request.state
        held = state if isinstance(state, list) else fields_of(state).get(MESSAGES, ())
        return standing([cast(Any, each) for each in held if isinstance(each, BaseMessage)])


class _Door(_Step):
    """The middleware that has a call, until it passes that on. What it answers is the result."""

    def _had_no_effect(self, error: ToolMessage) -> bool:
        """It has refused a tool of the agent's, or LangGraph has found nothing to run."""
        unknown = f"Error: {self.call['name']} is not a valid tool"
        return self.request.tool is not None or error.text.startswith(unknown)


def _as_received(tool: BaseTool, arguments: dict[str, Any], id: str | None) -> tuple[Any, bool]:
    """The arguments as the tool's schema passes them on, and whether it does.

    Those that are injected count too, unless they are no data, like the runtime or the store.
    """
    try:
        parsed, is_valid = tool._parse_input(dict(arguments), id), True
    except ValidationError:
        parsed, is_valid = arguments, False
    received = {}
    for name in (name for name in arguments if name in parsed):
        for value in (cast(dict[str, Any], parsed)[name], arguments[name]):
            with suppress(Invalid):
                check_json(value := _plain(value), name)
                received[name] = value
                break
    return received, is_valid


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel) and not isinstance(value, BaseMessage):
        return value.model_dump(mode="json", exclude_unset=True, fallback=repr)
    return value


def _messages_in(value: Any) -> Iterator[BaseMessage]:
    if isinstance(value, BaseMessage):
        yield value
    elif isinstance(value, Command):
        yield from _messages_in(value.update)
    elif isinstance(value, dict):
        yield from _messages_in(value.get(MESSAGES))
    elif isinstance(value, list):
        for item in value:
            yield from _messages_in(item)
