"""What callers get back."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar, get_args

from msgspec import Struct

from rescind_schema.stored.rows import Readers
from rescind_schema.stored.scope import Context, Scope
from rescind_schema.stored.vocabulary import (
    Approval,
    Cause,
    Effect,
    Hold,
    Kind,
    Outcome,
    Reason,
    Risk,
    State,
)

T = TypeVar("T")

#: The lists of `Pending`.
Heading = Literal[
    "disputes",
    "quarantined",
    "in_doubt",
    "contradicted",
    "compensations",
    "irreversible",
    "sessions",
    "approvals",
    "suspended",
    "approved",
]


class Reply(Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    """The base of all that a call returns. A reply cannot be changed."""


class Record(Reply, frozen=True, kw_only=True):
    """An observation, a memory, a turn or an action, as it stood when it was read."""

    id: str
    """Its id, such as `k3f9qa-17`. Any call that takes a record also takes its id."""
    kind: Kind
    """What sort of record it is."""
    state: State
    """Whether agents are served it now."""
    text: str = ""
    """What it says. Empty once it is erased."""
    subject: str | None = None
    """What it is about, such as `order/17`."""
    attribute: str | None = None
    """Which property of the subject it gives, such as `owed`."""
    value: Any = None
    """The value of that property, as JSON."""
    owner: str | None = None
    """The person or customer that it is about."""
    agent: str
    """The agent that wrote it."""
    session: str | None = None
    """The id of the session in which it was written."""
    source: str
    """Where its claim came from. By default, its writer."""
    authority: float
    """How far it is trusted, from 0 to 1. This follows from its source and its parents."""
    confidence: float = 1.0
    """How sure its writer was, from 0 to 1."""
    parents: tuple[str, ...] = ()
    """The ids of the records that its writer cited."""
    exposures: tuple[str, ...] = ()
    """The ids of the other records that its writer had been given."""
    replaces: str | None = None
    """The id of the record that its writer meant it to replace."""
    readers: Readers = ()
    """Lists of agents and roles. A reader must be in every list. With no list, every agent may read
    it."""
    scope: Scope | None = None
    """Where it applies. None means everywhere."""
    metadata: dict[str, Any] = {}
    """Your own JSON fields, which `where` filters on."""
    created_at: datetime
    """When it was written."""
    valid_from: datetime | None = None
    """When it starts to be true, if its writer said so."""
    valid_until: datetime | None = None
    """When it stops being true, if its writer said so."""
    reason: Reason | None = None
    """Why it was refused or is withheld."""
    cause: str | None = None
    """The id of the record that it lost its slot to, or whose loss put it in quarantine."""
    confirmed: bool = False
    """An operator has vouched for it."""
    disputed: bool = False
    """It holds its slot, and a record of equal authority gives another value."""
    suspended: bool = False
    """An operator has withheld it until `resume`."""
    erased: bool = False
    """Its content has been destroyed."""
    message: dict[str, Any] | None = None
    """For a turn: the message, exactly as it was added."""
    tool: str | None = None
    """For an action: the name of the tool."""
    arguments: Any = None
    """For an action: what the tool was called with."""
    effect: Effect | None = None
    """For an action: what the tool does to the outside world."""
    gated: bool = False
    """For an action: it went through the gate, and was not only recorded afterwards."""
    outcome: Outcome | None = None
    """For an action: what became of it."""
    result: Any = None
    """For an action: what the tool returned."""
    evidence_only: bool = False
    """For a preference that was read at high risk: weigh it, and do not simply follow it."""
    score: float | None = None
    """For a recalled record: higher is better. Scores of different queries do not compare."""
    echoes: tuple[str, ...] = ()
    """The ids of the records whose values, names or wording it repeats."""
    reference: str | None = None
    """For an action: your own id for it."""
    grounds: dict[str, str | None] = {}
    """For an action: by the path of each grounded argument, the id of the record that its value
    came from, or None if no trusted record has it."""
    approval: Approval | None = None
    """For a request for approval: where it stands."""
    approval_ends: datetime | None = None
    """When that request, or the decision on it, lapses."""
    objection: Reason | None = None
    """For an action made in shadow mode: why the gate would have refused it."""
    decided_by: str | None = None
    """For a request, or the action that it allowed: who approved or denied it."""
    hold: Hold | None = None
    """For a memory or an observation that a repair checked: why it is held."""
    in_doubt: bool = False
    """A repair withholds it with no evidence that it used what was taken back."""
    sender: str | None = None
    """For another agent's message, or a tool's result that has its answer: that agent's session."""
    basis: tuple[str, ...] = ()
    """For an action or a request for approval: the ids of the records that it rests on."""
    overrules: tuple[Reason, ...] = ()
    """For a request for approval: each refusal of the gate that approving it overrules."""
    space: str | None = None
    """For a record of an included space: that space's name."""

    def __hash__(self) -> int:
        return hash(self.id)


