"""Searching."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from rescind_schema import limits
from rescind_schema.api.queries.reads import Read
from rescind_schema.api.records import Record
from rescind_schema.api.requests import Caller, Query
from rescind_schema.fields import Count, Fraction, Label, Limit
from rescind_schema.stored.vocabulary import Kind
from rescind_schema.values import check_instant, check_json

#: The subject of the guard's lessons.
DISTRUSTED = "rescind/distrusted"
#: How the subject of each fact that `memorize` wrote begins.
MEMORIZED = "rescind/fact/"
#: The field of such a fact's metadata that holds a digest of the words that it was read from.
SAID = "rescind/said"

#: How results are ranked: by score with copies last, by score alone, or by the plain cosine.
Order = Literal["distinct", "score", "cosine"]


def is_memorized(subject: str | None) -> bool:
    """Whether this is the subject of a fact that `memorize` wrote."""
    return subject is not None and subject.startswith(MEMORIZED)


def wording(text: str) -> str:
    """The same for two texts that are copies of each other, case, spacing and full stop aside."""
    return " ".join(text.casefold().split()).rstrip(".!")


class Recall(Read[list[Record]], frozen=True, kw_only=True):
    """The records that best match a query.

    Attributes:
        query: Plain text, or a record's id.
        limit: How many records to return at most.
        offset: How many of the best to pass over.
        where: A filter on metadata.
        kinds: Only records of these kinds.
        subject_prefix: Only records whose subject starts so.
        any_state: For the operator: also what is revoked, quarantined or superseded.
        rerank: Use the ledger's reranker, if it has one.
        min_similarity: With an embedder, the lowest cosine between a result and the query.
        since: Only records written at this time or later.
        until: Only records written before this time.
        order: `distinct` ranks a copy of a better result last, and `score` does not. With an
            embedder, `cosine` ranks and scores by the cosine alone.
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
    since: datetime | None = None
    until: datetime | None = None
    order: Order = "distinct"

    def __post_init__(self) -> None:
        Read.__post_init__(self)
        check_json(self.where, "where")
        check_instant(self.since, "since")
        check_instant(self.until, "until")


class SpentKeys(Query[list[bool]], frozen=True, kw_only=True):
    """For each idempotency key, whether this agent has remembered with it.

    Attributes:
        keys: The keys to look up.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    keys: Annotated[tuple[Label, ...], Meta(max_length=limits.TRANSACTION_RECORDS)]
