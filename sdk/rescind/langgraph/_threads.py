"""Which session and which owner a run of a graph stands for."""

from collections.abc import Callable
from dataclasses import dataclass
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config

from rescind._adapters.runners import owner_name
from rescind._handles.agent import Agent, Session
from rescind_schema.errors import Invalid

Owner = str | Callable[[RunnableConfig], str | int | UUID | None] | None


@dataclass(frozen=True)
class Threads:
    """An agent's threads, each of which is the session that its `thread_id` names.

    Attributes:
        agent: Whose sessions they are.
        owner: Whom they are about: a name, or a function of a run's config.
    """

    agent: Agent
    owner: Owner

    def owner_of(self, config: RunnableConfig | None) -> str | None:
        """The owner of what a run writes. Outside a run, only a fixed one counts."""
        if callable(self.owner):
            return owner_name(self.owner(config)) if config else None
        return owner_name(self.owner)

    def session(self, config: RunnableConfig | None) -> Session:
        """The session of a run's thread, which is opened if it is new."""
        if (thread := thread_of(config)) is None:
            raise Invalid(
                "there is no session outside a graph that runs with a thread_id; run it with "
                'config={"configurable": {"thread_id": ...}}'
            )
        owner = self.owner_of(config)
        try:
            return self.agent.session(thread, owner=owner)
        except Invalid as error:
            hint = "Middleware, Saver and Store all need the same owner="
            raise Invalid(f"thread {thread!r}: {error}. {hint}") from None


def running() -> RunnableConfig | None:
    """The config of the run that the caller is part of, if it is."""
    try:
        return get_config()
    except RuntimeError:
        return None


def thread_of(config: RunnableConfig | None) -> str | None:
    """A run's `thread_id` as text, if it has one."""
    thread = (config or {}).get("configurable", {}).get("thread_id")
    return None if thread is None else str(thread)
