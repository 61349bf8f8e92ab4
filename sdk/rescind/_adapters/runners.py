"""An adapter's handle on its space, and a run's hold on its session.

A session has a *version*, which changes when it is rebuilt. A run keeps messages of one version,
and each of its writes is made on condition that those may still be used. So it needs no request to
ask, and a turn takes three: one to resume the session, one for the user's words and one for the
model's.
"""

import hashlib
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any, cast
from uuid import UUID
from weakref import WeakKeyDictionary

from rescind._client import calls
from rescind._client.channel import Reading
from rescind._handles import conversation
from rescind._handles.acting import Attempt
from rescind._handles.agent import Agent, Session
from rescind._handles.space import Space
from rescind_schema import messages
from rescind_schema.api import commands
from rescind_schema.api.records import Record, SessionInfo
from rescind_schema.errors import Invalid, SessionTainted
from rescind_schema.messages import Message, transcripts
from rescind_schema.stored.vocabulary import Outcome
from rescind_schema.values import canonical

#: How often a rebuild or a model call starts again because the session changed under it.
ATTEMPTS = 5
#: The write of a tool's result stands for the check before the next model call, if that is so soon.
FRESH_SECONDS = 0.5
_DECODING = (
    *("temperature", "top_p", "top_k", "max_tokens", "seed", "stop", "truncation", "verbosity"),
    *("frequency_penalty", "presence_penalty", "tool_choice", "parallel_tool_calls"),
    *("reasoning", "reasoning_effort", "thinking", "output_config"),
)
#: For each running tool, how many sessions it has begun for each agent.
_begun = WeakKeyDictionary[calls.Call, dict[str, Iterator[int]]]()


