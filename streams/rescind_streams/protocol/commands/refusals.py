"""What a caller is told when a commit or the gate refuses. `{of}` is the culprit's id."""

from rescind_schema.words import Reason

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
    Reason.REPEATED: "it repeats an action that a repair listed as irreversible{of}; "
    "the operator must acknowledge that one first",
    Reason.IMMATURE: "its basis is not action-safe{of}; it needs a confirmation or a grant",
    Reason.NEEDS_GRANT: "it needs a grant, and none covers this call (at high risk, preferences "
    "alone are no basis)",
}
