"""The ledger's vocabulary. Every value here is stored, so none may be renamed or removed."""

from enum import StrEnum
from typing import Self


class Kind(StrEnum):
    """What sort of record it is. All but observations, turns and actions are memories."""

    OBSERVATION = "observation"
    """Something that an agent saw. It can be cited, and is never believed."""
    TURN = "turn"
    """One message of a session."""
    BELIEF = "belief"
    """A fact. It is the default kind of memory."""
    SUMMARY = "summary"
    """A shorter form of other records. A model can write it again after a repair."""
    PROFILE = "profile"
    """A description of a person or a thing. A model can write it again after a repair."""
    INDEX_ENTRY = "index_entry"
    """Stands for an entry in an index that is kept elsewhere."""
    SHARED_COPY = "shared_copy"
    """A copy of a record that was made for other readers."""
    PREFERENCE = "preference"
    """A wish or an instruction. It applies only in the context in which it was given."""
    LESSON = "lesson"
    """A past mistake to avoid."""
    PASSAGE = "passage"
    """A part of a document. Only `sync` writes these."""
    ACTION = "action"
    """A tool call and its outcome."""


class State(StrEnum):
    """Where a record stands."""

    RAW = "raw"
    """An observation, a turn or an action that has not been taken back."""
    TENTATIVE = "tentative"
    """Staged in a transaction that is still open."""
    VALIDATED = "validated"
    """Staged, and it has passed `validate`."""
    COMMITTED = "committed"
    """It passed the commit checks, and agents are served it."""
    ACTION_SAFE = "action_safe"
    """Committed, and trusted enough for an irreversible action to rest on it."""
    QUARANTINED = "quarantined"
    """Withheld: it failed a check, or came from something taken back or superseded."""
    SUPERSEDED = "superseded"
    """A newer value holds its slot."""
    REVOKED = "revoked"
    """Taken back. Only the operator can still read it."""


#: The kinds that are believed, and so pass through the commit checks. The rest are only recorded.
MEMORIES = frozenset(Kind) - {Kind.OBSERVATION, Kind.TURN, Kind.ACTION}
LIVE = frozenset({State.COMMITTED, State.ACTION_SAFE})
STAGED = frozenset({State.TENTATIVE, State.VALIDATED})


class Reason(StrEnum):
    """Why a commit or the gate refused, or why a record is withheld."""

    BAD_PARENT = "bad_parent"
    """A parent is quarantined, or an input comes from something that was taken back."""
    STALE = "stale"
    """What it was based on has changed since, or its slot has newer evidence."""
    LAUNDERING = "laundering"
    """It asks for more readers than its inputs have, or mixes two owners."""
    OVERGENERALIZED = "overgeneralized"
    """It asks for a wider scope than its inputs or its session's context allow."""
    WEAK_EVIDENCE = "weak_evidence"
    """Both its confidence and its authority are under the policy's minimum."""
    EXPIRED = "expired"
    """Its `valid_until` has passed."""
    OUTRANKED = "outranked"
    """A memory with more authority holds its slot."""
    DISPUTED = "disputed"
    """Two sources of equal authority give its slot different values."""

    REVOKED = "revoked"
    """It was revoked, or comes from a record that was."""
    ABORTED = "aborted"
    """Its transaction was aborted, or it comes from a record of one that was."""
    ERASED = "erased"
    """It was erased, or comes from a record that was."""
    SUPERSEDED = "superseded"
    """A newer value has replaced it, or a record that it comes from."""
    QUARANTINED = "quarantined"
    """It is in quarantine, or comes from a record that is."""
    SUSPENDED = "suspended"
    """An operator has suspended it, or a record that it comes from."""
    AGED = "aged"
    """It reached its retention age. Nothing was wrong with it."""

    NO_BASIS = "no_basis"
    """The action has neither a session nor a `basis`."""
    OUT_OF_SCOPE = "out_of_scope"
    """A record of the basis does not apply to this context, risk or agent."""
    IMMATURE = "immature"
    """A record of the basis is not action-safe."""
    IN_FLIGHT = "in_flight"
    """An open transaction may be about to change the basis."""
    NEEDS_GRANT = "needs_grant"
    """The call needs a grant, and none covers it."""
    REPEATED = "repeated"
    """The same call was made before, and is in doubt or listed by a repair."""
    TAINTED = "tainted"
    """The session has seen something that was taken back."""
    UNGROUNDED = "ungrounded"
    """The value of a grounded argument came from neither the user nor a trusted source."""
    NEEDS_APPROVAL = "needs_approval"
    """A person has to approve the call, and has not yet decided."""
    DENIED = "denied"
    """A person has refused the call."""


class _Ladder(StrEnum):
    """Members are declared from the loosest to the strictest."""

    def __init__(self, _: str) -> None:
        self._rung = len(type(self))

    def above(self, other: Self) -> bool:
        """Whether this level is stricter than another.

        Args:
            other: The level to compare with.
        """
        return self._rung > other._rung

    def at_least(self, other: Self | None) -> Self:
        """The stricter of this level and another.

        Args:
            other: The level to compare with. None leaves this one.
        """
        return other if other is not None and other.above(self) else self


