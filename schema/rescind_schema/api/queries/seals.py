"""Fetching the keys of what a session stored outside the ledger."""

from typing import Annotated, ClassVar

from msgspec import Meta

from rescind_schema import limits
from rescind_schema.api.records import Reply
from rescind_schema.api.requests import Caller, Query
from rescind_schema.fields import Ref


class OpenedSeals(Reply, frozen=True, kw_only=True):
    """The keys that may still be used."""

    secrets: dict[str, str]
    """By the key's id. One that is withheld or erased is left out."""
    position: str
    """Where the space stands, for `since` in `issue_seal`."""


class OpenSeals(Query[OpenedSeals], frozen=True, kw_only=True):
    """The secrets of keys that were issued to this agent.

    Attributes:
        ids: The keys. One that this space did not issue to the agent is not found.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    ids: Annotated[tuple[Ref, ...], Meta(max_length=limits.PAGE_ITEMS)] = ()
