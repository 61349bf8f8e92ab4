"""Revising and rebuilding sessions, and rebuilding memories."""

from typing import Any, ClassVar

from rescind_schema import messages
from rescind_schema.api.commands.sessions import Turn
from rescind_schema.api.records import Rebuilt, Record, Reply
from rescind_schema.api.requests import Caller, Command, Input, Linked
from rescind_schema.fields import Count, Label, Name, Ref, Remark
from rescind_schema.stored.rows import Certificate
from rescind_schema.stored.vocabulary import Effect, Outcome


class Revised(Reply, frozen=True, kw_only=True):
    """A session after a revision.

    Attributes:
        version: For the next revision's `version`.
        turns: The id of each message's turn.
    """

    version: str
    turns: list[str]


class Revise(Linked[Revised | None], frozen=True, kw_only=True):
    """Make these messages a session's transcript, keeping the turns of those that it has already.

    Attributes:
        after: Leave the transcript as it is up to this turn, and let `turns` be the rest. The reply
            is None unless the session still has the `version` of the revision that gave this id.
        summaries: The places in `turns` of the new messages that stand for removed ones. By
            default, each one that might.
        effects: Effects for the tools of ungated calls, where the space has not declared them.
        source: Labels the model's new turns with the one of several agents that was speaking.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    turns: list[Turn]
    after: Ref | None = None
    version: Label | None = None
    summaries: list[Count] | None = None
    source: Name | None = None
    effects: dict[Name, Effect] = {}


class Kept(Input, frozen=True, kw_only=True, tag="kept"):
    """An outside input or a read from the old timeline."""

    id: Ref


class Generated(Input, frozen=True, kw_only=True, tag="generated"):
    message: dict[str, Any]

    def __post_init__(self) -> None:
        messages.check(self.message)


class Shadowed(Generated, frozen=True, kw_only=True, tag="shadowed"):
    """The answer to a call that was not really run.

    Attributes:
        replays: The old turn whose result this repeats.
    """

    outcome: Outcome = Outcome.WITHHELD
    replays: Ref | None = None


class CommitRebuild(Command[Rebuilt | None], frozen=True, kw_only=True):
    """Put a new suffix on a session's clean prefix. None means that the plan is out of date."""

    caller: ClassVar[Caller] = Caller.ANYONE
    version: Label
    suffix: list[Kept | Generated | Shadowed]
    certificate: Certificate = Certificate()


class RebuildMemory(Command[Record | None], frozen=True, kw_only=True):
    """Replace a quarantined memory by one from clean sources. None if those have changed.

    Attributes:
        healing: The healing that asked for it. If the memory comes out the same, that clears it.
    """

    record: Ref
    sources: tuple[Ref, ...]
    text: str | None = None
    healing: Ref | None = None


class FailRebuild(Command[None], frozen=True, kw_only=True):
    """Record why a session could not be rebuilt."""

    cause: Remark