class Edge(Reply, frozen=True):
    """One link of the lineage: `child` came from `parent`."""

    parent: str
    """The id of the earlier record."""
    child: str
    """The id of the later record."""
    kind: Literal["parent", "exposure", "message"]
    """`parent` if the child's writer cited it, `exposure` if it had only been given it, and
    `message` if the child carries the words of the agent that had it."""


class Healing(Reply, frozen=True, kw_only=True):
    """What `heal`, `undo` or `release` gave back, or what a repair's own check found."""

    id: str | None = None
    """The healing's id. None for a dry run."""
    cleared: list[str] = []
    """The ids of the memories, turns and actions that are no longer tainted, or that a repair
    checked and spared."""
    rebuilt: list[str] = []
    """The ids of new records, written in place of memories that could not be cleared."""
    held: list[str] = []
    """The ids of the memories and observations that stay in quarantine."""
    reasons: dict[str, Hold] = {}
    """By id, why each of those stays there."""
    sessions: list[str] = []
    """The names of the sessions that are no longer tainted."""
    tainted_sessions: list[str] = []
    """The names of the sessions that still need a rebuild."""
    dry_run: bool = False
    """Nothing was changed."""
    repair: "Repair | None" = None
    """What undoing a correction took away: the correction, and what used it."""
    served_instead: dict[str, list[str]] = {}
    """By id, each cleared memory that is still not served: the ids of what holds its slot."""
    displaced: list[str] = []
    """The ids of the memories that lost their slots to what came back, and of those that were
    derived from them."""


class Repair(Reply, frozen=True, kw_only=True):
    """What a revocation reached."""

    id: str | None = None
    """The repair's id, for `heal`, `undo` and `release`. None for a dry run, and when only
    grants were revoked."""
    revoked: list[str] = []
    """The ids of what was named, and of the beliefs, preferences and observations that descend from
    it through parents."""
    quarantined: list[str] = []
    """The ids of the other records that it reached. They are withheld until they are healed,
    confirmed or rebuilt."""
    restored: list[str] = []
    """The ids of older values that hold their slots again."""
    compensations: list[str] = []
    """The ids of reversible actions that now have to be reversed, with `compensate`."""
    irreversible: list[str] = []
    """The ids of actions that have changed the outside world for good, or may have."""
    sessions: list[str] = []
    """The names of the sessions that are tainted until they are healed or rebuilt."""
    dry_run: bool = False
    """Nothing was changed."""
    exposed: tuple[str, ...] = ()
    """The ids of the memories and observations that were reached only because their writers had
    seen something."""
    advice: str | None = None
    """A sentence on how to settle those of which there is no evidence of use."""
    healing: Healing | None = None
    """What its check spared, and why it holds the rest. None with `heal="off"`."""
    correction: str | None = None
    """The id of the record that takes the place of the one that was corrected."""
    echoing: tuple[str, ...] = ()
    """Those of `exposed` that repeat what was taken back, or what was derived from it."""
    used: list[str] = []
    """The ids of the memories, observations and notes that were named, or that cite, echo or
    retell one that was."""
    in_doubt: list[str] = []
    """The ids of those that saw it, and that no clean input accounts for. They are withheld until
    a person, a judge or a rebuild settles them."""
    tainted: list[str] = []
    """The ids of the other turns and the actions that it reached."""
    served_instead: dict[str, list[str]] = {}
    """For the operator: by id, each memory that it took out of a slot, with the ids of what holds
    that slot now. An empty list means that nothing does."""


