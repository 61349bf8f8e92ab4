"""Revising and rebuilding sessions, and rebuilding memories."""

from typing import Annotated, Any, ClassVar

from msgspec import Meta

from rescind_schema import limits, messages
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
        notes: The places of the inputs that the application wrote or added to, having seen the
            earlier turns. One that is also in `summaries` is a summary if a turn has been removed.
        effects: Effects for the tools of ungated calls, where the space has not declared them.
        source: Labels the model's new turns with the one of several agents that was speaking.
        held: `turns` is a whole history with this `read_at`, from before a rebuild. Only what the
            application has changed in it is carried over to the transcript.
        partial: With `held`: `turns` may lack other agents' work, so only edits are carried over.
        check_only: Refuse a history that has a turn which was taken back, and store nothing.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    turns: list[Turn]
    after: Ref | None = None
    version: Label | None = None
    summaries: list[Count] | None = None
    notes: list[Count] = []
    source: Name | None = None
    effects: dict[Name, Effect] = {}
    held: Ref | None = None
    partial: bool = False
    check_only: bool = False


class Kept(Input, frozen=True, kw_only=True, tag="kept"):
    """An outside input or a read from the old timeline, with the `origins` that the plan gave."""

    id: Ref
    origins: list[Ref] = []


class Summarised(Input, frozen=True, kw_only=True, tag="summarised"):
    """New words for a summary, from the `sources` that the plan gave."""

    id: Ref
    sources: list[Ref]
    text: str


class Generated(Input, frozen=True, kw_only=True, tag="generated"):
    """A new message of the model. It is in the name of the agent whose `run` it belongs to."""

    message: dict[str, Any]
    run: Ref | None = None

    def __post_init__(self) -> None:
        messages.check(self.message)


class Shadowed(Input, frozen=True, kw_only=True, tag="shadowed"):
    """The answer to a call that was not really run.

    Attributes:
        replays: The old turn whose place it takes. It, `action` and `origins` are from its
            recording.
        read: If a `read` tool was run for it: the records that the tool was handed.
    """

    message: dict[str, Any]
    outcome: Outcome = Outcome.WITHHELD
    replays: Ref | None = None
    action: Ref | None = None
    origins: list[Ref] = []
    read: list[Ref] = []

    def __post_init__(self) -> None:
        messages.check(self.message)


class Delegated(Input, frozen=True, kw_only=True, tag="delegated"):
    """A call that is answered only once the agent that it goes to has been rebuilt.

    Attributes:
        call: The call's id.
        action: The old action whose place it takes.
    """

    call: str
    action: Ref


class CommitRebuild(Command[Rebuilt | None], frozen=True, kw_only=True):
    """Put a new suffix on a session's clean prefix. None means that the plan is out of date.

    Attributes:
        stop: The step of the plan that waits for another session. The rest stays tainted.
    """

    caller: ClassVar[Caller] = Caller.ANYONE
    version: Label
    suffix: list[Kept | Summarised | Generated | Shadowed | Delegated]
    stop: Ref | None = None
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


class ClaimRebuild(Command[bool], frozen=True, kw_only=True):
    """Tell other workers that one is rebuilding a session or a memory. False if another is.

    Attributes:
        worker: A random name. The same worker may claim again, to go on for longer.
        seconds: How long the claim holds. 0 gives it up.
    """

    id: Ref
    worker: Name
    seconds: Annotated[float, Meta(ge=0, le=limits.LEASE_SECONDS)]