class Risk(_Ladder):
    """How much is at stake. A higher risk lets an agent read and do less."""

    LOW = "low"
    """The default. Reads are at `committed` isolation."""
    MEDIUM = "medium"
    """As `low`, except for scopes and grants whose `max_risk` is `low`."""
    HIGH = "high"
    """Reads are at `causally_stable` isolation, and preferences are only evidence."""
    EXTERNAL = "external"
    """As `high`, and reads are at `action_safe` isolation."""


class Isolation(_Ladder):
    """Which records a read sees, from the loosest level to the strictest."""

    RAW = "raw"
    """What `verified` sees, and observations, turns and tentative records."""
    VERIFIED = "verified"
    """What `committed` sees, and records that an open transaction has validated."""
    COMMITTED = "committed"
    """Committed and action-safe memories."""
    CAUSALLY_STABLE = "causally_stable"
    """Those, less any that rests on something disputed, out of date or suspended."""
    ACTION_SAFE = "action_safe"
    """The action-safe memories among those."""


class Effect(StrEnum):
    """What a tool does to the outside world."""

    READ = "read"
    """It changes nothing, so a rebuild may run it again."""
    REVERSIBLE = "reversible"
    """It can be undone, and has to be if what it rested on is taken back."""
    IRREVERSIBLE = "irreversible"
    """It cannot be undone, so the gate checks each call first."""


class Outcome(StrEnum):
    """What became of an action in the outside world."""

    RUNNING = "running"
    """Its tool is at work. If that process dies, the action is soon in doubt."""
    IN_DOUBT = "in_doubt"
    """It was authorised, and nobody has recorded whether it happened."""
    DONE = "done"
    """It happened."""
    FAILED = "failed"
    """It certainly had no effect."""
    COMPENSATING = "compensating"
    """Someone has begun to reverse it."""
    COMPENSATED = "compensated"
    """It has been reversed."""
    REPLAYED = "replayed"
    """Nothing happened: a rebuild answered the call, or another action stands for it."""
    WITHHELD = "withheld"
    """It was not run: the gate refused it, or a rebuild had no answer to it."""


class Voice(StrEnum):
    """Where a turn came from."""

    INPUT = "input"
    MODEL = "model"
    RESULT = "result"
    #: Another agent's words, in the place of a user's.
    MESSAGE = "message"


class Cause(StrEnum):
    """What started a cascade."""

    REVOKED = "revoked"
    """A record was revoked or corrected."""
    ABORTED = "aborted"
    """A transaction was aborted."""
    QUARANTINED = "quarantined"
    """An operator put a record in quarantine."""
    ERASED = "erased"
    """A record was erased."""
    SUPERSEDED = "superseded"
    """A slot got a newer value."""
    RESTORED = "restored"
    """A slot got its older value back."""
    AGED = "aged"
    """Records reached their retention age. What came from them is left alone."""


#: The cascades that take something back for good, as opposed to following a slot's value.
TAINTING = frozenset({Cause.REVOKED, Cause.ABORTED, Cause.QUARANTINED, Cause.ERASED})
#: The cascades that subscribers hear of as revocations.
ANNOUNCED = TAINTING | {Cause.AGED}


class Clear(StrEnum):
    """What a repair or a healing asks of a memory that was only exposed to something tainted."""

    EXACT = "exact"
    """Rebuilding it gives the same content."""
    SUPPORTED = "supported"
    """Its clean inputs say it, and it echoes nothing tainted."""
    UNRELATED = "unrelated"
    """It echoes nothing tainted, and is not about the same thing."""


class Grounds(StrEnum):
    """Why a record was spared or given back."""

    #: None of its inputs is still reached by the repair.
    INPUTS_CLEARED = "inputs_cleared"
    UNDONE = "undone"
    EXACT = "exact"
    SUPPORTED = "supported"
    UNRELATED = "unrelated"
    #: A model settled a close case.
    JUDGED = "judged"
    #: It was in doubt, and an operator released it.
    RELEASED = "released"


class Hold(StrEnum):
    """Why a repair or a healing holds a record."""

    DERIVED = "derived"
    """It cites a parent that is still tainted."""
    ECHO = "echo"
    """It repeats a value, a name or wording that only a tainted input gave it."""
    UNSUPPORTED = "unsupported"
    """Its clean inputs do not say it."""
    RELATED = "related"
    """It is about the same thing as a tainted input, or that is too large to compare."""
    UNPROVEN = "unproven"
    """It could not be rebuilt, so nothing proves that it would come out the same."""
    JUDGED = "judged"
    """The judge said no."""
    UNJUDGED = "unjudged"
    """The judge went away before it was asked."""
    OTHER_REPAIR = "other_repair"
    """Another repair also reaches it."""


class Approval(StrEnum):
    """Where a request for a person's approval stands."""

    WAITING = "waiting"
    """Nobody has decided yet."""
    APPROVED = "approved"
    """The call may be made once."""
    DENIED = "denied"
    """The call is refused."""
    USED = "used"
    """The call was approved, and has been made."""
    EXPIRED = "expired"
    """The request, or the decision on it, has lapsed."""
