"""Requests that may change a space."""

from datetime import datetime
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from rescind_schema import limits, messages
from rescind_schema.errors import Invalid
from rescind_schema.records import Grant, Rebuilt, Receipt, Record, Repair, Reply, SessionInfo
from rescind_schema.requests import Caller, Command, Input
from rescind_schema.rows import Certificate
from rescind_schema.scope import Context, Scope
from rescind_schema.values import Fraction, Label, Name, Ref, check_instant, check_json
from rescind_schema.words import MEMORIES, Effect, Isolation, Kind, Outcome, Risk

Lease = Annotated[float, Meta(gt=0, le=limits.LEASE_SECONDS)]
Remark = Annotated[str, Meta(max_length=64 * limits.KIB)]


class SetTrust(Command[None], frozen=True, kw_only=True):
    """Set the authority of a source."""

    source: Name
    authority: Fraction


class DeclareTool(Command[None], frozen=True, kw_only=True):
    """Say what a tool does to the world."""

    name: Name
    effect: Effect = Effect.IRREVERSIBLE
    needs_grant: bool = False
    risk: Risk = Risk.LOW


class Enrol(Command[None], frozen=True, kw_only=True):
    """Set an agent's rights. What is left out stays as it is."""

    name: Name
    roles: tuple[Name, ...] | None = None
    sources: tuple[Name, ...] | None = None
    risk: Risk | None = None
    isolation: Isolation | None = None


class SetPolicy(Command[dict[str, Any]], frozen=True, kw_only=True):
    """Set the space's thresholds, and return them all. What is left out stays as it is."""

    default_trust: Fraction | None = None
    min_confidence: Fraction | None = None
    min_authority: Fraction | None = None
    mature_authority: Fraction | None = None
    strict: bool | None = None
    lease_seconds: Lease | None = None
    #: 0 keeps records for ever.
    retention_seconds: Annotated[float, Meta(ge=0, le=1e11)] | None = None


class Memory(Input, frozen=True, kw_only=True):
    """A record as its writer describes it."""

    text: str
    kind: Kind = Kind.BELIEF
    subject: Label | None = None
    attribute: Label | None = None
    value: Any = None
    owner: Label | None = None
    source: Name | None = None
    confidence: Fraction = 1.0
    parents: tuple[Ref, ...] = ()
    #: None inherits; an empty list asks for the whole space.
    readers: tuple[Name, ...] | None = None
    scope: Scope | None = None
    valid_from: datetime | None = None
    valid_until: datetime | None = None
    metadata: dict[str, Any] = {}
    replaces: Ref | None = None

    def __post_init__(self) -> None:
        if self.value is not None or self.metadata:
            check_json(self.value, "value")
            check_json(self.metadata, "metadata")
        if self.valid_from or self.valid_until:
            check_instant(self.valid_from, "valid_from")
            check_instant(self.valid_until, "valid_until")
        if self.valid_from and self.valid_until and self.valid_from >= self.valid_until:
            raise Invalid("valid_from must come before valid_until")
        if self.attribute and not self.subject:
            raise Invalid("an attribute needs a subject")


class Observe(Command[Record], frozen=True, kw_only=True):
    """Record something seen, without believing it."""

    caller: ClassVar[Caller] = Caller.AGENT
    memory: Memory

    def __post_init__(self) -> None:
        if self.memory.replaces:
            raise Invalid("an observation replaces nothing; revoke the old one instead")


class Remember(Command[list[Record]], frozen=True, kw_only=True):
    """Commit memories, all or none. In a transaction, stage them."""

    caller: ClassVar[Caller] = Caller.AGENT
    memories: Annotated[list[Memory], Meta(max_length=limits.TRANSACTION_RECORDS)]
    partial: bool = False

    def __post_init__(self) -> None:
        for memory in self.memories:
            if memory.kind not in MEMORIES:
                raise Invalid(f"kind '{memory.kind}' is not a memory; use observe, add or act")


class Begin(Command[str], frozen=True, kw_only=True):
    """Open a transaction, and return its id."""

    caller: ClassVar[Caller] = Caller.AGENT
    lease: Lease | None = None


