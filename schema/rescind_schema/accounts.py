"""Accounts that an operator may be asked to give: of one record, and of one owner."""

from typing import Any, Literal

from rescind_schema.records import Grant, Record, Reply, SessionInfo


class Note(Reply, frozen=True, kw_only=True):
    """What was said when records were revoked, confirmed or acknowledged."""

    id: str
    about: list[str]
    text: str
    by: str | None = None


class Ground(Reply, frozen=True, kw_only=True):
    """A record that an agent had before it when it acted, as that record stands now.

    Attributes:
        held_then: Whether the ledger believed it at that moment. None for what is only recorded.
    """

    role: Literal["basis", "asked", "given"]
    record: Record
    held_then: bool | None = None


class Explanation(Reply, frozen=True, kw_only=True):
    """Why a record stands as it does.

    Attributes:
        axes: authority, scope, mutability, provenance, recoverability and actionability.
        why: Of an action: its basis, the turn that asked for it, then the rest from the latest
            back.
    """

    record: Record
    axes: dict[str, dict[str, Any]]
    notes: list[Note]
    why: list[Ground] = []
    why_truncated: bool = False
    grant: Grant | None = None


class Holdings(Reply, frozen=True, kw_only=True):
    """What a space holds on one owner, in any state.

    Attributes:
        cursor: Pass it as `after` for the next page. None at the end.
    """

    records: list[Record] = []
    sessions: list[SessionInfo] = []
    grants: list[Grant] = []
    notes: list[Note] = []
    cursor: int | None = None
