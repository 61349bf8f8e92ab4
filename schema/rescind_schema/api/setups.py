"""How a session's turns were made, so that a worker can make them again."""

import datetime
from typing import Any, Literal

from rescind_schema.api.records import Reply
from rescind_schema.fields import Count, Label, Name
from rescind_schema.values import check_json


class Setup(Reply, frozen=True, kw_only=True, omit_defaults=True):
    """What a model is given beside a session's messages."""

    model: Label
    """The model's name, as its provider or server knows it."""
    instructions: str = ""
    """The system prompt, where it is not one of the session's turns."""
    tools: list[dict[str, Any]] = []
    """The tools' schemas, in the form of OpenAI's or Anthropic's API."""
    decoding: dict[str, Any] = {}
    """The request's other parameters, under the provider's own names, such as `temperature`,
    `max_tokens`, `seed`, `reasoning` or `thinking`."""
    date: datetime.date | None = None
    """The day that the model's chat template took for today."""
    dialect: Name | None = None
    """The format of the session's messages, for when they do not show it themselves."""
    api: Literal["chat", "responses", "anthropic", "gemini"] | None = None
    """The API through which the model was asked."""
    output: dict[str, Any] | None = None
    """The form that its replies had to have: a `name`, a JSON `schema`, and whether `strict`."""
    shown: Count | None = None
    """The model was shown only so many of the last messages."""
    private: bool = False
    """The application changed the prompt in ways that the session does not hold."""

    def __post_init__(self) -> None:
        check_json(self.tools, "tools")
        check_json(self.decoding, "decoding")
        check_json(self.output, "output")


class PlacedSetup(Setup, frozen=True, kw_only=True):
    """A set-up, and the place in its session from which it holds."""

    agent: str | None = None
    """The agent that recorded it."""
    inputs: int = 0
    """How many user's and system turns come before it, not counting those taken back."""
    results: int | None = None
    """How many tools' results lie between the last of those and it. None if it holds only from the
    next user's or system turn."""
