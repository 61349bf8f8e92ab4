"""An adapter's handle on its space, and the version of a session that a run holds."""

import hashlib
from collections.abc import Mapping
from typing import Any, cast
from uuid import UUID

from rescind._handles.agent import Agent
from rescind._handles.space import Space
from rescind_schema.api.records import SessionInfo
from rescind_schema.errors import Invalid
from rescind_schema.values import canonical

#: How often a rebuild or a model call starts again because the session changed under it.
ATTEMPTS = 5
_DECODING = ("temperature", "top_p", "max_tokens", "seed", "reasoning_effort")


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


def is_current(info: SessionInfo, held: str | None) -> bool:
    """Whether the messages of that version of a session may still be used."""
    return not info.tainted and version(info) == held


def version(info: SessionInfo) -> str:
    """Differs after each rebuild, and for another session of the same name."""
    return info.rebuilt.id if info.rebuilt else info.id


def digest(value: Any) -> str:
    """A short name for a JSON value."""
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def decoding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a model's settings that go in a session's set-up. The rest may hold a key."""
    return {name: settings[name] for name in _DECODING if settings.get(name) is not None}
