"""An agent and those that it can reach: finding them, and naming their tools."""

import copy
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from agents import (
    Agent,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    Handoff,
    HostedMCPTool,
    LocalShellTool,
    ProgrammaticToolCallingTool,
    RunConfig,
    ShellTool,
    Tool,
    ToolSearchTool,
    handoff,
)

C = TypeVar("C")

#: The attribute of a bound agent's class that holds the class it was made from.
PLAIN = "rescind_plain"
#: The functions that read a session at the start of a run, and of a streamed one.
_RUNNERS = (("agents.run", "_run_impl"), ("agents.run_internal.run_loop", "start_streaming"))


@dataclass
class Team:
    """What a runner is given.

    Attributes:
        first: The agent that a run starts with.
        config: The run's configuration, if it is known.
    """

    first: Agent[Any]
    config: RunConfig | None

    def members(self, *, as_tools: bool = False) -> dict[str, Agent[Any]]:
        """Each agent that a run can be handed to, by name, and on request those in their tools."""
        found, waiting = {}, [self.first]
        while waiting:
            if (agent := waiting.pop()).name not in found:
                found[agent.name] = agent
                waiting += filter(None, map(target, agent.handoffs))
                waiting += filter(None, map(inside, agent.tools if as_tools else ()))
        return found

    def unbound(self) -> list[Agent[Any]]:
        """Those that `bind` did not make. A bound agent binds all others as it reaches them."""
        members = () if hasattr(self.first, PLAIN) else self.members(as_tools=True).values()
        return [agent for agent in members if not hasattr(agent, PLAIN)]


def running() -> Team | None:
    """What the runner that is reading a session was given. None if the caller is no runner.

    The SDK tells a session neither, so they are taken from the runner's own frame.
    """
    for frame, _ in traceback.walk_stack(None):
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) in _RUNNERS:
            return Team(frame.f_locals["starting_agent"], frame.f_locals["run_config"])
    return None


def unbound(agent: Agent[C]) -> Agent[C]:
    """A copy that lists its tools as the SDK does."""
    plain = copy.copy(agent)
    plain.__class__ = getattr(agent, PLAIN, type(agent))
    return plain


def target(each: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | None:
    """A handoff's agent. The public way to find it would also run its `on_handoff`."""
    if isinstance(each, Handoff):
        agent = each._agent_ref() if each._agent_ref else None
        return agent if isinstance(agent, Agent) else None
    return each


def inside(tool: Tool) -> Agent[Any] | None:
    """The agent of a tool that `as_tool` made."""
    return tool._agent_instance if isinstance(tool, FunctionTool) else None


def handoffs_of(agent: Agent[Any]) -> Iterator[Handoff[Any, Any]]:
    """An agent's handoffs, each as the model is offered it."""
    return (each if isinstance(each, Handoff) else handoff(each) for each in agent.handoffs)


def name_of(tool: Tool) -> str:
    """The name under which a space declares a tool."""
    if isinstance(tool, FunctionTool):
        return tool.qualified_name
    return "computer" if isinstance(tool, ComputerTool) else tool.name


def names(tools: Iterable[Tool], handoffs: Iterable[Any]) -> set[str]:
    """The names of all that these let a model do."""
    found = {
        each.tool_name if isinstance(each, Handoff) else Handoff.default_tool_name(each)
        for each in handoffs
    }
    for tool in tools:
        if isinstance(tool, HostedMCPTool):
            allowed = tool.tool_config.get("allowed_tools")
            listed = allowed.get("tool_names") if isinstance(allowed, dict) else allowed
            found.update(listed or [tool.tool_config["server_label"]])
        # These two only find and call other tools, which have gates of their own.
        elif not isinstance(tool, ToolSearchTool | ProgrammaticToolCallingTool):
            found.add(name_of(tool))
    return found


def can_gate(tool: Tool) -> bool:
    """Whether the application runs the tool through a function that can refuse."""
    if isinstance(tool, ShellTool):
        return tool.executor is not None
    return isinstance(tool, FunctionTool | CustomTool | ApplyPatchTool | LocalShellTool)


def why_ungated(tool: Tool) -> str:
    """Why the gate cannot stand before a tool."""
    if isinstance(tool, ComputerTool):
        return "its only answer to the model is a screenshot"
    return "the provider runs it"
