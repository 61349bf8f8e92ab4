"""Putting the gate at both ends of an agent's tool middleware, wherever it stands in the list.

Middleware ahead of the gate could run a tool before it is reached, and middleware behind it could
pass on a request of its own making. LangChain lets no middleware choose its place, so the two
private functions that chain them are wrapped. An agent without the gate is chained as it was.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from langchain.agents import factory

_Hook = Callable[..., Any]


def enclose_with(gate: type) -> None:
    """From now on, the hooks of this class of middleware come first and last in each new agent."""
    for name in ("_chain_tool_call_wrappers", "_chain_async_tool_call_wrappers"):
        setattr(factory, name, partial(_chain, gate, getattr(factory, name)))


def _chain(gate: type, chain: _Hook, hooks: Sequence[_Hook]) -> Any:
    ours = [h for h in hooks if isinstance(getattr(inspect.unwrap(h), "__self__", None), gate)]
    others = [hook for hook in hooks if hook not in ours]
    return chain([*ours, *others, *map(inspect.unwrap, ours if others else ())])
