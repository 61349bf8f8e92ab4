"""The session that an application gives its runner."""

import asyncio
from functools import partial
from typing import Any, TypeVar, cast

from agents import (
    Agent,
    FunctionTool,
    RunConfig,
    RunContextWrapper,
    SessionSettings,
    ToolApprovalItem,
    TResponseInputItem,
)
from agents.memory import SessionABC

import rescind
from rescind._adapters import runners
from rescind._adapters.memory import Memory, attach, blocking
from rescind.openai_agents import _asking, _rebuilds, _team
from rescind.openai_agents._binding import Binding, check_unbound
from rescind.openai_agents._history import History, as_item, as_message
from rescind.openai_agents._state import State, Thread
from rescind.openai_agents._team import Team
from rescind.openai_agents._tools import gate_of
from rescind_schema import messages
from rescind_schema.api.records import Rebuilt
from rescind_schema.errors import Invalid, SessionTainted

C = TypeVar("C")
#: The runner passes its context only to a session all of whose methods take this.
_Wrapper = RunContextWrapper[Any] | None


class Session(SessionABC):
    """The history of an Agents SDK runner, kept as the turns of a Rescind session.

    A run raises `Invalid` if its agent is not bound and has a tool that is neither gated nor
    declared as `read`.

    A run that a revocation overtakes raises `SessionTainted`, and so does one that is resumed after
    its session was rebuilt.

    Args:
        chat: The Rescind session, such as `space.agent("support").session("chat-42")`. Inside
            another agent's tool it may be just the agent, which gets a session for that call.
        session_settings: As for the SDK's own sessions, or a dict of the same.
        memory: True, or a `rescind.Memory`, gives the agents that you `bind` long-term memory.
    """

    def __init__(
        self,
        chat: rescind.Session | rescind.Agent,
        *,
        session_settings: SessionSettings | dict[str, Any] | None = None,
        memory: bool | Memory = False,
    ) -> None:
        if isinstance(chat, rescind.Agent) and (name := runners.next_nested_name(chat.name)):
            chat = chat.session(name)
        if not isinstance(chat, rescind.Session):
            raise Invalid('give a Rescind session, such as space.agent("support").session("42")')
        if isinstance(session_settings, dict):
            session_settings = SessionSettings().resolve(session_settings)
        self.session_settings = session_settings
        self._state = State(Thread(History(chat)), attach(memory, owned=chat.owner is not None))

    @property
    def chat(self) -> rescind.Session:
        """The Rescind session. Inside an agent that runs through `as_tool`, it is that one's."""
        return self._state.thread.history.chat

    @property
    def session_id(self) -> str:  # type: ignore[override]
        """The name of `chat`."""
        return self.chat.name

    def bind(self, agent: Agent[C], *, run_config: RunConfig | None = None) -> Agent[C]:
        """A copy of `agent` to run with this session, as of all that it hands off to or calls.

        Their tools are gated, and a run first rebuilds the session if it is tainted. That gives
        each of the user's messages to `agent`, and follows handoffs without `on_handoff`.

        An agent that runs through `as_tool` gets a session of its own for each call. There and
        after a handoff, each turn and action has the agent that made it as its `source`, which
        `records` and `revoke` can filter on. All have the rights and grants of the session's agent.

        Args:
            agent: The agent that a run starts with.
            run_config: For a run that is resumed from a stored state. Any other run's own is used.

        Raises:
            Invalid: When a run starts, if a tool cannot be gated and is not declared as `read`.
        """
        main = self._state.main
        bound = Binding(self, self._state).agent(agent)
        main.team = Team(bound, run_config)
        main.history.others |= main.team.members().keys() - {agent.name}
        return bound

    def gate(self, tool: FunctionTool) -> FunctionTool:
        """A copy of a tool that runs only if the gate allows it. A refusal goes to the model.

        If the tool is declared with `approve_when` by now, a call that needs approval interrupts
        the run: see `request_of`. A tool with `failure_error_function=None` still raises.

        Args:
            tool: A function tool. `bind` does this for all of an agent's.
        """
        if not isinstance(tool, FunctionTool):
            raise Invalid(f"give a function tool, or `bind` the agent of a {type(tool).__name__}")
        gate = gate_of(Binding(self, self._state).tool(tool))
        assert gate is not None
        self._state.look_up([gate.name])
        gate.follow_declaration()
        return cast(FunctionTool, gate.tool)

    def request_of(self, interruption: ToolApprovalItem) -> str | None:
        """The id of the ledger's request that interrupted a run, for `space.approve` or `deny`.

        Once that is decided, call `state.approve(interruption)` either way and resume the run: the
        gate then goes by the ledger's decision. None if only the tool's own `needs_approval`
        interrupted it. Another process finds the request in `space.pending().approvals`.

        Args:
            interruption: One of the `interruptions` of a run with this session object.
        """
        return self._state.request(interruption)

    async def rebuild(
        self, agent: Agent[C], *, context: C | None = None, run_config: RunConfig | None = None
    ) -> Rebuilt | None:
        """Rebuild the session with an agent's own model, filters, handoffs and `read` tools.

        Returns the certificate, or None if the session was not tainted.

        Args:
            agent: The agent that a run starts with.
            context: What the runner is given under that name.
            run_config: The same.
        """
        team, history = Team(agent, run_config), self._state.thread.history
        if rebuilt := await _rebuilds.rebuild(history.chat, team, context, self.session_settings):
            # The handle may write again once it has read the new transcript.
            await asyncio.to_thread(history.read, 0, ())
        return rebuilt

    async def get_items(
        self, limit: int | None = None, *, wrapper: _Wrapper = None
    ) -> list[TResponseInputItem]:
        """The history. A tainted one is rebuilt after `bind`, and else raises `SessionTainted`."""
        state, thread = self._state, self._state.thread
        if wrapper and limit is None:  # A run that is resumed reads only the last few items.
            thread.history.usage = wrapper.usage
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        run = _team.running() if wrapper else None
        if run and thread.team:
            thread.team.config = run.config
        unbound = run.unbound() if run else []
        agents = [*(thread.team.members(as_tools=True).values() if thread.team else ()), *unbound]
        tools = set(state.declared).union(*(_team.names(a.tools, a.handoffs) for a in agents))
        read = await asyncio.to_thread(thread.history.read, limit, tools)
        state.learn(tools, read.tools)
        for agent in agents:
            state.check(agent.tools, agent.handoffs)
        for agent in unbound:
            check_unbound(state, agent)
        if read.messages is None and (team := thread.team):
            context = wrapper.context if wrapper else None
            await _rebuilds.rebuild(self.chat, team, context, self.session_settings)
            read = await asyncio.to_thread(thread.history.read, limit, ())
        if read.messages is None:
            raise SessionTainted(
                f"session {self.chat.id} has seen a record that was taken back; "
                "`bind` its agent, or call `rebuild`"
            )
        return list(map(as_item, read.messages))

    async def add_items(self, items: list[TResponseInputItem], *, wrapper: _Wrapper = None) -> None:
        """Add items as turns. Directly after `pop_item` or `clear_session`, they are a revision.

        Those that stand in for what was taken off, as a summary does, then descend from it.
        """
        state, thread = self._state, self._state.thread
        if not (stored := list(map(as_message, items))):
            return
        await asyncio.to_thread(thread.history.add, stored, wrapper)
        if state.memory and thread is state.main and thread.team:
            if messages.is_reply(stored[-1]) or thread.finished:
                own = blocking(partial(_asking.ask_plainly, thread.team))
                state.memory.memorize(self.chat, own)
            thread.finished = False

    async def pop_item(self, *, wrapper: _Wrapper = None) -> TResponseInputItem | None:
        """Take the last item off the history. Its record stays, and so does what came from it."""
        dropped = await asyncio.to_thread(self._state.thread.history.drop, 1)
        return as_item(dropped[0].message or {}) if dropped else None

    async def clear_session(self, *, wrapper: _Wrapper = None) -> None:
        """Start from nothing. To destroy what was said, erase it."""
        await asyncio.to_thread(self._state.thread.history.drop, None)
