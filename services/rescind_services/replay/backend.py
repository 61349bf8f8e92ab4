"""What a worker asks of a model, and what it gets back. Nothing here needs torch."""

import datetime
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from rescind_schema.errors import Invalid, Unavailable
from rescind_schema.messages import Message, in_dialect

Mode = Literal["exact", "drafted"]
#: What became of a model's cache of a session's tainted turns. docs/replay.md defines each.
Fate = Literal["zeroed", "dropped", "abandoned", "not held", "out of reach"]

DEFAULT_BATCH = 8
DEFAULT_CACHE_BYTES = 2 << 30


class CannotGenerate(Invalid):
    """The model cannot answer this prompt, and asking again will not help.

    The message is stored in the ledger, so it never quotes the prompt.
    """


class LacksModel(CannotGenerate):
    """The session was made with a model that this back end does not have."""

    def __init__(self, model: str) -> None:
        super().__init__(
            f"it waits for a worker that has its model, {model}; "
            "to rebuild it with another, give `rescind replay` --any-model"
        )


class DeviceFault(Unavailable):
    """The device has failed, and will not work again in this process."""


class SessionKey(NamedTuple):
    """Whose cache it is: a space's name and a session's id."""

    space: str
    id: str


@dataclass(frozen=True)
class Decoding:
    """How a turn's tokens are chosen.

    Attributes:
        max_new_tokens: The longest turn, thinking included.
        temperature: Zero is greedy.
        seed: For sampling.
        options: Other parameters, under the provider's names. A back end takes those that it knows.
        date: The day that a chat template takes for today. By default it is today.
    """

    max_new_tokens: int = 4096
    temperature: float = 0.0
    seed: int = 0
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    date: datetime.date | None = None

    def __post_init__(self) -> None:
        if self.max_new_tokens < 1:
            raise Invalid(f"max_new_tokens must be 1 or more, not {self.max_new_tokens}")
        if not (math.isfinite(self.temperature) and self.temperature >= 0):
            raise Invalid(f"temperature must be 0 or more, not {self.temperature}")

    def chosen(self, *names: str) -> dict[str, Any]:
        """Those of `options` that are named. An agent wrote them, so none is passed on unasked."""
        return {name: self.options[name] for name in names if name in self.options}

    def switches(self) -> dict[str, Any]:
        """The variables of a chat template that turn thinking up or down."""
        given = self.options.get("chat_template_kwargs")
        given = {**self.options, **(given if isinstance(given, dict) else {})}
        return {n: given[n] for n in ("enable_thinking", "reasoning_effort") if n in given}


@dataclass(frozen=True)
class Request:
    """One model turn to produce.

    Attributes:
        messages: The prompt, in any dialect.
        session: Whose cache to use. Without one, nothing of the prompt is kept afterwards.
        decoding: How the tokens are chosen.
        draft: The turn that stood here before. It can change how soon the answer comes, never what
            it is.
        tools: The tools' schemas, in OpenAI's or Anthropic's form.
        model: The model that has to answer. By default, the back end's own.
        dialect: The format of the session's messages.
        rebuild: The prompt comes from the ledger, and so holds nothing that was taken back.
        api: The API through which the session's agent asks, if that is known.
        as_recorded: The agent has always asked with this model, and these instructions and tools.
    """

    messages: Sequence[Message]
    session: SessionKey | None = None
    decoding: Decoding = field(default_factory=Decoding)
    draft: Message | None = None
    tools: Sequence[dict[str, Any]] = ()
    model: str | None = None
    dialect: str = "chat"
    rebuild: bool = False
    api: str | None = None
    as_recorded: bool = False


@dataclass(frozen=True)
class Reply:
    """A model turn and its cost in tokens.

    Attributes:
        message: Its words and calls, as one of OpenAI's chat messages, without any thinking.
        tokens: The turn's tokens, if the back end sees them.
        prompt_tokens: The length of the prompt.
        reused: How many of those were found in the cache.
        computed: How many tokens went through the model, refused drafts included.
        truncated: It ran into `max_new_tokens`, or the end of the model's context.
        native: The turn as its provider wrote it, if that is in the session's dialect. It has the
            sealed thinking that the provider wants back.
    """

    message: Message
    tokens: tuple[int, ...] = ()
    prompt_tokens: int = 0
    reused: int = 0
    computed: int = 0
    truncated: bool = False
    native: Sequence[Message] = ()

    def turn(self, dialect: str) -> list[Message]:
        """The messages to store in a session of this dialect."""
        return list(self.native) or in_dialect(dialect, self.message)


class Backend(Protocol):
    """A model that many threads may call at once."""

    @property
    def name(self) -> str:
        """The model that answers a request which names none."""

    @property
    def mode(self) -> str:
        """How it makes turns, for the certificate."""

    @property
    def batch(self) -> int:
        """How many calls at once it has use for."""

    def generate(self, request: Request) -> Reply:
        """Raises `LacksModel` before it shows the prompt to any model but the one named."""

    def resident(self) -> list[SessionKey]:
        """The sessions of which something is held."""

    def retain(
        self, session: SessionKey, messages: Sequence[Message], tools: Sequence[Any] = ()
    ) -> Fate | None:
        """Get rid of what is held of a session beyond these, its opening messages, and say how."""

    def close(self) -> None:
        """Get rid of all that is held."""
