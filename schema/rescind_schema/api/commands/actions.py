"""Actions, from the gate to their outcome, and grants."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from rescind_schema import limits, messages
from rescind_schema.api.commands.seals import NewSeal
from rescind_schema.api.records import Grant, Record, Reply
from rescind_schema.api.requests import Caller, Command, Linked
from rescind_schema.api.setups import Setup
from rescind_schema.errors import Invalid
from rescind_schema.fields import Label, Name, Ref, Reference, Remark
from rescind_schema.stored.scope import Context
from rescind_schema.stored.vocabulary import Outcome, Risk
from rescind_schema.values import check_instant, check_json


class Decision(Reply, frozen=True):
    """The gate's answer. Only the caller who gets `run` may run the action, and must settle it.

    Attributes:
        turn: The turn that already answers the call, if one does.
        stamp: In a session: pass it as `during` in the requests that the tool makes.
    """

    action: Record
    run: bool
    turn: Record | None = None
    stamp: str | None = None


class Act(Linked[Decision], frozen=True, kw_only=True):
    """Ask the gate for an action, and record it. Name a `tool` or give a model's `call`.

    Attributes:
        arguments: With a `call`: what will really run, if that is not what the model wrote.
        leased: The caller runs the tool at once, so the action counts as running for 30 seconds.
            `renew` extends that.
        attempt: Random for each try at running the action, and the same when one request is sent
            again.
        reference: The application's own name for the action, which messages to subscribers carry.
        source: Which of several agents that share a session is acting. It is only a label.
        said: The model's turn that makes the call, to be added first. It stays if the gate refuses.
        setup: How the model was called for that turn, as for `record_setup`.
        seal: A key to issue with that turn.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    tool: Name | None = None
    arguments: dict[str, Any] | None = None
    leased: bool = False
    call: dict[str, Any] | None = None
    basis: tuple[Ref, ...] | None = None
    attempt: Annotated[str, Meta(pattern="^[0-9a-f]{16,64}$")]
    owner: Label | None = None
    context: Context | None = None
    risk: Risk | None = None
    reference: Reference | None = None
    source: Name | None = None
    said: Annotated[list[dict[str, Any]], Meta(max_length=limits.TRANSACTION_RECORDS)] = []
    setup: Setup | None = None
    seal: NewSeal | None = None

    def __post_init__(self) -> None:
        check_json(self.arguments, "arguments")
        check_json(self.call, "the tool call")
        if (self.tool is None) == (self.call is None):
            raise Invalid("give either a tool or a tool call")
        if self.call is not None and not messages.as_call(self.call):
            raise Invalid("this is not a tool call in OpenAI's or Anthropic's format")

    def runs_with(self, call: messages.Call | None) -> Any:
        """The arguments that the tool gets, given the model's call."""
        return call.arguments if call and self.arguments is None else self.arguments or {}


class RequestApproval(Command[str | None], frozen=True, kw_only=True):
    """If a call has to wait for a person, open its request and return the id. Nothing is allowed.

    Attributes:
        tool: The tool's name.
        arguments: What it will be called with.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    tool: Name
    arguments: dict[str, Any] = {}

    def __post_init__(self) -> None:
        check_json(self.arguments, "arguments")


class Renew(Command[None], frozen=True, kw_only=True):
    """Say how an action's tool stands, while it has no outcome.

    Attributes:
        state: `paused` if the same call will enter the tool again. `lost` if the tool has stopped
            and nobody knows what it did.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    action: Ref
    state: Literal["running", "paused", "lost"] = "running"


class Settle(Linked[Record], frozen=True, kw_only=True):
    """Say what became of an action. With `reply`, answer its call and return that turn.

    Attributes:
        note: For the operator: how they know.
        by: For the operator: who says so.
    """

    caller: ClassVar[Caller] = Caller.ANYONE
    action: Ref
    outcome: Outcome
    result: Any = None
    reply: str | list[dict[str, Any]] | None = None
    note: Remark | None = None
    by: Label | None = None

    def __post_init__(self) -> None:
        check_json(self.result, "result")
        check_json(self.reply, "reply")


class Compensate(Command[Decision], frozen=True, kw_only=True):
    """Claim a compensation that is owed."""

    action: Ref


class Acknowledge(Command[Record], frozen=True, kw_only=True):
    """Say that an action which a repair listed has been dealt with."""

    action: Ref
    note: Remark | None = None
    by: Label | None = None


class Decide(Command[Record], frozen=True, kw_only=True):
    """A person's answer to a request for approval.

    Attributes:
        by: Who decided.
        note: Why. The model is told the note of a denial.
    """

    request: Ref
    by: Label
    note: Remark | None = None


class Approve(Decide, frozen=True, kw_only=True):
    """Allow one run of a call that waits for a person."""


class Deny(Decide, frozen=True, kw_only=True):
    """Refuse a call that waits for a person, or withdraw an approval that is not yet used."""


class GrantTool(Command[Grant], frozen=True, kw_only=True):
    """Record a person's permission to use a tool.

    Attributes:
        seconds: In place of `expires`: how long it lasts. A retry then says the same as the first
            try.
    """

    tool: Name
    by: Label
    arguments: dict[str, Any] | None = None
    to: Name | None = None
    owner: Label | None = None
    max_risk: Risk | None = None
    expires: datetime | None = None
    uses: Annotated[int, Meta(ge=1, lt=2**62)] = 1
    seconds: Annotated[float, Meta(ge=-1e11, le=1e11)] | None = None

    def __post_init__(self) -> None:
        check_json(self.arguments, "arguments")
        check_instant(self.expires, "expires")
