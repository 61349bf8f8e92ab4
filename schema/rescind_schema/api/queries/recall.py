"""Searching."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from rescind_schema import limits
from rescind_schema.api.queries.reads import Read
from rescind_schema.api.records import Record, Reply
from rescind_schema.api.requests import Caller, Query
from rescind_schema.fields import Count, Fraction, Label, Limit
from rescind_schema.stored.scope import Context
from rescind_schema.stored.vocabulary import Kind
from rescind_schema.values import check_instant, check_json

#: The subject of the guard's lessons.
DISTRUSTED = "rescind/distrusted"
#: How the subject of each fact that `memorize` wrote begins.
MEMORIZED = "rescind/fact/"
#: The field of such a fact's metadata that holds a digest of the words that it was read from.
SAID = "rescind/said"
#: Ends a passage of a record's text, however short. Each is searched by itself.
PASSAGE_BREAK = "\n\n\n"

#: How results are ranked: by score with copies last, by score alone, or by the plain cosine.
Order = Literal["distinct", "score", "cosine"]
#: The two ways of turning turns into memories.
Job = Literal["memorize", "extract"]


def is_memorized(subject: str | None) -> bool:
    """Whether this is the subject of a fact that `memorize` wrote."""
    return subject is not None and subject.startswith(MEMORIZED)


def key_of(job: Job, turn: str) -> str:
    """The idempotency key that marks a turn as read. It is stored, so it may never change."""
    return f"memorize/{turn}" if job == "memorize" else f"extract/{turn}/{turn}"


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
        mix: Whose records to give. `all` is the best matches among the owner's and those with no
            owner. `own` is only the owner's, and its newest follow those that match. `balanced`
            keeps half of the places for `own`, and leaves out what is distrusted.
        to_memorize: In a session, also put the user's latest turns in the agent's queue of turns
            to memorize.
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
    mix: Literal["all", "own", "balanced"] = "all"
    to_memorize: bool = False

    def __post_init__(self) -> None:
        Read.__post_init__(self)
        check_json(self.where, "where")
        check_instant(self.since, "since")
        check_instant(self.until, "until")


class Unread(Reply, frozen=True, kw_only=True):
    """The turns of one run that are still to be memorized."""

    turns: list[Record]
    """What the user said, and then what came of it, until the user spoke again."""
    question: Record | None = None
    """The model's turn that the first of them answers."""
    context: Context = {}
    """The context of their session."""


class ListUnread(Query[list[Unread]], frozen=True, kw_only=True):
    """The runs with turns that this agent has not memorized, oldest first.

    In a session they are that session's. Outside one they come from the agent's queue. Another
    agent's messages, distrusted results and whatever was taken back are left out.

    Attributes:
        roles: Only turns with these roles.
        job: Each reads a turn once, whatever the other has done.
        owner: Of the queue, only this owner's turns.
    """

    caller: ClassVar[Caller] = Caller.AGENT
    roles: tuple[Label, ...] = ("user",)
    job: Job = "memorize"
    owner: Label | None = None