class Run:
    """A run's hold on one version of its session. Its methods block, and threads may share it.

    Args:
        chat: The session.
        version: The version that the run's messages belong to.
    """

    def __init__(self, chat: Session, version: str) -> None:
        self.chat, self.version = chat, version
        self._held = Session(chat._overseer, chat._opened)
        self._held._channel = chat._channel.within(reading=Reading(version, held=True))
        #: A turn of the model that is not recorded yet, as the fields of its request.
        self._said: dict[str, Any] | None = None
        self._saying = threading.Lock()
        self._confirmed = -FRESH_SECONDS

    @property
    def is_fresh(self) -> bool:
        """Whether a tool's result has just been written, and the session was current then."""
        return time.monotonic() - self._confirmed < FRESH_SECONDS

    @property
    def is_holding(self) -> bool:
        """Whether an answer of the model is yet to be added."""
        return self._said is not None

    def show(self, turns: Sequence[Message], **fields: Any) -> bool:
        """Add what the model is about to be shown. False if the run's messages may not be used."""
        try:
            self.flush()
            add(self._held, turns, **fields)
        except SessionTainted:
            return False
        return True

    def follow(self, history: Sequence[Message], **options: Any) -> list[str] | None:
        """As `chat.revise`. None if the run's messages may not be used."""
        try:
            self.flush()
            return self._held.revise(history, **options)
        except SessionTainted:
            return None

    def said(self, turns: Sequence[Message], *, hold: bool = False, **fields: Any) -> list[Record]:
        """Add the model's answer, with its `setup` and the other fields of `add`.

        With `hold` it goes with the first `attempt`, or else with `flush`.

        Raises:
            SessionTainted: A revocation has overtaken the model.
        """
        self._confirmed = -FRESH_SECONDS
        if not hold:
            return add(self._held, turns, **fields)
        self._said = {"said": list(turns), "setup": fields.get("setup")}
        return []

    def flush(self, **fields: Any) -> list[Record]:
        """Add an answer of the model that is held."""
        with self._saying:
            said, self._said = self._said, None
            return add(self._held, said["said"], setup=said["setup"], **fields) if said else []

    def attempt(
        self,
        call: Mapping[str, Any] | str,
        arguments: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> Attempt:
        """Ask the gate about a call of the model, or by name about one that a tool makes.

        Args:
            call: The call as the model made it, or a tool's name.
            arguments: What will really run, if that is not what the model wrote.
            **fields: What goes with an answer that is held.
        """
        ask = partial(self._held._attempt, call, arguments, None, None, leased=True)
        with self._saying:
            said, self._said = self._said, None
            if said:
                try:
                    return ask(**said, **fields)
                except Invalid:
                    self._said = said  # Nothing was written.
                    raise
        return ask()

    def answer(
        self, attempt: Attempt, message: Any, outcome: Outcome = Outcome.DONE, **fields: Any
    ) -> Record:
        """Settle a model's call, and add the framework's own message as its answer."""
        turn = messages.as_dict(message)
        (result,) = messages.results(turn)
        fields |= {"gated": {result.id: attempt.action.id}, "outcomes": {result.id: outcome}}
        self._confirmed = -FRESH_SECONDS
        try:
            try:
                (added,) = add(self._held, [turn], **fields)
                self._confirmed = time.monotonic()
            except SessionTainted:
                (added,) = add(self.chat, [turn], **fields)
        except Invalid:
            if outcome is not Outcome.DONE:
                self.chat.agent.settle(attempt.action, outcome)
                raise
            # The tool has run, so a message that is past a limit is cut and the run goes on.
            return attempt.returned(messages.content_text(result.content))
        return added


def resume(
    agent: Agent, name: str, *, owner: str | None, held: str | None
) -> tuple[Session, commands.Resumed]:
    """Open a session and read it, in one request. `held` is the version that the caller has."""
    resumed = agent._channel.send(commands.Resume, name=name, owner=owner, held=held)
    return Session(agent._channel, resumed.session), resumed


def read(
    chat: Session, *, last: int | None = None, tools: Collection[str] = (), held: str | None = None
) -> commands.Resumed:
    """The same for a handle, which may write again afterwards unless the session is tainted."""
    asked = {"name": chat.name, "last": last, "tools": list(tools), "held": held}
    resumed = chat._channel.send(commands.Resume, **asked)
    if resumed.messages is not None and held is None:
        chat._reading.at = version(resumed.session)
    return resumed


def merge(chat: Session, history: Sequence[Message], held: str, *, partial: bool = False) -> None:
    """Carry over what the application has changed in a history from before a rebuild."""
    turns = [{"message": turn} for turn in history]
    chat._channel.send(commands.Revise, turns=turns, held=held, partial=partial)


def is_refused(chat: Session, history: Sequence[Message]) -> bool:
    """Whether a history has a turn that was taken back after it had left. Nothing is stored."""
    turns = [{"message": turn} for turn in history]
    try:
        chat._channel.send(commands.Revise, turns=turns, check_only=True)
    except SessionTainted:
        return True
    return False


def declared(chat: Session, tools: Collection[str]) -> dict[str, dict[str, Any]]:
    """How the space declares those of these tools that it knows."""
    return chat._channel.send(commands.Resume, name=chat.name, last=0, tools=list(tools)).tools


def add(
    chat: Session,
    turns: Sequence[Message],
    *,
    gated: Mapping[str, str | None] | None = None,
    **fields: Any,
) -> list[Record]:
    """As `chat.add_many`, with any field of `AddTurns`."""
    written = [conversation._turn(message, gated or {}) for message in turns]
    return chat._channel.send(commands.AddTurns, turns=written, **fields)


def nested_name(agent: str, which: Any = None) -> str | None:
    """The name of the session of an agent that runs in a tool and has no thread. None outside one.

    It is the same when a tool that was paused is entered again, also in another process.

    Args:
        agent: The agent's name.
        which: A JSON value that tells apart several runs of it within one call.
    """
    if (call := calls.current()) is None:
        return None
    return f"{agent}@{call.action.id}" + ("" if which is None else f"/{digest(which)[:16]}")


def next_nested_name(agent: str) -> str | None:
    """The same, where runs differ only in the order in which the tool begins them."""
    if (call := calls.current()) is None:
        return None
    before = next(_begun.setdefault(call, {}).setdefault(agent, count()))
    return nested_name(agent, before or None)


def hides(recorded: Sequence[Message], shown: Sequence[Message]) -> bool:
    """Whether a prompt leaves out or changes what a session's turns say."""
    if list(shown[-len(recorded) :]) == list(recorded):
        return False
    said = {messages.text(piece) for message in shown for piece in messages.split(message)}
    whole = "\n".join(said)
    # A runner itself leaves out a call without its result, the reverse, and stale reasoning.
    due = (m for m in transcripts.well_formed(recorded) if not messages.calls(m))
    texts = (messages.text(message) for message in due if not messages.is_preamble(message))
    return any(t not in said and t != transcripts.NO_RESULT and t not in whole for t in texts)


def agent_in(space: Space, name: str) -> Agent:
    """The handle that an adapter works through."""
    if not isinstance(space, Space):
        kind = type(space)
        given = f"rescind.aio.{kind.__name__}" if ".aio." in kind.__module__ else kind.__name__
        raise Invalid(
            f'give a space, such as rescind.open("./memory").space("support"), not a {given}; '
            "the same one serves an agent that is awaited"
        )
    return space.agent(name)


def owner_name(owner: Any) -> str | None:
    """An application's id for a person, which is often a number or a UUID, as an owner."""
    return str(owner) if type(owner) in (int, UUID) else cast(str | None, owner)


def version(info: SessionInfo) -> str:
    """Differs after each rebuild, and for another session of the same name."""
    return info.rebuilt.id if info.rebuilt else info.id


def has_aged(info: SessionInfo, held: str | None = None) -> bool:
    """Whether retention has taken old turns off the session, since the version `held`."""
    return bool(info.rebuilt and info.rebuilt.mode == "retention" and info.rebuilt.id != held)


def digest(value: Any) -> str:
    """A short name for a JSON value."""
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def decoding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a model's settings that go in a session's set-up. The rest may hold a key."""
    return {name: settings[name] for name in _DECODING if settings.get(name) is not None}
