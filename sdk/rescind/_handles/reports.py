"""The reads that only the operator has."""

from collections.abc import Callable, Iterator
from typing import Unpack

from rescind._client.channel import Channel, Ref, id_of
from rescind._handles import reports
from rescind._handles.reading import Reader, SearchOptions
from rescind._handles.subscription import WAIT_SECONDS
from rescind_schema.api import queries
from rescind_schema.api.accounts import Explanation, Holdings
from rescind_schema.api.findings import Audit
from rescind_schema.api.queries.audits import AdvanceAudit
from rescind_schema.api.records import Event, Heading, Pending, Reach, Record


class Reports(Reader):
    """The methods of a `Space` that search, explain and audit it."""

    def search(
        self, /, query: str, *, any_state: bool = True, **options: Unpack[SearchOptions]
    ) -> list[Record]:
        """As `recall`, but over actions too, and over records in any state.

        Args:
            query: Plain text with no syntax, or a record's id.
            any_state: Also find what is revoked, quarantined, superseded or expired.
            **options: The keywords of `recall`: see `SearchOptions`.
        """
        return self._channel.send(queries.Recall, query=query, any_state=any_state, **options)

    def pending(
        self, *, limit: int | None = None, after: int = 0, only: Heading | None = None
    ) -> Pending:
        """What waits for an operator, oldest first: all of it, or one page.

        Args:
            limit: The most records and sessions to return, up to 1,000. With it, `counts` gives the
                full length of each list. 0 gives only those counts.
            after: The `cursor` of the page before.
            only: Fill only this list, such as "approvals".
        """
        return self._channel.send(queries.GetPending, limit=limit, after=after, only=only)

    def influenced(self, record: Ref) -> list[Record]:
        """The actions that rested on a record, or whose session had seen it, oldest first.

        Args:
            record: The record, or its id.
        """
        return self._channel.send(queries.Influenced, id=id_of(record))

    def explain(self, record: Ref) -> Explanation:
        """Why a record stands as it does. For an action, also what its agent had been given.

        Args:
            record: The record, or its id.
        """
        return self._channel.send(queries.Explain, id=id_of(record))

    def holdings(self, owner: str) -> Holdings:
        """An owner's records, sessions and grants in any state, and the notes on them.

        Args:
            owner: The person or customer, as the records' `owner` names them.
        """
        pages = [self._channel.send(queries.ListHoldings, owner=owner)]
        while (cursor := pages[-1].cursor) is not None:
            pages.append(self._channel.send(queries.ListHoldings, owner=owner, after=cursor))
        return Holdings(
            records=[record for page in pages for record in page.records],
            sessions=[session for page in pages for session in page.sessions],
            grants=[grant for page in pages for grant in page.grants],
            notes=list({note.id: note for page in pages for note in page.notes}.values()),
        )

    def audit(
        self, *, head: str | None = None, progress: Callable[[float], object] | None = None
    ) -> Audit:
        """Verify the log, the tables and the guarantees, while writers carry on.

        Callers who ask at the same time share one audit.

        Args:
            head: The `head` of an earlier audit. With it, also verify that the log has only grown
                since.
            progress: Called about twice a second with the share that is done, from 0 to 1.
        """
        return reports.audit(self._channel, head, progress)

    def audit_scope(self) -> list[Reach]:
        """Where each preference and grant still applies as risk, resource and owner change."""
        return self._channel.send(queries.AuditScope)

    def events(self, after: int = 0, *, follow: bool = False) -> Iterator[Event]:
        """Iterate over the events of the space's log. They hold no content.

        Args:
            after: Start after the entry with this `seq`.
            follow: At the end of the log, wait for more.
        """
        while True:
            page = self._channel.send(queries.ListEvents, after=after)
            yield from page.items
            if page.cursor is not None and page.cursor > after:
                after = page.cursor
            elif follow:
                seen = {self._channel.space: after}
                self._channel.backend.wait(seen, others=False, seconds=WAIT_SECONDS)
            else:
                return


def audit(channel: Channel, head: str | None, progress: Callable[[float], object] | None) -> Audit:
    run = 0
    while (reply := channel.send(AdvanceAudit, head=head, run=run)).report is None:
        run = reply.run
        if progress:
            progress(reply.done)
    return reply.report
