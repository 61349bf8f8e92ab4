"""A runner's items as the turns of one session.

The runner stores a call only after its tool has run. So the gate is asked by the tool's name, and
its answer is kept here until the call and its output arrive.

An interrupted run stores its calls, and keeps its own copy of the conversation. If the session is
rebuilt meanwhile it no longer has those calls, which is how that copy is known to be out of date.
"""

import json
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, cast

from agents import RunContextWrapper, TResponseInputItem, Usage

from rescind._adapters import runners
from rescind._handles.acting import Attempt
from rescind._handles.agent import Session
from rescind_schema import messages
from rescind_schema.api.commands import Resumed
from rescind_schema.api.records import Record
from rescind_schema.errors import Error, SessionTainted
from rescind_schema.messages import Call, Message, transcripts
from rescind_schema.stored.vocabulary import Effect, Outcome, Voice

#: A turn needs a role or a type, and a reference to an item may have neither.
_UNTYPED = "rescind.untyped"
_ASK_AGAIN = "run_llm_again"
#: How long an outcome waits for the runner to store its output, before it is recorded alone.
OUTPUT_SECONDS = 0.25


class History:
    """One session, and what a run has done in it that is not stored yet. Its methods block.

    Attributes:
        chat: The session.
        gated: What the gate made of each call, by its id: an action, or None if it was not run.
        others: The names of the agents that speak here beside the session's own.
        speaker: The one among them whose turn it is.
        setup: How the model was last called. It is stored with the model's answer.
        lone_call: The id of the model's call, if the runner will store its output at once.
    """

    def __init__(self, chat: Session) -> None:
        self.chat = chat
        self.gated: dict[str, str | None] = {}
        self.others: set[str] = set()
        self.speaker: str | None = None
        self.setup: dict[str, Any] | None = None
        self.lone_call: str | None = None
        #: That call's attempt once its tool has returned, and the timer that would settle it.
        self._returned: tuple[Attempt, threading.Timer] | None = None
        #: What the run was given or has stored, and the limit under which it was read.
        self._items: list[Message] = []
        self._limit: int | None = None
        #: Stands for the run that last began or stored items. All of a run's contexts share it.
        self.usage: Usage | None = None
        #: What the application has taken off since the last read, and may be about to rewrite.
        self._dropped: list[Record] = []
        #: The version in which the whole history was last read, and what is left of those items.
        self._version: str | None = None
        self._left: list[Message] = []

    def source(self, name: str) -> str | None:
        """The label for what an agent of this name does."""
        return name if name in self.others else None

    def read(self, limit: int | None, tools: Collection[str]) -> Resumed:
        """The last items, unless the session is tainted, and how these tools are declared."""
        resumed = runners.read(self.chat, last=limit, tools=tools)
        self._items, self._limit, self._dropped = list(resumed.messages or ()), limit, []
        is_whole = limit is None and resumed.messages is not None
        self._version = runners.version(resumed.session) if is_whole else None
        self.others.update(filter(None, map(handed_to, self._items)))
        return resumed

    def settle_with_output(self, attempt: Attempt) -> None:
        """Leave the lone call's outcome to the write of its output, which saves a request.

        The runner tells a session nothing if a hook fails or the run is cancelled before that.
        """

        def settle() -> None:
            with suppress(Error):
                attempt.returned()

        self._returned = attempt, threading.Timer(OUTPUT_SECONDS, settle)
        self._returned[1].start()

    def add(self, items: list[Message], run: RunContextWrapper[Any] | None) -> None:
        """Add items. A handoff is recorded as a read, since it changes nothing outside."""
        (returned, self._returned), outcomes = (self._returned, None), {}
        if returned:
            returned[1].cancel()
            answered = (result.id for item in items for result in messages.results(item))
            outcomes = {call_id: Outcome.DONE for call_id in answered if call_id == self.lone_call}
        try:
            self._add(items, run, outcomes)
        except BaseException:
            outcomes = {}
            raise
        finally:
            if returned and not outcomes:
                returned[0].returned()

    def _add(
        self, items: list[Message], run: RunContextWrapper[Any] | None, outcomes: dict[str, Outcome]
    ) -> None:
        if self._dropped and self._rewrite(items):
            return
        if run:
            self.gated.update(dict.fromkeys(self._rejected(items, run) - self.gated.keys()))
        effects = dict.fromkeys(_handoff_tools(items), Effect.READ)
        setup, self.setup = self.setup, None
        fields = {"effects": effects, "source": self.speaker, "setup": setup, "outcomes": outcomes}
        runners.add(self.chat, items, gated=self.gated, **fields)
        self._items += items
        # A run stores a call without its result only when it is about to be interrupted.
        waits = transcripts.open_calls_from(items) < len(items)
        self.usage = run.usage if run and not waits else None
        for item in items:
            for result in messages.results(item):
                self.gated.pop(result.id, None)
            if name := handed_to(item):
                self.others.add(name)
                self.speaker = name
            elif messages.role(item) == "user":
                self.speaker = None

    def drop(self, count: int | None) -> list[Record]:
        """Take the last items off, or all."""
        dropped = self.chat.rewind(count)
        left = self._left if self._dropped else self._items
        self._left = left[:-count] if count else []
        self._dropped[:0], self._items = dropped, []
        return dropped

    def view(self, shown: Sequence[TResponseInputItem]) -> dict[str, Any]:
        """For a set-up: whether the model's input is the last items, or hides what they say."""
        hidden = runners.hides(self._items, [cast(Message, item) for item in shown])
        return {"private": hidden, "shown": self._limit}

    def has_lost(self, call_id: str, run: RunContextWrapper[Any]) -> bool:
        """Whether a run that has just been resumed makes a call that a rebuild has taken away."""
        if run.usage is self.usage:
            return False
        if not self.chat.info().rebuilt or call_id in self._waiting():
            return False
        # If a tool's output may be the run's, the runner stores no call until guardrails pass it.
        holds = getattr(getattr(run, "agent", None), "tool_use_behavior", _ASK_AGAIN) != _ASK_AGAIN
        return not holds or self._has_moved_on(run)

    def _has_moved_on(self, run: RunContextWrapper[Any]) -> bool:
        """Whether a session that was once rebuilt is no longer where an interrupted run left it."""
        resumed = runners.read(self.chat, held=self.chat.id)
        stored, held = (
            [messages.text(item) for item in items if messages.role(item) == "user"][-1:]
            for items in (resumed.messages or (), map(as_message, run.turn_input))
        )
        return resumed.outdated and (resumed.just_rebuilt or stored != held)

    def _rewrite(self, items: list[Message]) -> bool:
        """Put items in the place of those that were taken off. False for a fresh start."""
        (dropped, self._dropped), (held, self._version) = (self._dropped, []), (self._version, None)
        if not all(turn.message for turn in dropped):
            if any(messages.voice(item) is not Voice.INPUT for item in items):
                raise SessionTainted("these items may retell what was taken back; read them anew")
            return False
        if outdated := held and runners.read(self.chat, last=0, held=held).outdated:
            runners.read(self.chat, last=0)  # The handle may write again after this.
        kept = [cast(Message, turn.message) for turn in self.chat.turns()]
        # The ledger compares the new items with the old, so those go back first.
        self.chat.revise([*kept, *(cast(Message, turn.message) for turn in dropped)])
        if held and outdated:
            runners.merge(self.chat, [*self._left, *items], held)
        else:
            self.chat.revise([*kept, *items], summaries=None if kept else range(len(items)))
        return True

    def _rejected(self, items: list[Message], run: RunContextWrapper[Any]) -> set[str]:
        """The ids of the calls that these items answer only to say that a person rejected them.

        Raises:
            SessionTainted: They answer a call that a rebuild has taken out of the session.
        """
        answered = {result.id for item in items for result in messages.results(item)}
        calls = {call.id: call for item in items for call in messages.calls(item)}
        if answered - calls.keys():
            calls = self._waiting() | calls
            lost = bool(answered - calls.keys() and self.chat.info().rebuilt)
        else:
            # A run that has just been resumed has stored no input of its own.
            asked = any(messages.role(item) == "user" for item in items)
            resumed = answered and run.usage is not self.usage and run.turn_input and not asked
            lost = bool(resumed and self._has_moved_on(run))
        if lost:
            raise SessionTainted(
                f"session {self.chat.id} was rebuilt while this run was interrupted; "
                "start a new run"
            )
        made = (calls[call_id] for call_id in answered & calls.keys())
        return {call.id for call in made if run.is_tool_approved(call.tool, call.id) is False}

    def _waiting(self) -> dict[str, Call]:
        """The calls of the model's last turn, by their ids, if any of them has no result yet."""
        transcript = [turn.message or {} for turn in self.chat.turns()]
        rest = transcript[transcripts.open_calls_from(transcript) :]
        return {call.id: call for item in rest for call in messages.calls(item)}


