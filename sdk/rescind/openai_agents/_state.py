"""What a `Session` shares with the agents and tools that are bound to it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from agents import Tool, ToolApprovalItem

from rescind._adapters import gating, runners
from rescind._adapters.memory import Recollection
from rescind._handles.agent import Session
from rescind.openai_agents import _team
from rescind.openai_agents._history import History
from rescind.openai_agents._team import Team
from rescind_schema import messages


@dataclass
class Thread:
    """A session, and the agents that run in it: the application's, or those of one `as_tool` call.

    Attributes:
        tools: Those that the runner has listed last.
        finished: A run in it has come to its end, and was not interrupted.
    """

    history: History
    team: Team | None = None
    tools: list[Tool] = field(default_factory=list)
    finished: bool = False


#: The threads of the `as_tool` calls that the running code is inside, outermost first.
_DELEGATED = ContextVar[tuple[tuple["State", Thread], ...]]("rescind_delegated", default=())


@dataclass(eq=False)
class State:
    """One for each `Session`.

    Attributes:
        main: The application's own thread.
        declared: By name, how the space declares each tool that has been looked up, or None.
        requests: The ledger's request for each call that waits, by the call's id and its tool,
            and then by a digest of its arguments. Agents side by side may use the same id.
    """

    main: Thread
    memory: Recollection | None
    declared: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    requests: dict[tuple[str, str], dict[str, str]] = field(default_factory=dict)

    @property
    def thread(self) -> Thread:
        """The thread of the run that the calling code belongs to."""
        return next((t for state, t in reversed(_DELEGATED.get()) if state is self), self.main)

    @contextmanager
    def delegated(self, chat: Session, team: Team) -> Iterator[Thread]:
        """A block in which the agents that are bound here run in another session."""
        thread = Thread(History(chat), team)
        thread.history.others.update(team.members())
        token = _DELEGATED.set((*_DELEGATED.get(), (self, thread)))
        try:
            yield thread
        finally:
            _DELEGATED.reset(token)

    def look_up(self, tools: Collection[str]) -> None:
        """Find out how the space declares these tools. It blocks."""
        self.learn(tools, runners.declared(self.main.history.chat, tools))

    def learn(self, tools: Collection[str], found: dict[str, dict[str, Any]]) -> None:
        """Take in the space's answer about these tools."""
        self.declared.update({name: found.get(name) for name in tools})

    def check(self, tools: list[Tool], handoffs: list[Any]) -> None:
        """Refuse to go on with what cannot be gated. All of these have been looked up."""
        for tool in tools:
            for name in () if _team.can_gate(tool) else _team.names([tool], []):
                gating.check_read(name, self.declared[name], _team.why_ungated(tool))
        for name in _team.names([], handoffs):
            # One that is not declared is taken to do no more than hand over.
            if declared := self.declared[name]:
                gating.check_read(name, declared, "it is a handoff")

    def request(self, interruption: ToolApprovalItem) -> str | None:
        """The ledger's request that a call waits for."""
        waiting = self.requests.get((interruption.call_id or "", interruption.name or ""), {})
        call = messages.as_call(messages.as_dict(interruption.raw_item))
        exact = waiting.get(runners.digest(call.arguments)) if call else None
        return exact or next(iter(waiting.values()), None)
