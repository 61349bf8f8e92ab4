"""What `memorize` and `extract` need to know of a session's turns."""

from collections.abc import Mapping
from typing import Any

from rescind_schema import messages
from rescind_schema.api.records import Record


def role_of(turn: Record) -> str:
    """A tool's result is `tool` in every format, though Anthropic's sends it as the user's."""
    return messages.role(turn.message or {}) or "assistant"


def line_of(turn: Record) -> str:
    return f"{role_of(turn)}: {turn.text}"


def only_in(context: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """The scope that binds a memory to the context in which it was said."""
    return {"allow": context} if context else None
