"""The reads that every handle has."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from rescind._client.channel import Channel, Ref, id_of, ids_of
from rescind_schema.api import queries
from rescind_schema.api.records import Edge, Record
from rescind_schema.stored.scope import ContextValue
from rescind_schema.stored.vocabulary import Isolation, Kind, Risk, State

if TYPE_CHECKING:
    from rescind._handles.agent import Session


class Viewpoint(TypedDict, total=False):
    """The keywords that every read takes."""

    owner: str | None
    """Read this owner's records as well as those with no owner. A session reads its own owner's."""
    valid_at: datetime | None
    """The time at which records must be valid. By default, now."""
    isolation: Isolation | str | None
    """A stricter level than the agent's own. A looser one has no effect."""
    risk: Risk | str | None
    """A higher risk than the agent's own. A lower one has no effect."""
    context: Mapping[str, ContextValue] | None
    """The keys and values that a record's scope is matched against. Only outside a session, since
    that has its own."""


class Filters(Viewpoint, total=False):
    """The keywords that every search takes, beside those of a `Viewpoint`."""

    offset: int
    """How many of the best matches to skip."""
    where: Mapping[str, Any] | None
    """A filter on metadata, such as `{"tier": {"$gte": 2}}`."""
    subject_prefix: str | None
    """Only records whose subject starts with this."""
    rerank: bool
    """False skips the ledger's reranker."""
    since: datetime | None
    """Only records written at this time or later."""
    until: datetime | None
    """Only records written before this time."""
    order: queries.Order
    """"distinct", "score" or "cosine", as for `recall`."""


class RecallOptions(Filters, total=False):
    """The keywords of `recall`, apart from `limit`."""

    kinds: Iterable[Kind | str] | None
    """Only records of these kinds."""
    min_similarity: float | None
    """With an embedder, the lowest cosine between a result and the query."""


class SearchOptions(RecallOptions, total=False):
    """All the keywords of `recall`."""

    limit: int
    """The most records to return, up to 1,000. By default 10."""


