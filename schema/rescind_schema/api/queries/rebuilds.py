"""What a rebuild needs to know."""

from typing import Any, ClassVar

from rescind_schema.api.records import Reply
from rescind_schema.api.requests import Caller, Query
from rescind_schema.fields import Count, Name, Ref
from rescind_schema.values import check_json


class Outside(Reply, frozen=True, kw_only=True, tag="input"):
    """An outside input to keep; without a message, a read."""

    id: str
    message: dict[str, Any] | None = None


class Run(Reply, frozen=True, kw_only=True, tag="run"):
    """A stretch in which the model had the word.

    Attributes:
        turns: How many turns it made, and how many of them were replies rather than tool calls.
        unfinished: It had not yet replied after its last call, so the new run stops at the same
            length.
        waiting: Its last call was still waiting for a result, and the new one's will be too.
        drafts: For the operator: what it said the first time.
    """

    turns: int
    replies: int
    unfinished: bool = False
    waiting: bool = False
    drafts: list[dict[str, Any]] = []


class Plan(Reply, frozen=True, kw_only=True):
    """How to rebuild a session.

    Attributes:
        prefix: The messages before the first tainted turn.
        unanswered: The prefix's calls whose results were not kept: positions of the message and of
            the call.
        dialect: The format of the session's messages.
    """

    version: str
    prefix: list[dict[str, Any]]
    unanswered: list[tuple[int, int]]
    steps: list[Outside | Run]
    dialect: str = "chat"


class PlanRebuild(Query[Plan | None], frozen=True, kw_only=True):
    """How to rebuild a session. None if it is not tainted.

    Attributes:
        until: Rebuild only as far as the exchange in which this record was written. The session
            then stays tainted.
    """

    caller: ClassVar[Caller] = Caller.ANYONE
    until: Ref | None = None


class Recording(Reply, frozen=True, kw_only=True):
    turn: str
    content: Any
    error: bool = False


class Shadow(Query[Recording | None], frozen=True, kw_only=True):
    """The result that a tainted session got for a call, if it may be replayed."""

    caller: ClassVar[Caller] = Caller.ANYONE
    tool: Name
    arguments: Any = None
    occurrence: Count = 0

    def __post_init__(self) -> None:
        check_json(self.arguments, "arguments")


class Recipe(Reply, frozen=True, kw_only=True):
    """What a quarantined memory is rebuilt from.

    Attributes:
        notes: What the sources say, for a model to summarise. Empty if no model is needed.
    """

    sources: list[str]
    notes: list[str]


class PlanMemory(Query[Recipe | None], frozen=True, kw_only=True):
    """How to rebuild a quarantined memory. None if it cannot be, or not yet.

    Attributes:
        healing: For a healing, which has rebuilt the memory's sessions only as far as it.
    """

    record: Ref
    healing: bool = False
