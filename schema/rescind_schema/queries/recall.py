"""Searching."""

from typing import Annotated, Any

from msgspec import Meta

from rescind_schema import limits
from rescind_schema.fields import Count, Fraction, Label, Limit
from rescind_schema.queries.reads import Read
from rescind_schema.records import (
    Record,
)
from rescind_schema.values import check_json
from rescind_schema.words import Kind

#: The subject of the guard's lessons.
DISTRUSTED = "rescind/distrusted"


class Recall(Read[list[Record]], frozen=True, kw_only=True):
    """The records that best match a query.

    Attributes:
        any_state: For the operator: also what is revoked, quarantined or superseded.
        rerank: Use the ledger's reranker, if it has one.
        min_similarity: With an embedder, the lowest cosine between a result and the query.
    """

    query: Annotated[str, Meta(max_length=limits.RECORD_BYTES)]
    limit: Limit = 10
    offset: Count = 0
    where: dict[str, Any] | None = None
    kinds: tuple[Kind, ...] | None = None
    subject_prefix: Label | None = None
    any_state: bool = False
    rerank: bool = True
    min_similarity: Fraction | None = None

    def __post_init__(self) -> None:
        Read.__post_init__(self)
        check_json(self.where, "where")