class Reader:
    """In a session or a transaction, each record that is returned becomes an exposure."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def get(self, record: Ref, **viewpoint: Unpack[Viewpoint]) -> Record:
        """A record as it stands now. The operator gets it in any state.

        Args:
            record: The record, or its id.
            **viewpoint: `owner`, `context`, `valid_at`, `isolation` and `risk`: see `Viewpoint`.

        Raises:
            NotFound: There is no such record, or the caller may not read it.
        """
        return self._channel.send(queries.Get, id=id_of(record), **viewpoint)

    def get_many(self, records: Iterable[Ref], **viewpoint: Unpack[Viewpoint]) -> list[Record]:
        """Several records in one read, in order. Those that `get` would not find are left out.

        Args:
            records: Up to 1,000 records, or their ids.
            **viewpoint: `owner`, `context`, `valid_at`, `isolation` and `risk`: see `Viewpoint`.
        """
        return self._channel.send(queries.GetMany, ids=ids_of(records), **viewpoint)

    def witnesses(
        self, records: Iterable[Ref], **viewpoint: Unpack[Viewpoint]
    ) -> list[list[int] | None]:
        """Tell which records are independent of each other.

        Args:
            records: Up to 128 records, or their ids.
            **viewpoint: `owner`, `context`, `valid_at`, `isolation` and `risk`: see `Viewpoint`.

        Returns:
            For each record, a number for each source and agent that it rests on, or None if the
            caller may not read it. Two records that share no number are independent.
        """
        return self._channel.send(queries.Witnesses, ids=ids_of(records), **viewpoint)

    def recall(
        self,
        query: str,
        *,
        limit: int = 10,
        offset: int = 0,
        where: Mapping[str, Any] | None = None,
        kinds: Iterable[Kind | str] | None = None,
        subject_prefix: str | None = None,
        min_similarity: float | None = None,
        rerank: bool = True,
        since: datetime | None = None,
        until: datetime | None = None,
        order: queries.Order = "distinct",
        **viewpoint: Unpack[Viewpoint],
    ) -> list[Record]:
        """The records that best match a query, best first.

        It matches by keyword, and also by meaning if the ledger has an embedder.

        Args:
            query: Plain text with no syntax, or a record's id.
            limit: The most records to return, up to 1,000.
            offset: How many of the best matches to skip.
            where: A filter on metadata, such as `{"tier": {"$gte": 2}}`. It takes `$eq`, `$ne`,
                `$gt`, `$gte`, `$lt`, `$lte`, `$in`, `$nin`, `$exists`, `$contains`, `$and`, `$or`,
                and paths such as `ship.to.city`.
            kinds: Only records of these kinds.
            subject_prefix: Only records whose subject starts with this.
            min_similarity: With an embedder, the lowest cosine between a result and the query.
                Without this, the nearest records are returned however far they are.
            rerank: False skips the ledger's reranker.
            since: Only records written at this time or later. Times need a zone.
            until: Only records written before this time.
            order: "distinct" ranks word-for-word copies of a better result last, and "score" does
                not. With an embedder, "cosine" ranks and scores by the cosine alone.
            **viewpoint: `owner`, `context`, `valid_at`, `isolation` and `risk`: see `Viewpoint`.
        """
        return self._channel.send(
            queries.Recall,
            query=query,
            limit=limit,
            offset=offset,
            where=where,
            kinds=kinds,
            subject_prefix=subject_prefix,
            min_similarity=min_similarity,
            rerank=rerank,
            since=since,
            until=until,
            order=order,
            **viewpoint,
        )

    def belief(
        self,
        subject: str,
        attribute: str,
        *,
        as_of: datetime | None = None,
        **viewpoint: Unpack[Viewpoint],
    ) -> Record | None:
        """The memory that gives the value of a subject's attribute, or None if there is none.

        Args:
            subject: What it is about, such as "order/17".
            attribute: Which property of the subject, such as "owed".
            as_of: Answer as the ledger would have at this time. By default, now.
            **viewpoint: `owner`, `context`, `valid_at`, `isolation` and `risk`: see `Viewpoint`.
        """
        return self._channel.send(
            queries.Belief, subject=subject, attribute=attribute, as_of=as_of, **viewpoint
        )

    def history(self, subject: str, attribute: str, **viewpoint: Unpack[Viewpoint]) -> list[Record]:
        """The memories that have given the value of a subject's attribute, oldest first.

        Only the operator also gets those that were taken back.

        Args:
            subject: What they are about, such as "order/17".
            attribute: Which property of the subject, such as "owed".
            **viewpoint: `owner`, `context`, `valid_at`, `isolation` and `risk`: see `Viewpoint`.
        """
        return self._channel.send(
            queries.History, subject=subject, attribute=attribute, **viewpoint
        )

    def records(
        self,
        *,
        kind: Kind | str | None = None,
        state: State | str | None = None,
        session: "str | Session | None" = None,
        agent: str | None = None,
        tool: str | None = None,
        source: str | None = None,
        subject_prefix: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        **viewpoint: Unpack[Viewpoint],
    ) -> Iterator[Record]:
        """Iterate over records, oldest first. They are fetched a page at a time.

        The operator gets them in any state, and an agent those that it may read.

        Args:
            kind: Only records of this kind.
            state: Only records in this state.
            session: Only those written in this session. Its name or id will do.
            agent: Only those that this agent wrote.
            tool: Only this tool's actions and their results.
            source: Only those from this source.
            subject_prefix: Only those whose subject starts with this.
            since: Only those written at this time or later. Times need a zone.
            until: Only those written before this time.
            **viewpoint: `owner`, `context`, `valid_at`, `isolation` and `risk`: see `Viewpoint`.
        """
        return self._channel.pages(
            queries.ListRecords,
            kind=kind,
            state=state,
            in_session=getattr(session, "id", session),
            written_by=agent,
            tool=tool,
            source=source,
            subject_prefix=subject_prefix,
            since=since,
            until=until,
            **viewpoint,
        )

    def lineage(
        self,
        record: Ref,
        direction: Literal["up", "down"] = "up",
        *,
        depth: int | None = None,
        limit: int | None = None,
    ) -> list[Edge]:
        """The edges to a record's ancestors or descendants, nearest first.

        Args:
            record: The record, or its id.
            direction: "up" for what it came from, or "down" for what came from it.
            depth: The most steps to go from the record. By default, all.
            limit: The most edges to return. By default, all.
        """
        return self._channel.send(
            queries.Lineage, id=id_of(record), direction=direction, depth=depth, limit=limit
        )
