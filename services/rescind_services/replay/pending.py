"""What a space has pending that needs a model."""

from collections.abc import Collection

import rescind
from rescind_schema.api.records import Record, SessionInfo
from rescind_schema.stored.vocabulary import Reason


def left_to_rebuild(
    space: rescind.Space, only: Collection[str], skip: Collection[str] = (), *, memories: bool
) -> tuple[list[SessionInfo], list[Record]]:
    """Heal first, since what is cleared keeps its id and needs no model. Then list what is left.

    Args:
        space: Listing what it has pending also finishes a healing that was interrupted.
        only: The ids to take up, or none for all. Naming some starts no healing of the others.
        skip: Ids to leave out.
        memories: Whether to list quarantined memories as well as sessions.
    """

    def wanted(id_: str) -> bool:
        return id_ not in skip and (not only or id_ in only)

    pending = space.pending()
    if not only and (pending.sessions or pending.quarantined) and _heal(space):
        pending = space.pending()
    tainted = [r for r in pending.quarantined if r.reason is Reason.BAD_PARENT] if memories else []
    return [s for s in pending.sessions if wanted(s.id)], [r for r in tainted if wanted(r.id)]


def _heal(space: rescind.Space) -> bool:
    """Workers look often, so a healing that would give nothing back is not written to the log."""
    if (level := space.policy()["heal"]) == "off":
        return False
    preview = space.heal(clear=level, dry_run=True)
    if not (preview.cleared or preview.sessions):
        return False
    space.heal(clear=level)
    return True
