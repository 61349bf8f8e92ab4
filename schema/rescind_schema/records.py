"""What callers get back."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar, get_args

from msgspec import Struct

from rescind_schema.rows import Readers
from rescind_schema.scope import Context, Scope
from rescind_schema.words import Approval, Cause, Effect, Hold, Kind, Outcome, Reason, Risk, State

T = TypeVar("T")

#: The lists of `Pending`.
Heading = Literal[
    "disputes",
    "quarantined",
    "in_doubt",
    "compensations",
    "irreversible",
    "sessions",
    "approvals",
    "suspended",
]


class Reply(Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    pass


class Record(Reply, frozen=True, kw_only=True):
    """An observation, a memory, a turn or an action.

    Attributes:
        readers: A reader must match each of these lists, by its name or by a role.
        cause: The record that beat it, or whose loss put it in quarantine.
        message: Of a turn.
        tool: Of an action.
        evidence_only: Of a preference that was read at high risk: weigh it, and do not simply
            follow it.
        score: Of a recalled record. Higher is better; scores of different queries do not compare.
        echoes: The records whose values, names or wording it repeats.
        reference: Of an action: the application's own name for it.
        grounds: Of an action: for the path of each grounded value, the id of its ground, or None.
        approval: Of a request for approval: where it stands.
        approval_ends: When that request, or the decision on it, lapses.
        objection: Of an action made in shadow mode: why the gate would have refused it.
        decided_by: Of a request, or of the action that it allowed: who approved or denied it.
    """

    id: str
    kind: Kind
    state: State
    text: str = ""
    subject: str | None = None
    attribute: str | None = None
    value: Any = None
    owner: str | None = None
    agent: str
    session: str | None = None
    source: str
    authority: float
    confidence: float = 1.0
    parents: tuple[str, ...] = ()
    exposures: tuple[str, ...] = ()
    replaces: str | None = None
    readers: Readers = ()
    scope: Scope | None = None
    metadata: dict[str, Any] = {}
    created_at: datetime
    valid_from: datetime | None = None
    valid_until: datetime | None = None
    reason: Reason | None = None
    cause: str | None = None
    confirmed: bool = False
    disputed: bool = False
    suspended: bool = False
    erased: bool = False
    message: dict[str, Any] | None = None
    tool: str | None = None
    arguments: Any = None
    effect: Effect | None = None
    gated: bool = False
    outcome: Outcome | None = None
    result: Any = None
    evidence_only: bool = False
    score: float | None = None
    echoes: tuple[str, ...] = ()
    reference: str | None = None
    grounds: dict[str, str | None] = {}
    approval: Approval | None = None
    approval_ends: datetime | None = None
    objection: Reason | None = None
    decided_by: str | None = None

    def __hash__(self) -> int:
        return hash(self.id)


class Edge(Reply, frozen=True):
    """`child` came from `parent`, which its writer declared or had been given."""

    parent: str
    child: str
    kind: Literal["parent", "exposure"]


class Healing(Reply, frozen=True, kw_only=True):
    """What a healing or an undoing gave back.

    Attributes:
        id: None for a dry run.
        cleared: The records that are no longer tainted: memories, turns and actions alike.
        rebuilt: The new records that were written in place of memories that could not be cleared.
        held: The memories and observations that stay in quarantine.
        reasons: Why each of those does.
        sessions: The names of the sessions that are no longer tainted.
        tainted_sessions: Those that read something that is still tainted, and so need a rebuild.
        dry_run: Nothing was changed.
    """

    id: str | None = None
    cleared: list[str] = []
    rebuilt: list[str] = []
    held: list[str] = []
    reasons: dict[str, Hold] = {}
    sessions: list[str] = []
    tainted_sessions: list[str] = []
    dry_run: bool = False


class Repair(Reply, frozen=True, kw_only=True):
    """What a revocation reached: ids, and the names of sessions.

    Attributes:
        id: None for a dry run, and when only grants were revoked.
        exposed: The memories and observations that it reached only because they had seen something.
        advice: How to spare those, in a sentence.
        healing: What was given back at once, if the policy or the call asked for that. The other
            lists then hold only what is still reached.
        correction: The record that takes the place of the one that was corrected.
        echoing: Those of `exposed` that repeat what was taken back, or what was derived from it.
    """

    id: str | None = None
    revoked: list[str] = []
    quarantined: list[str] = []
    restored: list[str] = []
    compensations: list[str] = []
    irreversible: list[str] = []
    sessions: list[str] = []
    dry_run: bool = False
    exposed: tuple[str, ...] = ()
    advice: str | None = None
    healing: Healing | None = None
    correction: str | None = None
    echoing: tuple[str, ...] = ()


class Receipt(Reply, frozen=True, kw_only=True):
    """What an erasure destroyed, and what remains.

    Attributes:
        erased: The records that lost their content.
        also_erased: The sessions, grants and notes that went with them.
        remains: Copies that the ledger cannot reach, in words.
    """

    erased: list[str]
    also_erased: list[str]
    kept: list[str]
    remains: list[str]
    repair: Repair
    dry_run: bool = False


class Rebuilt(Reply, frozen=True, kw_only=True):
    """The certificate of a rebuild. It holds no content.

    Attributes:
        first_tainted_turn: The position of the first turn that was not kept, counting from 0.
        cache: What became of the model's cache of the tainted turns, as a worker reports it:
            `zeroed`, `dropped`, `abandoned`, `not held` or `out of reach`.
        turns_cut_short: How many of the new turns ran into the limit on their length.
    """

    id: str
    time: datetime
    first_tainted_turn: int
    turns_generated: int
    calls_replayed: int
    calls_withheld: int
    model: str | None = None
    mode: str | None = None
    tokens_reused: int = 0
    tokens_recomputed: int = 0
    cache: str | None = None
    turns_cut_short: int = 0


class SessionInfo(Reply, frozen=True, kw_only=True):
    """A session, without its turns.

    Attributes:
        failure: Why the last attempt to rebuild it failed.
        reference: The application's own name for it.
    """

    id: str
    name: str
    agent: str
    owner: str | None = None
    context: Context = {}
    created_at: datetime
    tainted: bool = False
    failure: str | None = None
    rebuilt: Rebuilt | None = None
    reference: str | None = None


class Grant(Reply, frozen=True, kw_only=True):
    """A person's yes to a tool.

    Attributes:
        arguments: None allows any arguments.
        uses: How many are left.
    """

    id: str
    tool: str
    by: str | None
    arguments: dict[str, Any] | None = None
    agent: str | None = None
    owner: str | None = None
    max_risk: Risk | None = None
    expires: datetime | None = None
    uses: int
    revoked: bool = False


class Reach(Reply, frozen=True, kw_only=True):
    """Where a preference or a grant still applies, when one thing at a time is changed.

    Attributes:
        text: A preference's text, or a grant's tool.
        any_value_of: Keys of the context, or a grant's `arguments`, that may take a value that
            nobody foresaw.
        unbounded: A preference that no key confines, or a grant for any arguments and any owner.
    """

    id: str
    kind: Literal["preference", "grant"]
    text: str
    scope: Scope | None = None
    risks: list[Risk]
    any_owner: bool
    any_value_of: list[str]
    unbounded: bool


class Pending(Reply, frozen=True, kw_only=True):
    """Everything that waits for an operator. False when there is nothing.

    Attributes:
        disputes: The challengers; `cause` names the holder that each contradicts.
        irreversible: Actions that a repair listed and nobody has acknowledged.
        approvals: Calls that wait for a person, each with its tool, arguments, agent and grounds.
        suspended: Memories that an operator paused. They are listed only when asked for.
        counts: Of a page: how many match under each heading, on all pages together.
        cursor: Pass it as `after` for the next page. None at the end.
    """

    disputes: list[Record] = []
    quarantined: list[Record] = []
    in_doubt: list[Record] = []
    compensations: list[Record] = []
    irreversible: list[Record] = []
    sessions: list[SessionInfo] = []
    approvals: list[Record] = []
    suspended: list[Record] = []
    counts: dict[str, int] = {}
    cursor: int | None = None

    def __len__(self) -> int:
        return sum(len(getattr(self, heading)) for heading in get_args(Heading))


class Objection(Reply, frozen=True, kw_only=True):
    """Calls of one tool that the gate would have refused for one reason, but for shadow mode.

    Attributes:
        count: How many there were.
        examples: The ids of the latest few actions, for `explain`.
    """

    tool: str
    reason: Reason
    count: int
    examples: list[str]


class Event(Reply, frozen=True, kw_only=True):
    """One event of the log, with public ids and no content."""

    space: str
    seq: int
    index: int
    time: datetime
    type: str
    data: dict[str, Any]


class Revocation(Reply, frozen=True, kw_only=True):
    """What subscribers learn of a finished repair. It holds ids and no content.

    Attributes:
        seq: With `space` and `index`, this names the message. Drop one that you have seen.
        id: The repair.
        roots: What was named, as opposed to what followed.
        restored: Older values that hold their slots again.
        sessions: The ids of the sessions that are tainted until rebuilt.
        compensations: Reversible actions whose undoing is owed.
        irreversible: Actions that have reached the outside world, or may have.
        truncated: Some list was cut to fit one message. The space's events have everything.
        erased: The records, sessions, grants and notes whose content was destroyed.
        references: By id, the reference that the application gave each session and action listed
            here.
    """

    space: str
    seq: int
    index: int
    time: datetime
    id: str
    cause: Cause
    roots: list[str]
    revoked: list[str]
    quarantined: list[str]
    restored: list[str]
    sessions: list[str]
    compensations: list[str]
    irreversible: list[str]
    truncated: bool = False
    erased: list[str] = []
    references: dict[str, str] = {}


class Page(Reply, Generic[T], frozen=True):
    """One page of a listing.

    Attributes:
        cursor: Pass it as `after` for the next page. None at the end.
    """

    items: list[T]
    cursor: int | None = None
