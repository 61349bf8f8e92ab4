"""One tool call of an agent, from the gate to the turn that answers it."""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolCall, ToolMessage
from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from rescind._adapters import gating
from rescind._adapters.gating import Refusal
from rescind._adapters.offload import Offload
from rescind._handles.acting import Attempt
from rescind._handles.agent import Session
from rescind.langchain._history import RECORDED
from rescind_schema import messages
from rescind_schema.api.records import Record
from rescind_schema.stored.vocabulary import Effect, Outcome

Answer = ToolMessage | Command[Any]

#: LangGraph checks the arguments before it calls a tool, and says so only in words.
_NEVER_STARTED = "Error invoking tool '"


async def call_tool(
    chat: Session,
    request: ToolCallRequest,
    handler: Callable[[ToolCallRequest], Awaitable[Answer]],
    offload: Offload,
) -> Answer:
    """Run a call if the gate allows it, and record the outcome. Otherwise say why not."""
    call = request.tool_call
    try:
        attempt = await _admitted(chat, request, offload)
    except Refusal as refusal:
        return _error(call, str(refusal))
    if not attempt.fresh:
        return _from_turn(call, await offload(attempt.earlier))
    try:
        answer = await handler(request)
    except GraphInterrupt:
        # LangGraph runs the tool from its start on resuming, so it must have had no effect yet.
        await offload(chat.agent.settle, attempt.action, Outcome.FAILED)
        raise
    except ParentCommand:
        await offload(attempt.returned, "")
        raise
    except Exception as error:
        if turn := await offload(attempt.raised, error):
            return _from_turn(call, turn)
        raise
    return await offload(_settle, chat, attempt, request, answer)


async def _admitted(chat: Session, request: ToolCallRequest, offload: Offload) -> Attempt:
    call, cursor = request.tool_call, request.state.get("rescind")
    version = cursor["version"] if cursor else chat.id
    while True:
        try:
            return await offload(gating.admit_call, chat, version, call)
        except Refusal as refusal:
            if refusal.request is None:
                raise
            # What the caller resumes with decides nothing: the ledger is asked again.
            interrupt({"request": refusal.request, "tool": call["name"], "arguments": call["args"]})


def _settle(chat: Session, attempt: Attempt, request: ToolCallRequest, answer: Answer) -> Answer:
    sent = list(_messages_in(answer))
    said = next((m for m in sent if isinstance(m, ToolMessage)), None)
    if said is None:
        attempt.returned("")
        return answer
    if said.status != "error":
        outcome = Outcome.DONE
    elif (
        attempt.action.effect is Effect.READ
        or request.tool is None
        or said.text.startswith(_NEVER_STARTED)
    ):
        outcome = Outcome.FAILED
    else:
        # Something has turned an exception into this message, and it may have been a timeout.
        said.content = f"{said.text} {gating.IN_DOUBT}"
        return answer
    turn = gating.answer(chat, attempt, said, outcome)
    said.id = RECORDED + turn.id
    for beside in sent:
        if isinstance(beside, HumanMessage):
            # A tool may speak as the user, and that has to go when its result does.
            beside.id = RECORDED + chat.add(messages.as_dict(beside), parents=turn).id
    return answer


def _messages_in(value: Any) -> Iterator[BaseMessage]:
    if isinstance(value, BaseMessage):
        yield value
    elif isinstance(value, Command):
        yield from _messages_in(value.update)
    elif isinstance(value, dict):
        yield from _messages_in(value.get("messages"))
    elif isinstance(value, list):
        for item in value:
            yield from _messages_in(item)


def _from_turn(call: ToolCall, turn: Record) -> ToolMessage:
    for result in messages.results(turn.message or {}):
        return ToolMessage(
            result.content,
            id=RECORDED + turn.id,
            name=call["name"],
            tool_call_id=call["id"],
            status="error" if result.error else "success",
        )
    return _error(call, gating.OUTDATED)


def _error(call: ToolCall, text: str) -> ToolMessage:
    return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")