def as_message(item: TResponseInputItem) -> Message:
    """An item as a turn."""
    message = messages.as_dict(item)
    typed = message.get("role") or message.get("type")
    return message if typed else {"type": _UNTYPED, "item": message}


def as_item(message: Message) -> TResponseInputItem:
    """A turn as the item that it was."""
    return cast(TResponseInputItem, message["item"] if message.get("type") == _UNTYPED else message)


def transfer(name: str) -> str:
    """The runner's answer to a handoff."""
    return json.dumps({"assistant": name})


def handed_to(item: Message) -> str | None:
    """The agent that takes over, if this item is the runner's answer to a handoff."""
    for result in messages.results(item):
        if isinstance(result.content, str) and result.content.startswith('{"assistant": "'):
            with suppress(ValueError):
                name = json.loads(result.content)["assistant"]
                return str(name) if result.content == transfer(name) else None
    return None


def _handoff_tools(items: Sequence[Message]) -> set[str]:
    """The tools among these calls that are handoffs, going by their names and answers."""
    answered = {messages.results(item)[0].id for item in items if handed_to(item)}
    calls = [call for item in items for call in messages.calls(item)]
    # Of several handoffs in one turn, the runner answers only the first in that way.
    named = {call.tool for call in calls if answered and call.tool.startswith("transfer_to_")}
    return named | {call.tool for call in calls if call.id in answered}
