"""What an adapter needs at the start of a run."""

from typing import Annotated, Any, ClassVar

from msgspec import Meta

from rescind_schema import limits
from rescind_schema.api.records import Reply, SessionInfo
from rescind_schema.api.requests import Caller, Linked
from rescind_schema.fields import Count, Label, Name, Ref


class Resumed(Reply, frozen=True, kw_only=True):
    """A session as a run finds it.

    Attributes:
        messages: Its transcript, or None if it is tainted.
        outdated: Messages of the version `held` may hold what was taken back since.
        just_rebuilt: It has taken no turn since its latest rebuild.
        tools: The declarations of those of the tools asked for that the space has declared.
    """

    session: SessionInfo
    messages: list[dict[str, Any]] | None
    outdated: bool
    just_rebuilt: bool
    tools: dict[str, dict[str, Any]]


class Resume(Linked[Resumed], frozen=True, kw_only=True):
    """Open a session as `open_session` does, and read it.

    Attributes:
        held: The `read_at` of messages that the caller has kept. By default, the session's first.
        last: Only this many of the last messages.
        tools: The names of tools whose declarations the caller needs.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    name: Label
    owner: Label | None = None
    held: Ref | None = None
    last: Count | None = None
    tools: Annotated[list[Name], Meta(max_length=limits.TRANSACTION_RECORDS)] = []
