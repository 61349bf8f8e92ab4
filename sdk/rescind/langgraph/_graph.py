"""The graph that is running, as one of its tasks finds it.

LangGraph tells a node neither which run it is part of, nor which graph is around its own. Both are
known to the loop that runs the task. That is not public, so only this module reaches for it.
"""

import inspect
import traceback
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, cast

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
from langgraph.config import get_config
from langgraph.pregel import Pregel
from langgraph.pregel._loop import AsyncPregelLoop, PregelLoop, SyncPregelLoop
from langgraph.types import Command

from rescind_schema.errors import Invalid

Loop = PregelLoop
#: A graph's nodes by name, each without the part that writes its result to the state.
Nodes = Mapping[str, Runnable[Any, Any]]
_ENTRIES = SyncPregelLoop.__enter__.__code__, AsyncPregelLoop.__aenter__.__code__


def running() -> RunnableConfig | None:
    """The config of the task that the caller is part of, if it is."""
    try:
        return get_config()
    except RuntimeError:
        return None


def setting(config: RunnableConfig | None, name: str) -> Any:
    return (config or {}).get("configurable", {}).get(name)


def thread_of(config: RunnableConfig | None) -> str | None:
    """A run's `thread_id` as text, if it has one."""
    thread = setting(config, "thread_id")
    return None if thread is None else str(thread)


def starts_a_run(config: RunnableConfig) -> bool:
    """Whether a checkpoint is loaded in order to run from it, and not to be shown or updated."""
    return setting(config, "__pregel_runtime") is not None


def loading_loop() -> Loop | None:
    """Within a checkpointer's `get_tuple`: the loop that is calling it in order to start a run.

    No config leads to it yet, so it is found on the stack.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code in _ENTRIES:
            return cast(Loop, frame.f_locals["self"])
    return None


def unseen_input(loop: Loop) -> Any:
    """What the caller gave a run that shows its checkpointer only how it ends."""
    if loop.durability != "exit" or loop.checkpoint_ns:
        return None
    return loop.input.update if isinstance(loop.input, Command) else loop.input


def reduced(loop: Loop) -> frozenset[str]:
    """The channels that merge a write with what they hold."""
    kinds = BinaryOperatorAggregate, DeltaChannel
    return frozenset(name for name, spec in loop.specs.items() if isinstance(spec, kinds))


def write_first(config: RunnableConfig, channel: str, value: Any) -> None:
    """Write to the state from within a task, ahead of whatever the task returns."""
    setting(config, "__pregel_send")([(channel, value)])


def loop_of(config: RunnableConfig | None) -> Loop | None:
    """The loop that runs a task or, given a subgraph's own config, the task that started it."""
    if setting(config, "__pregel_task_id") is None:
        return None
    try:
        return cast(Loop, setting(config, "__pregel_call").keywords["schedule_task"].__self__)
    except (AttributeError, KeyError):
        raise Invalid("this version of LangGraph is not supported; upgrade Rescind") from None


def nodes_of(graph: Any) -> Nodes:
    """Given a loop or a compiled graph."""
    return {name: node.bound for name, node in graph.nodes.items()}


def graphs_near(loop: Loop) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The graphs that work with a loop's, each with the state that it would be given.

    They are the subgraphs of the graphs around it, and the graphs that their tools refer to.
    """
    seen: set[int] = set()
    around: Loop | None = loop
    while around:
        state = {name: held.get() for name, held in around.channels.items() if held.is_available()}
        queue: list[tuple[Any, dict[str, Any]]] = [(around, state)]
        for graph, given in queue:
            for inner, is_node in _graphs_in(graph):
                if isinstance(inner, Pregel) and id(inner) not in seen:
                    seen.add(id(inner))
                    queue.append((inner, given if is_node else {}))
        yield from queue[1:]
        around = loop_of(around.config)


def _graphs_in(graph: Any) -> Iterator[tuple[Any, bool]]:
    """What may be a graph that another runs, and whether that is as a node or in a tool."""
    for node in graph.nodes.values():
        yield from ((inner, True) for inner in node.subgraphs)
        for tool in getattr(node.bound, "tools_by_name", {}).values():
            yield from ((inner, False) for inner in _named_by(tool))


def _named_by(tool: Any) -> Iterator[Any]:
    """What a tool's function refers to, and the items of the dicts among that."""
    for function in (getattr(tool, "func", None), getattr(tool, "coroutine", None)):
        if inspect.isfunction(function):
            with suppress(ValueError):  # A variable is not assigned yet.
                names = inspect.getclosurevars(function)
                for value in (*names.nonlocals.values(), *names.globals.values()):
                    yield from value.values() if isinstance(value, dict) else [value]
