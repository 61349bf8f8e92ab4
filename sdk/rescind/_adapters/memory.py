"""All that `memory=` does, in no framework's terms.

An adapter calls `recall` before each call of its model, and `memorize` when a run ends. The recall
also puts the user's turn in a queue in the ledger, and memorizing works that queue off in the
background. So whatever a crash or a failing model leaves undone, any process can do later.
"""

import logging
import time
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from rescind._client import background
from rescind._client.background import blocking as blocking
from rescind._client.channel import Channel
from rescind._handles.agent import Session
from rescind._memorizing.facts import commit_once, memorize_run
from rescind.models import Model
from rescind.prompt import render
from rescind_schema import limits, messages
from rescind_schema.api import queries
from rescind_schema.errors import Invalid
from rescind_schema.stored.vocabulary import MEMORIES, Kind

_KINDS = sorted(MEMORIES - {Kind.LESSON})
#: Of a long message, so much of its start and of its end is searched for. The rest is pasted text.
_QUERY_CHARACTERS = 500
_RUNS_REMEMBERED = 4096
#: How many seconds pass between looks for what other processes have left undone.
_SWEEP_SECONDS = 300.0
#: A run is given up once it has failed so often with others succeeding in between.
_STRIKES = 6

_log = logging.getLogger("rescind")


@dataclass(frozen=True, kw_only=True)
class Memory:
    """How an adapter gives its agent long-term memory. `memory=True` stands for the defaults.

    Before each answer the model is shown what is recalled for the user's message. After the run,
    what the user said is memorized in the background.
    """

    model: Model | None = None
    """The chat model that memorizes. By default, the agent's own."""
    limit: int = 8
    """The most records to show. Half of the places are kept for the owner's own."""
    max_tokens: int = 1000
    """The most tokens that they may take in the prompt."""
    remember: bool = True
    """False only recalls, and needs no owner."""

    def __post_init__(self) -> None:
        if self.model is not None and not callable(self.model):
            raise Invalid(
                "model takes a callable from messages to a message, such as a ChatEndpoint or a "
                "LangChain model's `invoke`"
            )
        if type(self.limit) is not int or not 1 <= self.limit <= limits.PAGE_ITEMS:
            raise Invalid(f"limit must be from 1 to {limits.PAGE_ITEMS}, not {self.limit!r}")
        render([], self.max_tokens)

    @staticmethod
    def wait(timeout: float = background.PATIENCE) -> bool:
        """Wait for this process's memorizing, as closing a ledger does.

        Args:
            timeout: The most seconds to wait.

        Returns:
            Whether all is done. What is not stays in the ledger's queue.
        """
        return background.finish(timeout)


class Shown(NamedTuple):
    """`text` goes before the words of the message at `place`, in this request only.

    All before that message is as it was in the last request, so a provider's cache still holds.
    """

    place: int
    text: str


class _Trouble(NamedTuple):
    """How often a run has failed, how often that was its own fault, and when it last did."""

    failures: int
    strikes: int
    successes: int


def attach(memory: bool | Memory | None, *, owned: bool) -> "Recollection | None":
    """What an adapter makes of its `memory=`. `owned` says whether it was given an owner."""
    if memory is None or memory is False:
        return None
    if not isinstance(settings := Memory() if memory is True else memory, Memory):
        raise Invalid(f"memory takes True or a rescind.Memory, not a {type(memory).__name__}")
    if settings.remember and not owned:
        raise Invalid(
            "memory needs an owner, or what one user says would be recalled for all the others; "
            "give owner=, or memory=rescind.Memory(remember=False)"
        )
    return Recollection(settings)


