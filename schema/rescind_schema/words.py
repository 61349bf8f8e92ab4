"""The ledger's vocabulary. Every value here is stored, so none may be renamed or removed."""

from enum import StrEnum
from typing import Self


class Kind(StrEnum):
    OBSERVATION = "observation"
    TURN = "turn"
    BELIEF = "belief"
    SUMMARY = "summary"
    PROFILE = "profile"
    INDEX_ENTRY = "index_entry"
    SHARED_COPY = "shared_copy"
    PREFERENCE = "preference"
    LESSON = "lesson"
    ACTION = "action"


class State(StrEnum):
    RAW = "raw"
    TENTATIVE = "tentative"
    VALIDATED = "validated"
    COMMITTED = "committed"
    ACTION_SAFE = "action_safe"
    QUARANTINED = "quarantined"
    SUPERSEDED = "superseded"
    REVOKED = "revoked"


#: The kinds that are believed, and so pass through the commit checks. The rest are only recorded.
MEMORIES = frozenset(Kind) - {Kind.OBSERVATION, Kind.TURN, Kind.ACTION}
LIVE = frozenset({State.COMMITTED, State.ACTION_SAFE})
STAGED = frozenset({State.TENTATIVE, State.VALIDATED})


class Reason(StrEnum):
    """Why a commit or the gate refused, or why a record left circulation."""

    BAD_PARENT = "bad_parent"
    STALE = "stale"
    LAUNDERING = "laundering"
    OVERGENERALIZED = "overgeneralized"
    WEAK_EVIDENCE = "weak_evidence"
    EXPIRED = "expired"
    OUTRANKED = "outranked"
    DISPUTED = "disputed"

    REVOKED = "revoked"
    ABORTED = "aborted"
    ERASED = "erased"
    SUPERSEDED = "superseded"
    QUARANTINED = "quarantined"
    SUSPENDED = "suspended"

    NO_BASIS = "no_basis"
    OUT_OF_SCOPE = "out_of_scope"
    IMMATURE = "immature"
    IN_FLIGHT = "in_flight"
    NEEDS_GRANT = "needs_grant"
    REPEATED = "repeated"
    TAINTED = "tainted"
    UNGROUNDED = "ungrounded"
    NEEDS_APPROVAL = "needs_approval"
    DENIED = "denied"


class _Ladder(StrEnum):
    """Members are declared from the loosest to the strictest."""

    def __init__(self, _: str) -> None:
        self._rung = len(type(self))

    def above(self, other: Self) -> bool:
        return self._rung > other._rung

    def at_least(self, other: Self | None) -> Self:
        return other if other is not None and other.above(self) else self


class Risk(_Ladder):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    EXTERNAL = "external"


class Isolation(_Ladder):
    RAW = "raw"
    VERIFIED = "verified"
    COMMITTED = "committed"
    CAUSALLY_STABLE = "causally_stable"
    ACTION_SAFE = "action_safe"


class Effect(StrEnum):
    READ = "read"
    REVERSIBLE = "reversible"
    IRREVERSIBLE = "irreversible"


class Outcome(StrEnum):
    """What became of an action in the outside world."""

    IN_DOUBT = "in_doubt"
    DONE = "done"
    FAILED = "failed"
    COMPENSATING = "compensating"
    COMPENSATED = "compensated"
    #: Nothing happened: a rebuild answered the call from the record or by running a read again,
    #: or another action stands for it.
    REPLAYED = "replayed"
    #: The call was not run: the gate refused it, or a rebuild had no answer to it.
    WITHHELD = "withheld"


class Voice(StrEnum):
    """Where a turn came from."""

    INPUT = "input"
    MODEL = "model"
    RESULT = "result"


class Cause(StrEnum):
    """What started a cascade."""

    REVOKED = "revoked"
    ABORTED = "aborted"
    QUARANTINED = "quarantined"
    ERASED = "erased"
    SUPERSEDED = "superseded"
    RESTORED = "restored"


#: The cascades that take something back for good, as opposed to following a slot's value.
TAINTING = frozenset(Cause) - {Cause.SUPERSEDED, Cause.RESTORED}


class Clear(StrEnum):
    """What a healing asks of a memory that was only exposed to something tainted."""

    #: Rebuilding it gives the same content.
    EXACT = "exact"
    #: Its clean inputs say it, and it echoes nothing tainted.
    SUPPORTED = "supported"
    #: It echoes nothing tainted, and is not about the same thing.
    UNRELATED = "unrelated"


class Grounds(StrEnum):
    """Why a record was given back."""

    #: None of its inputs is still reached by the repair.
    INPUTS_CLEARED = "inputs_cleared"
    UNDONE = "undone"
    EXACT = "exact"
    SUPPORTED = "supported"
    UNRELATED = "unrelated"
    #: A model settled a close case.
    JUDGED = "judged"


class Hold(StrEnum):
    """Why a healing left a record in quarantine."""

    #: It was declared to derive from something that is still tainted.
    DERIVED = "derived"
    ECHO = "echo"
    UNSUPPORTED = "unsupported"
    RELATED = "related"
    #: It could not be rebuilt, so nothing proves that it would come out the same.
    UNPROVEN = "unproven"
    JUDGED = "judged"
    #: The healing's model went away before it was asked.
    UNJUDGED = "unjudged"
    OTHER_REPAIR = "other_repair"


class Approval(StrEnum):
    """Where a request for a person's approval stands."""

    WAITING = "waiting"
    APPROVED = "approved"
    DENIED = "denied"
    USED = "used"
    EXPIRED = "expired"
