"""What callers get back about documents."""

from datetime import datetime
from typing import Any

from rescind_schema.api.records import Record, Reply
from rescind_schema.stored.rows import Readers


class Synced(Reply, frozen=True, kw_only=True):
    """What a sync changed."""

    added: list[str] = []
    """The names of the documents that are new."""
    changed: list[str] = []
    """The names of those that have a new version."""
    removed: list[str] = []
    """The names of those that the source no longer has."""
    replaced: list[str] = []
    """The ids of the passages that were edited or removed, and are now out of date."""
    withheld: list[str] = []
    """The names of the documents that still hold text which was taken back. That is not served."""
    unreadable: dict[str, str] = {}
    """By name, why a document could not be read. Its passages stay as they were."""
    dry_run: bool = False
    """Nothing was changed."""


class DocumentVersion(Reply, frozen=True, kw_only=True):
    """One version of a document."""

    id: str
    """The version's id."""
    synced_at: datetime
    """When it was stored."""
    passages: list[str]
    """The ids of its passages, in order. Empty if the document was removed."""
    replaced: list[str] = []
    """The ids of the passages that it put out of date."""


class DocumentInfo(Reply, frozen=True, kw_only=True):
    """A document as it was last synced."""

    name: str
    """The name that its source gave it."""
    source: str
    """The source that has it."""
    readers: Readers = ()
    """Who may read it, as for a record."""
    metadata: dict[str, Any] = {}
    """The JSON fields that each of its passages has."""
    versions: list[DocumentVersion] = []
    """Its versions, newest first. A listing gives only the newest."""


class Reliance(Reply, frozen=True, kw_only=True):
    """What rests on the old wording of a document."""

    passages: list[Record]
    """The passages that are out of date."""
    actions: list[Record]
    """The actions that were taken after reading them, and that changed the outside world."""
    memories: list[Record]
    """The memories that cite, repeat or retell them."""
    in_doubt: list[Record]
    """The memories that saw them, and that no other input accounts for."""