class SlotRead(Input, frozen=True, kw_only=True):
    """What a transaction found in a slot. Its client keeps this, as the log may hold no names."""

    subject: Label
    attribute: Label
    owner: Label | None = None
    valid_at: datetime | None = None
    isolation: Isolation | None = None
    risk: Risk | None = None
    context: Context | None = None
    found: Ref | None = None

    def __post_init__(self) -> None:
        check_instant(self.valid_at, "valid_at")


class Validate(Command[list[Record]], frozen=True, kw_only=True):
    """Run a transaction's checks without committing it."""

    caller: ClassVar[Caller] = Caller.AGENT
    slots: tuple[SlotRead, ...] = ()


class Commit(Command[list[Record]], frozen=True, kw_only=True):
    """Commit a transaction."""

    caller: ClassVar[Caller] = Caller.AGENT
    slots: tuple[SlotRead, ...] = ()
    partial: bool = False


class Abort(Command[None], frozen=True, kw_only=True):
    """Take back all that a transaction staged."""

    caller: ClassVar[Caller] = Caller.AGENT


class OpenSession(Command[SessionInfo], frozen=True, kw_only=True):
    """Start a session, or return the one that has this name."""

    caller: ClassVar[Caller] = Caller.AGENT
    name: Label
    owner: Label | None = None
    context: Context | None = None

    def __post_init__(self) -> None:
        check_json(self.context, "context")


class Turn(Input, frozen=True, kw_only=True):
    message: dict[str, Any]
    parents: tuple[Ref, ...] = ()
    #: For a tool's result, when the gate was asked before the call was added: the action that it
    #: recorded, or that the call was `withheld`. Otherwise the call is recorded as ungated.
    action: Ref | None = None
    withheld: bool = False

    def __post_init__(self) -> None:
        messages.check(self.message)
        if (self.action or self.withheld) and len(messages.results(self.message)) != 1:
            raise Invalid("`action` and `withheld` are for a message with one tool's result")


class AddTurns(Command[list[Record]], frozen=True, kw_only=True):
    """Append messages to a session, all or none."""

    caller: ClassVar[Caller] = Caller.AGENT
    turns: Annotated[list[Turn], Meta(max_length=limits.TRANSACTION_RECORDS)]


class Rewind(Command[list[Record]], frozen=True, kw_only=True):
    """Take the last turns off a session, and return them. They are not revoked.

    Without `turns` the session starts again from nothing, which also ends a taint.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    turns: Annotated[int, Meta(ge=1, lt=2**62)] | None = None


class Imported(Reply, frozen=True, kw_only=True):
    """What an import added."""

    sessions: int = 0
    turns: int = 0
    actions: int = 0


class ImportTranscript(Command[Imported], frozen=True, kw_only=True):
    """Record a past conversation, with its tool calls as ungated history."""

    writer: Name
    name: Label
    messages: list[dict[str, Any]]
    owner: Label | None = None
    #: Effects for this conversation's tools that the space has not declared.
    effects: dict[Name, Effect] = {}
    failed_prefix: Label | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        for position, message in enumerate(self.messages, 1):
            try:
                messages.check(message)
            except Invalid as error:
                raise Invalid(f"message {position}: {error}") from None


class Decision(Reply, frozen=True):
    """The gate's answer. Only the caller who gets `run` may run the action, and must settle it."""

    action: Record
    run: bool
    #: The turn that already answers the call, if one does.
    turn: Record | None = None


class Act(Command[Decision], frozen=True, kw_only=True):
    """Ask the gate for an action, and record it. Name a `tool` or give a model's `call`."""

    caller: ClassVar[Caller] = Caller.AGENT
    tool: Name | None = None
    arguments: dict[str, Any] = {}
    call: dict[str, Any] | None = None
    basis: tuple[Ref, ...] | None = None
    #: Random for each try at running the action, and the same when one request is sent again.
    attempt: Annotated[str, Meta(pattern="^[0-9a-f]{16,64}$")]
    owner: Label | None = None
    context: Context | None = None
    risk: Risk | None = None

    def __post_init__(self) -> None:
        check_json(self.arguments, "arguments")
        check_json(self.call, "the tool call")
        if (self.tool is None) == (self.call is None):
            raise Invalid("give either a tool or a tool call")
        if self.call is not None and not messages.as_call(self.call):
            raise Invalid("this is not a tool call in OpenAI's or Anthropic's format")


