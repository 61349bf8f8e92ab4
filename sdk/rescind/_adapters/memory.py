"""All that `memory=` does, in no framework's terms.

An adapter calls `recall` before each call of its model, and `memorize` when a run ends. The recall
also puts the user's turn in a queue in the ledger, which is worked off in the background.
"""

import logging
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from rescind._client import background
from rescind._client.background import blocking as blocking
from rescind._handles.agent import Session
from rescind._memorizing.backlog import work_off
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
        if chat.owner is not None:
            work_off(chat.agent._channel, self._settings.model or own, chat.owner)
        elif not self._warned:
            self._warned = True
            logging.getLogger("rescind").warning("a thread has no owner, so it is not memorized")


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
