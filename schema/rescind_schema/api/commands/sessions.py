"""Sessions and their turns."""

from datetime import datetime
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from rescind_schema import limits, messages
from rescind_schema.api.commands.seals import NewSeal
from rescind_schema.api.records import Record, Reply, SessionInfo
from rescind_schema.api.requests import Caller, Command, Input, Linked
from rescind_schema.api.setups import Setup
from rescind_schema.errors import Invalid
from rescind_schema.fields import Count, Label, Name, Ref, Reference
from rescind_schema.stored.scope import Context
from rescind_schema.stored.vocabulary import Effect, Outcome
from rescind_schema.values import check_instant, check_json


class OpenSession(Linked[SessionInfo], frozen=True, kw_only=True):
    """Start a session, or return the one that has this name.

    Attributes:
        reference: The application's own name for the session, which messages to subscribers carry.
            It outlives erasure.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    name: Label
    owner: Label | None = None
    context: Context | None = None
    reference: Reference | None = None

    def __post_init__(self) -> None:
        check_json(self.context, "context")


class Admit(Command[SessionInfo], frozen=True, kw_only=True):
    """Let another agent write in a session, with its own rights and trust."""

    caller: ClassVar[Caller] = Caller.ANYONE
    guest: Name


class TakeStamp(Linked[str], frozen=True, kw_only=True):
    """A short string with no content that stands for a session as it is now.

    Send it with the session's words. Whoever records them passes it as `stamp`.
    """

    caller: ClassVar[Caller] = Caller.AGENT


class Turn(Input, frozen=True, kw_only=True):
    """One message to append to a session.

    Attributes:
        action: For a tool's result, when the gate was asked before the call was added: the action
            that it recorded, or that the call was `withheld`. Otherwise the call is recorded as
            ungated.
    """

    message: dict[str, Any]
    parents: tuple[Ref, ...] = ()
    action: Ref | None = None
    withheld: bool = False

    def __post_init__(self) -> None:
        messages.check(self.message)
        if (self.action or self.withheld) and len(messages.results(self.message)) != 1:
            raise Invalid("`action` and `withheld` are for a message with one tool's result")


class AddTurns(Linked[list[Record]], frozen=True, kw_only=True):
    """Append messages to a session, all or none.

    Attributes:
        after: Add them only if this is still the session's last turn, or the session's own id and
            it has no turns. Otherwise the reply is empty.
        effects: Effects for the tools of ungated calls, where the space has not declared them.
        source: Labels the model's turns with the one of several agents that was speaking.
        setup: How the model was called for these turns, as for `record_setup`.
        outcomes: By a call's id, what its result here settles its action as.
        seal: A key to issue for a state that holds these turns, as with `issue_seal`.
        shown: The model was shown only so many of the last messages, as a rebuild will show it.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    turns: Annotated[list[Turn], Meta(max_length=limits.TRANSACTION_RECORDS)]
    after: Ref | None = None
    source: Name | None = None
    shown: Count | None = None
    effects: dict[Name, Effect] = {}
    setup: Setup | None = None
    outcomes: dict[str, Outcome] = {}
    seal: NewSeal | None = None


class Rewind(Command[list[Record]], frozen=True, kw_only=True):
    """Take the last turns off a session, and return them. They are not revoked.

    Without `turns` the session starts again from nothing, which also ends a taint.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    turns: Annotated[int, Meta(ge=1, lt=2**62)] | None = None


class Imported(Reply, frozen=True, kw_only=True):
    """What an import added."""

    sessions: int = 0
    """How many sessions were started."""
    turns: int = 0
    """How many turns were added."""
    actions: int = 0
    """How many tool calls were recorded."""


class ImportTranscript(Command[Imported], frozen=True, kw_only=True):
    """Record a past conversation, with its tool calls as ungated history.

    Attributes:
        effects: Effects for this conversation's tools that the space has not declared.
        speakers: For each message, the agent that wrote it, if that is not `writer`. A user's
            message that has a speaker is a peer's, and is exposed to all that came before it.
        times: For each message, when it was written, if that is known.
    """

    writer: Name
    name: Label
    messages: list[dict[str, Any]]
    owner: Label | None = None
    effects: dict[Name, Effect] = {}
    failed_prefix: Label | None = None
    dry_run: bool = False
    speakers: list[Name | None] = []
    times: list[datetime | None] = []

    def __post_init__(self) -> None:
        if {len(self.speakers), len(self.times)} - {0, len(self.messages)}:
            raise Invalid("`speakers` and `times` must have one item for each message, or none")
        for time in self.times:
            check_instant(time, "a message's time")
        for position, message in enumerate(self.messages, 1):
            try:
                messages.check(message)
            except Invalid as error:
                raise Invalid(f"message {position}: {error}") from None