class Recollection:
    """One adapter's memory. Threads may share it."""

    def __init__(self, settings: Memory) -> None:
        self._settings = settings
        #: By session: what its run under way asked, and what it was shown.
        self._shown: OrderedDict[str, tuple[tuple[str, str], str]] = OrderedDict()
        self._next_sweep = 0.0
        self._troubles: dict[str, _Trouble] = {}
        self._successes = 0
        self._warned = False

    def recall(self, chat: Session, prompt: Sequence[Any]) -> Shown | None:
        """What to show with a prompt, whose latest message from the user has been recorded.

        A run's first step asks the ledger, and its later steps show the same.
        """
        place, said = _latest_from_user(prompt)
        if place < 0:
            return None
        asked = chat._reading.at, said
        earlier, text = self._shown.pop(chat.id, (None, ""))
        if earlier != asked or place == len(prompt) - 1:
            found = chat._channel.send(
                queries.Recall,
                query=said,
                limit=self._settings.limit,
                kinds=_KINDS,
                mix="balanced",
                to_memorize=self._settings.remember,
            )
            text = render(found, self._settings.max_tokens)
        self._shown[chat.id] = asked, text
        with suppress(KeyError):
            while len(self._shown) > _RUNS_REMEMBERED:
                self._shown.popitem(last=False)
        return Shown(place, text) if text else None

    def memorize(self, chat: Session, own: Model) -> None:
        """End a run. It returns at once, and `own` is the agent's model."""
        self._shown.pop(chat.id, None)
        if not self._settings.remember:
            return
        if chat.owner is None:
            if not self._warned:
                self._warned = True
                _log.warning("a conversation has no owner, so nothing of it is memorized")
            return
        writer, model = chat.agent._channel, self._settings.model or own
        self._submit(writer, model, chat.owner)
        if time.monotonic() >= self._next_sweep:
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS
            sweep = partial(self._sweep, writer, model)
            background.submit(writer.backend, (writer.space, writer.agent), sweep)

    def _submit(self, writer: Channel, model: Model, owner: str) -> None:
        """One owner's turns are read in order, so that a change finds what it changes."""
        work = partial(self._read, writer, model, owner)
        background.submit(writer.backend, (writer.space, writer.agent, owner), work)

    def _sweep(self, writer: Channel, model: Model) -> None:
        for owner in {run.turns[0].owner for run in writer.send(queries.ListUnread)}:
            if owner is not None:
                self._submit(writer, model, owner)

    def _read(self, writer: Channel, model: Model, owner: str) -> None:
        """The queue is asked before each run, since a turn may be erased while another is read."""
        while runs := writer.send(queries.ListUnread, owner=owner):
            # One that fails twice lets the next have a go, since the fault may be its own.
            run = min(runs, key=lambda run: self._trouble(run).failures // 2)
            try:
                if memorize_run(writer, model, run).unreadable:
                    raise Invalid("the model's answer was not the JSON that it was asked for")
            except Exception:
                if not self._give_up(writer, run):
                    raise
            else:
                self._successes += 1
            self._troubles.pop(run.turns[0].id, None)

    def _trouble(self, run: queries.Unread) -> _Trouble:
        return self._troubles.get(run.turns[0].id, _Trouble(0, 0, self._successes))

    def _give_up(self, writer: Channel, run: queries.Unread) -> bool:
        """Count a failure. While the model fails on everything, no run is to blame."""
        failures, strikes, successes = self._trouble(run)
        strikes += successes < self._successes
        self._troubles[run.turns[0].id] = _Trouble(failures + 1, strikes, self._successes)
        for turn in run.turns if strikes >= _STRIKES else ():
            _log.warning("%s is not memorized: the model keeps failing on it alone", turn.id)
            commit_once(writer, [], queries.key_of("memorize", turn.id))
        return strikes >= _STRIKES


def _latest_from_user(prompt: Sequence[Any]) -> tuple[int, str]:
    """Its place, or -1, and what to search for."""
    for place in reversed(range(len(prompt))):
        pieces = messages.split(messages.as_dict(prompt[place]))
        if own := [piece for piece in pieces if messages.role(piece) == "user"]:
            said = "\n".join(map(messages.said, own))
            if len(said) > 2 * _QUERY_CHARACTERS:
                said = f"{said[:_QUERY_CHARACTERS]} {said[-_QUERY_CHARACTERS:]}"
            return place, said
    return -1, ""
