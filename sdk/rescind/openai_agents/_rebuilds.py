"""Making a session's turns again with an agent's own runner, filters and `read` tools."""

import asyncio
import inspect
import logging
from dataclasses import replace
from functools import partial
from typing import Any, cast

from agents import (
    Agent,
    FunctionTool,
    Handoff,
    HandoffCallItem,
    HandoffInputData,
    HandoffOutputItem,
    MessageOutputItem,
    ReasoningItem,
    RunConfig,
    RunContextWrapper,
    RunItem,
    SessionSettings,
    ToolCallItem,
    ToolCallOutputItem,
    TResponseInputItem,
    nest_handoff_history,
)
from agents.memory import SessionABC
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseReasoningItem,
)

from rescind._adapters import rebuilds
from rescind._adapters.offload import on_this_loop
from rescind._client.channel import Channel
from rescind._handles.acting import Tool
from rescind._handles.agent import Session
from rescind._handles.rebuilding import Says
from rescind.openai_agents._asking import ask
from rescind.openai_agents._history import as_item, as_message, handed_to, transfer
from rescind.openai_agents._team import Team, handoffs_of, inside, unbound
from rescind.openai_agents._tools import invoke
from rescind_schema import messages
from rescind_schema.api import queries
from rescind_schema.api.records import Rebuilt
from rescind_schema.messages import Message

_log = logging.getLogger(__package__)


async def rebuild(
    chat: Session, team: Team, context: Any, settings: SessionSettings | None
) -> Rebuilt | None:
    """Rebuild a session with a team. `context` is what the application gives its runs."""
    if not await asyncio.to_thread(_can_show, chat._channel, team):
        _log.warning(
            "the runs of session %s filter what the model sees, and `rebuild` was not given "
            "their run_config; it leaves out the model's turns",
            chat.id,
        )
        return await asyncio.to_thread(chat.rebuild)
    everyone = team.members(as_tools=True).values()
    called = {
        a.name: Team(a, team.config) for each in everyone for a in map(inside, each.tools) if a
    }
    speakers = {name: await _speaker(helper, context, None) for name, helper in called.items()}

    def helpers(session: Channel) -> rebuilds.Speaker | None:
        """For the session of an `as_tool` call, which is named after its agent."""
        if session.agent != chat.agent.name:
            return None
        name = session.send(queries.GetSession, name=session.session).name.rpartition("@")[0]
        return speakers[name] if name in called and _can_show(session, called[name]) else None

    own, plain = (
        await _speaker(team, context, settings),
        Agent[Any]("summary", model=team.first.model),
    )
    summarise = partial(_generate, Team(plain, team.config), context, None)
    return await rebuilds.rebuild(
        chat, own.generate, own.tools, helpers=helpers, summarise=summarise
    )


def _can_show(session: Channel, team: Team) -> bool:
    """Whether the team has what it takes to show the model no more than a run does."""
    offered = (each for agent in team.members().values() for each in handoffs_of(agent))
    if team.config or any(each.input_filter or each.nest_handoff_history for each in offered):
        return True
    return not any(setup.private for setup in session.send(queries.ListSetups))


async def _speaker(team: Team, context: Any, settings: SessionSettings | None) -> rebuilds.Speaker:
    tools: dict[str, Tool] = {}
    for agent in team.members().values():
        for each in handoffs_of(agent):
            tools[each.tool_name] = cast(Tool, Says(transfer(each.agent_name)))
        for tool in await unbound(agent).get_all_tools(RunContextWrapper(context)):
            if isinstance(tool, FunctionTool):
                tools[tool.qualified_name] = on_this_loop(partial(invoke, tool, context))
    return rebuilds.Speaker(partial(_generate, team, context, settings), tools)


async def _generate(
    team: Team, context: Any, settings: SessionSettings | None, prompt: list[Message]
) -> list[Message]:
    """The next turn of the agent whose turn it is, which sees what it would have seen in a run."""
    inputs = [place for place, item in enumerate(prompt) if messages.role(item) == "user"]
    start = inputs[-1] if inputs else 0
    agent, past, given, made = team.first, prompt[:start], prompt[start : start + 1], []
    members, used = team.members(), False
    for item in prompt[start + 1 :]:
        made.append(item)
        used = used or bool(messages.results(item))
        if (name := handed_to(item)) in members:
            taken = next((each for each in handoffs_of(agent) if each.agent_name == name), None)
            run = RunContextWrapper(context)
            if taken and (left := await _filtered(taken, team, agent, run, past + given, made)):
                past, given, made = [], left, []
            agent, used = members[name], False
    if used and agent.reset_tool_choice:
        agent = agent.clone(model_settings=replace(agent.model_settings, tool_choice=None))
    items, session = list(map(as_item, given + made)), _Past(past, settings)
    return await ask(agent, items, team.config, context=context, session=session)


async def _filtered(
    handoff: Handoff[Any, Any],
    team: Team,
    agent: Agent[Any],
    run: RunContextWrapper[Any],
    given: list[Message],
    made: list[Message],
) -> list[Message] | None:
    """What a handoff passes on of a run's input and its items, or None if it passes on all."""
    config = team.config or RunConfig()
    nests = handoff.nest_handoff_history
    keep = handoff.input_filter or config.handoff_input_filter
    if not keep and not (config.nest_handoff_history if nests is None else nests):
        return None
    step = max(place for place, item in enumerate(made) if messages.calls(item))
    items = tuple(_run_item(agent, item, place == step) for place, item in enumerate(made))
    data = HandoffInputData(tuple(map(as_item, given)), items[:step], items[step:], run)
    left: Any = (
        keep or partial(nest_handoff_history, history_mapper=config.handoff_history_mapper)
    )(data)
    left = await left if inspect.isawaitable(left) else left
    history, new = (
        left.input_history,
        left.new_items if left.input_items is None else left.input_items,
    )
    history = [{"role": "user", "content": history}] if isinstance(history, str) else history
    return [*history, *(as_message(i.to_input_item()) for i in (*left.pre_handoff_items, *new))]


def _run_item(agent: Agent[Any], item: Any, hands_off: bool) -> RunItem:
    if handed_to(item):
        return HandoffOutputItem(agent, item, source_agent=agent, target_agent=agent)
    if results := messages.results(item):
        return ToolCallOutputItem(agent, item, output=results[0].content)
    if item.get("type") == "function_call":
        call = ResponseFunctionToolCall.construct(**item)
        return HandoffCallItem(agent, call) if hands_off else ToolCallItem(agent, call)
    if messages.is_preamble(item):
        return ReasoningItem(agent, ResponseReasoningItem.construct(**item))
    if "role" in item:
        return MessageOutputItem(agent, ResponseOutputMessage.construct(**item))
    return ToolCallItem(agent, item)


class _Past(SessionABC):
    """Earlier turns as a session, so that the runner applies its own limit and callback to them."""

    def __init__(self, turns: list[Message], settings: SessionSettings | None) -> None:
        self.session_id, self.session_settings, self._turns = "rebuild", settings, turns

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        start = 0 if limit is None else max(len(self._turns) - limit, 0)
        return list(map(as_item, self._turns[start:]))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        pass

    async def pop_item(self) -> None:
        pass

    async def clear_session(self) -> None:
        pass
