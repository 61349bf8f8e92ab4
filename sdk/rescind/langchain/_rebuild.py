"""Rebuilding a thread's session, and giving its agent the rebuilt messages in place of its own."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
)
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages

from rescind._adapters import rebuilds, runners
from rescind._adapters.offload import Offload, inline
from rescind.langchain._caller import answered
from rescind.langchain._history import History
from rescind.langchain._intake import is_new_input
from rescind.langchain._rehearsal import Rehearsal
from rescind.langchain._turns import unhooked
from rescind.langgraph._contents import MESSAGES, fingerprint
from rescind.langgraph._graph import graphs_near, nodes_of, write_first
from rescind.langgraph._marks import as_turn, id_of, mark, mark_of, standing
from rescind.langgraph._threads import parent_of
from rescind_schema.errors import NotFound, SessionTainted

T = TypeVar("T")

#: With an agent's name, a channel that is never written. It shows which graph is that agent's,
#: and its type is annotated with the agent's `Threads`.
NAMING = "rescind_agent_"
#: What a larger graph holds in place of a message that it cannot be made to drop.
WITHDRAWN = "[This message was withdrawn.]"


@dataclass
class Rebuild:
    """Brings one agent up to date with its session.

    Attributes:
        state: The agent's state, whose messages may not be used.
        unread: The inputs among them that its hooks are to have before the session does.
    """

    history: History
    state: dict[str, Any]
    offload: Offload
    unread: Sequence[BaseMessage] = ()
    rehearsal: Rehearsal = field(init=False)

    def __post_init__(self) -> None:
        history, run = self.history, self.history.thread.run
        self._view = standing(self.state[MESSAGES])
        held = {id_of(message): message for message in self._view}
        edited = (run.edits if run else {}).items()
        edits = {name: held.get(name) for name, stays in edited if name in held or not stays}
        self.rehearsal = Rehearsal(
            nodes_of(history.loop), self.state, history.config, self.offload is not inline, edits
        )

    async def messages(self) -> list[AnyMessage]:
        """Rebuild the session if it is tainted. Returns what the agent is to hold from now on."""
        history, own = self.history, self.rehearsal
        chat = (await self.offload(history.hold)).chat
        await rebuilds.rebuild(
            chat,
            own.generate,
            own.tools(),
            self.offload,
            self._others().get,
            summarise=own.summarise,
            history=list(map(as_turn, self._view)),
        )
        return await self.offload(self._restore)

    async def catch_up(self) -> list[AnyMessage]:
        """Before a hook: put the rebuilt messages in the state, and return them."""
        history, clean = self.history, await self.messages()
        due = [clean.pop()] if has_answered(self._view, clean) else []
        history.shared.caught_up[history.loop], history.shared.looked = due, time.monotonic()
        history.shared.unhooked[history.loop] = unhooked(clean)
        # A hook may end the run, so that no answer says which version these are.
        last = next((m for m in reversed(clean) if isinstance(m, AIMessage)), None)
        if last and "version" not in mark_of(last):
            history.marked(last)
        return self.write(clean)

    def write(self, clean: list[AnyMessage]) -> list[AnyMessage]:
        """Put these messages in the state of the agent, and of the graphs that gave it theirs."""
        placed, loop = self._in_place(clean), self.history.loop
        write_first(self.history.config, MESSAGES, [RemoveMessage(REMOVE_ALL_MESSAGES), *placed])
        own = [message.id for message in self.state[MESSAGES]]
        # A node may pass on only the agent's last message, so its graph is told directly.
        while outer := parent_of(loop.config):
            channel = outer.channels.get(MESSAGES)
            if channel is None or getattr(channel, "operator", None) is not add_messages:
                break
            if not (held := [message.id for message in channel.get()]) or held != own[: len(held)]:
                break
            write_first(loop.config, MESSAGES, placed)
            loop = outer
        return placed

    def _in_place(self, clean: list[AnyMessage]) -> list[AnyMessage]:
        """The messages as the agent's state is to have them.

        A larger graph merges its node's messages into its own by their ids, and takes no removals.
        So each gets the id of the old message in its place, and old ones beyond that are blanked.
        """
        if not self.history.is_node:
            return clean
        old = [message.id for message in self.state[MESSAGES]]
        pairs = enumerate(zip(self.state[MESSAGES], clean, strict=False))
        same = next((at for at, (a, b) in pairs if id_of(a) != id_of(b)), len(clean))
        blanks = [mark(HumanMessage(WITHDRAWN), blank=True) for _ in old[len(clean) :]]
        placed, taken = [], set(old)
        for at, message in enumerate([*clean[:same], *blanks, *clean[same:]]):
            name = old[at] if at < len(old) else f"{message.id}+" if message.id in taken else None
            if name and name != message.id:
                message = mark(message.model_copy(update={"id": name}), id=id_of(message))
            placed.append(message)
        return placed

    def _others(self) -> dict[str, rebuilds.Speaker]:
        """The agents that work with this one, by name, so that each writes its own turns again."""
        found: dict[str, rebuilds.Speaker] = {}
        own = self.rehearsal
        for graph, state in graphs_near(self.history.loop):
            other = Rehearsal(nodes_of(graph), state, own.config, own.awaited, own.edits)
            for channel in (name for name in graph.channels if name.startswith(NAMING)):
                name = channel.removeprefix(NAMING)
                found.setdefault(name, rebuilds.Speaker(other.generate, other.tools()))
        found.pop(self.history.threads.agent.name, None)
        return found

    def _restore(self) -> list[AnyMessage]:
        history, shared, thread = self.history, self.history.shared, self.history.thread
        with thread.lock:
            before = history.hold()
            thread.info = before.chat.info()
            if thread.info.tainted:
                raise SessionTainted(f"session {thread.info.id} was tainted again; try again")
            if shared.restored is not None and history.hold() is before:
                # An agent beside this one has been through all this, and may have answered since.
                later = (m for m in self._view if mark_of(m).get("version") == before.version)
                known = set(map(id_of, shared.restored))
                return [*shared.restored, *(m for m in later if id_of(m) not in known)]
            at_start = shared.turns is None
            transcript = history.load()
            shared.held[history.loop] = set(map(id_of, transcript))
            kept = self._kept(self.rehearsal.edited(transcript))
            inputs = self._new_inputs(transcript)
            if not at_start:
                inputs = [message for message in inputs if id_of(message) in shared.unread]
            shared.unread = set(map(id_of, self.unread))
            unread = [message for message in inputs if id_of(message) in shared.unread]
            del inputs[len(inputs) - len(unread) :]
            # An input that the session refuses is one that was taken back.
            while not history.revise([*kept, *inputs]):
                if not inputs:
                    raise SessionTainted(f"session {thread.info.id} changed again; try again")
                del inputs[0]
            clean = [*kept, *inputs, *unread]
            if not clean:
                raise NotFound("all of this thread was taken back, so there is nothing to answer")
            if shared.since:
                history.mark_restored(clean, self._view)
            shared.restored, shared.replaced = clean, set(map(id_of, self._view))
            if thread.run:
                thread.run.behind, thread.run.edits = False, {}
            return list(clean)

    def _new_inputs(self, transcript: Sequence[AnyMessage]) -> list[AnyMessage]:
        """What the user has said since the last message that the session knows."""
        known, new = {*map(id_of, transcript), *self.history.shared.merged}, list[AnyMessage]()
        for message in self._view[len(answered(self._view)) :]:
            if id_of(message) in known:
                new.clear()
            elif is_new_input(message) and id_of(message) not in self.history.shared.notes:
                new.append(message)
        return new

    def _kept(self, transcript: list[AnyMessage]) -> list[AnyMessage]:
        """With no checkpointer, a node has an exchange only while it is sent its start."""
        if self.history.loop.checkpointer or not self.history.is_node:
            return transcript
        sent, kept, stays = set(map(fingerprint, self._view)), [], True
        for message in transcript:
            stays = fingerprint(message) in sent if isinstance(message, HumanMessage) else stays
            kept += [message] if stays else []
        return kept


def has_answered(view: Sequence[AnyMessage], clean: Sequence[AnyMessage]) -> bool:
    """Whether a revocation came in mid-run, so that the rebuild has made the very turn now due."""
    return isinstance(clean[-1], AIMessage) and not (view and isinstance(view[-1], AIMessage))


async def retrying(attempt: Callable[[], Awaitable[T]]) -> T:
    """Start again if the session changes meanwhile."""
    for _ in range(runners.ATTEMPTS - 1):
        with suppress(SessionTainted):
            return await attempt()
    return await attempt()
