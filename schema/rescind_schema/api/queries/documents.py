"""Looking at documents."""

from rescind_schema.api.documents import DocumentInfo
from rescind_schema.api.records import Page
from rescind_schema.api.requests import Query
from rescind_schema.fields import Count, Label, Name

__all__ = ["GetDocument", "ListDocuments"]


class GetDocument(Query[DocumentInfo], frozen=True, kw_only=True):
    """A document with its latest versions, even if it has been removed.

    Attributes:
        source: Needed only if several sources have a document of this name.
    """

    name: Label
    source: Name | None = None


class ListDocuments(Query[Page[DocumentInfo]], frozen=True, kw_only=True):
    """The documents that a source has now, or that all have, in the order of their last change."""

    source: Name | None = None
    after: Count = 0