class Settle(Command[Record], frozen=True, kw_only=True):
    """Say what became of an action. With `reply`, answer its call and return that turn."""

    caller: ClassVar[Caller] = Caller.ANYONE
    action: Ref
    outcome: Outcome
    result: Any = None
    reply: str | None = None

    def __post_init__(self) -> None:
        check_json(self.result, "result")


class Compensate(Command[Decision], frozen=True, kw_only=True):
    """Claim a compensation that is owed."""

    action: Ref


class Acknowledge(Command[Record], frozen=True, kw_only=True):
    """Say that an action which a repair listed has been dealt with."""

    action: Ref
    note: Remark | None = None
    by: Label | None = None


class GrantTool(Command[Grant], frozen=True, kw_only=True):
    """Record a person's yes to a tool."""

    tool: Name
    by: Label
    arguments: dict[str, Any] | None = None
    to: Name | None = None
    owner: Label | None = None
    max_risk: Risk | None = None
    expires: datetime | None = None
    uses: Annotated[int, Meta(ge=1, lt=2**62)] = 1

    def __post_init__(self) -> None:
        check_json(self.arguments, "arguments")
        check_instant(self.expires, "expires")


class Amend(Command[Record], frozen=True, kw_only=True):
    record: Ref
    note: Remark | None = None
    by: Label | None = None


class Confirm(Amend, frozen=True, kw_only=True):
    """Vouch for a memory."""


class Declassify(Amend, frozen=True, kw_only=True):
    """Set a record's readers or scope. What is left out stays; empty means no restriction."""

    readers: tuple[Name, ...] | None = None
    scope: Scope | None = None


class Narrow(Amend, frozen=True, kw_only=True):
    """Restrict a record's scope further, and that of all that came from it."""

    scope: Scope


class Suspend(Amend, frozen=True, kw_only=True):
    """Withhold a memory for now, or serve it again."""

    suspended: bool = True


class Revoke(Command[Repair], frozen=True, kw_only=True):
    """Take back records or grants, and repair all that came from them."""

    caller: ClassVar[Caller] = Caller.ANYONE
    records: tuple[Ref, ...]
    note: Remark | None = None
    by: Label | None = None
    restore: bool = True
    #: Hold everything for an operator's review instead of revoking it.
    quarantine: bool = False
    dry_run: bool = False


class Erase(Command[Receipt], frozen=True, kw_only=True):
    """Destroy the content of records and of all that came from them.

    It takes `records`, and also whatever matches all of `owner`, `subject` and `containing`.
    """

    records: tuple[Ref, ...] = ()
    owner: Label | None = None
    subject: Label | None = None
    containing: Label | None = None
    keep: tuple[Ref, ...] = ()
    dry_run: bool = False


class Kept(Input, frozen=True, kw_only=True, tag="kept"):
    """An outside input or a read from the old timeline."""

    id: Ref


class Generated(Input, frozen=True, kw_only=True, tag="generated"):
    message: dict[str, Any]

    def __post_init__(self) -> None:
        messages.check(self.message)


class Shadowed(Generated, frozen=True, kw_only=True, tag="shadowed"):
    """The answer to a call that was not really run."""

    outcome: Outcome = Outcome.WITHHELD
    #: The old turn whose result this repeats.
    replays: Ref | None = None


class CommitRebuild(Command[Rebuilt | None], frozen=True, kw_only=True):
    """Put a new suffix on a session's clean prefix. None means that the plan is out of date."""

    caller: ClassVar[Caller] = Caller.ANYONE
    version: Label
    suffix: list[Kept | Generated | Shadowed]
    certificate: Certificate = Certificate()


class RebuildMemory(Command[Record | None], frozen=True, kw_only=True):
    """Replace a quarantined memory by one from clean sources. None if those have changed."""

    record: Ref
    sources: tuple[Ref, ...]
    text: str | None = None


class FailRebuild(Command[None], frozen=True, kw_only=True):
    """Record why a session could not be rebuilt."""

    cause: Remark


class Sweep(Command[bool], frozen=True, kw_only=True):
    """Abort lapsed transactions and take one step of repair. True if more remains."""
