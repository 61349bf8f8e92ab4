"""Copies of agents that run behind the gate, and record how their models are called.

A copy gates its tools each time the runner lists them. That takes in those of MCP servers and of a
sandbox, and any that were added after the copy was made.
"""

import asyncio
import copy
import weakref
from functools import partial
from types import CellType, FunctionType
from typing import Any, TypeVar

from agents import (
    Agent,
    AgentHooks,
    Handoff,
    ModelResponse,
    RunConfig,
    RunContextWrapper,
    Tool,
    TResponseInputItem,
)
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.memory import SessionABC
from agents.sandbox import SandboxAgent
from agents.tool_context import ToolContext

from rescind._adapters import gating, runners, speakers
from rescind._client import calls
from rescind.openai_agents import _asking, _setups, _team
from rescind.openai_agents._history import as_message
from rescind.openai_agents._state import State
from rescind.openai_agents._team import Team
from rescind.openai_agents._tools import Gate, Paused, gate_of, ungated
from rescind_schema import messages
from rescind_schema.errors import Invalid

C = TypeVar("C")
_DEFAULTS = RunConfig()


class Binding:
    """The copies that one call of `bind` has made.

    Args:
        session: The session that they run with.
        state: Its state.
    """

    def __init__(self, session: SessionABC, state: State) -> None:
        self.session, self.state = session, state
        #: By the id of an agent or of its copy: the agent, which keeps that id taken, and the copy.
        self._copies: dict[int, tuple[Agent[Any], Agent[Any]]] = {}

    def agent(self, agent: Agent[C]) -> Agent[C]:
        """The copy of an agent, with copies of all that it hands off to or has as tools."""
        if id(agent) not in self._copies:
            bound = _team.unbound(agent).clone()
            bound.__class__ = self._listing(type(bound))
            # Agents may hand back to each other, so the copy is known before its handoffs are.
            self._copies[id(agent)] = self._copies[id(bound)] = agent, bound
            bound.tools = [self.tool(tool) for tool in agent.tools]
            self._adopt(bound)
        return self._copies[id(agent)][1]

    def tool(self, tool: Tool) -> Any:
        """The tool behind this session's gate, if it can be gated."""
        if not _team.can_gate(tool) or ((gate := gate_of(tool)) and gate.state is self.state):
            return tool
        plain = ungated(tool)
        return (_Delegation(self, plain) if _team.inside(plain) else Gate(self.state, plain)).tool

    async def check(self, tools: list[Tool], handoffs: list[Any]) -> None:
        """Refuse to go on with what cannot be gated. The rest follows its declaration."""
        state = self.state
        if unknown := _team.names(tools, handoffs) - state.declared.keys():
            await asyncio.to_thread(state.look_up, unknown)
        state.check(tools, handoffs)
        for gate in filter(None, map(gate_of, tools)):
            gate.follow_declaration()

    def _listing(self, plain: type[Agent[Any]]) -> type[Agent[Any]]:
        """A class whose agents list only gated tools. Their clones are of that class too."""

        async def get_all_tools(agent: Agent[Any], run: RunContextWrapper[Any]) -> list[Tool]:
            self._adopt(agent)
            await self.check(agent.tools, agent.handoffs)
            tools = [self.tool(tool) for tool in await plain.get_all_tools(agent, run)]
            await self.check(tools, [])
            self.state.thread.tools = tools
            return tools

        return type(plain.__name__, (plain,), {"get_all_tools": get_all_tools, _team.PLAIN: plain})

    def _adopt(self, agent: Agent[Any]) -> None:
        """Bind a copy's hooks and handoffs, which the application may have replaced since."""
        if not (isinstance(agent.hooks, _Hooks) and agent.hooks.binding is self):
            agent.hooks = _Hooks(self, agent.hooks)
        agent.handoffs = [
            self._handoff(each) if isinstance(each, Handoff) else self.agent(each)
            for each in agent.handoffs
        ]

    def _handoff(self, handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
        if getattr(handoff.on_invoke_handoff, "func", None) == self._take_over:
            return handoff
        bound = copy.copy(handoff)
        bound.on_invoke_handoff = partial(self._take_over, handoff)
        if target := _team.target(handoff):
            # A run that is resumed finds its agents by this.
            bound._agent_ref = weakref.ref(self.agent(target))
        return bound

    async def _take_over(self, handoff: Handoff[Any, Any], run: Any, arguments: str) -> Agent[Any]:
        return self.agent(await handoff.on_invoke_handoff(run, arguments))


def check_unbound(state: State, agent: Agent[Any]) -> None:
    """Refuse an agent that is not bound, if a tool would get past the gate. All are looked up."""
    remedy = "run the copy that `session.bind(agent)` returns"
    # These list their tools only once the run has begun.
    if agent.mcp_servers or isinstance(agent, SandboxAgent):
        raise Invalid(f"the tools of the agent {agent.name!r} are not gated; {remedy}")
    for name in _team.names((tool for tool in agent.tools if not gate_of(tool)), []):
        why = f"the agent {agent.name!r} is not bound"
        gating.check_read(name, state.declared[name], why, remedy)


class _Delegation(Gate):
    """The gate of an `as_tool` tool. Its agent is bound, and has a session for each call."""

    def __init__(self, binding: Binding, plain: Any) -> None:
        super().__init__(binding.state, plain)
        # The SDK keeps the agent and its options only in the closure of the tool's function.
        run = getattr(plain.on_invoke_tool, "_invoke_tool_impl", None)
        cells = dict(zip(run.__code__.co_freevars, run.__closure__, strict=True)) if run else {}
        if run is None or not {"self", "session", "run_config"} <= cells.keys():
            raise Invalid(
                f"the agent in the tool {self.name!r} cannot be gated, since the tool was wrapped; "
                "give `bind` the tool that `as_tool` returned"
            )
        agent, given, config = (cells[n].cell_contents for n in ("self", "session", "run_config"))
        self._config, self._owns_session = config, given is None
        if given is not None and not isinstance(given, type(binding.session)):
            raise Invalid(
                f"the agent in the tool {self.name!r} cannot be gated, since its session is a "
                f"{type(given).__name__}; give `as_tool` a Rescind `Session`, or none"
            )
        if any(cells[name].cell_contents for name in ("conversation_id", "previous_response_id")):
            raise Invalid(
                f"the agent in the tool {self.name!r} cannot be gated, since the provider keeps "
                "its history; give `as_tool` a Rescind `Session` in place of that id"
            )
        session: Any = binding.session if self._owns_session else cells["session"].cell_contents
        self._session = session
        self._agent = session.bind(agent, run_config=config) if given else binding.agent(agent)
        self.tool._agent_instance = self._agent
        cells |= {"self": CellType(self._agent), "session": CellType(self._session)}
        self._run = FunctionType(run.__code__, run.__globals__, closure=tuple(cells.values()))

    def is_paused(self, context: RunContextWrapper[Any]) -> bool:
        if not (isinstance(context, ToolContext) and context.tool_call):
            return False
        scope = get_agent_tool_state_scope(context)
        return peek_agent_tool_run_result(context.tool_call, scope_id=scope) is not None

    async def invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        state: State = self._session._state
        chat = state.main.history.chat
        if self._owns_session:
            name = runners.nested_name(self._agent.name)
            assert name is not None
            chat = await asyncio.to_thread(chat.agent.session, name)
        with state.delegated(chat, Team(self._agent, self._config or context.run_config)) as thread:
            output = await self._run(context, arguments)
        if state is not self.state:
            self.state.requests.update(state.requests)
        return output if thread.finished else Paused(output)


class _Hooks(AgentHooks[Any]):
    """An agent's own hooks, with a step of ours around each call of its model and at its end."""

    def __init__(self, binding: Binding, own: AgentHooks[Any] | None) -> None:
        self.binding = binding
        self._own: AgentHooks[Any] = own._own if isinstance(own, _Hooks) else own or AgentHooks()
        for name in dir(self._own):
            if name.startswith("on_") and name not in vars(_Hooks):
                setattr(self, name, getattr(self._own, name))

    async def on_llm_start(
        self,
        context: RunContextWrapper[Any],
        agent: Agent[Any],
        system_prompt: str | None,
        input_items: list[TResponseInputItem],
    ) -> None:
        state = self.binding.state
        thread, history = state.thread, state.thread.history
        config = (thread.team and thread.team.config) or _DEFAULTS
        history.speaker = history.source(agent.name)
        setup = _setups.of(agent, config, system_prompt, thread.tools)
        history.setup = setup | history.view(input_items)
        if calls.current():
            ask = partial(_asking.ask_as_set_up, *_asking.bare(agent, config))
            speakers.enlist(history.chat, system_prompt or "", ask)
        if state.memory and thread is state.main:
            shown = await asyncio.to_thread(state.memory.recall, history.chat, input_items)
            if shown:
                place, text = shown
                # The list is this request's own, so the run's history stays as it is.
                input_items[place] = _with_words(text, input_items[place])
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(
        self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse
    ) -> None:
        await self._own.on_llm_end(context, agent, response)
        history = self.binding.state.thread.history
        # A call that the runner answers without reaching its gate was not run.
        ungated = {"computer", *_team.names([], agent.handoffs)}
        made = [c for item in response.to_input_items() for c in messages.calls(as_message(item))]
        history.gated.update({call.id: None for call in made if call.tool not in ungated})
        alone = len(made) == 1 and agent.tool_use_behavior == "run_llm_again"
        history.lone_call = made[0].id if alone else None

    async def on_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        self.binding.state.thread.finished = True
        await self._own.on_end(context, agent, output)


def _with_words(text: str, item: Any) -> Any:
    if isinstance(content := item["content"], str):
        return item | {"content": f"{text}\n\n{content}"}
    return item | {"content": [{"type": "input_text", "text": text}, *content]}
