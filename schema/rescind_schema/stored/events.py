"""What happened, as the log keeps it for ever.

Events carry absolute values, so folding one twice changes nothing. They are stored as arrays led
by their tag. A field may be added at the end, with a default; none may be moved or removed.
"""

from rescind_schema.stored import rows
from rescind_schema.stored.rows import Id, Readers, Stored, Time
from rescind_schema.stored.vocabulary import Approval, Cause, Grounds, Hold, Outcome, Reason, State
from rescind_schema.values import snake_case


class Happened(Stored, frozen=True, tag=snake_case):
    pass


class Created(Happened, frozen=True):
    row: rows.Identity


class Configured(Happened, frozen=True):
    row: rows.Policy | rows.Trust | rows.Tool | rows.Agent


class Recorded(Happened, frozen=True):
    row: rows.Node


class Exposed(Happened, frozen=True):
    row: rows.Given


class SessionOpened(Happened, frozen=True):
    row: rows.Session


class SessionTainted(Happened, frozen=True):
    id: Id
    cascade: Id


class SessionRebuilt(Happened, frozen=True):
    row: rows.Rebuild


class SessionRevised(Happened, frozen=True):
    row: rows.Revision


class RebuildFailed(Happened, frozen=True):
    id: Id
    note: Id


class TransactionChanged(Happened, frozen=True):
    row: rows.Transaction


class GrantChanged(Happened, frozen=True):
    row: rows.Grant


class Noted(Happened, frozen=True):
    row: rows.Note


class Moved(Happened, frozen=True):
    id: Id
    state: State
    reason: Reason | None = None
    cause: Id = 0
    order: Id = 0
    held: tuple[Time, ...] = ()
    orphaned: Id = 0


class Disputed(Happened, frozen=True):
    id: Id
    disputed: bool


class Confirmed(Happened, frozen=True):
    id: Id
    confirmed: Id


class Declassified(Happened, frozen=True):
    """An operator set who may read a record. Its scope, if that changed, is in a new body."""

    id: Id
    readers: Readers


class Narrowed(Happened, frozen=True):
    """As `Declassified`, for a change that can only restrict."""

    id: Id
    readers: Readers


class Suspended(Happened, frozen=True):
    id: Id
    suspended: bool


class ActionSettled(Happened, frozen=True):
    id: Id
    outcome: Outcome
    #: The operator said so, and not the tool.
    by_hand: bool = False


class ActionLeased(Happened, frozen=True):
    """An action's tool is running or paused until then. With None, nobody vouches for it."""

    id: Id
    until: Time | None
    paused: bool = False
    #: If a paused tool is entered again: the attempt that does so.
    attempt: str = ""


class ActionFlagged(Happened, frozen=True):
    """A tool contradicted the outcome that a person had given, or that was acknowledged."""

    id: Id
    contradicted: bool


class SessionShared(Happened, frozen=True):
    id: Id
    guests: tuple[str, ...]


class ActionPaired(Happened, frozen=True):
    """The turn that asked for an action was added only after its tool had run."""

    id: Id
    turn: Id
    call: int


class ActionAcknowledged(Happened, frozen=True):
    id: Id


class ActionRefused(Happened, frozen=True):
    agent: str
    tool: str
    reason: Reason
    culprit: Id = 0
    session: Id = 0


class CascadeBegan(Happened, frozen=True):
    row: rows.Cascade


class Reached(Happened, frozen=True):
    id: Id
    cascade: Id
    declared: bool
    tainted: bool
    doomed: bool = False
    #: The cascade joins the record's `taints`.
    counted: bool = False
    #: How it stood, if this is its first taint.
    standing: rows.Standing | None = None


class CascadeStepped(Happened, frozen=True):
    row: rows.Step
    references: tuple[rows.Reference, ...] = ()


class CascadeAdvanced(Happened, frozen=True):
    row: rows.Progress


class Repaired(Happened, frozen=True):
    """A cascade that took something back has ended. Subscribers get this as a revocation."""

    id: Id
    cause: Cause
    roots: tuple[Id, ...]
    revoked: tuple[Id, ...]
    quarantined: tuple[Id, ...]
    restored: tuple[Id, ...]
    sessions: tuple[Id, ...]
    compensations: tuple[Id, ...]
    irreversible: tuple[Id, ...]
    truncated: bool
    erased: tuple[Id, ...] = ()
    references: tuple[rows.Reference, ...] = ()
    in_doubt: tuple[Id, ...] = ()


class Erased(Happened, frozen=True):
    row: rows.Erasure


class Answered(Happened, frozen=True):
    row: rows.Answer


class HealingChanged(Happened, frozen=True):
    """A healing or an undoing has begun, come further or ended."""

    row: rows.Healing


class HealingStepped(Happened, frozen=True):
    row: rows.HealingStep
    references: tuple[rows.Reference, ...] = ()


class Cleared(Happened, frozen=True):
    """Some cascades no longer reach a record. If no `taints` are left, it is no longer tainted.

    Attributes:
        healing: Or an open cascade, for a record that was written below its undecided part.
        support: The clean input that says the most of it, if that is among the grounds.
    """

    id: Id
    healing: Id
    grounds: Grounds
    taints: tuple[Id, ...] = ()
    support: Id = 0


class SessionCleared(Happened, frozen=True):
    """Nothing that the session was given is tainted any more."""

    id: Id
    healing: Id


class Recounted(Happened, frozen=True):
    """Which cascades reach a record that was tainted in format 1, or that has been aborted."""

    id: Id
    taints: tuple[Id, ...]


class SessionWarned(Happened, frozen=True):
    id: Id
    warned: tuple[Id, ...]
    warned_at: Id


class ApprovalChanged(Happened, frozen=True):
    id: Id
    approval: Approval
    ends: Time


class DeedTagged(Happened, frozen=True):
    """A listed action is about to lose its arguments, and a repeat must still be known."""

    id: Id
    deed_tag: int


class Spared(Happened, frozen=True):
    """A cascade checked a record, left it alone, and does not go on from it.

    Attributes:
        support: The clean input that says the most of it, if there is one.
    """

    id: Id
    cascade: Id
    grounds: Grounds
    support: Id = 0


class Weighed(Happened, frozen=True):
    """Why a tainted record is held, and which of its taints only hold it in doubt."""

    id: Id
    hold: Hold | None
    doubts: tuple[Id, ...]


class SessionTrimmed(Happened, frozen=True):
    """Old turns left a session's timeline. Whether it is tainted does not change."""

    row: rows.Rebuild


class Versioned(Happened, frozen=True):
    row: rows.Version


class Included(Happened, frozen=True):
    row: rows.Includes


Event = (
    Created
    | Configured
    | Recorded
    | Exposed
    | SessionOpened
    | SessionTainted
    | SessionRebuilt
    | SessionRevised
    | RebuildFailed
    | TransactionChanged
    | GrantChanged
    | Noted
    | Moved
    | Disputed
    | Confirmed
    | Declassified
    | Narrowed
    | Suspended
    | ActionSettled
    | ActionAcknowledged
    | ActionRefused
    | CascadeBegan
    | Reached
    | CascadeStepped
    | CascadeAdvanced
    | Repaired
    | Erased
    | Answered
    | HealingChanged
    | HealingStepped
    | Cleared
    | SessionCleared
    | Recounted
    | SessionWarned
    | ApprovalChanged
    | DeedTagged
    | ActionPaired
    | Spared
    | Weighed
    | SessionTrimmed
    | ActionLeased
    | ActionFlagged
    | SessionShared
    | Versioned
    | Included
)
