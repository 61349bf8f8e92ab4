"""What those who keep copies are told: each change to what is served, and the end of a space."""

from datetime import datetime

from rescind_schema.records import Reply


class Change(Reply, frozen=True, kw_only=True):
    """One thing that one entry of the log did to some ids. It holds no content, and is never cut.

    The memories that are served are those whose last word was `committed` or `restored` and not
    `withheld`, less those whose last word was `suspended` and not `resumed`.

    Attributes:
        space: The space's name.
        seq: The entry's number. With `space` and `index`, this names the message.
        index: The message's place among those of its entry.
        time: When the entry was written.
        type: What happened. Pass over a type that you do not know, since more may come.
            `committed`: memories are served for the first time. `restored`: memories that had lost
            their place are served. `withheld`: records were revoked, quarantined or superseded.
            `suspended`, `resumed`: an operator paused memories, or ended the pause.
            `access_changed`: the readers or the scope of records changed. `erased`: the content of
            records, sessions, grants or notes was destroyed. `session_tainted`: sessions saw
            something that was taken back. `session_rebuilt`: sessions have a new transcript.
            `compensation_owed`, `irreversible`: actions lost their grounds. `cleared`: a healing or
            an undoing gave back records, sessions or actions. `approval_requested`,
            `approval_decided`: a call waits for a person, or no longer does. `space_deleted`:
            everything is gone, and no message follows.
        ids: What it happened to, in log order.
        references: By id, the reference that the application gave to a session or an action that
            a repair or a healing reached.
    """

    space: str
    seq: int
    index: int
    time: datetime
    type: str
    ids: list[str]
    references: dict[str, str] = {}


class Deletion(Reply, frozen=True, kw_only=True):
    """The receipt for a deleted space.

    Attributes:
        space: Its name, which cannot be used again in this ledger.
        time: When the deletion began.
        entries: The length of its log, with the entry that closed it. 0 until that is written.
        rows: How many ids it had given out. The key of each is destroyed.
        remains: What the deletion cannot reach, in words.
    """

    space: str
    time: datetime
    entries: int = 0
    rows: int = 0
    remains: list[str] = []
