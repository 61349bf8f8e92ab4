"""Which session a run of a graph stands for, and each agent's handle on it.

A graph and its subgraphs share the session that their `thread_id` names. A graph that runs inside a
gated tool, and is given no thread of its own, gets a session that is named after that tool's call.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import RLock
from typing import Any, NamedTuple
from uuid import UUID, uuid4
from weakref import WeakKeyDictionary

from langchain_core.runnables import RunnableConfig

from rescind._adapters import runners
from rescind._client import calls
from rescind._handles.agent import Agent, Session
from rescind.langgraph._graph import Loop, loop_of, setting, thread_of
from rescind.langgraph._runs import Run
from rescind_schema.api import commands, queries
from rescind_schema.api.records import SessionInfo
from rescind_schema.errors import Forbidden, Invalid

Owner = str | Callable[[RunnableConfig], str | int | UUID | None] | None

_SAME_OWNER = "Middleware, Saver and Store all need the same owner="


class _Tool(NamedTuple):
    """A gated tool that is running: the loop of its graph, and its call."""

    loop: Loop | None
    thread: str | None
    call: calls.Call | None


_tool = ContextVar[_Tool | None]("rescind_langgraph_tool", default=None)


@contextmanager
def in_tool(config: RunnableConfig | None) -> Iterator[None]:
    """The block in which a gated tool runs. A graph that starts inside it is a helper."""
    token = _tool.set(_Tool(loop_of(config), thread_of(config), calls.current()))
    try:
        yield
    finally:
        _tool.reset(token)


@dataclass(eq=False)
class Thread:
    """One run's use of a session, which the graph's nodes and subgraphs share.

    Attributes:
        name: The session's. None until an agent needs one in a graph that has no `thread_id`.
        run: Its keys, if the graph has a `Saver`.
        host: A handle on the session, once that is open.
        info: The session as the run last saw it.
        shared: What `Middleware` keeps for the run, by its type.
    """

    name: str | None
    run: Run | None = None
    host: Session | None = None
    info: SessionInfo | None = None
    shared: dict[type, Any] = field(default_factory=dict)
    lock: RLock = field(default_factory=RLock)


#: By a graph's loop, and then by the name of a space.
_threads = WeakKeyDictionary[Loop, dict[str, Thread]]()
_finding = RLock()


def parent_of(config: RunnableConfig) -> Loop | None:
    """Given a graph's own config: the loop of the graph around it, if they share a session."""
    outer, tool = loop_of(config), _tool.get()
    if outer is None or (tool and outer is tool.loop):
        return None
    return outer if thread_of(outer.config) == thread_of(config) else None


def name_of(config: RunnableConfig) -> str | None:
    """Given the config of a graph that has no such parent: the name of its session."""
    thread, tool = thread_of(config), _tool.get()
    if tool and tool.call and thread == tool.thread and loop_of(config) is tool.loop is not None:
        place = setting(config, "checkpoint_ns") or ""
        if thread and ":" not in place:
            return f"{thread}/{place}"  # With `checkpointer=True` it keeps its state between calls.
        # LangGraph numbers the graphs that one task starts, alike when the task is resumed.
        *_, last = place.split("|")
        action = tool.call.action
        return f"{action.tool}@{action.id}" + (f"/{last}" if last.isdigit() else "")
    return thread


def thread_at(loop: Loop, space: str) -> Thread:
    with _finding:
        known = _threads.setdefault(loop, {})
        if space not in known:
            outer = parent_of(loop.config)
            known[space] = thread_at(outer, space) if outer else _new_thread(loop, space)
        return known[space]


def _new_thread(loop: Loop, space: str) -> Thread:
    find = getattr(loop.checkpointer, "_run_at", None)
    run: Run | None = find(loop.checkpoint_config, space) if find else None
    host = run.chat if run else None
    return Thread(name_of(loop.config), run, host, host._opened if host else None)


@dataclass(frozen=True)
class Threads:
    """An agent's part in threads.

    Attributes:
        agent: Who reads and writes.
        owner: Whom they are about: a name, or a function of a run's config.
    """

    agent: Agent
    owner: Owner

    def owner_of(self, config: RunnableConfig | None) -> str | None:
        """The owner of what a run writes. Outside a run, only a fixed one counts."""
        if callable(self.owner):
            return runners.owner_name(self.owner(config)) if config else None
        return runners.owner_name(self.owner)

    def thread(self, config: RunnableConfig | None) -> Thread:
        """The thread of the task that has this config."""
        if loop := loop_of(config):
            return thread_at(loop, self.agent._channel.space)
        return Thread(thread_of(config))

    def session(self, config: RunnableConfig | None) -> Session:
        """The agent's handle on a task's session, which is opened if it is new."""
        thread, owner = self.thread(config), self.owner_of(config)
        with thread.lock:
            if thread.host is None or thread.info is None:
                thread.name = thread.name or self._name_for_a_helper()
                thread.host = self.open(thread.name, owner)
                thread.info = thread.host._opened
            if owner not in (None, thread.info.owner):
                raise Invalid(f"thread {thread.name!r} has another owner. {_SAME_OWNER}")
            if self.agent.name not in (thread.info.agent, *thread.info.guests):
                thread.info = thread.host.admit(self.agent.name)._opened
            return Session(self.agent._channel, thread.info)

    def open(self, name: str, owner: str | None) -> Session:
        """Open a session, or join the one that another agent of the graph has opened."""
        with self.joining(name):
            return self.agent.session(name, owner=owner)
        return self.agent.session(name, owner=owner)

    @contextmanager
    def joining(self, name: str) -> Iterator[None]:
        """A block that opens a session. If that is another agent's, this one is admitted to it."""
        try:
            yield
        except Invalid as error:
            raise Invalid(f"thread {name!r}: {error}. {_SAME_OWNER}") from None
        except Forbidden:
            # An agent's own token allows none of this. It has to be admitted by a member.
            operator = self.agent._channel.within(agent=None)
            session = operator.send(queries.GetSession, name=name).id
            operator.within(session=session).send(commands.Admit, guest=self.agent.name)

    def _name_for_a_helper(self) -> str:
        if name := runners.next_nested_name(self.agent.name):
            return name
        if calls.is_told():
            return f"{self.agent.name}@{uuid4().hex}"
        raise Invalid(
            "there is no session outside a graph that runs with a thread_id; run it with "
            'config={"configurable": {"thread_id": ...}}'
        )
