"""What every protocol has."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rescind_schema import messages
from rescind_schema.messages import Message
from rescind_schema.messages.dialects.dialect import Part
from rescind_services.replay.backend import CannotGenerate, Reply, Request
from rescind_services.replay.transcript import assistant


class Protocol(NamedTuple):
    """How one API is spoken.

    Attributes:
        path: Where requests go, under the API's URL.
        write: Makes the body of a request, all but its model.
        read: Reads the body of the answer. It raises what Python raises if that is malformed.
        optional: The parameters that a request does without if its model refuses them.
    """

    path: str
    write: Callable[[Request], Part]
    read: Callable[[Any, Request], Reply]
    optional: tuple[str, ...]


def joined(turn: list[Message]) -> Message:
    """A turn's words and calls, as one chat message."""
    words = "\n".join(filter(None, map(messages.said, turn)))
    return assistant(words, [call for message in turn for call in messages.calls(message)])


def cost_of(prompt: int | None, cached: int | None, made: int | None) -> dict[str, Any]:
    """The fields of a `Reply` that count tokens."""
    prompt, cached, made = (int(count or 0) for count in (prompt, cached, made))
    return {"prompt_tokens": prompt, "reused": cached, "computed": max(prompt - cached, 0) + made}


def check(*, refused: bool) -> None:
    """Raise if the model would not answer."""
    if refused:
        raise CannotGenerate("the model, or its provider's filter, refused to answer")
