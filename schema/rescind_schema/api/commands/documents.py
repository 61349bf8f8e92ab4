"""Keeping a source's documents up to date."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from rescind_schema import limits
from rescind_schema.api.documents import Synced
from rescind_schema.api.requests import Command, Input
from rescind_schema.errors import Invalid
from rescind_schema.fields import Label, Name
from rescind_schema.values import check_json

__all__ = ["DOCUMENT_BYTES", "Document", "Format", "Sync"]

Format = Literal["text", "markdown", "html"]
#: A document's passages go in one entry, so that nobody reads half of a version.
DOCUMENT_BYTES = limits.TRANSACTION_BYTES


class Document(Input, frozen=True, kw_only=True):
    """A document that has more than its text. A dict will do in its place."""

    text: str
    """All of its content."""
    format: Format | None = None
    """"text", "markdown" or "html". By default its name's ending says, and else it is Markdown."""
    readers: tuple[Name, ...] = ()
    """The agents and roles that may read it. By default, all."""
    metadata: Annotated[dict[str, Any], Meta(max_length=256)] = {}
    """JSON fields for each of its passages, which `where` filters on."""

    def __post_init__(self) -> None:
        check_json(self.metadata, "metadata")
        if not {"document", "heading"}.isdisjoint(self.metadata):
            raise Invalid("the ledger sets `document` and `heading` in a passage's metadata")


class Sync(Command[Synced], frozen=True, kw_only=True):
    """Make a source's documents what they now are. Each changes whole, or not at all.

    Attributes:
        documents: By name, all that the source now has. The others are removed.
        keep: The names of more that it has, which stay as they are.
        partial: Remove nothing. A large source is sent in parts, and then by name in `keep`.
        force: Go ahead even if that removes most of the source.
    """

    source: Name
    documents: dict[Label, str | Document] = {}
    keep: tuple[Label, ...] = ()
    partial: bool = False
    force: bool = False
    dry_run: bool = False
