"""A runner's history as the turns of a session."""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

from agents import (
    Agent,
    AgentHooks,
    FunctionTool,
    Handoff,
    RunConfig,
    RunContextWrapper,
    SessionSettings,
    ToolApprovalItem,
    TResponseInputItem,
    Usage,
)
from agents.memory import SessionABC

import rescind
from rescind._adapters import rebuilds
from rescind.openai_agents._approvals import NeedsApproval, may_need_approval, rejected_calls
from rescind.openai_agents._team import Team, handed_to, handoff_tools
from rescind.openai_agents._tools import Gate, ungated
from rescind_schema import messages
from rescind_schema.api.records import Rebuilt
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message, transcripts
from rescind_schema.stored.vocabulary import Effect

C = TypeVar("C")
#: The runner passes its context only to a session all of whose methods take this.
_Wrapper = RunContextWrapper[Any] | None

#: A turn needs a role or a type, and a reference to an item may have neither.
_UNTYPED = "rescind.untyped"


class Session(SessionABC):
    """The history of an Agents SDK runner, kept as the turns of a Rescind session.

    A run that a revocation overtakes raises `SessionTainted`, and so does one that is resumed after
    its session was rebuilt.

    Args:
        chat: The Rescind session, such as `space.agent("support").session("chat-42")`.
        session_settings: As for the SDK's own sessions, or a dict of the same.
    """

    chat: rescind.Session
    """The Rescind session. Recall through it, so that what the model is given is tracked."""

    def __init__(
        self,
        chat: rescind.Session,
        *,
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        if not isinstance(chat, rescind.Session):
            raise Invalid('give a Rescind session, such as space.agent("support").session("42")')
        if isinstance(session_settings, dict):
            session_settings = SessionSettings(**session_settings)
        self.chat, self.session_id, self.session_settings = chat, chat.name, session_settings
        #: The runner stores a call only after its tool has run. This is what the gate made of each
        #: call until then, so that it is not recorded a second time, as ungated.
        self._gated: dict[str, str | None] = {}
        self._requests: dict[str, str] = {}
        #: Stands for the run that last stored items, since all of a run's contexts share it.
        self._usage: Usage | None = None
        self._team: Team | None = None
        #: The agents that are handed off to, and the one among them whose turn it is.
        self._others: set[str] = set()
        self._speaker: str | None = None

    def bind(self, agent: Agent[C], *, run_config: RunConfig | None = None) -> Agent[C]:
        """A copy of `agent` to run with this session, as of every agent that it hands off to.

        Their function tools are gated, and a run first rebuilds the session if it is tainted. That
        gives each of the user's messages to `agent`, and follows handoffs without `on_handoff`.

        After a handoff, each turn and action has the agent that made it as its `source`, which
        `records` and `revoke` can filter on. All have the rights and grants of the session's agent.

        Args:
            agent: The agent that a run starts with.
            run_config: The one that the runner is given, if that names the model or its settings.
        """
        self._team = team = Team(agent, run_config or RunConfig())
        self._others |= team.members().keys() - {agent.name}
        return self._bind(agent, team, {})

    def gate(self, tool: FunctionTool) -> FunctionTool:
        """A copy of a tool that runs only if the gate allows it. A refusal goes to the model.

        If the tool is declared with `approve_when` by now, a call that needs approval interrupts
        the run: see `request_of`. A tool with `failure_error_function=None` still raises.

        Args:
            tool: A function tool. `bind` does this for all of an agent's.
        """
        if not isinstance(tool, FunctionTool):
            raise Invalid(f"only a function tool can be gated, not a {type(tool).__name__}")
        gated, plain = copy.copy(tool), ungated(tool)
        gated.on_invoke_tool = gate = Gate(
            self.chat, plain, self._gated, self._under_way, self._source
        )
        if may_need_approval(self.chat, plain):
            gated.needs_approval = NeedsApproval(self.chat, plain, self._requests)
        if plain.tool_input_guardrails:
            gated.tool_input_guardrails = [gate.guardrail(), *plain.tool_input_guardrails]
        return gated

    def request_of(self, interruption: ToolApprovalItem) -> str | None:
        """The id of the ledger's request that interrupted a run, for `space.approve` or `deny`.

        Once that is decided, call `state.approve(interruption)` either way and resume the run: the
        gate then goes by the ledger's decision. None if only the tool's own `needs_approval`
        interrupted it. Another process finds the request in `space.pending().approvals`.

        Args:
            interruption: One of the `interruptions` of a run with this session object.
        """
        return self._requests.get(interruption.call_id or "")

    async def rebuild(
        self, agent: Agent[C], *, context: C | None = None, run_config: RunConfig | None = None
    ) -> Rebuilt | None:
        """Rebuild the session with an agent's own model, instructions, handoffs and `read` tools.

        Returns the certificate, or None if the session was not tainted.

        Args:
            agent: The agent that a run starts with.
            context: What the runner is given under that name.
            run_config: The same.
        """
        team = Team(agent, run_config or RunConfig())
        generate = partial(team.generate, context)
        if rebuilt := await rebuilds.rebuild(self.chat, generate, team.tools(context)):
            # The handle may write again once it has read the new transcript.
            await asyncio.to_thread(self.chat.messages, 0)
        return rebuilt

    async def get_items(
        self, limit: int | None = None, *, wrapper: _Wrapper = None
    ) -> list[TResponseInputItem]:
        """The history. A tainted one is rebuilt after `bind`, and else raises `SessionTainted`."""
        if (team := self._team) and (await asyncio.to_thread(self.chat.info)).tainted:
            context = wrapper.context if wrapper else None
            await self.rebuild(team.first, context=context, run_config=team.config)
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        turns = await asyncio.to_thread(self.chat.messages, limit)
        self._others.update(filter(None, map(handed_to, turns)))
        return [_item(message) for message in turns]

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: _Wrapper = None) -> None:
        """Add items as turns. A handoff is recorded as a read, since it changes nothing outside."""
        if not (stored := [_message(item) for item in items]):
            return
        if wrapper:
            unrun = await asyncio.to_thread(rejected_calls, self.chat, stored, wrapper)
            self._gated.update(dict.fromkeys(unrun - self._gated.keys()))
        effects = dict.fromkeys(handoff_tools(stored), Effect.READ)
        await asyncio.to_thread(
            self.chat.add_many, stored, gated=self._gated, effects=effects, source=self._speaker
        )
        # A run stores a call without its result only when it is about to be interrupted.
        waits = transcripts.open_calls_from(stored) < len(stored)
        self._usage = wrapper.usage if wrapper and not waits else None
        for message in stored:
            for result in messages.results(message):
                self._gated.pop(result.id, None)
            if name := handed_to(message):
                self._others.add(name)
            if name or (messages.role(message) == "user" and not self._team):
                self._speaker = name

    async def pop_item(self, *, wrapper: _Wrapper = None) -> TResponseInputItem | None:
        """Take the last item off the history. Its record stays, and so does what came from it."""
        dropped = await asyncio.to_thread(self.chat.rewind, 1)
        return _item(dropped[0].message or {}) if dropped else None

    async def clear_session(self, *, wrapper: _Wrapper = None) -> None:
        """Start from nothing. To destroy what was said, erase it."""
        await asyncio.to_thread(self.chat.rewind, None)

    def _under_way(self, context: RunContextWrapper[Any]) -> bool:
        return context.usage is self._usage

    def _source(self, name: str) -> str | None:
        return name if name in self._others else None

    def _bind(self, agent: Agent[C], team: Team, bound: dict[int, Agent[Any]]) -> Agent[C]:
        async def before_model(instructions: str | None) -> None:
            self._speaker = self._source(agent.name)
            await asyncio.to_thread(team.record_setup, self.chat, agent, instructions)

        async def take_over(handoff: Handoff[Any, Any], context: Any, arguments: str) -> Any:
            target = await handoff.on_invoke_handoff(context, arguments)
            return await asyncio.to_thread(self._bind, target, team, bound)

        if id(agent) not in bound:
            tools = [self.gate(t) if isinstance(t, FunctionTool) else t for t in agent.tools]
            clone = agent.clone(tools=tools, hooks=_Hooks(agent.hooks, before_model))
            # Agents may hand back to each other, so the copy is known before its handoffs are.
            bound[id(agent)] = bound[id(clone)] = clone
            clone.handoffs = [
                replace(each, on_invoke_handoff=partial(take_over, each))
                if isinstance(each, Handoff)
                else self._bind(each, team, bound)
                for each in agent.handoffs
            ]
        return bound[id(agent)]


class _Hooks(AgentHooks[Any]):
    """An agent's own hooks, and one more step before each call of its model."""

    def __init__(
        self, own: AgentHooks[Any] | None, before_model: Callable[[str | None], Awaitable[None]]
    ) -> None:
        self._own: AgentHooks[Any] = own._own if isinstance(own, _Hooks) else own or AgentHooks()
        self._before_model = before_model
        for name in dir(self._own):
            if name.startswith("on_") and name != "on_llm_start":
                setattr(self, name, getattr(self._own, name))

    async def on_llm_start(
        self,
        context: RunContextWrapper[Any],
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[TResponseInputItem],
    ) -> None:
        await self._before_model(system_prompt)
        await self._own.on_llm_start(context, agent, system_prompt, input_items)


def _message(item: TResponseInputItem) -> Message:
    message = messages.as_dict(item)
    typed = message.get("role") or message.get("type")
    return message if typed else {"type": _UNTYPED, "item": message}


def _item(message: Message) -> TResponseInputItem:
    return cast(TResponseInputItem, message["item"] if message.get("type") == _UNTYPED else message)
