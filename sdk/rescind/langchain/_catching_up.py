"""Rebuilding an agent's messages before any of its other middleware is given them.

A hook may show them to a model of its own, or copy from them into the state. LangChain lets no
middleware go first, so the nodes up to the model's are wrapped as its agent's graph is built. Each
hook still runs once, in its own node, with its jumps and its updates. The nodes after the model's
are wrapped only to see what they add.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

from langchain.agents import factory
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph._internal._runnable import RunnableCallable
from langgraph.graph import StateGraph
from langgraph.types import Command

from rescind._adapters.offload import Offload, finish, inline
from rescind._client import calls
from rescind.langchain import _saying
from rescind.langchain._history import History
from rescind.langchain._intake import Intake, is_new_input
from rescind.langchain._rebuild import NAMING, Rebuild, retrying
from rescind.langchain._rehearsal import rehearsing
from rescind.langgraph._contents import MESSAGES, as_messages
from rescind.langgraph._marks import mark
from rescind.langgraph._threads import Threads

_State = dict[str, Any]


def install() -> None:
    """From now on. An agent with no `Middleware` is built as it was."""
    setattr(factory, StateGraph.__name__, _AgentGraph)


class _AgentGraph(StateGraph[Any, Any, Any, Any]):
    def add_node(self, node: Any, action: Any = None, **options: Any) -> Any:
        named = (spec for name, spec in self.channels.items() if name.startswith(NAMING))
        notes = (note for spec in named for note in get_args(getattr(spec, "typ", None)))
        ours = [note for note in notes if isinstance(note, Threads)]
        if ours and (node == "model" or str(node).endswith((".before_agent", ".before_model"))):
            action = _caught_up(ours, action)
        elif ours and str(node).endswith((".after_model", ".after_agent")):
            action = _noting(action)
        return super().add_node(node, action, **options)


def _caught_up(ours: Sequence[Threads], node: Runnable[Any, Any]) -> Runnable[Any, Any]:
    def run(state: _State, config: RunnableConfig) -> Any:
        return node.invoke(finish(_current(ours, state, config, inline)), config)

    async def run_awaited(state: _State, config: RunnableConfig) -> Any:
        return await node.ainvoke(await _current(ours, state, config, asyncio.to_thread), config)

    return RunnableCallable(run, run_awaited, trace=False)


def _noting(node: Runnable[Any, Any]) -> Runnable[Any, Any]:
    def run(state: _State, config: RunnableConfig) -> Any:
        return _with_notes(node.invoke(state, config), state)

    async def run_awaited(state: _State, config: RunnableConfig) -> Any:
        return _with_notes(await node.ainvoke(state, config), state)

    return RunnableCallable(run, run_awaited, trace=False)


def _with_notes(output: Any, state: _State) -> Any:
    """Mark the inputs that a hook adds, or the next run would take them for its user's."""
    if isinstance(output, Command):
        return replace(output, update=_with_notes(output.update, state))
    if not (isinstance(output, dict) and (said := as_messages(output.get(MESSAGES, [])))):
        return output
    had = {message.id for message in state.get(MESSAGES, ())}
    marked = [
        mark(each.model_copy(), note=True) if is_new_input(each) and each.id not in had else each
        for each in said
    ]
    return output | {MESSAGES: marked}


async def _current(
    ours: Sequence[Threads], state: _State, config: RunnableConfig, offload: Offload
) -> _State:
    """The state, with the session's messages if its own may not be used."""
    for threads in () if rehearsing.get() else ours:
        calls.stop_if_rehearsing()
        history = History(threads, config)
        if history.shared.unsaid:
            await offload(_saying.flush, history)
        if not await offload((intake := Intake(history, state)).vouch):
            rebuild = Rebuild(history, state, offload, intake.unread())
            state = state | {MESSAGES: await retrying(rebuild.catch_up)}
    return state
