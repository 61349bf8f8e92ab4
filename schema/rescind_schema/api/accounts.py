"""Accounts that an operator may be asked to give: of one record, and of one owner."""

from typing import Any, Literal

from rescind_schema.api.records import Grant, Record, Reply, SessionInfo


class Note(Reply, frozen=True, kw_only=True):
    """What an operator said when records were revoked, confirmed or acknowledged."""

    id: str
    """The note's id."""
    about: list[str]
    """The ids of what it is about. It is erased with any of them."""
    text: str
    """The `note` that was given."""
    by: str | None = None
    """Who decided."""


class Ground(Reply, frozen=True, kw_only=True):
    """A record that an agent had been given when it acted."""

    role: Literal["basis", "asked", "given"]
    """`basis` if the action rested on it, `asked` for the model's turn that made the call, and
    `given` for the rest."""
    record: Record
    """The record, as it stands now."""
    held_then: bool | None = None
    """For a memory: whether the ledger believed it when the action was made."""


class Explanation(Reply, frozen=True, kw_only=True):
    """Why a record stands as it does."""

    record: Record
    """The record, as it stands now."""
    axes: dict[str, dict[str, Any]]
    """Facts about it under six headings: authority, scope, mutability, provenance, recoverability
    and actionability."""
    notes: list[Note]
    """What operators have said about it."""
    why: list[Ground] = []
    """For an action: its basis, the turn that asked for it, and then all else that its agent had
    been given, latest first."""
    why_truncated: bool = False
    """There was more than `why` lists."""
    grant: Grant | None = None
    """For an action: the grant that it used."""


class Holdings(Reply, frozen=True, kw_only=True):
    """What a space holds on one owner, in any state."""

    records: list[Record] = []
    """The owner's records, oldest first."""
    sessions: list[SessionInfo] = []
    """The owner's sessions."""
    grants: list[Grant] = []
    """The grants that are limited to this owner."""
    notes: list[Note] = []
    """What operators have said about any of those."""
    cursor: int | None = None
    """Over HTTP, pass it as `after` for the next page. None at the end, and from the SDK."""
