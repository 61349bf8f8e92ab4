"""Every legal move between the states of a record."""

from rescind_schema.stored.vocabulary import State

RAW, TENTATIVE, VALIDATED = State.RAW, State.TENTATIVE, State.VALIDATED
COMMITTED, ACTION_SAFE = State.COMMITTED, State.ACTION_SAFE
QUARANTINED, SUPERSEDED, REVOKED = State.QUARANTINED, State.SUPERSEDED, State.REVOKED

MOVES: dict[State, set[State]] = {
    # Recording is not believing: observations, turns and actions never mature.
    RAW: {QUARANTINED, REVOKED},
    TENTATIVE: {VALIDATED, COMMITTED, ACTION_SAFE, QUARANTINED, REVOKED},
    VALIDATED: {TENTATIVE, COMMITTED, ACTION_SAFE, QUARANTINED, REVOKED},
    COMMITTED: {ACTION_SAFE, QUARANTINED, SUPERSEDED, REVOKED},
    ACTION_SAFE: {QUARANTINED, SUPERSEDED, REVOKED},
    QUARANTINED: {COMMITTED, ACTION_SAFE, SUPERSEDED, REVOKED},
    SUPERSEDED: {COMMITTED, ACTION_SAFE, QUARANTINED, REVOKED},
    REVOKED: set(),
}

#: The further moves that only a healing or an undoing makes.
RETURNS: dict[State, set[State]] = {
    QUARANTINED: {RAW},
    REVOKED: {RAW, COMMITTED, ACTION_SAFE, QUARANTINED, SUPERSEDED},
}


def check_move(before: State, after: State, *, returning: bool = False) -> None:
    returns = returning and after in RETURNS.get(before, ())
    if after is not before and after not in MOVES[before] and not returns:
        raise AssertionError(f"a record cannot move from {before} to {after}")
