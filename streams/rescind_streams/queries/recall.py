"""Search: the index ranks, and the view decides what may be ranked."""

from itertools import islice

from msgspec.structs import replace

from rescind_schema import messages, queries, rows
from rescind_schema.errors import Forbidden
from rescind_schema.records import Record
from rescind_schema.rows import Node
from rescind_schema.words import Isolation, Kind
from rescind_streams.protocol.actor import Actor
from rescind_streams.protocol.draft import Draft
from rescind_streams.queries.memory import serve, view_for
from rescind_streams.queries.present import text_of
from rescind_streams.state.search import SearchIndex
from rescind_streams.state.search.where import compile_where
from rescind_streams.state.store import Index, Store
from rescind_streams.state.tables import Tables


class Search:
    """A space's index, built on the first search and brought up to date before each."""

    def __init__(self) -> None:
        self._index = SearchIndex()
        self._indexed = 0
        self._last_erasure = 0

    def drop_erased(self, store: Store) -> None:
        if not self._indexed:
            return
        tables = Tables(store)
        for number in tables.members(Index.ERASURES, 0, self._last_erasure):
            self._index.remove(tables.need(rows.Erasure, number).ids)
            self._last_erasure = number

    def recall(self, draft: Draft, actor: Actor, query: queries.Recall) -> list[Record]:
        if query.any_state and actor.agent:
            raise Forbidden("only the operator may search records in any state")
        view, matches = view_for(draft, actor, query), compile_where(query.where)
        # The store, not the draft, which may yet lose its race.
        self._catch_up(draft.store)

        def admit(number: int) -> bool:
            node = draft.node(number)
            if query.kinds is not None and node.kind not in query.kinds:
                return False
            if query.where or query.subject_prefix:
                body = draft.body(node)
                in_subject = (body.subject or "").startswith(query.subject_prefix or "")
                if not (in_subject and matches(body.metadata)):
                    return False
            return not node.erased if query.any_state else view.serves(node)

        ranked = self._index.rank(
            query.query,
            None,
            owner=view.owner,
            everyone=view.everyone,
            turns=view.isolation is Isolation.RAW,
            admit=admit,
        )
        found = list(islice(ranked, query.offset, query.offset + query.limit))
        served = serve(draft, actor, [draft.node(number) for number, _ in found])
        return [replace(r, score=score) for r, (_, score) in zip(served, found, strict=True)]

    def _catch_up(self, store: Store) -> None:
        self.drop_erased(store)
        tables = Tables(store)
        for row in tables.scan(self._indexed):
            if isinstance(row, Node) and row.kind is not Kind.ACTION and not row.erased:
                body = tables.body(row)
                value = None if body.value is None else messages.plain(body.value)
                text = " ".join(
                    filter(None, (text_of(row, body), body.subject, body.attribute, value))
                )
                turn = row.kind is Kind.TURN
                self._index.add(row.id, text, session=row.session, owner=body.owner, turn=turn)
                self._indexed = row.id
        self._indexed = max(tables.last_id, 0)