class Receipt(Reply, frozen=True, kw_only=True):
    """What an erasure destroyed, and what remains."""

    erased: list[str]
    """The ids of the records that lost their content."""
    also_erased: list[str]
    """The ids of the sessions, grants and notes that went with them."""
    kept: list[str]
    """The ids of the records whose content `keep` spared."""
    remains: list[str]
    """In words, the copies that the ledger cannot reach."""
    repair: Repair
    """What was reached, as for a revocation: tainted sessions, and actions to review."""
    dry_run: bool = False
    """Nothing was changed."""
    in_doubt: list[str] = []
    """The ids of the records that may have used it. They are withheld and not destroyed, and wait
    for `release(receipt)` or `erase(in_doubt=receipt)`."""
    id: str | None = None
    """The erasure's id, for `receipt`. None for a dry run, and when nothing matched."""
    space: str = ""
    """The space's name."""
    time: datetime | None = None
    """When the erasure began. None if it has no id."""
    reference: str | None = None
    """Your own id for it, such as the number of the request."""


class Rebuilt(Reply, frozen=True, kw_only=True):
    """The certificate of a session's rebuild. It holds no content."""

    id: str
    """The rebuild's id."""
    time: datetime
    """When it was committed."""
    first_tainted_turn: int
    """The position of the first turn that was not kept, counting from 0."""
    turns_generated: int
    """How many turns the model wrote again."""
    calls_replayed: int
    """How many tool calls got a recorded result, or that of a `read` tool."""
    calls_withheld: int
    """How many tool calls were answered with "not run"."""
    model: str | None = None
    """The model that wrote the turns, as a worker reports it."""
    mode: str | None = None
    """The way in which the worker replayed the session."""
    tokens_reused: int = 0
    """How many tokens the worker took from the model's cache."""
    tokens_recomputed: int = 0
    """How many tokens it had to compute again."""
    cache: str | None = None
    """What became of the model's cache of the tainted turns: `zeroed`, `dropped`, `abandoned`, `not
    held` or `out of reach`."""
    turns_cut_short: int = 0
    """How many of the new turns ran into the limit on their length."""


class SessionInfo(Reply, frozen=True, kw_only=True):
    """A session, without its turns."""

    id: str
    """The id that the ledger gave it."""
    name: str
    """The name that you gave it."""
    agent: str
    """The agent whose session it is."""
    owner: str | None = None
    """The person or customer that it is about."""
    context: Context = {}
    """The keys and values that a record's scope is matched against."""
    created_at: datetime
    """When it was started."""
    tainted: bool = False
    """It has seen something that was taken back, and has to be healed or rebuilt."""
    failure: str | None = None
    """Why the last attempt to rebuild it failed."""
    rebuilt: Rebuilt | None = None
    """The certificate of its latest rebuild."""
    reference: str | None = None
    """Your own id for it."""
    guests: tuple[str, ...] = ()
    """The other agents that may write in it."""
    revised: bool = False
    """Whether `revise` has ever changed a turn of it, or removed one."""
    active_at: datetime | None = None
    """If it is tainted: when it last took a turn or read. Workers take the latest first."""


class Grant(Reply, frozen=True, kw_only=True):
    """A person's permission to use a tool, given beforehand."""

    id: str
    """The grant's id. Give it to `revoke` to withdraw the grant."""
    tool: str
    """The name of the tool."""
    by: str | None
    """Who gave it. None once it is erased."""
    arguments: dict[str, Any] | None = None
    """The exact arguments that it allows, or a filter on them. None allows any."""
    agent: str | None = None
    """The only agent that may use it. None allows any."""
    owner: str | None = None
    """The only owner that it may be used for. None allows any."""
    max_risk: Risk | None = None
    """The highest risk at which it may be used. None allows any."""
    expires: datetime | None = None
    """When it lapses. None means never."""
    uses: int
    """How many uses are left."""
    revoked: bool = False
    """It has been withdrawn."""


