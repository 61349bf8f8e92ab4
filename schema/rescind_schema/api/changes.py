"""What subscribers are told: each change to what is served, and the deletion of a space."""

from datetime import datetime

from rescind_schema.api.records import Reply


class Change(Reply, frozen=True, kw_only=True):
    """One thing that one entry of the log did to some ids. It holds no content, and is never cut.

    The memories that are served are those whose last word was `committed` or `restored` and not
    `withheld`, less those whose last word was `suspended` and not `resumed`.
    """

    space: str
    """The space's name."""
    seq: int
    """The entry's number. With `space` and `index`, this names the message."""
    index: int
    """The message's place among those of its entry."""
    time: datetime
    """When the entry was written."""
    type: str
    """What happened. Pass over a type that you do not know, since more may come. `committed`:
    memories are served for the first time. `restored`: memories that had lost their place are
    served. `withheld`: records were revoked, quarantined or superseded. `suspended`, `resumed`: an
    operator paused memories, or ended the pause. `access_changed`: the readers or the scope of
    records changed. `erased`: the content of records, sessions, grants or notes was destroyed.
    `session_tainted`: sessions saw something that was taken back. `session_rebuilt`: sessions have
    a new transcript. `compensation_owed`, `irreversible`: actions lost their grounds. `cleared`: a
    healing or an undoing gave back records, sessions or actions. `approval_requested`,
    `approval_decided`: a call waits for a person, or no longer does. `space_deleted`: everything is
    gone, and no message follows. `in_doubt`: a repair withheld records with no evidence that they
    used what it took back."""
    ids: list[str]
    """What it happened to, in log order."""
    references: dict[str, str] = {}
    """By id, the reference that the application gave to a session or an action that a repair or a
    healing reached."""


class Deletion(Reply, frozen=True, kw_only=True):
    """The receipt for a deleted space."""

    space: str
    """Its name, which cannot be used again in this ledger."""
    time: datetime
    """When the deletion began."""
    entries: int = 0
    """The length of its log, with the entry that closed it. 0 until that is written."""
    rows: int = 0
    """How many ids it had given out. The key of each is destroyed."""
    remains: list[str] = []
    """What the deletion cannot reach, in words."""
