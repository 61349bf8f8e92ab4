"""The ledger's approvals as the runner's interruptions.

The runner asks a tool's `needs_approval` before it calls the tool, and may then not call it at all.
So that step only opens the ledger's request, and the gate decides when the tool is really called.

An interrupted run stores its calls in the session, and keeps its own copy of the conversation. If
the session is rebuilt meanwhile it no longer has those calls, which is how that copy is known to
hold something that was taken back.
"""

import asyncio
from dataclasses import dataclass
from typing import Any

from agents import FunctionTool, RunContextWrapper
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_needs_approval_setting

from rescind._handles.agent import Session
from rescind_schema import messages
from rescind_schema.api import commands, queries
from rescind_schema.errors import Invalid, SessionTainted
from rescind_schema.messages import Call, Message, transcripts


def may_need_approval(chat: Session, tool: FunctionTool) -> bool:
    """Whether the tool is declared with `approve_when`.

    Others keep their own setting: with a function there, the runner interrupts every call whose
    arguments are empty or malformed.
    """
    declared = chat.agent._channel.send(queries.GetTool, name=tool.qualified_name)
    return declared["approve_when"] is not None


@dataclass
class NeedsApproval:
    """Stands in for a function tool's `needs_approval`.

    Attributes:
        chat: The session that it acts in.
        tool: The tool, without a gate.
        requests: The ledger's request for each call that waits, by the call's id.
    """

    chat: Session
    tool: FunctionTool
    requests: dict[str, str]

    async def __call__(
        self, context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str
    ) -> bool:
        """True if the ledger or the tool itself wants a person's decision."""
        if request := await asyncio.to_thread(self._request, arguments):
            self.requests[call_id] = request
            return True
        self.requests.pop(call_id, None)
        own = self.tool.needs_approval
        return await evaluate_needs_approval_setting(own, context, arguments, call_id)

    def _request(self, arguments: dict[str, Any]) -> str | None:
        try:
            return self.chat._channel.send(
                commands.RequestApproval, tool=self.tool.qualified_name, arguments=arguments
            )
        except Invalid:
            return None  # The gate will refuse it too, and tell the model why.


def is_outdated(chat: Session, tool: FunctionTool, context: ToolContext[Any]) -> bool:
    """Whether a run that has just been resumed makes a call that a rebuild has taken away."""
    approved = context.is_tool_approved(tool.qualified_name, context.tool_call_id)
    if not (approved and chat.info().rebuilt):
        return False
    waiting = _waiting_calls(chat)
    # An agent inside another's tool stores no calls. The one that waits is then the outer agent's.
    own = {each.name for each in context.agent.tools} if context.agent else set()
    return context.tool_call_id not in waiting and all(c.tool in own for c in waiting.values())


def rejected_calls(chat: Session, items: list[Message], run: RunContextWrapper[Any]) -> set[str]:
    """The ids of the calls that these items answer only to say that a person rejected them.

    Raises:
        SessionTainted: They answer a call that a rebuild has taken out of the session.
    """
    answered = {result.id for item in items for result in messages.results(item)}
    calls = {call.id: call for item in items for call in messages.calls(item)}
    if answered - calls.keys():
        calls = _waiting_calls(chat) | calls
        if answered - calls.keys() and chat.info().rebuilt:
            raise SessionTainted(
                f"session {chat.id} was rebuilt while this run was interrupted; start a new run"
            )
    made = (calls[call_id] for call_id in answered & calls.keys())
    return {call.id for call in made if run.is_tool_approved(call.tool, call.id) is False}


def _waiting_calls(chat: Session) -> dict[str, Call]:
    """The calls of the model's last turn, by their ids, if any of them has no result yet."""
    transcript = [turn.message or {} for turn in chat.turns()]
    rest = transcript[transcripts.open_calls_from(transcript) :]
    return {call.id: call for item in rest for call in messages.calls(item)}