class Reach(Reply, frozen=True, kw_only=True):
    """Where a preference or a grant still applies, when one thing at a time is changed."""

    id: str
    """The id of the preference or the grant."""
    kind: Literal["preference", "grant"]
    """Which of the two it is."""
    text: str
    """A preference's text, or a grant's tool."""
    scope: Scope | None = None
    """A preference's scope."""
    risks: list[Risk]
    """The risks at which it applies."""
    any_owner: bool
    """It applies to every owner."""
    any_value_of: list[str]
    """The keys of the context for which any value will do; for a grant, `arguments` if any will
    do."""
    unbounded: bool
    """It is a preference that no key of the context limits, or a grant for any arguments and any
    owner."""


class Pending(Reply, frozen=True, kw_only=True):
    """Everything that waits for an operator. It is false when there is nothing."""

    disputes: list[Record] = []
    """Memories that contradict one of equal authority, which their `cause` names."""
    quarantined: list[Record] = []
    """The other records that are withheld until someone deals with them."""
    in_doubt: list[Record] = []
    """Actions whose outcome nobody has recorded. Find out, then call `settle`."""
    contradicted: list[Record] = []
    """Actions whose tools reported late, and not what a person had settled. Review them, then
    `acknowledge`."""
    compensations: list[Record] = []
    """Reversible actions that a repair listed. Call `compensate`."""
    irreversible: list[Record] = []
    """Irreversible actions that a repair listed. Review them, then `acknowledge`."""
    sessions: list[SessionInfo] = []
    """Tainted sessions. Heal or rebuild them."""
    approvals: list[Record] = []
    """Calls that wait for a person, each with its tool, arguments, agent and grounds. Call
    `approve` or `deny`."""
    suspended: list[Record] = []
    """Memories that an operator has suspended. They are listed only when asked for."""
    approved: list[Record] = []
    """Approved calls not yet made, which `deny` withdraws. They are listed only when asked for."""
    counts: dict[str, int] = {}
    """With a `limit`: how long each list is, on all pages together."""
    cursor: int | None = None
    """Pass it as `after` for the next page. None at the end."""

    def __len__(self) -> int:
        return sum(len(getattr(self, heading)) for heading in get_args(Heading))


class Objection(Reply, frozen=True, kw_only=True):
    """The calls of one tool that the gate, in shadow mode, would have refused for one reason."""

    tool: str
    """The name of the tool."""
    reason: Reason
    """Why they would have been refused."""
    count: int
    """How many there were."""
    examples: list[str]
    """The ids of the latest few actions, for `explain`."""


class Event(Reply, frozen=True, kw_only=True):
    """One event of the log. It holds ids and no content."""

    space: str
    """The space's name."""
    seq: int
    """The number of its entry. With `space` and `index`, this names the event."""
    index: int
    """Its place among the events of that entry."""
    time: datetime
    """When the entry was written."""
    type: str
    """What happened."""
    data: dict[str, Any]
    """The event's fields, which depend on its type."""


class Revocation(Reply, frozen=True, kw_only=True):
    """What subscribers learn of a finished repair. It holds ids and no content."""

    space: str
    """The space's name."""
    seq: int
    """The entry's number. With `space` and `index`, this names the message, so that you can drop
    one that you have seen."""
    index: int
    """The message's place within that entry."""
    time: datetime
    """When the entry was written."""
    id: str
    """The repair's id."""
    cause: Cause
    """What started the repair."""
    roots: list[str]
    """The records that the caller named."""
    revoked: list[str]
    """The records that were revoked."""
    quarantined: list[str]
    """The records that were put in quarantine."""
    restored: list[str]
    """Older values that hold their slots again."""
    sessions: list[str]
    """The ids of the sessions that are tainted until rebuilt."""
    compensations: list[str]
    """Reversible actions that have to be reversed."""
    irreversible: list[str]
    """Actions that have changed the outside world for good, or may have."""
    truncated: bool = False
    """Some list was cut to fit one message. The space's events have everything."""
    erased: list[str] = []
    """The records, sessions, grants and notes whose content was destroyed."""
    references: dict[str, str] = {}
    """By id, the reference that the application gave each session and action listed here."""
    in_doubt: list[str] = []
    """Those of `quarantined` of which there is no evidence of use. An erasure left their
    content."""


class Page(Reply, Generic[T], frozen=True):
    """One page of a listing.

    Attributes:
        items: The page's items, in order.
        cursor: Pass it as `after` for the next page. None at the end.
    """

    items: list[T]
    cursor: int | None = None
