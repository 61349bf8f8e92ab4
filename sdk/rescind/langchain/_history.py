"""Keeping a session's transcript in step with the messages that a graph's agents hold.

Before each call of a model the session is made to follow that agent's messages, so it has every
edit, removal, fork and summary. Messages go the other way only after a rebuild.

The agents of one graph share a session, and each may see only a part of it. So within a run, an
agent removes only what it had and has lost, and the work of the others stays.
"""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig

from rescind._adapters import runners
from rescind._client import calls
from rescind.langchain import _turns
from rescind.langchain._caller import Caller, answered
from rescind.langchain._turns import Turns, turns_of
from rescind.langgraph import _contents, _marks
from rescind.langgraph._contents import fingerprint
from rescind.langgraph._graph import Loop, loop_of, setting
from rescind.langgraph._marks import M, as_history, id_of, mark_of
from rescind.langgraph._threads import Threads
from rescind_schema.api import queries
from rescind_schema.errors import Invalid
from rescind_schema.messages import transcripts


class Vouched(NamedTuple):
    """The ids of messages that were found current, and the transcript if that took one."""

    names: set[str]
    transcript: list[AnyMessage]


@dataclass
class Shared:
    """What the agents of one run know together.

    Attributes:
        turns: The transcript. None until the session has followed one of them.
        held: By an agent's loop, the ids of the messages that it had last.
        holds: Each agent's hold on the session.
        spoken: A model has answered in this run.
        since: The version of a history that the application keeps. It may add the run's messages
            to that and not take up a rebuilt one, so they are marked with it.
        vouched: By an agent's loop, what its hooks were given before the session followed any.
        unhooked: By an agent's loop, the messages that its hooks began this step with.
        notes: The ids of the messages that hooks have added to those.
        looked: When the session was last seen to be current, unless a model has been asked since.
        caught_up: The loops whose hooks are at work on rebuilt messages, each with the answer that
            the rebuild has made to those, if it has.
        unread: The ids of the run's inputs among those, until the session has them.
        unsaid: An answer that is kept back until the gate is asked.
        restored: The messages that took the place of those in `replaced`, after a rebuild.
        merged: The messages that the session has taken in from an outdated history, or left out.
        followed: The messages whose calls have been checked against the session.
        checked: The tools that a provider runs, and that the space allows.
    """

    turns: Turns | None = None
    held: WeakKeyDictionary[Loop, set[str]] = field(default_factory=WeakKeyDictionary)
    holds: dict[str, runners.Run] = field(default_factory=dict)
    spoken: bool = False
    since: str | None = None
    vouched: WeakKeyDictionary[Loop, Vouched] = field(default_factory=WeakKeyDictionary)
    unhooked: WeakKeyDictionary[Loop, _turns.Unhooked] = field(default_factory=WeakKeyDictionary)
    notes: set[str] = field(default_factory=set)
    looked: float = -runners.FRESH_SECONDS
    caught_up: WeakKeyDictionary[Loop, list[AnyMessage]] = field(default_factory=WeakKeyDictionary)
    unread: set[str] = field(default_factory=set)
    unsaid: Sequence[BaseMessage] = ()
    restored: list[AnyMessage] | None = None
    replaced: set[str] = field(default_factory=set)
    merged: set[str] = field(default_factory=set)
    followed: set[str] = field(default_factory=set)
    checked: set[str] = field(default_factory=set)


