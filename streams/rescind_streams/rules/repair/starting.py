"""Beginning a repair, with the healing that the policy or the caller wants after it."""

from typing import Any

from rescind_schema.stored.vocabulary import Cause, Clear
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.repair.healing import steps


def take_back(
    draft: Draft, cause: Cause, roots: tuple[int, ...], heal: str | None = None, **details: Any
) -> int:
    """Returns the cascade. An erasure that is to be healed starts as a revocation."""
    level = heal or draft.policy.heal
    if level == "off" or not roots:
        return draft.begin_cascade(cause, roots, **details)
    erases = cause is Cause.ERASED
    number = draft.begin_cascade(
        Cause.REVOKED if erases else cause, roots, erasing=erases, **details
    )
    steps.begin(draft, (number,), Clear(level), erases=erases)
    return number
