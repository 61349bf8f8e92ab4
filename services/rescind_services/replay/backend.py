"""What a worker asks of a model, and what it gets back. Nothing here needs torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from rescind_schema.errors import Invalid
from rescind_schema.messages import Message

Mode = Literal["exact", "drafted"]

DEFAULT_BATCH = 8
DEFAULT_CACHE_BYTES = 2 << 30


class CannotGenerate(Invalid):
    """The model cannot answer this prompt, and asking again will not help.

    The message is stored in the ledger, so it never quotes the prompt.
    """


class SessionKey(NamedTuple):
    space: str
    id: str


@dataclass(frozen=True)
class Decoding:
    """How a turn's tokens are chosen. A temperature of zero is greedy."""

    max_new_tokens: int = 256
    temperature: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.max_new_tokens < 1:
            raise Invalid(f"max_new_tokens must be 1 or more, not {self.max_new_tokens}")
        if not (math.isfinite(self.temperature) and self.temperature >= 0):
            raise Invalid(f"temperature must be 0 or more, not {self.temperature}")


@dataclass(frozen=True)
class Request:
    """One model turn to produce.

    Without a `session`, nothing of the prompt is kept afterwards. `draft` is the turn that stood
    here before: it can change how soon the answer comes, never what it is.
    """

    messages: Sequence[Message]
    session: SessionKey | None = None
    decoding: Decoding = Decoding()
    draft: Message | None = None
    tools: Sequence[dict[str, Any]] = ()


@dataclass(frozen=True)
class Reply:
    """A model turn and its cost in tokens.

    `reused` were found in the cache. `computed` went through the model, refused drafts included.
    """

    message: Message
    tokens: tuple[int, ...] = ()
    prompt_tokens: int = 0
    reused: int = 0
    computed: int = 0
    truncated: bool = False


class Backend(Protocol):
    """A model that many threads may call at once."""

    @property
    def name(self) -> str: ...

    @property
    def mode(self) -> str: ...

    @property
    def batch(self) -> int:
        """How many calls at once it has use for."""

    def generate(self, request: Request) -> Reply: ...

    def resident(self) -> list[SessionKey]:
        """The sessions of which something is held."""

    def retain(
        self, session: SessionKey, messages: Sequence[Message], tools: Sequence[Any] = ()
    ) -> None:
        """Destroy whatever is held of a session beyond these, its opening messages."""

    def close(self) -> None: ...
