"""What a caller is told when a commit or the gate refuses. `{of}` is the culprit's id."""

from rescind_schema.stored.vocabulary import Reason

REJECTED = {
    Reason.BAD_PARENT: "it comes from a record that is quarantined or was taken back{of}; "
    "write it again from sound sources, in a clean session",
    Reason.STALE: "it rests on something that is out of date{of}; read again, then write",
    Reason.LAUNDERING: "it asks for more readers than it inherits, or for another owner; "
    "leave those out, or have the operator declassify its source",
    Reason.OVERGENERALIZED: "it asks for a wider scope than its sources or its session; narrow it",
    Reason.WEAK_EVIDENCE: "its confidence and its authority are both too low; "
    "cite a better source, or have the operator confirm it",
    Reason.EXPIRED: "its validity has already ended",
    Reason.OUTRANKED: "a record of higher authority holds its slot{of}",
    Reason.DISPUTED: "a source of equal authority says otherwise{of}; "
    "the operator can confirm one side or revoke the other",
    Reason.ABORTED: "its transaction was aborted or its lease ran out; begin a new one",
}

BLOCKED = {
    Reason.TAINTED: "its session has seen a record that was taken back; rebuild it if "
    "nobody has, then read its messages again",
    Reason.NO_BASIS: "it has no basis; pass the records that it rests on as `basis`",
    Reason.REVOKED: "its basis was revoked, or comes from a record that was{of}",
    Reason.SUPERSEDED: "its basis rests on a value that has been replaced{of}; read the new one",
    Reason.QUARANTINED: "its basis rests on a quarantined record{of}; see space.pending()",
    Reason.DISPUTED: "its basis rests on a disputed record{of}; the operator can settle that",
    Reason.EXPIRED: "its basis rests on a record that is not valid now{of}",
    Reason.SUSPENDED: "its basis rests on a suspended record{of}",
    Reason.OUT_OF_SCOPE: "its basis does not apply to this agent, context or risk{of}",
    Reason.LAUNDERING: "its basis mixes the records of two owners",
    Reason.IN_FLIGHT: "a record that bears on it is not yet committed{of}; try again after that",
    Reason.REPEATED: "the same deed may have been done already{of}, so do not try it again; the "
    "operator must first settle that action or, if a repair listed it, acknowledge it",
    Reason.IMMATURE: "its basis is not action-safe{of}; the operator can confirm a memory or grant "
    "the call. An observation or a result has to be remembered first, and from a trusted source, "
    "unless the tool is declared with `grounded`",
    Reason.NEEDS_GRANT: "it needs a grant, and none covers this call (at high risk, preferences "
    "alone are no basis)",
    Reason.UNGROUNDED: "some of its values have no ground. Ask the user for each, or look it up "
    "with a trusted tool, without passing it to that tool; or the operator can grant the call",
    Reason.NEEDS_APPROVAL: "it waits for a person's approval{of}; make the same call after that",
    Reason.DENIED: "a person has denied it{of}, so do not try it again",
}

DEAD_END = (
    "nothing has taken that record's place. Read memory again or hear from the user, and then make "
    "the call without what it said; or name a `basis`"
)
