"""The reads that every handle has."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from rescind.channel import Channel, Ref, id_of, ids_of
from rescind_schema import queries
from rescind_schema.records import Edge, Record
from rescind_schema.scope import ContextValue
from rescind_schema.words import Isolation, Kind, Risk, State

if TYPE_CHECKING:
    from rescind.agent import Session


class Viewpoint(TypedDict, total=False):
    """What any read may add. `isolation` and `risk` can only make it stricter."""

    owner: str | None
    valid_at: datetime | None
    isolation: Isolation | str | None
    risk: Risk | str | None
    context: Mapping[str, ContextValue] | None


class Reader:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def get(self, record: Ref, **viewpoint: Unpack[Viewpoint]) -> Record:
        """A record as it stands now. Raises `NotFound`, also for one that may not be served."""
        return self._channel.send(queries.Get, id=id_of(record), **viewpoint)

    def get_many(self, records: Iterable[Ref], **viewpoint: Unpack[Viewpoint]) -> list[Record]:
        """Up to 1,000 records in one read, in order, less those that `get` would not find."""
        return self._channel.send(queries.GetMany, ids=ids_of(records), **viewpoint)

    def witnesses(
        self, records: Iterable[Ref], **viewpoint: Unpack[Viewpoint]
    ) -> list[list[int] | None]:
        """For each record, a number for each source and agent that it rests on.

        Two records that share no number are independent. None stands for one that is not served.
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
        """The records that best match `query`, best first, from `offset` and at most `limit`.

        `where` filters on metadata, `kinds` and `subject_prefix` on those fields, and `since` and
        `until` on when a record was written. `min_similarity` is the lowest cosine to the query,
        given an embedder. `rerank=False` skips the ledger's reranker. Copies rank last, unless
        `order` is `score` or, for the plain cosine of an embedder, `cosine`.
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
        """What fills a slot: now, or as the ledger held at `as_of`."""
        return self._channel.send(
            queries.Belief, subject=subject, attribute=attribute, as_of=as_of, **viewpoint
        )

    def history(self, subject: str, attribute: str, **viewpoint: Unpack[Viewpoint]) -> list[Record]:
        """What has filled a slot, oldest first. An agent does not get what was taken back."""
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
        """Records in log order, lazily: for the operator all, for an agent those it is served.

        Each keyword narrows them. `session` is a session, its name or its id; `agent` is the name
        of their writer; `tool` keeps that tool's actions and results; `since` and `until` bound
        when they were written.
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
        """The edges to what a record came from, or to what came from it, nearest first."""
        return self._channel.send(
            queries.Lineage, id=id_of(record), direction=direction, depth=depth, limit=limit
        )