class History:
    """One agent's messages in the task that is running. Its methods block."""

    def __init__(self, threads: Threads, config: RunnableConfig | None) -> None:
        if config is None or (loop := loop_of(config)) is None:
            raise Invalid("Middleware works only inside a running agent or graph")
        self.threads, self.config, self.loop = threads, config, loop
        self.thread, self.caller = threads.thread(config), Caller(loop)
        self.is_node = self.caller.root is not loop
        if Shared not in self.thread.shared:
            # The run of an agent that is no node has only just opened the session.
            first = Shared() if self.is_node else Shared(looked=time.monotonic())
            self.thread.shared.setdefault(Shared, first)
        self.shared: Shared = self.thread.shared[Shared]

    def hold(self) -> runners.Run:
        """The agent's hold on the version of the session that the run has."""
        with self.thread.lock:
            chat, holds = self.threads.session(self.config), self.shared.holds
            name, version = self.threads.agent.name, runners.version(chat._opened)
            if name not in holds or holds[name].version != version:
                holds[name] = runners.Run(chat, version)
            return holds[name]

    def revise(
        self,
        view: Sequence[BaseMessage],
        known: Turns | None = None,
        *,
        partial: bool = False,
        is_hooked: bool = False,
        notes: Collection[str] = (),
        **cited: Any,
    ) -> bool:
        """Make the session follow messages of the run's version. False if that is out of date.

        Args:
            view: The agent's messages.
            known: The turns that some of them are, under other ids.
            partial: The session may have more, even if the agent is no node of a larger graph.
            is_hooked: They are what its hooks have just made of the session's own messages.
            notes: The ids of those that its hooks have added, or added to.
            **cited: For `revise`.
        """
        with self.thread.lock:
            hold, before = self.hold(), self.shared.turns or {}
            own = turns_of(view, before | (known or {}))
            lost = self.shared.held.get(self.loop, set()) - own.keys()
            turns = _turns.merged(before, own, lost) if self.is_node or partial else own
            if turns != before or not hold.is_fresh:
                new = [message for message in view if id_of(message) not in before]
                is_derived = self._is_derived(new)
                made = [m for m in new if m is not view[-1]] if is_hooked and lost else []
                made = [m for m in made if id_of(m) not in self.shared.unread]
                with calls.received(hold.chat.stamp()) if is_derived else nullcontext():
                    history = [turn for _, turn in turns.values()]
                    summaries = _turns.summaries(turns, view, made)
                    noted = _turns.noted(turns, () if is_derived else new, notes)
                    if hold.follow(history, summaries=summaries, notes=noted, **cited) is None:
                        return False
            self.shared.turns, self.shared.held[self.loop] = turns, set(own)
            if self.thread.run:
                self.thread.run.recorded(view)
            if not self.loop.checkpointer:
                self._mark_prompts(view)
            return True

    def marked(self, message: M, **fields: Any) -> M:
        """Say which version of the session a message belongs to."""
        hold, since = self.hold(), self.shared.since
        fields |= {} if since in (None, hold.version) else {"since": since}
        return _marks.mark(message, session=hold.chat.id, version=hold.version, **fields)

    def mark_restored(self, clean: Sequence[BaseMessage], view: Sequence[BaseMessage]) -> None:
        """For an application that keeps its history, and is given `clean` in place of `view`."""
        hold, shared = self.hold(), self.shared
        if list(map(fingerprint, clean)) == list(map(fingerprint, self.caller.given)):
            shared.since = None  # It has nothing from before the rebuild.
        # It may put a summary of its own back before the others, and that is as old as it was.
        since = shared.since if self.caller.has_own_start(view) else None
        first = next((m for m in clean if not isinstance(m, SystemMessage)), None)
        for message in (m for m in clean if isinstance(m, AIMessage) or mark_of(m)):
            older = None if message is first else since
            _marks.mark(message, session=hold.chat.id, version=hold.version, since=older)

    def added(self, messages: Iterable[BaseMessage]) -> None:
        """Say that these messages have been added to the session."""
        new = turns_of(messages := list(messages), {})
        if self.shared.turns is not None:
            self.shared.turns = self.shared.turns | new
        self.shared.held.setdefault(self.loop, set()).update(new)
        if self.thread.run:
            self.thread.run.recorded(messages)

    def read(self) -> list[AnyMessage]:
        """The session's transcript."""
        turns = self.hold().chat._channel.send(queries.ListTurns)
        return as_history(transcripts.well_formed([turn.message or {} for turn in turns]))

    def load(self) -> list[AnyMessage]:
        """Start from the session's transcript, and return it."""
        transcript = self.read()
        self.shared.turns = turns_of(transcript, {})
        self.shared.held.clear()
        return transcript

    def _mark_prompts(self, view: Sequence[BaseMessage]) -> None:
        """A summary may be all that an application keeps. Its own objects are left as they are."""
        own = set(map(id, self.caller.given))
        for message in answered(view):
            if isinstance(message, HumanMessage) and not (mark_of(message) or id(message) in own):
                self.marked(message)

    def _is_derived(self, new: Sequence[BaseMessage]) -> bool:
        """Whether the graph has put words in the user's mouth, such as a task or a critique."""
        asked = [m for m in new if isinstance(m, HumanMessage) and not _turns.is_summary(m)]
        nodes = (setting(self.loop.config, "checkpoint_ns") or "").split("|")
        in_ungated_tool = self.is_node and nodes[-1].startswith("tools:")
        if not asked or not (self.shared.spoken or in_ungated_tool):
            return False
        given = _contents.fields_of(self.caller.root.input).items() if self.is_node else ()
        pieces = (piece for each in given for piece in _contents.pieces(*each))
        supplied = {text for piece in pieces for text in _contents.texts(piece)}
        return any(message.text not in supplied for message in asked)
